"""A fitted distribution on a product of many variables."""

from __future__ import annotations

import heapq
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from maxent.data.labels import as_dict
from maxent.data.levels import as_labels
from maxent.distributions.answer import Exponent
from maxent.distributions.assignments import Assignments, named_in
from maxent.distributions.constraints import Constraints
from maxent.distributions.discrete import DiscreteDistribution, mean_of_logs, never
from maxent.distributions.distribution import check_count
from maxent.distributions.expectation import expectation
from maxent.distributions.factored.columns import VariableColumns
from maxent.distributions.factored.lookup import FeatureTable
from maxent.distributions.factored.tree import Beliefs, JunctionTree
from maxent.distributions.factored.variables import MOST_CELLS, Scope, Variables, digits
from maxent.distributions.information import in_base
from maxent.distributions.moment import variables_of
from maxent.distributions.points import Points
from maxent.errors import listing
from maxent.linalg import Array
from maxent.typing import ByLabel, Feature, NameOrNames, Outcomes, Seed, Shaped

if TYPE_CHECKING:
    import pandas as pd

Model = TypeVar("Model", bound="FactoredDistribution")


@dataclass(frozen=True, repr=False, eq=False)
class FactoredDistribution(DiscreteDistribution):
    """The result of `solve` on a `Product`.

    Attributes
    ----------
    report : Report
        The constraints, and how the solver met them.
    """

    _variables: Variables
    _tree: JunctionTree
    _log_potentials: Array
    _log_prior: Array | None
    _tables: Sequence[FeatureTable]

    @cached_property
    def _calibrated(self) -> tuple[Array, Beliefs]:
        """The logs of each clique's probabilities given its separator, and the beliefs."""
        logs = self._log_potentials.copy()
        with np.errstate(all="ignore"):
            return logs, self._tree.calibrate(logs)

    @property
    def variables(self) -> list[Hashable]:
        """The names of the variables, in order."""
        return list(self._variables.names)

    @property
    def cliques(self) -> list[tuple[Hashable, ...]]:
        """The cliques of the junction tree. The largest sets the cost."""
        names = self._variables.names
        cliques = self._tree.elimination.cliques
        return [tuple(names[v] for v in sorted(clique.variables)) for clique in cliques]

    def _moved(self, **changes: Any) -> FactoredDistribution:
        """The same kind of model at another β."""
        return replace(self, **changes)

    def _as_model(self, kind: type[Model], *own: Any) -> Model:
        """The same fit as a subclass, with that one's own fields."""
        return kind(*(getattr(self, field.name) for field in fields(self)), *own)

    def _queries(self, x: Any) -> tuple[Assignments, tuple[int, ...]]:
        return self._variables.queries(x)

    def _codes(self, points: Points) -> list[Array]:
        variables = self._variables
        return [variables.codes(v, points.labels(name)) for v, name in enumerate(variables.names)]

    def _log_ratio(self, points: Points) -> Array:
        codes = self._codes(points)
        features = Constraints(
            [
                table.at(self._variables, constraint, points, codes)
                for table, (constraint, _) in zip(self._tables, self._declared, strict=True)
            ]
        )
        with np.errstate(all="ignore"):
            return self._exponent(features.matrix(len(points)))

    def logpmf(self, x: Outcomes) -> Shaped:
        """The log probability of a dict by name, each row of a frame, or values in order.

        Parameters
        ----------
        x : a point, or several

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        points, shape = self._queries(x)
        codes = self._codes(points)
        logs = self._logpmf_of_codes([np.maximum(code, 0) for code in codes])
        return np.where(np.min(codes, axis=0) < 0, -np.inf, logs).reshape(shape)[()]

    def _logpmf_of_codes(self, codes: Sequence[Array]) -> Shaped:
        """As `logpmf`, given an array for each variable of positions among its values."""
        logs = self._calibrated[0]
        return sum(
            logs[c.cut][self._variables.cell(c.variables, codes)] for c in self._tree.cliques
        )

    def _possible(self) -> Array:
        """The cells of the cliques that hold a point with any mass, even if it underflows."""
        with np.errstate(all="ignore"):
            return self._tree.best_totals(self._log_potentials) > -np.inf

    def _mean_of(self, tables: Array) -> float:
        return mean_of_logs(self._calibrated[1].marginals, tables)

    def entropy(self, base: float | None = None) -> float:
        """The entropy of all the variables together, in nats by default.

        Parameters
        ----------
        base : float, optional
            Of the logarithm: 2 gives bits. By default the answer is in nats.

        Returns
        -------
        float
        """
        return in_base(-self._mean_of(self._calibrated[0]), base)

    def kl_divergence(self, base: float | None = None) -> float:
        """The divergence from the prior, or from the uniform distribution without one.

        Parameters
        ----------
        base : float, optional
            Of the logarithm: 2 gives bits. By default the answer is in nats.

        Returns
        -------
        float
        """
        if self._log_prior is None:
            return in_base(sum(map(math.log, self._variables.sizes)) - self.entropy(), base)
        return in_base(-self.entropy() - self._mean_of(self._log_prior), base)

    def _joint(self, wanted: Scope) -> Array:
        """The table of any variables: messages carry them up to the clique where they meet."""
        self._admit(wanted, wanted)
        tree = self._tree
        beliefs = self._calibrated[1]
        varying = tuple(v for v in wanted if tree.sizes[v] > 1)
        inbox: dict[int, list[tuple[Scope, Array]]] = {tree.home[v]: [] for v in wanted}
        pending = sorted(inbox)
        while True:
            number = heapq.heappop(pending)
            clique = tree.cliques[number]
            axes = tuple(v for v in clique.variables if tree.sizes[v] > 1)
            tables = beliefs.conditionals if pending else beliefs.marginals
            table = tables[clique.cut].reshape(self._variables.shape(axes))
            for carried, message in inbox.pop(number):
                joined = tuple(dict.fromkeys(axes + carried))
                self._admit(joined, wanted)
                labels = [joined.index(v) for v in carried]
                table = np.einsum(table, range(len(axes)), message, labels, range(len(joined)))
                axes = joined
            separator = clique.variables[clique.own :]
            kept = tuple(v for v in axes if v in wanted or v in separator) if pending else varying
            table = np.einsum(table, range(len(axes)), [axes.index(v) for v in kept])
            if not pending:
                return table.flatten()
            if clique.parent not in inbox:
                heapq.heappush(pending, clique.parent)
            inbox.setdefault(clique.parent, []).append((kept, table))

    def _admit(self, table: Scope, wanted: Scope) -> None:
        if math.prod(self._variables.shape(table)) > MOST_CELLS:
            names = listing(repr(self._variables.names[v]) for v in wanted)
            raise ValueError(
                f"The joint distribution of {names} needs a table of more than {MOST_CELLS:,} "
                "cells. Ask for fewer variables, or estimate it from sample()."
            )

    def marginal(self, variables: NameOrNames) -> pd.Series:
        """The distribution of one variable or a list of them, as a Series by label.

        Parameters
        ----------
        variables : name or list of names

        Returns
        -------
        Series
        """
        import pandas as pd

        scope = self._variables.find(named_in(variables, self._variables.numbers))
        return pd.Series(self._joint(scope), self._variables.index(scope), name="probability")

    def expect(
        self,
        f: Feature,
        given: Feature | None = None,
        *,
        over: NameOrNames | None = None,
        vectorized: bool = True,
    ) -> Shaped:
        """E[f], or E[f | given]. Both, and `over`, are spelled as in a `Moment`.

        Parameters
        ----------
        f : callable, array or column name(s)
            Spelled like the `r` of a `Moment`.
        given : callable, array or column name, optional
            An event to condition on.
        over : name or list of names, optional
            The variables that a function receives.
        vectorized : bool
            False if the functions take one point at a time.

        Returns
        -------
        float, ndarray or Series
            One value for each column of `f`.
        """
        scope = self._variables.find(variables_of([f, given], over, self._variables.numbers))
        weights = self._joint(scope)
        cells = self._variables.cells(scope)
        cells = cells if over is None else cells.passing(over)
        return expectation(cells, weights, f, given, vectorized)

    def _columns(self, f: Any) -> VariableColumns:
        return VariableColumns(self, f)

    def condition(self, values: ByLabel[object]) -> FactoredDistribution:
        """The distribution given that each variable has its value. `report` stays the joint's.

        Parameters
        ----------
        values : dict
            The value of each variable to condition on.

        Returns
        -------
        FactoredDistribution
        """
        variables = self._variables
        barriers = []
        values = as_dict(values, "values")
        for name, value in values.items():
            (variable,) = variables.find([name])
            (code,) = variables.codes(variable, as_labels([value]))
            if code < 0:
                raise never(name, value, variables.levels[variable])
            is_other = np.arange(variables.sizes[variable]) != code
            barriers.append(((variable,), np.where(is_other, -np.inf, 0)))
        logs = self._calibrated[0] + self._tree.gather(barriers)
        with np.errstate(all="ignore"):
            log_mass = self._tree.calibrate(logs).log_total
        return self._with_potentials(logs, self._conditioned(values, log_mass))

    def _with_potentials(self, logs: Array, exponent: Exponent) -> FactoredDistribution:
        """A plain distribution on the same tree, whatever model this one is."""
        return FactoredDistribution(
            self._declared,
            exponent,
            self.report,
            self._variables,
            self._tree,
            logs,
            self._log_prior,
            self._tables,
        )

    def sample(self, n: int, rng: Seed | None = None) -> pd.DataFrame:
        """Draw n independent points, exactly, as a frame. `rng` is a seed or a Generator.

        Parameters
        ----------
        n : int
        rng : int or numpy.random.Generator, optional
            A seed, or the generator to draw from.

        Returns
        -------
        DataFrame
        """
        import pandas as pd

        n = check_count(n)
        rng = np.random.default_rng(rng)
        variables = self._variables
        codes: dict[int, Array] = {}
        for clique in reversed(self._tree.cliques):
            own = clique.variables[: clique.own]
            separator = clique.variables[clique.own :]
            cumulative = clique.table(self._calibrated[1].conditionals).cumsum(axis=0)
            column = self._variables.cell(separator, codes)
            # Each draw is in (0, total], so the first row that reaches it has mass.
            draws = (1 - rng.random(n)) * cumulative[-1, column]
            row = np.zeros(n, np.intp)
            for power in reversed(range((clique.rows - 1).bit_length())):
                below = cumulative[np.minimum(row + 2**power, clique.rows) - 1, column] < draws
                row += below << power
            codes.update(zip(own, digits(variables.shape(own), row), strict=True))
        frame = pd.DataFrame({v: levels[codes[v]] for v, levels in enumerate(variables.levels)})
        return frame.set_axis(pd.Index(variables.names, tupleize_cols=False), axis=1)
