"""One model for each key of a Spark DataFrame, streaming or static."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from online_lvq._extras import require
from online_lvq._inputs.frames import read_targets
from online_lvq._kernels.model import NOBODY
from online_lvq._model.storable import engine_of, storable_engine, with_nominal
from online_lvq._spark_checks import check_columns, check_labels, choose_features
from online_lvq._storage import archive
from online_lvq.checkpoint import from_bytes

__all__ = ["classify", "load_model"]

_functions = require("pyspark.sql.functions", "spark")
_types = require("pyspark.sql.types", "spark")
_streaming = require("pyspark.sql.streaming", "spark")
_pandas = require("pandas", "spark")

_PROVIDER_SETTING = "spark.sql.streaming.stateStore.providerClass"
_ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
# These names are part of every stored Spark checkpoint.
_STATE_NAME, _STATE_FIELD, _KEY = "model", "checkpoint", "key"


def classify(
    readings: Any,
    model: Any,
    *,
    key: str,
    order: str,
    label: str,
    features: Sequence[str] | None = None,
    expire_after: timedelta | None = None,
) -> Any:
    """Predict every row with its key's model, then learn from it if it has a label.

    Returns a DataFrame of the columns `key` and `order`, `prediction` and `confidence`. The last two are null
    until the key's model knows a class. A row with a null key or order is not learned, and gets nulls
    too. A `SignalClassifier` answers the rows that complete a window.

    Parameters
    ----------
    readings
        A streaming or static DataFrame.
    model
        Each new key starts from a copy of this model, trained or not.
    key
        The column that names the sensor.
    order
        The column by which a key's rows are sorted within a micro-batch. A row that arrives in a later batch
        is handled then, however early its order.
    label
        The column of labels, null where there is none.
    features
        Numeric, boolean or text columns, in which null is missing. Text is a category. By default, all the
        other numeric columns, and any text column that the model already has as a feature.
    expire_after
        Forget a key that has had no rows for this long, by the clock. By default, never.
    """
    engine = storable_engine(model)
    kinds, known = check_columns(readings, key, order, label), engine.summary().features
    features = choose_features(kinds, features, [key, order, label], [*known, *engine.nominal_names()])
    text = [name for name in features if isinstance(kinds[name], _types.StringType)]
    step = _Step(archive.pack(engine_of(with_nominal(model, text) if text else model).template()), features)
    check_labels(label, kinds[label], model)
    if known and set(known).isdisjoint(features):
        raise ValueError(f"the model was trained on {known}, but the feature columns are {features}")
    if expire_after is not None and not (isinstance(expire_after, timedelta) and expire_after > timedelta(0)):
        raise ValueError(f"expire_after must be a positive datetime.timedelta, not {expire_after!r}")
    # pandas turns whole numbers among nulls into floats, and times into local ones. So a null travels as
    # a flag, and a timestamp as a count.
    timed = isinstance(kinds[order], _types.TimestampType)
    position = _functions.unix_micros(_column(order)) if timed else _column(order)
    position_kind = _types.LongType() if timed else kinds[order]
    groups = readings.select(
        *_without_nulls(_column(key), kinds[key], _KEY),
        *_without_nulls(position, position_kind, "order"),
        *_without_nulls(_column(label), kinds[label], "label"),
        *(
            _column(n).cast("string" if n in text else "double").alias(f"x{j}")
            for j, n in enumerate(features)
        ),
    ).groupBy(_KEY)
    schema = _types.StructType().add(_KEY, kinds[key]).add("has_key", "boolean")
    schema = schema.add("order", position_kind).add("has_order", "boolean")
    schema = schema.add("prediction", kinds[label]).add("confidence", "double")
    if readings.isStreaming:
        if not readings.sparkSession.conf.get(_PROVIDER_SETTING).endswith("RocksDBStateStoreProvider"):
            raise ValueError(f"streaming needs RocksDB: spark.conf.set({_PROVIDER_SETTING!r}, {_ROCKSDB!r})")
        time_mode = "None" if expire_after is None else "ProcessingTime"
        answers = groups.transformWithStateInPandas(
            _Processor(step, expire_after), schema, "Append", time_mode
        )
    else:
        answers = groups.applyInPandas(lambda frame: step.run(from_bytes(step.template), frame), schema)
    owner, position = (_functions.when(answers[f"has_{name}"], answers[name]) for name in (_KEY, "order"))
    answers = answers.select(
        owner, _functions.timestamp_micros(position) if timed else position, "prediction", "confidence"
    )
    return answers.toDF(key, order, "prediction", "confidence")


def load_model(spark: Any, checkpoint: str | os.PathLike[str], key: Any) -> Any:
    """One key's model, as of the last finished batch in the `checkpointLocation` of a `classify` query."""
    state = spark.read.format("statestore").option("stateVarName", _STATE_NAME).load(os.fspath(checkpoint))
    expiring = _STATE_FIELD not in state.schema["value"].dataType.names  # then it lies beside its expiry time
    value = state["value"]["value"] if expiring else state["value"]
    found = state.where(state["key"][_KEY].eqNullSafe(key)).select(value[_STATE_FIELD]).collect()
    if not found:
        raise KeyError(key)
    return from_bytes(bytes(found[0][0]))


