"""Labels, and the integer codes that stand for them."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np

from maxent.data import series
from maxent.linalg import Array

# Past this, a float cannot tell one integer from the next.
EXACT_FLOATS = 2**53
_RENAME = "rename one"


def as_labels(values: Any) -> Array:
    """An array that keeps each label as it is: NumPy alone would turn [1, "a"] into text.

    A masked entry becomes a missing one.
    """
    if type(values) is np.ndarray:
        return values
    if np.ma.isMaskedArray(values) and values.mask.any():
        return _unmasked(values)
    if series.is_series(values):
        return series.values(values)
    if hasattr(values, "__array__"):
        return np.asarray(values)
    items = list(values)
    kinds = set(map(type, items))
    if type(np.ma.masked) in kinds:
        return as_labels([None if item is np.ma.masked else item for item in items])
    if kinds == {str}:
        return np.array(items)
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return _exact(items)
    return np.fromiter(items, object, len(items))


def _unmasked(values: Any) -> Array:
    if values.dtype.kind == "f":
        return values.filled(np.nan)
    labels = values.data.astype(object)
    labels[values.mask] = None
    return labels


def _exact(numbers: list[Any]) -> Array:
    """NumPy alone would round large integers to floats, if no one type of integer holds them."""
    array = np.array(numbers)
    if array.dtype.kind != "f" or not (np.abs(array) >= EXACT_FLOATS).any():
        return array
    numbers = [plain(number) for number in numbers]
    if all(isinstance(number, int) and number >= 0 for number in numbers):
        return np.array(numbers, np.uint64)
    is_rounded = any(isinstance(n, int) and float(n) != n for n in numbers)
    return np.array(numbers, object) if is_rounded else array


def plain(label: Any) -> Any:
    """A label as Python would print it, without NumPy's wrapping. A decimal is a plain number."""
    if isinstance(label, tuple | np.ndarray):
        return tuple(map(plain, label))
    if isinstance(label, Decimal):
        return int(label) if label.is_finite() and label == int(label) else float(label)
    is_scalar = isinstance(label, np.generic) and label.dtype.kind not in "mM"
    return label.item() if is_scalar else label


def as_printed(label: Any) -> Any:
    """A float32 that was widened, such as 0.10000000149, as the decimal that it printed as."""
    if isinstance(label, tuple):
        return tuple(map(as_printed, label))
    if not isinstance(label, float) or label.is_integer() or float(np.float32(label)) != label:
        return label
    return float(str(np.float32(label)))


def printed_twins(labels: Iterable[Any], levels: Collection[Any]) -> dict[Any, Any]:
    """The level that each new float is, but for one of the two having been a float32."""
    new = [label for label in map(plain, labels) if type(label) is float and label not in levels]
    printed = {as_printed(plain(level)): level for level in levels} if new else {}
    return {label: printed[own] for label in new if (own := as_printed(label)) in printed}


def encode(labels: Array, what: str) -> tuple[Array, Array]:
    """Codes, and the distinct labels that they index: sorted, where labels can be compared."""
    if (whole := _small_integers(labels)) is not None:
        low = whole.min()
        whole = whole - low if low else whole
        seen = np.bincount(whole) > 0
        codes = whole if seen.all() else (np.cumsum(seen) - 1)[whole]
        return codes, (np.flatnonzero(seen) + low).astype(labels.dtype)
    import pandas as pd

    codes, levels = pd.factorize(labels)
    if (missing := codes < 0).any():
        raise ValueError(
            f"{what} has {missing.sum():,} missing (NaN) values, the first at position "
            f"{missing.argmax()}. Drop those rows, or give them a label."
        )
    try:
        order = np.argsort(levels)
    except TypeError:
        return codes, levels
    return np.argsort(order)[codes], levels[order].astype(labels.dtype)


def _small_integers(labels: Array) -> Array | None:
    """The labels as integers, if counting them is quicker than hashing."""
    if labels.dtype.kind not in "biuf" or not len(labels):
        return None
    if not -(2**16) <= float(labels.min()) <= float(labels.max()) <= 2**16:
        return None
    whole = labels.astype(np.intp, copy=False)
    return whole if labels.dtype.kind != "f" or (whole == labels).all() else None


