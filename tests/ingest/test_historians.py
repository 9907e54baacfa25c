"""Files as historians and dashboards write them."""

import numpy as np
import pandas as pd
import pytest

from online_lvq._ingest.batch import TIME, joined
from online_lvq._ingest.tables.columns import Columns
from online_lvq._ingest.tables.formats import open_table
from online_lvq._ingest.times.log import Log
from online_lvq.cli._arguments import parse_arguments

TIMES = pd.date_range("2025-03-14", periods=300, freq="30min")
NOISE = np.random.default_rng(0).normal(size=(2, 300))
WIDE = pd.DataFrame(
    {"time": TIMES, "celsius": (45 + NOISE[0]).round(1), "power": (1000 + 50 * NOISE[1]).round()}
)
LONG = WIDE.melt("time", var_name="tag")


@pytest.fixture
def read(tmp_path):
    """Gives the table as a frame, with its times."""

    def read(content, *flags):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (path := tmp_path / "log.csv").write_text(text, encoding="utf-8")
        with open_table(options := parse_arguments(["detect", str(path), *flags])) as table:
            rows = joined(*Log(Columns.chosen(table, options, None), windows=False).as_written())
        return pd.DataFrame(
            {"time": pd.to_datetime(rows.timing[TIME], unit="s").as_unit(TIMES.unit)} | rows.columns
        )

    return read


def scaled(watts):
    return f"{watts / 1000:g} kW" if watts >= 1000 else f"{watts:g} W"


FORMS = {
    "home assistant": LONG.set_axis(["last_changed", "entity_id", "state"], axis=1),
    "historian": LONG.set_axis(["DateTime", "TagName", "Value"], axis=1).assign(Quality=192, EngUnits="x"),
    "other words": LONG.sort_values("time", kind="stable").set_axis(["Zeit", "Messstelle", "Zahl"], axis=1),
    "exported twice": pd.concat([LONG, LONG]),
    "day first": LONG.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%y %H:%M"),
    "grafana": WIDE.assign(celsius=WIDE.celsius.map("{} °C".format), power=WIDE.power.map(scaled)),
    "no spaces": WIDE.assign(celsius=WIDE.celsius.map("{}°C".format), power=WIDE.power.map("{:g}W".format)),
    "short": WIDE.assign(
        power=WIDE.power.map(lambda watts: f"{watts:g}" if watts < 1040 else f"{watts / 1000:g} K")
    ),
    "thousands": WIDE.assign(power=WIDE.power.map("{:,.1f}".format))
    .to_csv(index=False, sep=";")
    .translate({46: 44, 44: 46}),
    "device above": ",Roof,Roof\n" + WIDE.to_csv(index=False).replace("\n", "\n,[°C],[W]\n", 1),
    "year first": WIDE.to_csv(index=False, date_format="%y/%m/%d %H:%M:%S"),
    "spreadsheet": WIDE.assign(time=(45730 + np.arange(300) / 48).round(5)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_plain_table(read, form):
    pd.testing.assert_frame_equal(read(FORMS[form]), WIDE)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (LONG.set_axis(["time", "what", "how much"], axis=1), ["--tag", "what"]),
        (
            WIDE.to_csv(index=False, date_format="%Hh%M on %j of %Y"),
            ["--time", "1", "--time-format", "%Hh%M on %j of %Y"],
        ),
    ],
    ids=["tag", "format"],
)
def test_a_flag_names_what_is_not_found(read, content, flags):
    pd.testing.assert_frame_equal(read(content, *flags), WIDE)


def test_outages_and_bad_quality_are_missing(read):
    marked = LONG.astype({"value": object}).assign(quality="Good")
    marked.loc[[0, 7], "value"], marked.loc[309, "quality"] = ["unavailable", "I/O Timeout"], "Bad"
    assert np.argwhere(read(marked).isna()).tolist() == [[0, 1], [7, 1], [9, 2]]


def test_tags_with_times_of_their_own_are_put_in_order(read):
    found = read(LONG.assign(time=LONG.time + pd.to_timedelta((LONG.tag == "power") * 7, "s")))
    assert (
        found.celsius[::2].tolist() == WIDE.celsius.tolist()
        and found.power[1::2].tolist() == WIDE.power.tolist()
    )


def test_further_columns_of_numbers_do_not_hide_the_shape(read, capsys):
    assert list(read(FORMS["home assistant"].assign(target=21.5))) == ["time", "target", "celsius", "power"]
    influx = LONG.set_axis(["_time", "_field", "_value"], axis=1).assign(line=7, sensor="a")
    assert list(read(influx)) == ["time", "line", "sensor", "celsius", "power"]
    assert "value" in read(LONG.assign(offset=0.5)) and "--tag tag" in capsys.readouterr().err
    assert "power" in read(LONG.assign(offset=0.5), "--tag", "tag")


def test_a_column_with_a_use_is_no_tag(read):
    assert list(read(LONG, "--categorical", "tag")) == ["time", "tag", "value"]


@pytest.mark.parametrize(
    ("above", "names"),
    [
        (",A,A", ["volts", "volts 2"]),
        (",A,B", ["A", "B"]),
        (",A,,B,", ["A.volts", "A.amps", "B.volts", "B.amps"]),
    ],
)
def test_names_that_repeat_are_told_apart_by_their_devices(read, above, names):
    header = "time,volts,volts" if len(names) == 2 else "time,volts,amps,volts,amps"
    rows = "".join(f"{t}{f',{i % 7}.5' * len(names)}\n" for i, t in enumerate(TIMES))
    assert list(read(f"{above}\n{header}\n{rows}"))[1:] == names


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (
            WIDE.assign(celsius=["1.5 °C"] * 299 + ["35 °F"]),
            [],
            "line 301, column 'celsius': '35 °F' is not in °C",
        ),
        (WIDE.assign(power=["950", "1,020"] * 150), [], "--decimal"),
        (pd.concat([LONG, LONG.assign(value=1)]), [], "two values at one time"),
        (WIDE.assign(what="a"), ["--tag", "what"], "just one of values"),
        (WIDE, ["--time-format", "%Q"], "--time-format"),
    ],
    ids=range(5),
)
def test_what_is_in_doubt_is_named(read, content, flags, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, *flags)


def test_dates_that_may_be_either_way_round_get_a_notice(read, capsys):
    read(WIDE[:40].assign(time=TIMES[:40].strftime("01/02/2025 %H:%M")))
    assert "--time-format" in capsys.readouterr().err
    read(WIDE.assign(time=(TIMES - pd.Timedelta("12D")).strftime("%m/%d/%Y %H:%M")))
    assert "--time-format" not in capsys.readouterr().err


def test_seconds_since_midnight_are_no_spreadsheets_days(read):
    assert read(WIDE.assign(time=45730 + np.arange(300) / 4)).time.dt.year.max() == 1970
