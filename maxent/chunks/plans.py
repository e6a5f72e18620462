"""What the plan of a Dask frame shows of whose rows it has, and in which order."""

from functools import cache
from typing import Any

from maxent.chunks.tasks import repeatable, shuffling_tasks
from maxent.data.frames import is_dask

# A step that orders each partition on its own shows in the first or last few rows.
_ROWS_COMPARED = 1000


def naming_advice(what: str) -> str:
    what = what.replace("The ", "the ", 1)
    return f"Keep {what} in a column of the frame from the start, and pass that column's name."


def is_own(values: Any, frame: Any) -> bool:
    """Whether Dask knows that these values were made from the frame's own partitions.

    It then plans to assign them as it would a constant, and not as it would a stranger's column.
    """
    import dask.dataframe as dd

    def plan(column: Any) -> type:
        return type(frame.assign(probe=column).expr)

    stranger = dd.from_dict({"stranger": [0]}, npartitions=1)["stranger"]
    return plan(values.index.to_series()) is plan(0) is not plan(stranger)


@cache
def _moving_kinds() -> set[type]:
    """The steps that move rows even within one partition, learnt by having Dask plan each."""
    import dask.dataframe as dd

    probe = dd.from_dict({"key": [0]}, npartitions=1)
    moved = probe.sort_values("key"), probe.merge(probe), probe.set_index("key")
    return {type(table.expr) for table in moved} | _drawing_kinds()


@cache
def _drawing_kinds() -> set[type]:
    """The steps that choose rows at random, from each partition on its own."""
    import dask.dataframe as dd

    probe = dd.from_dict({"key": [0]}, npartitions=1)
    return {type(table.expr) for table in (probe.sample(frac=1), probe.random_split([1.0])[0])}


def require_one_draw(frame: Any) -> None:
    """Dask joins small files or not, by the columns that are read, and then draws other rows."""
    is_drawn = any(type(step) in _drawing_kinds() for step in frame.expr.walk())
    if is_drawn and _is_joined_by_tuning(frame):
        raise ValueError(
            "The frame comes from sample or random_split on files that Dask may join, so which "
            "rows it has depends on the columns that are read. Call .persist() before the draw."
        )


def _is_joined_by_tuning(frame: Any) -> bool:
    def partitions() -> int:
        return sum(
            step.npartitions for step in frame.optimize().expr.walk() if not step.dependencies()
        )

    tuned = partitions()
    with repeatable():
        return partitions() != tuned


def _moves(table: Any) -> set[Any]:
    """The steps behind a table that may have moved its rows, and then numbered them anew."""
    from dask.base import tokenize

    steps = table.expr.walk() if is_dask(table) else ()
    return {tokenize(s) for s in steps if type(s) in _moving_kinds() or _numbers_groups(s)}


@cache
def _grouping_kinds() -> tuple[Any, tuple[type, ...]]:
    """The step of `reset_index`, and those that gather rows, as groupby and nlargest do."""
    import dask.dataframe as dd

    probe = dd.from_dict({"key": [0], "value": [0]}, npartitions=1)
    groups = probe.groupby("key")
    largest = probe.nlargest(1, "key").expr
    shared = next(kind for kind in type(groups.sum().expr).__mro__ if isinstance(largest, kind))
    return type(probe.reset_index().expr), (shared, type(groups.median().expr))


def _numbers_groups(step: Any) -> bool:
    """Dask lists groups as it meets them, where pandas sorts them."""
    renumbering, gathering = _grouping_kinds()
    behind = step.walk() if type(step) is renumbering else ()
    return any(issubclass(type(earlier), gathering) and earlier.ndim for earlier in behind)


@cache
def _choosing_kinds() -> set[type]:
    """The steps that leave rows out."""
    import dask.dataframe as dd

    probe = dd.from_dict({"key": [0]}, npartitions=1)
    chosen = probe[probe.key > 0], probe.dropna(), probe.key.dropna()
    return {type(table.expr) for table in chosen}


def _hidden_choices(table: Any) -> set[Any]:
    """The steps that left rows out, if `reset_index` has since hidden which."""
    from dask.base import tokenize

    renumbering = _grouping_kinds()[0]
    behind = (s for step in table.expr.walk() if type(step) is renumbering for s in step.walk())
    return {tokenize(step) for step in behind if type(step) in _choosing_kinds()}


def is_reordered_by_tuning(frame: Any) -> bool:
    """Whether rows move when Dask joins small files, as they do if a step sorts each partition."""
    tuned = frame.to_delayed()
    if len(tuned) == frame.npartitions and not _is_joined_by_tuning(frame):
        return False
    with repeatable():
        plain = frame.to_delayed()
    # A joined partition may be of one file, so both ends are looked at.
    heads = [parts[0].head(_ROWS_COMPARED).compute() for parts in (tuned, plain)]
    tails = [parts[-1].tail(_ROWS_COMPARED).compute().iloc[::-1] for parts in (tuned, plain)]
    return not (_start_alike(*heads) and _start_alike(*tails))


def _start_alike(*tables: Any) -> bool:
    count = min(map(len, tables))
    first, second = (table.iloc[:count].astype(object).reset_index(drop=True) for table in tables)
    return bool(first.equals(second))


def require_labels_kept(table: Any, what: str) -> None:
    """A shuffle may number the rows anew. Only after `set_index` are the labels surely theirs."""
    if not table.known_divisions and shuffling_tasks(table):
        raise ValueError(
            f"{what} cannot be paired with the rows, since it is not a column of their frame, and "
            f"a merge, sort or shuffle in Dask has moved one of the two. {naming_advice(what)}"
        )


def require_moved_alike(frame: Any, values: Any, what: str) -> None:
    """A move may end in new numbers, which match any others. `set_index` gives labels a name."""
    is_named = frame.index.name is not None and frame.index.name == values.index.name
    is_renamed = frame.index.dtype.kind == "i" and frame.index.name != values.index.name
    if is_renamed and None in (frame.index.name, values.index.name):
        raise ValueError(
            f"{what} cannot be paired with the rows, since one of the two has row numbers and the "
            f"other a named index, as if set_index has moved one of the two. {naming_advice(what)}"
        )
    if _moves(frame) != _moves(values) and not (is_named and frame.known_divisions):
        raise ValueError(
            f"{what} cannot be paired with the rows, since a merge, sort, sample or groupby has "
            f"moved one of the two. {naming_advice(what)}"
        )
    if is_dask(values) and _hidden_choices(frame) != _hidden_choices(values):
        raise ValueError(
            f"{what} cannot be paired with the rows, since the two were filtered apart and then "
            f"numbered anew. {naming_advice(what)}"
        )
