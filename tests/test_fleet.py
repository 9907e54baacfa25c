import contextlib
import itertools
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    ROOT,
    as_a_service,
    as_stream,
    blobs,
    machine,
    messy_stream,
    run_python,
    state_of,
    strike_at,
    trained,
)
from online_lvq.fleet._receipts import label_reading
from online_lvq.fleet._survey import survey

from online_lvq import CheckpointError, Fleet, GLVQClassifier, KeyStats, LVQDetector, SignalClassifier
from online_lvq.cli import main
from online_lvq.fleet import _cache, _early, _locks

STREAM = messy_stream(240)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fleet.db"


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize("max_loaded", [1, 256])
def test_each_key_equals_a_model_of_its_own(make, max_loaded):
    keys = ["a", 7, ("x", 1), "'; DROP TABLE models; --"]
    template = trained(make(), STREAM[:5])
    fleet, models = Fleet(template, max_loaded=max_loaded), {key: trained(make(), STREAM[:5]) for key in keys}
    template.learn_one({"z": 1.0}, "after the fleet was built")
    right = dict.fromkeys(keys, 0)
    for i, (x, y) in enumerate(STREAM[:200]):
        key = keys[i % 4]
        assert fleet.predict_proba_one(key, x) == models[key].predict_proba_one(x)
        prediction = fleet.predict_one(key, x, id=i)
        assert prediction == models[key].predict_one(x)
        assert fleet.label_one(key, i, y) if i % 3 else fleet.learn_one(key, x, y, id=i)
        models[key].learn_one(x, y)
        right[key] += prediction == y
        assert len(fleet._lvq_engine.models.keys.loaded) <= max_loaded
    assert set(fleet) == set(keys)
    for key, model in models.items():
        assert fleet[key].to_bytes() == model.to_bytes()
        assert counts(fleet.stats(key)) == (50, right[key] / 50, len(model.prototypes), 0)


def test_a_redelivery_is_not_learned_twice(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert fleet.predict_one("k", {"a": 1.0}, id=1) is None
        assert fleet.label_one("k", 1, "p")
        assert fleet.learn_one("k", {"a": 2.0}, "q", id=2)
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert fleet.predict_one("k", {"a": 1.0}, id=1) is None
        assert not fleet.label_one("k", np.int64(1), "p")
        assert not fleet.learn_one("k", {"a": 2.0}, "q", id=2.0)
        assert not fleet.label_one("k", "1", "p")
        assert not fleet.label_one("other", 1, "p")
        assert (fleet.stats("k").samples, len(fleet)) == (2, 1)


def test_waiting_readings_are_bounded_and_survive_a_restart(path):
    with Fleet(GLVQClassifier(), path=path, max_waiting=3) as fleet:
        for i in range(10):
            fleet.predict_one("k", {("a", 1): float(i), "gap": None}, id=i)
        assert counts(fleet.stats("k")) == (0, None, 0, 3)
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert [fleet.label_one("k", i, "p") for i in (6, 7)] == [False, True]
        assert fleet["k"].prototypes[0].x["a", 1] == 7.0


def test_a_commit_is_all_or_nothing(path):
    with pytest.raises(RuntimeError), Fleet(GLVQClassifier(), path=path, max_loaded=1) as fleet:
        fleet.predict_one("kept", {"a": 1.0}, id=1)
        fleet.commit()
        fleet.label_one("kept", 1, "p")
        fleet.learn_one("lost", {"a": 1.0}, "p")
        raise RuntimeError
    with pytest.raises(ValueError, match="closed"):
        fleet.commit()
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert list(fleet) == ["kept"]
        assert counts(fleet.stats("kept")) == (0, None, 0, 1)


def test_a_full_disk_goes_back_to_the_last_commit(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        fleet.learn_one("k", {"a": 1.0}, "p", id=1)
        fleet.commit()
        fleet._lvq_engine.database.connection.execute("PRAGMA max_page_count = 1")
        fleet.learn_one("k", {"a": 2.0}, "q", id=2)
        with pytest.raises(OSError, match="last commit"):
            fleet.learn_one("new", dict.fromkeys(range(5000), 1.0), "p")
            fleet.commit()
        assert (list(fleet), fleet["k"].labels) == (["k"], ["p"])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda fleet, key: fleet.predict_one(key, {"new": "1.5"}, id=2), TypeError),
        (lambda fleet, key: fleet.predict_one(key, {"a": 1.0}, id=[2]), TypeError),
        (lambda fleet, key: fleet.predict_one(None, {"a": 1.0}), TypeError),
        (lambda fleet, key: fleet.learn_one(key, {"a": "1.5"}, "p", id=2), TypeError),
        (lambda fleet, key: fleet.learn_one(key, {frozenset(): 1.0}, "p"), TypeError),
        (lambda fleet, key: fleet.learn_one(key, {"a": 1.0}, frozenset()), TypeError),
        (lambda fleet, key: fleet.predict_one(key, dict.fromkeys(range(10_001), 1.0), id=2), ValueError),
        (lambda fleet, key: fleet.label_one(key, 1, None), ValueError),
    ],
)
@pytest.mark.parametrize("key", ["known", "new"])
def test_a_bad_reading_changes_nothing(call, error, key):
    fleet = Fleet(GLVQClassifier())
    fleet.predict_one("known", {"a": 1.0}, id=1)
    before = fleet.stats("known")
    with pytest.raises(error):
        call(fleet, key)
    fleet.commit()
    assert list(fleet) == ["known"]
    assert fleet.stats("known") == before


