"""The class behind both classifiers: River's interface over an engine."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

from river import base

from online_lvq._extras import require
from online_lvq._inputs.checks import whole_number
from online_lvq._inputs.dicts import UNLOCKED
from online_lvq._model import batches, edits, inspection, repairs, samples
from online_lvq._model.challenger import maintain
from online_lvq._model.entries import MAINTENANCE_DUE, take_one
from online_lvq._model.prototype_engine import PrototypeEngine
from online_lvq._model.records import Explanation, Prototype
from online_lvq._model.settings import SharedSettings, checked, declared, textbook_values
from online_lvq._model.starting import blank
from online_lvq._model.storable import Storable
from online_lvq._storage.part import Part


class LVQClassifier(SharedSettings, Storable[PrototypeEngine], base.Classifier):
    _loss_kind: ClassVar[int]

    def __post_init__(self) -> None:
        values = {name: getattr(self, name) for name in declared(type(self))}
        self._start(PrototypeEngine(type(self), blank(checked(type(self), values))))

    @classmethod
    def textbook(cls, **settings: Any) -> Self:
        """The published algorithm: fixed prototypes, no relevances, plain min/max, and the nearest wins.

        This only picks constructor arguments, and `settings` overrides any of them.
        """
        return cls(**textbook_values(cls) | settings)

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from the features `x` and the label `y`, with the weight `w`."""
        weight = w if self.class_weight is None else self._plain_weight(y, w)
        outcome = take_one.call(self._lvq_engine.state.address, x, y, weight, UNLOCKED)
        if outcome == 0:
            return None
        if outcome == MAINTENANCE_DUE:
            return self._lvq_engine.run(maintain)
        return self._lvq_engine.learn_one(x, y, w)

    def predict_one(self, x: dict[Any, Any]) -> Any:  # type: ignore[override]
        """The likeliest label, or None before any class is known."""
        label = take_one.call(self._lvq_engine.state.address, x, None, None, None)
        return self._lvq_engine.run(samples.predict, x) if label is None else label

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """The probability of every known class."""
        return self._lvq_engine.run(samples.predict_probabilities, x)

    def loss_one(self, x: dict[Any, Any], y: Any) -> float:
        """The cost of a sample, without learning from it.

        It is NaN while the class `y` has no prototype, and for GLVQ also while no other class has one.
        """
        return self._lvq_engine.run(samples.loss, x, y)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows in order, as `learn_one` would.

        `X` is a pandas or polars frame, a list of dicts, or a 2-D array whose features are named 0, 1, 2...
        `w` is one weight, or one for each row.
        """
        self._lvq_engine.run(batches.learn_many, X, y, w, predict=False)

    def predict_many(self, X: Any) -> Any:
        """The likeliest label of each row: a series for a frame, an array for an array."""
        return self._lvq_engine.run(batches.predict_many, X, probabilities=False)

    def predict_proba_many(self, X: Any) -> Any:
        """The probabilities of each row, with one column for each of `labels`, in that order."""
        return self._lvq_engine.run(batches.predict_many, X, probabilities=True)

    def predict_learn_many(self, X: Any, y: Any, w: Any = None) -> Any:
        """Test then train: predict each row, then learn it unless its label is None or NaN.

        Returns the predictions, as `predict_many` does.
        """
        return self._lvq_engine.run(batches.learn_many, X, y, w, predict=True)

    def learn_epochs(
        self, X: Any, y: Any, *, epochs: int = 20, seed: int | None = 0, progress: bool = False
    ) -> list[float]:
        """Warm-start from history in shuffled passes, and return the mean cost of each.

        With `max_prototypes=None`, a class without prototypes starts from its mean, or from distinct random
        samples if it is to have several. `progress` shows a bar, and needs the extra `cli`.
        """
        rounds: Iterable[int] = range(whole_number()("epochs", epochs))
        if progress:
            rounds = require("tqdm", "cli").tqdm(rounds, unit="epoch")
        return self._lvq_engine.run(batches.learn_epochs, X, y, epochs, rounds, seed)

    @property
    def labels(self) -> list[Any]:
        """The known classes, in order of first appearance."""
        return self._lvq_engine.state.class_labels.copy()

    @property
    def prototypes(self) -> list[Prototype]:
        """Copies of the prototypes. Each keeps its place until it is replaced, or the list shrinks."""
        return self._lvq_engine.run(inspection.list_prototypes)

    @property
    def relevances(self) -> dict[Any, float]:
        """Each feature's share of the metric. They sum to 1, and a feature that never varied has none."""
        return self._lvq_engine.run(inspection.list_relevances)

    @property
    def relevance_matrix(self) -> dict[Any, dict[Any, float]]:
        """The learned metric, as `matrix[a][b]` for two features. Its diagonal is `relevances`."""
        return self._lvq_engine.run(inspection.relevance_matrix)

    def explain_one(self, x: dict[Any, Any]) -> Explanation:
        """The prediction for `x`, with the prototypes and the features behind it."""
        return self._lvq_engine.explain(x)

    def debug_one(self, x: dict[Any, Any]) -> str:
        """`explain_one` as a table."""
        return str(self.explain_one(x))

    def novelty_one(self, x: dict[Any, Any]) -> float:
        """From 0 to 1, how unlike the learned samples `x` is. About 1% of normal samples exceed 0.99."""
        return self._lvq_engine.run(inspection.assess, x, False).novelty

    def rename_class(self, old: Any, new: Any) -> None:
        """Give a class another label. If `new` is a class already, the two are merged."""
        self._change(self._lvq_engine.repair, repairs.rename_class, old, new)

    def drop_class(self, label: Any) -> None:
        """Forget a class, with its prototypes and its kept samples."""
        self._change(self._lvq_engine.repair, repairs.drop_class, label)

    def drop_feature(self, name: Any) -> None:
        """Forget a feature. If later samples still have it, it is learned afresh."""
        self._change(self._lvq_engine.repair, repairs.drop_features, [name])

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change `lr`, `relevance_lr`, `class_weight`, `beta`, `margin` or `C`, and keep what was learned."""
        trial = self.clone()
        base.Base.mutate(trial, new_attrs)  # a bad value fails here, before any good one is applied
        self._change(self._lvq_engine.configure, {name: getattr(trial, name) for name in new_attrs})

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """A fresh model with the same settings but `new_params`. With `include_attributes`, a trained one."""
        twin = super().clone(new_params)
        if include_attributes:
            settings = checked(type(twin), twin._lvq_engine.state.settings)
            twin._start(PrototypeEngine(type(twin), self._lvq_engine.run(edits.with_settings, settings)))
            twin._copy_users_attributes(self)
        return twin

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in declared(type(self)) or not hasattr(self, "_lvq_engine"):
            object.__setattr__(self, name, value)
        elif name in self._mutable_attributes:
            self._change(self._lvq_engine.configure, {name: value})
        else:
            raise AttributeError(
                f"{name} is fixed once a model is built; use clone({{{name!r}: ...}}), with "
                "include_attributes=True to keep what was learned"
            )

    @property
    def _mutable_attributes(self) -> set[str]:
        return {name for name, setting in declared(type(self)).items() if setting.mutable}

    @property
    def _multiclass(self) -> bool:
        return True

    def _plain_weight(self, y: Any, w: Any) -> Any:
        """With the class's weight. It is 0, which the compiled call refuses, if either needs checking."""
        weights = self._lvq_engine.state.label_weights
        if weights is None:
            return w
        try:
            return weights.get(y, 1.0) if w == 1.0 else 0.0
        except TypeError:
            return 0.0

    def _start(self, engine: PrototypeEngine) -> None:
        self._lvq_engine = engine
        self._show_settings()

    def _change(self, change: Callable[..., None], *arguments: Any) -> None:
        """Make a change to the engine that may alter its settings."""
        try:
            change(*arguments)
            self._show_settings()
        except BaseException:
            self._show_settings()  # Ctrl-C may have come between the two
            raise

    def _show_settings(self) -> None:
        """As attributes. Editing a list among those must not reach the engine."""
        for name, value in self._lvq_engine.state.settings.items():
            private = type(value) in (list, dict) and name != "class_weight"
            object.__setattr__(self, name, value.copy() if private else value)

    def _resume(self, part: Part, *, trusted: bool = False) -> None:
        self._start(PrototypeEngine.restored(type(self), part, trusted=trusted))

    def _own_attributes(self) -> set[str]:
        return {"_lvq_engine", *declared(type(self))}
