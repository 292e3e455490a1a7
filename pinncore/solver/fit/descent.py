"""The descent that finds constants, with a true solution for each trial: SciPy's trust region."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import scipy

TRIALS = 40  # At most.

OfChange = Callable[[np.ndarray], np.ndarray]


def descend(misfit: OfChange, jacobian: OfChange, count: int) -> None:
    """Change `count` numbers from zero, by at most 1 at first, to make the misfit small.

    An infinite misfit marks a step too far. SciPy cannot know how accurate a solve is, so the two
    functions keep the best trial, and end the descent by raising `StopIteration`.
    """
    with suppress(StopIteration):
        scipy.optimize.least_squares(
            misfit, np.zeros(count), jacobian, ftol=None, xtol=1e-10, gtol=None, max_nfev=TRIALS
        )
