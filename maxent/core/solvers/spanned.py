"""A ridge fit of few long rows and many columns, made in the span of the rows.

The ridge leaves nothing of β outside that span, so a model with a column for each row has the same
fit (Hastie and Tibshirani, 2004). Its answer is a start for the whole.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from maxent.core.block import Block
from maxent.core.features import PerClass, PerRow
from maxent.core.objective import Condensed
from maxent.core.penalty import Penalty
from maxent.core.scales import Scales
from maxent.core.solvers.blocked import strong_variance
from maxent.core.units import Units
from maxent.linalg import (
    EPS,
    Array,
    InMemory,
    Matrix,
    View,
    WithIntercept,
    column_sums,
    spread_sample,
    total,
    wrap,
)

if TYPE_CHECKING:
    from maxent.core.dual import Dual

# The products of more rows than this cost more passes than they save.
_MOST_ROWS = 960
# Past this many, they pay only if the columns have common factors. The next is how many are asked.
_FEW_ROWS = 300
_TRIAL_ROWS = 64
_LEAST_COLUMNS_PER_ROW = 2
_LEAST_COLUMNS = 300
_COLUMNS_AT_A_TIME = 1024


def condensed(dual: "Dual", penalty: Penalty) -> Condensed | None:
    """The dual whose columns are the principal components of the rows, if that is much smaller."""
    if not _is_wide(dual) or (ridge := _shared_ridge(dual.units, penalty)) is None:
        return None
    block = dual.block
    matrix = block.features.matrix
    if len(block) > _FEW_ROWS and not _has_factors(block, ridge):
        return None
    first = int(dual.units.has_intercept)
    width = dual.units.width
    squares, axes = np.linalg.eigh(_row_products(matrix, ridge))
    is_real = squares > len(block) * EPS * squares[-1]
    # Each component is given a mean square of 1, and its ridge makes up for that.
    components = axes[:, is_real] * len(block) ** 0.5
    ridges = len(block) / squares[is_real]

    def widened(beta: Array) -> Array:
        stack = beta.reshape(width, -1)
        whole = column_sums(matrix, (stack[:, first:] * ridges) @ components.T / len(block))
        whole[:, first:] /= ridge
        whole[:, :first] = stack[:, :first]
        return whole.ravel()

    columns = first + len(ridges)
    features = block.features.on(WithIntercept(wrap(components)) if first else wrap(components))
    units = replace(Units.plain(columns), has_intercept=bool(first), contrast=dual.units.contrast)
    rows = InMemory(block.on(features).settled())
    small = type(dual)(rows, dual.cumulant, Scales.ones(width * columns), units)
    tiled = units.tiled(np.append(np.zeros(first), ridges))
    return Condensed(small, replace(Penalty.none(small.size), ridge=tiled), widened)


def _is_wide(dual: "Dual") -> bool:
    cost = dual.cost
    if cost.rows > _MOST_ROWS or not dual.is_in_memory:
        return False
    is_classifier = dual.target is None and isinstance(dual.block.features, PerRow | PerClass)
    return is_classifier and cost.entries >= max(_LEAST_COLUMNS_PER_ROW * cost.rows, _LEAST_COLUMNS)


def _shared_ridge(units: Units, penalty: Penalty) -> Array | None:
    """Each column's ridge, if all but a free intercept have one, and nothing else is penalised."""
    others = penalty.coupling, penalty.centre, penalty.tilt
    if not penalty.is_smooth or any(other is not None for other in others):
        return None
    ridges = np.where(penalty.held, np.inf, penalty.ridge).reshape(units.width, -1)
    intercepts, slopes = np.hsplit(ridges, [int(units.has_intercept)])
    is_shared = (slopes > 0).all() and (slopes == slopes[0]).all()
    return slopes[0] if is_shared and not intercepts.any() else None


def _has_factors(block: Block, ridge: Array) -> bool:
    trial = block.take(spread_sample(len(block), _TRIAL_ROWS))
    centring = np.eye(len(trial)) - 1 / len(trial)
    products = centring @ _row_products(trial.features.matrix, ridge) @ centring
    squares = np.linalg.eigvalsh(products)
    return bool(squares[-1] > strong_variance(len(trial), len(ridge)) * squares.mean())


def _row_products(matrix: Matrix, ridge: Array) -> Array:
    """Those of each pair of rows, without any intercept and with each column over its ridge."""
    source = matrix.source if isinstance(matrix, WithIntercept) else matrix
    first = source.shape[1] - len(ridge)
    if source.is_sparse:
        rows = source.load().stored()[:, first:]
        return (rows.multiply(1 / ridge) @ rows.T).toarray()

    def of_some(start: int) -> Array:
        columns = np.arange(start, min(start + _COLUMNS_AT_A_TIME, len(ridge)))
        scaled = View(source, columns=first + columns).load().stored() * ridge[columns] ** -0.5
        return scaled @ scaled.T

    return total(of_some, range(0, len(ridge), _COLUMNS_AT_A_TIME))
