"""`online-lvq replay`."""

import contextlib
import gc
import signal
import tempfile
import threading
from argparse import Namespace
from pathlib import Path
from typing import Any

from online_lvq import Fleet, GLVQClassifier, LVQDetector, load
from online_lvq._extras import require
from online_lvq._ingest.fields import Fields
from online_lvq._ingest.logbook import Entry, Logbook
from online_lvq._ingest.notices import notice
from online_lvq._json import to_json
from online_lvq._model.storable import with_nominal
from online_lvq._service.replay import Replay
from online_lvq.cli._console import console_of
from online_lvq.cli._files import check_outputs
from online_lvq.cli._output import announce_compilation, watched_columns
from online_lvq.cli._past import Past
from online_lvq.cli._replay_file import ReplayFile
from online_lvq.cli._replay_plot import draw
from online_lvq.cli._replay_report import report_of, show
from online_lvq.cli._serve import remembered_sensitivity

OTHER_SENSITIVITIES = (0.5, 2.0)  # times the chosen one


def replay(options: Namespace) -> None:
    """Play past readings through the service, and report what it would have said."""
    check_outputs(options, plot=options.plot, database=options.database)
    if options.label_columns and not options.labels:
        raise ValueError("--label-columns needs --labels")
    template = GLVQClassifier() if options.template is None else load(options.template)
    if not hasattr(template, "prototypes"):
        raise ValueError("--template must be a plain classifier; for a raw signal, use detect --window")
    console = console_of(options)
    logbook = options.labels and Logbook(options)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        file = ReplayFile(options, stack.enter_context(tempfile.TemporaryFile()))
        entries = file.entries_of(logbook) if logbook else []
        path = options.database or folder / "fleet.db"
        codes = file.columns.codes
        template = with_nominal(template, codes) if codes else template
        fleet = stack.enter_context(
            Fleet(template, path=path, shared=not path.exists(), history=True, history_mb=options.history_mb)
        )
        if not fleet.shared:
            notice(f"the machines in {path.name} share no names; serve --shared makes them")
        gc.freeze()  # or each full collection walks through all of Numba's objects
        stack.callback(gc.unfreeze)
        report, past = _play(fleet, file, entries, options)
        fleet.commit()
        if options.plot:
            draw(past.tracks, file.recording, report, options.plot)
        if options.json:
            print(to_json(report), flush=True)
        else:
            show(report, options)
        if console:
            _browse(console, fleet, options, path.parent)


def _play(
    fleet: Fleet, file: ReplayFile, entries: list[Entry], options: Namespace
) -> tuple[dict[str, Any], Past]:
    columns, recording = file.columns, file.recording
    source = Replay(fleet, recording, Fields([], [], [*columns.kept, *columns.codes]), is_long=file.is_long)
    source.lone_key = options.machine
    sensitivity = remembered_sensitivity(source.host, options.sensitivity, otherwise=1.0) or 1.0
    source.host.use_detector(LVQDetector(sensitivity=sensitivity, nominal_attributes=columns.codes))
    if options.normal:
        fleet.normal_classes += options.normal
    others = [factor * sensitivity for factor in OTHER_SENSITIVITIES]
    classes = [each.label for each in fleet.class_stats()], fleet.normal_classes
    past = Past(source, recording, entries, classes, others)
    past.admit(file.spans)
    announce_compilation()
    style = {"unit": " rows", "unit_scale": True, "disable": None, "leave": False, "desc": "replaying"}
    with require("tqdm", "cli").tqdm(total=file.n, **style) as bar:
        for batch in file.batches():
            past.play(batch)
            bar.update(batch.n)
    unused = past.finish()
    for entry, reason in unused:
        notice(f"in {options.labels.name}, {entry.place} ({entry.key or entry.label!r:.60}) {reason}")
    if past.n_old:
        notice(f"left out {past.n_old:,} rows that are no later than the database's latest of their machines")
    features = watched_columns(columns.features, [fleet.stats(k).fields for k in past.tracks if k in fleet])
    if not features:
        notice("no column behaves like a measurement yet, so nothing can alarm; --keep watches one")
    report = report_of(past.tracks, recording, sensitivity, others)
    unmatched = [{"place": e.place, "key": e.key, "label": e.label, "reason": why} for e, why in unused]
    return report | {"features": features, "skipped": past.n_old, "unmatched": unmatched}, past


def _browse(console: Any, fleet: Fleet, options: Namespace, folder: Path) -> None:
    about = {"replayed": options.file.name, "isKept": options.database is not None}
    with (
        console.serving(fleet, threading.Lock(), lambda: about, folder),
        contextlib.suppress(KeyboardInterrupt),
    ):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        notice(f"the console is at {console.url} until Ctrl-C")
        threading.Event().wait()
