"""An unknown function as `fit` returns it: a weighted sum of fixed waves, with an error band."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinncore.shapes import Shape
from pinncore.solver.arguments import CHUNK, read_points

UNVISITED = "of which the data say nothing. Pass extrapolate=True to see a guess."


@dataclass(frozen=True, eq=False)
class Waves:
    """A frozen hidden layer. Each unit is a product of cosines, one for each argument."""

    frequencies: np.ndarray  # (arguments, cosines)
    phases: np.ndarray  # The same shape.
    chosen: np.ndarray  # (arguments, units): which of each argument's cosines each unit takes.

    def __call__(self, columns: Sequence[Tensor], orders: Sequence[int] = ()) -> Tensor:
        """Every unit, or this derivative of it, at each point: shape (points, units)."""
        factors = []
        for i, column in enumerate(columns):
            order, frequency = orders[i] if orders else 0, column.new_tensor(self.frequencies[i])
            phase = column.new_tensor(self.phases[i] + order * np.pi / 2)
            cosines = torch.addr(phase, column, frequency).cos()
            table = frequency**order * cosines if order else cosines
            factors.append(table.T[self.chosen[i]])  # Whole rows are quicker to pick.
        return reduce(torch.mul, factors).mT


@dataclass(frozen=True, eq=False)
class FittedFunction:
    """A function that `fit` found, or its standard error. Call it by name, as in `k(x=places)`.

    Attributes:
        domain: The two ends of each argument. For an unknown, they are the range that it visited.
        waves: The units that are summed.
        weights: The weight of each unit. For a standard error, the weights' covariance matrix.
        shape: The problem's shape, if the function is defined on that and it is not a box.
    """

    domain: dict[str, tuple[float, float]]
    waves: Waves
    weights: np.ndarray
    shape: Shape | None = None

    def __call__(self, /, *, extrapolate: bool = False, **where: Any) -> Any:
        """The value at these arguments: an array, or a tensor if any of them is one."""
        points = read_points(where, self.domain, self.shape, None if extrapolate else UNVISITED)
        rows = torch.as_tensor(points).reshape(-1, len(self.domain))
        values = torch.cat([self._at(chunk) for chunk in rows.split(CHUNK)])
        values = values.reshape(points.shape[:-1])
        return values if isinstance(points, Tensor) else values.numpy()[()]

    def _at(self, rows: Tensor) -> Tensor:
        units = self.waves(rows.unbind(1))
        sums = units @ rows.new_tensor(self.weights)
        return sums if sums.ndim == 1 else (sums * units).sum(dim=1).clamp(min=0).sqrt()

    def __repr__(self) -> str:
        ranges = (f"{name} in [{a:.3g}, {b:.3g}]" for name, (a, b) in self.domain.items())
        return f"a function of {', '.join(ranges)}"
