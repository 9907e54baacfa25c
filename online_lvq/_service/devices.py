"""From the messages that devices send on their own topics to readings (docs/broker.md)."""

from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from functools import partial

from online_lvq._ingest import payloads
from online_lvq._ingest.channels import Channels, Measurements, Timer
from online_lvq._ingest.fields import Fields
from online_lvq._inputs import times
from online_lvq._inputs.roles import Role
from online_lvq._service.keys import Keys
from online_lvq._service.readings import Readings
from online_lvq._service.standing import DELAY, Standing
from online_lvq.fleet._host import ROUND, Host, Reading

_UNDATED = "blocks without a time have waited at the broker, and are dated now"


class Devices:
    def __init__(self, host: Host, keys: Keys, fields: Fields, readings: Readings, timer: Timer) -> None:
        self._host, self._keys, self._fields, self._readings = host, keys, fields, readings
        self._timer = timer
        self._channels = Channels(timer)
        self.standing = Standing(timer)
        self._stored: set[str] = set()  # the keys whose rounds the file holds
        for key, (x, roles, t) in host.notes(ROUND).items():
            self._stored.add(key)
            list(self._channels.add(Measurements(key, x, {n: Role(role) for n, role in roles.items()}, t)))

    def split(self, key: str, fields: payloads.Body) -> Measurements | None:
        """None if none of them may be a measurement."""
        x, roles, t = self._fields.split(key, fields)
        self._fields.report(key, roles)
        if not x:
            self._channels.set_aside(key, roles)
        return Measurements(key, x, roles, t) if x else None

    def channels(self, key: str) -> Collection[str]:
        """Those that have lately come by themselves."""
        return self._channels.latest.get(key, ())

    def take(self, measurements: Measurements, *, is_part: bool, is_durable: bool = False) -> None:
        """A bad one raises one of REFUSALS."""
        if is_part:
            self._join(measurements, is_durable)
        else:
            self._answer(measurements)

    def break_off(self, key: str) -> None:
        """Some of its messages are missing."""
        self.standing.forget(key)
        self._readings.break_off(key)

    def forget(self, key: str) -> None:
        """It has left the fleet, and nothing that it sent before may bring it back."""
        self._stored.discard(key)
        self._channels.forget(key)
        self.standing.forget(key)

    def due(self, *, everything: bool, is_quiet: bool) -> Iterator[tuple[str, Callable[[], None]]]:
        """Keys, each with the work that time has brought. None is silent while messages wait."""
        for measurements in self._channels.due(everything=everything):
            yield measurements.key, partial(self._finish, measurements)
        if is_quiet:
            for key in self.standing.due():
                yield key, partial(self._repeat, key)

    def _join(self, part: Measurements, is_durable: bool) -> None:
        """A value that the broker will not send again must be in the file before it is acknowledged."""
        key, known = part.key, self._channels.latest
        with self._keys.admitted(key, 0 if key in known else len(known)):
            complete = list(self._channels.add(part))
        for measurements in complete:
            self._finish(measurements)
        if (waiting := self._channels.waiting(key)) and (is_durable or key in self._stored):
            self._stored.add(key)
            self._host.put_note(ROUND, key, [waiting.x, waiting.roles, waiting.t])

    def _finish(self, measurements: Measurements) -> None:
        if measurements.key in self._stored:
            self._stored.remove(measurements.key)
            self._host.put_note(ROUND, measurements.key, None)
        self._answer(measurements)

    def _answer(self, measurements: Measurements) -> None:
        key, x, roles, t, held = measurements
        with self._keys.admitted(key) as traits:
            reading = Reading(key, x, self._timer.time(), t=t)
            if traits.window is None:
                reading.x, reading.held = _unlisted(x, self._fields), held
                reading.roles = roles and roles | _kept_parts(reading.x, roles)
                reading.is_unbroken = key in self.standing
            else:
                x = self._fields.without_meters(key, x, roles)
                x = self._fields.as_block(key, x) if traits.window > 1 else _unlisted(x, self._fields)
                reading.x = payloads.rows(x, self._fields.is_ignored)
                if t is None and traits.time_kind in (times.UNTIMED, times.AWARE):
                    reading.t = [datetime.now(UTC)] * len(reading.x)
                    self._readings.warn_if_queued(_UNDATED)
            outcome = self._readings.answer(reading, traits)
        self._fields.report(key, outcome.roles)
        if outcome.is_on_change:
            self.standing.watch(key)

    def _repeat(self, key: str) -> None:
        if self._readings.repeat(key, self._timer.time() - DELAY / 2):
            self.standing.watch(key, DELAY)


def _unlisted(x: payloads.Body, fields: Fields) -> payloads.Body:
    """With a field for each value of a list."""
    if set(map(type, x.values())) == {float}:
        return x
    payloads.check_fields(sum(len(value) if type(value) is list else 1 for value in x.values()))
    nested = {name: dict(enumerate(value, 1)) if type(value) is list else value for name, value in x.items()}
    return payloads.reading(nested, fields.is_ignored)


def _kept_parts(x: payloads.Body, roles: dict[str, Role]) -> dict[str, Role]:
    """--keep on a list holds for each of its values."""
    return {name: Role.MEASUREMENT for name in x if roles.get(name.rpartition(".")[0]) is Role.MEASUREMENT}
