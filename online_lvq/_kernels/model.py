"""The fields that all parts of a model share. A part with fields of its own declares them beside its code."""

import numpy as np

from online_lvq._native.fields import Header, Number, Role, Table
from online_lvq._native.jit import inlined
from online_lvq._native.lanes import LANES

SETTING, LEARNED, STREAM, SCRATCH = Role

GLVQ, LMLVQ = range(2)
IDENTITY, SIGMOID, SOFT_PLUS, SWISH, CUSTOM = range(5)
PLAIN, DIAGONAL, MATRIX, LOCAL_MATRIX = range(4)
# The windows of an interval are near copies, so all are judged before any is learned.
WHOLE, JUDGING, JUDGED = range(3)
UNSCALED, MINMAX, ROBUST = range(3)

NOBODY = -1  # in place of a prototype's or a class's index
LARGEST = 1e300  # readings are clipped here, so that the difference of two is finite
FARTHEST = 1e100  # distances are clipped here, so that their squares are finite
TINY = 1e-100
UNRANKED = LARGEST
# Round readings would land exactly on a round threshold, where rounding error, and so their unit, decides.
OFF_ROUND = 1.0001
WARM_UP = 32  # values after which a range is trusted enough to judge the next ones
# In widths from the middle of a robust range: a value beyond is a suspect, and then part of another cluster.
FENCED, FAR = 1.5 * OFF_ROUND, 5.5 * OFF_ROUND
FRESH_DEVIATION = 0.2  # in widths: what a feature is taken to have after its range has moved
# A nominal feature's values are codes. Those of all features' categories are counted together.
NO_CATEGORY, OTHER_CATEGORY, FIRST_CATEGORY = range(3)
MOST_CATEGORIES = 256  # of one feature. Any further ones share one code, and so say nothing.

RANGE = np.dtype(
    [
        ("count", "<i8"),
        ("low", "<f8"),
        ("high", "<f8"),
        ("lowest", "<f8"),
        ("second_lowest", "<f8"),
        ("second_highest", "<f8"),
        ("highest", "<f8"),
        ("suspicion", "<f8"),
        ("last_suspect", "<i8"),
    ]
)
FEATURE = np.dtype([("mean", "<f8"), ("first_seen", "<i8"), ("declared", "<i8"), ("awake", "<i8")])
HISTORY = np.dtype(
    [("created", "<i8"), ("last_used", "<i8"), ("last_rehearsed", "<i8"), ("wins", "<f8"), ("error", "<f8")]
)
CLASS = np.dtype([("prototypes", "<i8"), ("samples", "<i8"), ("mean_weight", "<f8")])


class Sample(Header):
    n_features = Number(int, SETTING)
    n_nominal = Number(int, SETTING)
    is_nominal = Table(np.int64, SETTING, "feature")  # a narrower type would stop short loops vectorising
    incoming = Table(np.float64, SCRATCH, "feature")  # as it came, with NaN where missing


class Configuration(Sample):
    loss_kind = Number(int, SETTING)
    lr = Number(float, SETTING)
    relevance_lr = Number(float, SETTING)  # negative: follow lr
    bounded = Number(int, SETTING)
    activation = Number(int, SETTING)
    beta = Number(float, SETTING)
    rooted = Number(int, SETTING)  # Euclidean distances, not their squares
    custom_discriminant = Number(int, SETTING)
    margin = Number(float, SETTING)
    softness = Number(float, SETTING)  # LMLVQ's C
    relative_margin = Number(int, SETTING)
    metric = Number(int, SETTING)
    scaling = Number(int, SETTING)
    budget = Number(int, SETTING)  # 0: fixed prototypes
    per_class = Number(int, SETTING)
    sketching = Number(int, SETTING)
    voting = Number(int, SETTING)
    epoch = Number(int, SETTING)  # 0 on a stream. Past 1, the samples have been seen before.
    stage = Number(int, SETTING)
    n_classes = Number(int, SETTING)
    n_declared_classes = Number(int, SETTING)
    is_declared = Table(np.int64, SETTING, "class")
    rank = Number(int, SETTING)
    callback = Number(int, SETTING)  # the address of a ctypes function that runs the user's own ones


class Learned(Header):
    clock = Number(int, LEARNED)  # samples learned
    born = Number(int, LEARNED)  # the clock when a challenger last took over
    n_awake = Number(int, SETTING)  # features that have varied
    n_taught_classes = Number(int, SETTING)  # those with a prototype
    is_taught = Table(np.float32, SETTING, "class")
    n_prototypes = Number(int, LEARNED)
    n_draws = Number(int, LEARNED)  # of random numbers
    n_remembered = Number(int, LEARNED)
    positions = Table("<f8", LEARNED, "prototype", "feature")  # in the user's units
    labels = Table("<i8", LEARNED, "prototype")
    histories = Table(HISTORY, LEARNED, "prototype")
    worth = Table("<f8", LEARNED, "prototype")
    isolation = Table("<f8", LEARNED, "prototype")
    classes = Table(CLASS, LEARNED, "class")
    strays = Table("<f4", LEARNED, "class", "feature")  # how many far values each class has had
    features = Table(FEATURE, LEARNED, "feature")
    ranges = Table(RANGE, LEARNED, "feature")
    recent_ranges = Table(RANGE, LEARNED, "feature")
    scale = Table("<f8", LEARNED, "feature")  # one over the range, or 0
    anchor = Table("<f8", LEARNED, "feature")  # the middle of the range when the scale was set
    width = Table("<f8", LEARNED, "feature")  # and its width
    relevance = Table("<f8", LEARNED, "feature")
    omega = Table("<f8", LEARNED, "matrix", "rank", "feature")
    lone_distance = Number(float, LEARNED)  # the usual nearest one, while there is only one class
    typical = Table("<f8", LEARNED, "yardstick")  # running means of distances among neighbours
    remembered = Table("<f4", LEARNED, "memory")  # how strange the latest samples were


