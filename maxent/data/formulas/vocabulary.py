"""The names that a formula may use with no import: formulaic's, and the commonest of R's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic import transforms
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.stateful_transforms import stateful_transform


@dataclass(frozen=True)
class Coding:
    """How a formula asks for categories to become columns."""

    contrasts: Contrasts | None = None
    levels: tuple[Any, ...] | None = None
    spans_intercept: bool = True


@dataclass(frozen=True)
class Marked:
    """Values that a formula marks as categories."""

    values: Any
    coding: Coding


def _marked(values: Any, **changes: Any) -> Marked:
    inner = values if isinstance(values, Marked) else Marked(values, Coding())
    given = {name: value for name, value in changes.items() if value is not None}
    return Marked(inner.values, replace(inner.coding, **given))


def categorical(
    data: Any,
    contrasts: Any = None,
    *,
    levels: Iterable[Any] | None = None,
    spans_intercept: bool = True,
) -> Marked:
    """formulaic's C()."""
    if isinstance(contrasts, type):
        contrasts = contrasts()
    if np.isscalar(contrasts):
        raise ValueError(f"To choose a reference, write C(x, contr.treatment({contrasts!r})).")
    if contrasts is not None and not isinstance(contrasts, Contrasts):
        if np.ndim(contrasts) == 1:
            raise ValueError(
                "The second argument of C() is a coding, such as contr.sum or a matrix with a row "
                "for each level. To cross two variables, write C(a):C(b); to order the levels, "
                "C(a, levels=[...])."
            )
        if np.ndim(contrasts) == 0 and not isinstance(contrasts, Mapping):
            raise ValueError(
                f"C() cannot use a coding of type {type(contrasts).__name__} from "
                f"{type(contrasts).__module__}. Write contr.treatment(...), contr.sum or the like."
            )
        contrasts = CustomContrasts(contrasts)
    order = None if levels is None else tuple(pd.Series(list(levels), dtype=object))
    return _marked(data, contrasts=contrasts, levels=order, spans_intercept=spans_intercept)


def factor(x: Any, levels: Iterable[Any] | None = None) -> Marked:
    return categorical(x, levels=levels)


def relevel(x: Any, ref: Any) -> Marked:
    return _marked(x, contrasts=TreatmentContrasts(ref))


def hashed(data: Any, levels: int, contrasts: Any = None, **options: Any) -> Marked:
    spans = options.pop("spans_intercept", False)
    buckets = np.asarray(transforms.hashed(data, levels, **options))
    return categorical(buckets, contrasts, levels=range(levels), spans_intercept=spans)


def log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def exp10(x: Any) -> Any:
    """formulaic's own gives the tenth power."""
    return np.power(10.0, x)


@stateful_transform
def _spline(
    x: Any, df: Any = None, knots: Any = None, *more: Any, _state: Any, **options: Any
) -> Any:
    """formulaic's bs(), which would take knots in any order for rising ones."""
    rising = None if knots is None else sorted(np.ravel(knots))
    return transforms.basis_spline(x, df, rising, *more, _state=_state, **options)


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    return np.where(test, yes, no)


def pmin(*values: Any) -> Any:
    return reduce(np.minimum, values)


def pmax(*values: Any) -> Any:
    return reduce(np.maximum, values)


class Combined(list[Any]):
    """A list whose + and * work on each entry, as in R. Python's would join and repeat."""

    def __add__(self, other: Any) -> Any:
        return np.add(self, other)

    def __mul__(self, other: Any) -> Any:
        return np.multiply(self, other)

    __radd__ = __add__
    __rmul__ = __mul__


def combine(*values: Any) -> list[Any]:
    """R's c()."""
    return Combined(values)


def sd(x: Any) -> Any:
    return np.std(x, ddof=1)


RESERVED = {"C": categorical, "I": transforms.identity}
"""The names that the caller's own do not replace."""

_ELEMENTWISE = {
    **RESERVED,
    "factor": factor,
    "relevel": relevel,
    "hashed": hashed,
    "log": log,
    "exp10": exp10,
    "ifelse": ifelse,
    "pmin": pmin,
    "pmax": pmax,
    "ceiling": np.ceil,
    "abs": abs,
    **{
        name: getattr(np, name)
        for name in ("sqrt", "log1p", "expm1", "sin", "cos", "tan", "tanh", "floor", "sign")
    },
}

VOCABULARY: dict[str, Any] = {
    **transforms.TRANSFORMS,
    **_ELEMENTWISE,
    "bs": _spline,
    "pd": pd,
    "c": combine,
    "mean": np.mean,
    "median": np.median,
    "sd": sd,
    "pi": np.pi,
    "Inf": np.inf,
    "TRUE": True,
    "FALSE": False,
}

MARKERS = (categorical, factor, relevel)
"""The functions that mark their first argument as categories, and leave its values alone."""

MULTIPLYING = (np.multiply, np.power, np.square, np.reciprocal, np.left_shift, transforms.poly)
"""The row-wise functions whose results may not fit in the integers that they are given."""

_LEARNING = ("bs", "cc", "cr", "cs", "center", "scale", "standardize", "poly")
_ROWWISE = [np.where, *_ELEMENTWISE.values(), *(VOCABULARY[name] for name in _LEARNING)]

SPELLINGS = {
    "offset": "Put the offset in a column, and pass offset='its name'.",
    "weights": "Pass weights='the name of the column'.",
    "cut": "Write pd.cut(x, [0, 30, 60]).",
    "qcut": "Write pd.qcut(x, 4).",
    "ns": "For a natural spline, write cr(x, df=4, constraints='center').",
    "s": "For a spline, write bs(x, df=4).",
    "interaction": "Write a:b.",
    "ordered": "Write C(x, contr.poly).",
    "strata": "Leave it out, and give its column as group= of conditional_logit.",
    "cbind": "cbind(successes, failures) goes alone on the left side.",
    "T": "Write True.",
    "F": "Write False.",
    **{name: f"Write x.{name}()." for name in ("rank", "cumsum", "diff", "shift", "var")},
}
"""What to write in place of a name that is not here."""


def is_rowwise(function: Any) -> bool:
    """Whether, once fitted, the function is known to treat each row alone."""
    if isinstance(function, np.ufunc):
        return function.signature is None
    return any(function is known for known in _ROWWISE)
