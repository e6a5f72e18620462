"""A basis in which a table's every marginal costs one transform, however many there are.

A monomial is a product of indicators "this variable has that value", the last value left out.
Monomials are laid out like cells: the last position along an axis stands for the factor 1. The
product of two monomials is another or 0, so the same transform gives all the second moments.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from scipy import sparse

from maxent.distributions.factored.tree import JunctionTree
from maxent.distributions.factored.variables import digits
from maxent.linalg import Array

# Axes are transformed together, by one matrix product, up to this many cells.
_RUN = 32


def _axis(size: int, sign: int) -> Any:
    """From coefficients to values along one axis or, with a sign of -1, back."""
    rest = np.arange(size - 1)
    ones = sparse.coo_array((np.full(size - 1, sign), (rest, rest * 0 + size - 1)), (size, size))
    return sparse.eye_array(size) + ones


@lru_cache(256)
def _kronecker(shape: tuple[int, ...], sign: int) -> Any:
    axes = (_axis(size, sign) for size in shape)
    return reduce(lambda a, b: sparse.kron(a, b, "csr"), axes, sparse.eye_array(1, format="csr"))


@lru_cache(1024)
def _runs(shape: tuple[int, ...], sign: int) -> list[tuple[int, Array | None]]:
    runs: list[list[int]] = [[]]
    for size in shape:
        if math.prod(runs[-1]) * size > _RUN and runs[-1]:
            runs.append([])
        runs[-1].append(size)
    sizes = map(math.prod, runs)
    return [
        (size, _kronecker(tuple(run), sign).toarray() if size <= _RUN else None)
        for size, run in zip(sizes, runs, strict=True)
    ]


def _transform(table: Array, shape: tuple[int, ...], sign: int, transposed: bool) -> Array:
    result = table
    before = 1
    for size, matrix in _runs(shape, sign):
        result = result.reshape(before, size, -1)
        before *= size
        if matrix is None:
            result = result.copy()
            if transposed:
                result[:, -1] += sign * result[:, :-1].sum(axis=1)
            else:
                result[:, :-1] += sign * result[:, -1:]
        elif result.shape[2] == 1:
            result = result[:, :, 0] @ (matrix if transposed else matrix.T)
        else:
            result = (matrix.T if transposed else matrix) @ result
    return result.reshape(table.shape)


def to_values(coefficients: Array, shape: tuple[int, ...]) -> Array:
    return _transform(coefficients, shape, 1, False)


def to_means(masses: Array, shape: tuple[int, ...]) -> Array:
    """The sum of each monomial under the masses."""
    return _transform(masses, shape, 1, True)


def to_masses(means: Array, shape: tuple[int, ...]) -> Array:
    """The inverse of `to_means`."""
    return _transform(means, shape, -1, True)


def to_coefficients(values: Any, shape: tuple[int, ...]) -> Any:
    """The inverse of `to_values`, for dense or sparse columns."""
    if sparse.issparse(values):
        return _kronecker(shape, -1) @ values
    return _transform(values, shape, -1, False)


def products(monomials: Array, shape: Sequence[int]) -> tuple[Array, Array]:
    """The product of each pair of monomials, and whether that is not 0."""
    product = np.zeros((len(monomials),) * 2, np.intp)
    agree = np.ones(product.shape, bool)
    for size, digit in zip(shape, digits(shape, monomials), strict=True):
        product *= size
        product += np.minimum.outer(digit, digit)
        if size > 2:
            agree &= (np.maximum.outer(digit, digit) == size - 1) | (digit[:, None] == digit)
    return product, agree


def identities(tree: JunctionTree) -> Array:
    """For each monomial of each clique, its place in the highest clique that has it."""
    places = np.arange(tree.cells)
    for clique in reversed(tree.cliques[:-1]):
        clique.table(places)[-1] = clique.in_parent.corner(places[tree.cliques[clique.parent].cut])
    return places
