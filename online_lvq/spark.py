"""One model for each key of a Spark DataFrame, streaming or static."""

import abc
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from online_lvq._extras import require
from online_lvq._inputs.frames import read_targets
from online_lvq._inputs.times import MICROSECONDS, NUMBER
from online_lvq._kernels.model import NOBODY
from online_lvq._model.storable import engine_of, storable_engine, with_nominal
from online_lvq._signals.clock import date_unit
from online_lvq._spark_checks import check_columns, check_labels, choose_features
from online_lvq._storage import archive
from online_lvq.checkpoint import from_bytes
from online_lvq.detector import LVQDetector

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
    label: str | None = None,
    features: Sequence[str] | None = None,
    expire_after: timedelta | None = None,
) -> Any:
    """Predict every row with its key's model, then learn from it if it has a label.

    Returns a DataFrame of the columns `key` and `order`, `prediction` and `confidence`. The last two are null
    until the key's model knows a class. A row with a null key or order is not learned, and gets nulls
    too. A `SignalClassifier` answers the rows that complete a window.

    An `LVQDetector` observes every row instead. Its columns are `score`, which is null until it is ready, and
    for an alarm `sentence`. An `order` of timestamps, or of numbers that are dates, is its `t`.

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
        The column of labels, null where there is none. A detector needs none, and reads none.
    features
        Numeric, boolean or text columns, in which null is missing. Text is a category. By default, all the
        other numeric columns, and any text column that the model already has as a feature.
    expire_after
        Forget a key that has had no rows for this long, by the clock. By default, never.
    """
    is_detector = isinstance(model, LVQDetector)
    if is_detector:
        known = engine_of(model).features
        nominal = model.nominal_attributes or []
    else:
        engine = storable_engine(model)
        known, nominal = engine.summary().features, engine.nominal_names()
    kinds = check_columns(readings, key, order, label, is_detector)
    features = choose_features(kinds, features, [key, order, label], [*known, *nominal])
    text = [name for name in features if isinstance(kinds[name], _types.StringType)]
    model = with_nominal(model, text) if text else model
    timed = isinstance(kinds[order], _types.TimestampType)
    step: _Step
    if is_detector or label is None:
        step, labels = _Watch(model.to_bytes(), features, timed), []
        results = {"score": _types.DoubleType(), "sentence": _types.StringType()}
    else:
        check_labels(label, kinds[label], model)
        step = _Classify(archive.pack(engine_of(model).template()), features)
        labels = _without_nulls(_column(label), kinds[label], "label")
        results = {"prediction": kinds[label], "confidence": _types.DoubleType()}
    if known and set(known).isdisjoint(features):
        raise ValueError(f"the model was trained on {known}, but the feature columns are {features}")
    if expire_after is not None and not (isinstance(expire_after, timedelta) and expire_after > timedelta(0)):
        raise ValueError(f"expire_after must be a positive datetime.timedelta, not {expire_after!r}")
    # pandas turns whole numbers among nulls into floats, and times into local ones. So a null travels as
    # a flag, and a timestamp as a count.
    position = _functions.unix_micros(_column(order)) if timed else _column(order)
    position_kind = _types.LongType() if timed else kinds[order]
    groups = readings.select(
        *_without_nulls(_column(key), kinds[key], _KEY),
        *_without_nulls(position, position_kind, "order"),
        *labels,
        *(
            _column(n).cast("string" if n in text else "double").alias(f"x{j}")
            for j, n in enumerate(features)
        ),
    ).groupBy(_KEY)
    schema = _types.StructType().add(_KEY, kinds[key]).add("has_key", "boolean")
    schema = schema.add("order", position_kind).add("has_order", "boolean")
    for name, kind in results.items():
        schema = schema.add(name, kind)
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
    answers = answers.select(owner, _functions.timestamp_micros(position) if timed else position, *results)
    return answers.toDF(key, order, *results)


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
class _Step(abc.ABC):
    """What is done with the rows that one key has in one batch."""

    template: bytes
    features: list[str]

    def run(self, model: Any, frame: Any) -> Any:
        order = frame["order"]
        if not (order.is_monotonic_increasing and order.is_unique):
            # Ties are broken by content, so that a retried batch gives the same answers.
            frame = frame.sort_values("order" if order.is_unique else list(frame.columns[1:]))
        usable = (frame["has_key"] & frame["has_order"]).to_numpy()
        chosen = frame if usable.all() else frame[usable]
        answers = {name: frame[name].array for name in (_KEY, "has_key", "order", "has_order")}
        return _pandas.DataFrame(answers | self.answer(model, chosen, usable), copy=False)

    @abc.abstractmethod
    def answer(self, model: Any, chosen: Any, usable: Any) -> dict[str, Any]:
        """The columns of the result, for all rows. The `chosen` ones are those that are `usable`."""


class _Classify(_Step):
    def answer(self, model: Any, chosen: Any, usable: Any) -> dict[str, Any]:
        engine = engine_of(model)
        rows = engine.columns(
            {n: chosen[f"x{j}"].to_numpy() for j, n in enumerate(self.features)}, len(chosen)
        )
        labels = chosen["label"].astype(object).where(chosen["has_label"])
        predictions = np.full(len(usable), NOBODY)
        confidences = np.zeros(len(usable))
        targets = read_targets(labels, len(chosen), allow_missing=True)
        predictions[usable], confidences[usable] = engine.test_then_train(rows, targets)[:2]
        return {
            "prediction": _pandas.array(model.labels or [None]).take(predictions, allow_fill=True),
            "confidence": np.where(predictions == NOBODY, np.nan, confidences),
        }


@dataclass(frozen=True)
class _Watch(_Step):
    in_microseconds: bool

    def answer(self, model: Any, chosen: Any, usable: Any) -> dict[str, Any]:
        scores = np.full(len(usable), np.nan)
        sentences = np.full(len(usable), None)
        columns = [chosen[f"x{j}"].tolist() for j in range(len(self.features))]
        for row, order, *values in zip(
            np.flatnonzero(usable), chosen["order"].tolist(), *columns, strict=True
        ):
            x, is_ready = dict(zip(self.features, values, strict=True)), model.ready
            score = model.observe_one(x, self._time(order))
            scores[row] = score if is_ready else np.nan
            if score > 1:
                sentences[row] = next(iter(engine_of(model).findings(x, 1)[1].values())).sentence
        return {"score": scores, "sentence": sentences}

    def _time(self, order: Any) -> Any:
        if not isinstance(order, int | float):
            return order if isinstance(order, datetime) else None
        unit = MICROSECONDS if self.in_microseconds else date_unit(NUMBER, order)
        return unit and order / unit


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
