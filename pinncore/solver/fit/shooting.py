"""The final estimate, by shooting: adjust the parameters, with a true solution for each trial.

The parameters are the constants and then the open initial values. The Jacobian comes from finite
differences. Autograd would be quicker, but it cannot see a constant that moves a jump, such as the
time at which a heater is switched on.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from torch import Tensor

from pinncore.solver.collocation import check_orders, find_answer
from pinncore.solver.errors import ConvergenceError, IllPosedError
from pinncore.solver.fit.descent import descend
from pinncore.solver.fit.measurements import NOISY, Measurements
from pinncore.solver.fit.uncertainty import Estimate, distance_to_go
from pinncore.solver.formula import Derivative, Formula
from pinncore.solver.problem import Condition, Problem
from pinncore.solver.solution import Solution
from pinncore.solver.wording import derivative_name

PATIENCE = 10  # Steps allowed to a solution that is nowhere near the data.
MOST_WORK = 3000  # In a start's first solve: about this many Newton steps.
ROUNDING = 1e-12  # No solve is taken to be more accurate than this.
LARGEST_DIFFERENCE = 0.01  # As a fraction of the parameter.
# The length of the next Gauss–Newton step, in standard errors:
CONVERGED = 1e-3  # Under this, stop.
SHORT = 0.03  # Under this, the old Jacobian is still good.
SETTLED = 0.05  # Under this, a descent that can go no further still counts.


def open_conditions(problem: Problem) -> list[Condition]:
    """The initial values that the conditions leave open, each with a stand-in value of 0."""
    ((name, (low, _)),) = problem.domain.items()
    check_orders(problem)
    origin = min((each.where[name] for each in problem.conditions), default=low)
    stated = {each.target for each in problem.conditions}
    stated_here = {each.target for each in problem.conditions if each.where[name] == origin}
    state = [Derivative(u, (d,)) for u, (order,) in problem.orders.items() for d in range(order)]
    # First come those that no condition gives, and last those that are given at the origin.
    state.sort(key=lambda each: (each in stated_here, each in stated))
    lacking = 0 if problem.periodic else len(state) - len(problem.conditions)
    conditions = []
    for target in state[:lacking]:
        label = f"{derivative_name(target.unknown, name, target.orders[0])} at {name} = {origin:g}"
        conditions.append(Condition({name: origin}, target, 0.0, label))
    return conditions


def starting_curves(
    problem: Problem, curve: Callable[[Derivative, Tensor], Tensor]
) -> dict[str, Formula]:
    """Conditions at two ends may allow several solutions. This asks for the one near a curve."""
    (name,) = problem.coordinates
    if len({each.where[name] for each in problem.conditions}) < 2 and not problem.periodic:
        return {}
    return {
        u: Formula(partial(curve, Derivative(u, (0,))), u, {"t": name}, {})
        for u in problem.unknowns
    }


@dataclass
class Shooting:
    problem: Problem
    data: Measurements
    tol: float
    start: dict[str, Formula]  # Picks the solution near the data, if there are several.
    typical: np.ndarray  # The rough size of each parameter.
    allowance: float = MOST_WORK
    solved: dict[bytes, tuple[Solution, np.ndarray]] = field(default_factory=dict)

    def solve(self, parameters: np.ndarray) -> tuple[Solution, np.ndarray]:
        """The solution and its misfit."""
        if (key := parameters.tobytes()) not in self.solved:
            problem, data = self.problem, self.data
            constants = dict(zip(problem.guessed, parameters.tolist(), strict=False))
            values = zip(open_conditions(problem), parameters[len(constants) :], strict=True)
            filled = [replace(condition, value=float(value)) for condition, value in values]
            posed = replace(problem, conditions=(*problem.conditions, *filled))
            answer = find_answer(posed, self.tol, self.start, constants, self.allowance)
            solution = answer.solution()
            if not self.solved:  # A trial that needs several times this work has gone wild.
                self.allowance = 5 * answer.work + 200
            self.solved = {key: (solution, data.misfit(data.predicted_by(solution)))}
        return self.solved[key]

    def misfit(self, parameters: np.ndarray) -> np.ndarray:
        """It is infinite for a trial that has no solution, which is a step too far."""
        try:
            return self.solve(parameters)[1]
        except (ConvergenceError, IllPosedError):
            return np.full(len(self.data), np.inf)

    def sensitivity(
        self, parameters: np.ndarray, misfit: np.ndarray, index: int, accuracy: float
    ) -> np.ndarray:
        """One column of the Jacobian: a central difference, if both sides can be solved.

        If the step changes the solution by a fraction h, the column is wrong by h² through
        curvature, and by accuracy / h through the solves' own error. The best h makes these alike.
        """
        wanted, size, typical = accuracy ** (1 / 3), abs(parameters[index]), self.typical[index]
        direction, better = np.eye(len(parameters))[index], 0.3 * wanted * (size or typical)
        for _ in range(7):
            step = better
            above = self.misfit(parameters + step * direction)
            change = np.linalg.norm(above - misfit) / self.data.scale  # It may be zero or infinite.
            better = step * np.clip(wanted / change, 1e-3, 1e4)
            better = min(better, LARGEST_DIFFERENCE * max(size, typical))
            if 0.2 < better / step < 100:  # Near enough not to be worth another solve.
                break
        sides = [above - misfit, misfit - self.misfit(parameters - step * direction)]
        usable = [side for side in sides if np.isfinite(side).all()]
        difference = np.mean(usable, axis=0) if usable else np.zeros_like(misfit)
        beyond_error = np.linalg.norm(difference) > 3 * accuracy * self.data.scale
        return difference / step if beyond_error else np.zeros_like(misfit)

    def descend(self, start: np.ndarray, fixed: Collection[int] = ()) -> Estimate:
        """Go downhill, until the next step is far smaller than a standard error."""
        data, free = self.data, [i for i in range(len(start)) if i not in fixed]
        moves = np.diag(np.maximum(np.abs(start), self.typical))[:, free]  # One column for each.
        path: list[Estimate] = []
        to_go = np.inf

        def jacobian(change: np.ndarray) -> np.ndarray:
            nonlocal to_go
            parameters = start + moves @ change
            solution, misfit = self.solve(parameters)
            accuracy = max(solution.error, ROUNDING)
            if to_go > SHORT:
                matrix = np.transpose(
                    [self.sensitivity(parameters, misfit, i, accuracy) for i in free]
                )
            else:
                matrix = path[-1].jacobian
            resolution = 30 * accuracy ** (2 / 3)  # The h² of `sensitivity`, with a margin.
            # The solver's own error could account for a step as short as this.
            floor = 10 * accuracy * float(np.linalg.norm(data.values / data.sigma))
            to_go = distance_to_go(misfit, matrix, resolution, floor)
            path.append(Estimate(solution, parameters, misfit, matrix, resolution, to_go < SETTLED))
            far = data.unexplained(misfit) > NOISY or data.not_followed(misfit)
            if to_go < CONVERGED or (far and len(path) >= PATIENCE):
                raise StopIteration
            return matrix @ moves[free] / data.scale

        self.solve(start)  # If even this fails, the caller is told why.
        descend(
            lambda change: self.misfit(start + moves @ change) / data.scale, jacobian, len(free)
        )
        return path[-1]
