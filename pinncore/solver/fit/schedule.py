"""When a joint fit raises its penalty weight, and when it stops. Both follow from its history."""

from collections.abc import Sequence
from typing import NamedTuple

# Penalty weights. From the first, the physics is firm enough to choose the smoothing by.
FIRM, ENOUGH, STRICTEST = 1.0, 10.0, 300.0
PATIENCE = 4  # Rounds at one penalty weight, before we settle for less than `ENOUGH`.
SETTLED = 0.2  # In standard errors: a round that moves the answer less than this may be the last.


class Standing(NamedTuple):
    """How things stand before a round of training."""

    penalty_weight: float
    violation: float  # The norm of the physics' weighted residuals.
    misfit: float  # As a fraction of the data's spread.
    score: float  # Of generalised cross-validation: the misfit that new readings would have.
    change: float  # In the last round, in standard errors.


def waited(history: Sequence[Standing]) -> int:
    """The number of rounds at the present penalty weight."""
    return sum(each.penalty_weight == history[-1].penalty_weight for each in history)


def is_still_smoothing(history: Sequence[Standing], weight: float) -> bool:
    """Whether the physics, even as guessed, does the fit good by smoothing it.

    What is sought waits until then, or a coefficient of a noisy derivative would shrink to nothing.
    """
    improving = len(history) < 3 or history[-1].score < history[-2].score
    return len(history) == 1 or (improving and weight < FIRM / 2)


def next_weight(history: Sequence[Standing], noise: float) -> float:
    """Raise the weight for as long as the network's own error does not drown the data."""
    now, weight = history[-1], history[-1].penalty_weight
    if len(history) == 1 or (weight >= FIRM / 2 and now.change > 3 and waited(history) < 3):
        return weight  # Long steps are easier while the weight is low.
    if weight < FIRM:
        return min(5 * weight, 2 * FIRM)
    if weight < ENOUGH:  # The misfit is no guide: a network that bends makes it small.
        return 3 * weight if now.violation < 0.6 * now.score else weight
    harmless = (3 * now.violation) ** 2 < min(0.2 * now.misfit**2, 30 * noise**2)
    return min(3 * weight, STRICTEST) if harmless else weight


def is_finished(history: Sequence[Standing], weight: float, goal: float, steady: bool) -> bool:
    """`weight` is the next round's, and `steady` says that it would have the last one's loss."""
    now = history[-1]
    if now.penalty_weight < FIRM or now.penalty_weight < weight <= 3 * ENOUGH:
        return False
    if now.penalty_weight < ENOUGH and waited(history) < PATIENCE:
        return False  # While the network may bend the equation, the bands are too wide.
    residual, earlier = (each.violation / each.penalty_weight for each in (now, history[-2]))
    converging = goal < residual < 0.7 * earlier and now.violation > 0.3 * now.misfit
    return not converging and now.change < SETTLED * (1 if steady else 0.3)
