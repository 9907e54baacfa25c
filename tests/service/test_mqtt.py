"""`online-lvq serve` against a real Mosquitto on loopback."""

import json
import re
import shutil
import signal
import socket
import ssl
import subprocess

import pytest
from helpers import ROOT, blobs, machine, trained, undated, wait_until
from rig import free_port

from online_lvq import Fleet, GLVQClassifier, SignalClassifier
from online_lvq.cli import main
from online_lvq.cli._arguments import parse_arguments
from online_lvq.cli._serve import _tls_context


@pytest.mark.slow
def test_three_kills_in_20_000_messages_change_nothing(rig):
    rig.start_broker(
        re.search(r"```conf\n(.*?)```", (ROOT / "docs/service.md").read_text(), re.S)[1].replace(
            "persistence", "#"
        )
    )
    service, (X, y) = rig.start_service(), blobs(10_000, spread=1.5)
    unbroken, expected = Fleet(GLVQClassifier()), {}
    messages = sorted(
        [(i, "reading", i) for i in range(len(y))] + [(i + 30.5, "label", i) for i in range(len(y))]
    )
    for start in range(0, len(messages), 5000):
        for _, kind, i in messages[start : start + 5000]:
            key, x = f"sensor-{i % 5}", dict(zip("abcd", X[i].tolist(), strict=True))
            if kind == "reading":
                expected[i] = unbroken.predict_one(key, x, id=i)
                rig.send(key, kind, {"id": i, "x": x})
            else:
                unbroken.label_one(key, i, int(y[i]))
                rig.send(key, kind, {"id": i, "y": int(y[i])})
        if start < 15_000:
            wait_until(lambda start=start: len(rig.predictions) > start / 2 + 1000)
            service.kill()
            service.wait()
            service = rig.start_service()
    rig.send("last", "reading", {"id": "last", "x": {}})
    wait_until(lambda: "last" in rig.predictions)
    service.terminate()
    assert service.wait(60) == 0
    assert rig.predictions == expected | {"last": None}
    with Fleet(GLVQClassifier(), path=rig.folder / "fleet.db") as fleet:
        for key in unbroken:
            assert fleet[key].to_bytes() == unbroken[key].to_bytes()
            assert undated(fleet.stats(key)) == undated(unbroken.stats(key))


def test_malformed_messages_are_skipped_under_the_brokers_defaults(rig):
    rig.start_broker("")
    service = rig.start_service()
    malformed = [
        b"\xff",
        b"not json",
        b"[" * 100_000,
        [1],
        {"id": 1},
        {"id": None, "x": {}},
        {"id": 1, "x": {"a": "1.5"}},
        {"id": 1, "x": {"a": "b" * (1 << 20)}},
    ]
    for body in malformed:
        rig.send("k", "reading", body)
    rig.send("k", "label", {"id": 1, "y": ["a"]})
    for i in range(100):  # well past the 20 that may be unacknowledged
        rig.send("k", "reading", {"id": i, "x": {"a": i}})
    wait_until(lambda: len(rig.predictions) == 100)
    service.terminate()
    assert service.wait(60) == 0
    assert rig.log.read_text().count("skipped") == len(malformed) + 1


