"""Pointwise intervals about the heights of a fitted distribution."""

import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from maxent.inference.summary import Summary
from maxent.linalg import Array
from maxent.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLE_WIDTH = 80
# Dark enough to show on a bar.
_INK = "0.15"


class Band(NamedTuple):
    """Intervals about the heights that a function gives for the fit."""

    summary: Summary
    heights: Callable[[Any], Array]

    @classmethod
    def of(cls, summary: Summary | None, heights: Callable[[Any], Array]) -> "Band | None":
        return None if summary is None else cls(summary, heights)

    def ends(self, ax: "Axes") -> Array | None:
        """The low and the high ends. Where there are none, the axes say why."""

        def logs(fitted: Any) -> Array:
            with np.errstate(divide="ignore"):
                return np.log(self.heights(fitted))

        found = self.summary.estimate(logs)
        if found["se"].isna().all():
            reason = textwrap.fill(f"No intervals. {found['note'].iloc[0]}", _TITLE_WIDTH)
            ax.set_title(canvas.literal(reason), fontsize="small")
            return None
        with np.errstate(over="ignore"):
            return np.exp(found[["low", "high"]].to_numpy().T)

    @property
    def name(self) -> str:
        return f"{100 * self.summary.level:g}% interval"

    def draw_bars(self, draw: Callable[..., Any], ax: "Axes", places: Array) -> None:
        if (ends := self.ends(ax)) is not None:
            draw(places, *ends, color=_INK, label=self.name)
