"""Find the columns that a key names: one column, a term of a formula, or a variable."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from maxent.classifiers.callers import refuse_moved_columns
from maxent.classifiers.design import INTERCEPT, Terms
from maxent.classifiers.inference.terms import Vocabulary, spelling
from maxent.data import frames
from maxent.data.labels import as_dict, by_field, by_label, is_labelled
from maxent.data.levels import lookalike
from maxent.errors import listing

# From the widest kind of key to the narrowest, which prevails.
_VARIABLE, _TERM, _COLUMN = range(3)
_SHOWN = 12


class _Cover(NamedTuple):
    kind: int
    columns: Sequence[int]


def by_key(values: Any, terms: Terms, what: str, default: Any) -> list[Any]:
    """A value for each column, from labelled values. A column that no key covers gets `default`."""
    names = terms[terms.has_intercept :]
    index = frames.index_of(values)
    is_numbered = index is not None and frames.is_default_index(index)
    if is_numbered and len(index) == len(names) and "0" not in names:
        return list(by_label(values, names, what, "the terms"))
    given = as_dict(values, what)
    keys = _Keys(terms)
    covers = {key: cover for key in given if (cover := keys.find(str(key))) is not None}
    if strays := [key for key in given if key not in covers]:
        raise _unknown(strays, list(dict.fromkeys([*names, *keys.variables])), what)
    if terms.layout is None and names[:1] == ["x0"]:
        refuse_moved_columns(list(given), what)
    owners: dict[int, Hashable] = {}
    for key in sorted(given, key=lambda key: covers[key].kind):
        for column in covers[key].columns:
            if column in owners and covers[owners[column]].kind == covers[key].kind:
                raise ValueError(f"{what} has both {owners[column]!r} and {key!r}, for one term.")
            owners[column] = key
    return [given[owners[j]] if j in owners else default for j in range(len(names))]


def by_term(values: Any, terms: Terms, what: str) -> Any:
    """Put labelled values in the order of the terms. An integer names the term that it spells."""
    if not is_labelled(values := by_field(values, terms)):
        return values
    labels = [*values.keys(), *getattr(values, "index", ())] if hasattr(values, "keys") else []
    numbered = {str(label): label for label in labels if isinstance(label, Integral)}
    names = [numbered.get(name, name) for name in terms[terms.has_intercept :]]
    return by_label(values, names, what, "the terms")


def _unknown(strays: list[Any], known: list[Any], what: str) -> ValueError:
    if INTERCEPT in strays:
        return ValueError(f"{what} is given for {INTERCEPT!r}, but the intercept is always free.")
    return ValueError(
        f"{what} is given for {listing(map(repr, strays))}, but the terms and variables are "
        f"{listing(map(repr, known), _SHOWN)}.{lookalike(strays[0], known)}"
    )


class _Keys:
    """The columns under every key, counted without the intercept."""

    def __init__(self, terms: Terms) -> None:
        first = int(terms.has_intercept)
        self.columns: dict[str, list[int]] = defaultdict(list)
        self.terms: dict[Hashable, list[int]] = defaultdict(list)
        self.variables: dict[str, list[int]] = defaultdict(list)
        for column, name in enumerate(terms[first:]):
            self.columns[name].append(column)
        if terms.layout is None:
            return
        for term in Vocabulary(terms).terms:
            columns = (term.columns - first).tolist()
            if terms.declared is not None:
                self.terms[spelling(term.name)] += columns
            if len(term.variables) == 1:
                self.variables[min(term.variables)] += columns

    def find(self, key: str) -> _Cover | None:
        if key in self.columns:
            return _Cover(_COLUMN, self.columns[key])
        if spelling(key) in self.terms:
            return _Cover(_TERM, self.terms[spelling(key)])
        return _Cover(_VARIABLE, self.variables[key]) if key in self.variables else None
