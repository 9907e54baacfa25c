import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import as_stream, blobs, messy_stream, trained

from online_lvq import CheckpointError, Fleet, GLVQClassifier, KeyStats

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
        assert len(fleet._loaded) <= max_loaded
    assert set(fleet) == set(keys)
    for key, model in models.items():
        assert fleet[key].to_bytes() == model.to_bytes()
        expected = KeyStats(samples=50, accuracy=right[key] / 50, prototypes=len(model.prototypes), waiting=0)
        assert fleet.stats(key) == expected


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
        assert fleet.stats("k") == KeyStats(samples=0, accuracy=None, prototypes=0, waiting=3)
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
        assert fleet.stats("kept") == KeyStats(samples=0, accuracy=None, prototypes=0, waiting=1)


def test_a_full_disk_goes_back_to_the_last_commit(path):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        fleet.learn_one("k", {"a": 1.0}, "p", id=1)
        fleet.commit()
        fleet._store._db.execute("PRAGMA max_page_count = 1")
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
    with pytest.raises(error):
        call(fleet, key)
    fleet.commit()
    assert list(fleet) == ["known"]
    assert fleet.stats("known") == KeyStats(samples=0, accuracy=None, prototypes=0, waiting=1)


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
    execute(path, "PRAGMA user_version = 3")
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
    assert [fleet[key]._state.clock for key in fleet] == [200, 200, 200]
