"""A fleet's file: its owner, its readers and its backups."""

import itertools
import os
import re
import shutil
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    as_stream,
    blobs,
    messy_stream,
    run_python,
    trained,
)

from online_lvq import CheckpointError, Fleet, GLVQClassifier, LVQDetector
from online_lvq.fleet._reports import survey
from online_lvq.fleet._store import files

STREAM = messy_stream(240)


def test_a_full_disk_goes_back_to_the_last_commit(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        fleet.learn_one("k", {"a": 1.0}, "p", id=1)
        fleet.commit()
        fleet._lvq_core.store.connection.execute("PRAGMA max_page_count = 1")
        fleet.learn_one("k", {"a": 2.0}, "q", id=2)
        with pytest.raises(OSError, match="last commit"):
            for id in range(20):
                fleet.predict_one("new", dict.fromkeys(range(5000), 1.0), id=id)
            fleet.commit()
        assert (list(fleet), fleet["k"].labels) == (["k"], ["p"])


def test_files_that_are_not_ours_are_left_alone(path, tmp_path, sql):
    sql(path, "CREATE TABLE theirs (a)")
    before = path.read_bytes()
    with pytest.raises(CheckpointError, match="not a fleet"):
        Fleet(GLVQClassifier(), path=path)
    assert path.read_bytes() == before
    path.write_text("text " * 100)
    with pytest.raises(CheckpointError, match="not a fleet"):
        Fleet(GLVQClassifier(), path=path)
    with pytest.raises(OSError, match="cannot open"):
        Fleet(GLVQClassifier(), path=tmp_path / "absent" / "fleet.db")


def test_a_newer_file_and_a_second_writer_are_refused(path, sql):
    Fleet(GLVQClassifier(), path=path).close()
    with Fleet(GLVQClassifier(), path=path), pytest.raises(OSError, match="another Fleet"):
        Fleet(GLVQClassifier(), path=path)
    sql(path, "PRAGMA user_version = 1000")
    with pytest.raises(CheckpointError, match="newer"):
        Fleet(GLVQClassifier(), path=path)


def test_deleting_keys_gives_the_disk_back(path):
    model = trained(GLVQClassifier(), as_stream(*blobs(2000, spread=2.0)))
    with Fleet(GLVQClassifier(), path=path) as fleet:
        for key in range(100):
            fleet[key] = model
        fleet.commit()
        full = sum(file.stat().st_size for file in path.parent.iterdir())
        for key in range(95):
            del fleet[key]
        fleet.commit()
        assert sum(file.stat().st_size for file in path.parent.iterdir()) < full / 10


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_loses_no_commit(path):
    script = f"""
import os, sys, online_lvq
with online_lvq.Fleet(online_lvq.GLVQClassifier(), path={str(path)!r}) as fleet:
    for i in range(3):
        fleet.learn_one("k", {{"a": i}}, i)
        fleet.commit()
        if os.fork() == 0:
            fleet.commit() if i else sys.exit()
        os.wait()
    os._exit(0)
"""
    assert run_python("-c", script).stderr.count("ValueError: the fleet belongs to the parent") == 2
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert fleet.stats("k").samples == 3


def test_reading_its_own_file_drops_no_lock(path):
    with pytest.raises(InterruptedError), Fleet(GLVQClassifier(), path=path) as fleet:
        for file in path.parent.iterdir():
            file.read_bytes()
        script = f"""
import contextlib, sqlite3, online_lvq, pytest
with contextlib.closing(sqlite3.connect({str(path)!r})) as reader:
    assert reader.execute("SELECT count(*) FROM machines").fetchone() == (0,)
with pytest.raises(OSError, match="another Fleet"):
    online_lvq.Fleet(online_lvq.GLVQClassifier(), path={str(path)!r})
"""
        run_python("-c", script)
        fleet.learn_one("k", {"a": 1.0}, "p")
        fleet.commit()
        assert [key for key, _ in survey(path).keys] == ["k"]
        raise InterruptedError
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert fleet["k"].labels == ["p"]


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_backup_leaves_nothing_to_learn_again(path, tmp_path, on_disk, sql):
    """So a later release, with another learning rule, gives the same answers from it."""
    settings = {"shared": True, "detector": LVQDetector(), "max_loaded": 1}
    with Fleet(GLVQClassifier(), path=path if on_disk else None, **settings) as fleet:
        for i, (x, y) in enumerate(STREAM[:60]):
            fleet.learn_one(i % 3, x, y)
        before = fleet[0].to_bytes(), fleet.stats(0)
        fleet.backup(tmp_path / "backup.db")
        assert (fleet[0].to_bytes(), fleet.stats(0)) == before
    assert not sql(tmp_path / "backup.db", "SELECT 1 FROM log")
    with Fleet(GLVQClassifier(), path=tmp_path / "backup.db") as fleet:
        assert (fleet[0].to_bytes(), fleet.stats(0)) == before


def test_no_statement_needs_a_sqlite_after_3_34():
    newer = re.compile(r"ON CONFLICT\s+DO UPDATE|RETURNING|DROP COLUMN|MATERIALIZED|->>|(RIGHT|FULL) JOIN")
    sources = list((ROOT / "online_lvq/fleet").rglob("*.py"))
    assert sources and not [source.name for source in sources if newer.search(source.read_text())]


def test_a_backup_is_whole_in_one_file(path, tmp_path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        for i, (x, y) in enumerate(STREAM[:3]):
            fleet.learn_one("k", x, y)
            fleet.predict_one("k", x, id=i)
            fleet.backup(tmp_path / "backup.db")
        with pytest.raises(ValueError, match="in use"):
            fleet.backup(path)
        with Fleet(GLVQClassifier(), path=shutil.copy(tmp_path / "backup.db", tmp_path / "far.db")) as copy:
            assert (copy["k"].to_bytes(), copy.stats("k")) == (fleet["k"].to_bytes(), fleet.stats("k"))


def test_a_clean_close_stores_every_model(path, sql):
    with Fleet(GLVQClassifier(), path=path, max_loaded=2) as fleet:
        for i, (x, y) in enumerate(STREAM):
            fleet.learn_one(i % 10, x, y)
        expected = {key: fleet[key].to_bytes() for key in fleet}
    assert not sql(path, "SELECT * FROM log")
    assert {
        int(key): data for key, data in sql(path, "SELECT model, checkpoint FROM checkpoints")
    } == expected


def test_a_running_fleet_is_inspected_as_of_some_commit(path):
    done, x = threading.Event(), dict.fromkeys(range(300), 1.0)

    def keep_writing(fleet):
        for i in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            for key in range(50):
                fleet.predict_one(key, x, id=i)
            fleet.commit()

    with Fleet(GLVQClassifier(), path=path) as fleet, ThreadPoolExecutor(1) as pool:
        writer, seen = pool.submit(keep_writing, fleet), set()
        try:
            while max(seen, default=0) < 40 and not writer.done():  # by then the log has started again often
                counts = [stats.waiting for _, stats in survey(path).keys]
                assert len(counts) in (0, 50) and len(set(counts)) <= 1
                seen.update(counts)
        finally:
            done.set()
        writer.result()
    assert len(seen) > 1


def test_inspect_leaves_a_log_that_holds_no_commit_yet(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        fleet["k"] = GLVQClassifier()
        fleet.commit()
        header = Path(f"{path}-wal").read_bytes()[:32]
    Path(f"{path}-wal").write_bytes(header)
    assert [key for key, _ in survey(path).keys] == ["k"]
    assert Path(f"{path}-wal").read_bytes() == header


def test_a_reader_holds_the_log_back_only_while_it_reads(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        with files.reading(path) as reader:
            reader.execute("SELECT * FROM machines").fetchall()
            for i in range(100):
                fleet.predict_one("k", dict.fromkeys(range(5000), 1.0), id=i)
            fleet.commit()
            assert path.stat().st_size < 1e6
        fleet.predict_one("k", {0: 1.0}, id="last")
        fleet.commit()
        assert path.stat().st_size > 4e6


@pytest.mark.skipif(not hasattr(os, "seteuid"), reason="needs POSIX permissions")
@pytest.mark.parametrize("ending", ["fleet.close()", "os._exit(0)"])
def test_inspect_needs_no_right_to_write(ending):
    with tempfile.TemporaryDirectory() as folder:
        start = "import os, online_lvq as o; fleet = o.Fleet(o.GLVQClassifier(), path='f.db')"
        run_python("-c", f"{start}; fleet['k'] = o.GLVQClassifier(); fleet.commit(); {ending}", cwd=folder)
        before = {file: file.read_bytes() for file in Path(folder).iterdir() if file.suffix != ".db-shm"}
        assert [key for key, _ in survey(Path(folder, "f.db")).keys] == ["k"]
        for file in (*Path(folder).iterdir(), Path(folder)):
            file.chmod(0o555)
        user = os.geteuid()
        try:
            os.seteuid(user or 65534)  # root ignores modes
            assert [key for key, _ in survey(Path(folder, "f.db")).keys] == ["k"]
        finally:
            os.seteuid(user)
        assert {file: file.read_bytes() for file in before} == before


def test_other_systems_get_no_linux_lock_request(path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "fcntl", None)
    monkeypatch.setattr(sys, "platform", "darwin")
    with Fleet(GLVQClassifier(), path=path), pytest.raises(OSError, match="another Fleet"):
        Fleet(GLVQClassifier(), path=path)


def test_a_silent_key_is_listed_first(path, clock):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        for key in ("quiet", "busy"):
            clock.now += 7200
            fleet.predict_one(key, {"a": 1.0}, id=1)
    assert [key for key, _ in survey(path).keys] == ["quiet", "busy"]


def test_a_backup_does_not_inherit_the_log_of_the_file_that_it_replaces(path, tmp_path):
    start = f"import os, online_lvq as o; fleet = o.Fleet(o.GLVQClassifier(), path={str(path)!r})"
    run_python("-c", f"{start}; fleet['killed'] = o.GLVQClassifier(); fleet.commit(); os._exit(0)")
    with Fleet(GLVQClassifier(), path=tmp_path / "other.db") as fleet:
        fleet["ours"] = GLVQClassifier()
        fleet.backup(path)
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert list(fleet) == ["ours"]
