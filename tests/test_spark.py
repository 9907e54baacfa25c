"""online_lvq.spark on a real Spark, on loopback."""

import contextlib
import os
import re
import shutil
import signal
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, blobs, machine, run_python, trained, wait_until

from online_lvq import GLVQClassifier, LMLVQClassifier, LVQDetector, SignalClassifier, from_bytes, warmup

sql = pytest.importorskip("pyspark.sql", reason="PySpark, the extra 'spark', is not installed")
from online_lvq.spark import classify, load_model  # noqa: E402

HAS_JAVA = shutil.which("java") or os.environ.get("JAVA_HOME")
pytestmark = [pytest.mark.spark, pytest.mark.skipif(not HAS_JAVA, reason="Spark needs Java 17")]

PROVIDER = "spark.sql.streaming.stateStore.providerClass"
ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
SCHEMA = "sensor string, tick long, `a.b` double, c double, note string, state long"
COLUMNS = {"key": "sensor", "order": "tick", "label": "state"}
BIG = 2**60  # labels that a float cannot tell apart


@contextlib.contextmanager
def session(master):
    warmup()
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        PROVIDER: ROCKSDB,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "16",  # so that a key's rows come in pieces
    }
    spark = sql.SparkSession.builder.master(master).config(map=settings).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


@contextlib.contextmanager
def configured(spark, name, value):
    spark.conf.set(name, value)
    try:
        yield
    finally:
        spark.conf.unset(name)


def batch(number, size=200):
    X, y = blobs(size, 2, spread=1.0, seed=number)
    ticks = np.arange(size) + number * size
    frame = pd.DataFrame(
        {"sensor": [f"s{t % 4}" for t in ticks], "tick": ticks, "a.b": X[:, 0], "c": X[:, 1]}
    )
    frame["c"] = frame["c"].where(ticks % 11 > 0)
    return frame.assign(note="text", state=pd.Series(y + BIG, dtype="Int64").where(ticks % 5 > 0))


def deliver(folder, number):
    (folder / "in").mkdir(exist_ok=True)
    batch(number).sample(frac=1, random_state=0).to_parquet(folder / "pending", index=False)
    (folder / "pending").rename(folder / "in" / f"{number}.parquet")


def in_process(template, numbers):
    models, answers = {}, []
    for row in pd.concat(map(batch, numbers)).to_dict("records"):
        model = models.setdefault(row["sensor"], template.clone(include_attributes=True))
        x = {"a.b": row["a.b"], "c": row["c"]}
        confidence = max(model.predict_proba_one(x).values(), default=None)
        answers.append((row["sensor"], row["tick"], model.predict_one(x), confidence))
        if row["state"] is not None:
            model.learn_one(x, row["state"])
    return answers, models


def start(spark, folder, **options):
    readings = spark.readStream.schema(SCHEMA).parquet(str(folder / "in"))
    writer = classify(readings, GLVQClassifier(), **COLUMNS, **options).writeStream.format("parquet")
    return writer.start(str(folder / "out"), checkpointLocation=str(folder / "checkpoint"))


def rows(frame):
    return [tuple(row) for row in frame.orderBy("tick").collect()]


