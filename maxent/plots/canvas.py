"""Axes, labels and legends, alike in every plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.linalg import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 40
MAIN = "C0"
OTHER = "C1"
GUIDE = "0.6"
_LONGEST_LABEL = 40
# The share of a row over which the classes' points are spread.
_DODGE = 0.7
# The marker changes each time that the colours repeat.
_COLOURS = 10
_MARKERS = "osD^v"


def axes(ax: "Axes | None", rows: float | None = None) -> "Axes":
    """The given axes, or new ones that are tall enough for this many labelled rows."""
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise ImportError("maxent.plots needs matplotlib: pip install matplotlib") from error
    if ax is None:
        from matplotlib import pyplot

        height = 4 if rows is None else 1.5 + 0.22 * max(rows, 4)
        return pyplot.subplots(figsize=(7, height), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def literal(text: str) -> str:
    """Escape dollar signs, between which matplotlib would read a formula."""
    return text.replace("$", r"\$")


def label(name: Any) -> str:
    """A user's name on one short line."""
    text = " ".join((", ".join(map(str, name)) if isinstance(name, tuple) else str(name)).split())
    if len(text) > _LONGEST_LABEL:
        # Terms that share a long column name differ at the end.
        half = _LONGEST_LABEL // 2
        text = f"{text[: half - 1]}…{text[-half:]}"
    return literal(text)


def greatest(sizes: Array, most: int = MOST_ROWS) -> Array:
    """The positions of the `most` greatest sizes, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def name_rows(ax: "Axes", labels: Sequence[str]) -> None:
    """Label the rows at 0, 1, 2 and so on, from the top."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def shown_classes(labels: list[Any], events: list[Any]) -> list[Any]:
    """The classes to draw, each in a colour of its own. Of two, that is the event alone."""
    if len(labels) > _COLOURS:
        raise ValueError(f"At most {_COLOURS} classes can be drawn, not {len(labels):,}.")
    return events if len(labels) == 2 else labels


def point_ranges(ax: "Axes", middle: Array, low: Array, high: Array) -> list[Any]:
    """Draw (classes, rows) points with their intervals, hollow where there is none."""
    handles = []
    for j, points in enumerate(middle):
        rows = np.arange(len(points)) + _DODGE * ((j + 0.5) / len(middle) - 0.5)
        is_valid = np.isfinite(low[j])
        marker = _MARKERS[j // _COLOURS % len(_MARKERS)]
        style: dict[str, Any] = {"color": f"C{j}", "marker": marker, "ls": ""}
        ax.hlines(rows[is_valid], low[j, is_valid], high[j, is_valid], color=f"C{j}")
        handles += ax.plot(points[is_valid], rows[is_valid], **style)
        ax.plot(points[~is_valid], rows[~is_valid], markerfacecolor="none", **style)
    return handles


def legend(ax: "Axes", handles: Sequence[Any], names: Sequence[Any], title: str = "") -> None:
    """Name these artists beside the axes."""
    # Names are set afterwards, since matplotlib skips one that starts with an underscore.
    box = ax.legend(
        handles, [" "] * len(names), title=title, loc="upper left", bbox_to_anchor=(1, 1)
    )
    box.set_frame_on(False)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(label(name))


def wrong_kind(function: str, wanted: str, given: Any) -> TypeError:
    return TypeError(f"plots.{function} takes {wanted}, not {type(given).__name__}.")
