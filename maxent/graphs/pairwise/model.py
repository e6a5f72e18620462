"""The result of a pairwise model that was not fitted exactly."""

from __future__ import annotations

from abc import ABC
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from maxent.core.report import Report
from maxent.distributions.distribution import check_count, read_only
from maxent.distributions.information import in_base
from maxent.distributions.uncertainty.sources import Request
from maxent.graphs.pairwise.fitting import Fitted
from maxent.graphs.pairwise.observed import batch_size
from maxent.graphs.pairwise.summary import summarise
from maxent.inference.summary import Summary
from maxent.linalg import Array
from maxent.linalg.threads import parallel
from maxent.typing import Outcomes, Seed, Shaped

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class PairwiseModel(ABC):
    """A model that is known through Gibbs chains.

    After method="pseudolikelihood" the chains are run when they are first needed, and raise a
    `ConvergenceError` then if they do not mix.
    """

    _fitted: Fitted

    @property
    def report(self) -> Report:
        """The moments that were aimed at and achieved, and how."""
        return self._fitted.report

    @property
    def variables(self) -> list[Hashable]:
        """The names of the variables, in order."""
        return list(self._fitted.observed.variables.names)

    @property
    def beta(self) -> Array:
        """The fields and then the couplings, in the order of `report.table`."""
        return read_only(self.report.beta)

    @property
    def beta0(self) -> float:
        """An estimate of −log Z."""
        return -self._fitted.normalised.log_z.value

    @property
    def log_z_error(self) -> float:
        """The Monte Carlo standard error of `beta0`, and so of `logpmf`."""
        return self._fitted.normalised.log_z.error

    @property
    def entropy_error(self) -> float:
        """The Monte Carlo standard error of `entropy()`, in nats."""
        return self._fitted.normalised.entropy.error

    def entropy(self, base: float | None = None) -> float:
        """An estimate of the entropy of all the variables together, in nats by default.

        Parameters
        ----------
        base : float, optional
            Of the logarithm: 2 gives bits. By default the answer is in nats.

        Returns
        -------
        float
        """
        return in_base(self._fitted.normalised.entropy.value, base)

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
        space = self._fitted.observed.space
        variables = self._fitted.observed.variables
        points, shape = variables.queries(x)
        columns = [points.labels(name) for name in variables.names]
        codes = np.array([variables.codes(site, own) for site, own in enumerate(columns)])
        energy = space.unpack(self.beta, float)
        logs = np.full(codes.shape[1], self.beta0)
        batch = batch_size(space)
        for first in range(0, len(logs), batch):
            rows = slice(first, first + batch)
            logs[rows] += space.scores(energy, space.states(np.maximum(codes[:, rows], 0), float))
        return np.where(codes.min(axis=0) < 0, -np.inf, logs).reshape(shape)[()]

    def pmf(self, x: Outcomes) -> Shaped:
        """The probability of a point, or of each of several, as in `logpmf`.

        Parameters
        ----------
        x : a point, or several

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        return np.exp(self.logpmf(x))

    def sample(self, n: int, rng: Seed | None = None) -> pd.DataFrame:
        """Draw n nearly independent points, as a frame. `rng` is a seed or a Generator.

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

        variables = self._fitted.observed.variables
        with parallel():
            codes = self._fitted.draw(check_count(n), np.random.default_rng(rng))
        columns = pd.Index(variables.names, tupleize_cols=False)
        return pd.DataFrame(variables.levels[0][codes.T], columns=columns)

    def summary(
        self, cov: str | None = None, *, weights: str | None = None, level: float = 0.95
    ) -> Summary:
        """β with its sampling error, as for an exact fit, for at most 4,096 parameters.

        The Hessian is estimated from draws, and the errors include that of the Monte Carlo fit.

        Parameters
        ----------
        cov : {"sandwich", "fisher"}, optional
            The default takes the targets' covariance from the samples, and "fisher" from the fit.
        weights : {"frequency", "sampling"}, optional
            Required if the rows had weights that are not whole numbers.
        level : float
            The coverage of the intervals.

        Returns
        -------
        Summary
        """
        request = Request(cov, weights, independent=False, counts=False)
        return summarise(self._fitted, self, request, level)

    def __repr__(self) -> str:
        # A table of the moments could have millions of rows.
        size = f"{len(self.variables):,} variables and {len(self.beta):,} parameters"
        return "\n".join([f"{type(self).__name__} of {size}", *self.report._remarks()])
