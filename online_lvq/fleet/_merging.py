"""Turning a fleet of separate models into one that shares."""

import itertools
from typing import Any

from online_lvq._model import sharing
from online_lvq.fleet._history import DEFAULT_MEGABYTES, FIRST_PLACE, History
from online_lvq.fleet._members import GROUP
from online_lvq.fleet._models import FIRST_GROUP, Models, split
from online_lvq.fleet._monitor import Monitor
from online_lvq.fleet._store import Store

MOST_SAMPLES = 100_000  # from all keys together, though each class of each key gives at least one


def start_sharing(store: Store, separate: Models, shared: Models, keeps_history: bool) -> str:
    """Teach the first group each key's kept samples and history. Returns a report of what carried over.

    It is many changes, so the caller must commit them all or none.
    """
    history, group = History(store, DEFAULT_MEGABYTES * 1e6), GROUP + FIRST_GROUP
    names = [name for (name,) in store.rows("SELECT key FROM stats")]
    for turn, name in enumerate(names):
        places = itertools.count(-1 - turn, -len(names))  # so that the keys take turns, before any real label
        store.atomically(_give_up_model, store, separate, history, name, places, MOST_SAMPLES // len(names))
    store.atomically(store.write, "UPDATE labels SET model = ?", group)
    store.atomically(store.write, "DELETE FROM snapshots")
    (n_samples,) = store.row("SELECT count(label) FROM history")

    def teach_group() -> list[Any]:
        model = history.rewind(group, FIRST_PLACE, shared.groups.get(group).model)[1]
        history.replay(group, model, history.labels(group, FIRST_PLACE))
        shared.groups.replace(group, model, Monitor.of(None))
        return model.summary().labels

    try:
        classes = store.atomically(teach_group)
    except (TypeError, ValueError) as error:
        raise ValueError(f"these keys cannot share a model, so nothing was changed: {error}") from error
    if not keeps_history:
        store.atomically(history.settle, group, everything=True)
    return (
        f"the fleet's {len(names):,} keys now share one model. It has learned {n_samples:,} samples that "
        f"their own models had kept, of the classes {classes!r:.300}. Each key keeps its statistics and "
        "whatever waits for a label. Its own prototypes and settings did not carry over"
    )


def _give_up_model(store: Store, models: Models, history: History, name: str, places: Any, most: int) -> None:
    member = models.keys.get(name)
    before_history = history.rewind(name, FIRST_PLACE, member.model)[1]
    for (x, y), place in zip(before_history.run(sharing.examples, most), places, strict=False):
        sample = history.samples.add(name, (None, None, None), (), x, (None, None))
        history.put_label(name, history.new_label(name, y, None, [sample])._replace(place=place))
    monitor = member.monitor.copy()
    monitor.key_group, monitor.windows = FIRST_GROUP, 0
    models.keys.replace(name, split(member.engine)[0] if member.is_signal else None, monitor)
