"""Run a computation on every chunk of some Dask collections, as one task a chunk."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial, reduce
from operator import getitem
from threading import RLock
from typing import Any, NamedTuple
from uuid import uuid4

from maxent.linalg.rows import count_rows
from maxent.linalg.threads import parallel
from maxent.progress import tick

_FAN_IN = 16
# A worker starts to spill at 60% of its limit, and counts a view of the user's data twice.
_HELD_SHARE = 0.25
_HELD_LOCALLY = 1 << 30

# Dask's settings are global, so fits in two threads could restore each other's.
_SETTINGS_LOCK = RLock()
_POOL: ContextVar[ProcessPoolExecutor | None] = ContextVar("pool", default=None)


def _reset_in_child() -> None:
    """A forked child has none of its parent's other threads, so it must not wait for them."""
    global _SETTINGS_LOCK
    _SETTINGS_LOCK = RLock()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_reset_in_child)


def is_dask_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


class _Tasks(NamedTuple):
    graph: dict[Any, Any]
    keys: list[Any]
    """One for each chunk, in order."""


@dataclass(eq=False)
class Node:
    """`function(*arguments)` in each chunk, or with no function, a chunk of `arguments[0]`.

    The collections of one computation are all arrays or all frames, and are cut at the same rows.
    """

    function: Callable[..., Any] | None
    arguments: tuple[Any, ...]
    held: tuple[_Tasks, int] | None = None
    is_shuffled: bool = False
    """Whether `arguments[0]` is a frame with a shuffle behind it, which must run once for all."""


class _Slot(NamedTuple):
    number: int


class _Job:
    """A node written out as steps, which refer to no collection and so are small to send."""

    def __init__(self, node: Node, use_held: bool) -> None:
        self._steps: list[tuple[Callable[..., Any], list[Any]]] = []
        self._token = uuid4().hex
        self._is_held = use_held
        self.inputs: dict[int, Any] = {}
        self.is_shuffled = False
        self._add(node, {})

    def _add(self, node: Node, slots: dict[Node, _Slot]) -> _Slot:
        if node not in slots:
            step: Any
            if self._is_held and node.held:
                self.inputs[id(node.held[0])] = node.held[0]
                step = getitem, [_Slot(0), node.held[1]]
            elif node.function is None:
                self.inputs[id(node)] = node.arguments[0]
                self.is_shuffled |= node.is_shuffled
                step = getitem, [_Slot(0), list(self.inputs).index(id(node))]
            else:
                given = [self._add(a, slots) if isinstance(a, Node) else a for a in node.arguments]
                step = node.function, given
            self._steps.append(step)
            slots[node] = _Slot(len(self._steps))
        return slots[node]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"inputs": {}}

    def __dask_tokenize__(self) -> str:
        return self._token

    def __call__(self, *chunks: Any, partition_info: Any = None) -> Any:
        values = [chunks[0].values if self._is_held else chunks]
        try:
            with parallel(1):
                for function, arguments in self._steps:
                    given = (values[a.number] if isinstance(a, _Slot) else a for a in arguments)
                    values.append(function(*given))
        except (ValueError, TypeError) as error:
            # Positions in a message count from the start of the chunk.
            if type(error) in (ValueError, TypeError) and partition_info:
                raise type(error)(f"In chunk {partition_info['number']}: {error}") from error
            raise
        return values[-1]


def _on_partitions(job: _Job, meta: Any) -> Any:
    # Optimised together, frames that share a source read it once, and only the columns needed.
    import dask.dataframe as dd

    return dd.map_partitions(job, *job.inputs.values(), meta=meta, enforce_metadata=False)


def _merged(delayed: Sequence[Any]) -> _Tasks:
    graph: dict[Any, Any] = {}
    for own in {id(d.dask): d.dask for d in delayed}.values():
        graph.update(own)
    return _Tasks(graph, [d.key for d in delayed])


@contextmanager
def repeatable() -> Iterator[None]:
    """Have Dask give a frame the same partitions, with rows in the same order, every time."""
    import dask

    # Tuning merges partitions, and other shuffles leave the order of sums to chance.
    settings = {"optimization.tune.active": False, "dataframe.shuffle.method": "tasks"}
    with _SETTINGS_LOCK, dask.config.set(settings):
        yield


def _inner_kinds(frame: Any) -> set[str]:
    """The kinds of task that run inside a frame's steps, and are no step's result."""
    from dask.utils import key_split

    planned = frame.optimize(fuse=False)
    results = {key_split(key) for step in planned.expr.walk() for key in step.__dask_keys__()}
    if not (kinds := set(map(key_split, planned.__dask_graph__())) - results):
        raise RuntimeError("This version of Dask hides its shuffles, so rows cannot be paired.")
    return kinds


@cache
def _shuffling_kinds(has_distributed: bool) -> set[str]:
    """The kinds of task that only a shuffle has, learnt by having Dask plan one of each sort."""
    import dask.dataframe as dd

    frame = dd.from_dict({"key": range(8)}, npartitions=4)
    other = dd.from_dict({"key": range(4)}, npartitions=2)
    methods = ["tasks", "disk", "p2p"] if has_distributed else ["tasks", "disk"]
    probes = [frame.shuffle("key", shuffle_method=method) for method in methods]
    probes.append(frame.merge(other, broadcast=True))
    return set().union(*map(_inner_kinds, probes))


def shuffling_tasks(collection: Any) -> set[Any]:
    """The keys of the shuffles behind a collection. A `persist` leaves none.

    After one, the order of the rows can change with the run, and with the columns asked for.
    """
    from dask.utils import key_split

    if "dask.dataframe" not in sys.modules:
        return set()
    with repeatable():
        kinds = _shuffling_kinds("distributed" in sys.modules)
        return {key for key in collection.__dask_graph__() if key_split(key) in kinds}


