"""Minimise the joint loss in rounds, in which the penalty weight rises.

So the network follows the data first, and the physics later. Each round draws fresh points, revises
the noise and the priors, and takes a few steps of Levenberg–Marquardt.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Generator, Tensor

from pinncore.progress import progress
from pinncore.solver.fit import preparing, schedule
from pinncore.solver.fit.data_terms import data_terms
from pinncore.solver.fit.guesses import Sought
from pinncore.solver.fit.joint import JointLoss
from pinncore.solver.fit.measurements import Measurements
from pinncore.solver.fit.schedule import FIRM, SETTLED, Standing
from pinncore.solver.fit.smoothing import Inference
from pinncore.solver.fit.spline_model import SplineModel
from pinncore.solver.pinn.loss import Batch, residual_vector
from pinncore.solver.pinn.model import Model
from pinncore.solver.pinn.training import Budget, descend

MOST_STARTS, MOST_ROUNDS = 8, 40
WORK = 32.0  # For one start, in the units of `Budget`.
MISJUDGED = 4  # A guess is far out if the function turns out this many times larger or smaller.


@dataclass
class JointFit(JointLoss):
    """The state of the training. `run` is its loop."""

    guessed: dict[str, float] = field(default_factory=dict)  # The size of each guess.
    ceilings: dict[str, float] = field(default_factory=dict)  # The most that we would expect.
    errors: dict[str, np.ndarray] = field(default_factory=dict)  # Standard errors, by name.
    budget: Budget = field(default_factory=lambda: Budget(WORK))
    damping: float = field(init=False)
    inference: Inference = field(init=False)  # The latest.
    change: float = np.inf  # How far the last round moved the answer, in standard errors.

    def run(self, may_give_up: bool) -> dict[str, float]:
        """Train until the answer settles. Or give up early, and return what was `misjudged`."""
        self.follow_the_data()
        preparing.check_scale_is_fixed(
            self.readouts(), self.physics(), self.known_values(), self.model, self.random
        )
        history: list[Standing] = []
        frozen, means, drifts = True, [self.answer()], []
        for rounds_left in progress(range(MOST_ROUNDS)[::-1], "fitting"):
            self.refresh()
            physics = self.physics_batches(self.penalty_weight)
            readings = self.batches(data_terms(self.data, self.cells, self.model))
            history.append(self.take_stock(physics, readings))
            weight = schedule.next_weight(history, self.noise)
            factor, self.penalty_weight = weight / self.penalty_weight, weight
            self.damping /= factor**2  # It is relative to the physics' rows.
            physics = [replace(each, scale=factor * each.scale) for each in physics]

            known = self.batches(self.known_values())
            settings = self.choice, self.roughness_weight
            self.inference = self.infer(physics, readings, known)
            mean, covariance = self.inference.posterior(self.choice)
            self.errors = self.standard_errors(covariance)
            steady = factor == 1 and settings == (self.choice, self.roughness_weight)
            done = schedule.is_finished(history, weight, self.setting.goal, steady)
            best, change = self.model, self.change
            if self.is_biased:  # The posterior's mean settles long before the training does.
                means.append(self.answer(best := self.with_scalars(self.centre + mean)))
                drifts.append(change := self.distance(*means[-2:]))
                done = done or (weight >= FIRM and max(drifts[-2:]) < SETTLED)
            if done or self.budget.left <= 0 or not rounds_left:
                self.model, self.change = best, change
                break

            frozen = frozen and schedule.is_still_smoothing(history, weight)
            penalties = [*self.roughness_penalty(), *self.batches(self.priors())]
            self.train([*physics, *readings, *known, *penalties], frozen)
            if may_give_up and (factors := self.misjudged()):
                return factors
            if isinstance(self.model, SplineModel) and weight >= FIRM / 2:
                allowed = max(self.noise / 2, weight * self.setting.goal)
                self.model = self.model.refined(physics[0].residuals(self.model), allowed)
        return {}

    def follow_the_data(self) -> None:
        """A first solution that is only smooth, on the scale of the gaps between the readings."""
        gap = 2 / (self.count / len(self.cells)) ** (1 / len(self.model.box))
        readings = self.batches(data_terms(self.data, self.cells, None))
        weight = max(gap, 0.02) ** 2 / 4
        batches, self.damping = [*readings, *self.roughness(2, weight)], self.setting.damping
        self.model, _, _ = descend(self.model, batches, 14, self.damping)
        self.refresh()
        balances = preparing.balancing_sizes(
            self.physics(), self.model, self.readouts(), self.random
        )
        for name, values in self.answer().items():
            self.guessed[name] = rms(values)
            self.ceilings[name] = max(rms(values), balances[name]) or 1.0
            self.sizes[name] = rms(values) or self.ceilings[name]
        misfit = max(norm(self.model, readings), 0.03)
        self.noise = misfit / self.count**0.5
        residual = norm(self.model, self.physics_batches(1))
        self.penalty_weight = float(
            np.clip(0.3 * misfit / (residual + 1e-300), self.setting.least_weight, FIRM)
        )

    def train(self, batches: list[Batch], frozen: bool) -> None:
        """Each scalar moves in a unit that makes its column of the Jacobian like the network's."""
        weights, deviations = len(self.model.network.weights), self.deviations(self.choice)
        typical = np.sqrt(np.mean(self.lengths[:weights] ** 2))
        units = np.minimum(
            typical / np.hypot(self.lengths[weights:], self.noise / deviations), deviations * 1e3
        )
        shapes = self.model.scalars
        trained: dict[str, Tensor | float] = {
            key: torch.tensor(each).view_as(shapes[key]) for key, each in self.by_key(units).items()
        }
        model, left = replace(self.model, trained={} if frozen else trained), np.inf
        self.damping = min(3 * self.damping, self.setting.damping)  # New points call for caution.
        for _ in range(self.setting.steps):
            before = left
            model, left, self.damping = descend(model, batches, 1, self.damping)
            if not before**2 - left**2 > self.noise**2 / 2:  # The data could not see such a gain.
                break
        old, self.model = self.model, replace(model, trained={})
        self.budget.spend(self.model, batches)
        moved = (self.model(self.samples) - old(self.samples)) / self.model.sizes
        # The solution's own standard error is about this fraction of its size.
        error = self.noise * max(self.freedom, 1) ** 0.5 + 2e-3
        shifted = self.distance(self.answer(old), self.answer())
        self.change = max(rms(moved.numpy()) / error, shifted)

    @property
    def is_biased(self) -> bool:
        """Whether to report the posterior's mean in place of the trained functions.

        Training favours a function whose solution the network finds easy, such as a source that
        vanishes at a corner. The posterior counts only the data and the prior. But splines find
        every solution easy, and where conditions are missing we do want an easy one.
        """
        return len(self.model.box) > 1 and self.setting.complete and bool(self.expansions)

    def misjudged(self) -> dict[str, float]:
        """For each function whose guess was far out: its size now, over that of the guess."""
        found = self.answer()
        names = [each.name for each in self.sought.functions if self.guessed[each.name]]
        factors = {name: rms(found[name]) / self.guessed[name] for name in names}
        return {name: f for name, f in factors.items() if f < 1 / MISJUDGED or f > MISJUDGED}

    def take_stock(self, physics: list[Batch], readings: list[Batch]) -> Standing:
        """Measure the fit on fresh points, and revise the noise and the expected sizes."""
        violation, misfit = norm(self.model, physics), norm(self.model, readings)
        if not np.isfinite(violation):
            raise preparing.not_finite()
        spare = max(self.count - self.freedom, 0.1 * self.count)
        if self.penalty_weight >= FIRM / 5:
            # What the network cannot get right counts as noise too, even if the data are exact.
            floor = max(violation / 2, 1e-6) / self.count**0.5
            self.noise = max(misfit / spare**0.5, floor)
            for name, values in self.answer().items():
                # The guess sets the size only until the data know better.
                doubt = 3 * rms(self.errors[name]) if self.errors else self.sizes[name]
                self.sizes[name] = max(rms(values), min(doubt, self.ceilings[name]))
        score = misfit * self.count / spare
        return Standing(self.penalty_weight, violation, misfit, score, self.change)

    def distance(self, old: dict[str, np.ndarray], new: dict[str, np.ndarray]) -> float:
        """Between two answers, in standard errors. A trifle counts as none."""
        steps = [(new[n] - old[n]) / (self.errors[n] + 3e-3 * rms(new[n])) for n in new]
        return max(map(rms, steps), default=0)


def train_jointly(sought: Sought, data: Measurements, tol: float, seed: int) -> JointFit:
    """A guess sets the scales of the loss, so we start again whenever its size proves far out."""
    for starts_left in reversed(range(MOST_STARTS)):
        random = Generator().manual_seed(seed)
        joint = JointFit(sought, data, *preparing.prepare(sought, data, tol, random), random)
        if not (factors := joint.run(may_give_up=starts_left > 0)):
            break
        functions = [each.rescaled(factors.get(each.name, 1)) for each in sought.functions]
        sought = replace(sought, functions=functions)
    return joint


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def norm(model: Model, batches: list[Batch]) -> float:
    return float(residual_vector(model, batches).norm())
