"""Each channel's forecast from its own latest values, and how much a reading surprises it.

The forecast is an autoregression, fitted by least squares. Its errors, and their sizes, are watched by
exponentially weighted control charts (Roberts, 1959).
"""

import math

import numpy as np

from online_lvq._kernels.channels import MEMORY, OPENING_STEPS, allowance, clipped
from online_lvq._kernels.model import LEARNED, SCRATCH, STREAM
from online_lvq._kernels.remoteness import Prototypes
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel

ORDER, RIDGE, REFIT, HEAVIEST = 3, 4.0, 16, 6.0  # the last bounds a weight
# Counts of learned readings, from which errors are measured, then smoothed, then trusted.
MEASURED, SMOOTHED, TRUSTED = 16, 32, 64
BIAS_RATE, NOISE_RATE = 0.05, 0.1
# The least deviation of each chart, in deviations of one error. Gaussian errors would give 1 and 0.6 below.
LEAST_BIAS, LEAST_NOISE = 0.75 * math.sqrt(BIAS_RATE / 2), 0.6 * math.sqrt(NOISE_RATE / 2)
CHART_LIMIT = 5.0  # in deviations
CHART_REACH = 3.0  # a chart is learned as no further out, or the onset of a fault would raise its own limit
SPIKE, JUMP, CALM = 10.0, 6.0, 2.5  # in deviations of one error
WIDEST = 4.0  # the noise chart's errors are clipped here, so that one outlier cannot trip it
PERSISTENCE = 3  # readings after which a jump is a step, and a calm is the end of a fault
WINDUP = 2.0  # a chart stops at this many times its limit, so that an alarm ends soon after its cause
LOUD, LOUDNESS_RATE = 0.25, 0.15  # the share of errors that jump one way in a fault whose end is plain
FAMILIAR = 0.7  # a reading less remote than this lies in a known state
LENIENCE = 1.1  # how much a chart's variance grows for each alarm that is called normal

# As they run, and as they were at the latest refit.
_RUNNING = ("size", "square", "bias_square", "noise_square")
_FITTED = ("intercept", "usual_size", "deviation", "bias_deviation", "noise_deviation")
FIT = np.dtype([("n", "<i8"), ("switches", "<i8"), *((name, "<f8") for name in _RUNNING + _FITTED)])
CHART = np.dtype(
    [("bias", "<f8"), ("noise", "<f8"), ("loudness", "<f8"), ("n_jumps", "<i8"), ("n_calm", "<i8")]
)


class Forecasts(Prototypes):
    fits = Table(FIT, LEARNED, "feature")
    weights = Table("<f8", LEARNED, "feature", "lag")  # the last is unused
    means = Table("<f8", LEARNED, "feature", "lag")
    covariances = Table("<f8", LEARNED, "feature", "lag", "lag")
    lags = Table("<f8", STREAM, "feature", "lag")  # the latest first. The last is for the value at hand.
    charts = Table(CHART, STREAM, "feature")

    forecast = Table(np.float64, SCRATCH, "feature")
    errors = Table(np.float64, SCRATCH, "feature")  # clipped
    next_charts = Table(CHART, SCRATCH, "feature")
    surprises = Table(np.float64, SCRATCH, "feature", "surprise")  # BIAS, NOISE and LEAP, over their limits
    system = Table(np.float64, SCRATCH, "lag", "lag")
    switching = Number(int, SCRATCH)  # 1 plus the channel that shows a change to another normal state
    returning = Number(int, SCRATCH)  # that change only undoes a fault, so the fits still hold
    recovered = Number(int, SCRATCH)  # a loud fault has ended


BIAS, NOISE, LEAP = range(3)


@inlined
def is_forecast(m: Forecasts, j: int) -> bool:
    return m.reading[j] == m.reading[j] and not m.is_nominal[j]


