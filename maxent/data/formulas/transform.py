"""The values of a factor that is code, and the checks that each belongs to its row alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from scipy import sparse

from maxent.data.formulas.expression import Expression
from maxent.data.formulas.inputs import with_plain_type
from maxent.data.formulas.program import Program
from maxent.data.formulas.running import Learned
from maxent.data.formulas.vocabulary import Coding, Marked
from maxent.data.indexes import levels_of
from maxent.data.levels import EXACT_FLOATS
from maxent.data.singles import as_decimals, mended, were_singles
from maxent.linalg import Array

# A model keeps the rows on both sides of this many changes in a factor's value.
_WITNESSED_CHANGES = 15
_ROWS_TRIED_ALONE = 5
# Sums may be rounded differently in batches of different sizes.
_ROUNDING = 1e-9

_HINTS = {
    "truth value of": "Write (a > 0) & (b > 0) for 'and', | for 'or', ~ for 'not', "
    "g.isin([...]) for 'in', ifelse(test, a, b) for 'if', and pmax(a, b) for max(a, b).",
    "beyond upper and/or lower": "Widen its range, as in bs(x, df=4, lower_bound=0, "
    "upper_bound=100), or write extrapolation='clip' or 'extend'.",
    "categorical() got": "To choose a reference, write C(x, contr.treatment('b')).",
    "to Python scalars": "Use NumPy's function, which takes a whole column.",
    "convert the series": "Use NumPy's function, which takes a whole column.",
    "not Series": "Use NumPy's function, which takes a whole column.",
    "'Marked'": "C() and factor() go outermost. To multiply by categories, write C(k):x.",
    "factor() got": "Give factor() its levels=, in order, and relabel with k.map({...}).",
    "too many indices": "NumPy's function may need an array, as in x.to_numpy().",
    "multiple values for argument 'degree'": "poly takes one variable, as in poly(x, 2).",
    "Unordered Categoricals": "Make the categories ordered, or numbers, as in k.astype(int).",
    "Lengths must match": "For a choice of values, write I(g.isin(['a', 'b'])).",
    "interpreted as an integer": "A degree or a count is one number, as in poly(x, 2).",
}


@dataclass(frozen=True)
class Values:
    """What code gave: labels, numbers or a block of numbers, with a row for each row."""

    data: Any
    """A series of labels, or an array of shape (n,) or (n, m)."""
    coding: Coding | None = None
    fields: tuple[str, ...] = ()
    """The names of a block's columns."""
    spans_intercept: bool = False
    """Whether a block's columns add up to 1, so that its first may be dropped."""
    is_text: bool = False
    """Whether the labels are text that nothing marked as categories."""

    def array(self) -> Array:
        return np.asarray(self.data if self.coding is None else self.data.astype(object))


def _differs(first: Array, second: Array) -> Array:
    """A mask of the rows in which two sets of values differ by more than rounding."""
    if first.shape != second.shape:
        return np.ones(len(first), bool)
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        if np.array_equal(first, second):
            return np.zeros(len(first), bool)
        sizes = np.abs(first[np.isfinite(first)].astype(float))
        floor = _ROUNDING * np.median(sizes) if len(sizes) else 0
        is_same = np.isclose(first, second, _ROUNDING, floor, equal_nan=True)
    else:
        is_same = pd.isna(first) & pd.isna(second)
        is_known = pd.notna(first) & pd.notna(second)
        is_same[is_known] = first[is_known].astype(object) == second[is_known].astype(object)
    return np.asarray(~is_same.reshape(len(first), -1).all(axis=1))


def take(columns: Sequence[pd.Series], rows: Array) -> list[pd.Series]:
    return [series.iloc[rows].reset_index(drop=True) for series in columns]


