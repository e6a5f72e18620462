"""The likelihood-ratio test of nested models."""

from typing import Any

import numpy as np

from maxent.classifiers.inference.sandwich import require_meaning
from maxent.classifiers.inference.training import Training
from maxent.classifiers.summary import Summarised
from maxent.core.block import Block
from maxent.core.features import Ragged
from maxent.core.partial import HessianOperator
from maxent.inference.analysis import Nested
from maxent.inference.wald import ChiSquared, chi_squared
from maxent.linalg import Array, parallel

# Scores that the larger model reproduces to this share of their size are within its reach.
_REPRODUCED = 1e-6
# A second round of least squares removes the rounding of the first.
_ROUNDS = 2


def compare(
    small: Summarised | Nested, large: Summarised | Nested, *, weights: str | None = None
) -> ChiSquared:
    """Test a model against a larger one that contains it, by their likelihood ratio.

    Parameters
    ----------
    small, large : fitted classifiers, or results of `loglinear`
        Logits, probits, choice models or `ConditionalMaxEnt`, fitted with no penalty to the same
        rows in the same order. Nesting is judged from their columns and not from their names, so
        a straight line is nested in a spline, and an offset in a term. Log-linear models must be
        of the same table.
    weights : {"frequency"}
        Required after a weighted fit. With sampling weights the test is not valid.

    Returns
    -------
    ChiSquared
        With `statistic`, `df` and `p`.

    Raises
    ------
    ValueError
        If the rows differ, the models are not nested, or the test would not be valid.

    Examples
    --------
    >>> compare(logit("y ~ age", data), logit("y ~ age + town", data))  # doctest: +SKIP

    References
    ----------
    Wilks (1938). The large-sample distribution of the likelihood ratio for testing composite
    hypotheses. Annals of Mathematical Statistics 9.
    """
    if isinstance(small, Nested):
        return small._against(large, weights)
    if isinstance(large, Nested):
        raise TypeError(f"A log-linear model contains no {type(small).__name__}.")
    first = _testable(small, weights)
    second = _testable(large, weights)
    _require_same_rows(first, second)
    with parallel(second.n_jobs):
        first.require_unchanged()
        second.require_unchanged()
        if not _is_within(first, second):
            if _is_within(second, first):
                raise ValueError("The first model contains the second. Pass the smaller first.")
            raise ValueError(
                "The models are not nested, or their rows differ: the second cannot reproduce "
                "every fit of the first. Compare models that are not nested by summary().aic."
            )
        df = second.inverse_information.axes.shape[1] - first.inverse_information.axes.shape[1]
    if not df:
        raise ValueError("The two models are the same but for their spelling, so there is no test.")
    return chi_squared(2 * (second.data[0].loglik - first.data[0].loglik), df)


def _testable(model: Any, weights: str | None) -> Training:
    if not isinstance(model, Summarised):
        raise TypeError(
            f"compare takes two fitted classifiers, or two results of loglinear, not "
            f"{type(model).__name__}. For other distributions, see the larger one's summary().test."
        )
    training = model._require_training()
    training.require_in_memory("compare")
    require_meaning(training, weights, "compare(small, large, ")
    reason = training.restraint
    if training.is_firth:
        reason = "Firth's penalty differs between models"
    elif training.data[0].separation is not None:
        reason = "The classes are separated, and a ridge is in force"
    elif weights == "sampling" or (weights is None and training.counts.is_soft):
        reason = "Sampling weights and soft labels give no true likelihood"
    if reason:
        raise ValueError(
            f"{reason}, so the likelihood-ratio test would not be valid. See the larger model's "
            "summary().anova() and summary().test()."
        )
    return training


def _require_same_rows(first: Training, second: Training) -> None:
    blocks = [training.data[0].design.dual.block for training in (first, second)]
    kinds = [(type(t), t.data[0].design.dual.cumulant) for t in (first, second)]
    if first.labels == second.labels and kinds[0] != kinds[1]:
        raise ValueError(
            f"The models are not nested, since they are of two kinds: {first.model_name} and "
            f"{second.model_name}."
        )
    if first.counts.rows != second.counts.rows:
        raise ValueError(
            f"The models were fitted to different rows: {first.counts.rows:,} and "
            f"{second.counts.rows:,}. If missing values were dropped, drop them from the data "
            "before both fits."
        )
    rows = first.data[1], second.data[1]
    starts = [b.features.starts if isinstance(b.features, Ragged) else 0 for b in blocks]
    is_same = first.labels == second.labels and np.array_equal(starts[0], starts[1])
    is_same = is_same and np.array_equal(blocks[0].outcome, blocks[1].outcome)
    if not (is_same and np.array_equal(rows[0].weights, rows[1].weights)):
        raise ValueError(
            "The models were fitted to different rows, or in another order: their outcomes or "
            "their weights differ."
        )


def _scores(block: Block, beta: Array) -> Array:
    return block.end_to_end(Block.scores, beta)


def _is_within(small: Training, large: Training) -> bool:
    """Whether the large model has the scores of a random member of the small one."""
    inner = small.likelihood().dual
    outer = large.likelihood()
    member = np.random.default_rng(0).uniform(1, 2, inner.size) / inner.scales.spread
    wanted = _scores(inner.block, member)
    hessian = HessianOperator(outer.information, outer.beta)
    axes = large.inverse_information.axes
    beta = np.zeros(len(axes))
    for _ in range(_ROUNDS):
        beta += axes @ (hessian.rmatvec(wanted - _scores(outer.dual.block, beta)) @ axes)
    left = wanted - _scores(outer.dual.block, beta)
    if left.ndim > 1:
        # What all the outcomes of a group share changes no probability.
        left = left - left[0]
    return bool(np.abs(left).max() <= _REPRODUCED * np.abs(wanted).max())
