"""Stand-ins for arrays and matrices whose rows lie in the chunks of a Dask collection.

Work on each row is put off, and a reduction is a pass. So code for rows in memory runs on them as
it is, once the functions that loop over blocks are marked `summed` or `rowwise`: those are sent to
each chunk, where every stand-in among their arguments turns into that chunk's own rows.
"""

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, is_dataclass
from functools import partial, wraps
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from maxent.linalg.chunks import Node, holding, reduced
from maxent.linalg.matrix import Array
from maxent.linalg.threads import add

Function = TypeVar("Function", bound=Callable[..., Any])


def is_lazy(value: Any) -> bool:
    """Whether this is a stand-in, or an object that says it is built on some."""
    return getattr(value, "is_lazy", False) is True


class Lazy:
    """A value in each chunk. `like` is the number of rows, or a stand-in that has as many."""

    is_lazy = True

    def __init__(self, node: Node, like: "Lazy | int | None" = None) -> None:
        self.node, self._like = node, like

    def __len__(self) -> int:
        if self._like is None:
            self._like = over_chunks(len, self) or 0
        return self._like if isinstance(self._like, int) else len(self._like)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("This step would bring every row of a Dask collection to the client.")


def _rebuilt(kind: Any, names: Any, *values: Any) -> Any:
    return kind(values) if names is None else kind(**dict(zip(names, values, strict=True)))


def _as_dict(keys: Any, *values: Any) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


def _as_node(value: Any, found: list[Lazy]) -> Any:
    """A node that makes the value in a chunk, or the value itself if it holds no stand-in."""
    if isinstance(value, Lazy):
        found.append(value)
        return value.node
    if type(value) in (tuple, list):
        build, parts = partial(_rebuilt, type(value), None), value
    elif type(value) is dict:
        build, parts = partial(_as_dict, list(value)), value.values()
    elif is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in fields(value) if field.init]
        build, parts = partial(_rebuilt, type(value), names), [getattr(value, n) for n in names]
    else:
        return value
    parts = tuple(_as_node(part, found) for part in parts)
    return Node(build, parts) if any(isinstance(part, Node) for part in parts) else value


def in_chunks(function: Callable[..., Any], *arguments: Any, like: Any = True) -> Any:
    """Put off a function of each chunk. Its rows are those of the first stand-in, or `like`'s."""
    found: list[Lazy] = []
    node = Node(function, tuple(_as_node(argument, found) for argument in arguments))
    if like is True:
        like = found[0] if found[0]._like is None else found[0]._like
    return LazyArray(node, like)


def _unless_empty(function: Callable[..., Any], parts: list[Any], *arguments: Any) -> Any:
    for part in parts:
        if not (part.size if isinstance(part, np.ndarray) else part.shape[0]):
            return None
    return function(*arguments)


def over_chunks(
    function: Callable[..., Any], *arguments: Any, combine: Any = add, is_bulky: bool = False
) -> Any:
    """One pass: combine a function's results on the chunks that have rows, or give None."""
    found: list[Lazy] = []
    nodes = [_as_node(argument, found) for argument in arguments]
    return reduced(Node(_unless_empty, (function, _as_node(found, []), *nodes)), combine, is_bulky)


def _sent_by(send: Callable[..., Any], function: Function) -> Function:
    @wraps(function)
    def dispatch(first: Any, *arguments: Any, **options: Any) -> Any:
        if is_lazy(first):
            return send(partial(dispatch, **options), first, *arguments)
        return function(first, *arguments, **options)

    return dispatch  # type: ignore[return-value]


def summed(combine: Any = add, is_bulky: bool = False) -> Callable[[Function], Function]:
    """Mark a function whose results on chunks `combine` into its result on the whole."""
    return partial(_sent_by, partial(over_chunks, combine=combine, is_bulky=is_bulky))


def rowwise(function: Function) -> Function:
    """Mark a function that gives a result for each row of its first argument."""
    return _sent_by(in_chunks, function)


def lookup(table: Array, codes: Any) -> Any:
    """table[codes]."""
    return in_chunks(operator.getitem, table, codes) if is_lazy(codes) else table[codes]


