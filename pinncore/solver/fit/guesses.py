"""Read what is to be estimated: constants, and unknown functions such as k(x) or drag(x_t)."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pinncore.shapes import read_number
from pinncore.solver.formula import Derivative, Formula, Values, read_derivative, read_formula
from pinncore.solver.functions import FittedFunction, Waves
from pinncore.solver.pinn.jets import Orders, shifted
from pinncore.solver.problem import Condition, Problem
from pinncore.solver.reading import read_domain, read_problem
from pinncore.solver.statements import read_conditions

Entry = Mapping[str, Any]
# A derivative of a function is a sum of its partial derivatives, some with a chain rule's factor.
Recipe = list[tuple[Orders, Derivative | None]]


@dataclass(frozen=True)
class UnknownFunction:
    """A function to be found, as the user's equation and conditions ask for it."""

    name: str
    guess: Formula  # It takes its arguments by name.
    arguments: dict[str, str | Derivative]  # What each one is: a coordinate, or an unknown.
    recipes: dict[str, Recipe]  # For the function itself ("k"), and its derivatives ("k_x").

    @property
    def key(self) -> str:
        """What its weights are called among a model's scalars."""
        return f"weights of {self.name}"

    @property
    def needs(self) -> list[Derivative]:
        factors = [factor for recipe in self.recipes.values() for _, factor in recipe]
        return [d for d in (*self.arguments.values(), *factors) if isinstance(d, Derivative)]

    def rescaled(self, factor: float) -> "UnknownFunction":
        """The same function, with its guess multiplied by `factor`."""

        def guess(**arguments: Tensor) -> Tensor:
            return factor * self.guess(arguments, len(next(iter(arguments.values()))))[0]

        return replace(self, guess=replace(self.guess, function=guess, constants={}))

    def tabulate(self, waves: Waves, known: Values) -> Values:
        """The units and their derivatives, as soon as all the arguments are known."""
        if not known.keys() >= set(self.arguments.values()):
            return {}
        columns = [known[each] for each in self.arguments.values()]
        orders = {each for recipe in self.recipes.values() for each, _ in recipe}
        return {
            (self.key, each): waves(columns, each)
            for each in orders
            if (self.key, each) not in known
        }

    def supply(self, waves: Waves, weights: Tensor, values: Values) -> dict[str, Any]:
        """The function and its derivatives, at the points that `values` describes."""
        tables = {**values, **self.tabulate(waves, values)}

        def partial_derivative(orders: Orders) -> Tensor:
            if weights.requires_grad:  # Each point has its own copy of them, for the Jacobian.
                return (tables[self.key, orders] * weights).sum(dim=1)
            return tables[self.key, orders] @ torch.atleast_2d(weights)[0]

        return {
            name: sum(
                partial_derivative(o) * (values[factor] if factor else 1) for o, factor in recipe
            )
            for name, recipe in self.recipes.items()
        }


@dataclass(frozen=True)
class KnownValue:
    """A value of an unknown function: at a place in the domain, or at given arguments."""

    function: str
    condition: Condition  # With no place, its `where` holds the function's arguments.


@dataclass(frozen=True)
class Sought:
    """A problem, and what is missing from it."""

    problem: Problem  # Its `guessed` names include the functions and their derivatives.
    constants: dict[str, float]
    functions: list[UnknownFunction]
    known_values: list[KnownValue]


def read_sought(
    equation: Callable[..., Any],
    domain: Any,
    conditions: Sequence[Entry] | Entry,
    periodic: Sequence[str],
    guess: Mapping[str, Any],
) -> Sought:
    if not hasattr(guess, "items"):
        raise TypeError('guess must be a dict of constants and rough values, such as {"k": 1}.')
    coordinates = list(read_domain(domain).coordinates)
    if not len(guess) and len(coordinates) == 1:
        raise ValueError('guess is empty. Name a constant to estimate, as in guess={"k": 1}.')
    entries = [conditions] if isinstance(conditions, Mapping) else list(conditions)
    guesses = dict(guess.items())  # A pandas Series would loop over its values.
    stated = read_formula(equation, "the equation", coordinates)
    asked = [*stated.arguments, *stated.constants]
    for value in (v for entry in entries if isinstance(entry, Mapping) for v in entry.values()):
        asked += inspect.signature(value).parameters if inspect.isfunction(value) else ()

    constants, functions = {}, []
    unknowns = {each.unknown for each in stated.derivatives if any(each.orders)}
    for name, value in guesses.items():
        if callable(value) and name not in coordinates:
            functions.append(read_function(name, value, coordinates, asked))
        elif name in coordinates or read_derivative(str(name), coordinates).unknown in unknowns:
            raise ValueError(
                f"guess names {name!r}, which is not a constant. An initial value needs no guess: "
                "leave it out of the conditions, and it is estimated. An unknown function needs "
                f'a function as its guess, such as "k": lambda {coordinates[0]}: 1.0.'
            )
        else:
            constants[name] = read_number(value, f"the guess for {name}")

    names = {each.name for each in functions}
    on_functions = [e for e in entries if isinstance(e, Mapping) and names & e.keys()]
    others = [without(e, names) if isinstance(e, Mapping) else e for e in entries]
    where = {"on", *coordinates, *(argument for f in functions for argument in f.arguments)}
    others = [
        rest
        for rest, entry in zip(others, entries, strict=True)
        if len(rest) == len(entry) or not says_only_where(rest, where, coordinates)
    ]
    supplied = [name for each in functions for name in each.recipes]
    problem = read_problem(equation, domain, others, periodic, [*constants, *supplied])
    for function in functions:
        for name, need in function.arguments.items():
            if isinstance(need, Derivative) and not is_stated(need, problem):
                raise ValueError(
                    f"The guess for {function.name} takes {name!r}, which is neither a coordinate "
                    f"{coordinates}, nor an unknown {list(problem.unknowns)} or a derivative that "
                    "is no higher than the equation's."
                )
    known = [
        KnownValue(function.name, condition)
        for entry in on_functions
        for function in functions
        if function.name in entry
        for condition in read_known_value(entry, function, problem)
    ]
    return Sought(problem, constants, functions, known)


