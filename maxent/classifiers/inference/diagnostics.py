"""Residuals and influence of the training rows of two classes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_expit, log_ndtr, xlogy

from maxent.classifiers.inference.sandwich import two_class_dual
from maxent.classifiers.inference.training import Training
from maxent.classifiers.samples import Sample
from maxent.core.block import Block
from maxent.core.inference import NO_ROOM, leverages
from maxent.linalg import Array

if TYPE_CHECKING:
    import pandas as pd


def row_index(sample: Sample) -> Any:
    """The labels of the rows that were kept or, failing labels, their positions."""
    import pandas as pd

    if sample.index is not None:
        return sample.index
    kept = sample.kept
    return pd.RangeIndex(sample.matrix.shape[0]) if kept is None else pd.Index(np.flatnonzero(kept))


def diagnose(training: Training, has_errors: bool) -> "pd.DataFrame":
    import pandas as pd

    training.require_in_memory("diagnostics")
    _, rows, sample = training.data
    likelihood = training.likelihood()
    dual = two_class_dual(training, likelihood, "diagnostics")
    index = np.arange(len(rows.weights)) if rows.index is None else rows.index
    used, first, codes = np.unique(index, return_index=True, return_inverse=True)
    scores = dual.block.end_to_end(Block.scores, likelihood.beta)[first]
    log_link = log_expit if dual.cumulant.is_exponential else log_ndtr
    logs = log_link(np.array([-scores, scores]))
    counts = np.array([np.bincount(codes, rows.weights * (rows.chosen == k)) for k in (0, 1)])
    trials = counts.sum(axis=0)

    # The odds' root, and not a difference of probabilities, keeps the digits in the tails.
    root_odds = np.exp((logs[1] - logs[0]) / 2)
    pearson = (_times(counts[1], 1 / root_odds) - _times(counts[0], root_odds)) / np.sqrt(trials)
    if training.compared == training.labels[:1]:
        pearson = -pearson
    lost = (xlogy(counts, counts / trials) - counts * logs).sum(axis=0)
    deviance = np.sign(pearson) * np.sqrt(2 * np.maximum(lost, 0))

    leverage = np.full(len(used), np.nan)
    rank = 1
    if has_errors:
        axes = training.inverse_information.axes
        rank = axes.shape[1]
        by_cell = dual.block.end_to_end(leverages, dual.cumulant, likelihood.beta, axes)
        leverage = np.bincount(codes, by_cell)
    room = np.where(leverage < 1 - NO_ROOM, 1 - leverage, np.nan)
    cooks = (pearson / room) ** 2 * leverage / rank
    columns = {"pearson": pearson, "deviance": deviance, "leverage": leverage, "cooks": cooks}
    return pd.DataFrame(columns, row_index(sample)[used])


def _times(counts: Array, factors: Array) -> Array:
    """A count of 0 stays 0, however large its factor."""
    return np.where(counts > 0, counts * factors, 0)
