"""Before a joint fit: build its model, size up what is sought, and refuse what cannot be found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Generator, Tensor

from pinncore.least_squares import FIRST_DAMPING
from pinncore.shapes import Box, uniform
from pinncore.solver.errors import IllPosedError
from pinncore.solver.fit.data_terms import cells_of, data_terms
from pinncore.solver.fit.expansions import arguments_at
from pinncore.solver.fit.guesses import KnownValue, Sought, UnknownFunction
from pinncore.solver.fit.measurements import Measurements
from pinncore.solver.fit.spline_model import SplineModel, make_basis
from pinncore.solver.fit.splines import element_edges
from pinncore.solver.formula import Formula
from pinncore.solver.pinn import posedness
from pinncore.solver.pinn.model import Model
from pinncore.solver.pinn.network import Network
from pinncore.solver.pinn.sampling import scatter
from pinncore.solver.pinn.scaling import likely_jet, probe_points
from pinncore.solver.pinn.solving import enriched, first_model
from pinncore.solver.pinn.terms import Term, stated_terms
from pinncore.solver.wording import listed

Readouts = Sequence[tuple[str, str, np.ndarray]]


@dataclass(frozen=True)
class Setting:
    """What stays the same throughout a joint fit."""

    terms: list[Term]  # The equation and the conditions, which still lack the unknown functions.
    notes: list[str]
    complete: bool  # Whether the conditions single out a solution, but for some initial values.
    least_weight: float  # The penalty weight starts no lower than this.
    steps: int  # Of training in one round, at most.
    density: float  # Collocation points for each weight.
    goal: float  # A residual that is small enough, however clean the data are.
    damping: float = FIRST_DAMPING  # The most with which a round starts.


def rough_model(sought: Sought, data: Measurements, random: Generator) -> tuple[Model, list[Term]]:
    """A model with scales but no layers, in which each unknown function is a constant for now."""
    problem, terms = sought.problem, stated_terms(sought.problem)
    readings = data_terms(data, [cells_of(each, 1000) for each in data.split(data.points)], None)
    numbers = dict(sought.constants)
    for function in sought.functions:
        typical = {name: data.values.mean() + data.spread[0] / 2 for name in function.arguments}
        typical |= {name: 0.4 * a + 0.6 * b for name, (a, b) in problem.domain.items()}
        at = {name: torch.full((2,), value, dtype=torch.float64) for name, value in typical.items()}
        numbers |= dict.fromkeys(function.recipes, 0.0)
        numbers[function.name] = function.guess(at, 2)[0][0].nan_to_num(0, 0, 0).item()
    scalars = {name: torch.tensor(value, dtype=torch.float64) for name, value in numbers.items()}
    model = first_model(problem, scalars, [*terms, *readings], random)
    offsets, sizes = model.offsets.clone(), model.sizes.clone()
    for target, values, spread in zip(
        data.targets, *map(data.split, (data.values, data.spread)), strict=True
    ):
        if not any(target.orders):  # The data know a size better than a poor guess does.
            index = problem.unknowns.index(target.unknown)
            offsets[index], sizes[index] = values.mean(), 1.5 * spread[0]
    return replace(model, offsets=offsets, sizes=sizes), terms


def has_all_conditions(sought: Sought, model: Model, equation: Term, random: Generator) -> bool:
    problem = sought.problem
    # A guess of zero would take its term out of the equation.
    scalars = {name: value + (value == 0) for name, value in model.scalars.items()}
    try:
        posedness.check_conditions(problem, replace(model, scalars=scalars), equation, random)
    except IllPosedError:
        return False
    return True


def without_forecast(sought: Sought, data: Measurements) -> Sought:
    """End an initial value problem at its last reading, since nothing later bears on the fit."""
    problem, (name, *others) = sought.problem, sought.problem.coordinates
    if others or problem.periodic or any(name in f.arguments for f in sought.functions):
        return sought
    places = {each.where[name] for each in problem.conditions}
    places |= {k.condition.where[name] for k in sought.known_values if name in k.condition.where}
    low, last = problem.domain[name][0], float(data.points.max())
    if len(places) > 1 or last <= low or max(places, default=low) > last:
        return sought
    return replace(sought, problem=replace(problem, shape=Box(**{name: (low, last)})))


def prepare(
    sought: Sought, data: Measurements, tol: float, random: Generator
) -> tuple[Setting, Model]:
    problem, unknowns = sought.problem, len(sought.problem.unknowns)
    model, terms = rough_model(sought, data, random)
    complete = has_all_conditions(sought, model, terms[0], random)
    if len(problem.domain) == 1 and not problem.periodic:
        elements = np.clip(len(np.unique(data.points)), 30, min(160, 320 // unknowns))
        order = max(order for (order,) in problem.orders.values())
        model = SplineModel.flat(model, make_basis(element_edges(problem, data, elements), order))
        setting = Setting(terms, [], complete, least_weight=1e-3, steps=10, density=3, goal=1e-6)
        return replace(setting, damping=1e-9), model  # The splines are linear in their weights.
    sized, (model, terms, found) = model, enriched(problem, model, terms, random)
    model = replace(model, offsets=sized.offsets, sizes=sized.sizes, network=Network(sines=True))
    if len(problem.domain) + unknowns <= 3:
        model = model.with_layers([16, 16, 8], random)
    else:  # A larger problem has time for fewer steps, and a shallow network needs fewer.
        model = model.with_layers([32, 12 + 2 * unknowns], random)
        model.network.layers[0].mul_(torch.linspace(0.5, 2.5, 32)[:, None])  # Long waves and short.
    density, goal = 3.5 if unknowns == 1 else 2.5, tol / 10
    setting = Setting(
        terms, found.notes, complete, least_weight=0.1, steps=7, density=density, goal=goal
    )
    return setting, model


def known_points(
    known: KnownValue, function: UnknownFunction, model: Model
) -> tuple[Tensor, Tensor]:
    """The arguments at which a function's value is given, and those values."""
    condition = known.condition
    points = model.sizes.new_tensor([list(condition.where.values())])
    if condition.place:
        count = 200 if condition.place.dimensions else 1
        points = scatter(model, condition.place, count, Generator().manual_seed(0))
    elif condition.where.keys() != model.box.keys():
        return points, points.new_tensor([condition.value])
    if isinstance(condition.value, Formula):
        wanted = condition.value(model.columns(points), len(points))[0]
    else:
        wanted = points.new_full((len(points),), condition.value)
    return arguments_at(function, model, points), wanted