def without(entry: Entry, names: set[str]) -> Entry:
    return {key: value for key, value in entry.items() if key not in names}


def says_only_where(entry: Entry, where: set[str], coordinates: list[str]) -> bool:
    """{"t": 0, "x": 1} states a value, even if some function takes x. {"x": 0} alone does not."""
    placed = entry.keys() & {"on", *coordinates}
    return entry.keys() == placed or (not placed and entry.keys() <= where)


def is_stated(need: Derivative, problem: Problem) -> bool:
    highest = problem.orders.get(need.unknown)
    return highest is not None and sum(need.orders) <= max(highest)


def read_function(
    name: str, guess: Callable[..., Any], coordinates: list[str], asked: Sequence[str]
) -> UnknownFunction:
    label = f"the guess for {name}"
    if isinstance(guess, FittedFunction):  # An earlier fit's answer.
        formula = Formula(partial(guess, extrapolate=True), label, {a: a for a in guess.domain}, {})
    else:
        formula = read_formula(guess, label, coordinates)
    arguments = {
        each: each if each in coordinates else read_derivative(each, coordinates)
        for each in formula.arguments
    }
    if not 1 <= len(arguments) <= 3:
        raise ValueError(
            f"The guess for {name} must take one, two or three arguments, which say what it "
            f"depends on: lambda {coordinates[0]}: 1.0. For a constant, give a number."
        )
    recipes = {each: recipe(each, name, arguments, coordinates) for each in asked}
    if not any(recipes.values()):
        raise ValueError(f"The guess names {name!r}, but no function has that argument.")
    by_name = replace(formula, arguments={each: each for each in arguments})
    return UnknownFunction(name, by_name, arguments, {k: v for k, v in recipes.items() if v})


def recipe(
    asked: str, name: str, arguments: Mapping[str, str | Derivative], coordinates: list[str]
) -> Recipe:
    """For k(u), k_u is its slope, and k_x is k_u·u_x. It is empty if `asked` is something else."""
    own, along = read_derivative(asked, list(arguments)), read_derivative(asked, coordinates)
    flat, inner = (0,) * len(arguments), list(arguments.values())
    if asked == name:
        return [(flat, None)]
    if own.unknown == name and (along.unknown != name or all(isinstance(a, str) for a in inner)):
        return [(own.orders, None)]
    if along.unknown != name:
        return []
    found: Recipe = []
    axis = along.orders.index(max(along.orders))
    for i, each in enumerate(inner):
        if isinstance(each, Derivative):
            factor = Derivative(each.unknown, shifted(each.orders, axis, 1))
            found.append((shifted(flat, i, 1), factor))
        elif each == coordinates[axis]:
            found.append((shifted(flat, i, 1), None))
    if not found or sum(along.orders) > 1:
        raise ValueError(
            f"Cannot supply {asked}, as the guess makes {name} a function of {list(arguments)}. "
            f"Change the guess's arguments, or spell out the chain rule with {name}_"
            f"{next(iter(arguments))}."
        )
    return found


def read_known_value(entry: Entry, function: UnknownFunction, problem: Problem) -> list[Condition]:
    name, target = function.name, Derivative(function.name, (0,) * len(problem.domain))
    if entry.keys() >= function.arguments.keys() and not entry.keys() & {"on", *problem.domain}:
        where = {each: read_number(entry[each], each) for each in function.arguments}
        return [Condition(where, target, read_number(entry[name], name), name)]
    kept = {key: value for key, value in entry.items() if key in ("on", name, *problem.domain)}
    as_unknown = replace(problem, orders=problem.orders | {name: target.orders}, conditions=())
    return list(read_conditions([kept], as_unknown))
