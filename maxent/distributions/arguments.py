"""Call a user's function on points: in what types it gets them, and how its answer is checked."""

from abc import ABC, abstractmethod
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

import numpy as np

from maxent.data import frames, lending, number_types, singles
from maxent.data.labels import stacked
from maxent.data.levels import EXACT_FLOATS, as_labels
from maxent.data.reordering import keeps_rows, refuse_reordering
from maxent.data.series import is_a
from maxent.linalg import Array

REMEDY = "It must map all the points at once; if it takes one point, pass vectorized=False."


def are_long_integers(values: Array) -> bool:
    """Whether floats would round them. Python's integers neither round nor overflow."""
    if values.dtype.kind not in "iu" or not values.size:
        return False
    return max(int(values.max()), -int(values.min())) > EXACT_FLOATS


def _are_decimals(values: Array) -> bool:
    """NumPy and pandas hold them as objects, and Decimal("0.3") <= 0.3 is False."""
    is_objects = values.dtype == object and values.size > 0
    return is_objects and all(isinstance(value, Decimal) for value in values.flat)


def _in_plain_types(frame: Any) -> Any:
    if frames.index_of(frame) is None:
        return frame
    frame = number_types.for_code(frame)
    objects = (name for name, kind in frame.dtypes.items() if kind == np.dtype(object))
    names = [name for name in objects if _are_decimals(frame[name].dropna().to_numpy())]
    return frame.astype(dict.fromkeys(names, float)) if names else frame


def _is_about_argument(error: Exception) -> bool:
    """Whether the function may expect another sort of argument, as x[:, 0] of a frame does."""
    is_plain = isinstance(error, TypeError | ValueError | AttributeError | IndexError)
    return is_plain or is_a(error, "pandas.errors", "InvalidIndexError")


def _is_never_true(values: Any) -> bool:
    if not (isinstance(values, np.ndarray) or frames.is_series(values)):
        return False
    labels = as_labels(values)
    return labels.dtype.kind in "biuf" and not labels.any()


class Arguments(ABC):
    """Points as functions receive them. Numbers are floats, and nothing can be written to."""

    data: Any
    is_frame: bool

    def __getstate__(self) -> dict[str, Any]:
        cached = "_argument", "_decimals"
        return {key: value for key, value in vars(self).items() if key not in cached}

    @cached_property
    def _argument(self) -> Any:
        if self.is_frame:
            return number_types.with_float_columns(_in_plain_types(self.data))
        are_numbers = self.is_numeric or _are_decimals(self.data)
        argument = self.data.astype(float, copy=False) if are_numbers else self.data
        argument = argument.view()
        argument.flags.writeable = False
        return argument

    @cached_property
    def _has_long_integers(self) -> bool:
        return not self.is_frame and are_long_integers(self.data)

    def _exact_argument(self) -> Any:
        return self.data.astype(object)

    @property
    def is_numeric(self) -> bool:
        return not self.is_frame and self.data.dtype.kind in "iuf"

    def _computed(self, function: Any, what: str, vectorized: bool) -> Any:
        values = self._call(function, what, vectorized)
        is_placed = not (self.is_frame and vectorized) or keeps_rows(values, self._argument)
        values = self._by_point(values, what)
        if not is_placed and frames.is_frame(self._argument):
            refuse_reordering(function, self._argument, what)
        if not self.has_float32:
            if vectorized and frames.is_frame(self.data) and _is_never_true(values):
                self._refuse_text_of_floats(function, what)
            return values
        if vectorized:
            values = singles.unwidened(values, partial(self._as_stored, function, what))
        return singles.mended(values, partial(self._as_printed, function, what, vectorized))

    def _refuse_text_of_floats(self, function: Any, what: str) -> None:
        """`f.k.astype(str) == "2"` holds nowhere, once 2 has become 2.0."""
        integers = number_types.with_wide_integers(_in_plain_types(self.data))
        try:
            is_ever_true = not _is_never_true(function(lending.lent(integers)))
        except Exception:  # the function is the user's, and was written for floats
            return
        if is_ever_true:
            raise ValueError(
                f"{what} is nowhere true, but would be on the frame's own integers. A function "
                "gets them as floats, whose text is '2.0'. Compare numbers, or convert them to "
                "integers before making them text."
            )

    @abstractmethod
    def _by_point(self, values: Any, what: str) -> Any:
        """What a function returned, in the order of the points."""

    @cached_property
    def has_float32(self) -> bool:
        if not self.is_frame:
            return bool(self.data.dtype == np.float32)
        return frames.is_frame(self.data) and number_types.has_float32(self.data)

    def _as_stored(self, function: Any, what: str) -> Any:
        """A function's values on float32 as the caller has it."""
        if self.is_frame:
            stored = number_types.with_float_columns(
                _in_plain_types(self.data), widens_floats=False
            )
            argument = lending.lent(stored)
        else:
            argument = self.data.copy()
        with np.errstate(all="ignore"):
            return self._by_point(function(argument), what)

    def _as_printed(self, function: Any, what: str, vectorized: bool, share: float) -> Any:
        """A function's values on the decimals that the float32 print as, or just beside them."""
        decimals = self._near_decimals(share) if share else self._decimals
        return self._by_point(decimals._call(function, what, vectorized), what)

    @cached_property
    def _decimals(self) -> "Arguments":
        return self._near_decimals(0.0)

    @abstractmethod
    def _near_decimals(self, share: float) -> "Arguments":
        """The same points, as `singles.as_decimals` gives them."""

    def _call(self, function: Any, what: str, vectorized: bool) -> Any:
        # A feature may be undefined where the prior is zero; values that count are checked later.
        with np.errstate(all="ignore"):
            if not vectorized:
                return self._by_row(stacked([function(point) for point in self._one_by_one()]))
            if self._has_long_integers:
                # NumPy's own functions, such as log, take only the floats.
                with suppress(TypeError, ValueError, AttributeError, IndexError, ArithmeticError):
                    return function(self._exact_argument())
            try:
                # Its own frame, so that no change reaches the caller or the next function.
                return function(lending.lent(self._argument) if self.is_frame else self._argument)
            except Exception as error:
                if not _is_about_argument(error):
                    raise
                raise TypeError(f"{what} failed on the points ({error}). {REMEDY}") from error

    def _by_row(self, values: Any) -> Any:
        index = frames.index_of(self.data)
        return values.set_axis(index) if frames.is_frame(values) and index is not None else values

    def _one_by_one(self) -> Any:
        if self.is_frame:
            return frames.rows(lending.lent(self._argument))
        if self._has_long_integers and self.data.ndim == 1:
            return self.data.tolist()
        return (
            self._argument.tolist()
            if self._argument.dtype.kind in "fUb" and self.data.ndim == 1
            else self._argument
        )
