"""`online-lvq inspect`."""

from argparse import Namespace
from collections import Counter
from datetime import datetime
from typing import Any

from online_lvq import Event, KeyStats, LVQDetector, SignalClassifier, load
from online_lvq._json import to_json
from online_lvq._model.inspection import geometry
from online_lvq._model.storable import engine_of
from online_lvq._text import shown
from online_lvq.cli._output import percent, print_table
from online_lvq.fleet._reports import survey
from online_lvq.fleet._store.files import is_database


def inspect(options: Namespace) -> None:
    """Describe a stored model, or list the keys of a fleet with the worst first."""
    if is_database(options.model):
        _show_fleet(*survey(options.model), options.json)
    elif isinstance(model := load(options.model), LVQDetector):
        figures = {"detector": type(model).__name__, "ready": model.ready} | model._get_params()
        figures["features"] = engine_of(model).features
        if options.json:
            print(to_json(figures))
        else:
            print_table(list(figures.items()))
    else:
        _show_model(model, options.json)


def _show_fleet(keys: list[tuple[Any, KeyStats]], events: list[Event], in_json: bool) -> None:
    if in_json:
        own = {key: [event for event in events if event.key == key] for key, _ in keys}
        print(to_json([{"key": key} | vars(stats) | {"events": own[key]} for key, stats in keys]))
        return
    table = [["Key", "Samples", "Accuracy", "Majority", "Last label", "Worst recall", "Missing", "Novel"]]
    table[0] += ["Seen (UTC)", "Labelled", "Drifted"]
    for key, s in keys:
        shares = s.accuracy, s.majority_accuracy, s.last_label_accuracy, min(s.recall.values(), default=None)
        moments = map(_minute, (s.last_seen, s.last_labelled, s.last_drift))
        table.append(
            [key, f"{s.samples:,}", *(percent(v, 0) for v in (*shares, s.missing, s.novel)), *moments]
        )
    print_table(table)
    if events:
        print()
        print_table(
            [
                ["Latest events", "Kind", "Start", "End", "Prediction", "Label", "Feature"],
                *map(_cells, events),
            ]
        )


def _cells(event: Event) -> list[Any]:
    start, end = (
        f"{t:%Y-%m-%d %H:%M:%S}" if isinstance(t, datetime) else t for t in (event.start, event.end)
    )
    names = (shown(each) for each in (event.prediction, event.label, next(iter(event.features), None)))
    return [event.key, event.kind, start, "ongoing" if event.ongoing else end, *names]


def _minute(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else "-"


def _show_model(stored: Any, in_json: bool) -> None:
    model = stored.model if isinstance(stored, SignalClassifier) else stored
    space = engine_of(model).run(geometry)
    prototypes = model.prototypes
    relevances = model.relevances
    settings = {name: getattr(each, name) for each in (stored, model) for name in each._get_params()}
    settings = {
        name: value for name, value in settings.items() if name not in ("model", "initial_prototypes")
    }
    counts = Counter(prototype.label for prototype in prototypes)
    samples = engine_of(model).summary().samples
    classes = [(y, space.class_samples[i], counts[y]) for i, y in enumerate(model.labels)]
    if in_json:
        description = {
            "classifier": type(stored).__name__,
            "samples": samples,
            "settings": settings,
            "classes": [dict(zip(("label", "samples", "prototypes"), row, strict=True)) for row in classes],
            "relevances": relevances,
            "prototypes": [prototype._asdict() for prototype in prototypes],
        }
        print(to_json(description))
        return
    print(f"{type(stored).__name__}: {samples:,} samples learned, {len(prototypes)} prototypes\n")
    print_table([["Class", "Samples", "Prototypes"], *classes])
    print()
    spans = {
        name: (f"{low:.6g}", f"{high:.6g}")
        for name, low, high in zip(space.names, space.low, space.high, strict=True)
    }
    ranked = sorted(relevances, key=lambda name: -relevances[name])
    rows = [[name, percent(relevances[name], 1), *spans.get(name, "--")] for name in ranked]
    print_table([["Feature", "Relevance", "Low", "High"], *rows])
    print()
    print_table([["Setting", "Value"], *settings.items()])