def test_a_damaged_model_stops_only_its_own_key(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        for key in ("bad", "worse", "good"):
            fleet.learn_one(key, {"a": 1.0}, "p")
    execute(path, """UPDATE models SET checkpoint = substr(checkpoint, 1, 500) WHERE key != '"good"'""")
    with Fleet(GLVQClassifier(), path=path) as fleet:
        with pytest.raises(CheckpointError, match="bad"):
            fleet.predict_one("bad", {"a": 1.0})
        assert fleet.predict_one("good", {"a": 1.0}) == "p"
        fleet["bad"] = fleet["good"]
        del fleet["worse"]
        assert (fleet.predict_one("bad", {"a": 1.0}), "worse" in fleet) == ("p", False)
        with pytest.raises(KeyError):
            fleet["worse"]


def test_files_that_are_not_ours_are_left_alone(path, tmp_path):
    execute(path, "CREATE TABLE theirs (a)")
    before = path.read_bytes()
    with pytest.raises(CheckpointError, match="not a fleet"):
        Fleet(GLVQClassifier(), path=path)
    assert path.read_bytes() == before
    path.write_text("text " * 100)
    with pytest.raises(CheckpointError, match="not a fleet"):
        Fleet(GLVQClassifier(), path=path)
    with pytest.raises(OSError, match="cannot open"):
        Fleet(GLVQClassifier(), path=tmp_path / "absent" / "fleet.db")


def test_a_newer_file_and_a_second_writer_are_refused(path):
    Fleet(GLVQClassifier(), path=path).close()
    with Fleet(GLVQClassifier(), path=path), pytest.raises(OSError, match="another Fleet"):
        Fleet(GLVQClassifier(), path=path)
    execute(path, "PRAGMA user_version = 1000")
    with pytest.raises(CheckpointError, match="newer"):
        Fleet(GLVQClassifier(), path=path)


def test_threads_lose_nothing():
    fleet, stream = Fleet(GLVQClassifier(), max_loaded=2), as_stream(*blobs(150))

    def feed(_):
        for i, (x, y) in enumerate(stream):
            fleet.learn_one(i % 3, x, y)
        fleet.commit()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(feed, range(4)))
    assert [state_of(fleet[key]).clock for key in fleet] == [200, 200, 200]


@pytest.mark.parametrize("cache_bytes", [0, 1 << 30])
def test_journals_checkpoints_and_the_cache_give_one_model(path, monkeypatch, cache_bytes):
    monkeypatch.setattr(_cache, "MOST_BYTES", cache_bytes)
    rng, models, stream = np.random.default_rng(0), {}, iter(as_stream(*blobs(2400, spread=2.0)))
    for template in (GLVQClassifier(), trained(GLVQClassifier(max_prototypes=20), STREAM)) * 2:
        with contextlib.suppress(InterruptedError), Fleet(template, path=path, max_loaded=2) as fleet:
            for x, y in itertools.islice(stream, 600):
                key = int(rng.choice([0, 1, 2, 3 + len(models)], p=[0.8, 0.1, 0.09, 0.01]))
                fleet.learn_one(key, x, y)
                models.setdefault(key, template.clone(include_attributes=True)).learn_one(x, y)
            fleet.commit()
            raise InterruptedError  # as a kill would, this leaves the journals as they are
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert {key: fleet[key].to_bytes() for key in fleet} == {k: m.to_bytes() for k, m in models.items()}