def encode_jointly(columns: Sequence[Array], names: Sequence[Any]) -> tuple[Array, list[Any]]:
    """Codes for the combinations that occur, and their labels: tuples, for several columns."""
    encoded = [encode(c, f"Variable {name!r}") for c, name in zip(columns, names, strict=True)]
    codes, levels = encoded[0]
    if len(encoded) == 1:
        return codes, [plain(level) for level in levels]
    cells = [(plain(level),) for level in levels]
    for more, levels in encoded[1:]:
        codes, pairs = encode(codes * len(levels) + more, "")
        cells = [(*cells[p // len(levels)], plain(levels[p % len(levels)])) for p in pairs]
    return codes, cells


def folded(label: Any) -> Any:
    """A label without its case, its outer spaces or its type."""
    if isinstance(label, tuple):
        return tuple(map(folded, label))
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    text = text if text.isascii() else unicodedata.normalize("NFC", text)
    return text.strip().casefold().removesuffix(".0")


def lookalike(label: Any, levels: Iterable[Any]) -> str:
    """A remark on a level that is the label in another spelling, if there is one."""
    twins = [plain(level) for level in levels if folded(level) == folded(label)]
    return f" Is {plain(label)!r} another spelling of {twins[0]!r}?" if twins else ""


def respellings(new: Sequence[Any], levels: Iterable[Any]) -> dict[Any, Any]:
    """The level that each new label is another spelling of, for those with exactly one."""
    if not len(new):
        return {}
    spelt: dict[Any, Any] = {}
    for level in levels:
        if level is not None:
            spelling = folded(level)
            spelt[spelling] = None if spelling in spelt else level
    # A file's reader takes the code "02139" for the number 2139.
    unpadded: dict[Any, Any] = {}
    for spelling, level in spelt.items():
        if isinstance(spelling, str) and spelling.isdigit():
            number = spelling.lstrip("0") or "0"
            unpadded[number] = None if number in unpadded else level
    spelt = unpadded | spelt
    return {label: twin for label in new if (twin := spelt.get(folded(label))) is not None}


def _untyped(label: Any) -> Any:
    """The number or the truth value that a label spells, or else its text."""
    if isinstance(label, tuple):
        return tuple(map(_untyped, label))
    if label is None or isinstance(label, Number):
        return label
    # A file holds an interval or a period as it prints, and HDF5 holds text as bytes.
    label = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    try:
        return Decimal(label) if label.strip().isdecimal() else float(label)
    except ValueError:
        return {"true": True, "false": False}.get(folded(label), label)


def _text_in(label: Any) -> Any:
    return tuple(map(_text_in, label)) if isinstance(label, tuple) else isinstance(label, str)


def _are_times(labels: Array) -> bool:
    return (
        len(labels) > 0
        and isinstance(labels[0], datetime | np.datetime64)
        and str(labels[0]) != "NaT"
    )


def require_same_type(asked: Array, levels: Array) -> None:
    """The text "1" is not off a support that holds 1: it was read as the wrong type."""
    kinds = {asked.dtype.kind, levels.dtype.kind}
    if kinds <= set("biufmM") or kinds == {"U"}:
        return
    zones = {
        getattr(side[0], "tzinfo", None) is None for side in (asked, levels) if _are_times(side)
    }
    if len(zones) > 1:
        raise ValueError(
            "Times with a time zone never equal those with none, and the support and these points "
            "have one of each. Use .tz_localize."
        )
    for times, others in (asked, levels), (levels, asked):
        is_period = len(others) > 0 and series.is_a(others[0], "pandas", "Period")
        is_text = others is levels and len(others) > 0 and isinstance(others[0], str)
        if _are_times(times) and (is_period or is_text):
            raise ValueError(
                f"The time {times[0]} and {plain(others[0])!r} are of types that are never equal. "
                "Convert the points to the support's type."
            )
    known = set(map(plain, levels))
    types = set(map(_text_in, known))
    by_value = {_untyped(level): level for level in known}
    for label in set(map(plain, asked)):
        if _text_in(label) not in types and (value := _untyped(label)) in by_value:
            raise ValueError(
                f"{label!r} is not on the support. Is {label!r} another spelling of "
                f"{by_value[value]!r}? Convert it to the support's type."
            )


def require_one_spelling(levels: Sequence[Any], what: str, remedy: str = _RENAME) -> None:
    """Refuse distinct labels of which two are one label, spelt in two ways."""
    if len(set(map(folded, levels))) == len(levels):
        return
    seen: dict[Any, Any] = {}
    twin = next(level for level in levels if seen.setdefault(folded(level), level) != level)
    raise ValueError(
        f"{what} has the levels {plain(seen[folded(twin)])!r} and {plain(twin)!r}, which differ "
        f"only by case, spaces or type. Use one spelling, or {remedy} if they are distinct."
    )


def _is_blank(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_is_blank, label))
    return isinstance(label, str) and not label.strip()


def require_no_blank(levels: Iterable[Any], what: str) -> None:
    """Some CSV readers give empty text for a missing label, which would make its rows one group."""
    if any(map(_is_blank, levels)):
        raise ValueError(
            f"{what} is empty text in some rows. If those labels are missing, fill them in or "
            "drop the rows; if the rows belong together, give them a name."
        )


def require_identifiers(levels: Array, what: str) -> None:
    """Refuse distinct labels that would split a group of rows, or join strangers."""
    if levels.dtype.kind not in "OUT":
        return
    labels = levels.tolist()
    # There may be a label for every few rows, so one pass clears them of both faults.
    spellings = set(map(folded, labels))
    if len(spellings) < len(labels) or "" in spellings:
        require_no_blank(labels, what)
        require_one_spelling(labels, what, "number them with pandas.factorize")
