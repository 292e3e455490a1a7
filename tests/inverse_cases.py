"""Unknown functions and hidden fields with known answers, shared by the tests and the benchmark.

Each case makes its data from a closed form or from SciPy, and returns a `Case`.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.integrate import cumulative_simpson, solve_ivp

import pinncore as pc

PI = np.pi
VISCOSITY = 0.1


class Case(NamedTuple):
    arguments: tuple  # Of `fit`.
    name: str  # The function, or the unknown, that we judge.
    where: dict[str, Any]
    truth: np.ndarray
    goal: float  # The largest relative error allowed, in the L2 norm.

    def fit(self, **options):
        return pc.fit(*self.arguments, **options)

    def found(self, sol):
        if self.name in sol.functions:
            return sol.functions[self.name](**self.where)
        return sol(**self.where)[self.name]

    def error(self, sol):
        return np.linalg.norm(self.found(sol) - self.truth) / np.linalg.norm(self.truth)

    def coverage(self, sol):
        """The fraction of the places at which the truth is within two standard errors."""
        band = 2 * sol.standard_errors[self.name](**self.where)
        return np.mean(np.abs(self.found(sol) - self.truth) < band)


def noisy(values, noise, seed):
    return values + np.random.default_rng(seed).normal(0, noise, np.shape(values))


def square(count, low=0.0):
    line = np.linspace(low, 1, count)
    return {name: each.ravel() for name, each in zip("xy", np.meshgrid(line, line), strict=True)}


def conductivity(x):
    return 1 + np.sin(2 * PI * x) / 2


def rod(seed=0, noise=0.01, count=40, conductivity=conductivity):
    """−(k u′)′ = 1, so the flux is k u′ = 1.5 − x."""
    fine, x = np.linspace(0, 1, 4001), np.linspace(0, 1, count + 1)[1:]
    u = np.interp(x, fine, cumulative_simpson((1.5 - fine) / conductivity(fine), x=fine, initial=0))
    arguments = (
        lambda u_x, u_xx, k, k_x: k * u_xx + k_x * u_x + 1,
        {"x": (0, 1)},
        [{"x": 0, "u": 0}, {"x": 1, "u_x": lambda k: 0.5 / k}],
        {"x": x, "u": noisy(u, noise * u.max(), seed)},
        {"k": lambda x: 1.0},
    )
    return Case(arguments, "k", {"x": fine[::40]}, conductivity(fine[::40]), 0.06)


def plate_with_a_hole(seed=0):
    """−Δu = f(x, y) in a ring, with u = 0 on both rims."""

    def exact(x, y):
        s = x * x + y * y
        return (1 - s) * (s - 0.16) * (2 + x), 32 * s - 9.28 + x * (24 * s - 9.28)

    ring = pc.Ball(x=0, y=0, radius=1) - pc.Ball(x=0, y=0, radius=0.4)
    sensors, where = (
        dict(zip("xy", ring.sample(count, seed=first).numpy().T, strict=True))
        for count, first in [(300, 100 + seed), (1000, 0)]
    )
    data = sensors | {"u": noisy(exact(**sensors)[0], 0.005, seed)}
    arguments = (
        lambda u_xx, u_yy, f: u_xx + u_yy + f,
        ring,
        [{"on": ring, "u": 0}],
        data,
        {"f": lambda x, y: 0.0},
    )
    return Case(arguments, "f", where, exact(**where)[1], 0.1)


def force_and_drag(seed=0):
    """x″ + D(x′) + F(x) = 0, with both unknown. One value of D says how they share a constant."""
    t = np.linspace(0, 20, 150)

    def rate(_, y):
        return y[1], -0.3 * np.tanh(y[1]) - 2 * np.sin(y[0])

    x = solve_ivp(rate, (0, 20), [2, 0], t_eval=t, rtol=1e-10, atol=1e-12).y[0]
    arguments = (
        lambda x_tt, drag, force: x_tt + drag + force,
        {"t": (0, 20)},
        [{"x_t": 0, "drag": 0}],
        {"t": t, "x": noisy(x, 0.02, seed)},
        {"drag": lambda x_t: 0.0, "force": lambda x: x},
    )
    visited = np.linspace(x.min(), x.max(), 101)
    return Case(arguments, "force", {"x": visited}, 2 * np.sin(visited), 0.05)


def stiffening_spring(seed=0, noise=0.01, count=100):
    t = np.linspace(0, 20, count)

    def rate(_, y):
        return y[1], -0.2 * y[1] - y[0] - y[0] ** 3

    x = solve_ivp(rate, (0, 20), [1.5, 0], t_eval=t, rtol=1e-10, atol=1e-12).y[0]
    arguments = (
        lambda x_t, x_tt, force, x: x_tt + 0.2 * x_t + force,
        {"t": (0, 20)},
        [],
        {"t": t, "x": noisy(x, noise * 1.5, seed)},
        {"force": lambda x: x},
    )
    visited = np.linspace(x.min(), x.max(), 101)
    return Case(arguments, "force", {"x": visited}, visited + visited**3, 0.05)


def van_der_pol(seed=0):
    """x″ + d(x) x′ + x = 0 with d = 2(x² − 1). It creeps, and then jumps between two readings."""
    t, visited = np.linspace(0, 20, 120), np.linspace(-1.9, 1.9, 101)

    def rate(_, y):
        return y[1], 2 * (1 - y[0] ** 2) * y[1] - y[0]

    x = solve_ivp(rate, (0, 20), [2, 0], t_eval=t, rtol=1e-10, atol=1e-12).y[0]
    arguments = (
        lambda x, x_t, x_tt, d: x_tt + d * x_t + x,
        {"t": (0, 20)},
        [],
        {"t": t, "x": noisy(x, 0.02, seed)},
        {"d": lambda x: 0.0},
    )
    return Case(arguments, "d", {"x": visited}, 2 * (visited**2 - 1), 0.05)


def reaction(seed=0):
    """c′ = −k(c) c with k = c, read at times that span four decades."""
    t, visited = np.geomspace(0.01, 100, 50), np.linspace(0.02, 0.98, 101)
    arguments = (
        lambda c, c_t, k: c_t + k * c,
        {"t": (0, 100)},
        [{"t": 0, "c": 1}],
        {"t": t, "c": noisy(1 / (1 + t), 0.005, seed)},
        {"k": lambda c: 1.0},
    )
    return Case(arguments, "k", {"c": visited}, visited, 0.05)


def boundary_layer(seed=0):
    """u′ − εu″ = f(x), whose layer at x = 1 is far thinner than the gaps between the readings."""
    x, line, epsilon = np.linspace(0, 1, 60), np.linspace(0, 1, 101), 0.003
    u = x + (1 - np.cos(4 * x)) / 4 - (1 + (1 - np.cos(4)) / 4) * np.exp((x - 1) / epsilon)
    arguments = (
        lambda u_x, u_xx, f: u_x - epsilon * u_xx - f,
        {"x": (0, 1)},
        [{"x": 0, "u": 0}, {"x": 1, "u": 0}],
        {"x": x, "u": noisy(u, 0.005, seed)},
        {"f": lambda x: 1.0},
    )
    source = 1 + np.sin(4 * line) - 4 * epsilon * np.cos(4 * line)
    return Case(arguments, "f", {"x": line}, source, 0.05)


def no_conditions(seed=0):
    def exact(x, y):
        return np.exp(2 * x) * np.cos(2 * y) / 7

    x, y = np.random.default_rng(100 + seed).random((2, 40))
    data = {"x": x, "y": y, "u": noisy(exact(x, y), 0.01, seed)}
    arguments = lambda u_xx, u_yy: u_xx + u_yy, {"x": (0, 1), "y": (0, 1)}, [], data, {}
    return Case(arguments, "u", square(41), exact(**square(41)), 0.05)


def vortex(seed=0, nu=VISCOSITY, side=2 * PI, gauge=0.5):
    """The Taylor–Green vortex. Its pressure is given at one point, `gauge` along a diagonal."""

    def exact(x, y, t):
        fading = np.exp(-2 * nu * t)
        pressure = -(np.cos(2 * x) + np.cos(2 * y)) * fading**2 / 4
        return -np.cos(x) * np.sin(y) * fading, np.sin(x) * np.cos(y) * fading, pressure

    def flow(u, v, u_t, v_t, u_x, u_y, v_x, v_y, u_xx, u_yy, v_xx, v_yy, p_x, p_y, nu):
        return (
            u_t + u * u_x + v * u_y + p_x - nu * (u_xx + u_yy),
            v_t + u * v_x + v * v_y + p_y - nu * (v_xx + v_yy),
            u_x + v_y,
        )

    domain = {"x": (0, side), "y": (0, side), "t": (0, 2)}
    random = np.random.default_rng(100 + seed)
    sensors, where = ({c: random.uniform(*domain[c], 1000) for c in domain} for _ in range(2))
    u, v = noisy(exact(**sensors)[:2], 0.01, seed)
    at = gauge * side
    given = {"x": at, "y": at, "p": lambda t: -np.cos(2 * at) * torch.exp(-4 * nu * t) / 2}
    arguments = flow, domain, [given], sensors | {"u": u, "v": v}, {"nu": 1}
    return Case(arguments, "p", where, exact(**where)[2], 0.05)


def heated_rod(seed=0):
    """u_t = u_xx + f(x), from cold, with thermometers in the left half only."""

    def source(x):
        return 10 * np.sin(PI * x) + 4 * np.sin(3 * PI * x)

    x, t = (each.ravel() for each in np.meshgrid([0.1, 0.3, 0.5], np.linspace(0.01, 0.3, 30)))
    u = sum(a * np.sin(k * x) * (1 - np.exp(-k * k * t)) / k**2 for a, k in [(10, PI), (4, 3 * PI)])
    arguments = (
        lambda u_t, u_xx, f: u_t - u_xx - f,
        {"x": (0, 1), "t": (0, 0.3)},
        [{"t": 0, "u": 0}, {"x": 0, "u": 0}, {"x": 1, "u": 0}],
        {"x": x, "t": t, "u": noisy(u, 0.003, seed)},
        {"f": lambda x: 0.0},
    )
    line = np.linspace(0, 1, 101)
    return Case(arguments, "f", {"x": line}, source(line), np.nan)


def warming(x, t, places):
    """The matrix from a source at evenly spaced `places` to heated_rod's u, by a sine series."""
    k = PI * np.arange(1, 200)
    modes = np.sin(np.outer(x, k)) * (1 - np.exp(-np.outer(t, k * k))) / k**2
    return modes @ np.sin(np.outer(k, places)) * 2 / len(places)


