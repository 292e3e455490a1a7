"""The loss that trains a solution together with what is missing from its equation:

    data misfit² + W² × (equation² + conditions²) + noise² × (priors + μ² × roughness²).

W is the penalty weight. The priors keep the unknown functions smooth, and the roughness stands in
for any missing conditions. `infer` chooses both from the data: see `smoothing`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Generator

from pinncore.solver.fit import preparing
from pinncore.solver.fit.data_terms import MOST_CELLS, cells_of, roughness_term, scalars_term
from pinncore.solver.fit.expansions import Expansion, arguments_at, expand, used_by, with_functions
from pinncore.solver.fit.guesses import Sought
from pinncore.solver.fit.measurements import Measurements
from pinncore.solver.fit.schedule import FIRM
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
from pinncore.solver.pinn.loss import Batch, linearisation
from pinncore.solver.pinn.model import Model
from pinncore.solver.pinn.sampling import draw
from pinncore.solver.pinn.terms import Term

KNOWN_TO = 3e-4  # The accuracy asked of a function where its value is given.


@dataclass
class JointLoss:
    """The model, the terms of its loss, and the weights that they now have."""

    sought: Sought
    data: Measurements
    setting: preparing.Setting
    model: Model
    random: Generator
    expansions: list[Expansion] = field(default_factory=list)
    sizes: dict[str, float] = field(default_factory=dict)  # What we expect of each thing sought.
    penalty_weight: float = 0.0
    roughness_weight: float = 0.3
    noise: float = 0.0  # In one row of the data's terms.
    freedom: float = 0.0  # The degrees of freedom that the fit has used up.
    choice: Choice = ()
    centre: np.ndarray = field(init=False)  # The prior's mean, for every scalar.
    lengths: np.ndarray = field(init=False)  # Of the Jacobian's columns.

    def __post_init__(self) -> None:
        data, most = self.data, MOST_CELLS // len(self.data.targets)
        self.cells = [cells_of(points, most) for points in data.split(data.points)]
        self.count = sum(int(each.max()) + 1 for each in self.cells)
        self.samples = self.sought.problem.shape.sample(2000)
        self.first_sizes = self.model.sizes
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

    def with_scalars(self, vector: np.ndarray) -> Model:
        parts, shapes = self.by_key(vector), self.model.scalars
        scalars = {key: torch.tensor(parts[key]).view_as(each) for key, each in shapes.items()}
        return replace(self.model, scalars=scalars)

    def answer(self, model: Model | None = None) -> dict[str, np.ndarray]:
        """Each constant, and each function at some points of the solution."""
        scalars = (model or self.model).scalars
        return {name: units @ scalars[key].numpy().ravel() for name, key, units in self.readouts()}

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
