"""The time in a file: finding it, ordering by it, and what it does to windows, events and slow channels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from online_lvq import load
from online_lvq._ingest.times.stamps import Stamps
from online_lvq.cli import main

START = pd.Timestamp("2026-03-13 10:00:00")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command on a frame, and returns what it wrote as JSON, and its notices."""
    monkeypatch.chdir(tmp_path)

    def run(frame, command, *flags):
        frame.to_csv("log.csv", index=False)
        arguments = {"evaluate": ["--target", "state", "--save", "m.lvq"], "predict": ["m.lvq"], "detect": []}
        status, out, err = (
            main([command, *arguments[command], "log.csv", "--json", *flags]),
            *capsys.readouterr(),
        )
        assert status == 0, err
        return [*map(json.loads, out.splitlines())] if command == "predict" else json.loads(out), err

    return run


def log(n, step="1s", run_length=100):
    state = np.arange(n) // run_length % 2
    amps = (np.random.default_rng(0).normal(size=n) + 5 * state).round(3)
    return pd.DataFrame({"time": pd.date_range(START, periods=n, freq=step), "amps": amps, "state": state})


def learned(run, frame, *flags):
    run(frame, "evaluate", *flags)
    return Path("m.lvq").read_bytes()


TICKS = np.arange(200)
UNEVEN = np.random.default_rng(1).uniform(0.9, 1.1, 200).cumsum()


@pytest.mark.parametrize(
    ("name", "values", "rate"),
    [
        ("seconds_elapsed", UNEVEN.round(3) / 100, 100),
        ("uptimeMs", 5000 + (UNEVEN * 20).astype(int), 50),
        ("Time [min]", TICKS / 60, 1),
        ("Messzeit", 70 + TICKS / 4, 4),
        ("x", UNEVEN.round(3) / 10, 10),
        ("taken", 1_741_860_000 + TICKS * 60, 1 / 60),
        ("taken", 1_741_860_000_123_456_789 + TICKS * 10**6, 1000),
        ("taken", log(200).time.dt.strftime("%Y%m%d_%H%M%S"), 1),
        ("taken", log(200).time.dt.strftime("%Y%m%d%H%M%S"), 1),
        ("coarse", log(200, "100ms").time.dt.strftime("%H:%M:%S"), 10),
        ("taken", 1_741_860_000 + TICKS % 100 * 60, 1 / 60),
        ("ticks", 900 + TICKS * 7, None),
    ],
)
def test_a_clock_is_found_announced_and_gives_the_rate(run, name, values, rate):
    report, err = run(log(200).drop(columns="time").assign(**{name: values}), "evaluate", "--window", "16")
    assert (report["time"], report["features"], report["windows"]) == ([name], ["amps"], 44)
    assert report["sampling_rate"] == load("m.lvq").sampling_rate == (rate and pytest.approx(rate, rel=0.01))
    assert f"took {name!r} for the time" in err


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("celsius", 40 + TICKS / 2),
        ("oil", 40 + TICKS / 2),
        ("oil", 90 - TICKS / 4),
        ("t1", 20 + TICKS),
        ("Temp_out", TICKS),
        ("cycle_time", np.sin(TICKS)),
        ("hour", TICKS % 24),
    ],
)
def test_a_measurement_that_rises_is_a_feature(run, name, values):
    report, _ = run(log(200).drop(columns="time").assign(**{name: values}), "evaluate")
    assert (report["time"], report["features"]) == ([], ["amps", name])


def test_a_meter_that_rises_evenly_is_no_clock(run):
    report, err = run(log(200).drop(columns="time").assign(energy=TICKS / 4), "evaluate")
    assert (report["time"], report["features"]) == ([], ["amps"]) and "holds a meter" in err


