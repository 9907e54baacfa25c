"""Notifications: through a real broker to receivers on loopback, and their rules under a stopped clock."""

import dataclasses
import email
import email.policy
import json
import re
import shlex
import signal
import time
import urllib.request

import pytest
from helpers import ROOT, wait_until
from plants import readings, watched
from rig import MINUTE, ROOMY, free_port
from webhook import SECRET, Webhook

from online_lvq.cli import main
from online_lvq.fleet._host import Host, Notice

pytest.importorskip("apprise", reason="Apprise, the extra 'notify', is not installed")
from online_lvq._service.notifications.digest import Digest
from online_lvq._service.notifications.notifier import Notifiers
from online_lvq._service.notifications.receivers import receivers

HOUR = 3600
NASTY = "<b>@everyone [a](b) *c*"


def send(rig, key, rows):
    n = len(rig.heard[f"sensors/{key}/prediction"])
    for x in rows:
        rig.send(key, "reading", {"x": x})
    rig.wait_for(key, "prediction", n + len(rows))


def keep_sending(rig, keys, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for key in keys:
            rig.send(key, "reading", {"x": {"watts": 80.0}})
        time.sleep(0.5)


def test_one_alarm_is_one_message_across_a_receiver_that_is_down_and_a_kill(rig, hook, console):
    rig.start_broker(ROOMY)
    flags = "--detect", "--notify", hook.url, "--console-port", (port := free_port())
    service, hook.is_down = rig.start_service(*flags), True
    send(rig, "pump", readings(300) + readings(20, "leak"))
    wait_until(lambda: "JSON has not taken a notification" in rig.log.read_text())
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    about = direct.open(f"http://127.0.0.1:{port}/api/about").read().decode()
    assert json.loads(about)["failing"] == ["JSON"] and SECRET not in about
    service.kill()
    service.wait()
    service, n_refused = rig.start_service(*flags), hook.n_refused
    wait_until(lambda: hook.n_refused > n_refused)
    hook.is_down = False
    first, link = hook.wait_for(1)["message"].split("\n")
    assert re.fullmatch(r"pump: alarm \(unknown\) since .*\. flow .*, where .* was usual\.", first)
    assert link == f"http://127.0.0.1:{port}/#/machine?event={rig.bodies('pump', 'event')[0]['id']}"
    rig.stop(service).close()
    service = rig.start_service(*flags)
    send(rig, "pump", readings(100))
    assert "has ended" in hook.wait_for(2)["message"]
    rig.stop(service).close()
    assert hook.titles == ["Alarm on pump", "Alarm ended on pump"]
    assert not [path for path in rig.folder.iterdir() if SECRET.encode() in path.read_bytes()]


def test_a_slow_receiver_holds_up_no_reading_and_no_other_receiver(rig, hook, monkeypatch):
    rig.start_broker(ROOMY)
    hook.may_answer.clear()
    with Webhook() as quick:
        monkeypatch.setenv("ONLINE_LVQ_NOTIFY", f" {hook.url}\n{quick.url} ")
        rig.start_service("--detect")
        send(rig, "pump", readings(300) + readings(20, "leak"))
        hook.wait_for(1)
        send(rig, "pump", readings(100))
        quick.wait_for(2)
        quick.shutdown()
    assert len(hook.bodies) == 1
    hook.may_answer.set()
    hook.wait_for(2)
    assert hook.titles == quick.titles == ["Alarm on pump", "Alarm ended on pump"]


def test_the_docs_send_a_mail_through_a_real_server(rig, capsys):
    controller, mails = pytest.importorskip("aiosmtpd.controller"), []

    class Inbox:
        async def handle_DATA(self, _server, _session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = controller.Controller(Inbox(), hostname="127.0.0.1", port=free_port())
    address = f"mailto://127.0.0.1:{server.port}?from=plant@example.com&to=me@example.com"
    page = (ROOT / "docs/notifications.md").read_text(encoding="utf-8")
    test, (_, *flags) = (
        shlex.split(re.sub("'mailto.*?'", f"'{address}'", line))
        for line in re.findall("^online-lvq (.*)", page, re.M)
    )
    flags[flags.index("--console-port") + 1] = free_port()
    server.start()
    try:
        assert main(test) == 0 and "has taken the test message" in capsys.readouterr().out
        rig.start_broker(ROOMY)
        rig.start_service(*flags)
        send(rig, "Kühl <i>", readings(300) + readings(20, "leak"))
        wait_until(lambda: len(mails) == 2)
    finally:
        server.stop()
    assert [mail["Subject"] for mail in mails] == ["A test from online-lvq", "Alarm on a machine"]
    body = mails[1].get_body()
    is_html = body.get_content_subtype() == "html"
    assert re.search(f"Kühl.*{'&lt;i&gt;' if is_html else '<i>'}.*alarm.*#/machine", body.get_content(), re.S)


def test_a_hundred_machines_that_fall_silent_together_are_one_message(rig, hook):
    rig.start_broker(ROOMY)
    rig.start_service("--notify", hook.url, "--home-assistant", is_hasty=True)
    keys = [f"freezer-{i}" for i in range(100)]
    keep_sending(rig, keys, MINUTE + 2)
    assert set(re.findall(r"freezer-\d+", hook.wait_for(1)["message"])) == set(keys)
    condition = json.loads(rig.retained()["sensors/freezer-7/condition"])
    assert condition["silent"] and condition["problem"]
    keep_sending(rig, keys, 0.1)
    hook.wait_for(2)
    assert hook.titles == ["100 machines: silence (100)", "100 machines: silence ended (100)"]
    assert not json.loads(rig.retained()["sensors/freezer-7/condition"])["problem"]


@pytest.mark.slow
@pytest.mark.parametrize("outage", ["the broker dies", "the broker hangs", "the service hangs"])
def test_an_outage_makes_no_machine_silent(rig, outage):
    rig.start_broker(ROOMY)
    service = rig.start_service("--history-mb", 10, is_hasty=True)
    keep_sending(rig, ["freezer"], MINUTE + 2)
    victim = service if "service" in outage else rig.broker
    victim.send_signal(signal.SIGKILL if "dies" in outage else signal.SIGSTOP)
    time.sleep(2 * MINUTE)
    if "hangs" in outage:
        victim.send_signal(signal.SIGCONT)
        time.sleep(2)
    with rig.stop(service) as fleet:
        assert fleet.events(kind="silent") == [] and "freezer" in fleet


def test_a_wrong_address_is_refused_and_a_failed_test_says_so_without_the_secret(
    hook, capsys, tmp_path, caplog
):
    hook.is_down = True
    assert main(["notify", hook.url]) == 1
    assert main(["serve", "--database", str(tmp_path / "a.db"), "--notify", f"nothing://{SECRET}"]) == 1
    printed = capsys.readouterr().err + caplog.text
    assert "JSON did not take it" in printed and "does not understand address 1" in printed
    assert SECRET not in printed and not list(tmp_path.iterdir())


class Plant:
    """A fleet and its notifiers, in which a reading takes ten seconds of a stopped clock."""

    def __init__(self, clock, url, **settings):
        self.fleet, self.clock = watched(**settings), clock
        self.notifiers = Notifiers(self.fleet, receivers([url]), None)

    def run(self, n, fault=None, keys=("pump",)):
        for x in readings(n, fault, seed=int(self.clock.now)):
            for key in keys:
                self.fleet.predict_one(key, x)
            self.wait(10)

    def wait(self, seconds):
        for _ in range(seconds // 5):
            self.clock.now += 5
            self.fleet.commit()
            self.notifiers.work()
            self.notifiers.close()

    def name(self, y):
        alarm = self.fleet.events(kind="anomaly")[-1]
        self.fleet.relabel_between(alarm.key, alarm.start, alarm.end, y)


@pytest.fixture
def plant(clock, hook, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    plant = Plant(clock, hook.url)
    plant.run(400)
    assert hook.titles == []
    return plant


def test_a_kind_that_keeps_returning_is_told_once_and_then_summed_up(plant, hook):
    plant.run(20, "leak"), plant.run(70)
    plant.name("leak")
    hook.bodies.clear()
    for _ in range(32):  # for eight hours
        plant.run(20, "leak"), plant.run(70)
    assert hook.titles[:2] == ["Alarm on pump: leak", "Alarm ended on pump: leak"] and len(hook.titles) <= 8
    plant.run(20, "hot")
    assert hook.titles[-1] == "Alarm on pump"
    plant.run(3000)
    counts = re.findall(r"\(leak\) has come back (\d+) times", "".join(b["message"] for b in hook.bodies))
    assert sum(map(int, counts)) == 31


def test_a_kind_that_returns_for_days_is_still_summed_up_daily(plant, hook):
    plant.run(20, "leak"), plant.run(70)
    (alarm,) = plant.fleet.events(kind="anomaly")
    digest = Digest({}, lambda id: dataclasses.replace(alarm, id=id))
    told = [hour for hour in range(150) if digest.take([Notice(hour, hour, True, "")], hour * HOUR)]
    assert told == [0, 1, 3, 7, 15, 31, 55, 79, 103, 127]


def test_an_alarm_to_the_other_side_is_news(plant, hook):
    plant.run(20, "leak"), plant.run(70), plant.run(20, "flood")
    assert hook.titles == ["Alarm on pump", "Alarm ended on pump", "Alarm on pump"]


def test_a_return_that_lasts_is_told_and_so_is_its_end(plant, hook):
    plant.run(20, "leak"), plant.run(50), plant.run(40, "leak")
    assert hook.titles == ["Alarm on pump", "Alarm ended on pump"]
    plant.run(30, "leak")
    assert "has come back once. The latest is going on" in hook.bodies[-1]["message"]
    plant.run(200)
    assert hook.titles[2:] == ["Alarm again on pump", "Alarm ended on pump"]


def test_machines_that_alarm_one_after_another_are_told_together(plant, hook):
    keys = [f"fan-{i}" for i in range(8)]
    plant.run(400, keys=["pump", *keys])
    hook.bodies.clear()
    for n_leaking in range(1, 20):
        for key in keys[:n_leaking]:
            plant.fleet.predict_one(key, readings(1, "leak", n_leaking)[0])
        plant.run(1, keys=["pump", *keys[n_leaking:]])
    assert hook.titles == ["Alarm on fan-0", "7 machines: alarm (7)"]


def test_an_alarm_that_silence_cuts_short_is_not_said_to_have_ended(plant, hook):
    plant.run(20, "leak"), plant.wait(120)
    assert hook.titles == ["Alarm on pump", "Silence on pump"]
    assert "no longer followed, since the machine fell silent" in hook.bodies[1]["message"]


def test_nobody_is_told_of_a_muted_machine(plant, hook):
    plant.run(20, "leak")
    plant.fleet.mute("pump", plant.clock.now + HOUR)
    plant.run(300, "hot"), plant.wait(500), plant.run(50)
    assert hook.titles == ["Alarm on pump"] and len(Host(plant.fleet).notices(0, 100)) == 1
    plant.run(20, "hot")
    assert hook.titles == ["Alarm on pump"] * 2


@pytest.mark.parametrize("answer", ["it is normal", "it is removed"])
def test_nobody_is_told_of_an_alarm_that_was_answered_first(plant, hook, answer):
    plant.fleet.normal_classes = ["cleaning"]
    for x in readings(20, "boost"):
        plant.fleet.predict_one("pump", x)
    if answer == "it is normal":
        plant.name("cleaning")
    else:
        del plant.fleet["pump"]
    plant.run(100)
    assert hook.titles == []


def test_an_outage_of_the_receiver_ends_in_one_message(plant, hook):
    hook.is_down = True
    plant.run(20, "leak"), plant.run(100), plant.run(20, "hot"), plant.run(400)
    hook.is_down = False
    plant.run(100)
    assert hook.n_refused < 30 and [body["message"].count("It has ended") for body in hook.bodies] == [2]


def test_without_a_detector_a_class_that_is_not_normal_is_told(clock, hook, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    plant = Plant(clock, hook.url, detector=None)
    for x, y in zip(readings(10, "hot") + readings(10), ["hot"] * 10 + ["ok"] * 10, strict=True):
        plant.fleet.learn_one("other", x, y)
    del plant.fleet["other"]
    plant.fleet.normal_classes = ["ok"]
    plant.run(30), plant.run(30, "hot"), plant.run(30)
    assert hook.titles == ["Fault on pump: hot", "Fault ended on pump: hot"]


@pytest.mark.parametrize(
    ("scheme", "field", "expected"),
    [
        ("json://{}", "message", "<b>@\u200beveryone [a](b) *c*\\n: alarm"),
        ("json://{}?format=html", "message", "&lt;b&gt;@\u200beveryone"),
        ("json://{}?format=markdown", "message", r"\[a\]\(b\) \*c\*"),
        ("mmost://{}/token", "text", "\\<b\\>@\u200beveryone \\[a\\](b) \\*c\\*"),
        ("ntfy://{}/topic?mode=private", "message", "<b>@\u200beveryone [a](b) *c*"),
    ],
)
def test_a_name_stays_text(clock, hook, monkeypatch, scheme, field, expected):
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    plant, keys = Plant(clock, scheme.format(f"127.0.0.1:{hook.server_port}")), [f"{NASTY}\n"]
    plant.run(400, keys=keys), plant.run(20, "leak", keys=keys)
    (body,) = hook.bodies
    assert expected in body[field] and "everyone" not in body.get("title", "")
