"""Pictures of a model. Each function draws on a Matplotlib `Axes`, a new one by default, and returns it."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs import frames
from online_lvq._inputs.checks import whole_number
from online_lvq._kernels.model import NOBODY
from online_lvq._model.inspection import Geometry, geometry
from online_lvq._model.storable import engine_of
from online_lvq._plots.canvas import axes, class_colours, text
from online_lvq._plots.timelines import events, scores
from online_lvq._text import printable, shown
from online_lvq.explain import Explanation
from online_lvq.signals import SignalClassifier

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["events", "explanation", "history", "prototypes", "relevances", "scores"]

_GRID = 200  # points along each side of the decision regions
_MOST_IN_LEGEND, _ROOMY = 20, 10
_FOR, _AGAINST = "tab:blue", "tab:red"

Floats = NDArray[np.float64]


class _Plane(NamedTuple):
    """Two directions in feature space. A point's coordinates are `(point - origin) @ onto`."""

    origin: Floats
    onto: Floats
    back: Floats  # from coordinates to features; NaN for those that the plane leaves out
    titles: list[str]

    def project(self, points: Floats) -> Floats:
        used = self.onto.any(axis=1)
        return (points - self.origin)[:, used] @ self.onto[used]


def prototypes(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    features: Sequence[Hashable] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The prototypes and the decision regions, over the samples `X` with the labels `y` if given.

    With two `features`, the regions are the model's answers when all others are missing. Without, a model
    of more than two features is shown in the plane where its prototypes spread most under its learned metric.
    Categories count as missing.
    """
    model = _classifier(model).clone(include_attributes=True)  # another thread may be teaching the original
    space, labels = engine_of(model).run(geometry), model.labels
    if len(space.names) < 2 or not len(space.positions):
        raise ValueError("the model needs prototypes and at least two numeric features to be drawn")
    if features is None and len(space.names) > 2:
        plane = _learned_plane(space)
    else:
        plane = _feature_plane(space.names, space.names if features is None else features)
    ax = axes(ax)
    colours = class_colours(len(labels))
    places = {label: index for index, label in enumerate(labels)}
    markers = points = plane.project(space.positions)
    if X is not None:
        points = plane.project(_in_model_order(model, X, space.names))
        codes = np.full(len(points), NOBODY)
        if y is not None:
            targets = frames.read_targets(y, len(points), allow_missing=True)
            known = [places.get(label, NOBODY) for label in targets.labels]
            codes = np.array([*known, NOBODY])[targets.codes]
        ax.scatter(points[:, 0], points[:, 1], s=6, c=colours[codes], alpha=0.5, linewidths=0)
    owners = np.array([places[prototype.label] for prototype in model.prototypes])
    for index, label in enumerate(labels):
        own = markers[owners == index]
        style: dict[str, Any] = {"s": 28, "marker": "D", "edgecolors": "black", "linewidths": 0.6}
        ax.scatter(own[:, 0], own[:, 1], color=colours[index], label=text(label), **style)
    _draw_regions(
        ax, model, space.names, plane, colours, points if np.isfinite(points).any(axis=0).all() else markers
    )
    ax.set(xlabel=plane.titles[0], ylabel=plane.titles[1])
    if len(labels) <= _MOST_IN_LEGEND:
        handles = ax.collections[-len(labels) :]
        ax.legend(handles, [*map(text, labels)], fontsize="small", loc="upper right")
    return ax


def history(
    *,
    cost: Sequence[float] | None = None,
    accuracy: Sequence[float] | None = None,
    window: int = 1,
    ax: "Axes | None" = None,
) -> "Axes":
    """Cost and accuracy over time, each averaged over the latest `window` values.

    Pass `loss_one` and whether the prediction was right for each sample, or the costs from `learn_epochs`.
    """
    window = whole_number()("window", window)
    curves = {name: v for name, v in (("cost", cost), ("accuracy", accuracy)) if v is not None}
    if not curves:
        raise ValueError("pass cost, accuracy or both")
    ax = axes(ax)
    for name, values in curves.items():
        series, ones = np.asarray(values, float), np.ones(window)
        if len(series):
            finite = np.isfinite(series)
            sums, counts = (
                np.convolve(v, ones)[: len(series)] for v in (np.where(finite, series, 0), finite)
            )
            series = sums / np.where(counts > 0, counts, np.nan)
        ax.plot(np.arange(1, len(series) + 1), series, label=name, color=_AGAINST if name == "cost" else _FOR)
    ax.set(xlabel="step", ylabel=f"mean of the latest {window}" if window > 1 else " and ".join(curves))
    ax.legend(loc="center right")
    return ax


def relevances(model: Any, *, top: int = 20, ax: "Axes | None" = None) -> "Axes":
    """The `top` features by their share of the metric."""
    ax = _bars(_classifier(model).relevances, top, ax)
    ax.set_xlabel("share of the metric")
    return ax


def explanation(record: Explanation, *, top: int = 20, ax: "Axes | None" = None) -> "Axes":
    """From the result of `explain_one`: the `top` readings that spoke for the answer or for the runner-up."""
    strengths = record.strengths or record.shares
    if record.nearest_against is None or not strengths:
        raise ValueError(f"there is nothing to draw. {record}")
    notes = {name: [f"{printable(name)} = {shown(record.x[name], 3)}"] for name in strengths}
    if record.usual:
        for name, lines in notes.items():
            usual = (f"{printable(y)} {shown(x[name], 3)}" for y, x in record.usual.items())
            lines.append(f"(usual: {', '.join(usual)})")
    ax = _bars(strengths, top, ax, lambda name: "\n".join(map(text, notes[name])))
    ax.tick_params(axis="y", labelsize="small" if min(top, len(notes)) <= _ROOMY else "xx-small")
    ax.axvline(0, color="black", linewidth=0.8)
    own, rival = map(text, record.usual or (record.prediction, record.nearest_against.label))
    overruled = ", by vote" if record.overruled else ""
    ax.set(
        title=f"{own} ({record.probability:.0%}{overruled})",
        xlabel=f"← for {rival}    log-odds    for {own} →",
    )
    return ax


def _classifier(model: Any) -> Any:
    return model.model if isinstance(model, SignalClassifier) else model


def _bars(values: dict[Any, float], top: int, ax: "Axes | None", title: Any = text) -> "Axes":
    names = sorted(values, key=lambda name: -abs(values[name]))[: whole_number()("top", top)][::-1]
    ax, widths = axes(ax), [values[name] for name in names]
    ax.barh(range(len(names)), widths, color=[_FOR if width >= 0 else _AGAINST for width in widths])
    ax.locator_params(axis="x", nbins=4)
    ax.set_yticks(range(len(names)), [*map(title, names)])
    return ax


def _in_model_order(model: Any, X: Any, names: list[Hashable]) -> Floats:
    columns = {name: j for j, name in enumerate(names)}
    rows = engine_of(model).rows(X, only_known=True)
    points = np.full((rows.n, len(names)), 0.0 if model.absent == "zero" else np.nan)
    for name, column in zip(rows.names, rows.take(slice(None)).T, strict=True):
        if name in columns:
            points[:, columns[name]] = np.where(np.isfinite(column), column, np.nan)
    return points


def _feature_plane(names: list[Hashable], features: Sequence[Hashable]) -> _Plane:
    if len(features) != 2 or len(set(names) & set(features)) != 2:
        raise ValueError(f"features must be two of {names}, not {features!r}")
    onto = np.zeros((len(names), 2))
    onto[[names.index(name) for name in features], [0, 1]] = 1.0
    back = np.where(onto.any(axis=1), onto.T, np.nan)
    return _Plane(np.zeros(len(names)), onto, back, [text(name) for name in features])


def _learned_plane(space: Geometry) -> _Plane:
    omega = space.stretch
    # A prototype that a spike left behind must not set the direction.
    inside = space.positions.clip(space.low, space.high)
    origin = inside.mean(axis=0)
    directions, diagonal = np.zeros((2, len(omega))), omega.ndim == 1
    stretched = (inside - origin) * omega if diagonal else (inside - origin) @ omega.T
    widest = np.linalg.svd(stretched, full_matrices=False)[2][:2]
    directions[: len(widest)] = widest
    onto = (directions * omega if diagonal else directions @ omega).T
    back = np.linalg.lstsq((inside - origin) @ onto, inside - origin)[0]
    return _Plane(origin, onto, back, ["learned direction 1", "learned direction 2"])


def _draw_regions(ax: "Axes", model: Any, names: Any, plane: _Plane, colours: Floats, points: Floats) -> None:
    low, high = np.nanquantile(points, [0.005, 0.995], axis=0)
    padding = np.where(high > low, 0.12 * (high - low), 1.0)
    low, high = low - padding, high + padding
    if not (ax.get_autoscalex_on() or ax.get_autoscaley_on()):  # the caller has chosen the limits
        low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    grid = np.stack(np.meshgrid(*np.linspace(low, high, _GRID).T), axis=-1).reshape(-1, 2)
    rows = frames.Rows.of(names, plane.origin + grid @ plane.back)
    answers = engine_of(model).test_then_train(rows, frames.Targets([], np.full(rows.n, NOBODY))).predictions
    extent = (low[0], high[0], low[1], high[1])
    ax.imshow(colours[answers.reshape(_GRID, _GRID)], extent=extent, origin="lower", aspect="auto", alpha=0.2)
    ax.set(xlim=extent[:2], ylim=extent[2:])