def test_a_guess_can_be_overruled(run):
    frame = log(200).assign(oil=40 + TICKS / 2, sample=TICKS + 900)
    for flags, time, features in (
        ([], ["time"], ["amps", "oil"]),
        (["--time", "OIL"], ["oil"], ["amps"]),
        (["--time", "oil", "--keep", "oil"], ["oil"], ["amps", "oil"]),
        (["--drop", "time"], [], ["amps", "oil"]),
    ):
        report, _ = run(frame, "evaluate", *flags)
        assert (report["time"], report["features"]) == (time, features)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--time", "state"], "another column"),
        (["--time", "clock"], "--time 'clock' is not among"),
        (["--time", "note"], "line 2, column 'note': 'a b' is not a time"),
        (["--time", "time"], "line 9, column 'time': '12 o clock' is not a time"),
        (["--time", "empty"], "no time in 'empty'"),
    ],
)
def test_a_wrong_time_is_named(run, flags, cause):
    frame = log(20).astype({"time": str}).assign(note="a b", empty=None)
    frame.loc[7, "time"] = "12 o clock"
    with pytest.raises(AssertionError, match=cause):
        run(frame, "evaluate", *flags)
    assert "count as at the time before" in run(frame, "evaluate")[1]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%dT%H:%M:%S.%fZ", "%Y/%m/%d %H:%M:%S,%f", "%Y-%m-%d %H:%M:%S+05:30", "%Y-%m-%d_%H-%M-%S"),
        *("%Y-%m-%d-%H-%M-%S", "%y/%m/%d %H:%M", "%d.%m.%Y %H.%M.%S", "%Y-%m-%d %H:%M:%S GMT+0100"),
        *("%d.%m.%Y %H:%M:%S", "%d/%m/%y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%m-%d-%Y %H:%M", "%Y%m%dT%H%M%S"),
        *("%d-%b-%Y %H:%M:%S", "%B %d, %Y %H:%M", "%a %b %e %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S GMT"),
        *("%b %d %H:%M:%S", "%Y%m%d-%H%M", "%H:%M:%S", "%I:%M %p", "%m/%d/%y, %I:%M\u202f%p"),
    ],
)
def test_each_spelling_gives_the_same_steps_across_days_and_months(form):
    stamps, reader = (
        pd.date_range("2026-04-02 22:00", periods=2000, freq="47min").strftime(form).tolist(),
        Stamps(),
    )
    times = np.concatenate([reader.seconds(stamps[i : i + 20]) for i in range(0, 2000, 20)])
    assert set(np.diff(times)) == {47 * 60}


@pytest.mark.parametrize("form", ["%d.%m.%Y %H:%M", "%m/%d/%Y %H:%M:%S"])
def test_many_dates_that_are_impossible_the_other_way_round(form):
    moments = pd.date_range("2025-06-03", periods=3000, freq="h")
    assert Stamps().seconds(moments.strftime(form).tolist()).tolist() == [t.timestamp() for t in moments]


@pytest.mark.parametrize(
    "impossible",
    ["02-29 00:00", "13-01 00:00", "00-01 00:00", "04-00 00:00", "04-01 25:00", "04-01 00:60"],
)
def test_many_impossible_dates_are_no_times(impossible):
    times = Stamps().seconds(["2024-02-29 23:59:59", *[f"2025-{impossible}:00"] * 1000])
    assert times[0] == 1709251199 and np.isnan(times[1:]).all()


@pytest.mark.parametrize("digits", ["5", "123456", "123456789"])
def test_a_fraction_of_a_second(digits):
    assert (
        Stamps().seconds([f"1970-01-01T00:00:01.{digits}"] * 2).tolist()
        == [round(float(f"1.{digits}"), 6)] * 2
    )


def test_mixed_forms_zones_and_durations():
    for stamp in ("1970-01-02T01:30:00.5+01:30", "19700101T210000.5-0300", "2.1.1970 0:00:00,5"):
        assert Stamps().seconds([stamp, stamp]).tolist() == [86400.5] * 2
    stamps = ["2026-10-25T02:59:59+02:00", "2026-10-25T02:00:00.25+01:00", "", "2026-10-25T01:00:01Z"]
    times = (reader := Stamps()).seconds(stamps)
    np.testing.assert_array_equal(times - times[0], [0, 1.25, np.nan, 2])
    assert reader.shown(stamps[1]) == "2026-10-25T02:00:00.250000+01:00"
    assert Stamps().seconds(["23:59:59", "24:00:01.5", "1 days 00:00:03"]).tolist() == [86399, 86401.5, 86403]


def test_odd_stamps_are_read_or_left_but_never_raise():
    rng = np.random.default_rng(0)
    parts = ["01/02/03", "4.5.2026", "2026-01-05", "20260105", "5 May", "10:00", ":61", ".5", " ", "T", "-07"]
    parts += ["+99:99", "Z", " pm", "%", "{", "\n", "\0", "\u202f", "\ud800", "9999-12-31", "1 day "]
    reader = Stamps()
    for i in range(400):
        stamps = [
            "".join(parts[j] for j in rng.integers(len(parts), size=rng.integers(1, 5))) for _ in range(3)
        ]
        reader = reader if i % 4 else Stamps()
        assert np.isinf(reader.seconds(stamps)).tolist() == [False] * 3
        assert all(isinstance(reader.shown(stamp), str) for stamp in stamps)


