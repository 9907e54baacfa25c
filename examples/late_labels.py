"""A River pipeline with a text feature, whose labels arrive 50 samples late."""

from river import compose, datasets, evaluate, metrics, preprocessing

from online_lvq import GLVQClassifier

stream = (
    (x | {"https": {0.0: "none", 0.5: "doubtful", 1.0: "trusted"}[x["https"]]}, y)
    for x, y in datasets.Phishing()
)
features = compose.SelectType(float, int) + (compose.SelectType(str) | preprocessing.OneHotEncoder())
model = features | GLVQClassifier(absent="zero")

print(evaluate.progressive_val_score(stream, model, metrics.Accuracy() + metrics.LogLoss(), delay=50))
