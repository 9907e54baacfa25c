"""Samples as the lines of a chart."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from online_lvq._service.console import wire
from online_lvq.fleet import Record

COLUMNS = 500  # of a chart; each keeps its lowest and its highest point, so that no spike is lost
N_SHOWN, MOST_SHOWN = 6, 16  # features
GAP = 10  # a line breaks at so many times the usual step


def of(records: list[Record], latest: Record, query: Mapping[str, str]) -> dict[str, Any]:
    """The query may choose the `features` to draw, and put some `also` first. Each has a tag to a line."""
    names = list(dict.fromkeys(itertools.chain(latest.x, *(record.x for record in records))))
    tags = {wire.tag(name) or "null": name for name in names}
    # A window has dozens of features for each channel. Its level and its extremes look most like the signal.
    levels = [tag for tag, name in tags.items() if _extremes(name, latest)]
    chosen = query["features"].split("\n") if "features" in query else (levels or list(tags))[:N_SHOWN]
    wanted = dict.fromkeys(query.get("also", "").split("\n") + chosen)
    middles = np.array([(wire.position(each.start) + wire.position(each.end)) / 2 for each in records])

    def line(name: Any) -> dict[str, Any]:
        return _line(middles, [record.x.get(name) for record in records])

    lines = [
        {"feature": tag, **line(tags[tag]), "extremes": [*map(line, _extremes(tags[tag], latest))]}
        for tag in [tag for tag in wanted if tag in tags][:MOST_SHOWN]
    ]
    has_score = any(record.score is not None for record in [latest, *records])
    score = _line(middles, [record.score for record in records]) if has_score else None
    return {"features": list(tags), "mostShown": MOST_SHOWN, "lines": lines, "score": score}


def _extremes(name: Any, example: Record) -> list[str]:
    """If the feature is a channel's level in a window, the features that bound it."""
    channel, _, statistic = str(name).rpartition(", ")
    wanted = [f"{channel}, lowest", f"{channel}, highest"] if statistic == "level" else []
    return [each for each in wanted if each in example.x]


def _line(times: Any, raw: list[Any]) -> dict[str, Any]:
    """A category is drawn as its place among the others. None breaks the line."""
    values = [wire.measurement(value) for value in raw]
    categories = None
    if str in map(type, values):
        categories = sorted({str(value) for value in values if value is not None})
        places = {name: float(place) for place, name in enumerate(categories)}
        values = [None if value is None else places[str(value)] for value in values]
    heights = np.array(values, float)
    present = ~np.isnan(heights)
    times, heights = times[present], heights[present]
    if len(times) < 2:
        return {"t": times.tolist(), "y": heights.tolist(), "categories": categories}
    width = np.ptp(times) / COLUMNS or 1.0
    longest = max(GAP * np.median(np.diff(times)), 3 * width)
    columns = (times - times[0]) // width
    order = np.lexsort((heights, columns))
    changes = np.diff(columns[order], prepend=-1, append=-1) != 0
    kept = np.sort(order[changes[:-1] | changes[1:]])
    breaks = np.flatnonzero(np.diff(times[kept]) > longest + 2 * width) + 1
    y = [None if np.isnan(each) else each for each in np.insert(heights[kept], breaks, np.nan).tolist()]
    return {
        "t": np.insert(times[kept], breaks, times[kept][breaks]).tolist(),
        "y": y,
        "categories": categories,
    }
