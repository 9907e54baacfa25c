"""Whether more prototypes would pay.

A smaller budget would have lost the prototypes that have long been idle. Where the concept is fine-grained,
one of those that lies nearest to a sample is right more often than the next three together. Where the errors
are noise it is no better than they, and where the concept drifts it is worse. The payoff is that gain in
accuracy. It is kept apart for newcomers, which show what further insertions would bring.
"""

from online_lvq._kernels.model import LEARNED, SETTING, Model
from online_lvq._kernels.search import INDEX_BITS, find_closest, first_impartial
from online_lvq._native.fields import Number, Table
from online_lvq._native.jit import inlined, kernel

USUAL_BUDGET, LARGEST_BUDGET = 512, 4096  # of max_prototypes="auto"
OF_ALL, OF_NEWCOMERS = range(2)
IDLE, FORSAKEN = 0.25, 1.0  # samples without use, for each prototype that there is
NEWCOMER = 10.0  # a prototype is one until it has this many wins
MEMORY = 1600  # samples
CAUTION = 400  # a new model starts as if this many had shown no payoff
GROWING, SHRINKING = 0.02, 0.005  # the payoffs above and below which the number of prototypes changes
SHRINKING_PERIOD = 4  # samples for each prototype that is given up


class Payoff(Model):
    ceiling = Number(int, SETTING)  # how far the prototypes may grow past the budget, or 0
    payoffs = Table("<f8", LEARNED, "payoff")


@inlined
def _is_unused(m: Payoff, k: int, span: float) -> bool:
    return m.clock - m.histories[k].last_used > span * m.n_prototypes


@inlined
def _verdict_of_three(m: Payoff, start: int) -> int:
    """The commonest class among three of the closest, or else the nearest one's."""
    second = m.labels[m.closest[start + 1] & INDEX_BITS]
    agreed = second == m.labels[m.closest[start + 2] & INDEX_BITS]
    return second if agreed else m.labels[m.closest[start] & INDEX_BITS]


@kernel
def measure_payoff(m: Payoff, label: int) -> None:
    """Replays let a quiet class keep its prototypes. They earn no more, since the model has them by heart."""
    if not m.n_closest:
        find_closest(m)
    first, gain = first_impartial(m), 0.0
    nearest = m.closest[first] & INDEX_BITS
    if first + 3 < m.n_closest and _is_unused(m, nearest, IDLE):
        gain = 1.0 * (m.labels[nearest] == label) - (_verdict_of_three(m, first + 1) == label)
    share = 1.0 / min(m.clock - m.born + CAUTION, MEMORY)
    payoffs = m.payoffs
    new = m.histories[nearest].wins < NEWCOMER and not m.rehearsing
    payoffs[OF_ALL] += share * (gain - payoffs[OF_ALL])
    payoffs[OF_NEWCOMERS] += share * (gain * new - payoffs[OF_NEWCOMERS])


@inlined
def may_grow(m: Payoff) -> bool:
    return m.n_prototypes < m.ceiling and m.payoffs[OF_NEWCOMERS] > GROWING


@inlined
def may_shrink(m: Payoff) -> bool:
    grown = m.ceiling > 0 and m.n_prototypes > max(m.budget, m.per_class * m.n_taught_classes)
    return grown and m.clock % SHRINKING_PERIOD == 0 and m.payoffs[OF_NEWCOMERS] < SHRINKING


@inlined
def is_needless(m: Payoff, k: int) -> bool:
    """Where newcomers do not pay, the settled prototypes may be just those that the concept needs."""
    forsaken = m.histories[k].wins < NEWCOMER and _is_unused(m, k, FORSAKEN)
    return forsaken or m.payoffs[OF_ALL] < SHRINKING