MIDPOINTS = (np.arange(1000) + 0.5) / 1000


def heated_to_its_ends(seed=0, noise=0.003):
    """The source does not vanish at the cold ends, so u has corners that a network finds hard."""
    x, t = np.reshape(np.meshgrid([0.1, 0.3, 0.5, 0.7, 0.9], np.linspace(0.01, 0.3, 30)), (2, -1))
    u = warming(x, t, MIDPOINTS) @ (5 + 6 * MIDPOINTS**2)
    case, data = heated_rod(), {"x": x, "t": t, "u": noisy(u, noise, seed)}
    arguments = *case.arguments[:3], data, {"f": lambda x: 0.0}
    return Case(arguments, "f", case.where, 5 + 6 * case.where["x"] ** 2, 0.05)


def pinv(seed=0):
    """PINNacle's PInv: −∇·(a∇u) = f, given f, a on the edges, and noisy values of u."""

    def coefficient(x, y):
        return 1 / (1 + x**2 + y**2 + (x - 1) ** 2 + (y - 1) ** 2)

    def equation(x, y, u_x, u_y, u_xx, u_yy, a, a_x, a_y):
        (sx, sy), (cx, cy) = (
            torch.sin(PI * torch.stack([x, y])),
            torch.cos(PI * torch.stack([x, y])),
        )
        true = coefficient(x, y)
        source = 2 * PI**2 * true * sx * sy
        source = source + PI * true**2 * ((4 * x - 2) * cx * sy + (4 * y - 2) * sx * cy)
        return a * (u_xx + u_yy) + a_x * u_x + a_y * u_y + source

    plate, grid = pc.Box(x=(0, 1), y=(0, 1)), square(50)
    data = grid | {"u": noisy(np.sin(PI * grid["x"]) * np.sin(PI * grid["y"]), 0.1, seed)}
    arguments = equation, plate, [{"on": plate, "a": coefficient}], data, {"a": lambda x, y: 1.0}
    return Case(arguments, "a", square(41), coefficient(**square(41)), 0.025)


