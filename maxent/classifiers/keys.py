"""Find the columns that a key names: one column, a term of a formula, or a variable."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import permutations
from numbers import Integral
from typing import Any

from maxent.classifiers.design import INTERCEPT, Terms
from maxent.data import frames
from maxent.data.labels import as_dict, by_label, require_distinct
from maxent.data.layout import Factor, Layout
from maxent.data.levels import lookalike
from maxent.errors import listing

# From the widest kind of key to the narrowest, which prevails.
_VARIABLE, _TERM, _COLUMN = range(3)
# An interaction of up to this many factors may be spelled in any order.
_MOST_REORDERED = 4
_SHOWN = 12


def by_key(values: Any, terms: Terms, what: str, default: Any) -> list[Any]:
    """A value for each column, from labelled values. A column that no key covers gets `default`."""
    names = terms[terms.has_intercept :]
    index = frames.index_of(values)
    is_numbered = index is not None and frames.is_default_index(index)
    if is_numbered and len(index) == len(names) and "0" not in names:
        return list(by_label(values, names, what, "the terms"))
    labelled = as_dict(values, what)
    covers = _covers(names, terms.layout)
    if strays := [key for key in labelled if _spelled(key) not in covers]:
        raise _unknown(strays, list(covers), what)
    require_distinct([_spelled(key) for key in labelled], what)
    given = {_spelled(key): value for key, value in labelled.items()}
    owners: dict[int, Hashable] = {}
    for key in sorted(given, key=lambda key: covers[key][0]):
        kind, columns = covers[key]
        for column in columns:
            if column in owners and covers[owners[column]][0] == kind:
                raise ValueError(f"{what} has both {owners[column]!r} and {key!r}, for one term.")
            owners[column] = key
    return [given[owners[j]] if j in owners else default for j in range(len(names))]


def _unknown(strays: list[Any], known: list[Any], what: str) -> ValueError:
    if INTERCEPT in strays:
        return ValueError(f"{what} is given for {INTERCEPT!r}, but the intercept is always free.")
    return ValueError(
        f"{what} is given for {listing(map(repr, strays))}, but the terms and variables are "
        f"{listing(map(repr, known), _SHOWN)}.{lookalike(strays[0], known)}"
    )


def _spelled(key: Hashable) -> Hashable:
    """An integer names the term that it spells."""
    return str(key) if isinstance(key, Integral) else key


def _covers(names: Sequence[str], layout: Layout | None) -> dict[Hashable, tuple[int, list[int]]]:
    """Every key, with its kind and its columns."""
    kinds: list[dict[Hashable, list[int]]] = [defaultdict(list) for _ in range(_COLUMN + 1)]
    for column, name in enumerate(names):
        kinds[_COLUMN][name].append(column)
    for term, columns in () if layout is None else zip(layout.terms, layout.spans, strict=True):
        for spelling in _spellings(term):
            kinds[_TERM][spelling].extend(columns)
        if len(variables := _variables(term)) == 1:
            kinds[_VARIABLE][_spelled(variables.pop())].extend(columns)
    covers: dict[Hashable, tuple[int, list[int]]] = {}
    for kind in _COLUMN, _TERM, _VARIABLE:
        for key, own in kinds[kind].items():
            covers.setdefault(key, (kind, own))
    return covers


def _spellings(term: Sequence[Factor]) -> Iterator[str]:
    labels = [factor.label for factor in term]
    return map(":".join, permutations(labels) if len(labels) <= _MOST_REORDERED else [labels])


def _variables(term: Sequence[Factor]) -> set[Hashable]:
    """The frame's columns that a term reads. A factor that is code lists its own."""
    return {name for f in term for name in getattr(f.variable, "columns", [f.variable])}