def test_an_interrupted_label_is_learned_once():
    def interrupt():
        raise KeyboardInterrupt

    expected = trained(GLVQClassifier(), STREAM[:3]).to_bytes()
    for place in itertools.count():
        fleet = Fleet(trained(GLVQClassifier(), STREAM[:2]), max_loaded=1)
        fleet.predict_one("k", STREAM[2][0], id=1)
        fleet.learn_one("other", *STREAM[0])
        if not strike_at(place, interrupt, fleet.label_one, "k", 1, STREAM[2][1]):
            break
        fleet.commit()
        fleet.label_one("k", 1, STREAM[2][1])
        assert (fleet["k"].to_bytes(), fleet.stats("k").samples, fleet.stats("other").samples) == (
            expected,
            1,
            1,
        )
    assert place > 100


def test_odd_labels_are_learned_whole(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        for value, y in enumerate([np.int64(0), ("fault", 3), 10**5000]):
            fleet.learn_one("k", {"v": value}, y)
    with Fleet(GLVQClassifier(), path=path) as fleet:
        assert len(fleet["k"].labels) == len(fleet.stats("k").recall) == 3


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


@pytest.mark.parametrize(
    "intruder",
    [
        "online_lvq.Fleet(online_lvq.GLVQClassifier(), path=path)",
        "sqlite3.connect(path, timeout=0).execute('VACUUM')",
    ],
)
def test_reading_its_own_file_does_not_drop_the_lock(path, intruder):
    with Fleet(GLVQClassifier(), path=path):
        path.read_bytes()
        script = f"import sqlite3, online_lvq; path = {str(path)!r}; {intruder}"
        complaint = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "another Fleet" in complaint or "locked" in complaint


def counts(stats):
    return stats.samples, stats.accuracy, stats.prototypes, stats.waiting


def test_statistics_that_differ_in_any_field_are_unequal():
    figures = {"samples": 1, "accuracy": 1.0, "prototypes": 1, "waiting": 0}
    assert KeyStats(**figures) == KeyStats(**figures) != KeyStats(**figures, missing=0.5)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_backup_holds_no_journal(path, tmp_path, on_disk):
    """So a later release, with another learning rule, gives the same answers from it."""
    settings = {"shared": True, "detector": LVQDetector(), "max_loaded": 1}
    with Fleet(GLVQClassifier(), path=path if on_disk else None, **settings) as fleet:
        for i, (x, y) in enumerate(STREAM[:60]):
            fleet.learn_one(i % 3, x, y)
        before = fleet[0].to_bytes(), fleet.stats(0)
        fleet.backup(tmp_path / "backup.db")
        assert (fleet[0].to_bytes(), fleet.stats(0)) == before
    with contextlib.closing(sqlite3.connect(tmp_path / "backup.db")) as copy:
        assert copy.execute("SELECT count(*) FROM journal").fetchone() == (0,)
    with Fleet(GLVQClassifier(), path=tmp_path / "backup.db") as fleet:
        assert (fleet[0].to_bytes(), fleet.stats(0)) == before


def test_a_python_that_lacks_the_name_of_the_lock(path, monkeypatch):
    monkeypatch.delattr("fcntl.F_OFD_SETLK", raising=False)
    with Fleet(GLVQClassifier(), path=path), pytest.raises(OSError, match="another Fleet"):
        Fleet(GLVQClassifier(), path=path)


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


@pytest.mark.parametrize("history", [False, True])
def test_an_id_that_comes_with_other_values_is_a_new_reading(history):
    fleet = Fleet(trained(GLVQClassifier(), [({"a": 0.0}, "low"), ({"a": 9.0}, "high")]), history=history)
    assert fleet.predict_one("k", {"a": 1.0, "b": 2}, id=1) == "low"
    assert fleet.label_one("k", 1, "low")
    assert fleet.predict_one("k", {"b": 2.0, "a": 1.0, "gap": None}, id=1) == "low"
    assert not fleet.label_one("k", 1, "low")
    assert fleet.predict_one("k", {"a": 8.0}, id=1) == "high"
    assert fleet.label_one("k", 1, "high")
    assert fleet.learn_one("k", {"a": 7.0}, "high", id=1)
    assert (fleet.stats("k").samples, fleet.stats("k").reused_ids) == (3, 2)


def test_the_baselines_and_each_class_recall():
    fleet = Fleet(GLVQClassifier())
    for value, y in [(0, "ok"), (0, "ok"), (0, "ok"), (9, "fault"), (0, "ok")]:
        fleet.learn_one("k", {"a": value}, y)
    stats = fleet.stats("k")
    assert (stats.majority_accuracy, stats.last_label_accuracy) == (4 / 5, 2 / 5)
    assert stats.recall == {"ok": 3 / 4, "fault": 0.0}
    assert abs(stats.last_labelled - stats.last_seen).total_seconds() < 60
    assert fleet.explain_one("k", {"a": 0}) == fleet["k"].explain_one({"a": 0})
    assert fleet.novelty_one("k", {"a": 4}) == fleet["k"].novelty_one({"a": 4})


def test_a_dead_sensor_and_a_drift_show_without_labels(path, capsys):
    template, stream = trained(GLVQClassifier(), as_stream(*blobs(3000))), as_stream(*blobs(600, seed=1))
    with Fleet(template, path=path, max_loaded=2) as fleet:
        for i, (x, _) in enumerate(stream):
            fleet.predict_one("well", x, id=i)
            fleet.predict_one("dead", x | {0: None} if i > 200 else x, id=i)
            fleet.predict_one("drifted", x | {1: x[1] + 4} if i > 200 else x, id=i)
    with Fleet(template, path=path) as fleet:
        well, dead, drifted = map(fleet.stats, ["well", "dead", "drifted"])
    assert (well.missing, well.last_drift, well.last_labelled, well.accuracy) == (0, None, None, None)
    assert well.novel < 0.06
    assert dead.missing == pytest.approx(1 / 4, abs=0.01)
    assert drifted.novel > 0.5
    assert drifted.last_drift <= drifted.last_seen
    assert main(["inspect", str(path), "--json"]) == 0
    assert [row["key"] for row in json.loads(capsys.readouterr().out)] == ["drifted", "dead", "well"]
    assert main(["inspect", str(path)]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("drifted")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_copy_of_a_fleet_in_memory_is_its_own():
    script = """
import os, online_lvq
fleet = online_lvq.Fleet(online_lvq.GLVQClassifier(), max_loaded=1)
def teach(y):
    for key in "abcabc":
        fleet.learn_one(key, {"v": 1.0}, y)
teach("parent")
if os.fork() == 0:
    teach("child")
    os._exit(0)
os.wait()
print([fleet[key].labels for key in "abc"])
"""
    assert run_python("-c", script).stdout.strip() == str([["parent"]] * 3)


def test_a_clean_close_stores_every_model(path):
    with Fleet(GLVQClassifier(), path=path, max_loaded=2) as fleet:
        for i, (x, y) in enumerate(STREAM):
            fleet.learn_one(i % 10, x, y)
        expected = {key: fleet[key].to_bytes() for key in fleet}
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert not database.execute("SELECT * FROM journal").fetchall()
        assert {int(key): data for key, _, data in database.execute("SELECT * FROM models")} == expected


@pytest.mark.parametrize("change", ["delete", "assign"])
def test_an_unloaded_model_does_not_come_back(change):
    fleet = Fleet(GLVQClassifier(), max_loaded=1)
    for key in "abc":
        fleet.learn_one(key, {"v": 1.0}, key)
    if change == "delete":
        del fleet["a"]
    else:
        fleet["a"] = GLVQClassifier()
    assert [fleet.predict_one(key, {"v": 1.0}) for key in "abc"] == [None, "b", "c"]


def test_a_takeover_counts_as_drift():
    fleet, (X, y) = Fleet(GLVQClassifier()), blobs(1500)
    for i, (x, label) in enumerate(as_stream(X, y)):
        fleet.learn_one("k", x, (label + (i >= 1200)) % 3)
        assert i != 1199 or fleet.stats("k").last_drift is None
    assert state_of(fleet["k"]).born >= 1200
    assert fleet.stats("k").novel < 0.1
    assert fleet.stats("k").last_drift is not None


@pytest.mark.parametrize(("limit", "value"), [("LONGEST_WAIT", 60.0), ("MOST_WAITING", 1)])
def test_early_labels_wait_only_so_long(monkeypatch, limit, value):
    fleet, now = Fleet(GLVQClassifier()), time.time()
    for id, age in (("old", 100), ("new", 0)):
        monkeypatch.setattr(time, "time", lambda age=age: now - age)
        assert as_a_service(fleet, label_reading, "k", id, id).outcome == "early"
    assert as_a_service(fleet, lambda engine: engine.early.expire()) == 0
    monkeypatch.setattr(_early, limit, value)
    assert as_a_service(fleet, lambda engine: engine.early.expire()) == 1
    for id in ("old", "new"):
        fleet.predict_one("k", {"a": 1.0}, id=id)
    assert fleet["k"].labels == ["new"]


def test_a_refused_early_label_does_not_cost_its_reading():
    fleet = Fleet(GLVQClassifier(max_classes=1))
    fleet.learn_one("k", {"a": 1.0}, "p")
    as_a_service(fleet, label_reading, "k", 1, "q")
    assert fleet.predict_one("k", {"a": 1.0}, id=1) == "p"
    assert fleet.label_one("k", 1, "p")


def test_a_commit_by_a_signal_handler_holds_whole_calls(path):
    for place in itertools.count():
        path.unlink(missing_ok=True)
        with contextlib.suppress(InterruptedError), Fleet(GLVQClassifier(), path=path) as fleet:
            fleet.learn_one("k", {"a": 0.0}, "p")
            fleet.predict_one("k", {"a": 1.0}, id=1)
            struck = strike_at(3 * place, fleet.commit, fleet.label_one, "k", 1, "p")
            assert state_of(fleet["k"]).clock == 2
            raise InterruptedError
        if not struck:
            break
        with Fleet(GLVQClassifier(), path=path) as fleet:
            fleet.label_one("k", 1, "p")
            assert state_of(fleet["k"]).clock == fleet.stats("k").samples == 2
    assert place > 20


def test_a_new_key_takes_only_what_its_template_learned():
    template, block = SignalClassifier(GLVQClassifier(), window=32), machine(1, 32)
    template.observe_many(machine(0, 100)[["vibration"]], np.arange(100) + 5000.5)
    template.observe_many(machine(0, 100), np.arange(100) + 6000.5)
    template.label_between(6000, 6050, "ok")
    fleet = Fleet(template)
    (window,) = fleet.observe_many("new", block)
    assert (window.start, window.end, window.prediction, fleet.stats("new").waiting) == (0, 31, "ok", 1)
    assert window.features.keys() == template.model.relevances.keys()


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
        header = _locks.log_of(path).read_bytes()[:32]
    _locks.log_of(path).write_bytes(header)
    assert [key for key, _ in survey(path).keys] == ["k"]
    assert _locks.log_of(path).read_bytes() == header


def test_a_reader_holds_the_log_back_only_while_it_reads(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        size = path.stat().st_size
        with _locks.reading(path):
            for i in range(100):
                fleet.predict_one("k", dict.fromkeys(range(5000), 1.0), id=i)
            fleet.commit()
            assert path.stat().st_size == size
        fleet.predict_one("k", {0: 1.0}, id="last")
        fleet.commit()
        assert path.stat().st_size > size


@pytest.mark.skipif(not hasattr(os, "seteuid"), reason="needs POSIX permissions")
@pytest.mark.parametrize("ending", ["fleet.close()", "os._exit(0)"])
def test_inspect_needs_no_right_to_write(ending):
    with tempfile.TemporaryDirectory() as folder:
        start = "import os, online_lvq as o; fleet = o.Fleet(o.GLVQClassifier(), path='f.db')"
        run_python("-c", f"{start}; fleet['k'] = o.GLVQClassifier(); fleet.commit(); {ending}", cwd=folder)
        before = {file: file.read_bytes() for file in Path(folder).iterdir()}
        assert [key for key, _ in survey(Path(folder, "f.db")).keys] == ["k"]
        for file in (*before, Path(folder)):
            file.chmod(0o555)
        user = os.geteuid()
        try:
            os.seteuid(user or 65534)  # root ignores modes
            assert [key for key, _ in survey(Path(folder, "f.db")).keys] == ["k"]
        finally:
            os.seteuid(user)
        assert {file: file.read_bytes() for file in Path(folder).iterdir()} == before


def test_other_systems_get_no_linux_lock_request(path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "fcntl", None)
    monkeypatch.setattr(sys, "platform", "darwin")
    with Fleet(GLVQClassifier(), path=path), pytest.raises(OSError, match="another Fleet"):
        Fleet(GLVQClassifier(), path=path)


def test_a_silent_key_is_listed_first(path, monkeypatch):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        for key, moment in (("quiet", 1e9), ("busy", 1e9 + 7200)):
            monkeypatch.setattr(time, "time", lambda moment=moment: moment)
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
