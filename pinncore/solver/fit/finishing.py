"""After a joint fit: solve the completed problem to `tol`, and attach the functions and bands."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from pinncore.faces import Region
from pinncore.shapes import Shape
from pinncore.solver.errors import ConvergenceError, IllPosedError
from pinncore.solver.fit.data_terms import predict, value_term
from pinncore.solver.fit.expansions import Expansion, plugged_in, visited
from pinncore.solver.fit.guesses import Sought
from pinncore.solver.fit.measurements import Measurements
from pinncore.solver.fit.preparing import undetermined, without_forecast
from pinncore.solver.fit.refusals import check_followed, with_readings
from pinncore.solver.fit.rounds import JointFit, train_jointly
from pinncore.solver.fit.shooting import Shooting, open_conditions, starting_curves
from pinncore.solver.fit.smoothing import Inference
from pinncore.solver.formula import Derivative
from pinncore.solver.functions import FittedFunction
from pinncore.solver.pinn.estimate import Assessment
from pinncore.solver.pinn.joining import as_solution, total_error
from pinncore.solver.pinn.model import Model
from pinncore.solver.pinn.sampling import survey
from pinncore.solver.pinn.terms import Term
from pinncore.solver.pinn.training import Budget, train_until
from pinncore.solver.problem import Domain, Problem
from pinncore.solver.reading import read_tol
from pinncore.solver.solution import Solution, in_chunks
from pinncore.solver.wording import equalities, listed

WORK = 12.0  # For the final solve, in the units of `Budget`.
MOST_ERROR = 0.05  # Of that solve, however noisy the data are.
ANCHOR = 0.3  # The weight that keeps the final solve near the fit, where conditions are missing.
UNSETTLED = 3  # A fit is refused if its last round moved it by more standard errors than this.
FEEBLE = 0.05  # Of the size of the equation's coefficients, where they are largest.
MARGIN = 0.03  # Of the range that an unknown visited, since that range is itself an estimate.


def fit_jointly(sought: Sought, data: Measurements, asked: float | None, seed: int) -> Solution:
    """Train, solve the completed problem, and refuse unless that solution follows the data."""
    tol = read_tol(asked, sought.problem)
    joint = train_jointly(without_forecast(sought, data), data, tol, seed)
    inference = joint.inference
    blocks = joint.blocks(inference.covariance(joint.choice, effort=80))
    check_determined(joint, inference)
    check_not_vanished(joint, blocks)
    constants = {name: joint.model.scalars[name].item() for name in sought.constants}
    errors: dict[str, Any] = {name: float(blocks[name][0, 0]) ** 0.5 for name in constants}
    functions = {each.function.name: fitted_function(joint, each) for each in joint.expansions}
    for each in joint.expansions:
        name = each.function.name
        errors[name] = replace(functions[name], weights=blocks[each.function.key])

    if len(sought.problem.domain) == 1:
        solution = by_collocation(joint, sought.problem, tol)
        notes = extrapolation_notes(joint, solution, functions)
        solution = replace(solution, notes=(*solution.notes, *notes))
    else:  # Unless the user asks, the network need not be far more accurate than the readings.
        noise = 0 if asked else min(3 * joint.noise * joint.count**0.5, MOST_ERROR)
        aim, tol = max(tol, noise / 5), max(tol, noise)
        solution = by_network(joint, aim, tol)
    misfit = data.misfit(data.predicted_by(solution))
    solution = replace(solution, constants=constants, functions=functions, standard_errors=errors)
    solution = with_readings(solution, data, misfit)
    found = listed([*filter(None, [equalities(constants, 4)]), *(functions or solution.unknowns)])
    check_followed(data, misfit, found, solution)
    if not solution.error <= tol:
        raise ConvergenceError(
            f"The fit met its equation only to {solution.error:.1e}, and tol is {tol:g}. Allow a "
            "larger tol, or fit a smaller part of the domain.",
            solution,
        )
    # The network may have followed the data by bending the equation, as a true solution cannot.
    columns = map(partial(predict, joint.model), data.targets, data.split(data.points))
    by_bending = data.unexplained(data.misfit(np.concatenate(list(columns))))
    is_bent = data.unexplained(misfit) > 2 * by_bending + 0.01 + 3 * solution.error
    if is_bent or joint.change > UNSETTLED:
        raise ConvergenceError(
            "The fit had not settled on a true solution when it stopped. Check the equation, or "
            "try a closer guess, fewer unknown functions or a shorter record.",
            solution,
        )
    return solution


def check_determined(joint: JointFit, inference: Inference) -> None:
    """Refuse if some mix of constants, levels and slopes is still as vague as its prior."""
    owners = list(joint.sought.constants)
    for each in joint.expansions:
        owners += [each.function.name if trend else "" for trend in each.spectrum.trend]
    vague = np.flatnonzero(owners)
    deviations, (_, covariance) = joint.deviations(joint.choice), inference.posterior(joint.choice)
    # Hold the bends fixed, or a bend that is nearly straight would make every slope look vague.
    precision = np.linalg.inv(covariance / np.outer(deviations, deviations))[np.ix_(vague, vague)]
    gains, directions = np.linalg.eigh(precision)
    shares = np.linalg.norm(directions[:, gains < 4], axis=1)
    if names := [owners[i] for i, share in zip(vague, shares, strict=True) if share > 0.05]:
        raise undetermined(list(dict.fromkeys(names)))


def check_not_vanished(joint: JointFit, blocks: dict[str, np.ndarray]) -> None:
    """Refuse a function that has switched the equation off somewhere, as k = 0 does (k u′)′ = 0.

    That frees the network to follow the noise, so it happens where the data say nothing. The sign
    is an equation that is far weaker than elsewhere, and than for other functions in the band.
    """
    model, equation, random = joint.model, joint.physics()[0], np.random.default_rng(0)

    def strength(changed: dict[str, Tensor]) -> Tensor:
        trial = replace(model, scalars=model.scalars | changed)
        return 1 / survey(trial, equation, joint.samples[:100])[0]

    found = strength({})
    weak = found < FEEBLE * found.amax(dim=1, keepdim=True)
    for function in joint.sought.functions if weak.any() else ():
        key = function.key
        draws = random.multivariate_normal(model.scalars[key].numpy(), blocks[key], 7, "ignore")
        usual = torch.stack([strength({key: torch.tensor(each)}) for each in draws]).median(dim=0)
        if (weak & (usual.values > 2 * found)).any():
            raise undetermined([function.name])


def fitted_function(joint: JointFit, expansion: Expansion) -> FittedFunction:
    """Its domain is what the solution visited while it was being measured."""
    function, data, problem = expansion.function, joint.data, joint.sought.problem
    points = joint.samples
    for axis, name in enumerate(problem.coordinates):
        if name == "t" or len(problem.domain) == 1:
            points = points.clone()
            points[:, axis].clamp_(max=data.points[:, axis].max())
    edges = problem.shape.sample_boundary(200).minimum(points.amax(dim=0))
    bounds = visited(function, joint.model, torch.cat([points, edges]))
    measured = dict(zip(data.targets, data.split(data.values), strict=True))
    for ends, each in zip(bounds, function.arguments.values(), strict=True):
        if isinstance(each, Derivative):
            seen = np.append(
                ends + MARGIN * np.ptp(ends) * np.array([-1, 1]), measured.get(each, [])
            )
            ends[:] = seen.min(), seen.max()
    domain = {
        name: (low, high)
        for name, (low, high) in zip(function.arguments, bounds.tolist(), strict=True)
    }
    weights = joint.model.scalars[function.key].numpy()
    return FittedFunction(domain, expansion.spectrum.waves, weights, outline(problem.shape, domain))


def outline(shape: Shape, domain: Domain) -> Shape | None:
    """The shape in a function's own arguments, as a plate is without its time. None for a box."""
    region: Region | None = shape.region
    for face in shape.faces:
        if region and not domain.keys() >= set(face.coordinates):
            region = region.without(face)
    seen = region and Shape(domain, region, shape.text)
    return seen if seen and not shape.is_box and not seen.is_box else None


