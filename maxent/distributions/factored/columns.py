"""The numeric variables of a distribution on a product."""

from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data.numbers import as_numbers
from maxent.distributions.assignments import named_in
from maxent.distributions.numeric import Columns, WeightedColumns
from maxent.linalg import Array

if TYPE_CHECKING:
    from maxent.distributions.factored.distribution import FactoredDistribution


class VariableColumns(Columns):
    def __init__(self, fitted: "FactoredDistribution", wanted: Any) -> None:
        variables = fitted._variables
        if callable(wanted):
            raise TypeError("On a Product, name variables. For a function, use expect(f, over=).")
        names = variables.names if wanted is None else named_in(wanted, variables.numbers)
        self._fitted = fitted
        self._scope = variables.find(names)
        self.names = [variables.names[variable] for variable in self._scope]
        self.is_scalar = wanted is not None and [wanted] == self.names
        self._values = [
            as_numbers(variables.levels[variable], f"Variable {name!r}").astype(float)
            for variable, name in zip(self._scope, self.names, strict=True)
        ]

    def __len__(self) -> int:
        return len(self._scope)

    def _margin(self, column: int, fitted: "FactoredDistribution") -> WeightedColumns:
        probabilities = fitted._joint((self._scope[column],))
        has_mass = probabilities > 0
        return WeightedColumns(self._values[column][has_mass], probabilities[has_mass])

    def _means(self, fitted: "FactoredDistribution") -> Array:
        return np.concatenate([self._margin(j, fitted).mean() for j in range(len(self))])

    def mean(self) -> Array:
        return self._means(self._fitted)

    def var(self) -> Array:
        return np.concatenate([self._margin(j, self._fitted).var() for j in range(len(self))])

    def cov(self) -> Array:
        """A tilt by g ≥ 0 moves each mean by Cov(x, g) / E[g], so a row takes one calibration."""
        fitted = self._fitted
        means = self.mean()
        matrix = np.zeros((len(self), len(self)))
        for row, variable in enumerate(self._scope):
            probabilities = fitted._joint((variable,))
            values = self._values[row]
            excess = np.maximum(values - values[probabilities > 0].min(), 0)
            if mean_excess := probabilities @ excess:
                with np.errstate(divide="ignore"):
                    tilt = fitted._tree.gather([((variable,), np.log(excess))])
                tilted = fitted._with_potentials(fitted._log_potentials + tilt, fitted._exponent)
                matrix[row] = mean_excess * (self._means(tilted) - means)
        return (matrix + matrix.T) / 2

    def quantile(self, column: int, levels: Array) -> Array:
        return self._margin(column, self._fitted).quantile(0, levels)