class Stream(Header):
    error_rates = Table("<f8", STREAM, "pace")  # of the nearest prototype: lately, and in the long run
    last_sample = Table("<f8", STREAM, "feature")  # each feature's latest learned value


class Scratch(Header):
    # The sample at hand.
    taken_at = Number(int, SCRATCH)  # the clock when a rehearsed sample was fresh
    rehearsing = Number(int, SCRATCH)  # it comes from the reservoir
    sample = Table(np.float64, SCRATCH, "feature")  # 0 where missing
    present = Table(np.float64, SCRATCH, "feature")  # 1 or 0
    trusted = Table(np.float64, SCRATCH, "feature")  # 0 where missing or a suspected spike
    n_far = Number(int, SCRATCH)
    near = Table(np.float64, SCRATCH, "feature")  # 0 where missing or far
    damping = Table(np.float64, SCRATCH, "feature")  # of the gaps: 0 where missing, and below 1 where far

    # The float32 sketch of the prototypes, and of the sample.
    sketch = Table(np.float32, SCRATCH, "panel", "feature", "stride")
    sketch_is_current = Table(np.int64, SCRATCH, "feature")
    sketched_position = Table(np.float32, SCRATCH, "feature")
    sketched_sample = Table(np.float32, SCRATCH, "feature")
    sketched_weight = Table(np.float32, SCRATCH, "feature")
    sketched_limit = Table(np.float32, SCRATCH, "feature")
    sketched_labels = Table(np.float32, SCRATCH, "searched")

    # Its search and its answer, which stay valid until the sample or the model changes.
    searched = Number(int, SCRATCH)
    tallied = Number(int, SCRATCH)
    examined = Number(int, SCRATCH)
    novelty = Number(float, SCRATCH)
    informative = Number(int, SCRATCH)
    metric_weight = Table(np.float64, SCRATCH, "feature")  # the relevance, or 0 if unusable
    stretch = Table(np.float64, SCRATCH, "feature")  # its root, over the range
    rough_distances = Table(np.float32, SCRATCH, "searched")  # squared; infinite past the last prototype
    distances = Table(np.float64, SCRATCH, "searched")  # with a sketch, only of the prototypes found
    spare_rough_distances = Table(np.float32, SCRATCH, "searched")
    spare_distances = Table(np.float64, SCRATCH, "searched")
    minima = Table(np.float32, SCRATCH, "group")
    found = Table(np.int64, SCRATCH, "searched")
    n_closest = Number(int, SCRATCH)
    closest = Table(np.int64, SCRATCH, "group")  # the keys of the nearest prototypes, in order
    probabilities = Table(np.float64, SCRATCH, "class")

    # Its loss and its step.
    plus = Number(int, SCRATCH)  # the nearest prototype of its own class
    minus = Number(int, SCRATCH)  # and of any other
    nearest_is_right = Number(int, SCRATCH)
    loss = Number(float, SCRATCH)
    n_movers = Number(int, SCRATCH)
    movers = Table(np.int64, SCRATCH, "prototype")
    slopes = Table(np.float64, SCRATCH, "prototype")  # of the loss, by each mover's squared distance
    gap = Table(np.float64, SCRATCH, "feature")
    direction = Table(np.float64, SCRATCH, "feature")
    projection = Table(np.float64, SCRATCH, "rank")
    relevance_gradient = Table(np.float64, SCRATCH, "feature")
    omega_gradient = Table(np.float64, SCRATCH, "matrix", "rank", "feature")
    exchange = Table(np.float64, SCRATCH, "exchange")  # arguments and results of the callback
    callback_failed = Number(int, SCRATCH)


class Model(Scratch, Stream, Learned, Configuration):
    pass


@inlined
def n_padded(m: Sample) -> int:
    """The features and the spare columns after them, which are never present.

    A loop over these is whole vectors. One that takes the last few features singly costs twice as much.
    """
    return (m.n_features + LANES - 1) & -LANES


@inlined
def is_milestone(m: Model, label: int, most: int) -> bool:
    """Whether the sample at hand is its class's 1st, 2nd, 4th..., up to `most`."""
    earlier = m.classes[label].samples
    return earlier < most and earlier & (earlier + 1) == 0
