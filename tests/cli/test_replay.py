"""`online-lvq replay`: its report, its log, and the database that it leaves."""

import contextlib
import io
import json
import signal
import time
import xml.dom.minidom
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exports import IN_TURN, LOG, READINGS, TIMES, N

from online_lvq import Fleet, GLVQClassifier, SignalClassifier
from online_lvq._service.replay import Replay
from online_lvq.cli import main

MONTHS = 600 / (30 * 86400)  # in a step


def write(name, content):
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(readings=READINGS, log=LOG, *flags):
        write("readings.csv", readings)
        if log is not None:
            write("log.csv", log)
        return main(
            ["replay", "readings.csv", *["--labels", "log.csv"] * (log is not None), *flags]
        ), *capsys.readouterr()

    return run


@pytest.fixture
def report(run):
    def report(readings=READINGS, log=LOG, *flags):
        status, out, err = run(readings, log, "--json", *flags)
        assert status == 0, err
        return json.loads(out)

    return report


@pytest.fixture(scope="module")
def clean_report(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("clean")), contextlib.redirect_stdout(io.StringIO()) as out:
        write("readings.csv", READINGS)
        write("log.csv", LOG)
        assert main(["replay", "readings.csv", "--labels", "log.csv", "--json"]) == 0
    return json.loads(out.getvalue())


@pytest.fixture
def berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def stored(path="fleet.db"):
    with Fleet(GLVQClassifier(), path=path) as fleet:
        history = {key: [(r.start, r.x, r.score, r.label) for r in fleet.history(key)] for key in fleet}
        return history, [(e.key, e.kind, e.start, e.end, e.ongoing, e.name) for e in fleet.events()]


def test_the_report_counts_what_happened(report):
    found = report()
    first, second = found["machines"]
    assert (found["readings"], found["alarms"], found["false_alarms"], found["faults"], found["caught"]) == (
        3000,
        3,
        1,
        3,
        2,
    )
    assert [(f["label"], f["caught"], f["delay"], f["name"]) for f in first["log"] + second["log"]] == [
        ("leak", True, -1800, None),
        ("odd noise", False, None, None),
        ("leak", True, 1200, "leak"),
    ]
    assert (found["known"], found["named_right"], found["named_wrong"]) == (1, 1, 0)
    assert [(a["start"], a["false"]) for a in second["anomalies"]] == [
        (TIMES[800].isoformat(), False),
        (TIMES[1200].isoformat(), True),
    ]
    # It is watched after 100 readings, and is not healthy from 10 before a fault to 50 after it.
    assert second["months"] == pytest.approx((N - 100) * MONTHS)
    assert second["false_alarms_per_month"] == pytest.approx(1 / ((N - 100 - 91) * MONTHS))
    assert found["time_in_alarm"] == pytest.approx(3 * 31 / (2 * (N - 100)), rel=0.05)


def test_no_label_is_taught_before_its_stretch_has_ended(report):
    log = LOG.assign(end=[TIMES[900], *LOG.end[1:]])
    assert [each["name"] for each in report(READINGS, log)["machines"][1]["log"]] == [None]


def test_an_alarm_that_never_ends_catches_only_the_first_fault(report):
    broken = READINGS.assign(flow=READINGS.flow - 30 * READINGS.time.between(TIMES[500], TIMES[640]))
    log = pd.DataFrame({"key": "pump-1", "start": TIMES[[500, 600]], "end": TIMES[[510, 610]], "label": "x"})
    assert [each["caught"] for each in report(broken, log)["machines"][0]["log"]] == [True, False]


def test_a_short_fault_inside_a_long_one_makes_no_alarm_false(report):
    log = pd.DataFrame({"key": "pump-2", "start": TIMES[[300, 400]], "end": TIMES[[1300, 410]], "label": "x"})
    both, long = (report(READINGS, each)["machines"][1] for each in (log, log[:1]))
    assert both["false_alarms"] == long["false_alarms"] == 0


