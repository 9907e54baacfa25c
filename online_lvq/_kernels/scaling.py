"""Running ranges: plain min/max, and the kind that a spike cannot stretch."""

from typing import Any

from online_lvq._kernels.metrics import squared_norm, start_local_matrix, wake_feature
from online_lvq._kernels.model import LARGEST, LOCAL_MATRIX, ROBUST, UNSCALED, Model
from online_lvq._native.jit import inlined, kernel

# Round readings would land exactly on a round threshold, where rounding error, and so their unit, decides.
OFF_ROUND = 1.0001
WARM_UP = 32  # values after which a range is trusted enough to judge the next ones
FENCE = 1.0 * OFF_ROUND  # a value this many widths beyond the range is a suspected spike
SUSPICION_DECAY = 0.98  # for each value
LASTING = 5.0  # suspects this dense are a change of range
REVIEW = 1024  # values between two checks for a range that has narrowed
SLACK = 0.05 * OFF_ROUND  # a scale follows its range only past this change, so that searches stay valid
NARROWER = OFF_ROUND / 4
LOPSIDED = (
    1000.0 * OFF_ROUND
)  # of three values, one this much further from the middle than the other is a spike
MISMATCH = 0.5  # two categories differ by as much as this share of a numeric feature's range
EARLY_NARROWER = OFF_ROUND / 100  # young ranges are checked more often, but only for absurd widths


@inlined
def _fences(low: float, high: float) -> tuple[float, float]:
    if high == low:  # nothing to judge by, and a rare flag has to get in
        return -LARGEST, LARGEST
    reach = FENCE * (high - low)
    return low - reach, high + reach


@kernel
def _warm_up(span: Any, value: float) -> None:
    """The range so far, less the one extreme on each side if it lies far from all the rest."""
    if span.count == 1:
        span.lowest = span.highest = value
        span.second_lowest, span.second_highest = LARGEST, -LARGEST
    else:
        span.second_lowest = min(span.second_lowest, max(span.lowest, value))
        span.second_highest = max(span.second_highest, min(span.highest, value))
        span.lowest, span.highest = min(span.lowest, value), max(span.highest, value)
    span.low, span.high = span.lowest, span.highest
    if span.second_lowest < span.second_highest:
        floor, ceiling = _fences(span.second_lowest, span.second_highest)
        if span.lowest < floor:
            span.low = span.second_lowest
        if span.highest > ceiling:
            span.high = span.second_highest
    elif span.second_lowest == span.second_highest:
        below, above = span.second_lowest - span.lowest, span.highest - span.second_highest
        if below > LOPSIDED * above > 0.0:
            span.low = span.second_lowest
        if above > LOPSIDED * below > 0.0:
            span.high = span.second_highest


@kernel
def _widen_robustly(span: Any, value: float) -> bool:
    """Take in a value, and say whether it is believed."""
    if span.count <= WARM_UP:
        _warm_up(span, value)
        return span.low <= value <= span.high
    floor, ceiling = _fences(span.low, span.high)
    believed = floor <= value <= ceiling
    if not believed:
        span.suspicion = 1.0 + span.suspicion * SUSPICION_DECAY ** float(span.count - span.last_suspect)
        span.last_suspect = span.count
    if believed or span.suspicion > LASTING:
        span.low = min(span.low, max(value, floor))
        span.high = max(span.high, min(value, ceiling))
    return believed


@kernel
def _review(m: Model, j: int) -> None:
    """Adopt the range of the recent values if it is much narrower, and start a new one."""
    span, recent = m.ranges[j], m.recent_ranges[j]
    width, recent_width = span.high - span.low, recent.high - recent.low
    if 0.0 < recent_width < width * (NARROWER if recent.count >= REVIEW else EARLY_NARROWER):
        span.low, span.high = recent.low, recent.high
    recent.count = recent.last_suspect = 0
    recent.suspicion = 0.0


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
        m.scale[j], m.anchor[j], m.width[j] = scale, span.low + width / 2.0, width
        m.searched = m.sketch_is_current[j] = False
    if varies and not feature.awake:
        wake_feature(m, j)


