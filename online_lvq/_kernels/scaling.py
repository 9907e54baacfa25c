"""Keeping each feature's running range, and the scale that follows from it."""

from online_lvq._kernels.islands import (
    HOLLOW,
    Islands,
    blurred_island,
    contest,
    is_far,
    is_stuck,
    may_leave_for,
)
from online_lvq._kernels.matrices import squared_norm, start_local_matrix
from online_lvq._kernels.metrics import level_relevance, wake_feature
from online_lvq._kernels.model import (
    LARGEST,
    LOCAL_MATRIX,
    OFF_ROUND,
    ROBUST,
    UNSCALED,
    WARM_UP,
    Model,
    is_milestone,
    n_padded,
)
from online_lvq._kernels.spans import LASTING, fences, widen_robustly
from online_lvq._native.jit import inlined, kernel, rare

REVIEW = 1024  # values between two checks for a range that has narrowed
SLACK = 0.05 * OFF_ROUND  # a scale follows its range only past this change, so that searches stay valid
NARROWER = OFF_ROUND / 4
MISMATCH = 0.5  # two categories differ by as much as this share of a numeric feature's range
EARLY_NARROWER = OFF_ROUND / 100  # young ranges are checked more often, but only for absurd widths
ISLAND_REVIEW = 61  # samples between two looks for a hollow range, or more if there are many features
YOUNG_CLASS = 32  # its 1st, 2nd, 4th... sample up to this brings a look too, since it may get few labels


@rare
def _move(m: Islands, j: int, low: float, high: float) -> None:
    """Give the feature a range that has little to do with its last one."""
    span = m.ranges[j]
    span.low = low
    span.high = high
    span.suspicion = 0.0
    m.moved[j] = True
    m.n_moved = m.n_moved + 1
    m.calm_turns[j] = 0
    m.features[j].mean, m.width[j] = low + (high - low) / 2.0, 0.0  # so that even an equal width is set anew
    _rescale(m, j)
    level_relevance(m, j)


@rare
def _review(m: Islands, j: int) -> None:
    """Adopt the range of the recent values if it is much narrower or lies elsewhere, and start a new one."""
    span = m.ranges[j]
    recent = m.recent_ranges[j]
    former = m.former_ranges[j]
    width, recent_width = span.high - span.low, recent.high - recent.low
    narrower = 0.0 < recent_width < width * (NARROWER if recent.count >= REVIEW else EARLY_NARROWER)
    elsewhere = recent_width > 0.0 and (recent.low > span.high or recent.high < span.low)
    if narrower and HOLLOW * recent_width > width and not elsewhere:
        span.low, span.high = recent.low, recent.high
    elif (narrower or elsewhere) and may_leave_for(m, j, recent.low, recent.high, m.clock - recent.count):
        if elsewhere:
            former.low, former.high = span.low, span.high
        _move(m, j, recent.low, recent.high)
    recent.count = recent.last_suspect = 0
    recent.suspicion = 0.0


@kernel
def _track_robustly(m: Islands, j: int, value: float) -> None:
    span = m.ranges[j]
    recent = m.recent_ranges[j]
    former = m.former_ranges[j]
    returning = former.low < value < former.high and value != m.last_sample[j]
    if returning and span.suspicion > LASTING and span.last_suspect == span.count - 1:
        _move(m, j, former.low, former.high)
        former.low = former.high = 0.0
    odd = is_far(m, j, value) or is_stuck(m, j)
    shunned = odd and contest(m, j, span.low, span.high, True, 0) > 0
    m.n_shunned += shunned
    m.trusted[j] = widen_robustly(span, value, not shunned)
    widen_robustly(recent, value, not shunned)
    if recent.count >= REVIEW or 2 * recent.count >= span.count >= WARM_UP:
        _review(m, j)


@kernel
def _rescale(m: Model, j: int) -> None:
    span, feature = m.ranges[j], m.features[j]
    width = span.high - span.low
    varies = span.highest > span.lowest if feature.declared else width > 1.0 / LARGEST
    scale = 1.0 / width if width > 1.0 / LARGEST else 0.0
    if m.scaling == UNSCALED and not feature.declared:
        scale = 1.0
    slack = SLACK if m.scaling == ROBUST else 0.0
    if m.is_nominal[j]:
        varies = span.highest > span.lowest
        scale = MISMATCH * varies
    elif width == 0.0 and span.count:
        m.anchor[j] = span.low
        if scale > 0.0:
            m.sketch_is_current[j] = False
    if abs(width - m.width[j]) > slack * width or abs(scale - m.scale[j]) > slack * scale:
        m.scale[j] = scale
        m.anchor[j] = span.low + width / 2.0
        m.width[j] = width
        m.searched = m.sketch_is_current[j] = False
    if varies and not feature.awake:
        wake_feature(m, j)


@rare
def _settle_prototypes(m: Model, j: int) -> None:
    """Put at a young feature's mean the prototypes that predate it or that a spike misplaced."""
    span, feature = m.ranges[j], m.features[j]
    # With a budget, a misplaced prototype is simply replaced. It may also stand for a rare class.
    repairing = m.scaling == ROBUST and m.budget == 0 and span.count >= WARM_UP
    floor, ceiling = fences(span.low, span.high)
    for k in range(m.n_prototypes):
        created = m.histories[k].created
        older = span.count <= WARM_UP and created < feature.first_seen
        if older or (repairing and created > 0 and not floor <= m.positions[k, j] <= ceiling):
            m.positions[k, j] = feature.mean
            m.searched = m.sketch_is_current[j] = False


