"""Turning a fleet of separate models into one that shares."""

import math

from online_lvq._model import sharing
from online_lvq.fleet._changes import Change, to_entry
from online_lvq.fleet._history import CHECKPOINT_GAP
from online_lvq.fleet._machine import FIRST_GROUP, GROUP, Machine
from online_lvq.fleet._models import Models
from online_lvq.fleet._store import Store
from online_lvq.fleet._templates import Templates

MOST_SAMPLES = 100_000  # from all keys together, though each class of each key gives at least one


def start_sharing(store: Store, templates: Templates, keeps_history: bool) -> str:
    """Teach the first group each key's kept samples and its log. Returns a report of what carried over."""
    own = Models(store, templates.classifier(store, shared=False), 1)
    together = Models(store, templates.classifier(store, shared=True), 1, CHECKPOINT_GAP)
    names = store.keys.names()
    group = GROUP + FIRST_GROUP
    n_samples = 0
    for turn, name in enumerate(names):
        for i, (x, y) in enumerate(own.oldest(name).run(sharing.examples, MOST_SAMPLES // len(names))):
            entry = to_entry(Change("teach", x, y, None, name), store.log.new_id(), name, store.packer)
            place = -1 - turn - i * len(names)  # the keys take turns, and go first
            store.log.put(entry._replace(place=place))
        n_samples += store.log.labels_of(name, name)[0]
        store.log.move(name, name, group)
        store.cases.move(name, group)
        own.replace(name, None)
        machine = Machine.from_row(store.keys.machine(name))
        machine.join(FIRST_GROUP)
        store.keys.put_machine(machine.to_row())
    store.log.give_blank_baselines(group)
    try:
        together.enrol(group)
        together.relearn(group, math.inf)
    except (TypeError, ValueError) as error:
        raise ValueError(f"these keys cannot share a model, so nothing was changed: {error}") from error
    engine = together.get(group).engine
    if not keeps_history:
        together.replace(group, engine)
    return (
        f"the fleet's {len(names):,} keys now share one model. It has learned {n_samples:,} samples that "
        f"their own models had kept, of the classes {engine.summary().labels!r:.300}. Each key keeps its "
        "statistics and whatever waits for a label. Its own prototypes and settings did not carry over"
    )
