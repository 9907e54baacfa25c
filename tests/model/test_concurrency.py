import multiprocessing
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from helpers import as_stream, blobs, state_of, trained

from online_lvq import GLVQClassifier, from_bytes

STREAM = as_stream(*blobs(300))


@pytest.fixture(autouse=True)
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("relevance", ["diagonal", "local-matrix"])
def test_no_update_is_lost_while_the_model_grows(make, relevance):
    model, (X, y) = trained(make(relevance=relevance), STREAM), blobs(100)

    def grow(worker):
        for i, (x, label) in enumerate(STREAM * 2):
            model.learn_one(x | {(worker, i // 60): float(i)}, (worker, i // 60) if i % 7 == 0 else label)

    def plain():
        trained(model, STREAM * 10)

    def batches():
        for _ in range(10):
            model.learn_many(X, y)
            assert model.predict_proba_many(X).sum(axis=1) == pytest.approx(1)

    def read():
        for x, label in STREAM[:100]:
            assert model.predict_one(x) in model.labels
            assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)
            assert model.explain_one(x).x == x
            assert model.loss_one(x, label) >= 0 <= model.novelty_one(x)
            from_bytes(model.to_bytes())  # refuses a torn state

    with ThreadPoolExecutor(6) as pool:
        jobs = [pool.submit(grow, 0), pool.submit(grow, 1), *map(pool.submit, (plain, batches, read))]
    for job in jobs:
        job.result()
    assert state_of(model).clock == 300 + 1200 + 3000 + 1000
    assert (len(model.labels), len(model.relevances)) == (23, 24)


class Name:
    """Its hash is Python code, during which another thread may run."""

    def __init__(self, number):
        self.number = number

    def __hash__(self):
        return sum(range(50)) + self.number

    def __eq__(self, other):
        return self.number == other.number


@pytest.mark.parametrize("name", [int, Name])
def test_each_thread_gets_the_answer_to_its_own_sample(name):
    stream = [({name(j): value for j, value in x.items()}, y) for x, y in STREAM]
    model = trained(GLVQClassifier(), stream)
    expected = [model.predict_one(x) for x, _ in stream]

    def ask(seed):
        order = np.random.default_rng(seed).integers(len(stream), size=5000)
        return all(model.predict_one(stream[i][0]) == expected[i] for i in order)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(ask, range(4)))


def learn_and_check(model):
    from_bytes(trained(model, STREAM).to_bytes())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_in_the_middle_of_a_batch():
    model, done, batch = trained(GLVQClassifier(), STREAM), threading.Event(), blobs(5000, spread=2.0)

    def keep_learning():
        while not done.wait(0.001):
            model.learn_many(*batch)

    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(keep_learning)
        try:
            for _ in range(5):
                child = multiprocessing.get_context("fork").Process(target=learn_and_check, args=[model])
                child.start()
                child.join(120)
                child.kill()
                assert child.exitcode == 0
        finally:
            done.set()
    worker.result()
    assert state_of(model).clock > len(STREAM)


def test_a_process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        model = pool.submit(trained, GLVQClassifier(), STREAM).result()
    assert model.to_bytes() == trained(GLVQClassifier(), STREAM).to_bytes()


def test_a_learned_names_own_comparison_runs_under_the_lock():
    class Text(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            locked.extend(state_of(model).locked for model in watched)
            return str.__eq__(self, other)

    locked, watched = [], []
    watched.append(trained(GLVQClassifier(), [({Text("a"): float(i % 2)}, i % 2) for i in range(20)]))
    assert watched[0].predict_one({"a": 1.0}) == 1
    assert locked and all(locked)
