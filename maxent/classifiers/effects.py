"""Average marginal effects, by variable, so that interactions and transforms are followed."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtr

from maxent.classifiers.evidence import Evidence, LinearEvidence
from maxent.classifiers.samples import Sample
from maxent.core.grouped import softmax
from maxent.data.columns import Categories
from maxent.data.layout import Layout
from maxent.linalg import (
    Array,
    Matrix,
    View,
    WithIntercept,
    column_sums,
    parallel,
    products,
    summed,
)

# In standard deviations: central differences are then good to about nine digits.
_STEP = 1e-5


@summed(min)
def _is_boolean(column: Any) -> bool:
    return column.dtype == bool


@summed()
def _average(
    matrix: Matrix,
    weights: Array,
    offset: Array | float,
    coef: Array,
    placing: Array,
    is_probit: bool,
) -> Array:
    """Each class's weighted sum of probabilities, beside its gradient in the coefficients."""
    k = len(placing)
    scores = placing @ products(matrix, coef.reshape(k - 1, -1)) + offset
    if is_probit:
        z = scores[1] - scores[0]
        p, density = ndtr([-z, z]), np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        slopes = (2 * placing - 1)[:, :, None] * density
    else:
        p = softmax(scores)[0]
        slopes = p[:, None] * (placing[:, :, None] - placing.T @ p)
    gradients = column_sums(matrix, (slopes * weights).reshape(k * (k - 1), -1))
    return np.column_stack([p @ weights, gradients.reshape(k, -1)])


def _lone_columns(sample: Sample, names: list[str]) -> dict[Any, int]:
    """The column of each numeric variable that is one term as it stands, and in no other."""
    if sample.table is None:
        return {name: j for j, name in enumerate(names)}
    if not isinstance(layout := sample.encoder, Layout):
        return {}
    uses = Counter(factor.variable for term in layout.terms for factor in term)
    position = {name: j for j, name in enumerate(names)}
    return {
        factor.variable: position[factor.label]
        for factor, *others in layout.terms
        if not (others or uses[factor.variable] > 1 or layout.levels[factor.variable])
        and not _is_boolean(sample.table[factor.variable])
    }


def _changes(sample: Sample, variable: Any) -> Iterator[tuple[str, Matrix, Matrix, Any]]:
    """For each of its effects: a name, the rows after and before a change, and its size."""
    table, count = sample.table or {}, sample.matrix.shape[0]
    column = table[variable]

    def setting(values: Any) -> Matrix:
        return sample.encoder.matrix(table | {variable: values}, count)

    if isinstance(column, Categories):
        first = setting(Categories(np.zeros_like(column.codes), column.levels))
        for code, level in enumerate(column.levels[1:], 1):
            others = Categories(np.full_like(column.codes, code, np.int32), column.levels)
            yield f"{variable}[T.{level}]", setting(others), first, 1.0
    elif _is_boolean(column):
        yield str(variable), setting(np.ones_like(column)), setting(np.zeros_like(column)), 1.0
    elif variable in getattr(sample.encoder, "spelled", ()):
        values = np.unique(column)
        first = setting(np.full(count, values[0]))
        for value in values[1:]:
            yield f"{variable}[T.{value}]", setting(np.full(count, value)), first, 1.0
    else:
        values = column.astype(float)
        size = np.full_like(values, _STEP * (values.std() or 1))
        up, down = values + size, values - size
        if not isinstance(sample.encoder, Layout):
            # Transforms can be steep near 0, and undefined past the range that they have seen.
            size = np.where(values == 0, size, np.minimum(size, _STEP * np.abs(values))) / 10
            up, down = (np.clip(values + s, values.min(), values.max()) for s in (size, -size))
        yield str(variable), setting(up), setting(down), np.where(up > down, up - down, np.inf)


def marginal_effects(
    evidence: Evidence, coef: Array, covariance: Array | None
) -> tuple[Any, Array, Array]:
    """An index, the effects, and their standard errors by the delta method."""
    import pandas as pd

    if not isinstance(evidence, LinearEvidence):
        raise ValueError(
            "A choice model has no average marginal effects, since they depend on the set."
        )
    (fitted, rows, sample), terms = evidence.data, evidence.terms
    loss, k, first = fitted.loss, len(evidence.labels), int(terms.has_intercept)
    placing = np.delete(np.eye(k), evidence.labels.index(evidence.reference), axis=1)

    def average(matrix: Matrix, size: Any, nudge: Any = 0.0) -> Array:
        if rows.index is not None:
            matrix = View(matrix, rows.index)
            size = size if isinstance(size, float) else size[rows.index]
        matrix = WithIntercept(matrix) if terms.has_intercept else matrix
        offset = nudge if loss.log_prior is None else loss.log_prior + nudge
        return _average(matrix, loss.weights / size, offset, coef, placing, not evidence.has_odds)

    with parallel(evidence.n_jobs):
        evidence.require_unchanged()
        lone, found = _lone_columns(sample, terms[first:]), {}
        # A lone column acts only through the scores, so their slopes serve all such columns.
        slopes = np.array(
            [
                average(sample.matrix, 2 * _STEP, nudge) - average(sample.matrix, 2 * _STEP, -nudge)
                for nudge in _STEP * placing.T[:, :, None]
            ]
        )
        for variable in sample.table or lone:
            if variable in lone:
                own = np.arange(k - 1) * len(terms) + first + lone[variable]
                effect = found[str(variable)] = np.tensordot(coef[own], slopes, 1)
                effect[:, 1 + own] += slopes[:, :, 0].T
                continue
            for name, after, before, size in _changes(sample, variable):
                found[name] = average(after, size) - average(before, size)
    shown = [evidence.labels.index(evidence.compared[0])] if k == 2 else list(range(k))
    stack = np.array(list(found.values())).reshape(len(found), k, 1 + len(coef))[:, shown]
    stack = stack.transpose(1, 0, 2).reshape(-1, 1 + len(coef))
    errors = np.full(len(stack), np.nan)
    if covariance is not None and not evidence.aliased.any():
        errors = np.sqrt(np.vecdot(stack[:, 1:] @ covariance, stack[:, 1:]))
    if k == 2:
        return pd.Index(list(found), name="variable"), stack[:, 0], errors
    return (
        pd.MultiIndex.from_product([evidence.labels, list(found)], names=["class", "variable"]),
        stack[:, 0],
        errors,
    )