def test_a_template_an_early_label_a_reboot_and_the_metrics(rig):
    template = trained(GLVQClassifier(), [({"pump.celsius": 20.0}, "ok"), ({"pump.celsius": 90.0}, "hot")])
    template.save(rig.folder / "template.lvq")
    rig.start_broker("")
    flags = (
        "--template",
        rig.folder / "template.lvq",
        "--max-keys",
        1,
        "--metrics-port",
        (port := free_port()),
    )
    service = rig.start_service(*flags)

    rig.send("pump-7", "label", {"id": 1, "y": "cold"})
    wait_until(lambda: "online_lvq_batch_seconds_count 1.0" in rig.metrics(port))
    service.kill()
    service.wait()
    service = rig.start_service(*flags)
    for key, celsius in (("pump-7", 5.0), ("surplus", 5.0), ("pump-7", 88.0)):
        rig.send(key, "reading", {"id": 1, "x": {"pump": {"celsius": celsius}}})
    wait_until(lambda: len(rig.answers) == 2)
    x = {"pump.celsius": 5.0}
    expected = {
        "id": 1,
        "y": "ok",
        "probability": template.predict_proba_one(x)["ok"],
        "novelty": template.novelty_one(x),
        "unsure": False,
        "score": None,
    }
    assert (rig.answers[0], rig.answers[1]["y"]) == (expected, "hot")
    assert 'online_lvq_messages_total{kind="reading",outcome="skipped"} 1.0' in rig.metrics(port)
    assert "pump-7" not in rig.metrics(port)
    service.send_signal(signal.SIGUSR1)
    wait_until(lambda: "wrote the backup" in rig.log.read_text())
    with rig.stop(service) as fleet, Fleet(template, path=rig.folder / "fleet.db.backup") as backup:
        assert fleet["pump-7"].labels == backup["pump-7"].labels == ["ok", "hot", "cold"]
        assert (list(fleet), fleet.stats("pump-7").reused_ids) == (["pump-7"], 1)


def test_blocks_of_a_signal_and_interval_labels(rig):
    model = SignalClassifier(GLVQClassifier(), window=64, hop=64, sampling_rate=64)
    model.save(rig.folder / "template.lvq")
    rig.start_broker("")
    service = rig.start_service("--template", rig.folder / "template.lvq")
    blocks = [
        {"id": i, "t": f"2025-03-01T10:00:{10 * i:02}Z", "x": machine(i % 2, seed=i).to_dict("list")}
        for i in range(4)
    ]
    rig.send("k", "label", {"start": "2025-03-01T10:00:10Z", "end": "2025-03-01T10:00:20Z", "y": "worn"})
    rig.send("k", "reading", blocks[0])
    for _ in range(2):
        rig.send("k", "label", {"start": "2025-03-01T10:00:00Z", "end": "2025-03-01T10:00:09.99Z", "y": "ok"})
    for block in (blocks[1], blocks[1], blocks[2], blocks[3], blocks[2] | {"id": 4, "restart": True}):
        rig.send("k", "reading", block)
    wait_until(lambda: len(rig.answers) == 60)
    assert rig.answers[10:20] == rig.answers[20:30]
    assert rig.answers[0]["end"] == "2025-03-01T10:00:00.984375+00:00"
    assert [answer["y"] for answer in rig.answers[30:]] == ["ok"] * 10 + ["worn"] * 10 + ["ok"] * 10
    with rig.stop(service) as fleet:
        assert fleet.stats("k").samples == 20