class Transform:
    """A factor's code, fitted to the training rows."""

    def __init__(self, factor: Expression, program: Program) -> None:
        self.factor = factor
        self._program = program
        self._learned: Learned = {}
        self._witness: tuple[list[pd.Series], Array] | None = None
        self.reads_other_rows = False
        self.is_continuous = program.is_continuous

    def fit(self, columns: Sequence[pd.Series]) -> Values:
        values = self._evaluate(columns, is_learning=True)
        if not self._program.is_rowwise:
            rows = _witness_rows(columns, values)
            witness = take(columns, rows), values.array()[rows]
            self.reads_other_rows = not self._holds_apart(*witness)
            if self.reads_other_rows:
                self._refuse_outside_rows(columns, values)
            self._witness = None if self.reads_other_rows else witness
        return values

    def _refuse_outside_rows(self, columns: Sequence[pd.Series], values: Values) -> None:
        """The index here is not the frame's, so what is paired by index would be paired wrongly."""
        rows = len(columns[0])
        relabelled = [series.set_axis(pd.RangeIndex(rows, 2 * rows)) for series in columns]
        if not self._gives(relabelled, values.array()):
            raise ValueError(
                f"The term {self.factor} is random, reads the index, or takes a value for each row "
                "from outside the frame. Make it a column."
            )

    def apply(self, columns: Sequence[pd.Series]) -> Values:
        """The values of new rows. Raises `ValueError` if they would depend on their batch."""
        if self.reads_other_rows:
            raise self._batch_error()
        values = self.evaluate(columns)
        if self._witness is None:
            return values
        self.require_unchanged()
        kept, expected = self._witness
        joined = [pd.concat(pair, ignore_index=True) for pair in zip(kept, columns, strict=True)]
        # Shuffled, so that a row which is filled from its neighbour gets another.
        order = np.random.default_rng(0).permutation(len(joined[0]))
        shuffled = self.evaluate(take(joined, order)).array()
        found = np.empty_like(shuffled)
        found[order] = shuffled
        before, after = np.split(found, [len(expected)])
        if _differs(expected, before).any() or _differs(values.array(), after).any():
            raise self._batch_error()
        return values

    def require_unchanged(self) -> None:
        if self._witness is not None and not self._gives(*self._witness):
            raise ValueError(
                f"The term {self.factor} no longer gives the values that it gave in the fit: a "
                "function in it, or a variable that the function reads, has changed. Fit again."
            )

    def _batch_error(self) -> ValueError:
        return ValueError(
            f"The term {self.factor} depends on the other rows, so a prediction would depend on "
            "its batch. Compute it as a column of the frame, and fit again."
        )

    def _gives(self, columns: Sequence[pd.Series], expected: Array) -> bool:
        try:
            return not _differs(expected, self.evaluate(columns).array()).any()
        except ValueError:
            return False

    def _holds_apart(self, columns: Sequence[pd.Series], expected: Array) -> bool:
        """Whether these rows keep their values together, reversed, and away from the rest."""
        everyone = np.arange(len(expected))
        # A row is paired with itself, since code may squeeze one row into a number.
        alone = [np.array([row, row]) for row in _spread(everyone, _ROWS_TRIED_ALONE)]
        batches = [everyone, everyone[::-1], *alone]
        if not all(self._gives(take(columns, rows), expected[rows]) for rows in batches):
            return False
        positions = range(len(columns)) if len(columns) > 1 else ()
        return all(self._holds_beside_twins(columns, expected, moved) for moved in positions)

    def _holds_beside_twins(
        self, columns: Sequence[pd.Series], expected: Array, moved: int
    ) -> bool:
        """Rows that differ in one column alone share a group, though few training rows may."""
        everyone = np.arange(len(expected))
        twice = take(columns, np.tile(everyone, 2))
        (twice[moved],) = take([columns[moved]], np.r_[everyone, np.roll(everyone, 1)])
        try:
            found = self.evaluate(twice).array()
        except ValueError:  # the code need not be defined on rows that were made up
            return True
        return not _differs(expected, found[: len(expected)]).any()

    def evaluate(self, columns: Sequence[pd.Series]) -> Values:
        """The values, with no check on the batch."""
        return self._evaluate(columns, is_learning=False)

    def _evaluate(self, columns: Sequence[pd.Series], is_learning: bool) -> Values:
        """Run on the columns' own types, unless integers would overflow."""
        own = self._attempt(columns, is_learning)
        if self._program.can_overflow and any(series.dtype.kind in "iu" for series in columns):
            own = self._without_overflow(own, columns, is_learning)
        if isinstance(own, Exception):
            hint = next((hint for mark, hint in _HINTS.items() if mark in str(own)), "")
            reason = f"{str(own).rstrip('.')}. {hint}".strip()
            raise ValueError(f"Cannot use the term {self.factor}: {reason}") from own
        values, self._learned = own
        return self._as_printed(values, columns)

    def _as_printed(self, values: Values, columns: Sequence[pd.Series]) -> Values:
        """The values with each step where it would be on the decimals that any float32 print as."""
        floats = {j: series.to_numpy() for j, series in enumerate(columns) if series.dtype == float}
        narrow = {j: own.astype(np.float32) for j, own in floats.items() if were_singles(own)}
        if not narrow:
            return values
        found = {}

        def near(share: float) -> Array:
            moved = list(columns)
            for j, own in narrow.items():
                moved[j] = pd.Series(as_decimals(own, share), columns[j].index)
            if isinstance(attempt := self._attempt(moved, is_learning=False), Exception):
                raise ValueError(attempt)
            found[share] = attempt[0]
            return attempt[0].array()

        if (right := mended(own := values.array(), near)) is own:
            return values
        if values.coding is None:
            return replace(values, data=right)
        if not _differs(right, found[0.0].array()).any():
            return found[0.0]
        return replace(values, data=pd.Series(right).astype(values.data.dtype))

    def _attempt(
        self, columns: Sequence[pd.Series], is_learning: bool
    ) -> tuple[Values, Learned] | Exception:
        learned = {} if is_learning else self._learned
        try:
            return _read(self._program.run(columns, learned, is_learning), columns), learned
        except Exception as error:  # the code is the user's, so it may raise anything
            return error

    def _without_overflow(
        self, own: tuple[Values, Learned] | Exception, columns: Sequence[pd.Series], learns: bool
    ) -> tuple[Values, Learned] | Exception:
        """Floats cannot overflow, but print differently. Python's own integers settle a dispute."""

        def attempt_as(kind: type) -> tuple[Values, Learned] | Exception:
            cast = [c.astype(kind) if c.dtype.kind in "iu" else c for c in columns]
            return self._attempt(cast, learns)

        floats = attempt_as(float)
        if isinstance(floats, Exception):
            return own
        if isinstance(own, Exception):
            # Python's integers cannot overflow, so a failure that they share has another cause.
            return own if str(attempt_as(object)) == str(own) else floats
        if not _differs(floats[0].array(), own[0].array()).any():
            return own
        exact = attempt_as(object)
        if isinstance(exact, Exception):
            return own if any(map(_is_beyond_floats, columns)) else floats
        return floats if _differs(exact[0].array(), own[0].array()).any() else own


