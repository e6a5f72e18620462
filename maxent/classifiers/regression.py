"""Read X and a numeric outcome for any cumulant of one score a row."""

from typing import Any

import numpy as np

from maxent.classifiers.design import Terms
from maxent.classifiers.reading import read_sample
from maxent.core.block import Block
from maxent.core.features import PerRow
from maxent.data.numbers import one_number_each
from maxent.data.order import aligned
from maxent.linalg import Matrix, Rows


def _block(matrix: Matrix, y: Any, index: Any, population: int) -> Block:
    count = matrix.shape[0]
    outcome = one_number_each(aligned(y, index, "y"), "y", count)
    return Block(PerRow(matrix), np.full(count, 1 / population), outcome)


def read_blocks(X: Any, y: Any) -> tuple[Rows[Block], Terms]:
    """Evenly weighted rows, and the names of the intercept and the columns.

    X and y are whatever `LogisticRegression.fit` takes, except that y holds numbers.
    """
    if y is None:
        raise ValueError("y must hold a number for each row, not None.")
    sample = read_sample(X, True, "raise", y=y)
    matrices = sample.matrices
    rows = matrices.map(_block, sample.beside["y"], sample.index, len(matrices))
    return rows, Terms(sample.width, sample.encoder and sample.encoder.names, has_intercept=True)
