"""Accuracy now, late and kept beside River's classifiers, and a picture of accuracy against speed."""

import time
from functools import partial
from statistics import fmean, geometric_mean

from common import (
    DEFAULTS,
    PEERS,
    TEXTBOOKS,
    begin,
    kept,
    now_and_late,
    parser_for,
    print_table,
    read_streams,
    suited_to,
)
from matplotlib.figure import Figure
from river import dummy

from online_lvq import GLVQClassifier

BUDGETS = {f"GLVQ, {n} prototypes": partial(GLVQClassifier, max_prototypes=n) for n in (32, 128)}
MODELS = DEFAULTS | BUDGETS | TEXTBOOKS | PEERS | {"Last label": dummy.NoChangeClassifier}
TIMED = 2000  # samples at the start of each stream
LABEL_OFFSETS = {
    "GLVQ": (12, 2),
    "LMLVQ": (-12, -2),
    "GLVQ, 128 prototypes": (8, -7),
    "Adaptive forest": (0, 8),
}


def seconds_a_sample(make, stream):
    times = []
    while len(times) < 5 and sum(times) < 1:
        model, start = make(), time.process_time()
        for x, y in stream[:TIMED]:
            model.predict_one(x)
            model.learn_one(x, y)
        times.append(time.process_time() - start)
    return min(times) / len(stream[:TIMED])


def draw(points, n_streams, path):
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    ax = figure.subplots()
    for name, (speed, accuracy) in points.items():
        colour = "tab:gray" if name in PEERS else "tab:blue"
        ax.scatter(speed, accuracy, color=colour, s=90 if name in DEFAULTS else 35)
        dx, dy = LABEL_OFFSETS.get(name, (8, -3))
        align = "right" if dx < 0 else "left" if dx else "center"
        ax.annotate(name, (speed, accuracy), (dx, dy), textcoords="offset points", ha=align, color=colour)
    speeds = [speed for speed, _ in points.values()]
    ax.set(
        xscale="log",
        xlim=(min(speeds) / 2.5, max(speeds) * 9),
        ylabel=f"mean accuracy on {n_streams} streams (%)",
    )
    ax.set(xlabel="speed, as a multiple of the adaptive forest's", title="online_lvq (blue) and River (grey)")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(y=0.08)
    ax.grid(alpha=0.25)
    figure.savefig(path, dpi=110)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--picture", help="where to draw accuracy against speed")
    options = parser.parse_args()
    streams = read_streams(options.folder, options.only)
    begin()
    scores, costs = {name: {} for name in MODELS}, {name: [] for name in MODELS}
    for title, stream in streams.items():
        for name, make in MODELS.items():
            suited = suited_to(name, stream)
            (now, late, error), (memory, error_kept) = now_and_late(make(), suited), kept(make(), suited)
            scores[name][title] = now, late, memory, error, error_kept
            costs[name].append(seconds_a_sample(make, suited))
    rows = []
    for title in streams:
        rows.append([title])
        for way in range(3):
            ours, (best, peer) = (
                scores["GLVQ"][title][way],
                max((scores[name][title][way], name) for name in PEERS),
            )
            rows[-1] += [f"{ours:.1f}", f"**{best:.1f}** {peer}" if best > ours else f"{best:.1f}"]
    print_table(["Stream", *(each for way in ("Now", "Late", "Kept") for each in (way, "Best peer"))], rows)
    means = {name: [*map(fmean, zip(*scores[name].values(), strict=True))] for name in MODELS}
    speeds = {name: geometric_mean(costs["Adaptive forest"]) / geometric_mean(costs[name]) for name in MODELS}
    del speeds["Last label"]
    rows = [
        [name, *(f"{v:.1f}" for v in means[name]), f"{speeds[name]:.1f}" if name in speeds else ""]
        for name in MODELS
    ]
    print_table(
        ["Mean", "Now", "Late", "Kept", "Calibration error now", "And kept", "Speed (forest = 1)"], rows
    )
    if options.picture:
        draw({name: (speed, means[name][0]) for name, speed in speeds.items()}, len(streams), options.picture)


if __name__ == "__main__":
    main()
