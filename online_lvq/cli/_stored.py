"""`online-lvq predict` and `online-lvq inspect`."""

import csv
import json
import sys
from argparse import Namespace
from collections import Counter
from typing import Any

from online_lvq import load
from online_lvq.cli._files import open_table
from online_lvq.cli._output import announce_compilation, notice, print_table, printable
from online_lvq.cli._samples import Kind, Samples

_FORMULA_STARTS = ("=", "+", "-", "@")


def predict(options: Namespace) -> None:
    """Write a stored model's prediction for each row of a file, as CSV. Nothing is learned."""
    model = load(options.model)
    features = {str(name): name for name in model.relevances}
    with open_table(options, [name for name in features if not name.isdecimal()]) as table:
        kinds = {column: _kind_of(column, features) for column in table.names}
        lacking = [name for name in features if not any(_stands_for(name, column) for column in kinds)]
        if len(lacking) == len(features):
            raise ValueError(f"the file has none of the model's features, {lacking[:10]}; check its header")
        if lacking:
            notice(f"the file lacks {lacking[:10]}, so they count as missing")
        # A column may first show up far down a JSON Lines file.
        kinds |= dict.fromkeys(lacking, Kind.NUMBER)
        announce_compilation()
        writer = csv.writer(sys.stdout, lineterminator="\n")
        if not options.json:
            writer.writerow(["row", "prediction", "probability"])
        for row, (_, x, _) in enumerate(Samples(table, options, kinds, None), 1):
            probabilities = model.predict_proba_one({features.get(name, name): v for name, v in x.items()})
            label = max(probabilities, key=probabilities.__getitem__)
            if options.json:
                print(_json({"row": row, "prediction": label, "probability": probabilities[label]}))
            else:
                writer.writerow([row, _as_text_cell(label), f"{probabilities[label]:.6f}"])


def inspect(options: Namespace) -> None:
    """Describe a stored model: its settings, classes and relevances."""
    model = load(options.model)
    space, prototypes, relevances = model._geometry(), model.prototypes, model.relevances
    settings = {name: value for name, value in vars(model).items() if name in model._get_params()}
    del settings["initial_prototypes"]
    counts = Counter(prototype.label for prototype in prototypes)
    classes = [(y, space.class_samples[i], counts[y]) for i, y in enumerate(model.labels)]
    if options.json:
        description = {
            "classifier": type(model).__name__,
            "samples": model._summary().samples,
            "settings": settings,
            "classes": [dict(zip(("label", "samples", "prototypes"), row, strict=True)) for row in classes],
            "relevances": relevances,
            "prototypes": [prototype._asdict() for prototype in prototypes],
        }
        print(_json(description))
        return
    samples = model._summary().samples
    print(f"{type(model).__name__}: {samples:,} samples learned, {len(prototypes)} prototypes\n")
    print_table([["Class", "Samples", "Prototypes"], *classes])
    print()
    ranked = sorted(
        zip(
            relevances.items(),
            [{"low": a, "high": b} for a, b in zip(space.low, space.high, strict=True)],
            strict=False,
        ),
        key=lambda pair: -pair[0][1],
    )
    rows = [
        [name, f"{share:.1%}", f"{span['low']:.6g}", f"{span['high']:.6g}"] for (name, share), span in ranked
    ]
    print_table([["Feature", "Relevance", "Low", "High"], *rows])
    print()
    print_table([["Setting", "Value"], *settings.items()])


def _stands_for(feature: str, column: str) -> bool:
    return feature == column or feature.startswith(f"{column}=")


def _kind_of(column: str, features: dict[str, Any]) -> Kind:
    if column in features:
        return Kind.NUMBER
    return Kind.CODES if any(_stands_for(feature, column) for feature in features) else Kind.IGNORED


def _as_text_cell(label: Any) -> str:
    """A spreadsheet must not run a label as a formula."""
    text = printable(label)
    return f"'{text}" if isinstance(label, str) and text.lstrip().startswith(_FORMULA_STARTS) else text


def _json(value: Any) -> str:
    def with_text_keys(item: Any) -> Any:
        if isinstance(item, dict):
            return {str(key): with_text_keys(part) for key, part in item.items()}
        return [with_text_keys(part) for part in item] if isinstance(item, list) else item

    return json.dumps(with_text_keys(value), default=lambda item: getattr(item, "item", item.__repr__)())
