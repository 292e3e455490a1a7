"""Choose how smooth the unknown functions are from the data, and say how well they are known.

A function is a sum of waves, f = Σ θⱼ φⱼ. Its *prior* takes each weight θⱼ to be random, with a
standard deviation sⱼ that falls as the frequency rises, which adds Σ (θⱼ/sⱼ)² to the loss. Near
the present fit the misfit is linear in θ, so we can work out the *marginal likelihood*: the
probability of the data, averaged over the prior. It is low for a prior too stiff to follow the
data, and low for one so loose that it could have followed anything. We use the prior for which it
is highest, and the error band is the spread of the *posterior*, over all the likely priors.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import scipy

from pinncore.solver.functions import Waves

UNITS = {1: 64, 2: 240, 3: 300}  # By the number of arguments.
COSINES = {1: 64, 2: 24, 3: 12}  # For each argument.
STRAIGHT = 0.05  # The frequency of the sine that stands for a straight line.
VAGUE = 10  # A constant or a straight line's prior is this many times its expected size.
# The priors are Matérn's. One is three indices: of its roughness, its length and its amplitude.
SMOOTHNESS = (0.5, 1.5, 3, 10)
LENGTHS = 2.0 ** np.arange(-4, 3)  # In half-widths of the domain.
AMPLITUDES = 2.0 ** np.arange(-14, 6)  # As fractions of the function's size.
FIRST_PRIOR = (2, 4, 12)
UNLIKELY = 4  # We leave out a prior whose −2 log likelihood is this far above the best.

Choice = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The waves for one function, on one box of its arguments, and the priors on their weights."""

    bounds: np.ndarray  # (arguments, 2)
    waves: Waves
    frequencies: np.ndarray  # Of each unit, in radians per half-width.
    trend: np.ndarray  # The size of the weight that gives a level or a slope of 1. Otherwise 0.

    def deviations(self, choice: Choice) -> np.ndarray:
        """The prior's standard deviation for each weight, for a function of size 1."""
        order, length, amplitude = SMOOTHNESS[choice[0]], LENGTHS[choice[1]], AMPLITUDES[choice[2]]
        power = (1 + (self.frequencies * length) ** 2 / (2 * order)) ** -(
            order + len(self.bounds) / 2
        )
        power[self.trend > 0] = 0
        return np.where(
            self.trend, VAGUE * self.trend, amplitude * np.sqrt(power / power.sum() + 1e-12)
        )


