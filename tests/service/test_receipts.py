"""Each label's receipt, and what a broker or a bad device can do to the service."""

import itertools
import socket
import threading
import time
from datetime import UTC, datetime

import pytest
from helpers import machine, wait_until
from rig import ROOMY, free_port

from online_lvq import GLVQClassifier, SignalClassifier
from online_lvq._service.turns import Turns

T0 = 1741860000


def start_with_signals(rig, *flags, window=32, hop=32, broker=""):
    template = SignalClassifier(GLVQClassifier(), window=window, hop=hop, sampling_rate=32)
    template.save(rig.folder / "template.lvq")
    rig.start_broker(broker)
    return rig.start_service("--template", rig.folder / "template.lvq", *flags)


def receipt(rig, body):
    n = len(rig.heard["sensors/k/receipt"])
    rig.send("k", "label", body)
    return rig.wait_for("k", "receipt", n + 1)[-1]


def test_labels_by_id(rig):
    rig.start_broker("")
    service = rig.start_service("--shared")
    rig.send("k", "reading", {"id": 1, "x": {"celsius": "unavailable", "rh": 40}})
    assert receipt(rig, {"id": 1, "y": "ok"}) == {
        "id": 1,
        "y": "ok",
        "taught": 1,
        "waiting": False,
        "reason": None,
    }
    for body, taught, words in [
        ({"id": 1, "y": "ok"}, 0, "already"),
        ({"id": 1, "y": "hot"}, 0, '"replace": true'),
        ({"id": 1, "y": None}, 0, '"replace": true'),
        (b'{"id": 1, "y": 1e999}', 0, "finite"),
        (b'{"id": NaN, "y": 1}', 0, "finite"),
        (b"{", 0, "refused"),
        ({"id": 2, "y": "cold"}, 0, "waits"),
    ]:
        found = receipt(rig, body)
        assert found["taught"] == taught and words in found["reason"]
    rig.send("k", "label", {"id": 1, "y": "warm", "replace": True})
    rig.wait_for("k", "receipt", 10)
    rig.send("k", "reading", {"id": 2, "x": {"celsius": 3.0, "rh": 40}})
    assert [(r["y"], r["taught"]) for r in rig.wait_for("k", "receipt", 11)[8:]] == [
        ("warm", 1),
        ("hot", 0),
        ("cold", 1),
    ]
    assert "taken back from 1" in receipt(rig, {"id": 2, "y": None, "replace": True})["reason"]
    with rig.stop(service) as fleet:
        assert fleet["k"].labels == ["warm"]


@pytest.mark.parametrize("history", [False, True])
def test_labels_by_time(rig, history):
    service = start_with_signals(rig, *["--history-mb", 10] * history)
    for i in range(10):
        for rssi in (-60, -70):  # a relay sends each twice
            rig.send(
                "k", "reading", {"id": i, "t": T0 + i, "x": machine(0, 32).to_dict("list"), "rssi": rssi}
            )
    assert rig.wait_for("k", "prediction", 20)[-1]["start"] == T0 + 9
    assert receipt(rig, {"start": T0, "end": T0 + 5, "y": "ok"})["taught"] == 5
    for start, end, words in [
        (T0 + 1, T0 + 5, '"replace": true'),
        (1000 * T0, 1000 * T0 + 5000, '"replace": true'),
        (T0 + 6.1, T0 + 6.2, "No whole sample" if history else "too short"),
    ]:
        found = receipt(rig, {"start": start, "end": end, "y": "worn"})
        assert found["taught"] == 0 and words in found["reason"]
    assert (
        receipt(rig, {"start": T0 + 1, "end": T0 + 5, "y": "worn", "replace": True})["taught"] == 4 * history
    )
    found = receipt(rig, {"start": T0 + 8, "end": T0 + 11, "y": "ok"})
    assert (found["taught"], found["waiting"]) == (2, True)
    for i in (10, 11):
        rig.send("k", "reading", {"t": T0 + i, "x": machine(0, 32).to_dict("list")})
    assert rig.wait_for("k", "receipt", 7)[-1] == found | {"taught": 3, "waiting": False, "reason": None}
    with rig.stop(service) as fleet:
        assert fleet.stats("k").samples == 8
    assert rig.log.read_text().count("WARNING") >= 3


def test_a_plain_reading_whose_time_is_no_time_is_skipped(rig):
    rig.start_broker("")
    service = rig.start_service("--shared")
    for id, t in enumerate(["yesterday", {"s": 1}, [1], "2025-03-01T10:02:00Z"]):
        rig.send("k", "reading", {"id": id, "t": t, "x": {"celsius": 20}})
    assert rig.wait_for("k", "prediction", 1)[0]["id"] == 3
    with rig.stop(service) as fleet:
        assert [record.start.isoformat() for record in fleet.history("k")] == ["2025-03-01T10:02:00+00:00"]
    assert "yesterday" in rig.log.read_text() and "Traceback" not in rig.log.read_text()


