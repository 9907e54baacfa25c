"""One model for each key of a Spark DataFrame, streaming or static."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from online_lvq._extras import require
from online_lvq._inputs.frames import Rows, Targets, read_targets
from online_lvq._kernels.model import NOBODY
from online_lvq._model.storable import storable_part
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
    until the key's model knows a class.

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
        Numeric or boolean columns, in which null is missing. By default, all the other numeric columns.
    expire_after
        Forget a key that has had no rows for this long, by the clock. By default, never.
    """
    template = archive.pack(storable_part(model))
    kinds = _check_columns(readings, key, order, label)
    features = _choose_features(kinds, features, [key, order, label])
    step, filler = _Step(template, features), _label_filler(label, kinds[label], model)
    known = model.relevances.keys()
    if known and known.isdisjoint(features):
        raise ValueError(f"the model was trained on {list(known)}, but the feature columns are {features}")
    if expire_after is not None and not (isinstance(expire_after, timedelta) and expire_after > timedelta(0)):
        raise ValueError(f"expire_after must be a positive datetime.timedelta, not {expire_after!r}")
    # A missing label travels as a flag, because pandas turns whole numbers among nulls into floats.
    groups = readings.select(
        _column(key).alias(_KEY),
        _column(order).alias("order"),
        _functions.coalesce(_column(label), _functions.lit(filler).cast(kinds[label])).alias("label"),
        _column(label).isNotNull().alias("labelled"),
        *(_column(name).cast("double").alias(f"x{j}") for j, name in enumerate(features)),
    ).groupBy(_KEY)
    schema = _types.StructType().add(_KEY, kinds[key]).add("order", kinds[order])
    schema = schema.add("prediction", kinds[label]).add("confidence", "double")
    if readings.isStreaming:
        if not readings.sparkSession.conf.get(_PROVIDER_SETTING).endswith("RocksDBStateStoreProvider"):
            raise ValueError(f"streaming needs RocksDB: spark.conf.set({_PROVIDER_SETTING!r}, {_ROCKSDB!r})")
        time_mode = "None" if expire_after is None else "ProcessingTime"
        answers = groups.transformWithStateInPandas(
            _Processor(step, expire_after), schema, "Append", time_mode
        )
    else:
        answers = groups.applyInPandas(lambda frame: step.run(from_bytes(template), frame), schema)
    return answers.toDF(key, order, "prediction", "confidence")


def load_model(spark: Any, checkpoint: str | os.PathLike[str], key: Any) -> Any:
    """One key's model, as of the last finished batch in the `checkpointLocation` of a `classify` query."""
    state = spark.read.format("statestore").option("stateVarName", _STATE_NAME).load(os.fspath(checkpoint))
    found = state.where(state["key"][_KEY].eqNullSafe(key)).select(state["value"][_STATE_FIELD]).collect()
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
        columns = [frame[f"x{j}"].to_numpy(np.float64) for j in range(len(self.features))]
        rows = Rows.of(self.features, np.column_stack(columns))
        labels, codes = read_targets(
            frame["label"].astype(object).where(frame["labelled"]), len(frame), allow_missing=True
        )
        results = model._test_then_train(rows, Targets(labels, codes))
        confidence = results.confidences
        answers = {
            _KEY: frame[_KEY].array,
            "order": frame["order"].array,
            "prediction": _pandas.array(model.labels or [None]).take(results.predictions, allow_fill=True),
            "confidence": np.where(results.predictions == NOBODY, np.nan, confidence),
        }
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
        self.state.update((model.to_bytes(),))
        yield answers

    def close(self) -> None:
        """Nothing is held open."""


def _column(name: str) -> Any:
    return _functions.col("`" + name.replace("`", "``") + "`")


def _check_columns(readings: Any, key: str, order: str, label: str) -> dict[str, Any]:
    kinds = {field.name: field.dataType for field in readings.schema}
    for role, name in (("key", key), ("order", order), ("label", label)):
        if not isinstance(name, str) or name not in kinds:
            raise ValueError(f"{role}={name!r} is not a column; choose one of {list(kinds)}")
        if not isinstance(kinds[name], _types.AtomicType):
            raise TypeError(
                f"the {role} column {name!r} is {kinds[name].simpleString()}; cast it to a plain type"
            )
    if len({key, order, label}) < 3:
        raise ValueError("key, order and label must be three different columns")
    if clashes := {key, order} & {"prediction", "confidence"}:
        raise ValueError(
            f"the result has its own column {clashes.pop()!r}; rename yours with withColumnRenamed"
        )
    return kinds


def _choose_features(kinds: dict[str, Any], features: Sequence[str] | None, taken: list[str]) -> list[str]:
    if features is None:
        features = [n for n, kind in kinds.items() if isinstance(kind, _types.NumericType) and n not in taken]
    if isinstance(features, str) or not features:
        raise ValueError(
            "there is no feature: cast a column to a number, or pass a list of names as features"
        )
    for name in features:
        if name not in kinds or name == taken[-1]:
            raise ValueError(
                f"the feature {name!r} must be a column other than the label: one of {list(kinds)}"
            )
        if not isinstance(kinds[name], _types.NumericType | _types.BooleanType):
            raise TypeError(
                f"the feature {name!r} is {kinds[name].simpleString()}; cast it to double or encode it"
            )
    return list(dict.fromkeys(features))


def _label_filler(name: str, kind: Any, model: Any) -> Any:
    """Any value of the label column's type, once that is known to suit the model."""
    families: list[tuple[Any, Any, Any]] = [
        (_types.StringType, str, ""),
        (_types.IntegralType, int | np.integer, 0),
        (_types.BooleanType, bool | np.bool_, False),
        (_types.DoubleType | _types.FloatType, float | np.floating | int | np.integer, 0.0),
    ]
    for family, python_type, filler in families:
        if isinstance(kind, family):
            for known in model.labels:
                if not isinstance(known, python_type) or (isinstance(known, bool) and filler is not False):
                    raise TypeError(
                        f"the model's label {known!r} is no {kind.simpleString()}; cast the column {name!r}"
                    )
            return filler
    raise TypeError(f"the label column {name!r} is {kind.simpleString()}; cast it to string or long")
