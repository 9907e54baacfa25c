"""Damage to a fleet's file, and kills while it is converted."""

import itertools
import shutil
import struct
import subprocess
import sys
import time

import pytest
from helpers import FORMATS, state_of
from plants import at, play, readings, watched

from online_lvq import CheckpointError, Fleet, GLVQClassifier, from_bytes
from online_lvq.cli import main
from online_lvq.fleet._host import Host

PAGE = 4096


@pytest.fixture
def model(path):
    """The file has 3,000 readings, and labels on the latest. This is what they taught."""
    with watched(path=path) as fleet:
        play(fleet, "pump", (2900, None), (100, "leak"))
        fleet.label_between("pump", at(2800), at(2899), "ok")
        fleet.label_between("pump", at(2900), at(2999), "leak")
        return fleet["pump"].to_bytes()


def spoil(path, page):
    with path.open("r+b") as file:
        file.seek(PAGE * page)
        file.write(b"\xff" * PAGE)


def page_of_reading(path, i):
    values = b"".join(map(struct.Struct("d").pack, readings(2900)[i].values()))
    return path.read_bytes().index(values) // PAGE


def test_damage_to_old_history_costs_only_that_history(path, model, caplog):
    spoil(path, page_of_reading(path, 500))
    with watched(path=path) as fleet:
        with pytest.raises(OSError, match="can go on"):
            fleet.history("pump")
        assert 2900 < len(fleet.history("pump")) < 3000 and "damaged" in caplog.text
        assert fleet["pump"].to_bytes() == model
        assert fleet.relabel_between("pump", at(2900), at(2999), None) == 100


def test_damage_that_the_bound_runs_into_fails_no_call(path, model):
    spoil(path, page_of_reading(path, 500))
    with watched(path=path, history_mb=0.3) as fleet:
        for first in range(3000, 3500, 10):
            play(fleet, "pump", (10, None), first=first)
            fleet.commit()
        assert len(fleet.history("pump", start=at(3000))) == 500
        assert fleet["pump"].prototypes == from_bytes(model).prototypes


def test_other_damage_names_the_command_that_saves_the_rest(path, model, sql, capsys):
    spoil(path, sql(path, "SELECT rootpage FROM sqlite_master WHERE name = 'early_labels_by_age'")[0][0] - 1)
    spoil(path, sql(path, "SELECT rootpage FROM sqlite_master WHERE name = 'events'")[0][0] - 1)
    with pytest.raises(CheckpointError, match=f"online-lvq recover {path}"):
        watched(path=path)
    damaged = path.read_bytes()
    assert main(["recover", str(path)]) == 0 and "events" in capsys.readouterr().out
    assert [file.read_bytes() for file in path.parent.glob("*.damaged-*")] == [damaged]
    with watched(path=path) as fleet:
        assert (fleet["pump"].to_bytes(), len(fleet.history("pump"))) == (model, 3000)


def test_a_fleet_that_is_in_use_is_not_recovered(path, capsys):
    with watched(path=path):
        assert main(["recover", str(path)]) == 1 and "using" in capsys.readouterr().err


def test_an_emptied_file_is_not_silently_a_new_fleet(path, model, tmp_path):
    path.write_bytes(b"")
    with pytest.raises(CheckpointError, match="is empty, but it held a fleet"):
        watched(path=path)
    path.unlink()
    watched(path=path).close()
    (tmp_path / "new.db").touch()
    with pytest.warns(UserWarning, match="empty file"):
        watched(path=tmp_path / "new.db").close()


KILLED_IN_MIGRATION = """
import os, sqlite3, sys, online_lvq
connect = sqlite3.connect
def watched(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.execute("PRAGMA cache_spill = 1")
    connection.set_trace_callback(lambda text: text.startswith(sys.argv[2]) and os._exit(9))
    return connection
sqlite3.connect = watched
online_lvq.Fleet(online_lvq.GLVQClassifier(), path=sys.argv[1])
"""


@pytest.mark.parametrize(
    "name",
    [
        "fleet-1.db",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("fleet-2-journals.db", "fleet-4.db")),
    ],
)
def test_kills_during_a_migration_lose_nothing(name, tmp_path):
    def contents(folder):
        with Fleet(GLVQClassifier(), path=folder / name) as fleet:
            return {key: (fleet[key].to_bytes(), fleet.stats(key)) for key in fleet}

    for folder in (tmp_path / "whole", tmp_path / "killed"):
        folder.mkdir()
        for file in FORMATS.glob(f"{name}*"):
            shutil.copy(file, folder)
    for statement in ("INSERT INTO machines", "DROP TABLE history", "COMMIT", "VACUUM"):
        command = [sys.executable, "-c", KILLED_IN_MIGRATION, tmp_path / "killed" / name, statement]
        assert subprocess.run(command).returncode == 9
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole") != {}


def test_a_correction_that_runs_into_damage_does_not_stop_the_fleet(path, sql, monkeypatch, caplog):
    with watched(path=path) as fleet:
        for i, x in enumerate(readings(200)):
            fleet.learn_one("pump", x, i % 2, id=i)
        monkeypatch.setattr(time, "monotonic", itertools.count(0, 0.01).__next__)  # so a step is 20 labels
        Host(fleet).label("pump", 0, None, replace=True)
    sql(path, "UPDATE log SET y = '{' WHERE id = (SELECT max(id) FROM log WHERE kind = 'teach') - 2")
    with watched(path=path) as fleet:
        for i, x in enumerate(readings(20)):
            fleet.learn_one("pump", x, i % 2)
            fleet.commit()
        assert state_of(fleet["pump"]).clock == 220 and caplog.text.count("cannot unlearn") == 1
