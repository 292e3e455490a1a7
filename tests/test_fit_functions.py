"""`fit` finds unknown functions and hidden fields, with error bands that can be believed."""

import pickle
from functools import cache
from itertools import product, starmap
from operator import itemgetter

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

import pinncore as pc
from tests import inverse_cases as cases

LINE = np.linspace(0, 1, 30)


@cache
def fitted(name):
    case = getattr(cases, name)()
    return case, case.fit()


def is_narrow(case, sol):
    band = sol.standard_errors[case.name](**case.where)
    return np.median(band) < 0.1 * np.abs(case.truth).max()


@pytest.mark.parametrize(
    "name", ["rod", "stiffening_spring", "van_der_pol", "reaction", "boundary_layer"]
)
def test_a_function_is_found_and_its_band_covers_it(name):
    """One set of noise may be unlucky, so we judge five."""
    fits = [(case, case.fit()) for case in map(getattr(cases, name), range(5))]
    assert np.median([case.error(sol) for case, sol in fits]) < fits[0][0].goal
    assert np.mean([case.coverage(sol) for case, sol in fits]) > 0.85
    assert all(is_narrow(*each) for each in fits)


def test_a_source_agrees_with_a_gaussian_process_on_the_exact_solution():
    """Half of the rod has no thermometer, so even the exact method is 30% to 50% off the truth."""
    case, sol = fitted("heated_rod")
    data, places, line = case.arguments[3], cases.MIDPOINTS, case.where["x"]
    response = cases.warming(data["x"], data["t"], places)

    def posterior(length, amplitude):
        def kernel(x):  # Matérn's, plus a vague straight line.
            r = 5**0.5 * np.abs(x[:, None] - places) / length
            trend = 1 + 4 * np.outer(x - 0.5, places - 0.5)
            return amplitude**2 * (1 + r + r * r / 3) * np.exp(-r) + 80**2 * trend

        covariance = response @ kernel(places) @ response.T + 0.003**2 * np.eye(len(response))
        weights = np.linalg.solve(covariance, data["u"])
        deviance = data["u"] @ weights + np.linalg.slogdet(covariance)[1]
        return deviance, kernel(line) @ response.T @ weights

    _, exact = min(starmap(posterior, product([0.2, 0.4, 0.8], [4, 8, 16])), key=itemgetter(0))
    assert np.all(np.abs(case.found(sol) - exact) < sol.standard_errors["f"](x=line))
    assert case.coverage(sol) > 0.8 and is_narrow(case, sol)


def test_a_source_is_not_bent_to_suit_the_network():
    case = cases.heated_to_its_ends(noise=0)
    sol = case.fit()
    assert case.error(sol) < 0.01 and case.coverage(sol) > 0.85


def test_a_forecast_does_not_change_the_fit():
    case, sol = fitted("stiffening_spring")
    longer = pc.fit(case.arguments[0], {"t": (0, 60)}, *case.arguments[2:])
    assert case.found(longer) == pytest.approx(case.found(sol))
    assert longer.domain == {"t": (0, 60)} and not longer.notes


def test_a_forecast_says_when_it_leaves_what_was_measured():
    t = np.linspace(0, 4, 25)
    data = {"t": t, "n": cases.noisy(1 / (1 + 19 * np.exp(-t)), 0.003, 0)}
    sol = pc.fit(lambda n, n_t, g: n_t - g * n, {"t": (0, 10)}, [], data, {"g": lambda n: 0.5})
    assert "n goes beyond the data" in str(sol)
    assert sol(t=10)["n"] == pytest.approx(1, abs=0.1)


def test_a_field_with_no_conditions():
    case, sol = fitted("no_conditions")
    assert case.error(sol) < case.goal
    inside = sol(**case.where)
    assert np.abs(inside["u_xx"] + inside["u_yy"]).mean() < 0.02 * np.abs(inside["u_xx"]).max()


