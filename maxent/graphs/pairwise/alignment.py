"""Read samples of categorical variables that share one set of states."""

from collections import Counter
from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from maxent.data import frames, labels
from maxent.data.columns import Categories, read_categories
from maxent.data.counts import counts_column
from maxent.data.levels import as_labels
from maxent.distributions.factored.variables import Variables
from maxent.distributions.points import Points
from maxent.graphs import inputs
from maxent.graphs.pairwise.space import require_room
from maxent.linalg import Array

# So many states are a plausible alphabet however few the rows are, as codons are.
_LARGEST_ALPHABET = 64
# In fewer rows, a site may have another state in each.
_DISTINCT_BY_CHANCE = 12


class Alignment(NamedTuple):
    names: list[Any]
    states: tuple[Any, ...]
    codes: Array
    """A (sites, rows) array of positions among the states."""
    weights: Array


def as_table(rows: Any) -> Array:
    """An array with a column for each site, from such an array, or from strings or lists."""
    table = as_labels(rows)
    if table.dtype.kind == "S":
        table = table.astype(str)
    if table.ndim != 1 or not len(table) or table.dtype.kind not in "UOT":
        return table
    sequences = [row.decode() if isinstance(row, bytes) else row for row in table.tolist()]
    # Lines that are read from a file keep their endings, which are no site.
    sequences = [row.rstrip("\r\n") if isinstance(row, str) else row for row in sequences]
    for number, row in enumerate(sequences):
        if not isinstance(row, Sized):
            raise ValueError(
                f"Row {number} is {row!r}, and not a sequence with a state for each site."
            )
    usual = Counter(map(len, sequences)).most_common(1)[0][0]
    for number, row in enumerate(sequences):
        if len(row) != usual:
            raise ValueError(
                f"The sequences are ragged: row {number} has length {len(row)}, and most have "
                f"{usual}. Align them, with a state such as '-' for the gaps."
            )
    return as_labels([state for row in sequences for state in row]).reshape(len(sequences), usual)


def as_queries(x: Any, variables: Variables) -> Any:
    """Points as `logpmf` takes them, which may be strings if the states are letters."""
    if not all(isinstance(state, str) and len(state) == 1 for state in variables.levels[0]):
        return x
    x = x.decode() if isinstance(x, bytes) else x
    if isinstance(x, str):
        return list(x.rstrip("\r\n"))
    x = labels.stacked(x)
    if frames.is_frame(x) or not (isinstance(x, list | tuple) or np.ndim(x) == 1):
        return x
    is_spelt = len(x) > 0 and all(isinstance(row, str | bytes) and len(row) > 1 for row in x)
    return as_table(x) if is_spelt else x


def _is_by_sequence(weights: Any, samples: Any) -> bool:
    """Whether each row's weight is labelled by its own text, as `value_counts` labels it."""
    index = frames.index_of(weights)
    if index is None or len(index) != len(samples):
        return False
    rows = as_labels(samples)
    return rows.ndim == 1 and bool(index.isin([row for row in rows if isinstance(row, str)]).any())


def _refuse_identifiers(sites: list[Categories], names: list[Any]) -> None:
    """A name, a row number or a whole sequence is one row's own, and few other columns have it."""
    holders = Counter(state for site in sites for state in site.levels)
    for site, name in zip(sites, names, strict=True):
        rows = len(site.codes)
        alone = sum(holders[state] == 1 for state in site.levels)
        if rows >= _DISTINCT_BY_CHANCE and 2 * alone > rows == len(np.unique(site.codes)):
            raise ValueError(
                f"Column {name!r} has another value in every row, so it seems to be no site. Drop "
                "identifiers. If one column holds whole sequences, pass that column alone."
            )


def read_alignment(samples: Any, graph: Any, weights: Any) -> Alignment:
    """Rows of no weight are left out, with any state that only they have."""
    if sparse.issparse(samples):
        raise TypeError("samples must be dense, not sparse. Use .toarray().")
    if isinstance(samples, str | bytes | dict) or not hasattr(samples, "__len__"):
        raise TypeError(
            "samples must be an array, a frame or a list of sequences, not "
            f"{type(samples).__name__}."
        )
    if frames.is_frame(samples := labels.as_table(samples, what="samples")):
        names = inputs.frame_variables(samples, weights)
        if weights is None and (counted := counts_column(samples)) is not None:
            raise ValueError(
                f"The rows are distinct, and {counted!r} seems to hold the count of each. Pass "
                f"weights={counted!r} or, if it is a site, rename it."
            )
        shares = Points(samples).weights(weights, "weights")
        columns = [samples[name] for name in names]
    else:
        table = as_table(samples)
        names = inputs.array_variables(table.shape, graph)
        is_labelled = frames.index_of(samples) is not None or _is_by_sequence(weights, samples)
        shares = Points(samples if is_labelled else table).weights(weights, "weights")
        columns = list(table.T)
    if len(names) < 2:
        raise ValueError(
            "A Potts model needs two or more variables. If one column holds whole sequences, pass "
            "that column alone."
        )
    is_kept = shares > 0
    read = [read_categories(column, name) for column, name in zip(columns, names, strict=True)]
    if frames.is_frame(samples):
        _refuse_identifiers(read, names)
    seen = {own.levels[code]: None for own in read for code in np.unique(own.codes[is_kept])}
    require_room(len(names), len(seen))
    if len(seen) > max(int(is_kept.sum()), _LARGEST_ALPHABET):
        widest = names[int(np.argmax([len(own.levels) for own in read]))]
        raise ValueError(
            f"The samples have {len(seen):,} states in only {is_kept.sum():,} rows, and column "
            f"{widest!r} has the most. Bin measurements into a few states, and drop identifiers."
        )
    states = read_categories(as_labels(list(seen)), "samples").levels
    position = {state: code for code, state in enumerate(states)}
    codes = np.empty((len(names), is_kept.sum()), np.uint16)
    for site, own in enumerate(read):
        codes[site] = np.array([position.get(level, 0) for level in own.levels])[own.codes[is_kept]]
    return Alignment(names, states, codes, shares[is_kept])
