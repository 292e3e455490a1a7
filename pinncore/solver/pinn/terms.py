"""A `Term` of the loss: a residual that should be zero at some place, and its weight.

The equation, each condition, an interface, the start of a time window and data are all terms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pinncore.faces import Face
from pinncore.solver.formula import Derivative, Formula, Values
from pinncore.solver.pinn.jets import Orders, with_lower
from pinncore.solver.pinn.model import Model
from pinncore.solver.places import Place
from pinncore.solver.problem import Condition, Problem

CONDITION_WEIGHT = 3.0  # How much more a condition's residuals count than the equation's.
Given = Callable[[Tensor], Tensor]  # A known function: one row for each row of `points`.


@dataclass(frozen=True, eq=False)
class Term:
    """`function(values, size)` gives a list of residuals from the derivatives that it `needs`.

    At a `Place` the points are drawn at random, and the residuals are freed of their units before
    they are weighted. At fixed points, such as those of data, `weight` is all that multiplies them.
    """

    label: str
    function: Callable[[Values, int], list[Tensor]]
    needs: Sequence[Derivative]
    place: Place | Tensor
    weight: float | Tensor = 1.0
    uses_normal: bool = False
    across: Face | None = None  # If given, it is the residual's jump across this that must be zero.
    inherited: Given | None = None  # What an earlier time window knows about its own error.
    prepare: Callable[[Values], Values] = dict  # Adds whatever depends only on the coordinates.

    @cached_property
    def indices(self) -> list[Orders]:
        """The derivatives that a jet must hold for this term."""
        return with_lower(need.orders for need in self.needs)

    @property
    def gives_value(self) -> bool:
        """Does it only say "this unknown has that value"?"""
        return len(self.needs) == 1 and not any(self.needs[0].orders) and not self.across

    def known(self, model: Model, points: Tensor) -> dict[Any, Tensor]:
        """What the function is given, apart from unknowns and scalars."""
        known = model.columns(points)
        if self.uses_normal and isinstance(self.place, Place):
            normal = self.place.shape.normal(points)
            in_space = normal * normal.new_tensor([name != "t" for name in model.box])
            lengths = in_space.norm(dim=1, keepdim=True)  # A moving wall's normal is one of space.
            normals = model.columns(torch.where(lengths > 0, in_space / lengths, normal))
            known |= {f"normal_{name}": column for name, column in normals.items()}
        return {**self.prepare(known)}

    def residuals(self, model: Model, known: Values, jet: Tensor) -> Tensor:
        """Shape (residuals, points), if the unknowns' jet is `jet`."""
        values = {**each_point_its_own(model, jet.shape[1]), **known}
        for need in self.needs:
            values[need] = jet[
                self.indices.index(need.orders), :, model.unknowns.index(need.unknown)
            ]
        return torch.stack(self.function(values, jet.shape[1]))

    def linearise(self, model: Model, known: Values, jet: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The residuals r, then ∂r/∂jet, then ∂r/∂scalars with shape (scalars, residuals, points).

        ∂r/∂jet holds the coefficients of the linearised equation, with shape (residuals,
        derivatives, points, unknowns). For u_t + u·u_x they are 1 for u_t, u for u_x, u_x for u.
        """
        with torch.enable_grad():
            scalars = each_point_its_own(model, jet.shape[1])
            leaves = [each.detach().requires_grad_() for each in (jet, *scalars.values())]
            r = self.residuals(
                model, {**known, **dict(zip(scalars, leaves[1:], strict=True))}, leaves[0]
            )
            # Adding zero ties every residual to the jet, so that autograd accepts a constant one.
            totals = r.sum(dim=1) + 0 * leaves[0].flatten()[0].nan_to_num(0, 0, 0)
            rows = [
                torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)
                for total in totals
            ]
        by_jet, *by_scalars = map(torch.stack, zip(*rows, strict=True))
        flat = [each.reshape(*r.shape, -1) for each in by_scalars] or [r.new_zeros(*r.shape, 0)]
        return r.detach(), by_jet, torch.cat(flat, dim=2).permute(2, 0, 1)

    def coefficients(self, model: Model, known: Values, jet: Tensor) -> Tensor:
        """∂r/∂jet alone, which is quicker: the scalars count as known."""
        known = {**each_point_its_own(model, jet.shape[1]), **known}
        return self.linearise(replace(model, scalars={}), known, jet)[1]

    def at(self, model: Model, points: Tensor, jet: Tensor) -> tuple[Tensor, Tensor]:
        """The residuals and their coefficients at any points, for any jet."""
        return self.linearise(model, self.known(model, points), jet)[:2]

    def within(self, model: Model) -> "Term | None":
        """The part of the term that lies in the model's box, if any does."""
        place = self.place.within(model.box) if isinstance(self.place, Place) else self.place
        return None if place is None else replace(self, place=place)


def each_point_its_own(model: Model, size: int) -> dict[Any, Tensor]:
    """A copy of the scalars for each point, so that one backward pass differentiates every row."""
    return {name: each.expand(size, *each.shape) for name, each in model.scalars.items()}


def stated_terms(problem: Problem) -> list[Term]:
    """The equation, followed by the conditions."""

    def from_condition(condition: Condition) -> Term:
        fixed = {name: (position, position) for name, position in condition.where.items()}
        point = Place(problem.shape, problem.domain | fixed)
        arguments = condition.value.arguments if isinstance(condition.value, Formula) else {}
        return Term(
            f"the condition on {condition.label}",
            lambda values, size: [condition.residual(values, size)],
            condition.derivatives,
            condition.place or point.on_faces(list(problem.shape.faces)) or point,
            CONDITION_WEIGHT,
            uses_normal=any(name.startswith("normal_") for name in arguments),
        )

    inside = Place(problem.shape, problem.domain)
    equation = Term("the equation", problem.equation, problem.equation.derivatives, inside)
    return [equation, *map(from_condition, problem.conditions)]


def matching_term(label: str, target: Derivative, given: Given, place: Place) -> Term:
    """`target` should match a known function, such as the end of the previous time window."""

    def function(values: Values, size: int) -> list[Tensor]:
        return [values[target] - given(torch.stack([values[c] for c in place.limits], dim=1))]

    return Term(label, function, [target], place, CONDITION_WEIGHT)
