"""Give a user's function a frame through which the caller's cannot be changed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from maxent.data.frames import COPIED_ENTRIES, detached, index_of, snapshot
from maxent.data.series import is_a

CONTAINERS = frozenset({dict, list, set, np.ndarray})


def lent(frame: Any) -> Any:
    return lender(frame)()


def lender(frame: Any) -> Callable[[], Any]:
    """What makes one `lent` frame after another, from a single look at the columns."""
    if index_of(frame) is None:
        return partial(snapshot, frame)
    if frame.ndim == 1:
        copy = _with_own_cells if _holds_containers(frame) else type(frame).copy
        return lambda: _with_own_index(copy(frame))
    kinds = enumerate(frame.dtypes.tolist())
    objects = [j for j, kind in kinds if isinstance(kind, np.dtypes.ObjectDType)]
    return partial(_own_frame, frame, [j for j in objects if _holds_containers(frame.iloc[:, j])])


def _own_frame(frame: Any, nested: list[int]) -> Any:
    own = frame.copy() if frame.size <= COPIED_ENTRIES else _with_own_extensions(detached(frame))
    own.columns = own.columns.copy(deep=True)
    for position in nested:
        own.isetitem(position, _with_own_cells(own.iloc[:, position]))
    return _with_own_index(own)


def _with_own_index(table: Any) -> Any:
    if not is_a(table.index, "pandas", "RangeIndex"):
        table.index = table.index.copy(deep=True)
    return table


def _holds_containers(cells: Any) -> bool:
    from pandas.api.types import infer_dtype

    if cells.dtype != object:
        return False
    values = cells.to_numpy()
    # Most such columns are text, which pandas tells several times as fast.
    return infer_dtype(values).startswith("mixed") and not CONTAINERS.isdisjoint(map(type, values))


def _with_own_cells(cells: Any) -> Any:
    """Even a deep copy by pandas shares the lists in a column, such as those of a text's words."""
    return cells.map(lambda cell: cell.copy() if type(cell) in CONTAINERS else cell)


def _with_own_extensions(frame: Any) -> Any:
    """pandas guards plain columns from `.values[...] = `, but not categorical or nullable ones."""
    for position, kind in enumerate(frame.dtypes):
        if not isinstance(kind, np.dtype):
            frame.isetitem(position, frame.iloc[:, position].array.copy())
    return frame
