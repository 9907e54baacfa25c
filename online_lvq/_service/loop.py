"""What becomes of readings and labels, whether they come from a broker or from a file."""

from collections.abc import Callable

from online_lvq._ingest.channels import Timer
from online_lvq._ingest.fields import Fields
from online_lvq._ingest.payloads import Send
from online_lvq._service.devices import Devices
from online_lvq._service.keys import Keys
from online_lvq._service.labels import Labels
from online_lvq._service.readings import Readings
from online_lvq.fleet import Fleet
from online_lvq.fleet._host import Host, Outcome


class Loop:
    """A source hands each message to `readings`, `devices` or `labels`, and does the work that is `due`."""

    def __init__(
        self,
        fleet: Fleet,
        fields: Fields,
        max_keys: int,
        timer: Timer,
        on_outcome: Callable[[Outcome], None],
        send: Send | None = None,
    ) -> None:
        """Without `send`, nobody is answered."""
        self.host = host = Host(fleet)
        self.keys, self._on_outcome = Keys(fleet, host, max_keys), on_outcome
        self.readings = Readings(host, self.keys, fields, timer, send, self._note)
        self.devices = Devices(host, self.keys, fields, self.readings, timer)
        self.labels = Labels(host, self.keys, timer, send)
        self.due = self.devices.due

    def _note(self, outcome: Outcome) -> None:
        self.labels.late += outcome.receipts
        self._on_outcome(outcome)
