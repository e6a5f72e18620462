"""Average marginal effects, by variable, so that interactions and transforms are followed."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from maxent.classifiers import changes
from maxent.classifiers.averages import Model, mean_probabilities, mean_slopes, slopes_along
from maxent.classifiers.changes import Change, Differences, Slope
from maxent.classifiers.design import Observed
from maxent.classifiers.inference.training import LinearTraining
from maxent.core.covariance import Covariance
from maxent.data.columns import Categories, is_number
from maxent.data.layout import Layout, Table
from maxent.linalg import Array, Matrix, View, WithIntercept, in_memory, parallel

# Over this range of log-odds, this many nodes give a mean probability to about twelve digits.
_PIECE = 4.0
_NODES = 24
# An effect is at its limit if going twice as far changes it by this share, or by next to nothing.
_SETTLED = 1e-6
_NO_EFFECT = 1e-12


class Effect(NamedTuple):
    name: str
    values: Array
    """A row for each class that is shown: the effect, and then any gradient."""
    note: str = ""


class Effects(NamedTuple):
    index: Any
    effects: Array
    errors: Array
    notes: list[str]


@dataclass(frozen=True)
class _Terms:
    """Makes the columns of the terms that a change moves, in one part."""

    layout: Layout
    first: int
    """How many columns come before the terms."""

    def changed(self, rows: Observed, table: Table, changed: Table) -> tuple[Matrix, Array]:
        """The terms that have these columns, made with their new values, and where they lie."""
        layout, columns = self.layout.part(changed)
        own = {name: changed.get(name, table[name]) for name in layout.levels}
        matrix = layout.matrix(own, len(next(iter(own.values()))))
        return matrix if rows.index is None else View(matrix, rows.index), columns + self.first


def _with_intercept(rows: Observed) -> Observed:
    return replace(rows, matrix=WithIntercept(rows.matrix))


def _no_rows(_: Observed, table: Table) -> Table:
    """Columns of no rows, which show their levels and types."""
    return {
        name: replace(own, codes=own.codes[:0]) if isinstance(own, Categories) else own[:0]
        for name, own in table.items()
    }


def _common_types(first: dict[Hashable, Any], second: dict[Hashable, Any]) -> Table:
    return {
        name: own if isinstance(own, Categories) else np.concatenate([own, second[name]])
        for name, own in first.items()
    }


def _slopes(rows: Observed, table: Table, terms: _Terms, model: Model, change: Slope) -> Array:
    # A term is linear in each of its factors, so its derivative is a sum over them.
    derivatives = change.derivatives(table).items()
    parts = [terms.changed(rows, table, {name: rates}) for name, rates in derivatives]
    matrices, columns = map(list, zip(*parts, strict=True))
    return mean_slopes(rows, model, matrices, columns)


def _at_setting(
    rows: Observed, table: Table, terms: _Terms, change: Differences, level: int
) -> tuple[Matrix, Array] | None:
    try:
        changed = change.setting(table, level)
    except ValueError:  # such as a combination of labels that the fit never saw
        return None
    return terms.changed(rows, table, changed)


def _probabilities(rows: Observed, model: Model, part: tuple[Matrix, Array] | None) -> Array | None:
    return None if part is None else mean_probabilities(rows, model, *part)


class _Averager:
    """Takes means over the training rows."""

    def __init__(self, training: LinearTraining, model: Model) -> None:
        fitted, _, self.sample = training.data
        self.model = model
        self.first = int(training.terms.has_intercept)
        self.terms = training.terms
        source = fitted.design.source
        self.rows = source.map(_with_intercept) if self.first else source
        self.tables = self.sample.tables
        self.layout: Layout = getattr(self.sample.encoder, "layout", self.sample.encoder)
        self.moved = _Terms(self.layout, self.first)
        shown = 1 if len(model.coef) == 1 else len(model.coef) + 1
        self.shape = shown, 1 + model.has_gradients * model.coef.size

    def effects(self) -> Iterator[Effect]:
        offset = self.sample.offset_variable
        for effect in self._through_terms():
            if offset is not None and effect.name == str(offset):
                # The averages hold the offset still, so they would give a part of the effect.
                yield Effect(effect.name, np.full(self.shape, np.nan), "it is also the offset")
            else:
                yield effect

    def _through_terms(self) -> Iterator[Effect]:
        if self.tables is None:
            names = self.terms[self.first :]
            yield from map(Effect, names, self._lone_slopes(np.arange(len(names))))
            return
        if not isinstance(self.sample.encoder, Layout):
            for change in changes.of_formula(self.sample.encoder, in_memory(self.tables)):
                yield from self._of_change(change)
            return
        kinds = self.rows.reduce(_no_rows, self.tables, combine=_common_types)
        table = {name: kinds[name] for name in self.layout.levels}
        lone = self._lone_columns(table)
        slopes = dict(zip(lone, self._lone_slopes(np.array(list(lone.values()), int)), strict=True))
        for name, column in table.items():
            if name in lone:
                yield Effect(str(name), slopes[name])
            else:
                yield from self._of_change(changes.of_column(str(name), name, column))

    def _lone_columns(self, table: Table) -> dict[Hashable, int]:
        """The column of each numeric variable that is one term as it stands, and in no other."""
        lone = {}
        for name, column in table.items():
            if is_number(column):
                part, columns = self.layout.part([name])
                if len(part.terms) == len(part.terms[0]) == 1:
                    lone[name] = columns[0]
        return lone

    def _lone_slopes(self, columns: Array) -> Array:
        """Such columns act only through the scores, so the slopes in those can serve them all."""
        compared, width = self.model.coef.shape
        columns = columns + self.first
        own = self.model.coef[:, columns].T
        if not (self.model.has_gradients and len(columns)):
            _, jacobian = self.rows.reduce(slopes_along, self.model, own[:0])
            return (own @ jacobian.T)[:, :, None]
        is_few = len(columns) <= compared
        along, jacobian = self.rows.reduce(
            slopes_along, self.model, own if is_few else np.eye(compared)
        )
        slopes = along if is_few else np.tensordot(own, along, 1)
        for effect, column in zip(slopes, columns, strict=True):
            effect[:, 1 + column :: width] += jacobian
        return slopes

    def _of_change(self, change: Change) -> list[Effect]:
        if isinstance(change, Differences):
            return self._differences(change)
        if not isinstance(change, Slope):
            return [Effect(change.name, np.full(self.shape, np.nan), change.note)]
        slopes = self.rows.reduce(_slopes, self.tables, self.moved, self.model, change)
        return [Effect(change.name, slopes)]

    def _differences(self, change: Differences) -> list[Effect]:
        if not change.names:
            return []
        first, *others = self._at_levels(change)
        effects = []
        for name, means in zip(change.names, others, strict=True):
            is_defined = np.isfinite(means[:, 0] + first[:, 0]).all()
            note = "" if is_defined else "a term has no value for some rows at this level"
            effects.append(Effect(name, means - first, note))
        return effects

    def _at_levels(self, change: Differences) -> Sequence[Array] | Array:
        count = len(change.names) + 1
        if count > _NODES and len(self.model.coef) == 1 and change.variable is not None:
            part, _ = self.layout.part([change.variable])
            (factor, *partners), *other_terms = part.terms
            if not (partners or other_terms or factor.basis):
                return self._at_many_levels(change, count)
        return [self._at_level(change, level) for level in range(count)]

    def _at_many_levels(self, change: Differences, count: int) -> Array:
        """Dummies that interact with nothing only shift the score, in which the mean is smooth."""
        parts = self.rows.map(_at_setting, self.tables, self.moved, change, count - 1)
        columns = self.layout.part([change.variable])[1] + self.first
        last = columns[-1]

        def shifted(shift: float) -> Array:
            coef = self.model.coef.copy()
            coef[0, last] = shift
            return self.rows.reduce(_probabilities, replace(self.model, coef=coef), parts)[0]

        dropped = count - len(columns)
        means = _interpolated(shifted, np.r_[np.zeros(dropped), self.model.coef[0, columns]])
        if self.model.has_gradients:
            # The derivative in the shift belongs to each level's own coefficient.
            derivatives = means[dropped:, 1 + last].copy()
            means[:, 1 + last] = 0
            means[np.arange(dropped, count), 1 + columns] = derivatives
        return means[:, None]

    def _at_level(self, change: Differences, level: int) -> Array:
        with np.errstate(invalid="ignore"):
            parts = self.rows.map(_at_setting, self.tables, self.moved, change, level)
            means = self.rows.reduce(_probabilities, self.model, parts)
        return np.full(self.shape, np.nan) if means is None else means


def _interpolated(function: Callable[[float], Array], shifts: Array) -> Array:
    """The function at each shift, from Chebyshev's nodes wherever shifts are crowded."""
    pieces = np.floor(shifts / _PIECE + 0.5)
    found: dict[int, Array] = {}
    for piece in np.unique(pieces):
        own = np.flatnonzero(pieces == piece)
        if len(own) <= _NODES:
            values = np.array([function(shift) for shift in shifts[own]])
        else:
            nodes = chebyshev.chebpts1(_NODES)
            at_nodes = [function((piece + node / 2) * _PIECE) for node in nodes]
            series = chebyshev.chebfit(nodes, at_nodes, _NODES - 1)
            values = chebyshev.chebvander(2 * (shifts[own] / _PIECE - piece), _NODES - 1) @ series
        found.update(zip(own, values, strict=True))
    return np.array([found[position] for position in range(len(shifts))])


