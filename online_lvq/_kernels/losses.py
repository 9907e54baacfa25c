"""GLVQ's and LMLVQ's losses. Each turns distances into slopes: how the loss changes with each distance."""

import math

from online_lvq._kernels.model import CUSTOM, GLVQ, IDENTITY, NOBODY, SIGMOID, SOFT_PLUS, TINY, Model
from online_lvq._kernels.search import INDEX_BITS, find_within, settle_distance
from online_lvq._native.cpython import call_back
from online_lvq._native.jit import inlined, kernel

ASK_ACTIVATION, ASK_DISCRIMINANT = range(2)


@inlined
def relative_distance(d_plus: float, d_minus: float) -> tuple[float, float, float]:
    """GLVQ's mu, from -1 (surely right) to 1 (surely wrong), and its slopes by the two distances."""
    both = d_plus + d_minus
    if both < TINY:
        return 0.0, 0.0, 0.0
    inverse = 1.0 / both
    return (d_plus - d_minus) * inverse, 2.0 * d_minus * inverse**2, -2.0 * d_plus * inverse**2


@kernel
def activate(kind: int, beta: float, mu: float) -> tuple[float, float]:
    """An activation's value and slope."""
    if kind == IDENTITY:
        return mu, 1.0
    small = math.exp(-abs(beta * mu))  # never overflows
    sigmoid = (1.0 if mu >= 0.0 else small) / (1.0 + small)
    sigmoid_slope = beta * small / (1.0 + small) ** 2
    if kind == SIGMOID:
        return sigmoid, sigmoid_slope
    if kind == SOFT_PLUS:
        return max(beta * mu, 0.0) + math.log1p(small), beta * sigmoid
    return mu * sigmoid, sigmoid + mu * sigmoid_slope


@inlined
def _ask_user(m: Model, request: int) -> None:
    if not m.callback_failed:
        m.callback_failed = True  # until Python says otherwise
        call_back(m.callback, request)


@inlined
def _add_mover(m: Model, k: int, slope: float) -> None:
    m.movers[m.n_movers], m.slopes[m.n_movers] = k, slope
    m.n_movers += 1


@kernel
def _glvq(m: Model) -> None:
    d_plus, d_minus = m.distances[m.plus], m.distances[m.minus]
    if m.rooted:
        d_plus, d_minus = math.sqrt(d_plus), math.sqrt(d_minus)
    if m.custom_discriminant:
        m.exchange[0], m.exchange[1] = d_plus, d_minus
        _ask_user(m, ASK_DISCRIMINANT)
        mu = m.exchange[0]
        by_plus = m.exchange[1]
        by_minus = m.exchange[2]
    else:
        mu, by_plus, by_minus = relative_distance(d_plus, d_minus)
    if m.activation == CUSTOM:
        m.exchange[0] = mu
        _ask_user(m, ASK_ACTIVATION)
        m.loss, by_mu = m.exchange[0], m.exchange[1]
    else:
        m.loss, by_mu = activate(m.activation, m.beta, mu)
    if m.rooted:
        by_plus = by_plus / (2.0 * d_plus) if d_plus > 0.0 else 0.0
        by_minus = by_minus / (2.0 * d_minus) if d_minus > 0.0 else 0.0
    _add_mover(m, m.plus, by_mu * by_plus)
    _add_mover(m, m.minus, by_mu * by_minus)


@kernel
def _lmlvq(m: Model) -> None:
    distances, labels = m.distances, m.labels
    m.loss = distances[m.plus]
    _add_mover(m, m.plus, 1.0)
    if m.minus == NOBODY:
        return
    unit = max(distances[m.plus] + distances[m.minus], TINY) if m.relative_margin else 1.0
    reach, softness = distances[m.plus] + m.margin * unit, m.softness * unit
    if distances[m.minus] >= reach:
        return
    label = labels[m.plus]
    for i in range(find_within(m, reach)):
        k = settle_distance(m, m.found[i]) & INDEX_BITS
        if distances[k] < reach and labels[k] != label:
            hinge = reach - distances[k]
            push = hinge / softness
            m.loss += hinge * push / 2.0
            m.slopes[0] += push
            _add_mover(m, k, -push)


@kernel
def assess(m: Model) -> None:
    """`m.loss`, and the movers with their slopes. The loss is NaN while it lacks a prototype."""
    m.loss, m.n_movers = math.nan, 0
    if m.plus == NOBODY:
        return
    if m.loss_kind != GLVQ:
        _lmlvq(m)
    elif m.minus != NOBODY:
        _glvq(m)