def test_a_clock_that_restarts_every_few_rows_is_no_feature(run):
    report, _ = run(log(200).assign(time=TICKS % 8 / 10), "evaluate", "--window", "4", "--hop", "3")
    assert (report["features"], report["windows"]) == (["amps"], 49)


def test_a_date_that_could_be_either_way_round_is_shown_as_it_is_written():
    (reader := Stamps()).seconds(["01/02/2026 10:00", "01/02/2026 11:00"])
    assert reader.shown("01/02/2026 10:00") == "01/02/2026 10:00"
    reader.seconds(["01/13/2026 10:00"])
    assert reader.shown("01/02/2026 10:00") == "2026-01-02T10:00:00"


def test_a_date_and_a_time_of_day_go_together(run):
    frame = log(200, "17min")
    parted = frame.assign(Date=frame.time.dt.strftime("%d/%m/%Y"), time=frame.time.dt.time)
    assert run(parted, "evaluate")[0]["time"] == ["Date", "time"]
    for flags in ([], ["--time", "Date", "--time", "time"]):
        assert learned(run, parted[::-1], "--window", "8", *flags) == learned(run, frame, "--window", "8")


def with_late_rows(frame):
    places = np.arange(len(frame), dtype=float)
    places[7:-30:13] += 20.5
    places[[4095, 8185]] += 9.5
    return frame.iloc[places.argsort()]


@pytest.mark.parametrize(
    ("disorder", "said"),
    [
        (lambda frame: frame[::-1], "run backwards"),
        (lambda frame: frame.sample(frac=1, random_state=0), "in no order"),
        (with_late_rows, ""),
        (lambda frame: pd.concat([frame[:900], frame[2000:], frame[900:2000]]), ""),
        (lambda frame: pd.concat([frame[:9000], frame[20_000:], frame[9000:20_000]]), ""),
    ],
    ids=["backwards", "shuffled", "late", "parts", "late parts"],
)
def test_rows_are_learned_oldest_first(run, disorder, said):
    frame = log(40_000, run_length=1000)
    expected = learned(run, frame, "--window", "64")
    _, err = run(disorder(frame), "evaluate", "--window", "64")
    assert Path("m.lvq").read_bytes() == expected
    assert said in err and "restart" not in err and "gap" not in err


def test_rows_that_share_a_time_are_reversed_too(run):
    frame = log(5000, "100ms").assign(time=lambda frame: frame.time.dt.floor("s"))
    assert learned(run, frame[::-1]) == learned(run, frame)


def test_a_date_that_is_not_the_rows_own_orders_nothing(run):
    frame = log(200)
    serviced = frame.assign(time=frame.time.sample(frac=1, random_state=0).to_numpy())
    assert learned(run, serviced.rename(columns={"time": "service_date"})) == learned(run, frame)


def broken_times(n, at):
    ticks, after = np.arange(n), np.arange(n) >= at
    dates = START + pd.to_timedelta(ticks, "s")
    return {
        "gap": dates + pd.to_timedelta(after * 3600, "s"),
        "uptime": (ticks + 9000 - after * (at + 9000)) / 100,
        "set back": dates - pd.to_timedelta(after * 30, "s"),
        "battery": dates.where(~after, pd.Timestamp(0) + pd.to_timedelta(ticks, "s")),
    }


@pytest.mark.parametrize("kind", ["gap", "uptime", "set back", "battery"])
@pytest.mark.parametrize("at", [50, 4096, 5002])
def test_no_window_spans_a_gap_or_a_restart(run, kind, at):
    frame = log(6000, run_length=6000).assign(time=broken_times(6000, at)[kind])
    ends = [*range(32, at + 1, 24), *range(at + 32, 6001, 24)]
    for flags in ([], ["--time", "time"]):
        report, err = run(frame, "evaluate", "--window", "32", "--hop", "24", *flags)
        assert report["windows"] == len(ends)
        assert f"line {at + 2}: " in err and ("a gap of 1:00:01" if kind == "gap" else "restart") in err
    assert [answer["row"] for answer in run(frame, "predict")[0]] == ends
    assert (
        run(frame, "detect", "--window", "32", "--hop", "24", "--learn", "100")[0]["scored"]
        == len(ends) - 100
    )
    assert len(run(frame, "predict", "--drop", "time")[0]) == len(range(32, 6001, 24))