def ones(like: Any) -> Any:
    """A 1 for each row of an array or a stand-in."""
    if not is_lazy(like):
        return np.ones(len(like))
    return in_chunks(ones, like).knowing(sum=np.float64(len(like)), min=1.0, max=1.0, all=True)


def kept_at_hand(*values: Any) -> AbstractContextManager[None]:
    """While a fit lasts, spare it from reading the stand-ins among these values again."""
    if not is_lazy(values[0]):
        return nullcontext()
    found: list[Lazy] = []
    _as_node(values, found)
    entries = sum(getattr(lazy, "row_entries", 1) for lazy in found)
    return holding([lazy.node for lazy in found], len(found[0]), 8 * entries)


def _assigned(values: Array, key: Any, new: Any) -> Array:
    values = values.copy()
    values[key] = new
    return values


def _add_padded(left: Array, right: Array) -> Array:
    size = max(len(left), len(right))
    return np.pad(left, (0, size - len(left))) + np.pad(right, (0, size - len(right)))


class LazyArray(Lazy, NDArrayOperatorsMixin):
    """An array with an entry for each row, along its last axis."""

    _ROWWISE = frozenset({np.where, np.clip, np.zeros_like, np.ones_like, np.full_like})

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        if method != "__call__":
            return NotImplemented
        if ufunc is np.matmul and is_lazy(inputs[0]):
            return over_chunks(np.matmul, *inputs)
        result = in_chunks(ufunc, *inputs)
        if ufunc is np.divide and isinstance(divisor := inputs[1], float) and divisor > 0:
            facts = self.node.facts.items()
            result.knowing(**{k: v / divisor for k, v in facts if k in ("sum", "min", "max")})
        if out is None:
            return result
        out[0].node = result.node
        return out[0]

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        call = partial(function, **options)
        if function in self._ROWWISE:
            return in_chunks(call, *arguments)
        if function is np.flatnonzero:
            # Each chunk counts from its own first row, so these only index other stand-ins.
            return in_chunks(call, *arguments, like=None)
        if function in (np.bincount, np.count_nonzero):
            combine = _add_padded if function is np.bincount else add
            return over_chunks(call, *arguments, combine=combine)
        return NotImplemented

    def __getitem__(self, key: Any) -> Any:
        rows = key[-1] if isinstance(key, tuple) else key
        return in_chunks(operator.getitem, self, key, like=None if is_lazy(rows) else True)

    def __setitem__(self, key: Any, new: Any) -> None:
        self.node = in_chunks(_assigned, self, key, new).node

    def __iter__(self) -> NoReturn:
        self.__array__()

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return in_chunks(partial(np.asarray, dtype=dtype), self)

    def knowing(self, **facts: Any) -> "LazyArray":
        """Record reductions that an earlier pass has found."""
        self.node.facts |= facts
        return self

    def _reduction(self, name: str, combine: Any, empty: Any = None) -> Any:
        if name not in self.node.facts:
            found = over_chunks(operator.methodcaller(name), self, combine=combine)
            self.knowing(**{name: empty if found is None else found})
        return self.node.facts[name]

    def sum(self) -> Any:
        return self._reduction("sum", add, np.float64(0))

    def min(self) -> Any:
        return self._reduction("min", np.minimum)

    def max(self) -> Any:
        return self._reduction("max", np.maximum)

    def any(self) -> Any:
        return self._reduction("any", np.logical_or, False)

    def all(self) -> Any:
        return self._reduction("all", np.logical_and, True)

    def mean(self) -> Any:
        return self.sum() / len(self)

    def std(self) -> Any:
        return np.sqrt(np.square(self - self.mean()).mean())


class LazyMatrix(Lazy):
    """A `Matrix` in each chunk."""

    ndim = 2

    def __init__(self, parts: Lazy, width: int, row_entries: float, is_sparse: bool) -> None:
        super().__init__(parts.node, parts)
        self.width, self.row_entries, self.is_sparse = width, row_entries, is_sparse

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def take(self, rows: Any) -> NoReturn:
        self.__array__()

    def load(self) -> NoReturn:
        self.__array__()
