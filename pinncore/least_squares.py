"""Levenberg–Marquardt: make a vector of residuals r(w) small by changing the weights w."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

FIRST_DAMPING = 1e-3
LEAST_DAMPING = 1e-18
LEAST_FALL = 1e-12  # A loss that falls by a smaller fraction than this has stalled.
RETRIES = 25  # Each retry quadruples the damping, so the last step tried is vanishingly short.
TRIES = 8  # Evaluations of one step: the straight one, and then its corrections.


@dataclass(frozen=True)
class Step:
    """Where one step arrived: the weights, their loss |r|², and the damping to try next."""

    weights: Tensor
    loss: float
    damping: float


def damped_solver(jacobian: Tensor) -> Callable[[float], Callable[[Tensor], Tensor]]:
    """Prepare to find the change d that minimises |r + J d|² + μ|d|², for any μ and r.

    That change is d = −(JᵀJ + μI)⁻¹Jᵀr, and equally d = −Jᵀ(JJᵀ + μI)⁻¹r. We use whichever has the
    smaller matrix. μ is the damping times that matrix's largest entry, so damping has no units.
    """
    wide = jacobian.shape[0] < jacobian.shape[1]
    tall = jacobian.T if wide else jacobian
    matrix: Any = tall.numpy() if tall.is_cpu else tall  # NumPy sees the symmetry: half the work.
    gram = torch.as_tensor(matrix.T @ matrix, device=tall.device)

    def with_damping(damping: float) -> Callable[[Tensor], Tensor]:
        damped = gram.clone()
        damped.diagonal().add_(damping * gram.diagonal().max())
        factor, failed = torch.linalg.cholesky_ex(damped)
        if failed:  # Too little damping for this precision: a NaN step is refused like any bad one.
            factor.fill_(torch.nan)

        def inverse(vector: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(factor, vector[:, None], upper=False)
            return torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0]

        return lambda r: -(jacobian.T @ inverse(r) if wide else inverse(jacobian.T @ r))

    return with_damping


def follow_the_bend(
    residuals_after: Callable[[Tensor], Tensor],
    r: Tensor,
    jacobian: Tensor,
    cancel: Callable[[Tensor], Tensor],
) -> tuple[Tensor, float, bool]:
    """One step: the change d, the loss after it, and whether it needed no correction.

    The damped Gauss–Newton step cancels r as if r(w + d) = r + Jd. Really r bends, and
    r(w + d) = r + bend + Jd. So we measure the bend, and cancel r + bend in place of r. That costs
    one evaluation and no new Jacobian. (Done once, it is known as geodesic acceleration.)
    """
    change = cancel(r)
    good_enough = (r.square().sum() + (r + jacobian @ change).square().sum()).item() / 2
    best, lowest = change, math.inf
    for attempt in range(TRIES if change.isfinite().all() else 0):
        after = residuals_after(change)
        loss = after.square().sum().item()
        if loss <= good_enough:  # At least half of the promised fall.
            return change, loss, attempt == 0
        if not loss < lowest:
            break
        best, lowest = change, loss
        change = cancel(after - jacobian @ change)
    return best, lowest, False


def levenberg_marquardt(
    residuals: Callable[[Tensor], Tensor],
    linearise: Callable[[Tensor], tuple[Tensor, Tensor]],
    weights: Tensor,
    steps: int,
    damping: float = FIRST_DAMPING,
) -> Iterator[Step]:
    """Yield up to `steps` steps, each with a lower loss. Stop early when no step lowers it.

    `residuals(w)` is the vector r. `linearise(w)` is r together with its Jacobian J = ∂r/∂w.
    The damping rises after a step that fails, and falls after one that works.
    """

    def residuals_after(change: Tensor) -> Tensor:
        return residuals(weights + change)

    for _ in range(steps):
        r, jacobian = linearise(weights)
        solver, before = damped_solver(jacobian), r.square().sum().item()
        for _ in range(RETRIES):
            change, loss, straight = follow_the_bend(residuals_after, r, jacobian, solver(damping))
            if loss < (1 - LEAST_FALL) * before:
                break
            if loss <= (1 + LEAST_FALL) * before:  # Flat: a shorter step would do no better.
                return
            damping *= 4
        else:
            return
        weights, damping = weights + change, max(damping / (4 if straight else 2), LEAST_DAMPING)
        yield Step(weights, loss, damping)