def test_an_outage_and_a_twin_are_logged(rig):
    service, log = rig.start_service(ready="cannot connect"), rig.log
    rig.start_broker("")
    wait_until(lambda: "listening" in log.read_text())
    rig.start_service("--database", rig.folder / "twin.db")
    wait_until(lambda: "another client with the id 'online-lvq'" in log.read_text())
    rig.stop(service).close()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_and_a_password(rig, monkeypatch):
    key, certificate, users, port = (
        *(rig.folder / name for name in ("key.pem", "cert.pem", "users")),
        free_port(),
    )
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    making = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*making, *subject], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "service", "right"], check=True)
    rig.start_broker(
        f"listener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}\npassword_file {users}\n"
    )
    flags = "--port", port, "--username", "service", "--client-id", "mine"
    monkeypatch.setenv("ONLINE_LVQ_MQTT_PASSWORD", "wrong")
    assert rig.start_service(*flags, "--ca-file", certificate, ready="refused the login").wait(60) == 1
    monkeypatch.setenv("ONLINE_LVQ_MQTT_PASSWORD", "right")
    rig.stop(rig.start_service(*flags, "--tls", ready="certificate verify failed")).close()
    rig.start_service(*flags, "--ca-file", certificate)
    rig.send("k", "reading", {"id": 1, "x": {"a": 1}})
    wait_until(lambda: rig.predictions == {1: None})


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_home_made_authority_where_python_is_strict(rig, monkeypatch):
    """Its certificates lack the extensions on which Python insists from 3.13 on."""
    for command in (
        "req -new -x509 -days 9 -nodes -subj /CN=authority -keyout ca.key -out ca.crt",
        "req -new -nodes -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -days 9 -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=rig.folder, check=True, capture_output=True)
    port, ca_file, lenient = free_port(), rig.folder / "ca.crt", ssl.create_default_context
    rig.start_broker(
        f"listener {port} 127.0.0.1\ncertfile {rig.folder}/server.crt\nkeyfile {rig.folder}/server.key\n"
    )

    def strict(**options):
        context = lenient(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def shake_hands(context, name):
        with socket.create_connection(("127.0.0.1", port)) as link:
            context.wrap_socket(link, server_hostname=name).close()

    monkeypatch.setattr(ssl, "create_default_context", strict)
    ours = _tls_context(parse_arguments(["serve", "--ca-file", str(ca_file)]))
    shake_hands(ours, "localhost")
    for context, name in ((strict(cafile=ca_file), "localhost"), (ours, "another")):
        with pytest.raises(ssl.SSLCertVerificationError):
            shake_hands(context, name)


def test_the_commands_in_the_docs_run(rig, monkeypatch):
    page = (ROOT / "docs/service.md").read_text(encoding="utf-8")
    monkeypatch.chdir(rig.folder)
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], {})
    rig.start_broker("")
    flags = re.search(r"^online-lvq serve (.*)", page, re.M)[1].replace("9464", str(free_port())).split()
    service = rig.start_service(*flags)
    for key, kind, payload in re.findall(r"^sensors/(\S+)/(reading|label) +(.*)", page, re.M)[:2]:
        rig.send(key, kind, payload.encode())
    rig.send("last", "reading", {"id": 0, "x": {}})
    wait_until(lambda: len(rig.answers) == 2)
    assert rig.answers[0].keys() == json.loads(re.search(r"/prediction +(.*)", page)[1]).keys()
    with rig.stop(service) as fleet:
        assert fleet.stats("pump-7").samples == 1
    assert main(re.search(r"^online-lvq (inspect .*)", page, re.M)[1].split()) == 0


def test_a_label_on_one_sensor_answers_for_another_and_can_be_corrected(rig):
    rig.start_broker("")
    service = rig.start_service("--shared")
    for i, (value, y) in enumerate([(20.0, "ok"), (21.0, "ok"), (90.0, "hot"), (91.0, "hot")]):
        rig.send("taught", "reading", {"id": i, "x": {"celsius": value}})
        rig.send("taught", "label", {"id": i, "y": y})
    rig.send("new", "reading", {"id": "new", "x": {"celsius": 89.0}})
    wait_until(lambda: "new" in rig.predictions)
    assert [(answer["y"], answer["unsure"]) for answer in rig.answers[1::3]] == [("ok", True), ("hot", False)]
    assert main(["inspect", str(rig.folder / "fleet.db")]) == 0
    with rig.stop(service) as fleet:
        assert fleet.relabel_one("taught", 2, None) and fleet.relabel_one("taught", 3, None)
        assert fleet["new"].labels == ["ok"]


def test_with_detectors_an_answer_has_its_score_and_a_normal_label_stops_the_alarm(rig):
    rig.start_broker("")
    service, X = rig.start_service("--detect", "--normal", "ok"), blobs(400, n_classes=1)[0]
    X[200:, 0] += 30
    for i, row in enumerate(X.tolist()):
        rig.send("pump", "reading", {"id": i, "x": dict(zip("abcd", row, strict=True))})
        for earlier in range(200, 250) if i == 249 else ():
            rig.send("pump", "label", {"id": earlier, "y": "ok"})
    wait_until(lambda: len(rig.answers) == len(X))
    scores = [answer["score"] for answer in rig.answers]
    assert scores[:100] == [None] * 100
    assert max(scores[100:200]) < 1 < min(scores[200:250]) and sum(score > 1 for score in scores[250:]) < 8
    with rig.stop(service) as fleet:
        assert next(e for e in fleet.events("pump") if e.kind == "anomaly").label == "ok"
