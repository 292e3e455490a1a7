"""A network that carries jets through its layers, with all of its weights in one vector.

Jets go in and come out with shape (derivatives, points, units). In between the points come last,
as long rows make quick sums.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Generator, Tensor

from pinncore.shapes import uniform
from pinncore.solver.pinn.jets import Activation, Orders


def points_last(jet: Tensor) -> np.ndarray:
    return np.ascontiguousarray(jet.numpy().swapaxes(-1, -2))


def weighted_sums(layer: Tensor, h: np.ndarray) -> np.ndarray:
    """z = Wh + b. The bias is a constant, so it adds nothing to the derivatives."""
    matrix = layer.numpy()
    z = matrix[:, :-1] @ h
    z[0] += matrix[:, -1:]
    return z


@dataclass(frozen=True, eq=False)
class Network:
    """Layers of tanh units. With `sines`, the first layer's units are sines instead."""

    sines: bool = False
    widths: tuple[int, ...] = ()  # The inputs, each hidden layer, and the outputs.
    weights: Tensor = torch.zeros(0, dtype=torch.float64)

    @cached_property
    def layers(self) -> list[Tensor]:
        """Views of the weights, as one matrix a layer, whose last column is the bias."""
        shapes = [(after, before + 1) for before, after in pairwise(self.widths)]
        parts = self.weights.split([math.prod(shape) for shape in shapes]) if shapes else ()
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

    def hidden(self, h: np.ndarray, indices: Sequence[Orders]) -> Iterator[Activation]:
        """What leaves each hidden layer in turn."""
        for index, matrix in enumerate(self.layers[:-1]):
            layer = Activation(weighted_sums(matrix, h), indices, self.sines and index == 0)
            h = layer.jet
            yield layer

    @np.errstate(all="ignore")  # A step that overflows has an infinite loss, and is refused.
    def __call__(self, inputs: Tensor, indices: Sequence[Orders]) -> Tensor:
        """The jet of the outputs."""
        h = points_last(inputs)
        for layer in self.hidden(h, indices):
            h = layer.jet
        return torch.from_numpy(weighted_sums(self.layers[-1], h)).mT

    @np.errstate(all="ignore")
    def jacobian(
        self, inputs: Tensor, indices: Sequence[Orders], coefficients: Tensor, out: Tensor
    ) -> None:
        """Write ∂r/∂w into `out`, of shape (weights, residuals, points), given ∂r/∂(output jet).

        This is backpropagation, with no sum over the points. With δ = ∂r/∂z at a layer,
        ∂r/∂W = Σ δ hᵀ, summed over the jet, and ∂r/∂b is the δ of the value alone.
        """
        first = points_last(inputs)
        feeding = [None, *self.hidden(first, indices)]
        for delta, rows in zip(points_last(coefficients), out.numpy().swapaxes(0, 1), strict=True):
            for matrix, below in zip(self.layers[::-1], feeding[::-1], strict=True):
                rows, block = np.split(rows, [-matrix.numel()])
                block = block.reshape(*matrix.shape, -1)
                np.einsum("din,djn->ijn", delta, below.jet if below else first, out=block[:, :-1])
                block[:, -1] = delta[0]
                if below:
                    delta = below.back(matrix.numpy()[:, :-1].T @ delta)

    def grown(self, widths: tuple[int, ...], random: Generator) -> "Network":
        """New or wider layers, which compute the same function.

        New units get random weights in and no weight out to old units. So a new network is flat.
        """
        matrices = [
            (2 * uniform(random, after, before + 1) - 1) * math.sqrt(3 / before)
            for before, after in pairwise(widths)
        ]
        matrices[0] *= 2 if self.sines else 1  # About one wave across the box.
        for matrix in matrices[1:]:
            matrix[:, -1] *= 0.5
        matrices[-1].zero_()
        for new, old in zip(matrices, self.layers, strict=False):
            new[: len(old)] = 0
            new[: len(old), : old.shape[1] - 1] = old[:, :-1]
            new[: len(old), -1] = old[:, -1]
        return Network(self.sines, widths, torch.cat([matrix.flatten() for matrix in matrices]))
