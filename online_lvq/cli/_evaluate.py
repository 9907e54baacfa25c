"""`online-lvq evaluate`."""

import inspect
import json
import math
from argparse import Namespace
from collections import Counter, deque
from pathlib import Path
from statistics import fmean
from typing import Any

from river import dummy, forest, tree

from online_lvq import GLVQClassifier, LMLVQClassifier
from online_lvq._extras import require
from online_lvq.cli._files import open_table
from online_lvq.cli._output import announce_compilation, notice, print_table
from online_lvq.cli._samples import Kind, Samples, find_column

LEAST_PROBABILITY = 1e-15  # as River's log loss clips it
MOST_POINTS = 200  # on a plotted curve


class Contestant:
    """A model and its running scores. No prediction counts as a wrong one."""

    def __init__(self, model: Any, *, probabilistic: bool = True, takes_gaps: bool = True) -> None:
        self.model, self._probabilistic, self._takes_gaps = model, probabilistic, takes_gaps
        self._pairs: Counter[tuple[Any, Any]] = Counter()
        self._surprise = 0.0

    def test(self, x: dict[str, Any], y: Any) -> bool:
        if self._probabilistic:
            probabilities = self.model.predict_proba_one(self._input(x))
            prediction = max(probabilities, key=probabilities.get, default=None)
            self._surprise -= math.log(max(probabilities.get(y, 0.0), LEAST_PROBABILITY))
        else:
            prediction = self.model.predict_one(x)
        self._pairs[y, prediction] += 1
        return bool(prediction == y)

    def train(self, x: dict[str, Any], y: Any) -> None:
        self.model.learn_one(self._input(x), y)

    def scores(self) -> dict[str, Any]:
        true: Counter[Any] = Counter()
        predicted: Counter[Any] = Counter()
        for (y, prediction), count in self._pairs.items():
            true[y] += count
            predicted[prediction] += count
        return {
            "accuracy": sum(self._pairs[y, y] for y in true) / true.total(),
            "macro_f1": fmean(2 * self._pairs[y, y] / (true[y] + predicted[y]) for y in true),
            "log_loss": self._surprise / true.total() if self._probabilistic else None,
        }

    def _input(self, x: dict[str, Any]) -> dict[str, Any]:
        return x if self._takes_gaps else {k: v for k, v in x.items() if v is not None and math.isfinite(v)}


class Curve:
    """The means of a series over stretches that double in length, so that it stays small."""

    def __init__(self) -> None:
        self.means: list[float] = []
        self.stretch, self._count, self._sum = 1, 0, 0.0

    def add(self, value: float) -> None:
        self._count, self._sum = self._count + 1, self._sum + value
        if self._count == self.stretch:
            self.means.append(self._sum / self._count)
            self._count, self._sum = 0, 0.0
        if len(self.means) == MOST_POINTS:
            self.means = [(a + b) / 2 for a, b in zip(self.means[::2], self.means[1::2], strict=True)]
            self.stretch *= 2


