"""The alarms that have no name, in kinds that one answer settles."""

import functools

from online_lvq.fleet import _names
from online_lvq.fleet._departures import Departure
from online_lvq.fleet._events import up_to_date
from online_lvq.fleet._pipeline import Pipeline
from online_lvq.fleet._store.events import EventRow

N_ANOMALIES = 500  # the latest, that are looked at


def unnamed_kinds(pipeline: Pipeline) -> list[list[EventRow]]:
    """The strongest first. The first alarm of each is the one to ask about."""
    cases = pipeline.cases
    machine_of = functools.cache(pipeline.machines.get)
    by_model: dict[str, list[tuple[EventRow, Departure]]] = {}
    for row in pipeline.store.events.unanswered(N_ANOMALIES):
        machine = machine_of(row.key)
        case = pipeline.store.cases.of_event(row.id)
        row = up_to_date(row, machine)
        departure = cases.departure(case) if case else cases.measure_alarm(row.key, row.span)
        # One that goes on hears of a new name only with its next sample.
        is_named = row.ongoing and cases.names(machine.model_name).identify([departure])[0].y is not None
        if row.era == machine.clock.era and not is_named:
            by_model.setdefault(machine.model_name, []).append((row, departure))
    found = []
    for alarms in by_model.values():
        alarms.sort(key=lambda alarm: -alarm[0].confidence)
        found += [[alarms[i][0] for i in kind] for kind in _names.kinds([each for _, each in alarms])]
    return sorted(found, key=lambda kind: -max(row.confidence for row in kind))
