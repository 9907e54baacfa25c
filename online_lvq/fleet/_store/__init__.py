"""A fleet's file, and all its SQL. docs/formats.md describes the tables."""

import sqlite3
from pathlib import Path

from online_lvq.fleet._store.cases import CaseTable
from online_lvq.fleet._store.database import Database
from online_lvq.fleet._store.events import EventTable
from online_lvq.fleet._store.keys import Keys
from online_lvq.fleet._store.log import Log
from online_lvq.fleet._store.packing import Packer
from online_lvq.fleet._store.samples import Samples


class Store(Database):
    def __init__(self, connection: sqlite3.Connection, folder: Path | None = None) -> None:
        super().__init__(connection)
        self.folder = folder  # where models that have left RAM may wait
        self.packer = Packer(self)
        self.keys, self.events, self.cases = Keys(self), EventTable(self), CaseTable(self)
        self.samples, self.log = Samples(self, self.packer), Log(self)
