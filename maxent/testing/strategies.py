"""Hypothesis strategies for classification problems."""

from typing import TYPE_CHECKING

import numpy as np

from maxent.testing.case import Array

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def classification_problems(
    separable: bool = False,
    *,
    min_classes: int = 2,
    max_classes: int = 4,
    max_columns: int = 5,
    max_rows: int = 60,
    max_scale: float = 100.0,
) -> "SearchStrategy[tuple[Array, Array]]":
    """A Hypothesis strategy for `(X, y)`, in which every class occurs.

    Parameters
    ----------
    separable : bool
        If False, a maximum-likelihood fit is sure to exist, under any positive weights. If True,
        the classes are completely separated.
    min_classes, max_classes, max_columns, max_rows : int
    max_scale : float
        Each column is scaled by a factor between 1/max_scale and max_scale, and shifted.
    """
    try:
        from hypothesis import strategies
    except ImportError as error:
        raise ImportError(
            "classification_problems needs Hypothesis: pip install hypothesis"
        ) from error
    if not 2 <= min_classes <= max_classes or max_columns < 1 or max_scale < 1:
        raise ValueError("Need 2 ≤ min_classes ≤ max_classes, max_columns ≥ 1 and max_scale ≥ 1.")
    if max_rows < (needed := max_classes * (max_columns + 1)):
        raise ValueError(f"max_rows must be at least {needed} for these classes and columns.")

    def build(classes: int, columns: int, rows: int, seed: int) -> tuple[Array, Array]:
        rng, anchors = np.random.default_rng(seed), classes * (columns + 1)
        X = rng.standard_normal((max(rows, anchors), columns))
        if separable:
            # The regions nearest to each of some centres have linear borders.
            y = np.square(X[:, None] - X[:classes]).sum(axis=2).argmin(axis=1)
        else:
            scores = X @ rng.standard_normal((columns, classes))
            y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
            # The corners of a simplex, each seen with every label, block every direction.
            X[:anchors] = np.repeat(np.eye(columns + 1, columns) - 0.3, classes, axis=0)
            y[:anchors] = np.arange(anchors) % classes
        X = (X + rng.uniform(-3, 3, columns)) * max_scale ** rng.uniform(-1, 1, columns)
        order = rng.permutation(len(X))
        return X[order], y[order]

    sizes = (min_classes, max_classes), (1, max_columns), (1, max_rows), (0, 2**32 - 1)
    return strategies.builds(build, *(strategies.integers(*size) for size in sizes))