def by_collocation(joint: JointFit, problem: Problem, tol: float) -> Solution:
    """With one coordinate, `solve` finishes: the network only lends it the open initial values."""
    model = joint.model
    plug = partial(plugged_in, expansions=joint.expansions, model=model)
    conditions = tuple(replace(each, value=plug(each.value)) for each in problem.conditions)
    guessed = tuple(joint.sought.constants)
    problem = replace(
        problem, equation=plug(problem.equation), conditions=conditions, guessed=guessed
    )
    parameters = [model.scalars[name].item() for name in guessed]
    for each in open_conditions(problem):
        assert each.target  # An open condition is always a value.
        point = model.sizes.new_tensor([list(each.where.values())])
        parameters.append(model.value(each.target, point).item())

    def curve(target: Derivative, t: Tensor) -> Tensor:
        return model.value(target, t.detach()[:, None])

    shooting = Shooting(
        problem, joint.data, tol, starting_curves(problem, curve), np.ones(len(parameters)), np.inf
    )
    try:
        return shooting.solve(np.array(parameters))[0]
    except (ConvergenceError, IllPosedError) as error:
        raise ConvergenceError(
            "The equation has no solution with the functions that were found. If one must stay "
            "positive, as a conductivity must, fit its logarithm. Or try a closer guess."
        ) from error


