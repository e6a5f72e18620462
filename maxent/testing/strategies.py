"""Hypothesis strategies for classification problems and moment problems."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.distributions.finite import Finite
from maxent.distributions.moment import Moment
from maxent.linalg import Array

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


_KINDS = ("target", "lower", "upper", "within", "sigma", "cov", "given")


def _hypothesis(caller: str) -> Any:
    try:
        from hypothesis import strategies
    except ImportError as error:
        raise ImportError(f"{caller} needs Hypothesis: pip install hypothesis") from error
    return strategies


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

    Returns
    -------
    hypothesis strategy

    Examples
    --------
    >>> from hypothesis import given
    >>> @given(me.testing.classification_problems())
    ... def test_fit(problem):
    ...     X, y = problem
    ...     me.testing.assert_equation_4(me.LogisticRegression().fit(X, y), X, y)
    """
    strategies = _hypothesis("classification_problems")
    if not 2 <= min_classes <= max_classes or max_columns < 1 or max_scale < 1:
        raise ValueError("Need 2 ≤ min_classes ≤ max_classes, max_columns ≥ 1 and max_scale ≥ 1.")
    if max_rows < (needed := max_classes * (max_columns + 1)):
        raise ValueError(f"max_rows must be at least {needed} for these classes and columns.")

    def build(classes: int, columns: int, rows: int, seed: int) -> tuple[Array, Array]:
        rng = np.random.default_rng(seed)
        anchors = classes * (columns + 1)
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


def moment_problems(
    boundary: bool = False,
    *,
    kinds: Sequence[str] = _KINDS,
    max_points: int = 40,
    max_moments: int = 4,
    max_scale: float = 100.0,
) -> "SearchStrategy[tuple[Finite, list[Moment], Array | None]]":
    """A Hypothesis strategy for `(support, constraints, prior)`, which can always be met.

    Parameters
    ----------
    boundary : bool
        If False, the answer has mass at every point. If True, one more moment has its target at
        the end of its range, so that some points must have none.
    kinds : sequence of str
        The kinds of `Moment` to draw from, each named for its argument. `["target"]` gives exact
        targets alone, for a solver that takes no others.
    max_points, max_moments : int
    max_scale : float
        Each feature is scaled by a factor between 1/max_scale and max_scale, and shifted.

    Returns
    -------
    SearchStrategy
        The support is 0, 1, 2, …, each moment's `r` is an array, and the prior is None or an array.

    Examples
    --------
    >>> from hypothesis import given
    >>> @given(me.testing.moment_problems())
    ... def test_solve(problem):
    ...     support, constraints, prior = problem
    ...     fitted = me.solve(support, constraints, prior=prior)
    ...     me.testing.assert_maximum_entropy(fitted, *problem)
    """
    strategies = _hypothesis("moment_problems")
    kinds = [kinds] if isinstance(kinds, str) else list(kinds)
    if not kinds or not set(kinds) <= set(_KINDS):
        raise ValueError(f"kinds must be some of {_KINDS}, not {kinds}.")
    if max_points < 2 or max_moments < 1 or max_scale < 1:
        raise ValueError("Need max_points ≥ 2, max_moments ≥ 1 and max_scale ≥ 1.")

    def build(
        count: int, drawn: list[str], has_prior: bool, seed: int
    ) -> tuple[Finite, list[Moment], Array | None]:
        rng = np.random.default_rng(seed)
        # Every constraint holds under this distribution, so they hold together.
        witness = rng.lognormal(size=count)
        if boundary:
            witness[rng.choice(count, rng.integers(1, count), replace=False)] = 0
        witness /= witness.sum()
        moments = [_moment(kind, witness, max_scale, rng) for kind in drawn]
        if boundary:
            moments.append(Moment(rng.uniform(1, 2, count) * (witness == 0), 0))
        return Finite(range(count)), moments, rng.lognormal(size=count) if has_prior else None

    return strategies.builds(
        build,
        strategies.integers(2, max_points),
        strategies.lists(strategies.sampled_from(kinds), min_size=1, max_size=max_moments),
        strategies.booleans(),
        strategies.integers(0, 2**32 - 1),
    )


def _moment(kind: str, witness: Array, max_scale: float, rng: np.random.Generator) -> Moment:
    """A constraint of this kind that the witness meets, or that is measured on it with noise."""
    scale = max_scale ** rng.uniform(-1, 1)
    r = (rng.standard_normal(len(witness)) + rng.uniform(-3, 3)) * scale
    mean = witness @ r
    # Small beside the distance from the prior's mean, so that bounds often bind.
    slack = rng.uniform(0.01, 0.2) * scale
    if kind == "cov":
        pair = np.column_stack([r, rng.standard_normal(len(witness)) * scale])
        correlation = rng.uniform(-0.95, 0.95)
        cov = np.array([[1, correlation], [correlation, 1]]) * slack**2
        return Moment(pair, rng.multivariate_normal(witness @ pair, cov), cov=cov)
    if kind == "given":
        event = rng.random(len(witness)) < 0.5
        event[witness.argmax()] = True
        # Normalised first, so that the mean over one point is exactly its value.
        shares = witness * event / (witness @ event)
        return Moment(r, shares @ r, given=event)
    options: dict[str, dict[str, Any]] = {
        "target": {"target": mean},
        "lower": {"lower": mean - slack},
        "upper": {"upper": mean + slack},
        "within": {"target": mean + rng.uniform(-0.9, 0.9) * slack, "within": slack},
        "sigma": {"target": rng.normal(mean, slack), "sigma": slack},
    }
    return Moment(r, **options[kind])
