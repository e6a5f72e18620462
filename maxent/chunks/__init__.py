"""The Dask back end of the pass over rows. No other package imports Dask."""

from typing import Any

from maxent.chunks.origins import is_gathered, is_sampled
from maxent.chunks.points import ChunkedPoints
from maxent.chunks.sources import ChunkedArray, ChunkedFrame
from maxent.chunks.tasks import is_dask_array, shuffling_tasks
from maxent.data.frames import is_dask
from maxent.data.sources import Source
from maxent.distributions.points import Points


def is_in_memory(data: Any) -> bool:
    """For an entry point that takes nothing else, and so should read nothing to refuse it."""
    return not is_dask(data)


def require_in_place(values: Any, what: str) -> None:
    """For values that pair by position with rows in memory."""
    if is_dask_array(values) and (
        shuffling_tasks(values) or is_sampled(values) or is_gathered(values)
    ):
        raise ValueError(
            f"{what} comes from a merge, sort, sample or groupby in Dask, which has moved its "
            "rows, and the other rows are in memory. Take both from one frame."
        )


def as_source(data: Any) -> Source:
    """The user's array or frame, as the back end that holds its rows reads it."""
    if is_in_memory(data):
        return Source(data)
    return ChunkedArray(data) if is_dask_array(data) else ChunkedFrame(data)


def as_points(source: Source) -> Points:
    """The rows of a frame, on which features can be evaluated."""
    return ChunkedPoints(source) if isinstance(source, ChunkedFrame) else Points(source.data)
