"""River's evaluation, with a text feature and labels that arrive 50 samples late."""

from river import datasets, evaluate, metrics

from online_lvq import GLVQClassifier

stream = (
    (x | {"https": {0.0: "none", 0.5: "doubtful", 1.0: "trusted"}[x["https"]]}, y)
    for x, y in datasets.Phishing()
)
print(
    evaluate.progressive_val_score(stream, GLVQClassifier(), metrics.Accuracy() + metrics.LogLoss(), delay=50)
)
