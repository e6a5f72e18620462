"""The reliability diagram: a classifier's probabilities against what was observed."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data import frames
from maxent.data.levels import encode, plain
from maxent.errors import listing
from maxent.inference.wald import quantile
from maxent.linalg import Array
from maxent.plots import canvas
from maxent.plots.canvas import GUIDE
from maxent.typing import ByRow, Classifier, Data

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVEL = 0.95


def calibration(
    model: Classifier,
    X: Data,
    y: ByRow,
    *,
    bins: int = 10,
    sample_weight: ByRow | None = None,
    ax: Axes | None = None,
    **options: ByRow | None,
) -> Axes:
    """Draw how often each class occurs against its predicted probability.

    The rows are sorted by that probability, and cut into bins of about equal weight. Each bin has
    Wilson's 95% interval, at the effective size of its weights. Rows that were held out of the fit
    give the honest picture.

    Parameters
    ----------
    model : fitted classifier
        Any with `predict_proba` and `classes_`. Of two classes, the second is drawn.
    X : array, sparse matrix or frame
    y : labels, or column name
    bins : int
    sample_weight : array or column name, optional
    ax : matplotlib Axes, optional
    **options
        The `offset` or `group` that `predict_proba` needs.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> axes = me.plots.calibration(me.LogisticRegression().fit(X, y), X, y, bins=2)

    References
    ----------
    Wilson (1927). Probable inference, the law of succession, and statistical inference. Journal of
    the American Statistical Association 22.
    """
    if not hasattr(model, "predict_proba"):
        raise canvas.wrong_kind("calibration", "a fitted classifier", model)
    if not (isinstance(bins, Integral) and bins >= 1):
        raise ValueError(f"bins must be a positive integer, not {bins!r}.")
    if frames.is_dask(X):
        raise TypeError(
            "calibration needs rows in memory, since Dask may have moved them. Pass the result of "
            ".compute(), with y as a column of it."
        )
    predicted = np.asarray(model.predict_proba(X, **options))
    if predicted.ndim == 1:
        predicted = np.column_stack([1 - predicted, predicted])
    labels = [plain(label) for label in model.classes_]
    chosen, weights = _observed(X, y, sample_weight, labels, len(predicted), **options)
    classes = canvas.shown_classes(labels, labels[1:])
    ax = canvas.axes(ax)
    ax.axline((0, 0), slope=1, color=GUIDE, linewidth=1, linestyle="--")
    handles = []
    for j, label in enumerate(classes):
        k = labels.index(label)
        means, shares, low, high = _binned(predicted[:, k], chosen == k, weights, int(bins))
        ax.vlines(means, low, high, color=f"C{j}", linewidth=1)
        handles += ax.plot(means, shares, color=f"C{j}", marker="o")
    top = min(max(ax.get_xlim()[1], ax.get_ylim()[1]), 1.02)
    of = "" if len(classes) > 1 else f" of {canvas.label(classes[0])}"
    ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top), xlabel=f"predicted probability{of}")
    ax.set_ylabel(f"observed share ({100 * _LEVEL:g}% interval)")
    if len(classes) > 1:
        canvas.legend(ax, handles, classes, "class")
    return ax


def _observed(
    X: Any, y: Any, sample_weight: Any, labels: list[Any], count: int, **beside: Any
) -> tuple[Array, Array]:
    """Each row's place among the labels, and its weight."""
    from maxent.classifiers.inputs import read_weights, shared_index
    from maxent.classifiers.labels import one_per_row
    from maxent.data.sources import by_name

    y = by_name(X, y, "y")
    sample_weight = by_name(X, sample_weight, "sample_weight")
    index = shared_index(X, y=y, sample_weight=sample_weight, **beside)
    codes, seen = encode(one_per_row(y, count), "y")
    if stray := [plain(label) for label in seen if plain(label) not in labels]:
        raise ValueError(f"y holds {stray[0]!r}, but the classes are {listing(map(repr, labels))}.")
    places = np.array([labels.index(plain(label)) for label in seen])
    given = 1 if sample_weight is None else sample_weight
    return places[codes], read_weights(given, count, "sample_weight", index)


def _binned(predicted: Array, occurred: Array, weights: Array, bins: int) -> Array:
    """Each bin's mean prediction, its observed share, and the ends of that share's interval."""
    levels = np.arange(1, bins) / bins
    edges = np.quantile(predicted, levels, weights=weights, method="inverted_cdf")
    # Equal predictions stay in one bin, whatever the order of the rows.
    codes = np.searchsorted(edges, predicted)
    parts = np.ones(len(codes)), weights, predicted, occurred
    sums = np.array([np.bincount(codes, weights * part) for part in parts])
    mass, squares, expected, found = sums[:, sums[0] > 0]
    shares = found / mass
    pull = quantile(_LEVEL) ** 2 * squares / mass**2
    centre = (shares + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * shares * (1 - shares) + pull**2 / 4) / (1 + pull)
    return np.array([expected / mass, shares, centre - reach, centre + reach])
