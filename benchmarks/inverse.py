"""Unknown functions: accuracy, honest bands, many readings, and races with DeepXDE and splines."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.integrate import cumulative_simpson
from scipy.interpolate import BSpline
from scipy.optimize import least_squares
from torch import Tensor

import pinncore as pc
from benchmarks.reporting import duration, table
from tests import inverse_cases as cases

PROBLEMS: dict[str, Callable[[int], Any]] = {
    "a conductivity k(x)": cases.rod,
    "the same from clean data": lambda _: cases.rod(noise=0)._replace(goal=0.01),
    "a missing force F(x)": cases.stiffening_spring,
    "a force F(x), found together with a drag": cases.force_and_drag,
    "the damping d(x) of a van der Pol oscillator": cases.van_der_pol,
    "a rate k(c), read over four decades of time": cases.reaction,
    "a source, with a thin boundary layer": cases.boundary_layer,
    "Laplace's equation with no conditions": cases.no_conditions,
    "a source, from three thermometers in one half": cases.heated_rod,
    "a source, from five along the whole rod": cases.heated_to_its_ends,
    "a source on a plate with a hole": cases.plate_with_a_hole,
    "a Taylor–Green vortex's pressure, given at the centre": cases.vortex,
    "the vortex's pressure, given at a corner": partial(cases.vortex, gauge=0),
    "the vortex's pressure on (0, π)²": partial(cases.vortex, side=np.pi),
    "PINNacle's PInv": cases.pinv,
    "PINNacle's HInv": cases.hinv,
}
SETS = 5


def uneven(x: np.ndarray) -> np.ndarray:
    """A conductivity with a kink, and ripples at three scales."""
    return 0.8 + np.abs(x - 0.35) + sum(0.3 / n * np.sin(7 * n * x + n) for n in (1, 2, 4))


BANDS: dict[str, tuple[Callable[[int], Any], int]] = {
    "a conductivity k(x)": (cases.rod, 100),
    "a missing force F(x)": (cases.stiffening_spring, 100),
    "the damping d(x) of a van der Pol oscillator": (cases.van_der_pol, 100),
    "a rate k(c)": (cases.reaction, 100),
    "a conductivity with a jump": (partial(cases.rod, conductivity=lambda x: 1.0 + (x > 0.5)), 100),
    "a conductivity with a kink and ripples": (partial(cases.rod, conductivity=uneven), 100),
}


class Trial(NamedTuple):
    seconds: float  # Of processor time.
    error: float
    coverage: float  # NaN if there is no band.
    solution: Any


def trial(case: Any, seed: int = 0) -> Trial:
    began = time.process_time()
    try:
        solution = case.fit(seed=seed)
    except (pc.ConvergenceError, ValueError) as refusal:  # It counts as a total miss.
        print(refusal, flush=True)
        return Trial(time.process_time() - began, np.inf, 0, getattr(refusal, "solution", None))
    spent = time.process_time() - began
    coverage = case.coverage(solution) if solution.functions else np.nan
    return Trial(spent, case.error(solution), coverage, solution)


def viscosity(name: str, trials: Sequence[Trial]) -> str:
    found = np.array(
        [(t.solution.constants["nu"], t.solution.standard_errors["nu"]) for t in trials]
    )
    off = ", ".join(f"{each:+.1%}" for each in found[:, 0] / cases.VISCOSITY - 1)
    return (
        f"In the fits for {name}, ν is off by {off}, and the goal is "
        f"2%. Its median standard error is {np.median(found[:, 1]) / cases.VISCOSITY:.1%}."
    )


def accuracy(sets: int = SETS) -> str:
    rows, notes = [], []
    for name, make in PROBLEMS.items():
        trials = [trial(make(seed), seed) for seed in range(sets)]
        spent, error, coverage = np.transpose([each[:3] for each in trials])
        covered = "" if np.isnan(coverage).any() else f"{coverage.mean():.0%}"
        errors = f"{np.median(error):.2%} ({error.max():.2%})"
        goal = "" if np.isnan(make(0).goal) else f"{make(0).goal:.1%}"
        rows.append([name, errors, goal, covered, duration(np.median(spent))])
        if "vortex" in name:
            notes.append(viscosity(name, trials))
    heading = (
        f"**Accuracy.** The relative L2 error and the time, as medians of {sets} sets of noise."
    )
    columns = ["what is found", "error (worst)", "goal", "covered", "time"]
    return "\n\n".join([heading, table(columns, rows), *notes])


def bands() -> str:
    rows = []
    for name, (make, sets) in BANDS.items():
        _, error, coverage = np.transpose([trial(make(seed))[:3] for seed in range(sets)])
        rows.append([name, sets, f"{coverage.mean():.1%}", f"{np.median(error):.1%}"])
    heading = "**Bands.** Two standard errors must cover the truth at 85% to 99% of the places.\n\n"
    return heading + table(["function", "sets of noise", "covered", "median error"], rows)


def growth() -> str:
    import resource  # Windows lacks it.

    rows = []
    for count in (1000, 10_000, 100_000):
        case = cases.rod(count=count)
        spent, error, *_ = trial(case)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        rows.append([f"{count:,}", f"{error:.2%}", duration(spent), f"{peak:.0f} MB"])
    columns = ["readings", "error", "time", "the process's peak memory"]
    return "**More readings** of the rod.\n\n" + table(columns, rows)


def by_splines(case: Any) -> tuple[float, float]:
    """Cubic splines for log k, with as many as generalised cross-validation likes best.

    It has an advantage that `fit` lacks: we integrate this equation once by hand.
    """
    began, data, fine = time.process_time(), case.arguments[3], np.linspace(0, 1, 401)

    def attempt(count: int) -> tuple[float, np.ndarray]:
        knots = np.pad(np.linspace(0, 1, count - 2), 3, mode="edge")
        basis = BSpline(knots, np.eye(count), 3)

        def misfit(weights: np.ndarray) -> np.ndarray:
            slope = (1.5 - fine) / np.exp(basis(fine) @ weights)
            return (
                np.interp(data["x"], fine, cumulative_simpson(slope, x=fine, initial=0)) - data["u"]
            )

        found = least_squares(misfit, np.zeros(count))
        return found.cost / (len(data["u"]) - 1.4 * count) ** 2, np.exp(
            basis(case.where["x"]) @ found.x
        )

    _, k = min(map(attempt, range(4, 13)), key=lambda each: each[0])
    return time.process_time() - began, relative_error(k, case)


def relative_error(k: np.ndarray, case: Any) -> float:
    return float(np.linalg.norm(k - case.truth) / np.linalg.norm(case.truth))


def by_deepxde(case: Any, goal: float, seed: int) -> tuple[float, float]:
    """A network each for u and k. It is stopped by the true error, which no user could know."""
    from benchmarks.peer import dde, race

    def equation(x: Tensor, y: Tensor) -> Tensor:
        return dde.grad.jacobian(y[:, 1:] * dde.grad.jacobian(y, x, i=0), x) + 1

    def flux(x: Tensor, y: Tensor, _: Any) -> Tensor:
        return y[:, 1:] * dde.grad.jacobian(y, x, i=0) - 0.5

    dde.config.set_default_float("float64")
    dde.config.set_random_seed(seed)
    line, data = dde.geometry.Interval(0, 1), case.arguments[3]
    conditions = [
        dde.icbc.OperatorBC(line, flux, lambda x, on_edge: on_edge and np.isclose(x[0], 1)),
        dde.icbc.PointSetBC(data["x"][:, None], data["u"][:, None]),
    ]
    net = dde.nn.PFNN([1, [8, 8], [8, 8], 2], "sin", "Glorot normal")
    net.apply_feature_transform(lambda x: 4 * x - 2)
    net.apply_output_transform(lambda x, y: torch.cat([x * y[:, :1], y[:, 1:].exp()], dim=1))
    model = dde.Model(dde.data.PDE(line, equation, conditions, 64, 2), net)
    began, wall = time.process_time(), time.perf_counter()
    spent, error = race(
        model,
        lambda model: relative_error(model.predict(case.where["x"][:, None])[:, 1], case),
        goal,
        adam=100,
        rate=1e-2,
        lbfgs=1500,
        loss_weights=[1e3, 1e3, 3e4],
    )
    # Ours is processor time, so DeepXDE must not pay for waiting on a busy machine either.
    return spent * (time.process_time() - began) / (time.perf_counter() - wall), error


def races(sets: int = 9) -> str:
    rods = [cases.rod(seed) for seed in range(sets)]
    ours = np.array([trial(case)[:2] for case in rods])
    peer = np.array([by_deepxde(rods[seed], ours[seed, 1], seed) for seed in range(sets)])
    results = {
        "`fit`": ours,
        "DeepXDE, stopped on reaching our error": peer,
        "cubic splines, by least squares": np.array(list(map(by_splines, rods))),
    }
    medians = {name: np.median(each, axis=0) for name, each in results.items()}
    rows = [[name, f"{error:.1%}", duration(spent)] for name, (spent, error) in medians.items()]
    return (
        f"**Races** on the rod's conductivity, as the median of {sets} sets of noise. DeepXDE "
        f"reached our error on {np.sum(peer[:, 1] <= ours[:, 1])} of them. Its time over ours has "
        f"a median of {np.median(peer[:, 0] / ours[:, 0]):.1f}, and the goal is 2.\n\n"
    ) + table(["method", "error", "time"], rows)


def run() -> str:
    memory = growth()  # First, or the peak is another problem's. DeepXDE's settings leak, so last.
    return "\n\n".join([accuracy(), bands(), memory, races()]) + "\n"
