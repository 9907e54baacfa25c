"""What the service must remember about its broker, kept in the fleet's file."""

import json
from typing import Any

from online_lvq.fleet._engine import FleetEngine
from online_lvq.fleet._text import from_text, identifier


class Notes:
    def __init__(self, engine: FleetEngine) -> None:
        self._run, self._store = engine.run, engine.store

    def swap_session(self, client_id: str, filters: list[str]) -> list[str] | None:
        """The topics to which this client subscribed before, or None if it never has."""
        before = self._run(self._store.setting, name := f"session {client_id}")
        if before != (now := json.dumps(filters)):
            self._run(self._store.put_setting, name, now)
        return before and json.loads(before)

    def add_retained(self, key: str, topics: list[str]) -> None:
        row = self._run(
            self._store.row, "SELECT topics FROM retained WHERE key = ?", name := identifier(key, "a key")
        )
        if not set(topics) <= set(known := json.loads(row[0]) if row else []):
            text = json.dumps(sorted({*known, *topics}))
            self._run(self._store.write, "INSERT OR REPLACE INTO retained VALUES (?, ?)", name, text)

    def retained_of_deleted_keys(self) -> list[tuple[Any, list[str]]]:
        rows = self._run(self._store.rows, "SELECT * FROM retained WHERE key NOT IN (SELECT key FROM stats)")
        return [(from_text(name), json.loads(topics)) for name, topics in rows]

    def drop_retained(self, key: str) -> None:
        self._run(self._store.write, "DELETE FROM retained WHERE key = ?", identifier(key, "a key"))
