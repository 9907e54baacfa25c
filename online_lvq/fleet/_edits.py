"""Changes to whole keys and classes."""

from collections import deque
from typing import Any

from online_lvq._model.engine import Engine
from online_lvq._signals.engine import SignalEngine
from online_lvq._storage.part import Part
from online_lvq.fleet._alarms import DETECTOR
from online_lvq.fleet._baseline import BaselineTracker
from online_lvq.fleet._cutters import CUTTER
from online_lvq.fleet._events import OVERHAULED
from online_lvq.fleet._machine import FIRST_GROUP
from online_lvq.fleet._pipeline import Pipeline
from online_lvq.fleet._questions.kinds import unnamed_kinds
from online_lvq.fleet._records import Question
from online_lvq.fleet._stats import Stats
from online_lvq.fleet._store.text import identifier, to_text
from online_lvq.fleet._templates import split
from online_lvq.fleet._upkeep import models_of, write_all

# What is noted under a key's own text: its first topic, its channels that await the others, and the last row
# and the log's rows that a replay has given it.
KEY_NOTES = ORIGIN, ROUND, REPLAYED = "origin", "round", "replayed"
LONGEST_NOTE = 1000  # characters


def copy_of(pipeline: Pipeline, key: Any) -> Part:
    """The key's model. Without history, a signal's waiting windows belong to it."""
    machine = pipeline.machines.get(pipeline.machines.known(key))
    if not machine.is_signal:
        return pipeline.groups.classifier(machine).to_part()
    signal = pipeline.cutters.engine(machine).with_model(pipeline.groups.classifier(machine))
    if not pipeline.history.is_on:
        signal.waiting = deque(pipeline.cutters.waiting(machine), signal.waiting.maxlen)
    return signal.to_part()


def assign(pipeline: Pipeline, name: str, engine: Engine, now: float) -> None:
    """The key's statistics start afresh. Its old model is never opened, so it may be a damaged one."""
    machine = pipeline.machines.edit(name)
    (cutter, classifier) = split(engine)
    pipeline.events.break_off(machine)
    if pipeline.groups.are_shared:
        classifier = classifier.shared()
    pipeline.groups.classifiers.write_all()
    pipeline.groups.classifiers.replace(machine.model_name, classifier)
    pipeline.cutters.models.replace(CUTTER + name, cutter)
    pipeline.store.protect(machine)
    machine.stats, machine.is_signal, machine.latest = Stats(), cutter is not None, None
    machine.stats.follow(classifier)
    if not pipeline.history.is_on:
        pipeline.store.samples.keep_latest_windows(name, 0)
    if isinstance(engine, SignalEngine):
        pipeline.store.protect(machine.clock)
        pipeline.cutters.adopt(machine, engine, now)
    pipeline.machines.enrol(machine)


def delete(pipeline: Pipeline, key: Any) -> None:
    """What the key has taught a group stays with the group."""
    name = pipeline.machines.known(key)
    pipeline.groups.classifiers.write_all()
    for model in (name, CUTTER + name, DETECTOR + name):
        models_of(pipeline, model).replace(model, None)
    if pipeline.groups.are_shared:
        pipeline.store.log.forget_key(name)
    pipeline.store.keys.delete(name)
    pipeline.store.events.keep_last_id()
    pipeline.store.cases.forget_key(name)
    pipeline.cases.rename_alarms([])
    pipeline.machines.forget(name)
    pipeline.watch.forget_key(name)
    if isinstance(key, str):
        for kind in KEY_NOTES:
            pipeline.store.drop_setting(f"{kind} {key}")


def set_group(pipeline: Pipeline, key: Any, group: Any) -> int:
    if not pipeline.groups.are_shared:
        raise ValueError("only a fleet that was opened with shared=True has groups")
    machine = pipeline.machines.edit(identifier(key, "a key"))
    before = machine.model_name
    n_moved = pipeline.groups.move(machine, FIRST_GROUP if group is None else identifier(group, "a group"))
    if machine.is_enrolled and machine.model_name != before:
        pipeline.store.cases.move(machine.name, machine.model_name)
        pipeline.cases.rename_alarms([before, machine.model_name])
    pipeline.store.protect(machine)
    machine.is_placed = True
    pipeline.enrol(machine)
    return n_moved


def start_afresh(pipeline: Pipeline, key: Any) -> None:
    """The verdicts on its alarms were in the terms of its old normal, so only their names stay."""
    machine = pipeline.machines.edit(pipeline.machines.known(key))
    pipeline.events.end_all(machine, OVERHAULED)
    pipeline.alarms.detectors.replace(DETECTOR + machine.name, None)
    pipeline.store.cases.drop_footprints(machine.name)
    pipeline.store.protect(machine)
    machine.tracker, machine.latest = machine.tracker and BaselineTracker(), None
    machine.forget_verdicts()


def mute(pipeline: Pipeline, key: Any, until: Any, now: float) -> None:
    pipeline.watch.mute(pipeline.machines.edit(pipeline.machines.known(key)), until, now)


def acknowledge(pipeline: Pipeline, id: int, note: str, now: float) -> None:
    if not isinstance(note, str):
        raise TypeError(f"note must be text, not {note!r:.100}")
    if len(note) > LONGEST_NOTE:
        raise ValueError(f"a note may have {LONGEST_NOTE:,} characters")
    if not pipeline.store.events.acknowledge(id, now, to_text(note, "a note")):
        raise KeyError(f"the fleet has no event {id}")


def dismiss(pipeline: Pipeline, question: Question) -> None:
    """An alarm that stands for a kind takes the others with it."""
    machine = pipeline.machines.get(identifier(question.key, "a key"))
    if not machine.is_enrolled:
        return
    span = pipeline.labels.span(machine, question.start, question.end)
    for first, *others in unnamed_kinds(pipeline):
        is_asked = first.start <= span.last and span.first <= first.end
        if is_asked and (first.key, first.era) == (machine.name, span.era):
            for row in others:
                pipeline.store.samples.dismiss(row.key, row.span)
    pipeline.store.samples.dismiss(machine.name, span)


def rename_class(pipeline: Pipeline, old: Any, new: Any) -> None:
    """In the log, and in each checkpoint when it is next opened, so that no model has to be stored again."""
    store, groups = pipeline.store, pipeline.groups
    write_all(pipeline)
    classes = set(pipeline.cases.normal)
    for name in store.log.models():
        if models_of(pipeline, name) is groups.classifiers:
            classes.update(groups.classifiers.get(name).engine.summary().labels)
    if old in set(groups.classifiers.template.summary().labels):
        store.protect(groups.classifiers)
        groups.templates.rename_class(store, old, new)
        groups.renew_template()
    elif old not in classes:
        raise KeyError(f"no model of the fleet has a class {old!r}")
    store.log.rename_class(old, new, DETECTOR)
    groups.classifiers.forget_all()
    pipeline.cutters.models.forget_all()
    pipeline.cases.rename_class(old, new, merged=new in classes - {old})
    for name in store.keys.names():
        machine = pipeline.machines.edit(name)
        store.protect(machine)
        machine.stats.rename_class(old, new)
        machine.timeline, machine.latest = machine.timeline.renamed(old, new), None
