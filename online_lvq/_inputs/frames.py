"""Batches in and out: NumPy arrays, and pandas or polars frames through narwhals."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs.readings import as_weight, check_label, is_missing, is_number
from online_lvq._inputs.schema import Reader
from online_lvq._kernels.model import FARTHEST, NOBODY

_NUMERIC_KINDS = "biuf"
_SMALL_LABEL = 4096
_MOST_DENSE_CELLS = 1 << 23


class Column(NamedTuple):
    """A nominal feature's values in a batch."""

    values: list[Any]  # in order of first appearance
    places: NDArray[np.int64]  # each row's among them, or NOBODY


class Rows(NamedTuple):
    """A checked batch. Sparse rows are made dense only as they are taken."""

    names: Sequence[Hashable]
    n: int
    take: Callable[[Any], NDArray[np.float64]]  # by a slice or by row numbers; NaN for nominal features
    most_at_once: int
    nominal: dict[Hashable, Column]

    @classmethod
    def of(cls, names: Sequence[Hashable], values: NDArray[np.float64], nominal: Any = ()) -> "Rows":
        return cls(names, len(values), values.__getitem__, len(values), dict(nominal))

    def as_dict(self, i: int) -> dict[Hashable, Any]:
        named = {name: [*column.values, np.nan][column.places[i]] for name, column in self.nominal.items()}
        return dict(zip(self.names, self.take(slice(i, i + 1))[0].tolist(), strict=True)) | named

    def reordered(self, order: NDArray[np.int64]) -> "Rows":
        nominal = {name: Column(values, places[order]) for name, (values, places) in self.nominal.items()}
        return self._replace(n=len(order), take=lambda part: self.take(order[part]), nominal=nominal)


class Targets(NamedTuple):
    labels: list[Hashable]  # in order of first appearance
    codes: NDArray[np.int64]  # each row's place in `labels`, or NOBODY


def read_rows(X: Any, reader: Reader, *, only_known: bool = False) -> Rows:
    if isinstance(X, list | tuple) and (not X or hasattr(X[0], "items")):
        return _read_dicts(X, reader, only_known)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return _read_array(X, reader, only_known)
    columns = {}
    for column in frame.iter_columns():
        if not only_known or column.name in reader.columns:
            plain = column.dtype.is_integer() or column.dtype.is_float() or column.dtype == nw.Boolean
            columns[column.name] = column.to_numpy() if plain else np.fromiter(column.to_list(), object)
    return read_columns(columns, len(frame), reader)


def read_signal(X: Any, reader: Reader) -> Rows:
    """It may also be one channel, as a 1-D array."""
    return read_rows(X[:, None] if isinstance(X, np.ndarray) and X.ndim == 1 else X, reader)


def read_columns(columns: Mapping[Any, NDArray[Any]], n_rows: int, reader: Reader) -> Rows:
    values, nominal = np.full((len(columns), n_rows), np.nan), {}
    for row, (name, column) in zip(values, columns.items(), strict=True):
        if column.dtype.kind in _NUMERIC_KINDS and not reader.is_nominal(name):
            row[:] = column
            continue
        readings = [reader.value(name, value) for value in column]
        if reader.is_nominal(name):
            nominal[name] = _as_column(readings)
        else:
            row[:] = readings
    return Rows.of(list(columns), values.T, nominal)


def _as_column(readings: list[Any]) -> Column:
    places: dict[Any, int] = {}
    coded = [places.setdefault(value, len(places)) if value == value else NOBODY for value in readings]
    return Column(list(places), np.array(coded, np.int64))