@inlined
def _chart(m: Forecasts, j: int, familiar: bool, taught: bool) -> None:
    fit, old, new, error = m.fits[j], m.charts[j], m.next_charts[j], m.reading[j] - m.forecast[j]
    deviation, trusted = max(fit.deviation, m.grain[j]), fit.n >= TRUSTED
    m.errors[j] = clipped(error, JUMP * deviation if trusted else m.spreads[j].reach)
    new.n_jumps = old.n_jumps + 1 if trusted and abs(error) > JUMP * deviation else 0
    new.n_calm = old.n_calm + 1 if abs(error) < CALM * deviation else 0
    direction = 0.0 if not new.n_jumps else 1.0 if error > 0 else -1.0
    new.loudness = old.loudness + LOUDNESS_RATE * (direction - old.loudness)
    known = familiar and m.gaps[j] < abs(error) / 3  # the prototypes foresaw what the forecast did not
    if new.n_jumps > PERSISTENCE and (known or taught):
        m.switching = j + 1
        m.returning |= not taught and direction * old.loudness < -LOUD
    excused = known and fit.switches > 0 and new.n_jumps > 0
    new.bias, new.noise = old.bias, old.noise
    if fit.n >= SMOOTHED and not excused:
        new.bias += BIAS_RATE * (m.errors[j] - old.bias)
        new.noise += NOISE_RATE * (min(abs(m.errors[j]), WIDEST * deviation) - fit.usual_size - old.noise)
    if trusted:
        leeway = m.leeway * allowance(fit.n)
        bias_limit = CHART_LIMIT * leeway * max(fit.bias_deviation, LEAST_BIAS * deviation)
        noise_limit = CHART_LIMIT * leeway * max(fit.noise_deviation, LEAST_NOISE * deviation)
        new.bias = clipped(new.bias, WINDUP * bias_limit)
        m.surprises[j, BIAS], m.surprises[j, NOISE] = abs(new.bias) / bias_limit, new.noise / noise_limit
        m.surprises[j, LEAP] = 0.0 if excused else abs(error) / (SPIKE * leeway * deviation)


@kernel
def measure_surprises(m: Forecasts, taught: bool) -> None:
    """Nothing that is stored changes: the charts' new values go to `next_charts`."""
    remotest, loudest, m.switching, m.returning, m.recovered = m.remoteness, LOUD, 0, False, False
    for j in range(m.n_features):
        remotest = max(remotest, m.farness[j])
    for j in range(m.n_features):
        m.surprises[j, BIAS] = m.surprises[j, NOISE] = m.surprises[j, LEAP] = 0.0
        if is_forecast(m, j):
            m.forecast[j] = m.fits[j].intercept
            for lag in range(ORDER):
                m.forecast[j] += m.weights[j, lag] * m.lags[j, lag]
            _chart(m, j, remotest < FAMILIAR, taught)
            loudness = abs(m.next_charts[j].loudness)
            if loudness > loudest:
                loudest, m.recovered = loudness, m.next_charts[j].n_calm >= PERSISTENCE
    for j in range(m.n_features if m.switching or m.recovered else 0):
        m.surprises[j, BIAS] = m.surprises[j, NOISE] = m.next_charts[j].bias = m.next_charts[j].noise = 0.0
        m.surprises[j, LEAP] *= not m.switching


@kernel
def _refit(m: Forecasts, j: int) -> None:
    """Solve the normal equations by Gauss-Jordan elimination. The ridge keeps every pivot positive."""
    fit, system, variance = m.fits[j], m.system, m.covariances[j, ORDER, ORDER]
    fit.intercept = m.means[j, ORDER]
    for a in range(ORDER):
        for b in range(ORDER + 1):
            system[a, b] = m.covariances[j, a, b]
        system[a, a] += RIDGE * max(variance, m.grain[j] ** 2) / min(fit.n, MEMORY)
    for pivot in range(ORDER):
        for a in range(ORDER):
            factor = system[a, pivot] / system[pivot, pivot] if a != pivot else 0.0
            for b in range(ORDER + 1):
                system[a, b] -= factor * system[pivot, b]
    for lag in range(ORDER):
        weight = system[lag, ORDER] / system[lag, lag]
        m.weights[j, lag] = clipped(weight, HEAVIEST) if weight == weight else 0.0
        fit.intercept -= m.weights[j, lag] * m.means[j, lag]
    fit.usual_size, fit.deviation = fit.size, math.sqrt(fit.square)
    fit.bias_deviation, fit.noise_deviation = math.sqrt(fit.bias_square), math.sqrt(fit.noise_square)


