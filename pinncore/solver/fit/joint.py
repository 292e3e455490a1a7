"""Train the solution together with what is missing from its equation. The loss is

    data misfit² + W² × (equation² + conditions²) + noise² × (priors + μ² × roughness²).

The penalty weight W rises from round to round, so the network follows the data first and the
physics later. The priors keep the unknown functions smooth, and the roughness stands in for any
missing conditions. Both are chosen afresh in each round: see `smoothing`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Generator, Tensor

from pinncore.progress import progress
from pinncore.solver.fit import preparing, schedule
from pinncore.solver.fit.data_terms import (
    MOST_CELLS,
    cells_of,
    data_terms,
    roughness_term,
    scalars_term,
)
from pinncore.solver.fit.expansions import Expansion, arguments_at, expand, used_by, with_functions
from pinncore.solver.fit.guesses import Sought
from pinncore.solver.fit.measurements import Measurements
from pinncore.solver.fit.schedule import FIRM, Standing
from pinncore.solver.fit.smoothing import (
    FIRST_PRIOR,
    VAGUE,
    Choice,
    Inference,
    eliminate_network,
    network_response,
    triangle,
)
from pinncore.solver.fit.spline_model import SplineModel
from pinncore.solver.formula import Values
from pinncore.solver.pinn.loss import Batch, linearisation, residual_vector
from pinncore.solver.pinn.model import Model
from pinncore.solver.pinn.sampling import draw
from pinncore.solver.pinn.terms import Term
from pinncore.solver.pinn.training import Budget, descend

MOST_ROUNDS = 40
WORK = 32.0  # In the units of `Budget`.
KNOWN_TO = 3e-4  # The accuracy asked of a function where its value is given.
MISJUDGED = 4  # A guess is far out if the function turns out this many times larger or smaller.


@dataclass
class JointFit:
    """The state of the training. `run` is its loop."""

    sought: Sought
    data: Measurements
    setting: preparing.Setting
    model: Model
    random: Generator
    expansions: list[Expansion] = field(default_factory=list)
    sizes: dict[str, float] = field(default_factory=dict)  # What we expect of each thing sought.
    guessed: dict[str, float] = field(default_factory=dict)  # The size of each guess.
    ceilings: dict[str, float] = field(default_factory=dict)  # The most that we would expect.
    errors: dict[str, np.ndarray] = field(default_factory=dict)  # Standard errors, by name.
    penalty_weight: float = 0.0
    roughness_weight: float = 0.3
    noise: float = 0.0  # In one row of the data's terms.
    freedom: float = 0.0  # The degrees of freedom that the fit has used up.
    choice: Choice = ()
    damping: float = field(init=False)
    history: list[Standing] = field(default_factory=list)
    inference: Inference = field(init=False)  # The latest.
    centre: np.ndarray = field(init=False)  # The prior's mean, for every scalar.
    lengths: np.ndarray = field(init=False)  # Of the Jacobian's columns.

    def __post_init__(self) -> None:
        data, most = self.data, MOST_CELLS // len(self.data.targets)
        self.cells = [cells_of(points, most) for points in data.split(data.points)]
        self.count = sum(int(each.max()) + 1 for each in self.cells)
        self.samples = self.sought.problem.shape.sample(2000)
        self.first_sizes, self.damping = self.model.sizes, self.setting.damping
        self.choice = FIRST_PRIOR * len(self.sought.functions)

    def physics(self, fixed: Values | None = None) -> list[Term]:
        """The equation and the conditions, with the functions as they now are."""
        problem = self.sought.problem
        formulas = [problem.equation, *(each.value for each in problem.conditions)]
        formulas += [problem.equation] * (len(self.setting.terms) - len(formulas))  # Interfaces.
        return [
            with_functions(term, used_by(formula, self.expansions), fixed or {})
            for term, formula in zip(self.setting.terms, formulas, strict=True)
        ]

    def batches(self, terms: list[Term]) -> list[Batch]:
        count = self.setting.density * len(self.model.network.weights)
        return draw(self.model, terms, int(count), self.random) if terms else []

    def physics_batches(self, weight: float) -> list[Batch]:
        equation, *others = [replace(t, weight=weight * t.weight) for t in self.physics()]
        if isinstance(self.model, SplineModel):
            equation = self.model.at_nodes(equation)
        return self.batches([equation, *others])

    def roughness(self, order: int, weight: float) -> list[Batch]:
        count = 2 * len(self.model.network.weights) // (1 + len(self.model.unknowns))
        model = self.model
        points = model.basis.nodes if isinstance(model, SplineModel) else self.samples[:count]
        return self.batches([roughness_term(model, points, order, weight)])

    def roughness_penalty(self) -> list[Batch]:
        """It stands in for missing conditions. Third derivatives suit a smooth field best."""
        order, weight = 3 if len(self.model.box) <= 3 else 2, self.roughness_weight * self.noise
        return [] if self.setting.complete else self.roughness(order, weight)

    def known_values(self) -> list[Term]:
        by_name = {each.function.name: each for each in self.expansions}
        terms = []
        for known in self.sought.known_values:
            each, model = by_name[known.function], self.model
            arguments, wanted = preparing.known_points(known, each.function, model)
            weight = self.noise / (KNOWN_TO * self.sizes[known.function] * len(wanted) ** 0.5)
            matrix = torch.tensor(each.units(arguments))
            terms.append(scalars_term(model, each.function.key, weight * matrix, weight * wanted))
        return terms

    def deviations(self, choice: Choice) -> np.ndarray:
        """The prior's standard deviation for every scalar: the constants, then the functions."""
        parts = [VAGUE * np.array([self.sizes[name] for name in self.sought.constants])]
        for i, each in enumerate(self.expansions):
            parts.append(
                self.sizes[each.function.name] * each.spectrum.deviations(choice[3 * i : 3 * i + 3])
            )
        return np.concatenate(parts)

    def by_key(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        """Cut a vector that has an entry for every scalar."""
        ends = np.cumsum([each.numel() for each in self.model.scalars.values()], dtype=int)
        return dict(zip(self.model.scalars, np.split(vector, ends[:-1]), strict=False))

    def priors(self) -> list[Term]:
        deviations, terms = self.by_key(self.deviations(self.choice)), []
        for each in self.expansions:
            weights = torch.tensor(self.noise / deviations[each.function.key])
            wanted = weights * torch.tensor(each.centre)
            terms.append(scalars_term(self.model, each.function.key, weights.diag(), wanted))
        return terms

    def refresh(self) -> None:
        """Keep the scales and the functions' bases in step with the solution."""
        low, high = self.model(self.samples).aminmax(dim=0)
        sizes = (high - low) / 2
        sizes = sizes.maximum(self.first_sizes / 30)  # An unknown may be flat.
        if self.penalty_weight >= FIRM / 2 and ((sizes / self.model.sizes).log().abs() > 0.8).any():
            self.model = self.model.rescaled((low + high) / 2, sizes)
        olds: Sequence[Expansion | None] = self.expansions or [None] * len(self.sought.functions)
        pairs = [
            expand(f, self.model, self.samples, old)
            for f, old in zip(self.sought.functions, olds, strict=True)
        ]
        self.expansions = [each for each, _ in pairs]
        scalars = {name: self.model.scalars[name] for name in self.sought.constants}
        self.model = replace(self.model, scalars=scalars | {e.function.key: w for e, w in pairs})

    def answer(self) -> dict[str, np.ndarray]:
        """Each constant, and each function at some points of the solution."""
        return {
            name: units @ self.model.scalars[key].numpy().ravel()
            for name, key, units in self.readouts()
        }

    def readouts(self) -> list[tuple[str, str, np.ndarray]]:
        """For each thing sought: its name, its scalars' key, and the matrix from them to it."""
        found = [(name, name, np.ones((1, 1))) for name in self.sought.constants]
        for each in self.expansions:
            arguments = arguments_at(each.function, self.model, self.samples[:300])
            found.append((each.function.name, each.function.key, each.units(arguments)))
        return found

    def blocks(self, covariance: np.ndarray) -> dict[str, np.ndarray]:
        indices = self.by_key(np.arange(len(covariance)))
        return {key: covariance[np.ix_(own, own)] for key, own in indices.items()}

    def standard_errors(self, covariance: np.ndarray) -> dict[str, np.ndarray]:
        """That of each constant, and of each function at the points that `answer` uses."""
        blocks = self.blocks(covariance)
        return {
            name: np.sqrt(np.sum(units @ blocks[key] * units, axis=1).clip(0))
            for name, key, units in self.readouts()
        }

    def follow_the_data(self) -> None:
        """A first solution that is only smooth, on the scale of the gaps between the readings."""
        gap = 2 / (self.count / len(self.cells)) ** (1 / len(self.model.box))
        readings = self.batches(data_terms(self.data, self.cells, None))
        weight = max(gap, 0.02) ** 2 / 4
        self.model, _, _ = descend(
            self.model, [*readings, *self.roughness(2, weight)], 14, self.damping
        )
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

    def infer(self, physics: list[Batch], readings: list[Batch], known: list[Batch]) -> Inference:
        """Linearise, and choose the smoothing that makes the data likeliest."""
        model = replace(self.model, trained=dict.fromkeys(self.model.scalars, 1.0))
        weights = len(model.network.weights)
        now = model.weights[weights:].numpy()
        # A constant's prior is centred on its present value, so it only keeps the algebra finite.
        self.centre = centre = np.concatenate(
            [now[: len(self.sought.constants)], *(e.centre for e in self.expansions)]
        )

        def rows(batches: list[Batch]) -> np.ndarray:
            if not batches:
                return np.zeros((0, len(model.weights) + 1))
            r, jacobian = linearisation(model, batches)
            return np.nan_to_num(np.column_stack([jacobian.numpy(), r.numpy()]))

        def from_centre(block: np.ndarray) -> np.ndarray:
            return np.column_stack([block[:, :-1], block @ np.append(centre - now, 1)]) / self.noise

        equations, data = rows(physics), rows(readings)
        given = from_centre(rows(known)[:, weights:])
        self.lengths = np.linalg.norm(np.vstack([equations, data]), axis=0)[:-1]
        response, factors, bends = network_response(equations, weights), [1.0], equations[:0]
        if not self.setting.complete:
            bends = triangle(rows(self.roughness_penalty()))
            factors += [1 / 3, 3] * (self.penalty_weight >= FIRM)
        trials = []
        for factor in factors:
            # What the network cannot straighten is a part of the prior on θ.
            top, forced = np.split(triangle(response, factor * bends), [weights])
            left, volume, freedom = eliminate_network(top, data)
            prior = triangle(given, from_centre(forced[:, weights:]))
            inference = Inference(from_centre(left), prior, self.deviations)
            trials.append((inference.deviance(self.choice) + volume, factor, freedom, inference))
        _, factor, self.freedom, inference = min(trials, key=lambda trial: trial[:2])
        self.roughness_weight *= factor
        if self.penalty_weight >= FIRM:
            priors = inference.likely_priors(self.choice, effort=25 * len(self.expansions))
            self.choice = min(priors, key=priors.__getitem__)
        _, covariance = inference.posterior(self.choice)
        self.freedom += float(np.sum(inference.data[:, :-1] @ covariance * inference.data[:, :-1]))
        return inference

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
        self.model = replace(model, trained={})

    def run(self, may_give_up: bool) -> None:
        """Train until the answer settles, or perhaps only until a guess proves far out."""
        self.follow_the_data()
        preparing.check_scale_is_fixed(
            self.readouts(), self.physics(), self.known_values(), self.model, self.random
        )
        budget, history = Budget(WORK), self.history
        change, frozen = np.inf, True
        for _ in progress(range(MOST_ROUNDS), "fitting"):
            self.refresh()
            physics = self.physics_batches(self.penalty_weight)
            readings = self.batches(data_terms(self.data, self.cells, self.model))
            history.append(self.take_stock(physics, readings, change))
            weight = schedule.next_weight(history, self.noise)
            factor, self.penalty_weight = weight / self.penalty_weight, weight
            self.damping /= factor**2  # It is relative to the physics' rows.
            frozen = frozen and schedule.is_still_smoothing(history, weight)
            physics = [replace(each, scale=factor * each.scale) for each in physics]
            known = self.batches(self.known_values())
            settings = self.choice, self.roughness_weight
            self.inference = self.infer(physics, readings, known)
            steady = factor == 1 and settings == (self.choice, self.roughness_weight)
            if schedule.is_finished(history, weight, self.setting.goal, steady) or budget.left <= 0:
                break
            bends = self.roughness_penalty()
            batches = [*physics, *readings, *known, *bends, *self.batches(self.priors())]
            before = self.model
            self.errors = self.standard_errors(self.inference.posterior(self.choice)[1])
            self.train(batches, frozen)
            budget.spend(self.model, batches)
            change = self.change(before)
            if may_give_up and self.misjudged():
                break
            if isinstance(self.model, SplineModel) and weight >= FIRM / 2 and not frozen:
                allowed = max(self.noise / 2, weight * self.setting.goal)
                self.model = self.model.refined(physics[0].residuals(self.model), allowed)

    def remove_bias(self) -> None:
        """Move what is sought to the posterior's mean, and leave the network behind.

        Training favours functions whose solution the network finds easy, such as a source that
        vanishes at a corner. The posterior counts only the data and the prior.
        """
        mean = self.by_key(self.centre + self.inference.posterior(self.choice)[0])
        scalars = {k: torch.tensor(mean[k]).view_as(v) for k, v in self.model.scalars.items()}
        self.model = replace(self.model, scalars=scalars)

    def misjudged(self) -> dict[str, float]:
        """For each function whose guess was far out: its size now, over that of the guess."""
        found = self.answer()
        names = [each.name for each in self.sought.functions if self.guessed[each.name]]
        factors = {name: rms(found[name]) / self.guessed[name] for name in names}
        return {name: f for name, f in factors.items() if f < 1 / MISJUDGED or f > MISJUDGED}

    def take_stock(self, physics: list[Batch], readings: list[Batch], change: float) -> Standing:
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
        return Standing(self.penalty_weight, violation, misfit, misfit * self.count / spare, change)

    def change(self, before: Model) -> float:
        """How far a round moved the answer, in standard errors. A trifle counts as none."""
        # The solution's own standard error is about this fraction of its size.
        error = self.noise * max(self.freedom, 1) ** 0.5 + 2e-3
        moved = (self.model(self.samples) - before(self.samples)) / self.model.sizes
        changes = [rms(moved.numpy()) / error]
        for name, key, units in self.readouts():
            old, new = (units @ each.scalars[key].numpy().ravel() for each in (before, self.model))
            changes.append(rms((new - old) / (self.errors[name] + 3e-3 * rms(new))))
        return max(changes)


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def norm(model: Model, batches: list[Batch]) -> float:
    return float(residual_vector(model, batches).norm())