def marginal_effects(
    training: LinearTraining, coef: Array, covariance: Covariance | None
) -> Effects:
    """The effects, with standard errors by the delta method."""
    import pandas as pd

    labels = training.labels
    has_errors = covariance is not None
    reference = labels.index(training.reference)
    model = Model(coef.reshape(len(labels) - 1, -1), reference, not training.has_odds, has_errors)
    with parallel(training.n_jobs):
        training.require_unchanged()
        averager = _Averager(training, model)
        found = list(averager.effects())
    shown, width = averager.shape
    stack: Array = np.array([effect.values for effect in found]).reshape(len(found), shown, width)
    stack = stack.transpose(1, 0, 2).reshape(-1, width)
    errors = np.full(len(stack), np.nan)
    if covariance is not None:
        errors = covariance.along(stack[:, 1:] @ covariance.directions).estimable_errors()
    index: Any = pd.Index([effect.name for effect in found], name="variable")
    if shown > 1:
        index = pd.MultiIndex.from_product([labels, index], names=["class", "variable"])
    return Effects(index, stack[:, 0], errors, [effect.note for effect in found] * shown)


def in_the_limit(training: LinearTraining, coef: Array, found: Effects) -> Effects:
    """With the effects that read a separated term at their limit, or NaN if they have none."""
    is_open = np.isnan(found.errors) & np.isfinite(found.effects)
    if training.far_out is None or not is_open.any():
        return found
    far, farther = (
        marginal_effects(training, coef + steps * training.far_out, None).effects
        for steps in (1, 2)
    )
    limits = np.where(np.isclose(far, farther, _SETTLED, _NO_EFFECT), farther, np.nan)
    return found._replace(effects=np.where(is_open, limits, found.effects))