@inlined
def _forget_latest(m: Forecasts, j: int) -> None:
    m.charts[j].bias = m.charts[j].noise = m.charts[j].loudness = 0.0
    m.charts[j].n_jumps = 0
    for lag in range(ORDER + 1):
        m.lags[j, lag] = m.reading[j]


@inlined
def _start_afresh(m: Forecasts, j: int) -> None:
    _forget_latest(m, j)
    m.fits[j].n, m.fits[j].intercept = 0, m.reading[j]
    for lag in range(ORDER + 1):
        m.means[j, lag], m.weights[j, lag] = m.reading[j], 0.0


@inlined
def _fading_share(n: int) -> float:
    """Weighs each error by its rank, since the first forecasts are the worst."""
    return max(2.0 / (n + 1), 1.0 / MEMORY)


@kernel
def _fit_reading(m: Forecasts, j: int) -> None:
    fit, chart, gaps, error = m.fits[j], m.charts[j], m.system[ORDER], m.errors[j]
    fit.n += 1
    share = 1.0 / min(fit.n, MEMORY)
    for a in range(ORDER + 1):
        gaps[a] = clipped(m.lags[j, a] - m.means[j, a], m.spreads[j].reach)
        m.means[j, a] += share * gaps[a]
    for a in range(ORDER + 1):
        for b in range(ORDER + 1):
            m.covariances[j, a, b] = (1.0 - share) * (m.covariances[j, a, b] + share * gaps[a] * gaps[b])
    if fit.n > MEASURED:
        share = _fading_share(fit.n - MEASURED)
        widest = WIDEST * fit.deviation if fit.n > TRUSTED else np.inf
        fit.size += share * (min(abs(error), widest) - fit.size)
        fit.square += share * (error * error - fit.square)
    if fit.n > SMOOTHED:
        share = _fading_share(fit.n - SMOOTHED)
        reach = CHART_REACH if fit.n > TRUSTED else np.inf
        deviation = max(fit.deviation, m.grain[j])
        bias = clipped(chart.bias, reach * max(fit.bias_deviation, LEAST_BIAS * deviation))
        noise = clipped(chart.noise, reach * max(fit.noise_deviation, LEAST_NOISE * deviation))
        fit.bias_square += share * (bias * bias - fit.bias_square)
        fit.noise_square += share * (noise * noise - fit.noise_square)
    if fit.n % REFIT == 0:
        _refit(m, j)


@kernel
def advance_forecast(m: Forecasts, j: int, learning: bool) -> None:
    """Move one channel on in time."""
    fit, chart, new, spread = m.fits[j], m.charts[j], m.next_charts[j], m.spreads[j]
    if m.returning:
        _forget_latest(m, j)
        return
    fit.switches += m.switching == j + 1
    if m.switching or (fit.n < MEASURED and spread.n_steps < OPENING_STEPS and spread.n_seen <= MEASURED):
        _start_afresh(m, j)
        return
    chart.bias, chart.noise, chart.loudness = new.bias, new.noise, new.loudness * (not m.recovered)
    chart.n_jumps, chart.n_calm = new.n_jumps, new.n_calm
    # A spike must not spoil the next forecasts.
    m.lags[j, ORDER] = m.forecast[j] if 0 < chart.n_jumps <= PERSISTENCE + 1 else m.reading[j]
    if learning:
        _fit_reading(m, j)
        if max(m.surprises[j, BIAS], m.surprises[j, NOISE]) > 1.0:  # yet it was called normal
            fit.bias_square = LENIENCE * max(fit.bias_square, (LEAST_BIAS * fit.deviation) ** 2)
            fit.noise_square = LENIENCE * max(fit.noise_square, (LEAST_NOISE * fit.deviation) ** 2)
            fit.bias_deviation, fit.noise_deviation = math.sqrt(fit.bias_square), math.sqrt(fit.noise_square)
    for lag in range(ORDER - 1, -1, -1):
        m.lags[j, lag] = m.lags[j, lag - 1 if lag else ORDER]
