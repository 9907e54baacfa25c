"""Pictures of what happened over time."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from online_lvq._inputs.frames import read_signal
from online_lvq._inputs.readings import check_names
from online_lvq._inputs.schema import numeric_reader
from online_lvq._plots.canvas import axes, class_colours, text
from online_lvq.fleet import Event

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ALARM = "tab:red"
_BAND = 0.4  # the height of a row of events, where a channel's is 1


def scores(values: Sequence[float], t: Any = None, *, ax: "Axes | None" = None) -> "Axes":
    """A detector's scores at the times `t`, with the alarms marked. Above 2 the scale is logarithmic."""
    series = np.asarray(values, float)
    times, ax = _times(t, len(series)), axes(ax)
    ax.plot(times, series, linewidth=0.8, label="score")
    ax.axhline(1.0, color="black", linestyle="--", linewidth=0.8)
    ax.plot(times[series > 1], series[series > 1], ".", color=_ALARM, markersize=4, label="alarm")
    ax.set_yscale("symlog", linthresh=2.0, linscale=1.5)
    ax.set(ylabel="score", ylim=(0, max(2.0, 1.2 * np.nanmax(series, initial=0.0))))
    ticks = [tick for tick in (0, 1, 2, *(10**power for power in range(1, 7))) if tick <= ax.get_ylim()[1]]
    ax.set_yticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.legend(loc="upper left")
    return ax


def events(
    records: Iterable[Event],
    X: Any = None,
    t: Any = None,
    *,
    labels: Iterable[tuple[Any, Any, Any]] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """One key's events, above its readings `X` at the times `t`.

    `labels` are triples of a start, an end and a class. By default each event's own label is shown.
    """
    records = list(records)
    if len({event.key for event in records}) > 1:
        raise ValueError("these events are of several keys; draw each key's by themselves")
    bands: dict[str, list[Any]] = {
        kind: [(e.start, e.end, e.prediction) for e in records if e.kind == kind]
        for kind in dict.fromkeys(["class", "anomaly", *(e.kind for e in records)])
    }
    bands["label"] = (
        [(e.start, e.end, e.label) for e in records if e.label is not None]
        if labels is None
        else list(labels)
    )
    classes = list(dict.fromkeys(y for spans in bands.values() for _, _, y in spans if y is not None))
    colours = dict(zip([*classes, None], class_colours(len(classes)), strict=True))
    ax = axes(ax)
    ticks = [] if X is None else _draw_channels(ax, X, t)
    for row, (kind, spans) in enumerate(bands.items()):
        bottom = (row + 0.2) * _BAND
        ticks.append((bottom + 0.4 * _BAND, kind))
        for start, end, y in spans:
            style: dict[str, Any] = {"edgecolor": _ALARM if kind == "anomaly" else "white", "alpha": 0.45}
            bar = ax.fill_between([start, end], bottom, bottom + 0.8 * _BAND, facecolor=colours[y], **style)
            name = text(y) if y is not None else "?" if kind == "anomaly" else ""
            note = ax.text(
                start + (end - start) / 2, bottom + 0.4 * _BAND, name, ha="center", va="center", size="small"
            )
            note.set_clip_path(bar.get_paths()[0], ax.transData)
    ax.set_yticks([place for place, _ in ticks], [name for _, name in ticks])
    ax.set_ylim(top=(len(bands) + 0.2) * _BAND, bottom=min(place for place, _ in ticks) - 0.6)
    return ax


def _draw_channels(ax: "Axes", X: Any, t: Any) -> list[tuple[float, str]]:
    """Each fills a row below 0. Returns their middles and their names."""
    rows = read_signal(X, numeric_reader({}, check_names))
    ticks: list[tuple[float, str]] = []
    for name, values in zip(rows.names, rows.take(slice(None)).T, strict=True):
        if len(finite := values[np.isfinite(values)]):
            ticks.append((-0.5 - len(ticks), text(name)))
            shape = (values - finite.min()) / (np.ptp(finite) or 1.0) - 0.5
            ax.plot(_times(t, rows.n), ticks[-1][0] + 0.9 * shape, color="0.25", linewidth=0.5)
    return ticks


def _times(t: Any, n: int) -> Any:
    if len(times := np.arange(n) if t is None else np.asarray(t)) != n:
        raise ValueError(f"there are {len(times):,} times for {n:,} values")
    return times
