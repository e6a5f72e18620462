"""What the tasks of a Dask array show of the frame that it was taken from."""

import sys
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from maxent.chunks.tasks import is_dask_array


@cache
def _sampling_kind() -> str:
    import dask.dataframe as dd
    from dask.utils import key_split

    return str(
        key_split(dd.from_dict({"key": [0]}, npartitions=1).sample(frac=1).__dask_keys__()[0])
    )


def is_sampled(values: Any) -> bool:
    """Whether a frame's `sample` is behind a Dask array."""
    if not is_dask_array(values) or "dask.dataframe" not in sys.modules:
        return False
    keys = _keys_within(values.__dask_graph__())
    names = {key[0] if isinstance(key, tuple) else key for key in keys}
    return any(_sampling_kind() in str(name).split("-") for name in names)


def _keys_within(graph: Mapping[Any, Any]) -> Iterator[Any]:
    """With those of the steps inside each fused task, whose own name may leave them out."""
    for key, task in graph.items():
        yield key
        arguments = getattr(task, "args", ())
        if isinstance(arguments, tuple) and arguments and isinstance(arguments[0], dict):
            yield from _keys_within(arguments[0])


@cache
def _gathering_kind() -> str:
    """How the names end of the tasks that gather a frame's rows, learnt by having Dask plan one."""
    import dask.dataframe as dd

    probe = dd.from_dict({"key": [0]}, npartitions=1).nlargest(1, "key")
    return _ending(probe.__dask_keys__()[0])


def _ending(key: Any) -> str:
    from dask.utils import key_split

    return str(key_split(key)).rpartition("-")[2]


def is_gathered(values: Any) -> bool:
    """Whether all of an array comes through a groupby or the like, as x - x.mean() does not."""
    if not is_dask_array(values) or "dask.dataframe" not in sys.modules:
        return False
    from dask.core import flatten, get_dependencies

    graph = dict(values.__dask_graph__())
    gathering = {key for key in graph if _ending(key) == _gathering_kind()}
    pending = set(flatten(values.__dask_keys__()))
    seen = set(gathering)
    while gathering and (pending := pending - seen):
        seen |= pending
        behind = [get_dependencies(graph, key) for key in pending]
        if not all(behind):
            return False
        pending = set().union(*behind)
    return bool(gathering)
