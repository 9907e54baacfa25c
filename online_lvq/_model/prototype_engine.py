"""The engine of `GLVQClassifier` and `LMLVQClassifier`. It takes the lock, and delegates."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from online_lvq._inputs import fitting
from online_lvq._inputs.frames import Rows, Targets
from online_lvq._inputs.schema import Reader
from online_lvq._model import (
    batches,
    explaining,
    inspection,
    passes,
    repairs,
    samples,
    sharing,
    snapshots,
    starting,
)
from online_lvq._model.custom import learning
from online_lvq._model.engine import Answers, Assessment, Engine, Summary
from online_lvq._model.guard import atomically, exclusive, new_lock, settled
from online_lvq._model.records import Explanation
from online_lvq._model.settings import Values, checked, completed
from online_lvq._model.sharing import Baseline
from online_lvq._model.state import State
from online_lvq._storage.part import Part

T = TypeVar("T")
_N_PROTOTYPES, _BORN = State.places["n_prototypes"], State.places["born"]


class PrototypeEngine(Engine):
    def __init__(self, kind: Any, state: State) -> None:
        self.kind = kind  # the public class, which declares the settings
        self.state, self.lock = state, new_lock()
        self.frame: tuple[Any, bytes] = (None, b"")  # what `images` last pickled, and the result
        self._columns: tuple[Any, ...] = (None, None, None)  # a caller's names, ours, and ours among theirs

    @classmethod
    def restored(cls, kind: Any, part: Part, *, trusted: bool = False) -> Self:
        """Only a part that this process has made or checked is `trusted`."""
        settings = checked(kind, completed(kind, part.settings))
        return cls(kind, snapshots.restored(settings, part, trusted=trusted))

    @exclusive
    def run(self, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        """Call a function of the state."""
        return function(self.state, *arguments, **keywords)

    @exclusive
    def to_part(self) -> Part:
        state = settled(self.state)
        part = snapshots.snapshot(state)
        part.arrays = {name: array for name, array in part.arrays.items() if array.view(np.uint8).any()}
        part.kind, part.settings = self.kind._kind, checked(self.kind, state.settings).values
        return part

    def progress(self) -> tuple[int, int]:
        """Its prototypes, and the count of samples when a challenger last took over."""
        cells = self.state.cells[int]
        return cells[_N_PROTOTYPES], cells[_BORN]

    def summary(self) -> Summary:
        state = self.state
        return Summary(state.clock, state.n_prototypes, state.names, state.class_labels)

    def reader(self) -> Reader:
        return self.state.reader()

    def nominal_names(self) -> list[Hashable]:
        named = self.state.settings["nominal_attributes"] or ()
        return list(dict.fromkeys([*named, *self.state.vocabularies]))

    def is_plain(self, x: Any) -> bool:
        return self.state.is_plain(x)

    def check(self, x: Any) -> dict[Hashable, Any]:
        return self.state.checked(x)

    def fitted(self, x: Any) -> Any:
        """With each value in the kind that its feature has here."""
        state = self.state
        if state.is_plain(x) or fitting.fits(state.vocabularies, x):
            return x
        return fitting.fitted(state.reader(), [x])[0]

    @property
    def most_features(self) -> int:
        return self.state.settings["max_features"]

    def check_label(self, y: Any) -> None:
        self.state.check_growth((), y not in self.state.class_indices)

    def assess(self, x: Any, probabilities: bool = False, score: float | None = None) -> Assessment:
        """It takes no lock, so it is for an engine that no other thread uses."""
        return inspection.assess(self.state, x, probabilities, score)

    def explain(self, x: Any) -> Explanation:
        return self.run(explaining.explain, x)

    def features_behind(self, x: Any, label: Any, most: int) -> tuple[dict[Any, Any], dict[Any, Any]]:
        return self.run(explaining.features_behind, x, label, most)

    def updated_baseline(self, baseline: Baseline, batch: bytes) -> Baseline:
        return sharing.updated_baseline(self.state, baseline, batch)

    @exclusive
    def answer_array(
        self, names: Sequence[Hashable], values: NDArray[Any]
    ) -> tuple[list[Any], list[list[float]]]:
        """The likeliest labels and all the probabilities, for a few rows whose list of names keeps coming."""
        if self._columns[0] is not names or self._columns[1] is not self.state.names:
            self._columns = names, self.state.names, passes.columns_among(self.state, names)
        return passes.answer_array(self.state, self._columns[2], values)

    @exclusive
    def learn_one(self, x: Any, y: Any, w: Any = 1.0) -> None:
        samples.learn(self.state, x, y, w)

    @exclusive
    def learn_interval(self, rows: Rows, y: Any) -> None:
        learning(self.state, lambda: batches.learn_interval(self.state, rows, y), tables=rows.n > 1)

    @exclusive
    def test_then_train(self, rows: Rows, targets: Targets) -> Answers:
        results = batches.learn(self.state, rows, targets, np.ones(rows.n), predict=True, probabilities=True)
        return Answers(results.predictions, results.probabilities.max(axis=1, initial=0.0), *results[1:])

    def teach(self, x: Rows | list[Any] | dict[Hashable, Any], y: Any, baseline: Baseline | None) -> None:
        """Learn an interval or one sample, which a shared model takes as that device's. Like `assess`."""
        if baseline is not None:
            self.use_baseline(baseline)
        if isinstance(x, dict):
            samples.learn_weighted(self.state, self.fitted(x), y, batches.class_weight(self.state, y))
            return
        if isinstance(x, Rows) and self.nominal_names():  # some of its numbers may be categories
            x = [*map(x.as_dict, range(x.n))]
        self.learn_interval(x if isinstance(x, Rows) else self.rows(fitting.fitted(self.reader(), x)), y)

    def shared(self) -> "PrototypeEngine":
        """A copy for many devices to share."""
        return PrototypeEngine(self.kind, self.run(sharing.shared, self.kind))

    def blank(self) -> "PrototypeEngine":
        return PrototypeEngine(self.kind, starting.blank(self.state.kernel_settings))

    def use_baseline(self, baseline: Baseline) -> None:
        """Take the samples that follow as that device's. Only a shared model can."""
        if baseline is not self.state.given_baseline:
            self.state.use_baseline(baseline)

    def rename_class(self, old: Any, new: Any) -> None:
        if old in self.state.class_indices:
            self.repair(repairs.rename_class, old, new)

    @exclusive
    def configure(self, values: Values) -> None:
        settings = checked(self.kind, self.state.settings | values)
        atomically(self.state, lambda: self.state.configure(settings))

    @exclusive
    def repair(self, repair: Callable[..., State], *arguments: Any) -> None:
        """With a function from `repairs`."""
        repaired = repair(self.state, self.kind, *arguments)
        sharing.solve(repaired)
        self.state.become(repaired)