def test_two_functions_at_once():
    case, sol = fitted("force_and_drag")
    assert case.error(sol) < case.goal
    v = np.linspace(-2, 1.7, 20)
    drag, error = sol.functions["drag"](x_t=v), sol.standard_errors["drag"](x_t=v)
    assert np.all(np.abs(drag - 0.3 * np.tanh(v)) < 3 * error) and error.max() < 0.06


def test_the_bands_are_no_wider_than_the_errors_call_for():
    """The errors, in standard errors, should have a root mean square near 1."""
    squares = []
    for case, sol in map(fitted, ["rod", "stiffening_spring", "force_and_drag"]):
        errors = (case.found(sol) - case.truth) / sol.standard_errors[case.name](**case.where)
        squares.append(np.mean(errors**2))
    assert 0.6 < np.sqrt(np.mean(squares)) < 1.4


def test_a_source_on_a_plate_with_a_hole():
    case, sol = fitted("plate_with_a_hole")
    assert case.error(sol) < case.goal and case.coverage(sol) > 0.8
    with pytest.raises(ValueError, match="x = 0, y = 0 is outside the domain"):
        sol.functions["f"](x=0, y=0)
    for panel in sol.plot().axes[:3]:  # The solution, the source and its standard error.
        blank = panel.collections[0].get_array().mask.mean()
        assert blank == pytest.approx(1 - np.pi * (1 - 0.4**2) / 4, abs=0.01)
    assert [panel.get_title() for panel in sol.plot(y=0).axes] == ["y = 0", "y = 0"]
    plt.close("all")


@pytest.mark.parametrize("factor", [1e-4, 0.1, 4, 100, 1e4])
@pytest.mark.parametrize("name", ["rod", "reaction"])
def test_the_size_of_the_guess_does_not_matter(name, factor):
    case = getattr(cases, name)(seed=1)
    guess = {"rod": lambda x: factor, "reaction": lambda c: factor}[name]
    sol = pc.fit(*case.arguments[:4], {"k": guess})
    assert case.error(sol) < case.goal and case.coverage(sol) > 0.8


def test_a_source_that_is_zero_is_not_refused():
    conditions = [{"x": 0, "u": 0}, {"x": 1, "u": 1}]
    data = {"x": LINE, "u": cases.noisy(LINE, 0.01, 0)}
    sol = pc.fit(lambda u_xx, f: u_xx + f, {"x": (0, 1)}, conditions, data, {"f": lambda x: 1.0})
    assert np.mean(np.abs(sol.functions["f"](x=LINE)) < 2 * sol.standard_errors["f"](x=LINE)) > 0.8


def test_the_band_widens_away_from_the_thermometers():
    near, far = fitted("heated_rod")[1].standard_errors["f"](x=[0.3, 0.95])
    assert far > 3 * near


def test_clean_data_give_the_function_to_one_per_cent():
    case = cases.rod(noise=0)
    assert case.error(case.fit()) < 0.01


def test_a_missing_term_is_known_only_where_the_solution_went():
    _, sol = fitted("stiffening_spring")
    for function in (sol.functions["force"], sol.standard_errors["force"]):
        with pytest.raises(ValueError, match="x = 2.0 is outside the domain"):
            function(x=2)
        assert np.isfinite(function(x=2, extrapolate=True))


