"""A classifier's probabilities: against one variable, and against what was observed."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data import frames
from maxent.data.labels import by_label, is_labelled
from maxent.data.levels import encode, plain
from maxent.errors import listing
from maxent.inference.summary import Summary
from maxent.inference.wald import quantile
from maxent.linalg import Array, as_dense, gather
from maxent.plots import canvas
from maxent.plots.canvas import GUIDE
from maxent.typing import ByLabel, ByRow, Classifier, Data

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from maxent.classifiers.linear_model import LinearModel

_GRID_POINTS = 200
# Colours repeat after this many classes.
_MOST_CLASSES = 10
_BAND_OPACITY = 0.2
_LEVEL = 0.95


def effect(
    fitted: LinearModel | Summary,
    variable: Hashable,
    at: ByLabel[object] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the probability against one variable, with its pointwise interval.

    The other variables are held at their medians or commonest levels in the training rows, and
    any offset at 0. A categorical variable gets a point for each level, up to the 40 commonest.

    Parameters
    ----------
    fitted : model or Summary
        A logit or a probit. Pass `model.summary(...)` to choose the kind of standard error or the
        level, and after a weighted fit.
    variable : column name
        After a fit to an array, a position or a term such as "x0".
    at : dict, optional
        Values at which to hold some of the other variables.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> effect(logit("ill ~ bs(age, df=4) + town", people), "age")  # doctest: +SKIP
    """
    import pandas as pd

    summary = _linear_summary(fitted)
    analysis: Any = summary._analysis
    model = analysis.model
    columns, weights = _training_columns(analysis.training, model)
    variable = _known(variable, columns)
    levels = getattr(model._encoder, "levels", {})
    others = [name for name in columns if name != variable]
    held = {
        name: _typical(columns[name], weights, levels.get(name)) if value is None else value
        for name, value in zip(others, _given(at, others), strict=True)
    }
    grid, is_categorical = _grid(columns[variable], weights, levels.get(variable))
    new = pd.DataFrame({name: held.get(name, grid) for name in columns}, range(len(grid)))
    offset = _no_offset(model, len(new))
    found = summary.predict(new.to_numpy() if model._encoder is None else new, offset=offset)

    classes = _shown_classes(analysis.training.labels, analysis.training.compared)
    ax = canvas.axes(ax, len(grid) * max(1, len(classes) / 2) + 2 if is_categorical else None)
    curves = found[["probability", "low", "high"]].to_numpy().reshape(len(grid), len(classes), 3).T
    draw = _draw_levels if is_categorical else _draw_curves
    handles = draw(ax, grid, *curves)
    name = "probability" if len(classes) > 1 else f"probability of {canvas.label(classes[0])}"
    has_interval = np.isfinite(curves[1]).any()
    name += f" ({100 * summary.level:g}% interval)" if has_interval else " (no valid interval)"
    names = [canvas.label(variable), name]
    ax.set(xlabel=names[is_categorical], ylabel=names[not is_categorical])
    ax.set_title(_held_title(held), fontsize="medium")
    if len(classes) > 1:
        canvas.legend(ax, handles, classes, "class")
    return ax


def _linear_summary(fitted: Any) -> Summary:
    from maxent.classifiers.linear_model import LinearModel

    model = getattr(fitted._analysis, "model", None) if isinstance(fitted, Summary) else fitted
    if not isinstance(model, LinearModel):
        raise canvas.wrong_kind("effect", "a logit, a probit or the summary of one", model)
    return fitted if isinstance(fitted, Summary) else model.summary()


def _no_offset(model: Any, rows: int) -> Array | None:
    if not model._needs_offset:
        return None
    classes = len(model.classes_)
    return np.zeros(rows if classes == 2 else (rows, classes))


def _shown_classes(labels: list[Any], events: list[Any]) -> list[Any]:
    if len(labels) > _MOST_CLASSES:
        raise ValueError(f"At most {_MOST_CLASSES} classes can be drawn, not {len(labels):,}.")
    return events if len(labels) == 2 else labels


def _training_columns(training: Any, model: Any) -> tuple[dict[Hashable, pd.Series], Array]:
    """Each variable in the training rows, and the weight of those rows."""
    import pandas as pd

    from maxent.data.formulas.inputs import as_series

    training.require_in_memory("plots.effect")
    _, rows, sample = training.data
    index = np.arange(len(rows.weights)) if rows.index is None else rows.index
    weights = np.bincount(index, rows.weights, sample.matrix.shape[0])
    if model._encoder is None:
        values = as_dense(gather(sample.matrix).stored())
        return dict(zip(model.terms_, map(pd.Series, values.T), strict=True)), weights
    columns = frames.columns(sample.frame, model._encoder.levels)
    return {name: as_series(column) for name, column in columns.items()}, weights


