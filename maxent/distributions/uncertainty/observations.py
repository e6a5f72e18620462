"""The rows that a model on a product was fitted to, as the source of its targets' error."""

from functools import partial

import numpy as np

from maxent.distributions.constraints import Constraints
from maxent.distributions.factored.distribution import FactoredDistribution
from maxent.distributions.uncertainty.samples import Tally, scatter
from maxent.distributions.uncertainty.sources import Source, default_meaning
from maxent.linalg import Array

# The features are written out for this many entries at a time.
_BLOCK_ENTRIES = 4_000_000


def observed(
    fitted: FactoredDistribution,
    codes: Array,
    weights: Array,
    squares: Array | None = None,
    rows: int | None = None,
    cov: str = "sandwich",
) -> Source:
    """A sample that gave every target.

    Parameters
    ----------
    codes : (variables, n) array
        Each value's position among those of its variable.
    squares, rows
        Where a row stands for several: the sum of their squared weights, and how many there were.
    """
    squares = weights**2 if squares is None else squares
    tally = partial(_tally, fitted, codes, weights, squares, rows or int((weights > 0).sum()))
    return Source(np.arange(len(fitted.beta)), tally, default_meaning(weights), cov)


def _tally(
    fitted: FactoredDistribution, codes: Array, weights: Array, squares: Array, rows: int
) -> Tally:
    mean = fitted.report.target
    total = float(weights.sum())
    is_weighted = bool((squares != weights).any())
    frequency = np.zeros((len(mean), len(mean)))
    sampling = np.zeros_like(frequency) if is_weighted else frequency
    length = max(_BLOCK_ENTRIES // len(fitted._tables), 1)
    for start in range(0, len(weights), length):
        cut = slice(start, start + length)
        own = list(codes[:, cut].astype(np.intp))
        parts = [table.at_codes(fitted._variables, own) for table in fitted._tables]
        matrix = Constraints(parts).matrix(len(own[0]))
        frequency += scatter(matrix, mean, weights[cut]) / total**2
        if is_weighted:
            sampling += scatter(matrix, mean, squares[cut]) / total**2
    return Tally(frequency, sampling, total, rows, is_weighted)
