"""How long each axis of a model's tables is, and the limits on them."""

from typing import NamedTuple

from online_lvq._kernels import additive, centres, discriminants, novelty, sharing, vote
from online_lvq._kernels.model import FIRST_CATEGORY
from online_lvq._kernels.search import GROUPS, MOST_PROTOTYPES
from online_lvq._kernels.sketch import STRIDE
from online_lvq._model.settings import Values
from online_lvq._native.lanes import LANES, WIDE

MOST_CELLS = 1 << 27  # of the prototypes and the matrices together: 1 GiB
FIXED_AXES = {
    "gate": vote.N_GATES,
    "figure": vote.N_FIGURES,
    "neighbour": WIDE,
    "group": GROUPS,
    "yardstick": 2,
    "pace": 2,
    "payoff": 2,
    "memory": novelty.MEMORY,
    "exchange": 3,
    "stride": STRIDE,
}


class Sizes(NamedTuple):
    features: int = 0
    classes: int = 0
    prototypes: int = 0
    categories: int = 0
    kept: int = 0
    recorded: int = 0
    views: int = 0


def matrix_shape(settings: Values, sizes: Sizes) -> tuple[int, int]:
    """How many matrices the metric has, and their rank."""
    n_matrices = {"matrix": 1, "local-matrix": sizes.classes}.get(settings["relevance"])
    return (0, 0) if n_matrices is None else (n_matrices, settings["rank"] or sizes.features)


def _n_bins(settings: Values) -> int:
    return additive.BINS + 1 if settings["vote"] and settings["additive"] else 0


def axis_lengths(settings: Values, sizes: Sizes) -> dict[str, int]:
    n_matrices, rank = matrix_shape(settings, sizes)
    return FIXED_AXES | {
        "feature": sizes.features,
        "class": sizes.classes,
        "prototype": sizes.prototypes,
        "category": sizes.categories + FIRST_CATEGORY,
        "kept": sizes.kept,
        "recorded": sizes.recorded,
        "bin": _n_bins(settings),
        "linked": min(sizes.features, centres.MOST_LINKED) if settings["vote"] and settings["centres"] else 0,
        "pending": centres.MOST_PENDING if settings["vote"] and settings["centres"] else 0,
        "view": sizes.views,
        "pooled": min(sizes.features, centres.MOST_LINKED) if sizes.views else 0,
        "baseline": discriminants.N_BASELINE_ROWS if sizes.views else 0,
        "voter": sharing.N_VOTERS if sizes.views else 0,
        "matrix": n_matrices,
        "rank": rank,
        "panel": -(-sizes.prototypes // STRIDE),
        "searched": sizes.prototypes + STRIDE + WIDE,  # a scan reads past the last prototype
    }


def room_for(needed: Sizes, room: Sizes) -> Sizes:
    """At least what is needed, with enough to spare that growing one by one stays cheap."""
    grown = Sizes(*(old if n <= old else max(n, old * 5 // 4) for n, old in zip(needed, room, strict=True)))
    return grown._replace(
        features=grown.features + -grown.features % LANES,
        classes=grown.classes + -grown.classes % LANES,
        prototypes=grown.prototypes + -grown.prototypes % (2 * WIDE),
    )


def prototypes_that_fit(settings: Values, sizes: Sizes) -> int:
    """Beside the other tables. It is negative if those alone are too large."""
    n_matrices, rank = matrix_shape(settings, sizes)
    tables = sizes.classes * _n_bins(settings) + ((settings["max_prototypes"] and settings["rehearsal"]) or 0)
    rows = n_matrices * rank + tables // 2  # those are float32
    rows += 4 * sizes.views * sizes.classes
    fitting = min(MOST_CELLS // max(sizes.features, 1) - rows, MOST_PROTOTYPES)
    return -1 if rank > MOST_CELLS else fitting


def check_limits(settings: Values, sizes: Sizes) -> None:
    if sizes.features > settings["max_features"]:
        raise ValueError(
            f"this would make {sizes.features} features, but max_features is {settings['max_features']}. "
            "Is an id or a timestamp being used as a feature name? If not, raise max_features."
        )
    if sizes.classes > settings["max_classes"]:
        raise ValueError(
            f"this would make {sizes.classes} classes, but max_classes is {settings['max_classes']}. "
            "Is the label an id or a measurement? If not, raise max_classes."
        )
    if sizes.prototypes > prototypes_that_fit(settings, sizes):
        raise ValueError(
            f"{sizes.prototypes} prototypes of {sizes.features} features pass the limit of {MOST_PROTOTYPES} "
            f"prototypes and {MOST_CELLS} numbers, matrices included. Lower max_prototypes, "
            "prototypes_per_class, rehearsal or rank, or with many classes pass additive=False."
        )