def test_a_retained_label_is_learned_once_and_a_lost_session_is_reported(rig):
    rig.start_broker("")
    rig.send("k", "label", {"id": 1, "y": "fault"}, retain=True).wait_for_publish()
    for celsius in (95.0, 20.0):
        service = rig.start_service("--metrics-port", port := free_port())
        assert 'messages_total{kind="reading",outcome="answered"} 0.0' in rig.metrics(port)
        rig.send("k", "reading", {"id": 1, "x": {"celsius": celsius}})
        rig.settle()
        with rig.stop(service) as fleet:
            assert fleet.stats("k").samples == 1 and "session" not in rig.log.read_text()
    rig.broker.terminate()
    rig.broker.wait()
    rig.start_broker("")
    rig.start_service(ready="has lost our session")


def test_a_pattern_that_is_no_longer_given_is_unsubscribed(rig):
    rig.start_broker("")
    rig.stop(rig.start_service("--readings", "old/{key}")).close()
    rig.start_service()
    rig.settle()
    rig.publish("old/k", {"a": 1})
    rig.settle()
    assert "skipped" not in rig.log.read_text()


def test_a_broker_that_grants_only_qos_0(rig):
    rig.start_broker("max_qos 0\n")
    rig.start_service()
    for i in range(5):
        rig.send("k", "reading", {"id": i, "x": {"a": 1.0}}, qos=0)
        rig.wait_for("k", "prediction", i + 1)
    assert "only QoS 0" in rig.log.read_text()


def test_a_broker_that_is_unavailable_is_tried_again(rig):
    def refuse():
        with server, server.accept()[0] as peer:
            peer.recv(999)
            peer.sendall(b"\x20\x02\x00\x03")

    server = socket.create_server(("127.0.0.1", rig.port))
    (refusing := threading.Thread(target=refuse, daemon=True)).start()
    service, log = rig.start_service(ready="unavailable"), rig.log
    refusing.join()
    rig.start_broker("")
    wait_until(lambda: "listening" in log.read_text() or service.poll() is not None)
    assert service.poll() is None


@pytest.mark.slow
def test_a_backlog_loses_no_answer_and_does_not_hold_up_another_key(rig):
    rig.stop(start_with_signals(rig, window=4, hop=1, broker=ROOMY)).close()
    for i in range(70):
        rig.send("flood", "reading", {"id": i, "x": {"a": [0.1, 0.7] * 500}})
    rig.send("quiet", "reading", {"id": "quiet", "x": {"a": [0.0] * 4}}).wait_for_publish()
    rig.start_service("--template", rig.folder / "template.lvq")
    wait_until(lambda: len(rig.answers) == 70_000 - 3 + 1)
    ends = [answer["end"] for answer in rig.answers if answer["id"] != "quiet"]
    assert ends == list(range(3, 70_000)) and rig.answers[-1]["id"] != "quiet"


def test_a_key_that_swamps_the_broker_has_had_its_turn_however_quick_it_was(monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count(0, 1e-6).__next__)
    turns, inbox = Turns(), [("flood", 0), ("flood", 1), ("flood", 2), ("quiet", 0), ("flood", 3)]
    for place, message in enumerate(inbox):
        turns.admits(message, message[0], held_up=place >= 1)
    assert turns.taken + turns.deferred + turns.surplus == [inbox[i] for i in (0, 3, 1, 2, 4)]


def test_a_flood_with_qos_0_is_shed_and_others_are_answered(rig):
    start_with_signals(rig, window=4096, hop=4096, broker=ROOMY)
    flood = b'{"x": [' + b",".join([b'{"a": 0}'] * 100_000) + b"]}"
    for _ in range(200):
        rig.send("flood", "reading", flood, qos=0)
    rig.settle([1.0] * 4096)
    assert len(rig.answers) < 200 * 24 and "dropped" in rig.log.read_text()


def test_messages_past_a_limit_are_refused(rig):
    start_with_signals(rig, "--readings", "any/{key}", window=4, hop=1)
    bodies = [
        {"id": 1, "x": {"n" * 100_000: dict.fromkeys(range(30_000), 1)}},
        {"id": 1, "x": {"a": [0] * 20_000}},
        {"id": 1, "x": [{i: 0} for i in range(9000)]},
        {"id": "i" * 2000, "x": {"a": 0}},
    ]
    for body in bodies:
        rig.send("k", "reading", body)
    rig.publish("any/k", dict.fromkeys(range(900), 1) | {"a": [0] * 300_000})
    rig.send("k" * 65_520, "label", {"id": 1, "y": "ok"})
    rig.settle([1.0] * 4)
    assert (rig.log.read_text().count("skipped"), len(rig.answers)) == (6, 1)
    assert "Traceback" not in rig.log.read_text()


def test_a_backlog_without_times_is_not_all_dated_now(rig):
    rig.start_broker("")
    service = rig.start_service("--shared")
    for i in range(3):
        rig.send("k", "reading", {"x": {"a": 1.0}})
        rig.wait_for("k", "prediction", i + 1)
    rig.stop(service).close()
    for _ in range(3):
        rig.send("k", "reading", {"x": {"a": 1.0}}).wait_for_publish()
    time.sleep(2)  # an outage that is long beside the key's pace
    restarted = datetime.now(UTC)
    rig.start_service("--shared")
    dates = [datetime.fromisoformat(body["t"]) for body in rig.wait_for("k", "prediction", 6)]
    assert dates == sorted(dates) and dates[3] < restarted
    assert rig.log.read_text().count("waited at the broker") == 1
