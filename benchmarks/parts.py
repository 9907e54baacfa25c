"""What each part of the default earns, found by switching it off."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from common import begin, kept, now_and_late, print_table, rare_fault, read_streams

from online_lvq import GLVQClassifier

SWITCHES = [
    ("rehearsal", None),
    ("centres", False),
    ("additive", False),
    ("challenger", False),
    ("vote", False),
    ("relevance", None),
    ("max_prototypes", 512),
    ("max_prototypes", None),
]


def figures(make, groups):
    row = []
    for streams in groups:
        scores = [(*now_and_late(make(), s)[:2], kept(make(), s)[0]) for s in streams.values()]
        row.append(" / ".join(f"{mean:.1f}" for mean in np.mean(scores, axis=0)))
    return [*row, f"{np.mean([rare_fault(make(), 3000, seed)[0] for seed in range(5)]):.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of streams (default: River's bundled sets)")
    folders = parser.parse_args().folders or [None]
    groups = [read_streams(folder) for folder in folders]
    begin()
    models = {"The default": GLVQClassifier}
    models |= {f"`{name}={value}`": partial(GLVQClassifier, **{name: value}) for name, value in SWITCHES}
    header = [
        "Now / late / kept",
        *(folder.name if folder else "bundled" for folder in folders),
        "Fault's recall",
    ]
    print_table(header, [[name, *figures(make, groups)] for name, make in models.items()])