def make_spectrum(bounds: np.ndarray, periodic: Sequence[bool]) -> Spectrum:
    """Cosines of a box twice as wide as this one, so that they impose nothing at its edges."""
    j, axes = np.arange(COSINES[len(bounds)]), []
    for joined in periodic:
        if joined:
            axes.append((np.pi * ((j + 1) // 2), np.pi / 2 * (j % 2)))
        else:  # The last is the straight line.
            axes.append(
                (np.append(np.pi / 4 * j[:-1], STRAIGHT), np.append(np.pi / 2 * j[:-1], -np.pi / 2))
            )
    frequencies, phases = np.array(axes).swapaxes(0, 1)
    chosen = np.array(list(product(j, repeat=len(bounds))), dtype=np.intp).T
    own = np.take_along_axis(frequencies, chosen, axis=1)
    total, straight = np.linalg.norm(own, axis=0), (own == STRAIGHT).any(axis=0)
    total[straight & (total > STRAIGHT)] = np.inf  # A line times anything else is left out.
    kept = np.argsort(total, kind="stable")[: UNITS[len(bounds)]]
    middle, half = bounds.mean(axis=1, keepdims=True), np.diff(bounds) / 2
    waves = Waves(frequencies / half, phases - frequencies * middle / half, chosen[:, kept])
    trend = (total[kept] == 0) + straight[kept] / STRAIGHT
    return Spectrum(bounds, waves, total[kept], trend)


def triangle(*blocks: np.ndarray) -> np.ndarray:
    """As few rows as give the same sum of squares as all the rows of these blocks."""
    return np.asarray(np.linalg.qr(np.vstack(blocks), "r"))


def network_response(physics: np.ndarray, weights: int) -> np.ndarray:
    """How the network's weights follow θ: the rows [J r] that the weights can set to zero.

    The first columns are for the `weights`, and the rest for θ. The rows that are left over only
    say that the network is too small for some θ, which is no evidence against that θ.
    """
    ridge = 1e-8 * np.linalg.norm(physics[:, :weights], axis=0).max()
    return triangle(physics, ridge * np.eye(weights, physics.shape[1]))[:weights]


def eliminate_network(top: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Rows [G r] for the misfit r + G δθ that is left when the network's weights have adjusted.

    The rows of `top` say how the solution follows a change in θ, and how far it is still free to
    bend towards the data. That freedom's log-determinant and degrees of freedom come back too.
    """
    weights = len(top)
    free = scipy.linalg.solve_triangular(top[:, :weights], data[:, :weights].T, trans="T").T
    rows = np.hstack([free, data[:, weights:] - free @ top[:, weights:]])
    both = triangle(rows, np.eye(weights, rows.shape[1]))
    inverse = scipy.linalg.solve_triangular(both[:weights, :weights], np.eye(weights))
    freedom = weights - float(np.square(inverse).sum())
    return both[weights:, weights:], log_determinant(both[:weights]), freedom


def log_determinant(factor: np.ndarray) -> float:
    """That of RᵀR, for a triangular R."""
    return 2 * float(np.log(np.abs(factor.diagonal())).sum())


@dataclass(frozen=True, eq=False)
class Inference:
    """Bayes' rule for θ, less the prior's mean. Rows [A b] say that Aθ + b is noise of size 1."""

    data: np.ndarray
    known: np.ndarray  # For values of the functions that were given.
    deviations: Callable[[Choice], np.ndarray]

    def factor(self, choice: Choice, *blocks: np.ndarray) -> np.ndarray:
        """The triangle for these rows and the prior together, with each θⱼ in units of sⱼ."""
        s = self.deviations(choice)
        prior = np.eye(len(s) + 1)
        prior[-1, -1] = 0
        return triangle(np.vstack(blocks) * np.append(s, 1), prior)

    def deviance(self, choice: Choice) -> float:
        """−2 log(the probability of the data, given the known values and this prior)."""

        def of(*blocks: np.ndarray) -> float:
            factor = self.factor(choice, *blocks)
            return float(factor[-1, -1] ** 2) + log_determinant(factor[:-1])

        # Where the data cannot choose, a larger amplitude is the honest one, up to a few sizes.
        amplitudes = AMPLITUDES[list(choice[2::3])]
        belief = float(np.sum((amplitudes / 4) ** 2 - np.log(amplitudes)))
        return of(self.data, self.known) - (of(self.known) if len(self.known) else 0) + belief

    def likely_priors(self, start: Choice, effort: int, margin: float = 0) -> dict[Choice, float]:
        """Spread out from `start`, likeliest prior first, to all those within `margin`."""
        deviance = cache(self.deviance)
        found = {start: deviance(start)}
        explored: set[Choice] = set()
        while len(found) < effort and (waiting := found.keys() - explored):
            best = min(sorted(waiting), key=deviance)
            if deviance(best) > min(found.values()) + margin:
                break
            explored.add(best)
            found |= {each: deviance(each) for each in neighbours(best)}
        return found

    def posterior(self, choice: Choice) -> tuple[np.ndarray, np.ndarray]:
        """The mean of θ and its covariance matrix."""
        factor, s = self.factor(choice, self.data, self.known), self.deviations(choice)
        root = s[:, None] * np.linalg.inv(factor[:-1, :-1])
        return -root @ factor[:-1, -1], root @ root.T

    def covariance(self, choice: Choice, effort: int) -> np.ndarray:
        """The posterior's covariance, averaged over the likely priors.

        Each already allows for what its smoothing hides. Adding the scatter between their means
        would count much of that twice, and make the band too wide for a smooth function.
        """
        priors = self.likely_priors(choice, effort, UNLIKELY)
        least = min(priors.values())
        odds = {k: np.exp((least - v) / 2) for k, v in priors.items() if v < least + UNLIKELY}
        covariances = [self.posterior(each)[1] for each in odds]
        return np.asarray(np.average(covariances, axis=0, weights=list(odds.values())))


def neighbours(choice: Choice) -> Iterator[Choice]:
    """One step away in one index, or in length and amplitude together, which trade off."""
    limits = [len(SMOOTHNESS), len(LENGTHS), len(AMPLITUDES)]
    for first, move, sign in product(range(0, len(choice), 3), [*np.eye(3), (0, 1, 1)], (1, -1)):
        moved = np.add(choice[first : first + 3], sign * np.array(move, dtype=int))
        if ((moved >= 0) & (moved < limits)).all():
            yield (*choice[:first], *moved.tolist(), *choice[first + 3 :])
