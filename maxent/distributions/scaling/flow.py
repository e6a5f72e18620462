"""Which cells of a matrix can be positive, given its zeros and the sums of its rows and columns.

A table is a flow from the rows to the columns. If the greatest flow falls short, a cut names the
conflict. If not, a cell can be positive just when it lies on a cycle that adds to cells and takes
from positive ones in turn. The flow runs on a sample of the cells, which grows across each cut.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, maximum_flow

from maxent.distributions.scaling.margins import blocks
from maxent.history import record
from maxent.linalg import EPS, Array

# Shares that add up to 1 can be off by this much in all, so a smaller flow counts as none.
_ROUNDING = 64 * EPS
# SciPy's flows are 32-bit integers, and an edge's capacity is added to that of its reverse.
_UNITS = 2**29
# The first sample has about this many cells of each row and of each column.
_FIRST_SAMPLE = 8


class Shortfall(NamedTuple):
    """Lines of one side whose sums exceed those of all the lines that they have cells in."""

    side: int
    """0 if they are rows, and 1 if columns."""
    lines: Array
    reached: Array


class Levels(NamedTuple):
    """A cell vanishes just when its row's level is below its column's."""

    rows: Array
    columns: Array


def has_few_zeros(support: Array, rows: Array, columns: Array) -> bool:
    """Whether no block of zeros can have rows and columns whose shares add up to 1.

    Only such a block forces anything. Its columns are among the zeros of any one of its rows.
    """
    in_rows = np.empty(len(rows))
    in_columns = np.zeros(len(columns))
    for cut in blocks(support):
        zeros = (~support[cut]).astype(float)
        in_rows[cut] = zeros @ columns
        in_columns += rows[cut] @ zeros
    return bool(in_rows.max() + in_columns.max() < 1 - _ROUNDING * max(support.shape))


def _sample(support: Array, count: int, rng: np.random.Generator) -> Any:
    by_row = count / np.maximum(support.sum(axis=1, keepdims=True), 1)
    by_column = count / np.maximum(support.sum(axis=0), 1)
    parts = []
    for cut in blocks(support):
        draws = rng.random(support[cut].shape)
        is_drawn = (draws < by_row[cut]) | (draws < by_column)
        parts.append(sparse.csr_array(support[cut] & is_drawn))
    return sparse.vstack(parts, "csr")


def _greedy(support: Array, rows: Array, columns: Array) -> Any:
    """A first flow, from the lines with the fewest cells. If their cells nest, it is greatest."""
    order = np.argsort(support.sum(axis=0), kind="stable")
    room = columns[order]
    entries = []
    for row in np.argsort(support.sum(axis=1), kind="stable"):
        unfilled = np.flatnonzero(support[row, order] & (room > 0))
        unfilled = unfilled[: np.searchsorted(np.cumsum(room[unfilled]), rows[row]) + 1]
        amounts = room[unfilled]
        amounts[-1:] = np.clip(rows[row] - amounts[:-1].sum(), 0, amounts[-1:])
        room[unfilled] -= amounts
        entries.append((amounts, np.full(len(amounts), row), order[unfilled]))
    amounts, senders, receivers = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((amounts, (senders, receivers)), support.shape)


def _unmet(flow: Any, rows: Array, columns: Array) -> tuple[Array, Array]:
    return np.maximum(rows - flow.sum(axis=1), 0), np.maximum(columns - flow.sum(axis=0), 0)


def _augment(cells: Any, flow: Any, supply: Array, demand: Array) -> tuple[Any, Array]:
    """More flow, to 29 bits of what is left, and the lines that the rest of the supply reaches."""
    n, m = cells.shape
    unit = supply.sum() / _UNITS

    def whole(amounts: Array) -> Array:
        return np.clip(amounts / unit, 0, _UNITS).astype(np.int32)

    backward = flow.T.tocsr()
    backward.data = whole(backward.data)
    layout = [
        [None, cells.astype(np.int32) * _UNITS, sparse.csr_array((n, 1), dtype=np.int32), None],
        [backward, None, None, sparse.csr_array(whole(demand)[:, None])],
        [sparse.csr_array(whole(supply)[None]), None, None, None],
        [sparse.csr_array((1, n), dtype=np.int32), None, None, None],
    ]
    capacity = sparse.block_array(layout, format="csr", dtype=np.int32)
    source = n + m
    added = maximum_flow(capacity, source, source + 1).flow
    is_reached = np.zeros(n + m + 2, bool)
    is_reached[breadth_first_order(capacity - added > 0, source, return_predecessors=False)] = True
    return flow + added[:n, n:source] * unit, is_reached[:source]


def find_levels(support: Array, rows: Array, columns: Array) -> Levels | Shortfall:
    """The shares are all positive, and each line has a cell in the support."""
    record("maximum flow")
    rng = np.random.default_rng(0)
    count = _FIRST_SAMPLE
    is_tall = len(rows) > len(columns)
    flow = _greedy(support.T, columns, rows).T if is_tall else _greedy(support, rows, columns)
    cells = _sample(support, count, rng) + (flow > 0)
    supply, demand = _unmet(flow, rows, columns)
    while min(left := supply.sum(), demand.sum()) > _ROUNDING:
        flow, is_reached = _augment(cells, flow, supply, demand)
        supply, demand = _unmet(flow, rows, columns)
        if supply.sum() < left / 2 or min(supply.sum(), demand.sum()) <= _ROUNDING:
            continue
        senders = is_reached[: len(rows)]
        beyond = ~is_reached[len(rows) :]
        crossing = support & senders[:, None] & beyond
        if not crossing.any():
            return _shortfall(support, rows, columns, senders, beyond)
        count *= 2
        cells = cells + _sample(crossing, count, rng)
    return _levels(support, cells, (flow > 2 * _ROUNDING).tocsr())


def _shortfall(
    support: Array, rows: Array, columns: Array, senders: Array, beyond: Array
) -> Shortfall:
    """Either side of a cut shows the conflict. This is the one that takes fewer names."""
    found = [
        Shortfall(0, *_pruned(support, rows, columns, senders)),
        Shortfall(1, *_pruned(support.T, columns, rows, beyond)),
    ]
    return min(found, key=lambda side: len(side.lines) + len(side.reached))


def _pruned(support: Array, own: Array, other: Array, chosen: Array) -> tuple[Array, Array]:
    """Leave out each line without which the rest still ask too much, the smallest first."""
    chosen = chosen.copy()
    cover = support[chosen].sum(axis=0)
    excess = own[chosen].sum() - other[cover > 0].sum()
    # An excess that is a mere remainder would not show in the totals of a message.
    least = min(excess, EPS**0.5) / 2
    is_shrinking = True
    while is_shrinking:
        is_shrinking = False
        for line in np.flatnonzero(chosen)[np.argsort(own[chosen])]:
            without = excess - own[line] + other[support[line] & (cover == 1)].sum()
            if without > least:
                is_shrinking = True
                excess = without
                chosen[line] = False
                cover -= support[line]
    return np.flatnonzero(chosen), np.flatnonzero(cover)


def _levels(support: Array, cells: Any, carrying: Any) -> Levels:
    """Order the strong components, so that each cell leads to its own or to a higher one."""
    senders = np.flatnonzero(carrying.sum(axis=1))
    receivers = np.flatnonzero(carrying.sum(axis=0))
    if (len(senders), len(receivers)) != support.shape:
        # The flow cannot judge a line whose share is mere rounding, so that keeps all its cells.
        judged = _levels(*(part[senders][:, receivers] for part in (support, cells, carrying)))
        rows = np.full(len(support), judged.rows.max())
        columns = np.zeros(support.shape[1])
        rows[senders] = judged.rows
        columns[receivers] = judged.columns
        return Levels(rows, columns)
    n = len(support)
    moves = sparse.block_array([[None, cells], [carrying.T, None]], format="csr")
    count, parts = connected_components(moves, connection="strong")
    levels = _heights(_contracted(support, parts[:n], parts[n:], count))[parts].astype(float)
    return Levels(levels[:n], levels[n:])


def _contracted(edges: Array, tails: Array, heads: Array, count: int) -> Array:
    """Which parts have an edge to which, given the part of each row and of each column."""
    links = np.zeros((count, count), bool)
    for part in np.unique(tails):
        links[part, heads[edges[tails == part].any(axis=0)]] = True
    return links


def _heights(links: Array) -> Array:
    """For each node of a graph, the length of the longest chain of components that leads to it."""
    count, parts = connected_components(sparse.csr_array(links), connection="strong")
    between = _contracted(links, parts, parts, count)
    np.fill_diagonal(between, False)
    waiting = between.sum(axis=0)
    heights = np.full(count, -1)
    height = 0
    while (is_ready := (waiting == 0) & (heights < 0)).any():
        heights[is_ready] = height
        waiting -= between[is_ready].sum(axis=0)
        height += 1
    return heights[parts]
