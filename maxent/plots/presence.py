"""How a species model responds to each variable."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from maxent.plots import canvas
from maxent.plots.canvas import GUIDE, MAIN

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from maxent.presence.estimator import PresenceMaxEnt

# The cloglog and logistic outputs are drawn on all of their range, with a little room.
_WHOLE_RANGE = -0.02, 1.02


def response(
    model: "PresenceMaxEnt",
    variable: Hashable,
    output: str = "cloglog",
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """A species model's prediction along one variable, with the others held at typical values.

    Values beyond the training range are shaded. A category gets a bar for each level, or for the
    40 highest.

    Parameters
    ----------
    model : fitted PresenceMaxEnt
    variable, output
        As in `PresenceMaxEnt.response`, which gives the numbers.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> cells = pd.DataFrame({"heat": np.linspace(0, 30, 301)})
    >>> model = me.PresenceMaxEnt("lq").fit(cells, cells.heat.between(18, 22))
    >>> axes = me.plots.response(model, "heat")
    """
    from maxent.presence.estimator import PresenceMaxEnt

    if not isinstance(model, PresenceMaxEnt):
        raise canvas.wrong_kind("response", "a fitted PresenceMaxEnt", model)
    curve = model.response(variable, output)
    name = canvas.label(curve.index.name)
    measure = f"suitability ({output})"
    limits = _WHOLE_RANGE if output in ("cloglog", "logistic") else None
    if curve.index.dtype == "category":
        ax = _bars(curve, ax)
        ax.set(xlabel=measure, ylabel=name, xlim=limits)
        return ax
    ax = canvas.axes(ax)
    ax.plot(curve.index, curve.to_numpy(), color=MAIN)
    low, high = model._surface.ranges[model._position(variable)]
    for beyond in (curve.index[0], low), (high, curve.index[-1]):
        ax.axvspan(*beyond, color=GUIDE, alpha=0.2, linewidth=0)
    ax.margins(x=0)
    ax.set(xlabel=name, ylabel=measure, ylim=limits)
    return ax


def _bars(curve: "pd.Series", ax: "Axes | None") -> "Axes":
    shown = curve.iloc[canvas.greatest(curve.to_numpy())]
    ax = canvas.axes(ax, len(shown))
    ax.barh(range(len(shown)), shown.to_numpy(), color=MAIN)
    canvas.name_rows(ax, [canvas.label(level) for level in shown.index])
    if len(shown) < len(curve):
        ax.set_title(f"The {len(shown)} highest of {len(curve):,} levels")
    return ax
