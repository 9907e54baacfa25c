"""One model for each pump, on a local Spark that watches a folder. Needs the extra `spark` and Java 17.

Usage: python spark_folder.py WORK_FOLDER. Run it again, and the models carry on from their checkpoint.
"""

import os
import sys
from pathlib import Path

import numpy as np

from online_lvq import GLVQClassifier
from online_lvq.spark import classify, load_model

from pyspark.sql import SparkSession  # isort: skip (without the extra, the line above says how to install it)

ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
SCHEMA = "pump string, tick long, celsius double, vibration double, state string"

folder = Path(sys.argv[1] if sys.argv[1:] else "spark-example").resolve()
(folder / "in").mkdir(parents=True, exist_ok=True)
number = len(list((folder / "in").iterdir()))
rng = np.random.default_rng(number)
with (folder / "in" / f"{number}.csv").open("w") as file:
    for tick in range(number * 3000, (number + 1) * 3000):
        state = "fault" if rng.random() < 0.2 else "ok"
        vibration = rng.normal(6 if state == "fault" else 2) + 3 * (tick % 3)
        print(f"pump-{tick % 3}", tick, rng.normal(60, 5), vibration, state, sep=",", file=file)

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
spark = (
    SparkSession.builder.master("local[2]")
    .config("spark.sql.streaming.stateStore.providerClass", ROCKSDB)
    .config("spark.sql.shuffle.partitions", 2)
    .config("spark.ui.enabled", False)
    .getOrCreate()
)
readings = spark.readStream.csv(str(folder / "in"), SCHEMA)
answers = classify(readings, GLVQClassifier(), key="pump", order="tick", label="state")
writer = answers.writeStream.format("parquet").trigger(availableNow=True)
writer.start(str(folder / "out"), checkpointLocation=str(folder / "checkpoint")).awaitTermination()

results = spark.read.parquet(str(folder / "out")).join(spark.read.csv(str(folder / "in"), SCHEMA), "tick")
print(f"accuracy {results.where('prediction = state').count() / results.count():.1%}")
print("pump-0 relies on", load_model(spark, folder / "checkpoint", "pump-0").relevances)
spark.stop()