def _read_dicts(X: Sequence[Any], reader: Reader, only_known: bool) -> Rows:
    readings = np.fromiter((reader.readings(x, only_known=only_known) for x in X), object, len(X))
    names = list(dict.fromkeys(name for x in readings for name in x))
    columns = {name: j for j, name in enumerate(names)}
    reader.check_growth(names)
    nominal = {n: _as_column([x.pop(n, np.nan) for x in readings]) for n in names if reader.is_nominal(n)}

    def take(part: Any) -> NDArray[np.float64]:
        chosen = readings[part]
        values = np.full((len(chosen), len(names)), reader.absent)
        for row, x in zip(values, chosen, strict=True):
            row[[columns[name] for name in x]] = list(x.values())
        return values

    return Rows(names, len(X), take, _MOST_DENSE_CELLS // max(len(names), 1), nominal)


def _read_array(X: Any, reader: Reader, only_known: bool) -> Rows:
    array, known = np.asanyarray(X), reader.columns
    if array.dtype.kind == "U" and isinstance(X, list | tuple):  # NumPy has turned any numbers into text
        array = np.array(X, object)
    if array.ndim != 2:
        raise ValueError(f"X must be a data frame or a 2-D array, not a {array.ndim}-D {type(X).__name__}")
    names = range(array.shape[1])
    if known and not any(name in known for name in names):
        raise ValueError(
            f"the model's features have names, such as {next(iter(known))!r}, but an array's columns are "
            "numbered. Pass a data frame with those names."
        )
    if array.dtype.kind in _NUMERIC_KINDS:
        array = np.ma.filled(array.astype(np.float64, copy=False), np.nan)
        if not any(map(reader.is_nominal, names)):
            return Rows.of(names, np.require(array, requirements=["ALIGNED", "ENSUREARRAY"]))
    return read_columns({j: array[:, j] for j in names if j in known or not only_known}, len(array), reader)


def read_column(name: str, column: Any, n_rows: int) -> Any:
    """An array of numbers where possible, else a list."""
    column = column.to_series() if type(column).__name__.endswith("Index") else column  # of pandas
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        naive = (
            series.dtype == nw.Datetime and getattr(series.dtype, "time_zone", None) is None and name == "t"
        )
        plain = (series.dtype.is_integer() or series.dtype.is_float() or naive) and not series.null_count()
        column = series.to_numpy() if plain else series.to_list()
    if getattr(column, "ndim", 1) != 1 or not isinstance(column, np.ndarray | list | tuple | range):
        raise TypeError(f"{name} must be a series, a list or a 1-D array, with one value for each row")
    if len(column) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {len(column)}")
    return column


def read_targets(y: Any, n_rows: int, *, allow_missing: bool = False) -> Targets:
    column = read_column("y", y, n_rows)
    small = type(column) is np.ndarray and column.dtype.kind in "biu" and n_rows > 0
    if small and column.min() >= 0 and column.max() < _SMALL_LABEL:
        return _small_number_targets(column)
    values = column.tolist() if isinstance(column, np.ndarray) else column
    try:
        distinct = dict.fromkeys(values, NOBODY)
    except TypeError:
        for value in values:
            check_label(value)
        raise
    labels = [label for label in distinct if not is_missing(label)]
    distinct.update(zip(labels, range(len(labels)), strict=True))
    codes = np.fromiter(map(distinct.__getitem__, values), np.int64, n_rows)
    if len(labels) < len(distinct) and not allow_missing:
        raise ValueError(f"row {codes.argmin()} has no label; it can be predicted but not learned")
    return Targets(labels, codes)


def _small_number_targets(column: NDArray[Any]) -> Targets:
    """By table lookup. A Python object for each row would cost as much as learning it."""
    numbers = column.astype(np.int64, copy=False)
    first_rows = np.full(numbers.max() + 1, len(numbers))
    np.minimum.at(first_rows, numbers, np.arange(len(numbers)))
    order = first_rows.argsort()
    labels = column[first_rows[order[: np.count_nonzero(first_rows < len(numbers))]]]
    return Targets(labels.tolist(), order.argsort()[numbers])


def read_weights(w: Any, n_rows: int) -> NDArray[np.float64]:
    if w is None or np.isscalar(w) or is_number(w):
        return np.full(n_rows, 1.0 if w is None else as_weight(w))
    weights = np.asarray(read_column("w", w, n_rows))
    if weights.dtype.kind in _NUMERIC_KINDS and ((weights >= 0) & (weights < np.inf)).all():
        return weights.astype(np.float64).clip(max=FARTHEST)
    return np.array([as_weight(weight) for weight in weights.tolist()])


def labels_like(X: Any, labels: Sequence[Hashable], codes: NDArray[np.int64]) -> Any:
    """The coded labels as a series of the same library as X, or as an array. NOBODY becomes None."""
    choices = np.fromiter([*labels, None], object)
    kinds = {type(label) for label in labels}
    if len(kinds) == 1 and isinstance(labels[0], int | float | np.number | np.bool_) and NOBODY not in codes:
        plain = np.array(labels)
        if plain.dtype.kind != "f" or isinstance(labels[0], float | np.floating):  # or large ints are rounded
            choices = plain
    values = choices[codes]
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return values
    if frame.implementation.is_pandas():
        return nw.get_native_namespace(frame).Series(values, index=X.index, dtype=values.dtype)
    listed = values.tolist() if values.dtype == object else values
    return nw.new_series("", listed, backend=frame.implementation).to_native()


def probabilities_like(X: Any, labels: Sequence[Hashable], probabilities: NDArray[np.float64]) -> Any:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return probabilities
    if frame.implementation.is_pandas():
        pandas = nw.get_native_namespace(frame)
        return pandas.DataFrame(probabilities, X.index, pandas.Index(labels, tupleize_cols=False))
    columns = {str(label): column for label, column in zip(labels, probabilities.T, strict=True)}
    if len(columns) < len(labels):
        raise ValueError(f"polars needs column names that differ as text, and the labels {labels} do not")
    return nw.from_dict(columns, backend=frame.implementation).to_native()