def _known(name: Hashable, columns: Mapping[Hashable, Any]) -> Hashable:
    if name in columns:
        return name
    if isinstance(name, Integral) and f"x{name}" in columns:
        return f"x{name}"
    raise ValueError(f"{name!r} is not a variable of this model, which has {listing(columns)}.")


def _given(at: Any, names: list[Hashable]) -> list[Any]:
    if at is not None and not is_labelled(at):
        raise TypeError(f"at must be a dict of values by variable, not {type(at).__name__}.")
    values = by_label({} if at is None else at, names, "at", "the other variables", default=None)
    for name, value in zip(names, values, strict=True):
        if np.ndim(value):
            raise ValueError(
                f"at must hold {name!r} at one value, not {value!r:.80}. For several, draw once "
                "for each."
            )
    return values


def _is_measured(column: pd.Series, levels: Any) -> bool:
    return levels is None and column.dtype.kind in "iufmM" and column.nunique() > 2


def _totals(column: pd.Series, weights: Array) -> pd.Series:
    """The weight of each value that has any, in the values' order."""
    import pandas as pd

    totals = pd.Series(weights).groupby(column.reset_index(drop=True), observed=True).sum()
    return totals[totals > 0]


def _typical(column: pd.Series, weights: Array, levels: Any) -> Any:
    totals = _totals(column, weights)
    if not _is_measured(column, levels):
        return totals.idxmax()
    return totals.index[np.searchsorted(totals.cumsum(), totals.sum() / 2)]


def _grid(column: pd.Series, weights: Array, levels: Any) -> tuple[Any, bool]:
    """The values to draw, and whether they are levels."""
    totals = _totals(column, weights)
    values = totals.index
    if not _is_measured(column, levels):
        return values[canvas.greatest(totals.to_numpy())], True
    if column.dtype.kind == "f":
        return np.linspace(values[0], values[-1], _GRID_POINTS), False
    # Code in a formula may have a meaning only for whole numbers, or for dates.
    return values[np.unique(np.linspace(0, len(values) - 1, _GRID_POINTS).astype(int))], False


def _draw_curves(ax: Axes, grid: Any, middle: Array, low: Array, high: Array) -> list[Any]:
    handles = []
    for j, curve in enumerate(middle):
        ax.fill_between(grid, low[j], high[j], color=f"C{j}", alpha=_BAND_OPACITY, linewidth=0)
        handles += ax.plot(grid, curve, color=f"C{j}")
    ax.margins(x=0)
    ax.set_ylim(bottom=0, top=min(ax.get_ylim()[1], 1))
    return handles


def _draw_levels(ax: Axes, grid: Any, middle: Array, low: Array, high: Array) -> list[Any]:
    handles = canvas.point_ranges(ax, middle, low, high)
    canvas.name_rows(ax, [canvas.label(level) for level in grid])
    ax.set_xlim(left=0, right=min(ax.get_xlim()[1], 1))
    return handles


def _held_title(held: Mapping[Hashable, Any]) -> str:
    def spelled(value: Any) -> str:
        return f"{value:,.6g}" if isinstance(value, float | np.floating) else canvas.label(value)

    pairs = [f"{canvas.label(name)} = {spelled(value)}" for name, value in held.items()]
    return f"At {listing(pairs, 4)}" if pairs else ""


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
    predicted = np.asarray(model.predict_proba(X, **options))
    if predicted.ndim == 1:
        predicted = np.column_stack([1 - predicted, predicted])
    labels = [plain(label) for label in model.classes_]
    chosen, weights = _observed(X, y, sample_weight, labels, len(predicted))
    classes = _shown_classes(labels, labels[1:])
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
    X: Any, y: Any, sample_weight: Any, labels: list[Any], count: int
) -> tuple[Array, Array]:
    """Each row's place among the labels, and its weight."""
    from maxent.classifiers.inputs import read_weights, shared_index
    from maxent.classifiers.labels import one_per_row
    from maxent.data.sources import by_name

    y = by_name(X, y, "y")
    sample_weight = by_name(X, sample_weight, "sample_weight")
    index = shared_index(X, y=y, sample_weight=sample_weight)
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