@dataclass(frozen=True)
class _Step:
    """Test then train on the rows that one key has in one batch."""

    template: bytes
    features: list[str]

    def run(self, model: Any, frame: Any) -> Any:
        order = frame["order"]
        if not (order.is_monotonic_increasing and order.is_unique):
            # Ties are broken by content, so that a retried batch gives the same answers.
            frame = frame.sort_values("order" if order.is_unique else list(frame.columns[1:]))
        usable = (frame["has_key"] & frame["has_order"]).to_numpy()
        chosen = frame if usable.all() else frame[usable]
        engine = engine_of(model)
        rows = engine.columns(
            {n: chosen[f"x{j}"].to_numpy() for j, n in enumerate(self.features)}, len(chosen)
        )
        labels = chosen["label"].astype(object).where(chosen["has_label"])
        predictions, confidences = np.full(len(frame), NOBODY), np.zeros(len(frame))
        targets = read_targets(labels, len(chosen), allow_missing=True)
        predictions[usable], confidences[usable] = engine.test_then_train(rows, targets)[:2]
        answers = {name: frame[name].array for name in (_KEY, "has_key", "order", "has_order")}
        answers["prediction"] = _pandas.array(model.labels or [None]).take(predictions, allow_fill=True)
        answers["confidence"] = np.where(predictions == NOBODY, np.nan, confidences)
        return _pandas.DataFrame(answers, copy=False)


class _Processor(_streaming.StatefulProcessor):  # type: ignore[name-defined]
    def __init__(self, step: _Step, expire_after: timedelta | None) -> None:
        self.step = step
        self.lifetime = None if expire_after is None else max(1, expire_after // timedelta(milliseconds=1))

    def init(self, handle: Any) -> None:
        self.state = handle.getValueState(
            _STATE_NAME, _types.StructType().add(_STATE_FIELD, "binary"), self.lifetime
        )

    def handleInputRows(self, key: Any, rows: Iterator[Any], timerValues: Any) -> Iterator[Any]:
        stored = self.state.get()
        model = from_bytes(self.step.template if stored is None else bytes(stored[0]))
        answers = self.step.run(model, _pandas.concat(rows, ignore_index=True))
        if (answers["has_key"] & answers["has_order"]).any():
            self.state.update((model.to_bytes(),))
        yield answers

    def close(self) -> None:
        """Nothing is held open."""


def _column(name: str) -> Any:
    return _functions.col("`" + name.replace("`", "``") + "`")


def _without_nulls(column: Any, kind: Any, name: str) -> list[Any]:
    """The column with a filler in place of null and NaN, and a column that says where it had a value."""
    present = column.isNotNull()
    if isinstance(kind, _types.DoubleType | _types.FloatType):
        present &= ~_functions.isnan(column)
    dated = isinstance(kind, _types.DateType | _types.TimestampType | _types.TimestampNTZType)
    filler = _functions.lit(
        "2000-01-01" if dated else "0" if isinstance(kind, _types.BinaryType) else 0
    ).cast(kind)
    return [_functions.when(~present, filler).otherwise(column).alias(name), present.alias(f"has_{name}")]
