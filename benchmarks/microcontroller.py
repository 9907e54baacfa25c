"""The exported header: its accuracy beside emlearn's forest, and its cost on an emulated Cortex-M4."""

import contextlib
import importlib.util
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DEFAULTS, DELAY, Tally, begin, blobs, parser_for, print_table, read_streams
from sklearn.ensemble import RandomForestClassifier

from online_lvq import GLVQClassifier
from online_lvq.export import to_c

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
firmware = importlib.import_module("firmware")
emlearn = importlib.import_module("emlearn") if importlib.util.find_spec("emlearn") else None

HEAD_START, ASK = 100, -1
N_TREES = 10


def coded(stream):
    """Categories and labels become places in order of appearance, as in the header."""
    names, labels = list(stream[0][0]), {}
    places = {name: {} for name in names if any(isinstance(x[name], str) for x, _ in stream)}

    def number(name, value):
        if value is None:
            return np.nan
        return places[name].setdefault(value, len(places[name])) if name in places else value

    X = np.array([[number(name, x[name]) for name in names] for x, _ in stream], float)
    return X, np.array([labels.setdefault(y, len(labels)) for _, y in stream]), [*map(names.index, places)]


def exported(make, X, y, nominal, n):
    model = make(classes=range(y.max() + 1), nominal_attributes=nominal)
    model.learn_many(X[:n], y[:n])
    return model, to_c(model, "pump.h")


def answers(X, labels):
    return firmware.run(Path(), X, labels)


def accuracy(guesses, y):
    return 100 * np.mean(guesses == y)


def forest_size(converted):
    code = converted.save(name="forest", include_proba=False)
    Path("forest.c").write_text(f"{code}\nint call(const float *x) {{ return forest_predict(x, 0); }}\n")
    firmware.call(".", *firmware.CORTEX_M4, f"-I{emlearn.includedir}", "-c", "forest.c")
    return int(firmware.call(".", "arm-none-eabi-size", "forest.o").split()[6])


def frozen_forest(X, y, n, flash):
    """The accuracy of the largest forest that fits the same flash, trained on the first n samples."""
    if emlearn is None:
        return np.nan
    X, leaves = np.nan_to_num(X), 2.0
    while leaves < n:
        forest = RandomForestClassifier(N_TREES, max_leaf_nodes=round(leaves), random_state=0)
        converted = emlearn.convert(forest.fit(X[:n], y[:n]), method="inline", dtype="float")
        if forest_size(converted) > flash:
            break
        fitting, leaves = converted, leaves * 1.2
    return accuracy(forest.classes_[fitting.predict(X[n:])], y[n:])


def learning(stream):
    X, y, nominal = coded(stream)
    rest, row = np.arange(HEAD_START, len(y)), []
    for make in reversed(DEFAULTS.values()):
        model, report = exported(make, X, y, nominal, HEAD_START)
        now = answers(X[rest], y[rest])
        row.insert(0, accuracy(now["label"], y[rest]))
    tally = Tally()
    for answer, label in zip(now, y[rest], strict=True):
        tally.add(answer["label"], answer["confidence"], label)
    pairs = np.c_[rest[DELAY:], rest[:-DELAY]]
    late = answers(X[pairs.ravel()], np.c_[np.full(len(pairs), ASK), y[pairs[:, 1]]].ravel())["label"][::2]
    withheld, taught = rest[5::10], np.delete(rest, np.s_[5::10])
    kept = answers(X[np.r_[taught, withheld]], np.r_[y[taught], np.full(len(withheld), ASK)])[len(taught) :]
    row += [accuracy(late, y[pairs[:, 0]]), accuracy(kept["label"], y[withheld]), tally.calibration_error]
    full = accuracy(model.predict_learn_many(X[rest], y[rest]), y[rest])
    return [*row, full, frozen_forest(X, y, HEAD_START, report.flash)]


def frozen(stream):
    X, y, nominal = coded([stream[i] for i in np.random.default_rng(0).permutation(len(stream))])
    n = len(y) * 4 // 5
    model, report = exported(GLVQClassifier, X, y, nominal, n)
    ours, full = answers(X[n:], np.full(len(y) - n, ASK))["label"], model.predict_many(X[n:])
    forest = frozen_forest(X, y, n, report.flash)
    return [
        accuracy(ours, y[n:]),
        accuracy(full, y[n:]),
        forest,
        accuracy(ours, full),
        100 * report.agreement,
    ]


def cost(make):
    X, y = blobs(2000, 8)
    _, report = exported(make, X, y, [], 1000)
    ran = firmware.run(Path(), X[1000:], y[1000:], firmware.CORTEX_M4)
    code, constants, model = firmware.sizes(Path())
    figures = [model, ran["stack"].max(), report.ram, code, constants, report.flash]
    figures += [ran["predicting"].mean(), ran["learning"].mean(), ran["learning"].max()]
    return [f"{figure:,.0f}" for figure in figures]


def print_scores(header, score, streams):
    rows = {name: score(stream) for name, stream in streams.items()}
    rows["Mean"] = np.mean(list(rows.values()), axis=0)
    print_table(header, [[name, *(f"{figure:.1f}" for figure in row)] for name, row in rows.items()])


if __name__ == "__main__":
    options = parser_for(__doc__).parse_args()
    streams = read_streams(options.folder, options.only)
    begin()
    if emlearn is None:
        print("For the forest's figures, run: pip install emlearn setuptools\n")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        header = [
            "Learning",
            "GLVQ",
            "LMLVQ",
            "Late",
            "Kept at the end",
            "Calibration error",
            "Full",
            "emlearn",
        ]
        print_scores(header, learning, streams)
        print_scores(["Frozen", "Header", "Full", "emlearn", "Agreement", "As printed"], frozen, streams)
        header = ["8 features", "Model", "Stack", "RAM printed", "Code", "Constants", "Flash printed"]
        header += ["Instructions to predict", "To learn", "At most"]
        print_table(header, [[name, *cost(make)] for name, make in DEFAULTS.items()])
