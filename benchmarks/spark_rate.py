"""Rows a second through `classify`, beside Spark jobs that only pass the rows through."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd
from common import begin, blobs, print_table
from pyspark.sql import SparkSession
from pyspark.sql.streaming import StatefulProcessor

from online_lvq import GLVQClassifier
from online_lvq.spark import classify

ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
TURNS, BATCHES, FEATURES = 3, 5, list("abcdefgh")


class PassThrough(StatefulProcessor):
    """The same shuffle and the same trip through Python, with no model and no state."""

    def init(self, handle):
        pass

    def handleInputRows(self, key, rows, timerValues):
        for frame in rows:
            yield frame[["sensor", "tick"]].assign(prediction=frame["state"], confidence=1.0)


def pass_through(readings):
    schema = "sensor long, tick long, prediction long, confidence double"
    return readings.groupBy("sensor").transformWithStateInPandas(PassThrough(), schema, "Append", "None")


JOBS = {
    "classify": lambda readings: classify(
        readings, GLVQClassifier(), key="sensor", order="tick", label="state"
    ),
    "pass": pass_through,
    "copy": lambda readings: readings,
}


def rates(spark, folder, n_keys, rows_a_key):
    size = n_keys * rows_a_key
    frame = pd.DataFrame((data := blobs(size * BATCHES, 8))[0], columns=FEATURES)
    frame = frame.assign(state=data[1], tick=frame.index, sensor=frame.index % n_keys)
    (folder / "in").mkdir()
    for batch in range(BATCHES):
        frame[batch * size : (batch + 1) * size].to_parquet(folder / "in" / f"{batch}.parquet")
    schema, results = spark.read.parquet(str(folder / "in")).schema, {name: [] for name in JOBS}
    for turn, (name, job) in enumerate([*JOBS.items()] * TURNS):
        readings = spark.readStream.schema(schema).option("maxFilesPerTrigger", 1).parquet(str(folder / "in"))
        writer = job(readings).writeStream.format("noop").trigger(availableNow=True)
        query = writer.start(checkpointLocation=str(folder / str(turn)))
        query.awaitTermination()
        # The first batch starts the workers.
        results[name] += [progress.processedRowsPerSecond for progress in query.recentProgress[1:]]
    return {name: median(batches) for name, batches in results.items()}


if __name__ == "__main__":
    begin()
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.sql.streaming.stateStore.providerClass": ROCKSDB,
        "spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled": "true",
        "spark.sql.shuffle.partitions": "2",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    rows = []
    for n_keys, rows_a_key in [(100, 1000), (1000, 1000), (1000, 10)]:
        with tempfile.TemporaryDirectory() as folder:
            rate = rates(spark, Path(folder), n_keys, rows_a_key)
        figures = [*(f"{value:,.0f}" for value in rate.values()), f"{rate['classify'] / rate['pass']:.2f}"]
        rows.append([f"{n_keys:,} x {rows_a_key:,}", *figures])
    print_table(
        ["Keys x rows a batch", "`classify`", "Pass-through", "Plain copy", "`classify` ÷ pass-through"], rows
    )
    spark.stop()