def evaluate(options: Namespace) -> None:
    """Predict each row of a file, then learn it, and report how often the predictions were right."""
    _check_outputs(options)
    expected = [] if options.target.lstrip("-").isdecimal() else [options.target]
    with open_table(options, expected) as table:
        target = find_column(table, options.target, "--target")
        kinds = {find_column(table, name, "--categorical"): Kind.CODES for name in options.categorical}
        kinds |= {find_column(table, name, "--drop"): Kind.IGNORED for name in options.drop}
        samples = Samples(table, options, kinds, target)
        if not samples.features:
            raise ValueError("no column is left to learn from; check --drop and --delimiter")
        model = _build_model(options, one_hot=samples.has_categories)
        contestants = _contestants(model, compare=options.compare)
        announce_compilation()
        curves = {"accuracy": Curve(), "cost": Curve()} if options.plot else {}
        labelled, unlabelled = _run(samples, list(contestants.values()), options.delay, curves)
    if not labelled:
        raise ValueError(f"the column {target!r} has no labels; check --target")
    if len(model.labels) > max(20, labelled // 2):
        notice(f"{len(model.labels)} classes in {labelled} rows: is --target a measurement or an id?")
    if options.plot:
        _draw(model, curves, options.plot)
    if options.save:
        model.save(options.save)
    scores = {name: contestant.scores() for name, contestant in contestants.items()}
    if options.json:
        counts = {"samples": labelled, "unlabelled": unlabelled, "delay": options.delay}
        columns = {"target": target, "features": samples.features, "classes": model.labels}
        ours = scores.pop(type(model).__name__)
        print(json.dumps(counts | columns | ours | {"others": scores}, indent=2))
        return
    print(f"{labelled:,} labelled rows, {unlabelled:,} unlabelled", end=", ")
    print(f"{len(samples.features)} features, {len(model.labels)} classes\n")
    rows = [
        [
            name,
            f"{s['accuracy']:.2%}",
            f"{s['macro_f1']:.2%}",
            f"{s['log_loss']:.4f}" if s["log_loss"] else "-",
        ]
        for name, s in scores.items()
    ]
    print_table([["", "Accuracy", "Macro F1", "Log loss"], *rows])


def _check_outputs(options: Namespace) -> None:
    """Fail before the work, not after it."""
    for flag, path in (("--save", options.save), ("--plot", options.plot)):
        if path is not None and (path.is_dir() or not path.resolve().parent.is_dir()):
            raise ValueError(f"{flag} {path} must name a file in a folder that exists")
        if path is not None and path.resolve() == options.file.resolve():
            raise ValueError(f"{flag} would overwrite the file being read")
    if options.plot:
        formats = require("matplotlib.backend_bases", "plot").FigureCanvasBase.get_supported_filetypes()
        if options.plot.suffix[1:].lower() not in formats:
            raise ValueError(f"--plot {options.plot} must end in an image type, such as .png, .svg or .pdf")


def _build_model(options: Namespace, *, one_hot: bool) -> Any:
    kind = GLVQClassifier if options.classifier == "glvq" else LMLVQClassifier
    settings: dict[str, Any] = ({"absent": "zero"} if one_hot else {}) | dict(options.set)
    known = inspect.signature(kind).parameters
    if unknown := settings.keys() - known.keys():
        raise ValueError(f"--set {unknown.pop()}: {kind.__name__} has only {', '.join(known)}")
    return kind.textbook(**settings) if options.textbook else kind(**settings)


def _contestants(model: Any, *, compare: bool) -> dict[str, Contestant]:
    contestants = {
        type(model).__name__: Contestant(model),
        "last_label": Contestant(dummy.NoChangeClassifier(), probabilistic=False),
        "majority": Contestant(dummy.PriorClassifier()),
    }
    for peer in (tree.HoeffdingTreeClassifier(), forest.ARFClassifier(seed=1)) if compare else ():
        contestants[type(peer).__name__] = Contestant(peer, takes_gaps=False)
    return contestants


def _run(
    samples: Samples, contestants: list[Contestant], delay: int, curves: dict[str, Curve]
) -> tuple[int, int]:
    """Returns how many rows had a label, and how many had none."""
    labelled = unlabelled = 0
    waiting: deque[tuple[int, dict[str, Any], Any]] = deque()

    def reveal_oldest() -> None:
        number, x, y = waiting.popleft()
        try:
            for contestant in contestants if y is not None else ():
                contestant.train(x, y)
        except ValueError as error:
            raise ValueError(f"{samples.unit} {number}: {error} Check --target, or use --set.") from error

    for number, x, y in samples:
        if y is None:
            unlabelled += 1
        else:
            labelled += 1
            right = [contestant.test(x, y) for contestant in contestants]
            if curves:
                curves["accuracy"].add(right[0])
                curves["cost"].add(contestants[0].model.loss_one(x, y))
        waiting.append((number, x, y))
        if len(waiting) > delay:
            reveal_oldest()
    while waiting:
        reveal_oldest()
    return labelled, unlabelled


def _draw(model: Any, curves: dict[str, Curve], path: Path) -> None:
    from online_lvq import plot

    drawable = len(model.relevances) > 1 and bool(model.prototypes)
    figure = require("matplotlib.figure", "plot").Figure(figsize=(15, 4.5), layout="constrained")
    axes = figure.subplots(1, 2 + drawable)
    plot.history(cost=curves["cost"].means, accuracy=curves["accuracy"].means, ax=axes[0])
    axes[0].set_xlabel(f"labelled rows, in steps of {curves['cost'].stretch:,}")
    plot.relevances(model, ax=axes[1])
    if drawable:
        plot.prototypes(model, ax=axes[2])
    figure.savefig(path)
