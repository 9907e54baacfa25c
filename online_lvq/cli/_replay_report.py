"""What `replay` reports."""

from argparse import Namespace
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from online_lvq._ingest.notices import flag
from online_lvq._service.recording import Recording
from online_lvq._signals.clock import DAY
from online_lvq._text import count, natural_order, printable
from online_lvq.cli._output import percent, print_table
from online_lvq.cli._tally import Counts, Fault, Track, total

MONTH = 30 * DAY
NAMING = ("known", "named_right", "named_wrong")


def report_of(
    tracks: dict[str, Track], recording: Recording, sensitivity: float, others: Sequence[float]
) -> dict[str, Any]:
    counts = {key: track.counts() for key, track in tracks.items()}
    unit = recording.per_second
    keys = sorted(tracks, key=natural_order)
    machines = [_machine(key, tracks[key], counts[key], recording) for key in keys]
    summed = {name: sum(each[name] for each in machines) for name in ("readings", *NAMING, "drift", "silent")}
    trials = {sensitivity: total([*counts.values()])}
    trials |= {each: total([track.counts(i) for track in tracks.values()]) for i, each in enumerate(others)}
    return {
        **_figures(trials[sensitivity], unit),
        **summed,
        "sensitivity": sensitivity,
        "sensitivities": [{"sensitivity": each} | _figures(trials[each], unit) for each in sorted(trials)],
        "machines": machines,
    }


def _figures(counts: Counts, per_second: float | None) -> dict[str, Any]:
    months = counts.healthy / per_second / MONTH if per_second else 0.0
    return {
        "alarms": counts.alarms,
        "false_alarms": counts.false_alarms,
        "false_alarms_per_month": counts.false_alarms / months if months > 0 else None,
        "time_in_alarm": min(counts.in_alarm / counts.watched, 1.0) if counts.watched else None,
        "months": counts.watched / per_second / MONTH if per_second else None,
        "faults": counts.faults,
        "caught": counts.caught,
    }


def _machine(key: str, track: Track, counts: Counts, recording: Recording) -> dict[str, Any]:
    faults = [_fault(fault, track, recording) for fault in sorted(track.new_faults, key=lambda f: f.start)]
    named = [each["name"] == each["label"] for each in faults if each["name"] is not None]
    alarms = [
        {"start": recording.shown(start), "end": recording.shown(end), "name": name, "false": is_false}
        for (start, end, name), is_false in zip(
            track.alarms(), track.are_false(track.alarms()).tolist(), strict=True
        )
    ]
    return {
        "key": key,
        "readings": track.n_readings,
        **_figures(counts, recording.per_second),
        "known": sum(each["known"] and each["caught"] for each in faults),
        "named_right": sum(named),
        "named_wrong": len(named) - sum(named),
        "drift": len(track.events["drift"]),
        "silent": len(track.events["silent"]),
        "log": faults,
        "anomalies": alarms,
    }


def _fault(fault: Fault, track: Track, recording: Recording) -> dict[str, Any]:
    """Its name is that of the alarm that shares the most time with it."""
    alarms = track.during(fault, track.alarms())
    unit = recording.per_second or 1.0
    main = max(alarms, key=lambda each: min(each.end, fault.end) - max(each.start, fault.start), default=None)
    wear = track.during(fault, track.events["drift"])
    return {
        "start": recording.shown(fault.start),
        "end": recording.shown(fault.end),
        "label": fault.label,
        "caught": bool(alarms),
        "delay": (alarms[0].start - fault.start) / unit if alarms else None,
        "drift_delay": (wear[0].start - fault.start) / unit if wear else None,
        "known": fault.was_known,
        "name": main.name if main else None,
    }


def show(report: dict[str, Any], options: Namespace) -> None:
    machines, has_log = report["machines"], options.labels is not None
    print(f"Replayed {report['readings']:,} readings of {count(len(machines), 'machine')}.", end=" ")
    print(
        "A false alarm is one that is near no fault in the log."
        if has_log
        else "With no log, every alarm counts as false."
    )
    if report["readings"]:
        rows = [[each["key"], *_cells(each)] for each in machines]
        if len(machines) > 1:
            rows.append(["In all", *_cells(report)])
        _show_table("Machine", rows, has_log)
        _show_faults(report)
        if report["drift"] or report["silent"]:
            wear, silent = count(report["drift"], "warning"), report["silent"]
            print(f"\nBeside the alarms: {wear} of slow wear, and {silent:,} of a channel that stopped.")
        trials = [[f"{each['sensitivity']:g}", *_cells(each)] for each in report["sensitivities"]]
        _show_table("Sensitivity", trials, has_log)
    if options.database:
        print()
        print(printable(f"To go live: online-lvq serve {flag('database', str(options.database))}"))
    print(end="", flush=True)


def _show_table(title: str, rows: list[list[str]], has_log: bool) -> None:
    print()
    header = [title, "Alarms", "False", "False a month", "Time in alarm", "Faults caught"]
    print_table([row if has_log else row[:-1] for row in (header, *rows)])


def _cells(figures: dict[str, Any]) -> list[str]:
    rate = figures["false_alarms_per_month"]
    return [
        f"{figures['alarms']:,}",
        f"{figures['false_alarms']:,}",
        "-" if rate is None else f"{rate:,.1f}",
        percent(figures["time_in_alarm"], 1),
        f"{figures['caught']:,} of {figures['faults']:,}",
    ]


def _show_faults(report: dict[str, Any]) -> None:
    rows, is_timed = [], report["months"] is not None
    for machine in report["machines"]:
        for fault in machine["log"]:
            start = fault["start"]
            outcome = _lateness(fault["delay"], is_timed) if fault["caught"] else "missed"
            if fault["drift_delay"] is not None:
                outcome += f"; wear {_lateness(fault['drift_delay'], is_timed)}"
            start = f"{start:%Y-%m-%d %H:%M %Z}".strip() if isinstance(start, datetime) else start
            name = "-" if fault["name"] is None else fault["name"]
            rows.append([machine["key"], start, fault["label"], outcome, name])
    if rows:
        print()
        print_table([["Machine", "Start", "Fault", "Alarm", "Its name"], *rows])
        print(f"\nOf the faults caught, {report['known']:,} had a label that was taught before.", end=" ")
        print(f"{report['named_right']:,} got the right name, and {report['named_wrong']:,} a wrong one.")


def _lateness(delay: float, in_seconds: bool) -> str:
    if not delay:
        return "at once"
    units = ((DAY, " days"), (3600, " h"), (60, " min"), (0, " s")) if in_seconds else ((0, ""),)
    size, unit = next((size or 1, unit) for size, unit in units if abs(delay) >= 2 * size)
    return f"{abs(delay) / size:,.0f}{unit} {'late' if delay > 0 else 'early'}"
