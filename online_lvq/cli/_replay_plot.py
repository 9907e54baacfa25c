"""The picture of a replay: each machine's alarms and faults over time, and what the sensitivity trades."""

from pathlib import Path
from typing import Any

from online_lvq._service.recording import Recording
from online_lvq._text import printable
from online_lvq.cli._files import new_figure, save_figure
from online_lvq.cli._tally import Track

MOST_DRAWN = 40  # machines
# For each kind: its colour, and where its band lies in a machine's row.
BANDS = {
    "watched": ("0.92", -0.42, 0.42),
    "fault, caught": ("tab:green", -0.36, -0.04),
    "fault, missed": ("black", -0.36, -0.04),
    "alarm near a fault": ("tab:blue", 0.04, 0.3),
    "false alarm": ("tab:red", 0.04, 0.3),
    "slow wear": ("tab:orange", 0.33, 0.39),
}


def draw(tracks: dict[str, Track], recording: Recording, report: dict[str, Any], path: Path) -> None:
    chosen = sorted(report["machines"], key=lambda each: -each["alarms"] - each["faults"])[:MOST_DRAWN]
    keys = [each["key"] for each in report["machines"] if any(each is other for other in chosen)]
    figure = new_figure(12, (height := 1.4 + 0.45 * len(keys)) + 2.2)
    above, below = figure.subfigures(2, height_ratios=[height, 2.2])
    ax, spans = above.subplots(), [_spans(tracks[key]) for key in keys]
    for kind, (colour, low, high) in BANDS.items():
        if bars := [
            (row, *map(recording.shown, span[:2])) for row, own in enumerate(spans) for span in own[kind]
        ]:
            rows, starts, ends = zip(*bars, strict=True)
            widths = [end - start for start, end in zip(starts, ends, strict=True)]
            # The edge keeps an alarm of minutes visible within a year.
            style = {"color": colour, "edgecolor": colour, "linewidth": 1, "label": kind, "align": "edge"}
            ax.barh([row + low for row in rows], widths, high - low, starts, **style)
    ax.set_yticks(range(len(keys)), [printable(key)[:40] for key in keys], parse_math=False)
    ax.set_ylim(len(keys) - 0.5, -0.5)
    if len(keys) < len(tracks):
        ax.set_title(f"The {len(keys)} machines with the most alarms and faults")
    if ax.containers:
        above.legend(loc="outside upper center", ncols=len(BANDS), frameon=False)
    _draw_trials(below, report)
    save_figure(figure, path)


def _spans(track: Track) -> dict[str, list[Any]]:
    spans: dict[str, list[Any]] = {kind: [] for kind in BANDS} | {"watched": track.watched}
    for fault in track.new_faults:
        spans["fault, caught" if track.during(fault, track.alarms()) else "fault, missed"].append(
            (fault.start, fault.end)
        )
    for alarm, is_false in zip(track.alarms(), track.are_false(track.alarms()), strict=True):
        spans["false alarm" if is_false else "alarm near a fault"].append(alarm)
    return spans | {"slow wear": track.events["drift"]}


def _draw_trials(figure: Any, report: dict[str, Any]) -> None:
    trials = report["sensitivities"]
    if report["false_alarms_per_month"] is None:
        panels = {"false_alarms": ("False alarms", "tab:red")}
    else:
        panels = {"false_alarms_per_month": ("False alarms for each machine-month", "tab:red")}
    if report["faults"]:
        panels |= {"caught": (f"Faults caught, of {report['faults']:,}", "tab:green")}
    (axes,) = figure.subplots(1, len(panels), squeeze=False)
    for ax, (name, (title, colour)) in zip(axes, panels.items(), strict=True):
        bars = ax.barh(
            [f"{each['sensitivity']:g}" for each in trials],
            [each[name] or 0 for each in trials],
            color=colour,
        )
        ax.bar_label(bars, fmt=lambda value: f"{round(value, 1):g}", padding=3)
        ax.set(title=title, ylabel="sensitivity")
        ax.margins(x=0.1)