def test_the_other_sensitivities_are_what_a_replay_with_them_gives(report):
    noisy = READINGS.assign(power=1500 + 20 * np.random.default_rng(0).standard_t(3, 2 * N).round(2))
    trials = report(noisy, None)["sensitivities"]
    assert [each["sensitivity"] for each in trials] == [0.5, 1, 2] and trials[0]["alarms"] < trials[2][
        "alarms"
    ]
    for trial in trials:
        alone = report(noisy, None, "--sensitivity", str(trial["sensitivity"]))
        assert trial == {name: alone[name] for name in trial}


def test_it_prints_and_draws_with_text_as_text(run):
    nasty = {"pump-1": "$\\frac$<b>\x1b[2J"}
    status, out, _ = run(
        READINGS.replace(nasty), LOG.replace(nasty), "--plot", "past.svg", "--database", "a b.db"
    )
    assert status == 0 and "\x1b" not in out and "--database 'a b.db'" in out
    assert all(
        text in out for text in ("30 min early", "20 min late", "missed", "2 of 3", "1 got the right name")
    )
    assert "fault, missed" in xml.dom.minidom.parse("past.svg").toxml()


def test_rows_of_the_log_that_match_nothing_are_named(run):
    strays = [
        ("pump-9", TIMES[5], TIMES[9], "leak"),
        ("pump-1", "2024-01-01 00:00:00", "2024-01-02 00:00:00", "leak"),
    ]
    _, out, err = run(READINGS, pd.concat([LOG, pd.DataFrame(strays, columns=LOG.columns)]), "--json")
    assert "line 5 ('pump-9') matches no machine" in err and "line 6 ('pump-1') matches no readings" in err
    assert (json.loads(out)["faults"], len(json.loads(out)["unmatched"])) == (3, 2)


def test_a_normal_label_is_no_fault_and_ends_its_false_alarms(report):
    log = pd.DataFrame({"key": "pump-1", "start": TIMES[[500]], "end": TIMES[[531]], "label": "Rinse"})
    twice = READINGS.assign(
        flow=READINGS.flow
        - 8 * (READINGS.time.between(TIMES[700], TIMES[729]) & (READINGS.machine == "pump-1"))
    )
    assert report(twice, None)["machines"][0]["alarms"] == 2
    found = report(twice, log, "--normal", "rinse")
    assert (found["machines"][0]["alarms"], found["faults"]) == (1, 0)