@pytest.mark.parametrize("order", ["in turn", "mixed", "backwards"])
def test_each_device_has_its_own_clock(run, order):
    times = broken_times(300, 50)["uptime"], np.arange(300) / 100 + 50, np.arange(300) / 100
    frame = pd.concat(log(300, run_length=300).assign(time=t, device=i) for i, t in enumerate(times))
    frame = frame if order == "in turn" else frame.sort_index(kind="stable")[:: 1 if order == "mixed" else -1]
    report, _ = run(frame, "evaluate", "--key", "device", "--shared", "--window", "32", "--hop", "32")
    assert {key["key"]: key["samples"] for key in report["keys"]} == {"0": 8, "1": 9, "2": 9}
    assert report["sampling_rate"] == 100


def test_events_and_anomalies_are_dated_and_end_at_a_gap(run):
    frame = log(9000, run_length=3000).assign(time=broken_times(9000, 4000)["gap"])
    frame.amps += 20 * frame.state
    run(frame, "evaluate")
    stretches = [(0, 2999), (3000, 3999), (4000, 5999), (6000, 8999)]
    for rows in (frame, frame[::-1]):
        events, _ = run(rows, "predict", "--events")
        places = [(rows.index[e["start"] - 1], rows.index[e["end"] - 1]) for e in events]
        assert places == stretches
        assert [e["end_time"] for e in events] == [frame.time[end].isoformat() for _, end in stretches]
        assert [e["start_time"] for e in events] == [frame.time[start].isoformat() for start, _ in stretches]
        assert [answer["prediction"] for answer in run(rows, "predict")[0]] == rows.state.tolist()
    unix = frame.assign(time=(frame.time - pd.Timestamp(0)) // pd.Timedelta("1s"))
    anomalies = run(unix, "detect", "--drop", "state")[0]["anomalies"]
    first, second = sorted(anomalies, key=lambda each: each["start"] - each["end"])[1::-1]
    assert (first["start_time"], first["end_time"], second["start_time"]) == tuple(
        unix.time[[3000, 3999, 4000]]
    )


@pytest.mark.parametrize(("pause", "windows"), [(0.1, 79), (3600, 40)])
def test_packets_are_one_signal_and_bursts_are_not(run, pause, windows):
    frame = log(320, run_length=320).assign(time=np.arange(320) // 8 * pause + np.arange(320) % 8 / 1e4)
    assert run(frame, "evaluate", "--window", "8", "--hop", "4")[0]["windows"] == windows


def test_predict_questions_another_sampling_rate(run):
    run(log(400, "10ms"), "evaluate", "--window", "32")
    assert "Hz its answers" not in run(log(400, "10ms"), "predict")[1]
    assert "100 Hz, so at 50 Hz" in run(log(400, "20ms"), "predict")[1]


@pytest.mark.parametrize("flags", [[], ["--window", "32"]])
@pytest.mark.parametrize("every", [2, 7, 50])
def test_a_slow_channel_stands_until_its_next_value(run, flags, every):
    frame = log(9000).assign(celsius=lambda frame: (20 + frame.state).where(frame.index % every == 0))
    frame.loc[6000:7000, "celsius"] = np.nan
    filled = frame.assign(celsius=frame.celsius.ffill(limit=3 * every))
    assert learned(run, frame, *flags) == learned(run, filled, *flags)
    answers, err = run(frame, "predict")
    assert answers == run(filled, "predict")[0] and "'celsius' is logged less often" in err


def test_a_slow_channel_stays_with_its_device_and_stops_at_a_gap(run):
    frame = log(400).assign(device=np.arange(400) % 2, time=broken_times(400, 204)["gap"])
    frame["mode"] = frame.device.map({0: "eco", 1: "full"}).where(frame.index % 10 < 2)
    filled = frame.assign(mode=frame.groupby(["device", frame.index >= 204])["mode"].ffill())
    frame["mode"], filled["mode"] = (each["mode"].map({"eco": 1, "full": 2}) for each in (frame, filled))
    flags = "--key", "device", "--shared", "--window", "4", "--hop", "1"
    assert learned(run, frame, *flags) == learned(run, filled, *flags)


def test_values_that_are_missing_at_random_stay_missing(run):
    frame = log(2000).assign(rare=lambda frame: frame.amps.where(np.random.default_rng(0).random(2000) < 0.2))
    assert "less often" not in run(frame, "evaluate")[1]