def _is_beyond_floats(series: pd.Series) -> bool:
    return series.dtype.kind in "iu" and max(int(series.max()), -int(series.min())) > EXACT_FLOATS


def _spread(items: Array, count: int) -> Array:
    """Up to this many items, evenly spaced from the first to the last."""
    return items[np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def _witness_rows(columns: Sequence[pd.Series], values: Values) -> Array:
    """The rows that would show a moved threshold: the extremes, and both sides of changes."""
    first = columns[0]
    is_sortable = first.dtype.kind in "biufmM"
    order = np.argsort(first.to_numpy() if is_sortable else first.factorize()[0], kind="stable")
    found = values.array()[order]
    changes = _spread(np.flatnonzero(_differs(found[:-1], found[1:])), _WITNESSED_CHANGES)
    return order[np.unique([0, *changes, *(changes + 1), len(order) - 1])]


def _read(result: Any, columns: Sequence[pd.Series]) -> Values:
    rows = columns[0].index
    if isinstance(result, Marked):
        return Values(_one_each(result.values, rows), result.coding)
    metadata = getattr(result, "__formulaic_metadata__", None)
    if isinstance(result, FactorValues):
        if result.__formulaic_metadata__.encoder is not None:
            raise ValueError("Write C() in the formula itself, not inside a function")
        result = result.__wrapped__
    if isinstance(result, dict | pd.DataFrame) or np.ndim(result) == 2:
        return _read_block(result, metadata, rows)
    series = _one_each(result, rows)
    if _is_scoring(series, columns):
        series = series.astype(float)
    if series.dtype.kind in "mMc":
        raise ValueError(f"It gives {series.dtype}, and not real numbers or labels")
    if series.dtype.kind in "biuf":
        return Values(series.to_numpy())
    return Values(series, Coding(), is_text=not isinstance(series.dtype, pd.CategoricalDtype))


def _is_scoring(series: pd.Series, columns: Sequence[pd.Series]) -> bool:
    """Whether categories were mapped to numbers, which pandas leaves as categories."""

    def kind(values: pd.Series) -> str:
        is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
        return str(values.cat.categories.dtype.kind) if is_categorical else "none"

    return kind(series) in "biuf" and all(kind(column) == "O" for column in columns)


def _read_block(result: Any, metadata: Any, rows: pd.Index) -> Values:
    if not isinstance(result, dict | pd.DataFrame):
        array = result.toarray() if sparse.issparse(result) else np.asarray(result)
        fields = getattr(metadata, "column_names", None) or range(array.shape[1])
        result = dict(zip(fields, array.T, strict=True))
    block = {
        field: _one_each(column, rows).to_numpy(float)
        for field, column in result.items()
        if not str(field).startswith("__")
    }
    spans = getattr(metadata, "spans_intercept", False) and metadata.drop_field == next(iter(block))
    return Values(np.array(list(block.values())).T, None, tuple(map(str, block)), spans)


def _one_each(result: Any, rows: pd.Index) -> pd.Series:
    if isinstance(result, FactorValues):
        result = result.__wrapped__
    if np.shape(result) != rows.shape:
        found = "one value" if np.ndim(result) == 0 else f"the shape {np.shape(result)}"
        raise ValueError(f"It gives {found}, and not a value for each of the {len(rows):,} rows")
    series = pd.Series(result)
    if not series.index.equals(rows):
        # Grouped operations put the row's position last. A lookup brings labels of its own.
        own = levels_of(series.index)[-1]
        is_reordering = own.dtype.kind == "i" and own.sort_values().equals(rows)
        if is_reordering and series.index.nlevels == 1:
            raise ValueError("It puts the rows in another order. Compute it as a column")
        series = series.iloc[np.argsort(own)] if is_reordering else series
    return with_plain_type(series.reset_index(drop=True))