def days(frame, *names):
    return frame.assign(
        **{n: ((frame[n] - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")).round(6) for n in names}
    )


LONG = READINGS.melt(["time", "machine"], var_name="TagName", value_name="Value")
SAME_READINGS = {
    "in turn": IN_TURN,
    "newest first": READINGS[::-1],
    "german": READINGS.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "american": READINGS.to_csv(index=False, date_format="%m/%d/%y %I:%M %p"),
    "year first": READINGS.to_csv(index=False, date_format="%y/%m/%d %H:%M"),
    "unicode text": READINGS.to_csv(index=False, sep="\t").encode("utf-16"),
    "spreadsheet": days(READINGS, "time"),
    "units": READINGS.assign(
        flow=READINGS.flow.map("{} m³/h".format), power=READINGS.power.map("{} W".format)
    ),
    "thousands": READINGS.assign(power=READINGS.power.map("{:,.1f}".format)),
    "long": LONG.assign(Unit=LONG.TagName.map({"flow": "m³/h", "power": "W"}), Quality="Good"),
    "long and mixed": LONG.sort_values("time", kind="stable").to_csv(
        index=False, date_format="%d/%m/%Y %H:%M"
    ),
}
SAME_LOG = {
    "german": LOG.to_csv(index=False, sep=";", date_format="%d.%m.%y %H:%M", lineterminator="\r\n").encode(
        "utf-8-sig"
    ),
    "american": LOG.to_csv(index=False, date_format="%m/%d/%Y %I:%M %p"),
    "spreadsheet": days(LOG, "start", "end").to_csv(index=False, sep=";", decimal=","),
    "unicode text": LOG.to_csv(index=False, sep="\t").encode("utf-16"),
    "typed": "Maintenance, hall 2\n\n"
    + LOG.assign(key=LOG.key.str.title(), label=["leak", "Leak ", "odd noise"], note="seal, gasket")
    .set_axis(["Machine", "Start", "End", "Label", "Note"], axis=1)
    .to_csv(index=False),
    "twice": pd.concat([LOG[::-1], LOG]),
}


@pytest.mark.parametrize("form", SAME_READINGS)
def test_each_form_of_the_readings_gives_the_same_report(report, clean_report, form):
    assert report(SAME_READINGS[form]) == clean_report


@pytest.mark.parametrize("form", SAME_LOG)
def test_each_form_of_the_log_gives_the_same_report(report, clean_report, form):
    assert report(READINGS, SAME_LOG[form]) == clean_report


def test_other_columns_one_machine_and_whole_days(report):
    log = "Problem,From,To\nleak,2025-03-13,2025-03-13\n"
    flags = "--label-columns", ",From,To,Problem", "--machine", "pump", "--database", "fleet.db"
    found = report(IN_TURN[:N].drop(columns="machine"), log, *flags)
    assert (found["caught"], found["machines"][0]["log"][0]["delay"]) == (
        1,
        (TIMES[500] - pd.Timestamp("2025-03-13")).seconds,
    )
    assert [label for *_, label in stored()[0]["pump"]].count("leak") == 144


def test_dates_without_a_zone_are_local(report, berlin):
    summer = READINGS.assign(time=READINGS.time + pd.Timedelta("100D"))
    log = LOG.assign(
        **{
            n: (LOG[n] + pd.Timedelta("100D") - pd.Timedelta("2h")).dt.tz_localize("UTC")
            for n in ("start", "end")
        }
    )
    assert report(summer, log, "--database", "fleet.db")["machines"][0]["log"][0]["delay"] == -1800
    assert stored()[0]["pump-1"][0][0] == pd.Timestamp("2025-06-17 22:00Z")


def test_counts_go_with_counts(report, run):
    def counted(frame, *names):
        return frame.assign(**{n: (frame[n] - TIMES[0]) // pd.Timedelta("1s") for n in names})

    files = counted(READINGS, "time"), counted(LOG, "start", "end")
    assert "--time-format seconds" in run(*files)[2] and report(*files)["false_alarms_per_month"] is None
    found, dated = report(*files, "--time-format", "seconds"), report()
    assert (found["caught"], found["false_alarms_per_month"]) == (
        2,
        pytest.approx(dated["false_alarms_per_month"]),
    )


SPRING = READINGS.assign(time=pd.Timestamp("2025-01-01") + (READINGS.time - TIMES[0]) * 30)
IN_DOUBT = "key,start,end,label\npump-1,03/04/2025 10:00,03/04/2025 18:00,leak\n"


@pytest.mark.parametrize(
    ("readings", "log", "flags", "cause"),
    [
        (
            SPRING,
            IN_DOUBT,
            [],
            "line 2: '03/04/2025 10:00' to '03/04/2025 18:00' may have the day or the month",
        ),
        (READINGS[:200].to_csv(index=False, date_format="%m/%d/%Y %H:%M"), None, [], "--time-format"),
        (READINGS, LOG.rename(columns={"start": "end", "end": "start"}), [], "line 2 ends before it starts"),
        (READINGS, LOG.assign(end=[None, *LOG.end[1:]]), [], "line 2 has no end"),
        (READINGS, LOG.assign(end=[*LOG.end[:2], "soon"]), [], "line 4 needs a start and an end"),
        (READINGS, LOG.rename(columns={"label": "what"}), [], "--label-columns"),
        (READINGS, LOG.drop(columns="key"), [], "has no column for the key"),
        (
            READINGS,
            LOG.assign(start=1, end=2),
            [],
            "has plain numbers for times, but the readings have dates",
        ),
        (READINGS.drop(columns="time"), LOG, [], "--time"),
        (READINGS.rename(columns={"machine": "pump"}), None, [], "--key pump"),
        (READINGS.to_csv(index=False) + "2025-04-01 00:00:00,pump-1,oops,1\n", LOG, [], "line 3002"),
        (READINGS.assign(time=READINGS.time + pd.Timedelta("30000D")), None, [], "in the future"),
        (READINGS, LOG, ["--database", "log.csv"], "overwrite"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_bad_run_says_why_and_leaves_no_database(run, readings, log, flags, cause):
    status, out, err = run(readings, log, "--database", "fleet.db", *flags)
    assert (status, out) == (1, "") and cause in err.splitlines()[-1]
    assert not Path("fleet.db").exists()


@pytest.mark.parametrize(
    ("form", "start"), [("%d/%m/%Y %H:%M", "2025-04-03"), ("%m/%d/%Y %H:%M", "2025-03-04")]
)
def test_a_format_settles_the_doubt(report, form, start):
    assert (
        report(SPRING, IN_DOUBT, "--time-format", form)["machines"][0]["log"][0]["start"]
        == f"{start}T10:00:00"
    )


def test_an_order_that_only_shows_late_dates_the_first_rows_too(report):
    times = pd.date_range("2025-03-04 22:00", periods=9000, freq="s")
    frame = pd.DataFrame(
        {"time": times.strftime("%m/%d/%Y %H:%M:%S"), "flow": np.sin(np.arange(9000)).round(2)}
    )
    report(frame, None, "--database", "fleet.db")
    history = stored()[0]["machine"]
    assert [each[0].astimezone().replace(tzinfo=None) for each in (history[0], history[-1])] == [
        *times[[0, -1]]
    ]


@pytest.mark.parametrize("cut", [400, 515, 900])
def test_a_later_export_adds_only_what_is_new(report, cut):
    report(READINGS, LOG, "--database", "whole.db")
    report(READINGS[READINGS.time < TIMES[cut]], LOG, "--database", "fleet.db")
    later = report(READINGS[READINGS.time >= TIMES[300]], LOG, "--database", "fleet.db")
    assert (later["readings"], later["skipped"], later["unmatched"]) == (2 * (N - cut), 2 * (cut - 300), [])
    assert later["faults"] == sum(LOG.start >= TIMES[cut])
    labels, whole = (
        [[(r[0], r[1], r[3]) for r in own] for own in stored(path)[0].values()]
        for path in ("fleet.db", "whole.db")
    )
    assert labels == whole
    assert [e for e in stored()[1] if e[1] == "anomaly"] == [
        e for e in stored("whole.db")[1] if e[1] == "anomaly"
    ]


def test_the_same_export_again_changes_nothing_but_takes_a_new_row_of_the_log(report):
    report(READINGS, LOG, "--database", "fleet.db")
    with Fleet(GLVQClassifier(), path="fleet.db") as fleet:
        fleet.relabel_between("pump-1", TIMES[1000], TIMES[1010], None)
    before = stored()
    again = report(READINGS, LOG, "--database", "fleet.db")
    assert (again["readings"], again["alarms"], again["faults"], stored()) == (0, 0, 0, before)
    longer = pd.concat(
        [LOG, pd.DataFrame([("pump-2", TIMES[1200], TIMES[1229], "hot")], columns=LOG.columns)]
    )
    assert report(READINGS, longer, "--database", "fleet.db")["unmatched"] == []
    assert [event[-1] for event in stored()[1] if event[1] == "anomaly"] == ["leak", "leak", "hot"]


def test_an_interrupted_replay_goes_on(run, report, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Replay, "finish", lambda _: signal.default_int_handler(signal.SIGINT, None))
        assert run(READINGS[:2200], LOG, "--database", "fleet.db")[0] == 130
    later = report(READINGS, LOG, "--database", "fleet.db")
    assert (later["readings"], later["alarms"], later["unmatched"]) == (800, 1, [])


def test_a_wild_date_does_not_shut_out_later_exports(report):
    wild = pd.concat(
        [READINGS[:1000], READINGS[:2].assign(time=pd.to_datetime(["2199-01-01", "1970-01-01"]))]
    )
    assert report(wild, None, "--database", "fleet.db")["readings"] == 1000
    assert report(READINGS, None, "--database", "fleet.db")["readings"] == 2000


def test_a_signals_database_is_left_alone(run):
    with Fleet(SignalClassifier(GLVQClassifier(), window=4), path="fleet.db", shared=True) as fleet:
        fleet.observe_many("pump-2", np.zeros((8, 2)))
    status, _, err = run(READINGS, None, "--database", "fleet.db")
    assert status == 1 and "a raw signal of 'pump-2'" in err
    assert list(stored()[0]) == ["pump-2"]
