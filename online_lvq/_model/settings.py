"""The settings that both classifiers share. Each is declared once: its default, its check and its effect."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar, dataclass_transform

from online_lvq._inputs import checks
from online_lvq._inputs.checks import Check, one_of, optional, whole_number, word_or
from online_lvq._kernels import model
from online_lvq._kernels.payoff import LARGEST_BUDGET, USUAL_BUDGET
from online_lvq._kernels.search import MOST_PROTOTYPES

Values = dict[str, Any]
T = TypeVar("T")
_UNSET: Any = dataclasses.MISSING


class Setting(NamedTuple):
    check: Check
    mutable: bool
    textbook: Any  # its value in the published algorithm, where that is not the default
    before: Any  # for a model stored before the setting existed: the value that keeps it as it was
    kernel_fields: dict[str, Callable[[Any], float]]  # how each follows from the value


def setting(
    *,
    default: Any,
    check: Check,
    mutable: bool = False,
    textbook: Any = _UNSET,
    before: Any = _UNSET,
    **kernel_fields: Callable[[Any], float],
) -> Any:
    declaration = Setting(check, mutable, textbook, before, kernel_fields)
    return dataclasses.field(default=default, metadata={Setting: declaration})


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(setting,))
def with_settings(cls: type[T]) -> type[T]:
    """Give the class a constructor that takes its settings and those of its bases."""
    return dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)


@functools.cache
def declared(cls: Any) -> dict[str, Setting]:
    return {f.name: f.metadata[Setting] for f in dataclasses.fields(cls) if Setting in f.metadata}


_METRICS = {
    None: model.PLAIN,
    "diagonal": model.DIAGONAL,
    "matrix": model.MATRIX,
    "local-matrix": model.LOCAL_MATRIX,
}
_SCALINGS = {"robust": model.ROBUST, "minmax": model.MINMAX, None: model.UNSCALED}


def constant_rate(lr: Any) -> float:
    """A scheduler's rate is set before each sample instead."""
    return lr if isinstance(lr, float) else 0.0


@with_settings
class SharedSettings:
    step: str = setting(
        default="bounded", check=one_of("bounded", "gradient"), bounded=lambda step: step == "bounded"
    )
    relevance: str | None = setting(
        default="diagonal", check=one_of(*_METRICS), textbook=None, metric=_METRICS.__getitem__
    )
    rank: int | None = setting(default=None, check=optional(whole_number()))
    relevance_lr: float | None = setting(
        default=None,
        check=optional(checks.at_least_zero),
        mutable=True,
        relevance_lr=lambda rate: -1.0 if rate is None else rate,
    )
    max_prototypes: int | str | None = setting(
        default="auto",
        check=word_or("auto", optional(whole_number(MOST_PROTOTYPES))),
        textbook=None,
        budget=lambda n: USUAL_BUDGET if n == "auto" else n or 0,
        ceiling=lambda n: LARGEST_BUDGET if n == "auto" else 0,
    )
    prototypes_per_class: int = setting(default=1, check=whole_number(MOST_PROTOTYPES), per_class=int)
    initial_prototypes: Iterable[tuple[Mapping[Any, Any], Any]] | None = setting(
        default=None, check=optional(checks.prototype_list)
    )
    vote: bool = setting(default=True, check=checks.flag, textbook=False, voting=bool)
    rehearsal: int | None = setting(
        default=512,
        check=optional(whole_number(MOST_PROTOTYPES)),
        textbook=None,
        before=None,
        reservoir_size=lambda n: n or 0,
    )
    centres: bool = setting(default=True, check=checks.flag, textbook=False, before=False, using_centres=bool)
    additive: bool = setting(
        default=True, check=checks.flag, textbook=False, before=False, using_additive=bool
    )
    challenger: bool = setting(default=True, check=checks.flag, textbook=False, before=False, watching=bool)
    nominal_attributes: Iterable[Any] | None = setting(
        default=None, check=optional(checks.name_list), before=None
    )
    scaling: str | None = setting(
        default="robust", check=one_of(*_SCALINGS), textbook="minmax", scaling=_SCALINGS.__getitem__
    )
    ranges: Mapping[Any, tuple[float, float]] | None = setting(
        default=None, check=optional(checks.feature_ranges)
    )
    absent: str = setting(
        default="missing",
        check=one_of("missing", "zero"),
        absent_value=lambda absent: 0.0 if absent == "zero" else math.nan,
    )
    classes: Iterable[Any] | None = setting(
        default=None, check=optional(checks.label_list), n_declared_classes=lambda labels: len(labels or ())
    )
    class_weight: Mapping[Any, float] | str | None = setting(
        default=None,
        check=word_or("balanced", optional(checks.class_weights)),
        mutable=True,
        balanced=lambda weights: weights == "balanced",
    )
    max_features: int = setting(default=10_000, check=whole_number())
    max_classes: int = setting(default=1_000, check=whole_number())


class Settings(NamedTuple):
    """A model's checked settings, and the numbers that the kernels get from them."""

    values: Values
    kernel_fields: dict[str, float]

    @property
    def largest_budget(self) -> int:
        """0 if there is no budget."""
        return int(max(self.kernel_fields["budget"], self.kernel_fields["ceiling"]))


def checked(cls: Any, values: Values) -> Settings:
    """The values in their plain types, with private copies of lists and dicts."""
    declarations = declared(cls)
    values = {name: each.check(name, values[name]) for name, each in declarations.items()}
    if values["rank"] is not None and _METRICS[values["relevance"]] < model.MATRIX:
        raise ValueError("rank needs relevance='matrix' or relevance='local-matrix'")
    fields = {"loss_kind": cls._loss_kind}
    for name, each in declarations.items():
        for field, derive in each.kernel_fields.items():
            fields[field] = derive(values[name])
    given = len(values["initial_prototypes"] or ())
    budget = Settings(values, fields).largest_budget
    if 0 < budget < given:
        raise ValueError(f"there are {given} initial_prototypes, but max_prototypes allows {budget}")
    if fields["balanced"] and not values["vote"]:
        raise ValueError("class_weight='balanced' needs vote=True; give a weight for each label instead")
    fields["sketching"] = bool(budget and fields["metric"] < model.MATRIX and values["scaling"])
    fields["customised"] = bool(fields.get("activation") == model.CUSTOM or fields.get("custom_discriminant"))
    fields["scheduled"] = type(values["lr"]) is not float
    if not budget:  # both work by inserting prototypes
        fields["reservoir_size"] = fields["watching"] = 0
    if clashes := set(values["nominal_attributes"] or ()) & set(values["ranges"] or ()):
        raise ValueError(f"{clashes.pop()!r} is in nominal_attributes, so it cannot have a range")
    return Settings(values, fields)


def completed(cls: Any, stored: Values) -> Values:
    """Stored values, and for each newer setting the value that keeps the model as it was."""
    older = {name: each.before for name, each in declared(cls).items() if each.before is not _UNSET}
    values = older | stored
    if strays := values.keys() ^ declared(cls).keys():
        raise ValueError(f"the settings are not those of a {cls._kind}: see {sorted(strays)}")
    return values


def textbook_values(cls: Any) -> Values:
    return {name: each.textbook for name, each in declared(cls).items() if each.textbook is not _UNSET}