class TestLocal:
    @pytest.fixture(scope="class")
    @staticmethod
    def spark():
        with session("local[2]") as spark:
            yield spark

    def test_a_backfill_from_a_trained_template(self, spark, tmp_path):
        template = trained(LMLVQClassifier(), [({"c": 0.0}, BIG), ({"c": 1.0}, BIG + 1)])
        deliver(tmp_path, 0)
        answers = classify(spark.read.parquet(str(tmp_path / "in")), template, **COLUMNS)
        assert answers.columns == ["sensor", "tick", "prediction", "confidence"]
        assert rows(answers) == in_process(template, [0])[0]

    @pytest.mark.parametrize(
        ("kind", "labels"), [("string", ["", "é"]), ("boolean", [True, False]), ("double", [0.1, 1e20])]
    )
    def test_label_types(self, spark, kind, labels):
        data = [(0, i, float(i % 2), labels[i % 2]) for i in range(4)]
        frame = spark.createDataFrame(data, f"sensor int, tick int, a float, state {kind}")
        unlabelled = classify(
            frame.withColumn("state", sql.functions.lit(None).cast(kind)), GLVQClassifier(), **COLUMNS
        )
        assert [row[2:] for row in rows(unlabelled)] == [(None, None)] * 4
        assert [row[2] for row in rows(classify(frame, GLVQClassifier(), **COLUMNS))] == [
            None,
            labels[0],
            *labels,
        ]

    def test_a_stream_across_a_restart(self, spark, tmp_path):
        for numbers in ([0, 1], [2]):
            (tmp_path / "in").mkdir(exist_ok=True)
            query = start(spark, tmp_path)
            for number in numbers:
                deliver(tmp_path, number)
                query.processAllAvailable()
            query.stop()
        answers, models = in_process(GLVQClassifier(), range(3))
        assert rows(spark.read.parquet(str(tmp_path / "out"))) == answers
        assert load_model(spark, tmp_path / "checkpoint", "s1").to_bytes() == models["s1"].to_bytes()
        with pytest.raises(KeyError):
            load_model(spark, tmp_path / "checkpoint", "unknown")

    def test_state_in_format_1_carries_on(self, spark, tmp_path):
        # Spark's own files hold absolute paths, so the frozen state is planted here under its frozen names.
        frozen = (ROOT / "tests/formats/glvq-1.lvq").read_bytes()

        class Planter(sql.streaming.StatefulProcessor):
            def init(self, handle):
                self.state = handle.getValueState("model", "checkpoint binary")

            def handleInputRows(self, key, rows, timerValues):
                self.state.update((frozen,))
                return iter([])

        deliver(tmp_path, 0)
        readings = spark.readStream.schema(SCHEMA).parquet(str(tmp_path / "in"))
        keys = readings.selectExpr("sensor as key").groupBy("key")
        planted = keys.transformWithStateInPandas(Planter(), "key string", "Append", "None")
        answers = classify(readings, LMLVQClassifier(), **COLUMNS)
        for number, frame in enumerate([planted, answers], 1):
            query = frame.writeStream.format("noop").start(checkpointLocation=str(tmp_path / "checkpoint"))
            query.processAllAvailable()
            query.stop()
            deliver(tmp_path, number)
        expected = in_process(from_bytes(frozen), [1])[1]["s1"]
        assert load_model(spark, tmp_path / "checkpoint", "s1").to_bytes() == expected.to_bytes()

    def test_an_idle_key_expires(self, spark, tmp_path):
        deliver(tmp_path, 0)
        query = start(spark, tmp_path, expire_after=timedelta(seconds=1))
        wait_until(lambda: sum(p.numInputRows for p in query.recentProgress) == 200)
        time.sleep(2)
        deliver(tmp_path, 1)
        wait_until(lambda: sum(p.numInputRows for p in query.recentProgress) == 400)
        query.stop()
        answers = rows(spark.read.parquet(str(tmp_path / "out")))
        assert answers[200:] == in_process(GLVQClassifier(), [1])[0]

    def test_expiring_state_can_be_loaded_after_a_run_that_ends(self, spark, tmp_path):
        deliver(tmp_path, 0)
        readings = spark.readStream.schema(SCHEMA).parquet(str(tmp_path / "in"))
        answers = classify(readings, GLVQClassifier(), **COLUMNS, expire_after=timedelta(days=1))
        with configured(spark, "spark.sql.streaming.noDataMicroBatches.enabled", "false"):
            writer = answers.writeStream.format("noop").trigger(availableNow=True)
            assert writer.start(checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination(200)
        expected = in_process(GLVQClassifier(), [0])[1]["s1"]
        assert load_model(spark, tmp_path / "checkpoint", "s1").to_bytes() == expected.to_bytes()

    @pytest.mark.parametrize(("kind", "keys"), [("long", [BIG, BIG + 1, 0]), ("string", ["a", "b", "0"])])
    @pytest.mark.parametrize("streaming", [False, True])
    def test_null_keys_and_orders_are_answered_with_null(self, spark, tmp_path, kind, keys, streaming):
        good = [(key, BIG + i, 1.0, f"for {key}") for key in keys for i in range(2)]
        bad = [(None, BIG + 5, 1.0, "bad"), (keys[0], None, 1.0, "bad"), (None, None, 1.0, "bad")]
        frame = spark.createDataFrame(bad + good, f"sensor {kind}, tick long, a double, state string")
        if streaming:
            frame.write.parquet(str(tmp_path / "in"))
            frame = spark.readStream.schema(frame.schema).parquet(str(tmp_path / "in"))
        answers = classify(frame, GLVQClassifier(), **COLUMNS)
        if streaming:
            writer = answers.writeStream.format("parquet").trigger(availableNow=True)
            writer.start(str(tmp_path / "out"), checkpointLocation=str(tmp_path / "state")).awaitTermination()
            answers = spark.read.parquet(str(tmp_path / "out"))
        expected = [(key, tick, y if tick == BIG + 1 else None) for key, tick, _, y in good + bad]
        assert sorted((row[:3] for row in answers.collect()), key=repr) == sorted(expected, key=repr)

    def test_the_hour_that_repeats_keeps_its_order(self, spark):
        times = [datetime(2024, 10, 27, tzinfo=UTC) + timedelta(minutes=20 * i) for i in range(6)]
        data = [("s", t, 1.0 * i, i) for i, t in enumerate(times)]
        with configured(spark, "spark.sql.session.timeZone", "Europe/Berlin"):
            frame = spark.createDataFrame(data, "sensor string, tick timestamp, a double, state long")
            answers = classify(frame, GLVQClassifier.textbook(), **COLUMNS)
            found = rows(answers.selectExpr("unix_seconds(tick) as tick", "prediction"))
        assert found == [(t.timestamp(), i - 1 if i else None) for i, t in enumerate(times)]

    @pytest.mark.parametrize("is_streaming", [False, True])
    def test_a_detector_scores_each_key_by_its_time(self, spark, tmp_path, is_streaming):
        noise, ticks = np.random.default_rng(0).normal(size=(2, 600)), np.arange(600)
        frame = pd.DataFrame(
            {"sensor": ticks % 2, "flow": noise[0] - 20 * (ticks > 580), "c": noise[1], "mode": "load"}
        )
        frame["at"] = pd.to_datetime(1_700_000_000 + 300 * ticks, unit="s", utc=True)
        frame.loc[frame.index % 13 == 12, ["c", "mode"]] = None
        columns, folder = (
            {"key": "sensor", "order": "at", "features": ["flow", "c", "mode"]},
            str(tmp_path / "in"),
        )
        static, parts = spark.createDataFrame(frame), (frame[:250], frame[250:])
        if is_streaming:
            for part in parts:  # the second query resumes from the first one's state
                spark.createDataFrame(part).coalesce(1).write.mode("append").parquet(folder)
                answers = classify(
                    spark.readStream.schema(static.schema).parquet(folder), LVQDetector(), **columns
                )
                writer = answers.writeStream.option("checkpointLocation", str(tmp_path / "state"))
                writer.trigger(availableNow=True).start(str(tmp_path / "out")).awaitTermination()
            answers = spark.read.parquet(str(tmp_path / "out"))
            assert load_model(spark, tmp_path / "state", 1).ready
        else:
            answers = classify(static, LVQDetector(), **columns)
        found, detector = answers.where("sensor = 1").orderBy("at").collect(), LVQDetector()
        own = frame[frame.sensor == 1]
        scores = [*map(detector.observe_one, own[columns["features"]].to_dict("records"), own["at"])]
        assert answers.columns == ["sensor", "at", "score", "sentence"]
        assert [row.score for row in found] == [None] * 100 + scores[100:]
        assert found[-1].sentence.startswith("flow is -") and found[150].sentence is None

    def test_text_is_a_category(self, spark):
        data = [("s", i, ["7", "idle", None][i % 3], i % 3) for i in range(60)]
        frame = spark.createDataFrame(data, "sensor string, tick int, mode string, state int")
        answers = rows(classify(frame, GLVQClassifier(), **COLUMNS, features=["mode"]))
        assert [row[2] for row in answers[-3:-1]] == [0, 1]

    def test_a_signal_is_answered_window_by_window(self, spark):
        runs = [machine(i % 2, seed=i).assign(state=i % 2) for i in range(4)]
        frame = spark.createDataFrame(pd.concat(runs).assign(sensor="s", tick=range(2560)))
        answers = rows(classify(frame, SignalClassifier(GLVQClassifier(), window=64, hop=64), **COLUMNS))
        assert [row[1:3] for row in answers[1280:] if row[2] is not None] == [
            (tick, tick // 640 % 2) for tick in range(1343, 2560, 64)
        ]

    def test_the_code_in_the_docs_runs(self, spark, tmp_path):
        page, scope = (ROOT / "docs/spark.md").read_text(encoding="utf-8"), {"spark": spark}
        # The JVM keeps its own working folder, so the page's paths are made absolute.
        page = re.sub(r'"(readings|answers|checkpoint)"', lambda name: repr(str(tmp_path / name[1])), page)
        reading = '{"pump": "pump-7", "tick": 1, "celsius": 60.0, "state": "ok"}'
        (tmp_path / "readings").mkdir()
        (tmp_path / "readings/0.json").write_text(reading)
        for block in re.findall(r"```python\n(.*?)```", page, re.S):
            exec(block, scope)
        assert scope["model"].labels == ["ok"]

    @pytest.mark.parametrize(
        ("options", "error", "cure"),
        [
            ({"key": "senser"}, ValueError, "choose one of"),
            ({"order": "sensor"}, ValueError, "different"),
            (
                {"features": ["note"], "model": SignalClassifier(GLVQClassifier(), window=8)},
                TypeError,
                "is text",
            ),
            ({"features": ["state"]}, ValueError, "other than the label"),
            ({"features": "c"}, ValueError, "list"),
            ({"expire_after": 60}, ValueError, "timedelta"),
            ({"model": "glvq"}, TypeError, "GLVQClassifier"),
            ({"model": GLVQClassifier(classes=["ok"])}, TypeError, "cast the column"),
            ({"model": GLVQClassifier(initial_prototypes=[({"z": 1}, 1)])}, ValueError, "trained on"),
        ],
    )
    def test_mistakes_fail_when_the_query_is_built(self, spark, options, error, cure):
        with pytest.raises(error, match=cure):
            classify(spark.createDataFrame([], SCHEMA), **({"model": GLVQClassifier()} | COLUMNS | options))

    def test_a_stream_needs_rocksdb(self, spark, tmp_path):
        spark.conf.unset(PROVIDER)
        try:
            with pytest.raises(ValueError, match="RocksDBStateStoreProvider"):
                classify(spark.readStream.schema(SCHEMA).parquet(str(tmp_path)), GLVQClassifier(), **COLUMNS)
        finally:
            spark.conf.set(PROVIDER, ROCKSDB)


def executors_of(spark):
    """The executors that this session's own JVM has started."""
    jvm, found = spark.sparkContext._jvm.ProcessHandle.current(), []
    for child in jvm.children().toArray():
        with contextlib.suppress(OSError):
            if b"CoarseGrainedExecutorBackend" in Path(f"/proc/{child.pid()}/cmdline").read_bytes():
                found.append(child.pid())
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the executors through /proc")
def test_a_killed_executor_loses_and_repeats_nothing(tmp_path):
    deliver(tmp_path, 0)
    with session("local-cluster[2,1,1024]") as spark:
        query = start(spark, tmp_path)
        query.processAllAvailable()
        victim, tracker = executors_of(spark)[0], spark.sparkContext.statusTracker()
        deliver(tmp_path, 1)
        wait_until(lambda: tracker.getActiveStageIds() or (tmp_path / "checkpoint/commits/1").exists())
        os.kill(victim, signal.SIGKILL)
        query.processAllAvailable()
        deliver(tmp_path, 2)
        query.processAllAvailable()
        query.stop()
        assert victim not in executors_of(spark)
        assert rows(spark.read.parquet(str(tmp_path / "out"))) == in_process(GLVQClassifier(), range(3))[0]


def test_the_example(tmp_path):
    printed = run_python(ROOT / "examples/spark_folder.py", tmp_path).stdout
    assert float(printed.split("accuracy ")[1].split("%")[0]) > 90
    assert "pump-0 relies on" in printed