def responses(term: Term, model: Model, random: Generator) -> tuple[Tensor, dict[str, Tensor]]:
    """At random states: the residuals, and their derivatives with respect to each key's scalars."""
    points = probe_points(model, term, random, 100)
    jet = likely_jet(model, term, len(points), random)
    r, _, by_scalars = term.linearise(model, term.known(model, points), jet)
    parts = by_scalars.nan_to_num(0, 0, 0).split([each.numel() for each in model.scalars.values()])
    return r.nan_to_num(0, 0, 0), dict(zip(model.scalars, parts, strict=True))


def balancing_sizes(
    terms: Sequence[Term], model: Model, readouts: Readouts, random: Generator
) -> dict[str, float]:
    """The size at which each thing sought would balance the rest of the first term it is in."""
    sizes = {name: 0.0 for name, _, _ in readouts}
    for term in terms:
        if not all(sizes.values()):
            r, slopes = responses(term, model, random)
            for name, key, _ in readouts:
                felt = slopes[key][0].norm(dim=1)  # A function's first weight is its level.
                sizes[name] = sizes[name] or (r.norm(dim=1) / felt).nan_to_num(0, 0).max().item()
    return sizes


def check_scale_is_fixed(
    readouts: Readouts,
    physics: Sequence[Term],
    known: Sequence[Term],
    model: Model,
    random: Generator,
) -> None:
    """Refuse if rescaling what is sought only rescales the residuals, as k does in (k u′)′ = 0.

    The loss would then fall as it shrank to nothing, whatever the data were.
    """
    if not readouts:
        return
    scalars = {key: each * (1 + uniform(random, 1)[0]) for key, each in model.scalars.items()}
    model, columns, effects = replace(model, scalars=scalars), [], []
    for term in [*physics, *known]:
        r, slopes = responses(term, model, random)
        moved = torch.stack(
            [torch.tensordot(scalars[k].flatten(), slopes[k], 1) for _, k, _ in readouts]
        )
        moved = moved / (moved.norm(dim=(0, 2)) + r.norm(dim=1) + 1e-300)[:, None]
        along = r / (r.norm(dim=1, keepdim=True) + 1e-300) * (term not in known)
        effects.append(moved.flatten(1))
        columns.append((moved - along * (moved * along).sum(dim=2, keepdim=True)).flatten(1))
    lengths = torch.cat(effects, dim=1).norm(dim=1)
    felt = lengths > 0  # A guess of zero cannot be rescaled.
    if felt.any():
        u, s, _ = torch.linalg.svd(
            torch.cat(columns, dim=1)[felt] / lengths[felt, None], full_matrices=False
        )
        names = [name for (name, _, _), kept in zip(readouts, felt, strict=True) if kept]
        if tied := [
            n for n, share in zip(names, u[:, s < 1e-7].norm(dim=1), strict=True) if share > 0.01
        ]:
            raise undetermined(tied)


def undetermined(names: Sequence[str]) -> IllPosedError:
    verb = f"tell {listed(names)} apart" if len(names) > 1 else f"determine {names[0]}"
    return IllPosedError(
        f"The data cannot {verb}: quite different values fit them just as well. Fix a constant, "
        'give a function\'s value somewhere in a condition, such as {"x": 0, "k": 1}, or measure '
        "something that it affects."
    )


def not_finite() -> IllPosedError:
    return IllPosedError(
        "The equation or a condition is NaN or infinite on a smooth curve through the data. Look "
        "for a root, logarithm or division that is out of range, or change the guess."
    )
