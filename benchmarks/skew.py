"""On skewed streams: whether the rarest class's probability is true, and what balanced decisions trade."""

from collections import Counter
from statistics import fmean

from common import begin, parser_for, print_table, read_streams

from online_lvq import GLVQClassifier


def scores(model, stream, rarest):
    """The rarest class's mean probability, the accuracy, and the mean of the classes' recalls."""
    counts, right, chances = Counter(y for _, y in stream), Counter(), []
    for x, y in stream:
        chances.append(model.predict_proba_one(x).get(rarest, 0.0))
        right[y] += model.predict_one(x) == y
        model.learn_one(x, y)
    return fmean(chances), right.total() / len(stream), fmean(right[y] / counts[y] for y in counts)


if __name__ == "__main__":
    options, rows = parser_for(__doc__).parse_args(), []
    begin()
    for title, stream in read_streams(options.folder, options.only).items():
        rarest, count = Counter(y for _, y in stream).most_common()[-1]
        plain, balanced = (scores(GLVQClassifier(class_weight=w), stream, rarest) for w in (None, "balanced"))
        rows.append(
            [title, *(f"{100 * value:.1f}" for value in (count / len(stream), *plain, *balanced[1:]))]
        )
    header = ["Stream", "Rarest class", "Its mean probability", "Accuracy", "Balanced accuracy"]
    print_table([*header, 'Accuracy with `"balanced"`', "And balanced accuracy"], rows)