def test_a_fitted_function_serves_in_another_equation():
    force = fitted("stiffening_spring")[1].functions["force"]
    x = torch.linspace(-0.5, 1, 5, dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(force(x=x).sum(), x)
    assert slope.tolist() == pytest.approx((1 + 3 * x**2).tolist(), abs=0.3)


def test_a_law_of_drag_and_a_constant_in_any_units():
    """x″ + 0.3 |x′| x′ + 4x = 0, in millimetres and milliseconds."""
    t = np.linspace(0, 8, 80)
    x = solve_ivp(
        lambda _, y: (y[1], -0.3 * abs(y[1]) * y[1] - 4 * y[0]),
        (0, 8),
        [1, 0],
        t_eval=t,
        rtol=1e-9,
        atol=1e-9,
    ).y[0]
    sol = pc.fit(
        lambda x, x_tt, drag, k: x_tt + drag + k * x,
        {"t": (0, 8000)},
        [{"t": 0, "x_t": 0}, {"x_t": 0, "drag": 0}],
        {"t": 1000 * t, "x": 1000 * cases.noisy(x, 0.003, 0)},
        {"drag": lambda x_t: 0.0, "k": 1e-6},
    )
    assert abs(sol.constants["k"] - 4e-6) < 3 * sol.standard_errors["k"] < 2e-7
    v = np.linspace(-1.4, 1, 20)
    assert 1000 * sol.functions["drag"](x_t=v) == pytest.approx(0.3 * np.abs(v) * v, abs=0.06)


def test_a_conductivity_that_depends_on_the_temperature():
    """((1 + u) u′)′ + 6 = 0, so u + u²/2 = 3x(2 − x)."""
    u = cases.noisy(np.sqrt(1 + 6 * LINE * (2 - LINE)) - 1, 0.002, 0)
    conditions = [{"x": 0, "u": 0}, {"x": 1, "u_x": 0}]
    arguments = {"x": (0, 1)}, conditions, {"x": LINE, "u": u}, {"k": lambda u: 1.0}
    sol = pc.fit(lambda u_x, u_xx, k, k_x: k * u_xx + k_x * u_x + 6, *arguments)
    assert sol.functions["k"](u=[0.2, 0.8, 1.5]) == pytest.approx([1.2, 1.8, 2.5], rel=0.03)


@pytest.mark.parametrize("known, seed", [({}, 0), ({"k": 1}, 0), ({"k": 1}, 1)])
def test_a_rod_that_carries_no_heat_says_nothing_of_its_conductivity(known, seed):
    conditions = [{"x": 0, "u": 20} | known, {"x": 1, "u": 20}]
    data = {"x": LINE, "u": cases.noisy(np.full(30, 20.0), 0.1, seed)}
    with pytest.raises(ValueError, match="cannot determine k"):
        pc.fit(
            lambda u_x, u_xx, k, k_x: k * u_xx + k_x * u_x,
            {"x": (0, 1)},
            conditions,
            data,
            {"k": lambda x: 1},
        )


def test_the_plot_shows_the_data_the_solution_and_the_band():
    case, sol = fitted("rod")
    top, bottom = sol.plot().axes
    drawn = top.collections[0].get_offsets()
    np.testing.assert_array_equal(np.sort(drawn[:, 1]), np.sort(case.arguments[3]["u"]))
    x, k = bottom.lines[0].get_xydata().T
    assert k == pytest.approx(sol.functions["k"](x=x))
    highest = bottom.collections[0].get_paths()[0].vertices[:, 1].max()
    assert highest == pytest.approx(np.max(k + 2 * sol.standard_errors["k"](x=x)))
    assert len(fitted("heated_rod")[1].plot().axes) == 3  # A map, its colour bar, and the source.
    plt.close("all")


@pytest.mark.parametrize("name", ["rod", "heated_rod"])
def test_a_fit_holds_none_of_the_users_functions(name):
    case, sol = fitted(name)
    np.testing.assert_array_equal(case.found(pickle.loads(pickle.dumps(sol))), case.found(sol))


@pytest.mark.parametrize(
    "guess, message",
    [
        ({"k": 1}, "needs a function as its guess"),
        ({"k": lambda: 1}, "one, two or three arguments"),
        ({"k": lambda z: 1}, "takes 'z', which is neither"),
        ({"k": lambda x: 1, "q": lambda x: 1}, "names 'q', but no function"),
        ({"k": lambda x: np.nan * x}, "guess for k is NaN"),
    ],
)
def test_a_bad_guess_is_named(guess, message):
    with pytest.raises(ValueError, match=message):
        pc.fit(*cases.rod().arguments[:4], guess)
