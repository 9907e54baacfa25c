"""`detect`, `predict --events`, and the events that `inspect` shows."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from helpers import machine

from online_lvq import Fleet, GLVQClassifier, LVQDetector, SignalClassifier
from online_lvq.cli import main
from online_lvq.cli._predict import _write

FAULTY = (np.arange(1500) >= 1000) & (np.arange(1500) < 1200)
NOISE = np.random.default_rng(0).normal(size=(2, 1500))
LOG = pd.DataFrame(
    {
        "time": pd.date_range("2026-01-01", periods=1500, freq="s"),
        "celsius": (60 + NOISE[0]).round(3),
        "$flow$": (32 + 0.5 * NOISE[1] - 10 * FAULTY).round(3),
        "mode": np.where(np.arange(1500) // 7 % 2, "day", "night"),
        "state": np.where(FAULTY, "leak", "ok"),
    }
)
FORMS = {
    "log.csv": lambda path: LOG.to_csv(
        path, index=False, sep=";", lineterminator="\r\n", encoding="utf-8-sig"
    ),
    "log.csv.gz": lambda path: path.write_bytes(gzip.compress(LOG.to_csv(index=False).encode())),
    "log.jsonl": lambda path: LOG.to_json(path, orient="records", lines=True, date_format="iso"),
    "log.parquet": LOG.to_parquet,
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LOG.to_csv("log.csv", index=False)
    return lambda *arguments: (main(arguments), *capsys.readouterr())


@pytest.mark.parametrize("name", FORMS)
def test_detect_finds_the_fault_in_each_format(run, name, tmp_path):
    FORMS[name](tmp_path / name)
    report = json.loads(run("detect", name, "--target", "state", "--json")[1])
    (anomaly,) = report["anomalies"]
    (channel,) = anomaly["channels"]
    assert (anomaly["start"], anomaly["end"], channel["name"], channel["reason"]) == (
        1001,
        1201,
        "$flow$",
        "low",
    )
    assert (channel["value"], channel["expected"]) == pytest.approx((22, 32), abs=2.5)
    assert (report["features"], report["normal"]) == (["celsius", "$flow$", "mode"], ["ok"])
    assert (report["f1"], report["false_alarms"], report["missed"]) == pytest.approx((400 / 401, 1 / 900, 0))
    assert report["always_alarm"] == {"f1": pytest.approx(400 / 1300), "false_alarms": 1, "missed": 0}


def test_detect_prints_draws_and_takes_windows(run, tmp_path):
    status, out, _ = run("detect", "log.csv", "--drop", "state", "--plot", "scores.png")
    assert status == 0 and "Rows 1,001 to 1,20" in out and "$flow$ is 2" in out and "F1" not in out
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")
    flags = "--target", "state", "--drop", "mode", "--window", "16", "--learn", "200", "--json"
    report = json.loads(run("detect", "log.csv", *flags)[1])
    anomaly = max(report["anomalies"], key=lambda anomaly: anomaly["score"])
    assert 985 <= anomaly["start"] <= 1001 and 1200 <= anomaly["end"] <= 1240 and report["f1"] > 0.8
    assert anomaly["channels"][0]["name"].startswith("$flow$, ")
    assert "Anomalies: 0" in run("detect", "log.csv", "--drop", "state", "--sensitivity", "0.01")[1]


def test_detect_says_when_it_has_learned_a_fault(run):
    assert "labelled as faults" in run("detect", "log.csv", "--target", "state", "--learn", "1100")[2]


@pytest.mark.parametrize("command", ["detect", "replay"])
def test_a_sensitivity_must_be_above_0(run, capsys, command):
    with pytest.raises(SystemExit):
        run(command, "log.csv", "--sensitivity", "nan")
    assert "'nan' is not a number above 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        (["--learn", "1500"], "lower --learn"),
        (["--learn", "10"], "at least 100"),
        (["--normal", "ok"], "needs --target"),
        (["--target", "state", "--normal", "fine"], "not among the labels"),
        (["--window", "16"], "must be numbers"),
        (["--hop", "4"], "needs --window"),
        (["--plot", "log.csv"], "overwrite"),
    ],
)
def test_detect_refuses_with_the_cure(run, flags, cure):
    status, out, err = run("detect", "log.csv", *flags)
    assert (status, out) == (1, "") and cure in err


def test_predict_writes_the_events_of_rows(run):
    LOG.replace("leak", "=leak").to_csv("log.csv", index=False)
    run("evaluate", "log.csv", "--target", "state", "--save", "pump.lvq")
    header, *rows = (
        line.split(",") for line in run("predict", "pump.lvq", "log.csv", "--events")[1].splitlines()
    )
    assert header == ["start", "end", "prediction", "confidence", "start_time", "end_time"]
    assert rows[1][4:] == ["2026-01-01T00:16:40", "2026-01-01T00:19:59"]
    assert [row[:3] for row in rows] == [
        ["1", "1000", "ok"],
        ["1001", "1200", "'=leak"],
        ["1201", "1500", "ok"],
    ]


def test_predict_writes_the_events_of_a_signal(run):
    pd.concat([machine(i % 2, seed=i).assign(state=i % 2) for i in range(6)]).to_csv("hum.csv", index=False)
    run("evaluate", "hum.csv", "--target", "state", "--window", "32", "--save", "hum.lvq")
    events = [*map(json.loads, run("predict", "hum.lvq", "hum.csv", "--events", "--json")[1].splitlines())]
    assert [event["prediction"] for event in events] == [0, 1] * 3
    assert [event["end"] for event in events] == pytest.approx(range(640, 3841, 640), abs=16)


def test_inspect_shows_the_latest_events(run):
    template = SignalClassifier(GLVQClassifier(), window=1)
    with Fleet(template, path="plant.db", history=True, detector=LVQDetector()) as fleet:
        fleet.observe_many("pump\x1b", LOG[["celsius", "$flow$"]][:1100])
        fleet.commit()
        out = run("inspect", "plant.db")[1]
    assert out.splitlines()[-1].split() == ["pump\\x1b", "anomaly", "1000", "ongoing", "-", "-", "$flow$"]
    ((event,),) = (key["events"] for key in json.loads(run("inspect", "plant.db", "--json")[1]))
    assert (event["start"], event["end"], event["ongoing"]) == (1000, 1099, True)


def test_a_saved_detector_is_described_and_not_taken_for_a_classifier(run):
    LVQDetector(sensitivity=2).save("detector.lvq")
    assert json.loads(run("inspect", "detector.lvq", "--json")[1])["sensitivity"] == 2
    assert "needs a classifier" in run("predict", "detector.lvq", "log.csv")[2]


@pytest.mark.parametrize(("label", "cell"), [("=a", "'=a"), ("\t=a", "\\t=a"), (-1, "-1")])
def test_a_predicted_label_is_escaped_before_it_is_judged_a_formula(label, cell, capsys):
    _write(["row", "prediction", "probability"], [(1, label, 1.0)], lines=False)
    assert capsys.readouterr().out.splitlines()[1] == f"1,{cell},1.000000"


def test_detect_uses_the_files_time_and_tells_of_wear_and_of_a_dead_channel(run):
    noise, i = np.random.default_rng(0).normal(size=(2, 4000)), np.arange(4000)
    log = {
        "time": pd.date_range("2026-01-01", periods=4000, freq="30min"),
        "amps": noise[0] + (i - 1000).clip(0) / 300,
    }
    pd.DataFrame(log | {"oil": np.where(i < 3000, noise[1], np.nan)}).to_csv("worn.csv", index=False)
    _, out, err = run("detect", "worn.csv")
    assert "Slow drift, as of row 4,000\n  amps has risen from" in out and "days, since 2026-01-2" in out
    assert "oil has been missing" in err
    report = json.loads(run("detect", "worn.csv", "--json")[1])
    assert [[each["name"] for each in report[kind]] for kind in ("drift", "silent")] == [["amps"], ["oil"]]


def test_a_channel_that_only_comes_to_life_with_the_fault_is_watched(run):
    LOG.assign(**{"$flow$": 32.0, "drain": (5 + NOISE[1]) * FAULTY}).to_csv("log.csv", index=False)
    anomaly, *_ = json.loads(run("detect", "log.csv", "--ignore", "state", "--json")[1])["anomalies"]
    assert (anomaly["start"], anomaly["channels"][0]["name"]) == (1001, "drain")


def test_tags_that_come_in_any_order_are_one_reading(run):
    tags = LOG.assign(time=LOG.time[0] + 60 * (LOG.time - LOG.time[0])).melt("time", ["celsius", "$flow$"])
    lags = pd.to_timedelta(np.random.default_rng(0).uniform(0, 20, len(tags)).round(3), "s")
    tags.assign(time=tags.time + lags).to_csv("log.csv", index=False)
    report = json.loads(run("detect", "log.csv", "--json")[1])
    assert report["scored"] == pytest.approx(1100, abs=3)
    assert [(each["start"] + 1) // 2 for each in report["anomalies"]] == [1001]


def test_a_files_meters_and_settings_raise_no_alarm(run):
    i = np.arange(len(LOG))
    others = {
        "strokes": i % 400 * 3.0,
        "energy_today": i % 288 / 20,
        "led": 100 - 80 * (i > 600),
        "rssi": NOISE[0],
    }
    LOG.assign(**others, vibration_energy=5 + NOISE[0][::-1]).to_csv("log.csv", index=False)
    _, out, err = run("detect", "log.csv", "--ignore", "sta*", "--json")
    assert json.loads(out)["features"] == ["celsius", "$flow$", "mode", "vibration_energy"]
    assert [anomaly["start"] for anomaly in json.loads(out)["anomalies"]] == [1001]
    assert all(f"--keep {name}" in err for name in others)
    assert (
        json.loads(run("detect", "log.csv", "--drop", "state", "--keep", "led", "--json")[1])["anomalies"][0][
            "start"
        ]
        == 602
    )
    assert (
        "energy_today"
        not in json.loads(run("evaluate", "log.csv", "--target", "state", "--json")[1])["features"]
    )
