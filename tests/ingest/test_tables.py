"""Other programs' formats: each gives the model that the plain table does, or a cause and a cure."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs

from online_lvq import load
from online_lvq.cli import main

X, Y = blobs(60, 2, spread=1.0)
FRAME = pd.DataFrame(X.round(3) + 0.0, columns=["amps", "bar"]).assign(
    state=np.array(["lo", "it's, hi", "#1"])[Y]
)
TIMED = FRAME.assign(time=pd.date_range("2026-01-01", periods=60, freq="s", tz="UTC"))
ROWS = list(FRAME.itertuples(index=False))
STAMPS = TIMED.time.dt.strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(name, text=None, *flags):
        if text is not None:
            Path(name).write_text(text)
        return main(["evaluate", name, "--target", "state", "--save", "m.lvq", *flags]), *capsys.readouterr()

    return run


def is_read_as_plain(run, name, text=None, *flags):
    run("plain.csv", FRAME.to_csv(index=False))
    expected = load("m.lvq").to_bytes()
    status, _, err = run(name, text, *flags)
    assert status == 0, err
    return load("m.lvq").to_bytes() == expected


def weka(label, quote="'"):
    return label if label.isalpha() or label[0] == "#" else quote + label.replace(quote, f"\\{quote}") + quote


def arff(row, quote="'"):
    classes = ", ".join(weka(y, quote) for y in ("it's, hi", "lo", "#1"))
    head = f"@relation 'generators.X -i 1'\n\n@attribute state {{{classes}}}\n@attribute amps numeric\n"
    return f"{head}@attribute\tbar REAL % bar\n\n@data\n\n" + "".join(
        row(weka(y, quote), a, b) + "\n" for a, b, y in ROWS
    )


def influx(*tables):
    texts = []
    for i, table in enumerate(tables):
        table = table.assign(_start=STAMPS[0], _stop=STAMPS[59], _measurement="pump")
        lines = table.to_csv(index=False).splitlines()
        notes = f"#group{',false' * (table.shape[1] + 2)}\n#default,_result{',' * (table.shape[1] + 1)}\n"
        texts += [notes + f",result,table,{lines[0]}\n" + "".join(f",,{i},{line}\n" for line in lines[1:])]
    return "\n".join(texts)


def labview(
    mark="\t", decimal=".", segments=1, header="X_Value|amps|bar|state|Comment", row="{0}|{1}|{2}|{3}"
):
    text = f"LabVIEW Measurement|\nSeparator|Tab\nDecimal_Separator|{decimal}\n***End_of_Header***|\n"
    for part in np.array_split(range(60), segments):
        text += "|\nChannels|3||\n***Start_Special***\n1|2|3|4\n***End_Special***\n***End_of_Header***||\n"
        lines = [row.format(i / 100, *ROWS[i]).replace(".", decimal) for i in part]
        text += "\n".join([header, lines[0] + "|a remark", *lines[1:], ""])
    return text.replace("|", mark)


WIDE = FRAME.assign(_time=STAMPS)
FORMS = {
    "moa.arff": arff("{},{},{},".format),
    "tabs.arff": arff("{}\t{} \t{}".format),
    "double-quotes.arff": arff("{} , {}, {} % a remark".format, '"'),
    "weights.arff": arff("{},{},{},{{2}}".format),
    "sparse.arff": arff(lambda y, a, b: "{" + f"0 {y}, " * ("hi" not in y) + f"1 {a},2 {b}}}, {{0.5}}", '"'),
    "influx.csv": influx(WIDE[:25], WIDE[25:][["_time", "bar", "amps", "state"]]),
    "influx-in-turn.csv": influx(WIDE[:30], WIDE[30:].assign(_time=STAMPS[:30].to_numpy())),
    "influx-fields.csv": influx(
        *(pd.DataFrame({"_time": STAMPS, "_value": FRAME[n], "_field": n}) for n in FRAME)
    ),
    "influx-tags.csv": influx(
        *(
            rows
            for _, rows in WIDE.melt(["_time", "state"], None, "_field", "_value").groupby(
                ["_field", "state"]
            )
        )
    ),
    "plain.lvm": labview(),
    "segments.lvm": labview(decimal=",", segments=3),
    "no-x.lvm": labview(row="|{1}|{2}|{3}"),
    "many-x.txt": labview(
        header="X_Value|amps|X_Value|bar|X_Value|state|Comment", row="{0}|{1}|{0}|{2}|{0}|{3}"
    ),
    "wrapped.json": json.dumps({"unit": "fan", "tags": ["a"], "rows": FRAME.to_dict("records")}, indent=2),
    "deep.json": json.dumps({"result": {"page": 1, "items": FRAME.to_dict("records")}}),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    **{f"{orient}.json": FRAME.to_json(orient=orient) for orient in ("split", "table", "columns", "index")},
    "commas.jsonl": "// fan\n" + FRAME.to_json(orient="records", lines=True).replace("\n", ",\n"),
    "minus.csv": FRAME.to_csv(index=False).replace("-", "\u2212"),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_read_as_the_plain_table(run, name):
    assert is_read_as_plain(run, name, FORMS[name])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.arff", arff("{},{},{},7".format), "line 9 is not a row of the 3 declared attributes"),
        ("a.arff", arff("{{0 {}, 1 {}, 3 {}}}".format), "line 9 is not a row"),
        ("a.csv", FORMS["influx.csv"] + "\n,error,reference\n,out of memory,7\n", "the query failed"),
        ("a.csv", FORMS["influx.csv"] + ",,1,2.5\n", "has 4 fields"),
        (
            "a.csv",
            FORMS["influx-fields.csv"] + FORMS["influx-fields.csv"].replace(".", ".1"),
            "two values at",
        ),
        ("a.lvm", labview() + "0.6\t1\n", "has 2 fields where 4"),
        ("a.lvm", labview(header="X_Value|amps|amps|state|Comment"), "named 'amps'"),
        ("a.json", json.dumps({"a": [{"x": 1}], "b": [{"x": 2}]}), "rows under each of ['a', 'b']"),
        ("a.json", "[[1, 2], [3, 4]]", "row 1 has no names"),
        ("a.json", FRAME.set_index(STAMPS).to_json(), "named by their times"),
        ("a.json", FORMS["wrapped.json"][:-20], "nor a whole JSON array or object"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_named(run, name, text, cause):
    status, out, err = run(name, text)
    assert (status, out) == (1, "") and cause in err


def test_a_folder_of_parquet_files_is_one_table(run):
    Path("kind=raw/parts/_temporary").mkdir(parents=True)
    for i in range(12):
        FRAME[5 * i : 5 * i + 5].to_parquet(f"kind=raw/parts/part-{i}.parquet", index=False)
    FRAME.to_parquet("kind=raw/parts/_temporary/part-0.parquet")
    Path("kind=raw/parts/_SUCCESS").touch()
    assert is_read_as_plain(run, "kind=raw/parts")
    TIMED.to_parquet("kind=raw/parted", partition_cols=["state"], index=False)
    assert is_read_as_plain(run, "kind=raw/parted")
    Path("kind=raw/parts/_delta_log").mkdir()
    assert "Delta table" in run("kind=raw/parts")[2]
    assert "no .parquet file" in run("kind=raw/parts/_delta_log")[2]


def test_libsvms_qid_is_no_feature_but_may_be_the_key(run):
    text = "".join(
        f"{y} qid:{i // 20 + 7} 1:{a} 2:{b} # doc\n" for i, ((a, b), y) in enumerate(zip(X, Y, strict=True))
    )
    assert json.loads(run("a.txt", text, "--target", "label", "--json")[1])["features"] == ["1", "2"]
    report = json.loads(run("a.txt", text, "--target", "label", "--key", "qid", "--shared", "--json")[1])
    assert [key["key"] for key in report["keys"]] == ["7", "8", "9"]