def extrapolation_notes(
    joint: JointFit, solution: Solution, found: dict[str, FittedFunction]
) -> Iterator[str]:
    """A note for each function that a forecast uses beyond the range that the data visited."""
    (ends,) = solution.domain.values()
    points = np.linspace(*ends, 2000)[:, None]
    for function in joint.sought.functions:
        for name, (low, high) in found[function.name].domain.items():
            if isinstance(argument := function.arguments[name], Derivative):
                values = in_chunks(points, solution.evaluator, argument)
                if values.min() < low or values.max() > high:
                    yield f"{name} goes beyond the data, and there {function.name} is a guess"


def by_network(joint: JointFit, aim: float, tol: float) -> Solution:
    """Train on the physics alone. Its error is then the distance to a true solution nearby."""
    fixed = {each.function.key: joint.model.scalars[each.function.key] for each in joint.expansions}
    constants = {name: joint.model.scalars[name] for name in joint.sought.constants}
    model, terms, points = (
        replace(joint.model, scalars=constants),
        joint.physics(fixed),
        joint.samples[:400],
    )
    if not joint.setting.complete:
        for unknown, size in zip(model.unknowns, model.sizes, strict=True):
            target, weight = (
                Derivative(unknown, (0,) * len(model.box)),
                ANCHOR / size / len(points) ** 0.5,
            )
            terms.append(value_term("the fit", target, points, model.value(target, points), weight))
    result = improve(model, terms, aim, Budget(WORK), joint.random)
    if total_error([result]) > tol and joint.budget.left > 0:
        result = improve(result.model, terms, tol, joint.budget, joint.random)
    return as_solution(joint.sought.problem, [result], joint.setting.notes)


def improve(
    model: Model, terms: list[Term], tol: float, budget: Budget, random: Generator
) -> Assessment:
    """Train, and widen the network each time that it stalls."""
    while True:
        result = train_until(model, terms, lambda a: total_error([a]) / tol, tol, budget, random)
        if total_error([result]) <= tol or budget.left <= 0 or result.is_ill_posed:
            return result
        wider = [int(1.4 * width) for width in model.network.widths[1:-1]]
        model = result.model.with_layers(wider, random)
