"""Learn what is missing from an equation, by least squares on measurements.

    estimating              `fit`: the way in
    guesses, tables         what is sought, and the data

Constants, with a true solution for each trial:

    penalty, splines        a first estimate, from a curve that only roughly obeys the equation
    shooting                the final estimate, with one coordinate
    by_network              the same, with several
    descent                 the least squares that both use
    uncertainty             standard errors, and constants that the data cannot tell apart

Unknown functions and missing conditions, trained together with a network for the solution:

    joint                   the loss
    rounds, schedule        the training, and when it raises the penalty weight or stops
    spline_model            the network, with one coordinate
    data_terms, expansions  the terms that the data add, and each function as a sum of waves
    smoothing               the priors, their likelihood, and the error bands
    preparing, finishing    what comes before the training, and after it

Safeguards, which a first reading can skip:

    search, frequencies     more starts, in case the first ends in a local minimum
    measurements, refusals  whether a misfit is noise, placeholders in the data, and rival minima
"""

from pinncore.solver.fit.estimating import fit

__all__ = ["fit"]
