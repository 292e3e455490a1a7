"""With one coordinate, a joint fit's network has a single layer, whose inputs are B-splines.

The solution is then linear in the weights, so a few steps of training are enough. And wherever it
cannot follow the equation, we can split an element in two without losing what it has learned.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
import torch
from torch import Tensor

from pinncore.solver.pinn.jets import Orders
from pinncore.solver.pinn.model import Model
from pinncore.solver.pinn.network import Network
from pinncore.solver.pinn.sampling import survey
from pinncore.solver.pinn.terms import Term

if TYPE_CHECKING:  # It is slow to load, and `solve` does not need it.
    from scipy.interpolate import BSpline

DEGREE = 5  # Of the equation's highest derivative, in one element.
GAUSS, SHARES = np.polynomial.legendre.leggauss(3)  # An element's collocation points and weights.
MOST_WEIGHTS = 700


@dataclass(frozen=True, eq=False)
class Basis:
    """Piecewise polynomials on the elements between these edges."""

    edges: np.ndarray
    order: int  # The equation's.
    nodes: Tensor  # The collocation points, as a column.
    quadrature: np.ndarray  # The nodes' weights in a mean.
    functions: "BSpline"


def make_basis(edges: np.ndarray, order: int) -> Basis:
    """B-splines, mixed to be orthonormal in value and highest derivative together.

    Unmixed, their derivatives grow as the elements shrink, and JᵀJ would soon have no digits left.
    """
    widths, degree = np.diff(edges), DEGREE + order
    nodes = (edges[:-1, None] + (GAUSS + 1) / 2 * widths[:, None]).ravel()
    quadrature = np.outer(widths / widths.sum(), SHARES / 2).ravel()
    knots, identity = np.pad(edges, degree, mode="edge"), np.eye(len(widths) + degree)
    plain, root = scipy.interpolate.BSpline(knots, identity, degree), np.sqrt(quadrature)[:, None]
    rows = [root * plain(nodes), root * plain(nodes, order) * (widths.sum() / 2) ** order]
    mix = scipy.linalg.solve_triangular(np.linalg.qr(np.vstack(rows), "r"), identity)
    functions = scipy.interpolate.BSpline(knots, mix, degree)
    return Basis(edges, order, torch.tensor(nodes)[:, None], quadrature, functions)


def jet_of(spline: "BSpline", points: Tensor, indices: Sequence[Orders]) -> Tensor:
    return torch.from_numpy(np.stack([spline(points[:, 0].numpy(), order) for (order,) in indices]))


@dataclass(frozen=True, eq=False)
class SplineModel(Model):
    basis: Basis = field(kw_only=True)

    @classmethod
    def flat(cls, model: Model, basis: Basis) -> "SplineModel":
        """It has the scales and the scalars of `model`, and weights of zero."""
        inputs, outputs = len(basis.functions.c), len(model.unknowns)
        network = Network(False, (inputs, outputs), model.sizes.new_zeros((inputs + 1) * outputs))
        fields: dict[str, Any] = {**vars(model), "network": network, "basis": basis}
        return cls(**fields)

    def input_jet(self, points: Tensor, indices: Sequence[Orders]) -> Tensor:
        return jet_of(self.basis.functions, points, indices).mT.contiguous().mT  # Points last.

    def jet(self, points: Tensor, indices: Sequence[Orders]) -> Tensor:
        """Summing the splines first spares us a column for each."""
        (knots, mix, degree), layer = self.basis.functions.tck, self.network.layers[0].numpy()
        summed = scipy.interpolate.BSpline(knots, mix @ layer[:, :-1].T + layer[:, -1], degree)
        jet = self.sizes * jet_of(summed, points, indices)
        jet[0] += self.offsets
        return jet

    def at_nodes(self, equation: Term) -> Term:
        """The equation at each element's own points, since random ones might miss a small one."""
        scale = survey(self, equation, self.basis.nodes)[0]
        weight = equation.weight * scale * torch.tensor(self.basis.quadrature).sqrt()
        return replace(equation, place=self.basis.nodes, weight=weight)

    def refined(self, residuals: Tensor, allowed: float) -> "SplineModel":
        """The same function, with the elements split in which the residuals vary most.

        A residual that is level across an element is not that element's fault.
        """
        edges, shares = self.basis.edges, np.sqrt(SHARES / 2)
        local = residuals.numpy().reshape(len(residuals), -1, len(shares))
        blame = np.sum((local - (local @ shares)[..., None] * shares) ** 2, axis=(0, 2))
        room = (MOST_WEIGHTS - len(self.network.weights)) // len(self.unknowns)
        worst = np.argsort(-blame)[: max(room, 0)]
        worst = worst[blame[worst] > max(allowed**2, blame.sum() / 10) / len(blame)]
        if blame.sum() <= allowed**2 or not len(worst):
            return self
        edges = np.union1d(edges, (edges[worst] + edges[worst + 1]) / 2)
        model = SplineModel.flat(self, make_basis(edges, self.basis.order))
        nodes, indices = model.basis.nodes, [(0,)]
        wanted = (self(nodes) - self.offsets) / self.sizes
        solved = torch.linalg.lstsq(model.input_jet(nodes, indices)[0], wanted, driver="gels")
        model.network.layers[0][:, :-1] = solved.solution.T
        return model
