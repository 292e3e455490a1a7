"""The constants in a PDE with all its conditions: a descent, with one solve for each step.

The linear solve that estimates a solution's error also gives its sensitivities to the constants.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pinncore.solver.errors import ConvergenceError, IllPosedError
from pinncore.solver.fit.descent import descend
from pinncore.solver.fit.measurements import Measurements
from pinncore.solver.fit.uncertainty import TINY, Estimate
from pinncore.solver.formula import Derivative
from pinncore.solver.pinn.correction import INHERITED, OWN, SENSITIVITIES
from pinncore.solver.pinn.estimate import Assessment
from pinncore.solver.pinn.joining import as_solution, piecewise, yardsticks
from pinncore.solver.pinn.model import Model
from pinncore.solver.pinn.solving import cover
from pinncore.solver.problem import Problem

ROUGH = 1e-2  # The tol while the constants are still far out.
STRIDE = 1.4  # The first step changes a constant by a factor of exp(STRIDE) at most.
KNEE = 0.1  # Under this fraction of its starting value, a constant changes by equal amounts.
CHUNK = 2000  # Measurements predicted at once.
RESOLUTION = 3e-3  # About the relative error of the jacobian.
UNSEEN = 1e-3  # A step leaves out any direction that the data see less well than this.
SOLVE_SHARE = 0.8  # Of the error allowed, for solving the equation.
LAG_SHARE = 0.2  # The rest, for stopping short of the best constants.


def fit_field(
    problem: Problem, data: Measurements, guess: Mapping[str, float], tol: float, seed: int
) -> Estimate:
    """Find the constants with rough solves and then with accurate ones."""
    trials = Trials(problem, data, seed)
    start = np.array([guess[name] for name in problem.guessed], dtype=float)
    found = trials.descend(start, max(tol, ROUGH), 5 * ROUGH if tol < ROUGH else LAG_SHARE * tol)
    if found.settled and tol < ROUGH:
        found = trials.descend(found.parameters, tol, LAG_SHARE * tol)
    # We cannot see a constant whose whole effect is less than the network's error.
    effects = np.abs(found.jacobian * data.sigma[:, None]).max(axis=0)
    sizes = np.maximum(np.abs(found.parameters), np.abs(start))
    visible = effects * sizes > found.solution.error * data.spread.min()
    misfit = data.misfit(data.predicted_by(found.solution))
    return found._replace(misfit=misfit, jacobian=np.where(visible, found.jacobian, 0))


@dataclass
class Trials:
    """Each solve starts from the weights of the best one so far."""

    problem: Problem
    data: Measurements
    seed: int
    similar: Model | None = None

    def solve(self, parameters: np.ndarray, tol: float) -> tuple[Estimate, np.ndarray, Model]:
        """The trial, the size of the unknown that each value measures, and the first network."""
        problem, data = self.problem, self.data
        constants = dict(zip(problem.guessed, parameters.tolist(), strict=True))
        windows, notes = cover(problem, constants, SOLVE_SHARE * tol, {}, self.seed, self.similar)
        unknowns = torch.tensor([problem.unknowns.index(each.unknown) for each in data.targets])
        which = unknowns[data.column]
        predictions, jacobian = predict(problem, windows, torch.tensor(data.points), which)
        solution, misfit = as_solution(problem, windows, notes), data.misfit(predictions)
        jacobian = jacobian / data.sigma[:, None]
        trial = Estimate(solution, parameters, misfit, jacobian, RESOLUTION, settled=False)
        return trial, yardsticks(windows)[which].numpy().clip(min=TINY), windows[0].model

    def descend(self, start: np.ndarray, tol: float, close: float) -> Estimate:
        """Go downhill, until the next step would move no prediction by more than `close`.

        A constant is knee × sinh z, and we descend in z. So it changes by a factor at each step,
        which keeps a diffusivity positive, and yet a velocity can pass through zero.
        """
        data, knee = self.data, np.where(start, KNEE * np.abs(start), 1)
        origin = np.arcsinh(start / knee)
        path: list[Estimate] = []

        def misfit(change: np.ndarray) -> np.ndarray:
            try:
                trial, peaks, model = self.solve(knee * np.sinh(origin + STRIDE * change), tol)
            except (ConvergenceError, IllPosedError):
                if not path:  # It is the problem or the guess that is at fault, and not our step.
                    raise
                return np.full(len(data), np.inf)
            rise = np.linalg.norm(trial.misfit) - np.linalg.norm((path or [trial])[-1].misfit)
            step = gauss_newton_step(trial.misfit, trial.jacobian)
            # How far the step would move the predictions is an error that we have yet to remove.
            lag = float(np.max(np.abs(trial.jacobian @ step) * data.sigma / peaks))
            leeway = 0.1 * tol * np.linalg.norm(peaks / data.sigma)  # Solves differ this much.
            if settled := lag <= close and rise <= leeway:
                solution = replace(trial.solution, error=trial.solution.error + lag)
                parameters = trial.parameters + step
                trial = trial._replace(solution=solution, parameters=parameters, settled=True)
            if settled or rise <= 0:
                path.append(trial)
                self.similar = model
            if settled:
                raise StopIteration
            return trial.misfit / data.scale

        def jacobian(change: np.ndarray) -> np.ndarray:
            slopes = STRIDE * knee * np.cosh(origin + STRIDE * change)
            return np.asarray(path[-1].jacobian * slopes / data.scale)

        descend(misfit, jacobian, len(start))
        return path[-1]


def gauss_newton_step(misfit: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    """The change in the constants that would cancel most of the misfit, if that were linear."""
    lengths = np.linalg.norm(jacobian, axis=0).clip(min=TINY)
    return np.linalg.lstsq(jacobian / lengths, -misfit, rcond=UNSEEN)[0] / lengths


def predict(
    problem: Problem, windows: Sequence[Assessment], points: Tensor, which: Tensor
) -> tuple[np.ndarray, np.ndarray]:
    """The corrected solution at each measurement, and its sensitivities to the constants."""
    models = [window.model for window in windows]

    def corrected(target: Derivative, index: int, points: Tensor) -> Tensor:
        columns = windows[index].correction(target, points)
        columns[:, OWN] += columns[:, INHERITED] + models[index].value(target, points)
        return columns

    width = SENSITIVITIES.start + len(problem.guessed)
    table = torch.empty(len(points), width, dtype=torch.float64)
    for index in which.unique().tolist():
        target = Derivative(problem.unknowns[index], (0,) * len(problem.domain))
        for rows in (which == index).nonzero()[:, 0].split(CHUNK):
            table[rows] = piecewise(models, points[rows].double(), partial(corrected, target))
    return table[:, OWN].numpy(), table[:, SENSITIVITIES].numpy()
