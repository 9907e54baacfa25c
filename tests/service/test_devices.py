"""Devices' stock messages and Home Assistant, with the commands of docs/broker.md and a real Mosquitto."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from helpers import ROOT, run_python, wait_until
from plugs import figures
from rig import ROOMY

from online_lvq import GLVQClassifier, SignalClassifier
from online_lvq.fleet._host import Host

PAGE = (ROOT / "docs/broker.md").read_text(encoding="utf-8")
COMMANDS = [shlex.split(flags) for flags in re.findall(r"^online-lvq serve (.*)", PAGE, re.M)]
MORNING = datetime(2025, 3, 1, 10, tzinfo=UTC)


def tasmota(key, i, power, volts):
    energy = {"TotalStartTime": "2024-01-01T00:00:00", "Total": i / 100, "Yesterday": 1.2, "Today": i / 100}
    stamp = (MORNING + timedelta(seconds=10 * i)).strftime("%Y-%m-%dT%H:%M:%S")
    yield (
        f"tele/{key}/SENSOR",
        {"Time": stamp, "ENERGY": energy | {"Power": power, "Voltage": volts}, "TempUnit": "C"},
    )
    yield f"tele/{key}/STATE", {"Uptime": "0T00:10:11"}


def zigbee2mqtt(key, i, power, volts):
    others = {
        "energy": i / 100,
        "linkquality": 60 + i % 50,
        "update": {"state": "idle", "installed_version": 192},
    }
    yield f"zigbee2mqtt/{key}", {"power": power, "voltage": volts, "state": "ON"} | others
    yield "zigbee2mqtt/bridge/state", {"state": "online"}


def esphome(key, i, power, volts):
    for channel, value in {
        "power": power,
        "voltage": volts or "nan",
        "uptime": i,
        "wifi_signal": -60 - i % 9,
    }.items():
        yield f"{key}/sensor/{channel}/state", str(value).encode()


def gateway(key, i, power, volts):
    metrics = [{"name": "power", "value": power, "dataType": "Float"}, {"name": "voltage", "value": volts}]
    yield (
        f"plant/laundry/{key}/data",
        {"timestamp": 1740823200000 + 10_000 * i, "metrics": metrics, "seq": i % 256},
    )


def play(rig, device, key, powers, first=0):
    noise = np.random.default_rng(first).normal(size=(len(powers), 2))
    for i, (power, volts) in enumerate((noise + np.c_[powers, [230] * len(powers)]).round(2).tolist(), first):
        for topic, body in device(key, i, power, volts if i else None):
            rig.publish(topic, body)
    return rig.wait_for(key, "prediction", first + len(powers))[first:]


def anomalies(rig, key):
    return [
        event
        for event in rig.bodies(key, "event")
        if event["kind"] == "anomaly" and event["confidence"] > 0.5
    ]


@pytest.mark.parametrize(
    ("device", "flags", "features"),
    [
        (tasmota, COMMANDS[0], {"ENERGY.Power", "ENERGY.Voltage"}),
        (zigbee2mqtt, COMMANDS[1], {"power", "voltage", "state"}),
        (esphome, COMMANDS[2], {"power", "voltage"}),
        (gateway, COMMANDS[3], {"power", "voltage"}),
    ],
)
def test_from_the_first_message_to_a_named_event(rig, device, flags, features):
    rig.start_broker(ROOMY)
    service = rig.start_service(*flags)
    answers = play(rig, device, "washer", [45] * 200 + [90] * 30 + [45] * 30)
    wait_until(lambda: len(anomalies(rig, "washer")) == 2)
    began, ended = anomalies(rig, "washer")
    assert (began["ongoing"], ended["ongoing"], began["id"]) == (True, False, ended["id"])
    assert (ended["start"], ended["prediction"]) == (answers[200]["t"], None)
    assert "power" in next(iter(ended["features"])).lower()
    assert (answers[1]["t"] == "2025-03-01T10:00:10+00:00") == (device is gateway)

    rig.send("washer", "label", {"start": ended["start"], "end": answers[229]["t"], "y": "jammed"})
    assert rig.wait_for("washer", "receipt", 1)[0]["taught"] == 30
    play(rig, device, "washer", [90] * 20, 260)
    wait_until(lambda: rig.bodies("washer", "condition")[-1]["state"] == "jammed")
    assert anomalies(rig, "washer")[2]["prediction"] == "jammed"
    assert json.loads(rig.retained()["sensors/washer/condition"])["problem"] is True
    stretch = {"start": ended["start"], "end": answers[229]["t"], "replace": True}
    for i, y in enumerate(["blocked", "jammed"]):  # the alarm under way hears of it with its next reading
        rig.send("washer", "label", stretch | {"y": y})
        rig.wait_for("washer", "receipt", 2 + i)
        play(rig, device, "washer", [90], 280 + i)
        wait_until(lambda y=y: rig.bodies("washer", "condition")[-1]["state"] == y)
    play(rig, device, "other", [50] * 200 + [95] * 20)
    wait_until(lambda: anomalies(rig, "other"))
    assert anomalies(rig, "other")[0]["prediction"] == ("jammed" if "--shared" in flags else None)
    with rig.stop(service) as fleet:
        assert (list(fleet), set(fleet["washer"].relevances)) == (["other", "washer"], features)
        assert fleet.stats("washer").group == ("laundry" if device is gateway else None)
    assert "skipped" not in rig.log.read_text() and "left out the field" in rig.log.read_text()


def test_the_messages_in_the_docs_are_understood_by_one_service(rig):
    rig.start_broker("")
    rig.start_service(*(flag for command in COMMANDS[:4] for flag in command))
    examples = re.findall(r"^\| [\w ]+ \| `(.*)` \| `(.*washer.*)` \|$", PAGE, re.M)
    for i, (payload, topic) in enumerate(examples):
        rig.publish(topic.replace("washer", f"washer-{i}"), payload.encode(), qos=0)
    assert [rig.wait_for(f"washer-{i}", "prediction", 1)[0]["y"] for i in range(4)] == [None] * len(examples)


@pytest.mark.parametrize("pattern", ["sensors/{key}/{channel}", "{channel}/{key}/#"])
def test_it_never_reads_its_own_output(rig, pattern):
    rig.start_broker("")
    service = rig.start_service("--readings", pattern, "--home-assistant")
    for i in range(3):
        rig.send("pump", "celsius", 20 + i)
        rig.wait_for("pump", "prediction", i + 1)
    rig.send("pump", "label", {"start": 0, "end": time.time(), "y": "ok"})
    rig.wait_for("pump", "receipt", 1)
    rig.settle()
    time.sleep(1.5)  # in which any channel would become a reading
    with rig.stop(service) as fleet:
        assert (list(fleet), len(fleet["pump"].relevances)) == (["last", "pump"], 1)
    assert len(rig.bodies("pump", "prediction")) == 3


def test_a_signal_from_any_topic(rig):
    SignalClassifier(GLVQClassifier(), window=8, hop=8, sampling_rate=8).save(rig.folder / "template.lvq")
    rig.start_broker("")
    rig.start_service("--readings", "fans/{key}", "--time", "at", "--template", rig.folder / "template.lvq")
    for i in range(16):
        rig.publish("fans/slow", {"amps": i % 3, "relay": "ON", "unit": "A"})
    for i in range(2):
        rig.publish("fans/fast", {"at": 1741860000 + i, "shake": [0.1, "nan", *range(6)], "celsius": "21.5"})
    assert [(w["start"], w["end"]) for w in rig.wait_for("fast", "prediction", 2)] == [
        (1741860000 + i, 1741860000.875 + i) for i in range(2)
    ]
    first, second = rig.wait_for("slow", "prediction", 2)
    rig.send("slow", "label", {"start": first["start"], "end": second["end"], "y": "ok"})
    assert rig.wait_for("slow", "receipt", 1)[0]["taught"] == 2


def test_discovery_is_repeated_at_birth_and_removed_with_its_key(rig):
    rig.start_broker("")
    service = rig.start_service(*COMMANDS[4])
    for key in ("a b", "a_b", "Kühl {{ 1 }}"):
        play(rig, zigbee2mqtt, key, [45])
        assert rig.wait_for(key, "condition", 1) == [
            {"state": None, "confidence": None, "problem": False, "silent": False, "muted_until": None}
        ]
    found = {topic: json.loads(body) for topic, body in rig.retained().items() if topic.endswith("/config")}
    assert len({body["unique_id"] for body in found.values()}) == len(found) == 12
    assert all(re.fullmatch(r"homeassistant/(binary_)?sensor/[\w-]+/\w+/config", t, re.A) for t in found)
    (availability,) = {body["availability_topic"] for body in found.values()}
    assert rig.retained()[availability] == b"online"
    rig.publish("homeassistant/status", b"online")
    wait_until(lambda: all(len(rig.heard[topic]) == 2 for topic in found))
    service.kill()
    wait_until(lambda: rig.retained()[availability] == b"offline")
    with rig.stop(rig.start_service(*COMMANDS[4])):
        assert rig.retained()[availability] == b"offline"


def test_a_deleted_key_leaves_nothing_on_the_broker(rig):
    rig.start_broker("")
    service = rig.start_service(*COMMANDS[4])
    for key in ("old", "kept"):
        play(rig, zigbee2mqtt, key, [45] * 110 + [90])
        rig.wait_for(key, "event", 1)
    with rig.stop(service) as fleet:
        del fleet["old"]
    assert sum("old" in topic for topic in rig.retained()) == 6
    rig.start_service()
    wait_until(lambda: not any("old" in topic for topic in rig.retained()))
    assert sum("kept" in topic for topic in rig.retained()) == 6


@pytest.mark.skipif("HOME_ASSISTANT_PYTHON" not in os.environ, reason="HOME_ASSISTANT_PYTHON is not set")
def test_home_assistant_itself(rig):
    rig.start_broker(ROOMY)
    service, key = rig.start_service(*COMMANDS[4]), "Kühl {{ 1 }}"
    answers = play(rig, zigbee2mqtt, key, [45] * 150)
    command = [
        os.environ["HOME_ASSISTANT_PYTHON"],
        ROOT / "tests/support/home_assistant.py",
        str(rig.port),
        rig.folder,
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (rig.folder / "hass.log").open("w") as log:
        rig.children.append(hass := subprocess.Popen(command, stderr=log, **pipes))

    def devices():
        print(file=hass.stdin)
        return json.loads(hass.stdout.readline())

    wait_until(
        lambda: (
            devices()
            == {key: {"State": "unknown", "Confidence": "unknown", "Problem": "off", "Reporting": "on"}}
        )
    )
    rig.send(key, "label", {"start": answers[0]["t"], "end": answers[-1]["t"], "y": "idle"})
    play(rig, zigbee2mqtt, key, [45] * 20, 150)
    wait_until(
        lambda: devices()[key] == {"State": "idle", "Confidence": "100", "Problem": "off", "Reporting": "on"}
    )
    play(rig, zigbee2mqtt, key, [90] * 10, 170)
    wait_until(lambda: devices()[key]["Problem"] == "on")
    with rig.stop(service) as fleet:
        wait_until(lambda: set(devices()[key].values()) == {"unavailable"})
        Host(fleet).sweep(time.time() + 86_400)
    service = rig.start_service(*COMMANDS[4])
    wait_until(
        lambda: (
            devices()[key]
            == {"State": "unknown", "Confidence": "unknown", "Problem": "on", "Reporting": "off"}
        )
    )
    with rig.stop(service) as fleet:
        del fleet[key]
    rig.start_service(*COMMANDS[4])
    wait_until(lambda: devices() == {})
    assert (rig.folder / "hass.log").read_text() == ""


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_systemd_unit():
    unit = ROOT / "examples/online-lvq.service"
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (result.returncode, unit.name in result.stderr) == (0, False)


def test_the_flags_for_the_unit_run(rig):
    rig.start_broker("")
    rig.start_service(*re.search(r"FLAGS=(.*?)'", PAGE)[1].split())
    assert play(rig, zigbee2mqtt, "washer", [45])[0]["score"] is None


def test_each_field_gets_a_verdict_and_no_value_costs_more_than_itself(rig):
    rig.start_broker(ROOMY)
    service = rig.start_service(*COMMANDS[1], "--drop", "update")
    noise = np.random.default_rng(0).normal(size=400).round(2).tolist()
    for i in range(400):
        body = {"celsius": "ERR" if i % 150 == 0 else 20 + noise[i], "vibration_energy": 5 + noise[-i]}
        body |= {
            "strokes": 3 * i,
            "led_brightness": 100 if i < 300 else 20,
            "fan_mode": ["auto", "3"][i // 9 % 2],
        }
        rig.publish(
            "zigbee2mqtt/fan",
            body | {"week": [{"at": 360}], "update": {"state": "idle"}, "linkquality": i % 9},
        )
    assert max(answer["score"] or 0 for answer in rig.wait_for("fan", "prediction", 400)) < 1
    with rig.stop(service) as fleet:
        roles, latest = fleet.stats("fan").fields, fleet.history("fan")[-5].x
    assert latest == {"celsius": 20 + noise[395], "vibration_energy": 5 + noise[-395], "fan_mode": "3"}
    left_out = {"strokes": "meter", "led_brightness": "setting", "week": "unreadable", "update": "ignored"}
    assert roles == dict.fromkeys(latest, "measurement") | left_out | {"linkquality": "link quality"}
    assert all(f"{name!r} of 'fan' ({role})" in rig.log.read_text() for name, role in roles.items())


def test_a_channel_that_awaits_its_round_outlasts_a_kill(rig):
    rig.start_broker("")
    service = rig.start_service(*COMMANDS[2])
    for channel in ("power", "celsius"):
        rig.publish(f"washer/sensor/{channel}/state", b"45")
    rig.wait_for("washer", "prediction", 1)
    time.sleep(4)  # the next round waits as long
    rig.publish("washer/sensor/power/state", b"999")
    rig.settle(), rig.settle()  # so it has been acknowledged
    service.kill(), service.wait()
    service = rig.start_service(*COMMANDS[2])
    rig.wait_for("washer", "prediction", 2)
    rig.stop(service).close()
    with rig.stop(rig.start_service(*COMMANDS[2])) as fleet:
        assert [each.x["power"] for each in fleet.history("washer")] == [45, 999]


def test_one_name_in_two_rooms_is_two_machines_and_any_other_doubt_is_told(rig):
    rig.start_broker("")
    flags = [f"--readings={each}/{{key}}" for each in ("z/kitchen", "z/garage", "gateway/+")]
    messages = [("z/kitchen/plug", 40), ("z/garage/plug", 1800), ("gateway/a/tag", 1), ("gateway/b/tag", 2)]
    for turn, order in enumerate((messages, messages[::-1]), 1):
        service = rig.start_service(*flags)
        for topic, power in order:
            rig.publish(topic, {"power": power})
        rig.settle()
        with rig.stop(service) as fleet:
            found = {key: [each.x.get("power") for each in fleet.history(key)] for key in fleet}
        assert (found["plug"], found["garage_plug"], len(found["tag"])) == (
            [40] * turn,
            [1800] * turn,
            2 * turn,
        )
        assert ("has the key 'garage_plug'" in rig.log.read_text()) == (turn == 1)
        assert "'gateway/b/tag' are taken for one machine" in rig.log.read_text()


def test_a_key_follows_its_device_to_a_new_base_topic(rig):
    rig.start_broker("")
    for base in ("old", "new"):
        service = rig.start_service("--readings", f"{base}/{{key}}")
        rig.publish(f"{base}/plug", {"power": 40})
        rig.settle()
        with rig.stop(service) as fleet:
            assert list(fleet) == ["last", "plug"]


@pytest.mark.parametrize("flags", [COMMANDS[1], COMMANDS[4]])
def test_a_broker_that_refuses_retained_messages(rig, flags):
    rig.start_broker(f"{ROOMY}retain_available false\n")
    service = rig.start_service(*flags)
    play(rig, zigbee2mqtt, "washer", [45])
    rig.wait_for("washer", "condition", 1)
    play(rig, zigbee2mqtt, "washer", [45] * 150 + [90] * 3, 1)
    wait_until(lambda: anomalies(rig, "washer"))
    rig.stop(service).close()
    assert rig.log.read_text().count("refuses retained") == 1 and "ERROR" not in rig.log.read_text()


def test_normal_classes_from_the_flag_join_the_stored_ones(rig):
    rig.start_broker("")
    rig.stop(rig.start_service("--normal", "idle")).close()
    with rig.stop(rig.start_service("--normal", "washing", "--normal", "idle")) as fleet:
        assert fleet.normal_classes == ["idle", "washing"]


@pytest.mark.slow
@pytest.mark.parametrize("plug", ["zigbee2mqtt", "tasmota"])
def test_two_weeks_of_a_household(plug, tmp_path):
    pytest.importorskip("paho.mqtt.client")
    printed = run_python(ROOT / "tests/support/household.py", plug, "1", *COMMANDS[5], cwd=tmp_path).stdout
    for key, found in figures(json.loads(printed)).items():
        assert found["false alarms"] <= 1, key
        if key in ("fridge", "freezer"):
            assert found["minutes to the alarm"] <= 120 and found["alarms for the failure"] == 1, key
        else:
            assert len(found["minutes to each end"]) >= 5
            assert all(len(told) == 1 and 0 <= told[0] <= 10 for told in found["minutes to each end"]), key
