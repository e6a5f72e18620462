"""A classifier's probabilities against one variable."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data import frames
from maxent.data.labels import by_label, is_labelled
from maxent.errors import listing
from maxent.inference.summary import Summary
from maxent.linalg import Array, as_dense, gather
from maxent.plots import canvas
from maxent.typing import ByLabel

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from maxent.classifiers.linear_model import LinearModel

_GRID_POINTS = 200
_BAND_OPACITY = 0.2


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

    classes = canvas.shown_classes(analysis.training.labels, analysis.training.compared)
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