@kernel
def _track_closely(m: Islands, j: int, value: float) -> None:
    span, feature = m.ranges[j], m.features[j]
    if span.count == WARM_UP + 1:  # from now on a value can be far, which the last search did not know
        m.searched = False
    if span.count == 1:
        feature.first_seen = m.clock + 1
        span.lowest = span.highest = value
    width = span.high - span.low
    if feature.declared:
        span.lowest = min(span.lowest, value)
        span.highest = max(span.highest, value)
        floor, ceiling = fences(span.low, span.high)
        m.trusted[j] = m.scaling != ROBUST or floor <= value <= ceiling
    elif m.scaling == ROBUST:
        _track_robustly(m, j, value)
    elif span.count == 1:
        span.low = span.high = value
    else:
        span.low, span.high = min(span.low, value), max(span.high, value)
    mean = min(max(feature.mean, span.low), span.high)
    feature.mean = mean + (min(max(value, span.low), span.high) - mean) / min(span.count, REVIEW)
    _rescale(m, j)
    if span.count <= WARM_UP or span.high - span.low < EARLY_NARROWER * width:
        _settle_prototypes(m, j)


@rare
def _track_category(m: Model, j: int) -> None:
    """Only its first two categories matter here. Its range stays empty, and no prototype moves along it."""
    span = m.ranges[j]
    span.lowest = min(span.lowest, m.sample[j]) if span.count > 1 else m.sample[j]
    span.highest = max(span.highest, m.sample[j])
    _rescale(m, j)


@inlined
def _note_calm(m: Islands, j: int) -> None:
    span, recent = m.ranges[j], m.recent_ranges[j]
    m.calm_low[j] = max(span.low, recent.low)
    m.calm_high[j] = min(span.high, recent.high)
    turns = min(REVIEW - recent.count, span.count - 2 * recent.count) - 1
    m.calm_turns[j] = turns if recent.count >= WARM_UP else 0


@inlined
def _claim_calm(m: Islands, j: int) -> bool:
    """Whether the value is calm, in which case it uses up a turn. It has no branch, and so vectorises."""
    inside = (m.sample[j] >= m.calm_low[j]) & (m.sample[j] <= m.calm_high[j])
    calm = inside & (m.present[j] > 0.0) & (m.calm_turns[j] > 0)
    m.calm_turns[j] -= calm
    return calm


@inlined
def _track_mean(m: Islands, j: int) -> None:
    m.features[j].mean += (m.sample[j] - m.features[j].mean) / min(m.ranges[j].count, REVIEW)


@kernel
def _track_feature(m: Islands, j: int) -> None:
    """For a present value that is not known to be calm."""
    value = m.sample[j]
    span = m.ranges[j]
    feature = m.features[j]
    robust = m.scaling == ROBUST and not (feature.declared or m.is_nominal[j])
    if robust:
        _note_calm(m, j)
        usual = _claim_calm(m, j)
        m.recent_ranges[j].count += 1
    else:
        usual = span.count >= WARM_UP and span.low <= value <= span.high
        usual = usual and (feature.awake != 0 or not feature.declared)
    span.count += 1
    m.trusted[j] = not m.is_nominal[j]
    if m.is_nominal[j]:
        if not feature.awake:
            _track_category(m, j)
    elif usual:
        _track_mean(m, j)
    else:
        m.calm_turns[j] = 0
        _track_closely(m, j, value)


@kernel
def track_ranges(m: Islands, label: int) -> None:
    """Let the sample update each feature's range and mean, and mark its suspected spikes."""
    m.n_moved = m.n_shunned = 0
    period = max(ISLAND_REVIEW, 2 * m.n_features + 1)
    if m.scaling == ROBUST and (m.clock % period == 0 or is_milestone(m, label, YOUNG_CLASS)):
        _cut_hollow_ranges(m)
    for j in range(n_padded(m)):
        m.trusted[j] = _claim_calm(m, j)
    ranges, recent_ranges = m.ranges, m.recent_ranges
    for j in range(m.n_features):
        if m.trusted[j] > 0.0:
            ranges[j].count += 1
            recent_ranges[j].count += 1
            _track_mean(m, j)
        elif m.present[j]:
            _track_feature(m, j)


@kernel
def _cut_hollow_ranges(m: Islands) -> None:
    for j in range(m.n_features):
        if m.present[j] and m.ranges[j].count > WARM_UP and not m.features[j].declared:
            low, high = blurred_island(m, j)
            if low < high:
                _move(m, j, low, high)


@kernel
def bring_home(m: Model, k: int) -> None:
    """A fixed prototype is never replaced, so where it lies far and its sample does not, it goes there."""
    for j in range(m.n_features):
        if m.trusted[j] and m.histories[k].created > 0 and is_far(m, j, m.positions[k, j]):
            m.positions[k, j] = m.sample[j]


@kernel
def adopt_given_prototypes(m: Model) -> None:
    """Bring the scales and the metric in line with prototypes and ranges that Python has set."""
    for label in range(m.n_classes if m.metric == LOCAL_MATRIX else 0):
        if m.classes[label].prototypes > 0 and squared_norm(m, m.omega[label]) == 0.0:
            start_local_matrix(m, label)
    for j in range(m.n_features):
        _rescale(m, j)
