"""The limit of a separated likelihood that was too wide to search: that of the other rows.

A level with one outcome only has an infinite coefficient, which fits its rows exactly, so they
say nothing about the other terms.
"""

import numpy as np

from maxent.classifiers.inference.likelihood import Likelihood
from maxent.classifiers.inference.training import Training
from maxent.classifiers.samples import Sample
from maxent.classifiers.separation import one_sided_rows
from maxent.core.existence.oracle import Finding
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.data.columns import Categories
from maxent.data.layout import Layout
from maxent.linalg import Array, InMemory, column_sums, in_memory, products

# Each search for a face leaves out every row that it can, unless the problem is very wide.
_MOST_SEARCHES = 5
# A row that a separating direction moves by less than this share of the most is not moved.
_AT_REST = 1e-7


class _SeparatedError(Exception):
    def __init__(self, direction: Array) -> None:
        self.direction = direction


def _stop(finding: Finding) -> Finding:
    assert finding.face is not None
    assert finding.face.direction is not None
    raise _SeparatedError(finding.face.direction)


def _factor_codes(sample: Sample, layout: Layout | None, index: Array | None) -> list[Array]:
    """The levels of each factor that is a term by itself, so that its reference is free too."""
    if sample.tables is None or layout is None:
        return []
    alone = [term[0] for term in layout.terms if len(term) == 1]
    table = in_memory(sample.tables)
    columns = [table[f.variable] for f in alone if f.basis is None or f.basis.is_dummies]
    codes = [column.codes for column in columns if isinstance(column, Categories)]
    return codes if index is None else [own[index] for own in codes]


def limit_of(training: Training) -> Likelihood | None:
    """The unpenalised fit of two classes to the rows that are left.

    Terms that the rest make redundant are not held, so their coefficients are one choice of many.
    It is None if no rows are left.
    """
    fitted, rows, sample = training.data
    assert rows.chosen is not None
    whole = training.likelihood()
    source = in_memory(fitted.design.source).matrix
    factors = _factor_codes(sample, training.terms.layout, rows.index)
    live = ~one_sided_rows(source, rows.chosen, factors)
    for _ in range(_MOST_SEARCHES):
        if not live.any():
            return None
        index = np.flatnonzero(live)
        block = whole.dual.block.take(index).settled()
        # One copy of the rows costs less than picking them out in every pass.
        block = block.on(block.features.load())
        dual = whole.dual.on(InMemory(block.normalised()))
        is_empty = column_sums(source, live * 1.0, np.abs) == 0
        held = whole.held.copy()
        held[training.terms.has_intercept :] |= is_empty
        problem = Problem(dual, Penalty.none(dual.size).holding(held))
        try:
            solution = fit(
                problem, Options(tol=fitted.problem.tol), whole.beta * ~held, reduce=_stop
            )
        except _SeparatedError as error:
            margins = np.abs(products(block.features.matrix, error.direction[None])[0])
            live[index] = margins <= _AT_REST * margins.max()
            continue
        weight = float(rows.weights[index].sum())
        objective = solution.problem.objective
        return Likelihood(objective, dual, solution.point.beta, weight, held, index)
    return None
