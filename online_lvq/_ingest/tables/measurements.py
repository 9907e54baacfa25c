"""Which of a file's columns a detector watches, by the rule for a device's messages."""

from collections.abc import Collection
from typing import Any

from online_lvq._ingest.batch import Batch
from online_lvq._ingest.fields import role_by_name
from online_lvq._ingest.notices import flag, notice
from online_lvq._inputs.roles import Role, Roles


class WatchedColumns:
    """Each batch is judged before it is watched, so no row is lost to a column's trial."""

    def __init__(self, kept: Collection[str]) -> None:
        self._roles, self._watched = Roles(), set(kept)

    def of(self, batch: Batch) -> Batch:
        open_names = [name for name in batch.columns if name not in self._watched]
        given = {name: role for name in open_names if (role := role_by_name(name))}
        for name in open_names:
            self._judge(name, batch.columns[name].tolist(), given.get(name))
        return batch._replace(
            columns={n: column for n, column in batch.columns.items() if n in self._watched}
        )

    def features(self, names: list[str]) -> list[str]:
        """Says what became of the others."""
        for name in names:
            if name not in self._watched and (role := self._roles.current.get(name)):
                notice(f"did not watch the column {name!r} ({role}); {flag('keep', name)} watches it")
        return [name for name in names if name in self._watched]

    def _judge(self, name: str, values: list[Any], given: Role | None) -> None:
        for value in values:
            if value is not None and value == value:
                self._roles.see(
                    {name: value if type(value) is float else str(value)}, {name: given} if given else {}
                )
                if self._roles.current.get(name, Role.MEASUREMENT) is Role.MEASUREMENT:
                    self._watched.add(name)
                    return
