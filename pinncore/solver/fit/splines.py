"""Trial curves for the penalty method: a B-spline for each unknown, on shared elements."""

from functools import cached_property

import numpy as np
import scipy

from pinncore.solver.fit.measurements import Measurements
from pinncore.solver.formula import Derivative
from pinncore.solver.problem import Problem

NODES = 8  # Collocation points in an element, which can then follow about one cycle of a wave.
MOST_READINGS = 4000  # A first estimate needs no more, so a longer record is thinned.
LEVEL_WEIGHT = 0.01  # How weakly the smoothed data are drawn towards each unknown's level.


def rough_sizes(problem: Problem, data: Measurements) -> tuple[dict[str, float], dict[str, float]]:
    """Each unknown's level, and how far it strays from that, going by data or else conditions."""
    levels, sizes = {}, {}
    for condition in problem.conditions:
        if (
            isinstance(condition.value, float)
            and condition.target
            and not any(condition.target.orders)
        ):
            levels[condition.target.unknown] = condition.value
            sizes[condition.target.unknown] = abs(condition.value)
    gaps = np.ptp(list(problem.domain.values()), axis=1) / 16  # A typical distance for a change.
    columns = zip(data.targets, data.split(data.values), data.split(data.spread), strict=True)
    # The lowest derivative has the last word.
    for (unknown, orders), values, spread in sorted(columns, key=lambda c: c[0], reverse=True):
        sizes[unknown] = spread[0] * np.prod(gaps**orders)
        levels[unknown] = 0.0 if any(orders) else values.mean()
    # An unknown of which we know nothing is taken to be as large as the largest.
    sizes = {name: sizes.get(name) or max(sizes.values()) for name in problem.unknowns}
    return {name: levels.get(name, sizes[name]) for name in sizes}, sizes


def element_edges(problem: Problem, data: Measurements, elements: int) -> np.ndarray:
    """Half of the elements are spread evenly, and half go where the measurements are."""
    ((low, high),) = problem.domain.values()
    marks = np.union1d(data.points, [low, high])
    share = ((marks - low) / (high - low) + np.linspace(0, 1, len(marks))) / 2
    # Regular nodes would mistake a fast wave for a slow one, so the edges are jittered.
    jitter = np.pad(np.random.default_rng(0).uniform(-0.15, 0.15, elements - 1), 1)
    return np.interp((np.arange(elements + 1) + jitter) / elements, share, marks)


class Splines:
    """Piecewise polynomials, each with as many continuous derivatives as the equation needs.

    A curve is a vector of weights, one for each B-spline. There are as many as there are
    collocation points and conditions together, so some curve obeys the equation at every point.
    """

    def __init__(self, problem: Problem, data: Measurements, elements: int) -> None:
        data = data.thinned(MOST_READINGS)
        self.problem, self.data = problem, data
        edges = element_edges(problem, data, elements)
        (gauss, shares), widths = np.polynomial.legendre.leggauss(NODES), np.diff(edges)
        self.nodes = (edges[:-1, None] + (gauss + 1) / 2 * widths[:, None]).ravel()
        self.quadrature = np.outer(widths, shares / 2).ravel()  # The nodes' weights in an integral.
        self.gaps = widths.repeat(NODES) / NODES
        self.levels, self.sizes = rough_sizes(problem, data)

        self.highest = [Derivative(*each) for each in problem.orders.items()]
        self.count = sum(len(self.nodes) + order for _, (order,) in self.highest)
        self.bases, first = {}, 0
        for unknown, (order,) in self.highest:
            knots = np.pad(edges.repeat(NODES), order, mode="edge")
            own = np.eye(len(self.nodes) + order, self.count, first)  # Picks out its weights.
            self.bases[unknown] = scipy.interpolate.BSpline(knots, own, NODES + order - 1)
            first += len(own)

    def matrix(self, derivative: Derivative, t: np.ndarray) -> np.ndarray:
        """The matrix that takes the weights to this derivative at each t."""
        return np.asarray(self.bases[derivative.unknown](t, *derivative.orders))

    def scale(self, derivative: Derivative) -> np.ndarray:
        """Its size at each node, for a curve that changes much from one node to the next."""
        return self.sizes[derivative.unknown] / self.gaps ** derivative.orders[0]

    @cached_property
    def at_data(self) -> np.ndarray:
        times = self.data.split(self.data.points[:, 0])
        return np.vstack(list(map(self.matrix, self.data.targets, times)))

    def data_rows(self, sigma: np.ndarray) -> np.ndarray:
        """[A b] for the misfit |Aw − b|, reduced by QR to no more rows than columns."""
        rows = np.column_stack([self.at_data, self.data.values]) / sigma[:, None]
        return np.asarray(np.linalg.qr(rows / np.linalg.norm(self.data.spread / sigma), "r"))

    @cached_property
    def smoothed(self) -> np.ndarray:
        """Weights that follow the data, bend little, and where there are no data, stay level."""
        bends, heights, levels = [], [], []
        for highest in self.highest:
            name, size = highest.unknown, self.sizes[highest.unknown]
            if any(highest.orders):
                bends.append(self.matrix(highest, self.nodes) / self.scale(highest)[:, None])
            heights.append(self.matrix(Derivative(name, (0,)), self.nodes) * LEVEL_WEIGHT / size)
            levels.append(np.full(len(self.nodes), LEVEL_WEIGHT * self.levels[name] / size))
        data = self.data_rows(self.data.spread) * np.sqrt(len(self.nodes))
        rows = np.vstack([*bends, *heights, data[:, :-1]])
        wanted = np.concatenate([np.zeros(len(bends) * len(self.nodes)), *levels, data[:, -1]])
        return np.linalg.solve(rows.T @ rows, rows.T @ wanted)
