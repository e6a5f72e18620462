"""Tell a function that cannot hide an event or a spike from the operations that it is made of.

Probing between a rule's nodes takes several times as long as a small fit, and powers, logarithms
and cosines have no need of it. So a function is first called on a stand-in for the points, which
allows only such operations.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# No comparison, rounding or choice is here. Nor is exp, since exp(−x²) is a spike when scaled.
_UFUNCS = {
    *(np.add, np.subtract, np.multiply, np.negative, np.positive, np.matmul, np.vecdot),
    *(np.square, np.sqrt, np.absolute, np.hypot, np.log, np.log1p, np.log2, np.log10),
    *(np.sin, np.cos),
}
_FUNCTIONS = {np.sum, np.prod, np.mean, np.diff, np.stack, np.hstack, np.column_stack}
# A far higher power of a cosine is a spike.
_HIGHEST_POWER = 100


class _Opaque(Exception):
    """An operation that could make a narrow event or spike."""


class _Points(NDArrayOperatorsMixin):
    """Stands for the points, and for all that is computed from them."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "_Points":
        has_constant_right = not isinstance(inputs[-1], _Points)
        if ufunc in _UFUNCS or (ufunc is np.divide and has_constant_right):
            return self
        if ufunc is np.power and has_constant_right:
            powers = np.asarray(inputs[-1])
            if 0 <= powers.min() <= powers.max() <= _HIGHEST_POWER:
                return self
        raise _Opaque

    def __array_function__(self, function: Callable[..., Any], *_: Any) -> "_Points":
        if function not in _FUNCTIONS:
            raise _Opaque
        return self

    def _same(self, *_: Any, **__: Any) -> "_Points":
        return self

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise _Opaque

    __getitem__ = sum = prod = mean = _same
    __array__ = __iter__ = __bool__ = _refuse


def is_elementary(function: Callable[[Any], Any]) -> bool:
    """Whether a function is made only of arithmetic, roots, logarithms, sines and cosines."""
    try:
        return isinstance(function(_Points()), _Points)
    except Exception:  # whatever the stand-in cannot do, the function may be doing anything
        return False
