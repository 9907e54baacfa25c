import csv
import gzip
import io
import json
import math
import xml.dom.minidom
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, machine, skewed, trained
from sklearn import metrics

from online_lvq import GLVQClassifier, LMLVQClassifier, load
from online_lvq.cli import main

X, Y = blobs(80, 3, spread=1.0)
FRAME = pd.DataFrame(X.round(3), columns=["temp", "flow rate", "größe"]).assign(state=Y)
FRAME.insert(0, "when", pd.date_range("2020-01-01", periods=len(Y), freq="h"))
FRAME.loc[5, "temp"] = np.nan
STREAM = [(row, row.pop("state")) for row in FRAME.drop(columns="when").to_dict("records")]
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command, after writing `content` to the file that it names. Returns its status and output."""
    monkeypatch.chdir(tmp_path)

    def run(content, *arguments):
        if content is not None:
            path = Path(arguments[1 if arguments[0] == "evaluate" else 2])
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(arguments), *capsys.readouterr()

    return run


def evaluate(run, content, *flags, name="log.csv"):
    status, out, err = run(
        content, "evaluate", name, "--target", "state", "--json", "--save", "m.lvq", *flags
    )
    assert status == 0, err
    return json.loads(out)


def test_skewed_classes_get_a_balanced_accuracy_and_a_hint(run):
    rows, labels = skewed(2000, 0.05)
    content = pd.DataFrame(rows).add_prefix("x").assign(state=labels).to_csv(index=False)
    predictions = [-1 if y is None else y for y in GLVQClassifier().predict_learn_many(rows, labels)]
    plain = evaluate(run, content)["balanced_accuracy"]
    assert plain == pytest.approx(metrics.recall_score(labels, predictions, labels=[0, 1], average="macro"))
    assert evaluate(run, content, "--set", "class_weight=balanced")["balanced_accuracy"] > plain + 0.08
    _, out, err = run(content, "evaluate", "log.csv", "--target", "state")
    assert "Balanced accuracy" in out and "--set class_weight=balanced" in err
    _, out, err = run(CLEAN, "evaluate", "log.csv", "--target", "state")
    assert "alanced" not in out + err


def with_cell(row, column, text):
    lines = [line.split(",") for line in CLEAN.splitlines()]
    lines[row][column] = text
    return "\n".join(map(",".join, lines))


@pytest.mark.parametrize("delay", [0, 7])
def test_the_scores_are_those_of_the_library(run, delay):
    model, predictions, surprises = GLVQClassifier(), [], []
    for i, (x, y) in enumerate(STREAM):
        predictions.append(-1 if model.predict_one(x) is None else model.predict_one(x))
        surprises.append(-math.log(max(model.predict_proba_one(x).get(y, 0), 1e-15)))
        if i >= delay:
            model.learn_one(*STREAM[i - delay])
    result = evaluate(run, CLEAN, "--delay", str(delay))
    assert (result["samples"], result["features"]) == (80, ["temp", "flow rate", "größe"])
    assert result["accuracy"] == np.mean(predictions == Y)
    assert result["macro_f1"] == pytest.approx(
        metrics.f1_score(Y, predictions, labels=[0, 1, 2], average="macro")
    )
    assert result["log_loss"] == pytest.approx(np.mean(surprises))
    assert result["others"]["last_label"]["accuracy"] == np.sum(Y[delay + 1 :] == Y[: -delay - 1]) / 80
    assert load("m.lvq").to_bytes() == trained(GLVQClassifier(), STREAM).to_bytes()


JSON_LINES = FRAME.to_json(orient="records", lines=True, date_format="iso")
NUMBERS = FRAME.drop(columns="when")
ARFF_HEADER = "% made up\n@RELATION 'a b'\n@attribute temp real\n@attribute 'flow rate' numeric\n"
ARFF_HEADER += "@attribute größe NUMERIC\n@attribute state {0, 1,2}\n"
SPARSE_ROWS = [
    ", ".join(f"{j} {v if v == v else '?'}" for j, v in enumerate([*x.values(), y]) if v) for x, y in STREAM
]
ROW_NAMES = HEADER + "\n" + "".join(f"{i},{line}\n" for i, line in enumerate(BODY.splitlines(), 1))
SAME_TABLE = {
    "bom-crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": CLEAN.replace(",", ";"),
    "decimal-commas.csv": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted-decimal-commas.csv": FRAME.to_csv(index=False, decimal=","),
    "tabs-and-decimal-commas.txt": FRAME.to_csv(index=False, sep="\t", decimal=",").encode("utf-16"),
    "utf-16.csv": CLEAN.encode("utf-16"),
    "unavailable.csv": FRAME.to_csv(index=False, na_rep="unavailable"),
    "sep.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "spaces.csv": CLEAN.replace(",", " , "),
    "titles.csv": "Pump log, hall 2\nExported by: nobody\n\n" + CLEAN,
    "padded-titles.csv": "Pump log,,,,\nSensor,42,,,\n,,,,\n" + CLEAN + ",,,,\n",
    "units.csv": f"{HEADER}\n,°C,l/s,mm,\n{BODY}",
    "note.csv": f"{HEADER}\n# calibrated in March\n{BODY}",
    "empty-rows.csv": CLEAN.replace("\n", "\n\n"),
    "trailing-delimiters.csv": CLEAN.replace("\n", ",,\n"),
    "quoted.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "quoted-then-spaces.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL, lineterminator="  \n"),
    "index.csv": FRAME.to_csv(),
    "row-names.txt": ROW_NAMES,
    "row-names-resaved.csv": ROW_NAMES.replace("state", "state,"),
    "question-marks.csv": FRAME.to_csv(index=False, na_rep="?"),
    "na.csv": FRAME.to_csv(index=False, na_rep="NA"),
    "float-labels.csv": FRAME.astype({"state": float}).to_csv(index=False),
    "us-dates.csv": FRAME.to_csv(index=False, date_format="%m/%d/%y %I:%M %p"),
    "unix-time.csv": FRAME.assign(when=np.arange(80) + 16e8)
    .rename(columns={"when": "timestamp"})
    .to_csv(index=False),
    "ctime.csv": FRAME.assign(when=[t.ctime() for t in FRAME["when"]]).to_csv(index=False),
    "seconds.csv": NUMBERS.assign(**{"Time (s)": np.arange(80) % 40 / 50}).to_csv(index=False),
    "counter.csv": NUMBERS.assign(n=range(80)).to_csv(index=False),
    "index.parquet": NUMBERS.set_index(np.random.default_rng(0).permutation(80)).to_parquet(),
    "logger.csv": CLEAN.replace("\n2020-01-02 00", f"\n# restarted, again\n{HEADER}\n2020-01-02 00"),
    "single-quotes.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL, quotechar="'"),
    "semicolon-ends.txt": CLEAN.replace("\n", ";\n"),
    "aligned.dat": NUMBERS.to_csv(index=False, sep=" ", na_rep="?")
    .replace(" -", "   -")
    .replace("\n", "\n  "),
    "dense.arff": f'{ARFF_HEADER}@attribute when date "yyyy-MM-dd HH:mm:ss"\n\n@DATA\n'
    + FRAME[[*NUMBERS, "when"]].to_csv(
        index=False, header=False, na_rep="?", date_format="'%Y-%m-%d %H:%M:%S'"
    ),
    "sparse.arff": f"{ARFF_HEADER}@data\n" + "".join(f"{{{row}}}\n" for row in SPARSE_ROWS),
    "array.json": FRAME.to_json(orient="records", date_format="iso", indent=1),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": JSON_LINES,
    "lines.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "a[1]*.parquet": FRAME.assign(when=FRAME["when"].dt.tz_localize("UTC")).to_parquet(),
    "table.parquet.gz": gzip.compress(FRAME.to_parquet()),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_the_same_table_saved_otherwise_needs_no_flag(run, name):
    evaluate(run, SAME_TABLE[name], name=name)
    assert load("m.lvq").to_bytes() == trained(GLVQClassifier(), STREAM).to_bytes()


@pytest.mark.parametrize(
    ("content", "cause", "flags"),
    [
        (with_cell(6, 1, "ERR"), "line 7, column 'temp'", ["--missing", "ERR"]),
        (CLEAN.encode("cp1252"), "not utf-8", ["--encoding", "cp1252"]),
        (CLEAN.replace(",", "~"), "is not among", ["--delimiter", "~"]),
    ],
    ids=["stray-word", "cp1252", "tildes"],
)
def test_a_doubtful_file_names_the_flag_that_helps(run, content, cause, flags):
    status, out, err = run(content, "evaluate", "log.csv", "--target", "state")
    assert (status, out) == (1, "")
    assert cause in err
    assert flags[0] in err
    evaluate(run, content, *flags)
    assert load("m.lvq").to_bytes() == trained(GLVQClassifier(), STREAM).to_bytes()


@pytest.mark.parametrize(
    ("content", "name", "flags", "cause"),
    [
        ("", "log.csv", [], "no rows"),
        (HEADER, "log.csv", [], "no rows"),
        (CLEAN + "2020-02-01,1.5\n", "log.csv", [], "line 82 has 2 fields"),
        (CLEAN + "Total,1,2,3,4\n", "log.csv", [], "line 82, column 'when'"),
        (with_cell(9, 2, '"1'), "log.csv", [], "line 10"),
        ("a,state\n1,x\n#DIV/0!,y\n2,x\n", "log.csv", [], "line 3, column 'a'"),
        (with_cell(9, 2, "1_0"), "log.csv", [], "'1_0' is not a number"),
        (CLEAN.replace("flow rate", "temp"), "log.csv", [], "named 'temp'"),
        (CLEAN.replace("state", "status"), "log.csv", [], "'status'"),
        (CLEAN, "log.csv", ["--set", "speed=9"], "--set speed"),
        (
            CLEAN,
            "log.csv",
            ["--set", "max_classes=2"],
            f"line {np.unique(Y, return_index=True)[1].max() + 2}:",
        ),
        (CLEAN, "log.csv", ["--save", "absent/m.lvq"], "--save"),
        (CLEAN, "log.csv", ["--save", "log.csv"], "overwrite"),
        (CLEAN, "log.csv", ["--plot", "chart.doc"], "--plot"),
        (gzip.compress(CLEAN.encode())[:-50], "log.csv.gz", [], "gzip"),
        (JSON_LINES + "{oops\n", "log.jsonl", [], "line 81"),
        ('{"a": [1], "state": 1}', "log.jsonl", [], "--ignore a"),
        ("a;state\n950;x\n1.203;y\n", "log.csv", [], "thousands marks"),
        (f"{ARFF_HEADER}@data\n1,2,3,0\n1,2\n", "log.arff", [], "line 9 is not a row"),
        ('[{"a": 1, "state": 1},', "log.json", [], "JSON array"),
        (
            ",".join(map(str, ["state", *(f"c{j}" for j in range(11_000))])) + "\n1" + ",1.5" * 11_000,
            "wide.csv",
            [],
            "max_features",
        ),
        (CLEAN, "log.csv", ["--hop", "4"], "--window"),
        (CLEAN, "log.csv", ["--window", "64"], "lower --window"),
        (CLEAN, "log.parquet", [], "Parquet"),
        (CLEAN, "log.xlsx", [], "CSV"),
        (None, "absent.csv", [], "absent.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_a_bad_run_says_why(run, content, name, flags, cause):
    status, out, err = run(content, "evaluate", name, "--target", "state", *flags)
    assert (status, out) == (1, "")
    assert cause in err.splitlines()[-1]


def test_no_header_and_positions(run):
    status, out, err = run(BODY, "evaluate", "log.data", "--target", "-1", "--drop", "2", "--json")
    assert (status, json.loads(out)["samples"], json.loads(out)["features"]) == (
        0,
        80,
        ["column3", "column4"],
    )
    assert "took 'column1' for the time" in err


def test_a_row_without_a_label_is_not_learned(run):
    result = evaluate(run, with_cell(3, 4, "?"))
    assert (result["samples"], result["unlabelled"]) == (79, 1)
    assert load("m.lvq").to_bytes() == trained(GLVQClassifier(), STREAM[:2] + STREAM[3:]).to_bytes()


def test_settings_comparison_and_plot(run):
    flags = ["--classifier", "lmlvq", "--textbook", "--set", "C=2", "--set", "relevance=matrix", "--compare"]
    assert "ARFClassifier" in evaluate(run, CLEAN, *flags, "--plot", "run.png")["others"]
    assert (
        load("m.lvq").to_bytes()
        == trained(LMLVQClassifier.textbook(C=2, relevance="matrix"), STREAM).to_bytes()
    )
    assert Path("run.png").read_bytes().startswith(b"\x89PNG")


def test_text_columns_from_evaluate_to_predict(run):
    labels = np.array(["=1+1", "ok\x1b[2J", "None"])[Y]
    text = pd.DataFrame({"mode": np.array(["off", "low", "high"])[Y], "code": Y % 2, "state": labels}).to_csv(
        index=False
    )
    result = evaluate(run, text, "--categorical", "code")
    assert (result["features"], result["samples"]) == (["mode", "code"], 80)
    assert set(load("m.lvq").relevances) == {"mode", "code"}
    printed = list(csv.DictReader(io.StringIO(run(None, "predict", "m.lvq", "log.csv")[1])))
    assert [row["prediction"] for row in printed] == np.array(["'=1+1", r"ok\x1b[2J", "None"])[Y].tolist()
    lines = run(None, "predict", "m.lvq", "log.csv", "--json")[1].splitlines()
    assert [json.loads(line)["prediction"] for line in lines] == labels.tolist()


def test_predict_checks_the_columns(run):
    model = trained(GLVQClassifier(), STREAM)
    model.save("m.lvq")
    status, out, err = run(
        FRAME[["temp", "größe"]].to_csv(index=False), "predict", "m.lvq", "new.csv", "--json"
    )
    expected = [model.predict_one(x | {"flow rate": None}) for x, _ in STREAM]
    assert [json.loads(line)["prediction"] for line in out.splitlines()] == expected
    assert "lacks ['flow rate']" in err
    status, out, err = run("p,q\n1,2\n", "predict", "m.lvq", "new.csv")
    assert (status, out) == (1, "")
    assert "none of the model's features" in err


def test_inspect(run):
    model = trained(GLVQClassifier(), STREAM)
    model.save("m.lvq")
    assert "80 samples learned" in run(None, "inspect", "m.lvq")[1]
    description = json.loads(run(None, "inspect", "m.lvq", "--json")[1])
    assert description["relevances"] == model.relevances
    assert [(p["x"], p["label"]) for p in description["prototypes"]] == model.prototypes
    Path("m.lvq").write_text("junk")
    assert "not an online_lvq checkpoint" in run(None, "inspect", "m.lvq")[2]


def predictions(run, content, name="new.csv"):
    status, out, err = run(content, "predict", "m.lvq", name, "--json")
    assert status == 0, err
    return [json.loads(line)["prediction"] for line in out.splitlines()]


def test_libsvm_leaves_out_zeros(run):
    text = "+1 1:0.5 3:2 # a remark\n-1 2:1.5\n-1\n" * 10
    assert (
        json.loads(run(text, "evaluate", "log.txt", "--target", "1", "--json", "--save", "m.lvq")[1])[
            "samples"
        ]
        == 30
    )
    assert load("m.lvq").prototypes[1] == ({"1": 0.0, "2": pytest.approx(1.5, abs=0.8), "3": 0.0}, -1)
    assert predictions(run, "0 2:1.4\n0 1:0.5 3:2\n", "new.libsvm") == [-1, 1]


def test_nested_json_gets_dotted_names(run):
    lines = "".join(json.dumps({"pump": {"in": x}, "state": y}) + "\n" for x, y in STREAM)
    assert evaluate(run, lines, name="log.jsonl")["features"][0] == "pump.in.temp"


def test_a_clock_can_be_kept(run):
    assert "n" in evaluate(run, SAME_TABLE["counter.csv"], "--keep", "n")["features"]


def test_marks_spaces_and_twins_among_labels(run):
    text = "a,state\n" + "".join(
        f"{i % 7},{y}\n" for i, y in enumerate(["ok ", " ok", "NA", "OK", "none"] * 4)
    )
    _, out, err = run(text, "evaluate", "log.csv", "--target", "state", "--json")
    assert (json.loads(out)["classes"], json.loads(out)["unlabelled"]) == (["ok", "OK", "none"], 4)
    assert "'ok' and 'OK' look alike" in err
    assert (
        "separate categories" in run("a,state\nx y,1\nx\xa0y,2\n", "evaluate", "log.csv", "--target", "2")[2]
    )
    assert "NA" in evaluate(run, text, "--keep", "state")["classes"]


@pytest.mark.parametrize(
    "text", ["cool,calm,ok\nhot,rough,fault\n" * 15, "0,1,state\n" + "1.5,2,ok\n7.5,9,fault\n" * 15]
)
def test_predict_reads_the_file_that_the_model_was_trained_on(run, text):
    target = "state" if "state" in text else "-1"
    assert (
        json.loads(run(text, "evaluate", "log.csv", "--target", target, "--json", "--save", "m.lvq")[1])[
            "samples"
        ]
        == 30
    )
    assert predictions(run, text) == ["ok", "fault"] * 15


def test_predict_lines_up_a_file_without_a_header(run):
    table = NUMBERS[["state", "flow rate", "größe", "temp"]]
    run(
        table.to_csv(index=False, header=False),
        "evaluate",
        "log.csv",
        "--target",
        "1",
        "--drop",
        "4",
        "--save",
        "m.lvq",
    )
    whole, *others = (
        predictions(run, table.iloc[:, part].to_csv(index=False, header=False)) for part in np.s_[:, 1:, 1:3]
    )
    assert others == [whole, whole]
    assert np.mean(whole == Y) > 0.8
    assert "to line up" in run("1,2,3,4,5\n", "predict", "m.lvq", "new.csv")[2]


def test_a_model_with_one_hot_columns_still_predicts(run):
    trained(GLVQClassifier(absent="zero"), [({"mode=off": 1.0}, "p"), ({"mode=7": 1.0}, "q")] * 5).save(
        "m.lvq"
    )
    assert predictions(run, "mode,a\n7,1\noff,1\n") == ["q", "p"]


def test_labels_in_runs_get_an_honest_verdict(run):
    rows = pd.DataFrame({"noise": np.random.default_rng(0).random(3000), "state": np.arange(3000) // 1000})
    _, out, err = run(
        rows.to_csv(index=False), "evaluate", "log.csv", "--target", "state", "--json", "--save", "m.lvq"
    )
    report = json.loads(out)
    assert report["kept"] == pytest.approx(
        np.mean(load("m.lvq").predict_many(rows) == rows["state"]), abs=0.03
    )
    assert report["kept"] < report["accuracy"] - 0.2
    assert np.mean([each["recall"] for each in report["recall"]]) == pytest.approx(report["accuracy"])
    assert "--delay" in err


@pytest.mark.parametrize("delay", [0, 9000])
def test_a_long_file_is_learned_like_one_batch(run, delay):
    rows, labels = blobs(20_000, 2, spread=1.0)
    table = pd.DataFrame(rows.round(4), columns=["a", "b"])
    result = evaluate(run, table.assign(state=labels).to_csv(index=False), "--delay", str(delay))
    (model := GLVQClassifier()).learn_many(table, labels)
    assert load("m.lvq").to_bytes() == model.to_bytes()
    assert (
        result["others"]["last_label"]["accuracy"]
        == np.sum(labels[delay + 1 :] == labels[: -delay - 1]) / 20_000
    )


@pytest.mark.parametrize(("delay", "wrong_runs"), [(0, 2), (1300, 4)])
def test_a_signal_is_scored_before_each_runs_label(run, delay, wrong_runs):
    text = pd.concat(machine(i % 2, seed=i).assign(state=i % 2) for i in range(8)).to_csv(index=False)
    result = evaluate(
        run, text, "--window", "64", "--hop", "64", "--delay", str(delay), "--plot", "run.png", "--compare"
    )
    assert (result["windows"], result["kept"]) == (80, 1.0)
    assert result["accuracy"] == pytest.approx(1 - wrong_runs / 8, abs=0.03)
    assert predictions(run, machine(1, seed=9).to_csv(index=False)) == [1] * 10
    assert "SignalClassifier: 80 samples" in run(None, "inspect", "m.lvq")[1]


def test_text_stays_text_in_the_picture(run):
    labels = np.array(["_hidden", "bell\x07", "<b>$\\frac$"])[Y]
    evaluate(run, NUMBERS.assign(state=labels).to_csv(index=False), "--plot", "run.svg")
    assert "_hidden" in xml.dom.minidom.parse("run.svg").toxml()


@pytest.mark.parametrize("oddity", ["", "\n", ",,\n", "a,b,state\n", "# 1,2,3\n", '"1.5",2,"x\ny"\n'])
def test_far_down_a_file_rows_are_read_and_numbered_alike(run, oddity):
    rows = "".join(f"{i % 7},{i % 3},{i % 2}\r\n" for i in range(6000))
    text = f"a,b,state\n{rows}{oddity}{rows}"
    assert evaluate(run, text)["samples"] == 12_000 + ("x" in oddity)
    for good in (text, f"a,b,state\n{rows}"):
        for bad in ("1,oops,1\n", "1,1_0,1\n", "1,2\n3,4,5,6\n"):
            last = f"line {len(good.splitlines()) + 1}"
            assert last in run(good + bad, "evaluate", "log.csv", "--target", "state")[2]


@pytest.mark.parametrize("label", ["=A1", "+A1", "-A1", "@A1", " =A1"])
def test_no_label_starts_a_formula(run, label):
    trained(GLVQClassifier(), [({"a": 1.0}, label)]).save("m.lvq")
    assert f",'{label}," in run("a\n1\n", "predict", "m.lvq", "new.csv")[1]


def many_devices(order):
    """Eight devices. The last has readings but no label."""
    X, y = blobs(480, 3, seed=3)
    frame = pd.DataFrame(X.round(3), columns=list("abc")).assign(
        device=[f"1.{i % 8}0" for i in range(480)], state=y
    )
    frame["state"] = frame.state.astype(str).where(frame.device != "1.70", "")
    return frame.sort_values("device", kind="stable") if order == "sorted" else frame


def report_of(run, frame, *flags):
    arguments = "evaluate", "log.csv", "--target", "state", "--key", "device", "--json", *flags
    status, out, err = run(frame.to_csv(index=False), *arguments)
    assert status == 0, err
    return json.loads(out)


@pytest.mark.parametrize("order", ["sorted", "mixed"])
@pytest.mark.parametrize("delay", ["0", "5"])
def test_each_key_scores_as_its_rows_would_alone(run, order, delay):
    frame = many_devices(order)
    report = report_of(run, frame, "--delay", delay)
    alone = frame[frame.device == "1.10"].drop(columns="device").to_csv(index=False)
    alone = json.loads(run(alone, "evaluate", "log.csv", "--target", "state", "--json", "--delay", delay)[1])
    assert report["keys"][1] == {"key": "1.10", "samples": 60, "accuracy": alone["accuracy"], "withheld": 0.0}
    assert report["keys"][7] == {"key": "1.70", "samples": 0, "accuracy": None, "withheld": None}
    assert (report["features"], report["samples"], report["withheld"]) == (["a", "b", "c"], 420, 0.0)


@pytest.mark.parametrize("order", ["sorted", "mixed"])
def test_the_withheld_score_is_that_of_a_device_never_taught(run, order):
    frame = many_devices(order)
    frame.loc[frame.device == "1.00", "state"] = "its own"
    report = report_of(run, frame, "--shared", "--save", "m.lvq")
    first, *others, _ = report["keys"]
    assert first["withheld"] == 0.0
    assert min(key["withheld"] for key in others) > 0.8
    assert set(load("m.lvq").labels) == {0, 1, 2, "its own"}
    printed = run(None, "evaluate", "log.csv", "--target", "state", "--key", "device", "--shared")[1]
    assert f"never saw gets {report['withheld']:.2%}" in printed


@pytest.mark.parametrize("shared", [[], ["--shared"]])
def test_the_signals_of_many_devices_may_be_interleaved(run, shared):
    runs = [machine(i % 2, 200, i).assign(state=i % 2, device=i // 4) for i in range(16)]
    devices = [pd.concat(runs[i : i + 4], ignore_index=True) for i in range(0, 16, 4)]
    report = report_of(run, pd.concat(devices).sort_index(kind="stable"), "--window", "64", *shared)
    assert report["withheld"] > 0.95 if shared else report["withheld"] == 0
    if not shared:
        alone = evaluate(run, devices[1].drop(columns="device").to_csv(index=False), "--window", "64")
        assert (report["keys"][1]["samples"], report["keys"][1]["accuracy"]) == (
            alone["windows"],
            alone["accuracy"],
        )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--shared"], "needs --key"),
        (["--key", "state"], "different columns"),
        (["--key", "unit"], "--key 'unit' is not among"),
        (["--key", "device", "--save", "m.lvq"], "only if --shared"),
        (["--key", "device"], "line 3 has no 'device'"),
    ],
)
def test_a_wrong_use_of_key_is_named(run, flags, cause):
    status, _, err = run(
        "device,a,state\np,1.5,0\n,2.5,1\n", "evaluate", "log.csv", "--target", "state", *flags
    )
    assert (status, cause in err) == (1, True), err