@kernel
def _settle_prototypes(m: Model, j: int) -> None:
    """Put at a young feature's mean the prototypes that predate it or that a spike misplaced."""
    span, feature = m.ranges[j], m.features[j]
    # With a budget, a misplaced prototype is simply replaced. It may also stand for a rare class.
    repairing = m.scaling == ROBUST and m.budget == 0 and span.count >= WARM_UP
    floor, ceiling = _fences(span.low, span.high)
    for k in range(m.n_prototypes):
        created = m.histories[k].created
        older = span.count <= WARM_UP and created < feature.first_seen
        if older or (repairing and created > 0 and not floor <= m.positions[k, j] <= ceiling):
            m.positions[k, j] = feature.mean
            m.searched = m.sketch_is_current[j] = False


@kernel
def _track_closely(m: Model, j: int, value: float) -> None:
    span, recent, feature = m.ranges[j], m.recent_ranges[j], m.features[j]
    if span.count == 1:
        feature.first_seen = m.clock + 1
        span.lowest = span.highest = value
    width = span.high - span.low
    if feature.declared:
        span.lowest, span.highest = min(span.lowest, value), max(span.highest, value)
        floor, ceiling = _fences(span.low, span.high)
        m.trusted[j] = m.scaling != ROBUST or floor <= value <= ceiling
    elif m.scaling == ROBUST:
        m.trusted[j] = _widen_robustly(span, value)
        _widen_robustly(recent, value)
        if recent.count >= REVIEW or 2 * recent.count >= span.count >= WARM_UP:
            _review(m, j)
    elif span.count == 1:
        span.low = span.high = value
    else:
        span.low, span.high = min(span.low, value), max(span.high, value)
    mean = min(max(feature.mean, span.low), span.high)
    feature.mean = mean + (min(max(value, span.low), span.high) - mean) / min(span.count, REVIEW)
    _rescale(m, j)
    if span.count <= WARM_UP or span.high - span.low < EARLY_NARROWER * width:
        _settle_prototypes(m, j)


@kernel
def _track_category(m: Model, j: int) -> None:
    """Only its first two categories matter here. Its range stays empty, and no prototype moves along it."""
    span = m.ranges[j]
    span.lowest = min(span.lowest, m.sample[j]) if span.count > 1 else m.sample[j]
    span.highest = max(span.highest, m.sample[j])
    _rescale(m, j)


@kernel
def track_ranges(m: Model) -> None:
    """Let the sample update each feature's range and mean, and mark its suspected spikes."""
    ranges, recent_ranges, features = m.ranges, m.recent_ranges, m.features
    sample, present, trusted = m.sample, m.present, m.trusted
    robust = m.scaling == ROBUST
    for j in range(m.n_features):
        trusted[j] = present[j]
        if not present[j]:
            continue
        value, span, recent = sample[j], ranges[j], recent_ranges[j]
        span.count += 1
        if m.is_nominal[j]:
            trusted[j] = False
            if not features[j].awake:
                _track_category(m, j)
            continue
        usual = span.count > WARM_UP and span.low <= value <= span.high
        if features[j].declared:
            usual = usual and features[j].awake != 0
        elif robust:
            recent.count += 1
            due = recent.count >= REVIEW or 2 * recent.count >= span.count
            usual = usual and not due and recent.count > WARM_UP and recent.low <= value <= recent.high
        if usual:
            features[j].mean += (value - features[j].mean) / min(span.count, REVIEW)
        else:
            _track_closely(m, j, value)


@kernel
def adopt_given_prototypes(m: Model) -> None:
    """Bring the scales and the metric in line with prototypes and ranges that Python has set."""
    for label in range(m.n_classes if m.metric == LOCAL_MATRIX else 0):
        if m.classes[label].prototypes > 0 and squared_norm(m, m.omega[label]) == 0.0:
            start_local_matrix(m, label)
    for j in range(m.n_features):
        _rescale(m, j)