def hinv(seed=0):
    """PINNacle's HInv: u_t − ∇·(a∇u) = f. Its 2,500 readings are at random points of our own."""

    def coefficient(x, y):
        return 2 + torch.sin(PI * x) * torch.sin(PI * y)

    def equation(x, y, t, u_t, u_x, u_y, u_xx, u_yy, a, a_x, a_y):
        angles = PI * torch.stack([x, y])
        (sx, sy), (cx, cy) = angles.sin(), angles.cos()
        source = 2 * PI**2 * coefficient(x, y) * sx * sy - sx * sy
        source = torch.exp(-t) * (source - PI**2 * ((cx * sy) ** 2 + (sx * cy) ** 2))
        return u_t - a * (u_xx + u_yy) - a_x * u_x - a_y * u_y - source

    plate, where = pc.Box(x=(-1, 1), y=(-1, 1)), square(41, low=-1)
    x, y, t = np.random.default_rng(100 + seed).uniform([-1, -1, 0], 1, (2500, 3)).T
    u = noisy(np.exp(-t) * np.sin(PI * x) * np.sin(PI * y), 0.1, seed)
    domain, data = plate * pc.Box(t=(0, 1)), {"x": x, "y": y, "t": t, "u": u}
    arguments = equation, domain, [{"on": plate, "a": 2}], data, {"a": lambda x, y: 1.0}
    truth = coefficient(*map(torch.tensor, where.values())).numpy()
    return Case(arguments, "a", where, truth, 0.053)
