"""Type II tests: each term after all the others that do not contain it."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from maxent.classifiers.inference.likelihood import Likelihood
from maxent.classifiers.inference.terms import Term
from maxent.core.covariance import Covariance
from maxent.core.covariance import covariance as covariance_of
from maxent.inference.wald import chi_squared, wald_test
from maxent.linalg import Array

if TYPE_CHECKING:
    import pandas as pd


class UntestableError(Exception):
    """Its message is the term's note."""


class Dropping(ABC):
    """What it costs to hold some columns at 0."""

    name: str

    def __init__(self, coef: Array, covariance: Covariance, marks: Array) -> None:
        self._coef = coef
        self._covariance = covariance
        self._marks = marks
        self.classes = len(coef) // len(marks)
        self._known: dict[bytes, tuple[float, int]] = {}

    def cost(self, columns: Array) -> tuple[float, int]:
        """The χ² statistic and its degrees of freedom, for a mask of the columns."""
        if not columns.any():
            return 0.0, 0
        key = columns.tobytes()
        if key not in self._known:
            self._known[key] = self._cost(columns)
        return self._known[key]

    @abstractmethod
    def _cost(self, columns: Array) -> tuple[float, int]: ...

    def _tested(self, columns: Array) -> Array:
        """A mask of the parameters among these columns, in every class."""
        covariance = self._covariance
        within = np.tile(columns, self.classes)
        tested = within & ~covariance.aliased.any(axis=1)
        if covariance.take(tested).is_blank().any():
            marks = set(self._marks[columns]) - {""}
            raise UntestableError(" or ".join(sorted(marks)) or "contained in a term not asked for")
        return tested


class ByWald(Dropping):
    name = "Wald"

    def _cost(self, columns: Array) -> tuple[float, int]:
        tested = self._tested(columns)
        covariance = self._covariance
        own = covariance.take(tested)
        within = np.tile(columns, self.classes)
        # An aliased column that stays in the model would take the place of these.
        stays = ~covariance.aliased[within].any(axis=0)
        outside = Covariance(own.axes, own.spread, own.null[:, stays], own.aliased, own.unknown)
        if not outside.is_estimable().all():
            raise UntestableError("aliased")
        if not tested.any():
            return 0.0, 0
        try:
            return wald_test(self._coef[tested], own)[:2]
        except ValueError:
            raise UntestableError("too few clusters") from None


class ByLikelihood(Dropping):
    name = "likelihood ratio"

    def __init__(
        self, coef: Array, covariance: Covariance, marks: Array, likelihood: Likelihood, axes: Array
    ) -> None:
        super().__init__(coef, covariance, marks)
        self._likelihood = likelihood
        self._axes = axes

    def _cost(self, columns: Array) -> tuple[float, int]:
        self._tested(columns)
        likelihood = self._likelihood
        dropped = likelihood.dual.units.tiled(columns)
        start, expected = self._first_order(dropped & ~likelihood.held)
        is_freed = self._covariance.aliased.size and (likelihood.held & ~dropped).any()
        if not is_freed:
            held = dropped | likelihood.held
            solution = likelihood.refit(likelihood.section(), held, start, expected)
            return likelihood.statistic(solution), int((dropped & ~likelihood.held).sum())
        held = dropped | self._still_aliased(dropped)
        solution = likelihood.refit(likelihood.section(), held, start, 0.0)
        return likelihood.statistic(solution), int(held.sum() - likelihood.held.sum())

    def _still_aliased(self, dropped: Array) -> Array:
        """Without these coordinates, an aliased one may repeat nothing any more."""
        likelihood = self._likelihood
        dual = likelihood.information
        constant = dual.units.tiled(np.zeros(len(dual.units.factor), bool) | dual.units.constant)
        free = ~dropped & ~constant
        return constant | covariance_of(dual, likelihood.beta, free).aliased.any(axis=1)

    def _first_order(self, dropped: Array) -> tuple[Array, float]:
        """The minimiser of the quadratic model with these at 0, and Wald's statistic."""
        likelihood = self._likelihood
        move = np.linalg.lstsq(self._axes[dropped], likelihood.beta[dropped])[0]
        return likelihood.beta - self._axes @ move, likelihood.weight * float(move @ move)


def type_two(terms: list[Term], shown: Array, dropping: Dropping) -> "pd.DataFrame":
    """`shown` is a mask of the columns that the summary has."""
    import pandas as pd

    listed = [term for term in terms if shown[term.columns].all()]
    interactions = [term for term in terms if len(term.factors) > 1]
    rows = []
    notes = []
    for term in listed:
        containing = np.zeros(len(shown), bool)
        for other in interactions:
            containing[other.columns] |= other.contains(term)
        both = containing.copy()
        both[term.columns] = True
        try:
            statistic, df = np.subtract(dropping.cost(both), dropping.cost(containing))
        except UntestableError as error:
            rows.append((np.nan, len(term.columns) * dropping.classes, np.nan))
            notes.append(str(error))
            continue
        rows.append(chi_squared(statistic, df) if df else (np.nan, 0, np.nan))
        notes.append("" if df else "aliased")
    index = pd.Index([term.name for term in listed], name="term")
    table = pd.DataFrame(rows, index, ["statistic", "df", "p"])
    if any(notes):
        table["note"] = notes
    table.attrs["test"] = dropping.name
    return table
