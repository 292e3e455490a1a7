"""Choose collocation points, and weigh the residuals there so that no choice of units matters."""

import math
from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from pinncore.shapes import uniform
from pinncore.solver.pinn.loss import Batch, make_batch
from pinncore.solver.pinn.model import Model
from pinncore.solver.pinn.terms import Term
from pinncore.solver.places import Place

JITTER = 0.01  # How far from a candidate, as a fraction of the box, its copies may land.
CANDIDATES = 3  # Points looked at for each one that is kept.
STATES = 3  # Values of the solution at which `strength` tries an equation.
CROWDED = 0.35  # The share of the points that are moved towards features.


def draw(model: Model, terms: Sequence[Term], count: int, random: Generator) -> list[Batch]:
    """About `count` residuals of the first term, and enough of each other to go with them."""
    shares = [share(term.place) if isinstance(term.place, Place) else 0 for term in terms]
    # However many sides there are, they get no more residuals in all than the inside.
    others = max(sum(shares[1:]), 1)
    batches = []
    for index, (term, part) in enumerate(zip(terms, shares, strict=True)):
        if isinstance(term.place, Tensor):
            points = term.place
            r = term.residuals(model, term.known(model, points), model.jet(points, term.indices))
            scale = term.weight * torch.ones_like(r)
        else:
            equations = len(model.unknowns)
            fraction = part / others if index else max(1.5 / max(equations, 1.5), 0.2)
            number = max(int(count * fraction), 8 * len(term.place.faces), 2)
            points, scale = choose(model, term, term.place, number, random)
            scale = scale * term.weight * math.sqrt(max(len(term.place.faces), 1) ** 0.5 / number)
        batches.append(make_batch(model, term, points, scale))
    return batches


def share(place: Place) -> float:
    """Beside the inside, a curve gets a twelfth as many points, and a surface a sixth."""
    return max(len(place.faces), 1) * min(place.dimensions, 2) / 12


def choose(
    model: Model, term: Term, place: Place, number: int, random: Generator
) -> tuple[Tensor, Tensor]:
    """Adaptive sampling: half of the points go anywhere, and half where more is going on."""
    if term.across:
        points = scatter(model, place, number, random)
        return points, survey(model, term, points)[0]
    candidates = scatter(model, place, CANDIDATES * number, random)
    scale, needs = survey(model, term, candidates)
    means, half = needs.mean(dim=1, keepdim=True), number // 2
    odds = (needs / means).nan_to_num(1).mean(dim=0)[half:] + 1e-9
    if place.dimensions < len(model.box):  # On a boundary the candidates are dense enough.
        drawn = half + torch.multinomial(odds, number - half, generator=random)
        chosen = torch.cat([torch.arange(half), drawn])
        points, scale, needs = candidates[chosen], scale[:, chosen], needs[:, chosen]
    else:
        parents = candidates[half + torch.multinomial(odds, number - half, True, generator=random)]
        low, high = parents.new_tensor(list(place.limits.values())).T
        step = JITTER * (high - low) * (2 * uniform(random, *parents.shape) - 1)
        step *= model.local_length(parents)[:, None]
        moved = parents
        for trial in (parents - step, parents + step):  # Beside a wall, one of them is inside.
            moved = torch.where(place.holds(trial)[:, None], trial, moved)
        points = torch.cat([candidates[:half], moved])
        scale, needs = survey(model, term, points)
    density = (1 + (needs / means).nan_to_num(1).mean(dim=0)) / 2
    return points, scale / density**0.25  # A crowd of points counts for more, but not in full.


def survey(model: Model, term: Term, points: Tensor) -> tuple[Tensor, Tensor]:
    """The residuals' scale, and two signs of need: a large residual, and large derivatives."""
    known, jet = term.known(model, points), model.jet(points, term.indices)
    units = model.units(term.indices, points)
    # We divide by the size of the linearised coefficients. It follows the coordinates, as 1/r
    # must. It must not follow the solution, or a shock would fade from view, so we try the same
    # few states at every point.
    states = jet[:, : STATES * 2 : 2].split(1, dim=1)
    tried = torch.stack([term.coefficients(model, known, s.expand_as(jet)) for s in states])
    strength = (tried * units).square().sum(dim=(2, 4)).sqrt().nanmedian(dim=0).values
    scale = (1 / strength).nan_to_num(0, 0, 0)
    residual = (scale * term.residuals(model, known, jet)).square().sum(dim=0)
    activity = (jet / units)[1:].square().sum(dim=(0, 2))
    return scale, torch.stack([residual, activity]).nan_to_num(0, 0, 0)


def scatter(model: Model, place: Place, number: int, random: Generator) -> Tensor:
    """Random points, denser towards the edges of the box and towards the features."""

    def fractions(count: int) -> Tensor:
        s = uniform(random, count, len(model.box))
        for axis, (name, (low, high)) in enumerate(place.limits.items()):
            if name not in model.periodic and not place.shape.has_ball_in(name):
                s[::2, axis] = torch.sin(math.pi / 2 * s[::2, axis]) ** 2
            if name in model.logarithmic and low < high:
                s[:, axis] = ((high / low) ** s[:, axis] - 1) / (high / low - 1)
        return s

    points = place.sample(number, fractions)
    if crowding := [f for f in model.features if f.crowd(model.columns(points[:1]), points[:1, 0])]:
        moved, turns = points.clone(), uniform(random, number) * len(crowding) / CROWDED
        for index, feature in enumerate(crowding):
            its = turns.long() == index
            at = model.columns(points[its])
            moved[its] = torch.stack(
                list({**at, **feature.crowd(at, turns[its] % 1)}.values()), dim=1
            )
        points = torch.where(place.holds(moved)[:, None], moved, points)
    return points
