"""Which variables of a model interact."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from maxent.data import frames
from maxent.data.labels import by_label, rows_by_label
from maxent.data.numbers import as_numbers
from maxent.errors import listing
from maxent.graphs.ising import Ising, SampledIsing
from maxent.graphs.loglinear import LogLinear
from maxent.plots import canvas
from maxent.plots.canvas import GUIDE, MAIN, OTHER
from maxent.typing import ByLabel, Values

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 60
_MOST_PLACED = 400


def graph(
    fitted: Ising | SampledIsing | LogLinear,
    *,
    positions: ByLabel[Values] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a model's graph. An Ising coupling's sign is a colour, and its size a width.

    Parameters
    ----------
    fitted : Ising, SampledIsing or LogLinear
    positions : dict, optional
        An (x, y) for each variable. It is required past 400 variables.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> spins = np.random.default_rng(0).integers(0, 2, (200, 4))
    >>> axes = me.plots.graph(me.ising(spins))
    """
    if not isinstance(fitted, Ising | SampledIsing | LogLinear):
        raise canvas.wrong_kind("graph", "a result of ising or loglinear", fitted)
    network = fitted.graph
    positions = _layout(network) if positions is None else _places(positions, list(network))
    ax = canvas.axes(ax)
    if not isinstance(fitted, LogLinear) and fitted.report.status != "boundary":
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


def _places(positions: Any, nodes: list[Any]) -> Mapping[Any, Any]:
    if frames.is_frame(positions):
        has_a_column_each = all(frames.has_column(positions, node) for node in nodes)
        if has_a_column_each:
            positions = {node: as_numbers(positions[node], "positions") for node in nodes}
        else:
            positions = rows_by_label(positions, nodes, "positions", "the variables", spare=True)
            if set(frames.column_names(positions)) == {"x", "y"}:
                positions = frames.select(positions, ["x", "y"])
            positions = as_numbers(positions, "positions")
    places = by_label(positions, nodes, "positions", "the variables", spare=True)
    if np.shape(places) != (len(nodes), 2):
        raise ValueError(f"positions needs an (x, y) for each of {listing(map(repr, nodes))}.")
    return dict(zip(nodes, places, strict=True))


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


def _couplings(ax: Axes, network: Any, positions: Mapping[Any, Any]) -> None:
    couplings = nx.get_edge_attributes(network, "coupling")
    largest = max(map(abs, couplings.values()), default=0) or 1
    handles = []
    names = []
    for colour, is_negative in (MAIN, False), (OTHER, True):
        if side := {edge: j for edge, j in couplings.items() if (j < 0) == is_negative}:
            widths = [0.2 + 4 * abs(j) / largest for j in side.values()]
            nx.draw_networkx_edges(network, positions, list(side), widths, colour, ax=ax)
            handles += ax.plot([], [], color=colour, linewidth=max(widths))
            names.append(f"{max(side.values(), key=abs):+.2g}")
    if handles:
        canvas.legend(ax, handles, names, "coupling")