def _of_arrays(arrays: Sequence[Any]) -> list[_Tasks]:
    from dask.core import flatten
    from dask.highlevelgraph import HighLevelGraph

    keys = [list(flatten(array.__dask_keys__())) for array in arrays]
    whole = HighLevelGraph.merge(*(array.__dask_graph__() for array in arrays))
    graph = dict(arrays[0].__dask_optimize__(whole, keys))
    return [_Tasks(graph, own) for own in keys]


def _of_shuffled_frames(frames: Sequence[Any]) -> list[_Tasks]:
    """Not optimised, since Dask would give each choice of columns a shuffle of its own."""
    graph: dict[Any, Any] = {}
    with repeatable():
        for frame in frames:
            graph.update(frame.__dask_graph__())
        return [_Tasks(graph, frame.__dask_keys__()) for frame in frames]


def _tasks(node: Node) -> _Tasks:
    job = _Job(node, use_held=True)
    sources = list(job.inputs.values())
    if len(sources) > 1 or not isinstance(sources[0], _Tasks):
        job = _Job(node, use_held=False)
        collections = list(job.inputs.values())
        if is_dask_array(collections[0]):
            sources = _of_arrays(collections)
        elif job.is_shuffled and len(collections) > 1:
            sources = _of_shuffled_frames(collections)
        else:
            with repeatable():
                return _merged(_on_partitions(job, (None, object)).to_delayed())
    chunks = zip(*(source.keys for source in sources), strict=True)
    calls = [(partial(job, partition_info={"number": i}), keys) for i, keys in enumerate(chunks)]
    return _then(dict(sources[0].graph), calls)


def _then(graph: dict[Any, Any], calls: Sequence[tuple[Callable[..., Any], Any]]) -> _Tasks:
    """Add a task for each function and the keys of its arguments."""
    from dask.task_spec import Task, TaskRef

    name = f"maxent-{uuid4().hex}"
    for number, (function, keys) in enumerate(calls):
        graph[name, number] = Task((name, number), function, *map(TaskRef, keys))
    return _Tasks(graph, [(name, number) for number in range(len(calls))])


def _combined(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    with parallel(1):
        return reduce(combine, present) if present else None


def _scheduler() -> Any:
    import dask.threaded

    return dask.base.get_scheduler() or dask.threaded.get


def reduced(node: Node, combine: Callable[[Any, Any], Any], is_bulky: bool = False) -> Any:
    """Combine the chunks' values in order, by a tree. A value of None is passed over.

    The client adds the last few itself, which saves a hop between workers, unless they are bulky.
    """
    tick()
    graph, keys = _tasks(node)
    while len(keys) > (1 if is_bulky else _FAN_IN):
        runs = (keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN))
        graph, keys = _then(graph, [(partial(_combined, combine), run) for run in runs])
    options = {} if (pool := _POOL.get()) is None else {"pool": pool}
    return _combined(combine, *_scheduler()(graph, keys, **options))


def as_dask_array(node: Node, lengths: tuple[float, ...] | None, empty: Any) -> Any:
    """The chunks' values, end to end. `empty` is such a value with no rows."""
    import dask.array as da

    (graph, keys) = _tasks(node)
    name = f"maxent-{uuid4().hex}"
    graph |= {(name, number, *[0] * (empty.ndim - 1)): key for number, key in enumerate(keys)}
    lengths = lengths or (float("nan"),) * len(keys)
    return da.Array(graph, name, (lengths, *((size,) for size in empty.shape[1:])), meta=empty)


def as_dask_series(node: Node, empty: Any) -> Any:
    """The chunks' Series as one, which Dask knows to be aligned with the frame."""
    return _on_partitions(_Job(node, use_held=False), empty)


class _Held:
    def __init__(self, row_bytes: float, *values: Any) -> None:
        self.values = values
        self._bytes = int(row_bytes * count_rows(values[0]))

    def __sizeof__(self) -> int:
        return self._bytes


def _room() -> float:
    """How many bytes may stay where the tasks run."""
    import dask

    client: Any = getattr(get := _scheduler(), "__self__", None)
    if hasattr(client, "scheduler_info"):
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        return _HELD_SHARE * sum(worker["memory_limit"] or 0 for worker in workers)
    return _HELD_LOCALLY if get in (dask.threaded.get, dask.local.get_sync) else 0


@contextmanager
def holding(nodes: Sequence[Node], rows: int, row_bytes: float) -> Iterator[None]:
    """Keep these values in memory between passes, if they fit easily. Else each pass rereads them.

    The first of them must have its rows along its first axis.
    """
    import dask.multiprocessing
    from dask.delayed import Delayed

    with ExitStack() as stack:
        if _scheduler() is dask.multiprocessing.get and not dask.config.get("pool", None):
            # That scheduler would start new processes, and import everything, for each pass.
            count = dask.config.get("num_workers", None)
            context = dask.multiprocessing.get_context()
            pool = stack.enter_context(ProcessPoolExecutor(count or dask.system.CPU_COUNT, context))
            stack.callback(_POOL.reset, _POOL.set(pool))
        if rows * row_bytes <= _room():
            graph, keys = _tasks(Node(_Held, (row_bytes, *nodes)))
            tasks = _merged(dask.persist(*(Delayed(key, graph) for key in keys)))
            for position, node in enumerate(nodes):
                node.held = tasks, position
                stack.callback(setattr, node, "held", None)
        yield
