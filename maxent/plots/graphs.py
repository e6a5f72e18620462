"""Which variables of a model interact."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from maxent.errors import listing
from maxent.graphs.ising import Ising
from maxent.graphs.loglinear import LogLinear
from maxent.plots import canvas
from maxent.plots.canvas import GUIDE, MAIN, OTHER

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED, _MOST_PLACED = 60, 400


def graph(
    fitted: Any, *, positions: Mapping[Any, Any] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw a model's graph. An Ising coupling's sign is a colour, and its size a width.

    Parameters
    ----------
    fitted : Ising or LogLinear
    positions : dict, optional
        An (x, y) for each variable. It is required past 400 variables.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    if not isinstance(fitted, Ising | LogLinear):
        raise canvas.wrong_kind("graph", "a result of ising or loglinear", fitted)
    network = fitted.graph
    positions = _layout(network) if positions is None else positions
    if missing := [node for node in network if node not in positions]:
        raise ValueError(f"positions has no place for {listing(map(repr, missing))}.")
    ax = canvas.axes(ax)
    if isinstance(fitted, Ising) and fitted.report.status == "interior":
        _couplings(ax, network, positions)
    else:
        nx.draw_networkx_edges(network, positions, edge_color=GUIDE, width=1.5, ax=ax)
        if isinstance(fitted, Ising):
            ax.set_title("Some parameters are infinite, so couplings are not shown")
    nx.draw_networkx_nodes(network, positions, node_size=6, node_color="0.2", ax=ax)
    if len(network) <= _MOST_NAMED:
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": GUIDE}
        names = {node: canvas.label(node) for node in network}
        nx.draw_networkx_labels(
            network, positions, names, font_size=9, bbox=box, clip_on=False, ax=ax
        )
    ax.margins(0.08)
    ax.autoscale_view()
    ax.set_axis_off()
    return ax


def _layout(network: Any) -> Mapping[Any, Any]:
    if len(network) > _MOST_PLACED:
        raise ValueError(
            f"Laying out {len(network):,} variables would be slow and hard to read. Past "
            f"{_MOST_PLACED}, pass positions=."
        )
    circle = nx.circular_layout(network)
    if len(network) < 3 or nx.density(network) > 0.5:
        return circle
    # Parts that are not linked are held a little further apart than any linked pair.
    distances = nx.floyd_warshall_numpy(network)
    distances = np.minimum(distances, distances[np.isfinite(distances)].max() + 1)
    # networkx's own layout by distances takes a minute on a long chain.
    from sklearn.manifold import smacof

    start = np.array(list(circle.values()))
    places = smacof(distances, init=start, n_init=1, max_iter=200, eps=1e-7)[0]
    return dict(zip(network, places, strict=True))


def _couplings(ax: "Axes", network: Any, positions: Mapping[Any, Any]) -> None:
    couplings = nx.get_edge_attributes(network, "coupling")
    largest, handles, names = max(map(abs, couplings.values()), default=0) or 1, [], []
    for colour, is_negative in (MAIN, False), (OTHER, True):
        if side := {edge: j for edge, j in couplings.items() if (j < 0) == is_negative}:
            widths = [0.2 + 4 * abs(j) / largest for j in side.values()]
            nx.draw_networkx_edges(network, positions, list(side), widths, colour, ax=ax)
            handles += ax.plot([], [], color=colour, linewidth=max(widths))
            names.append(f"{max(side.values(), key=abs):+.2g}")
    if handles:
        canvas.legend(ax, handles, names, "coupling")
