import contextlib
import os
import sqlite3
import threading
import time
import types

import pytest
from rig import MOSQUITTO, Rig
from webhook import Webhook

from online_lvq import GLVQClassifier, LMLVQClassifier, warmup

CLASSIFIERS = {
    "glvq": GLVQClassifier,
    "lmlvq": LMLVQClassifier,
    "glvq-textbook": GLVQClassifier.textbook,
    "lmlvq-textbook": LMLVQClassifier.textbook,
}


def pytest_configure():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the workers, which fill the cores as it is


def pytest_xdist_auto_num_workers():
    return os.cpu_count() + 2  # since a test of the service mostly waits


def pytest_testnodeready():
    warmup()  # once, while the workers collect, and not in each of them


@pytest.fixture(params=CLASSIFIERS.values(), ids=CLASSIFIERS.keys())
def make(request):
    """Builds each classifier, with default and with textbook settings."""
    return request.param


@pytest.fixture(params=[GLVQClassifier, LMLVQClassifier], ids=["glvq", "lmlvq"])
def kind(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fleet.db"


@pytest.fixture
def clock(monkeypatch):
    """Stops the wall clock at `clock.now`, which the test may set."""
    clock = types.SimpleNamespace(now=1_790_000_000.0)
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock


@pytest.fixture
def sql():
    """Runs a statement on a file as another program would, and returns its rows."""

    def run(path, statement, *values):
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            return database.execute(statement, values).fetchall()

    return run


@pytest.fixture
def rig(tmp_path):
    pytest.importorskip("paho.mqtt.client", reason="paho-mqtt, the extra 'mqtt', is not installed")
    if MOSQUITTO is None:
        pytest.skip("the Mosquitto broker is not installed")
    warmup()
    rig = Rig(tmp_path)
    yield rig
    for child in rig.children:
        child.kill()
        child.wait()
    if rig.client:
        rig.client.loop_stop()


@pytest.fixture
def console(monkeypatch):
    """Serves a fleet on loopback, and returns the address."""
    for module in ("bokeh", "flask", "waitress"):
        pytest.importorskip(module, reason=f"{module}, of the extra 'console', is not installed")
    from online_lvq._service.console.server import Console

    def serve(fleet, token=""):
        monkeypatch.setenv("ONLINE_LVQ_CONSOLE_TOKEN", token)
        server = Console("127.0.0.1", 0)
        about = {"broker": "127.0.0.1:1883", "topics": ["sensors/+/reading"], "example": "mosquitto_pub"}
        running.enter_context(server.serving(fleet, threading.Lock(), lambda: about))
        return server.url

    with contextlib.ExitStack() as running:
        yield serve


@pytest.fixture
def hook():
    pytest.importorskip("apprise", reason="Apprise, the extra 'notify', is not installed")
    with Webhook() as hook:
        yield hook
        hook.may_answer.set()
        hook.shutdown()
