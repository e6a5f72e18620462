"""A support of many discrete variables."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from maxent.core.options import Options
from maxent.data.numbers import as_numbers
from maxent.distributions.assignments import named_in
from maxent.distributions.constraints import Constraint, Constraints
from maxent.distributions.distribution import Distribution
from maxent.distributions.factored.distribution import FactoredDistribution
from maxent.distributions.factored.dual import Factored
from maxent.distributions.factored.elimination import eliminate
from maxent.distributions.factored.features import Features
from maxent.distributions.factored.fitting import fit_tree
from maxent.distributions.factored.lookup import FeatureTable
from maxent.distributions.factored.margins import chained
from maxent.distributions.factored.tree import JunctionTree
from maxent.distributions.factored.variables import Scope, Variables
from maxent.distributions.infeasible import blaming_prior
from maxent.distributions.marginal import Marginal
from maxent.distributions.moment import Moment
from maxent.distributions.priors import InLogs, log_density, log_prior_at
from maxent.distributions.rounding import reconcile
from maxent.distributions.tables import other_axes, read_table, refuse_other_variable
from maxent.errors import listing
from maxent.linalg import Array
from maxent.typing import ByLabel, Prior


class Product:
    """Every combination of many discrete variables, never listed whole.

    Each constraint touches a few of the variables: a `Marginal`, or a `Moment` with `over=`. The
    cost grows with the tables of a junction tree, which may have 2**25 cells in all.

    Parameters
    ----------
    variables : dict
        Each variable's name, and a list of its values.

    Notes
    -----
    A `prior` is a product of factors, given as a dict. Each key names one variable or is a tuple
    of them, and each value is a function of those, a table by label, or a SciPy distribution. A
    `log_prior` is a sum of such terms.

    Examples
    --------
    >>> coins = me.Product({"a": [0, 1], "b": [0, 1]})
    >>> both = me.Moment(lambda a, b: a * b, 0.4, over=["a", "b"])
    >>> print(me.solve(coins, both).mean("a").round(3))
    0.6

    References
    ----------
    Lauritzen and Spiegelhalter (1988). Local computations with probabilities on graphical
    structures and their application to expert systems. Journal of the Royal Statistical Society B
    50.
    """

    def __init__(self, variables: ByLabel[Iterable[Hashable]]) -> None:
        if not isinstance(variables, Mapping):
            raise TypeError('Product needs a dict of values by name, such as {"a": [0, 1]}.')
        if not variables:
            raise ValueError("A Product needs at least one variable.")
        self.variables = Variables(variables)

    def __repr__(self) -> str:
        return f"Product({listing(self.variables.names)})"

    def fit(
        self,
        constraints: Sequence[Constraint],
        prior: Prior | None,
        options: Options,
        start: Distribution | None,
    ) -> FactoredDistribution:
        variables = self.variables
        constraints, notes = reconcile(constraints)
        factors = [(named_in(key, variables.numbers), f) for key, f in _factors(prior).items()]
        touched = [variables.find(self._names(constraint)) for constraint in constraints]
        tree = JunctionTree(eliminate(variables, touched + [variables.find(n) for n, _ in factors]))
        log_prior = tree.gather(self._log_factor(tree, *factor) for factor in factors)
        if factors and tree.calibrate(log_prior).log_total == -np.inf:
            raise ValueError("The prior is zero at every point.")
        possible = tree.best_totals(log_prior) > -np.inf if log_prior.min() == -np.inf else None

        scopes = [tree.elimination.sort(scope) for scope in touched]
        evaluated = Constraints(
            [
                constraint.evaluate(variables.cells(scope), f"r{number}")
                for number, (constraint, scope) in enumerate(zip(constraints, scopes, strict=True))
            ]
        )
        dual = Factored(Features(variables, tree, scopes, evaluated, possible), log_prior)
        beta = evaluated.start_from(start)
        if beta is None and not factors and not dual.has_cheap_hessian:
            beta = _chained_margins(tree, constraints, scopes, evaluated)

        def without_prior() -> object:
            features = Features(variables, tree, scopes, evaluated, None)
            return fit_tree(Factored(features, np.zeros_like(log_prior)), Options(), None)

        with blaming_prior(log_prior, without_prior):
            fit = fit_tree(dual, options, beta)
        report = replace(fit.report, notes=notes + fit.report.notes)
        declared = evaluated.paired_with(constraints)
        logs = fit.log_probabilities, log_prior if factors else None
        tables = list(map(FeatureTable.of, scopes, evaluated.parts))
        return FactoredDistribution(declared, fit.exponent, report, variables, tree, *logs, tables)

    def _names(self, constraint: Constraint) -> list[Any]:
        if isinstance(constraint, Moment):
            return constraint.variables(self.variables.numbers)
        if isinstance(constraint, Marginal):
            self._refuse_other_variables(constraint.other_axes)
            return constraint.variables
        raise TypeError(f"A constraint must be a Moment or a Marginal, not {constraint!r}.")

    def _refuse_other_variables(self, axes: Mapping[Any, Any]) -> None:
        for name, levels in axes.items():
            if name in self.variables.numbers:
                cells = self.variables.cells(self.variables.find([name]))
                refuse_other_variable(name, levels, cells.labels(name))

    def _log_factor(self, tree: JunctionTree, names: list[Any], factor: Any) -> tuple[Scope, Array]:
        scope = tree.elimination.sort(self.variables.find(names))
        cells = self.variables.cells(scope)
        what = f"The prior on {listing(map(repr, names))}"
        given = factor.logs if isinstance(factor, InLogs) else factor
        self._refuse_other_variables(other_axes(given, names))
        if isinstance(factor, Distribution) and len(names) > 1:
            raise TypeError(f"{what} is a fitted distribution. Pass its .marginal({names!r}).")
        if isinstance(factor, InLogs) and not callable(factor.logs):
            levels, logs = read_table(factor.logs, names, what)
            rows = Marginal(names, dict.fromkeys(levels, 1))
            indicators = rows.values_at(cells, rows.targets()).values
            factor = InLogs(as_numbers(logs, what)[indicators.indices])
        elif not (callable(factor) or log_density(factor)):
            table = Marginal(names, factor)
            factor = table.values_at(cells, table.targets()).values @ table.shares
        return scope, log_prior_at(cells.passing(names), factor, what)


def _factors(prior: Any) -> Mapping[Any, Any]:
    if isinstance(prior, InLogs):
        return {key: InLogs(logs) for key, logs in _factors(prior.logs).items()}
    if not isinstance(prior, Mapping | None):
        raise TypeError(
            "On a Product, the prior is a dict of factors, each on a few variables, such as "
            '{"a": {0: 0.9, 1: 0.1}, ("a", "b"): lambda a, b: a <= b}.'
        )
    return prior or {}


def _chained_margins(
    tree: JunctionTree,
    constraints: Sequence[Constraint],
    scopes: Sequence[Scope],
    evaluated: Constraints,
) -> Array:
    """A start from the tables of the `Marginal` constraints, if there are any."""
    parts = {j: evaluated.parts[j] for j, c in enumerate(constraints) if isinstance(c, Marginal)}
    tables = [(scopes[j], part.values @ part.targets.target) for j, part in parts.items()]
    betas = [np.zeros(len(part.targets.names)) for part in evaluated.parts]
    for (j, part), logs in zip(parts.items(), chained(tree, tables), strict=True):
        betas[j] = logs @ part.values
    return np.concatenate([[], *betas])
