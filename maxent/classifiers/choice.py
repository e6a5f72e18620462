"""The conditional logit, for choices among sets of alternatives."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from maxent.classifiers.design import Terms
from maxent.classifiers.estimator import LikelihoodClassifier
from maxent.classifiers.inference.training import ChoiceTraining, Training
from maxent.classifiers.inputs import Cases, Labelled, read_weights, require_in_order, shared_index
from maxent.classifiers.labels import one_per_row
from maxent.classifiers.new_rows import matrix_for_prediction, require_unseen_policy
from maxent.classifiers.samples import Sample, names_a_column
from maxent.classifiers.scoring import accuracy
from maxent.classifiers.sets import Sets
from maxent.classifiers.summary import Summarised
from maxent.core.cumulants import ragged_softmax
from maxent.core.options import MAX_ITER, TOL
from maxent.data import frames
from maxent.data.columns import Categories
from maxent.data.levels import as_labels, encode, plain, require_identifiers
from maxent.data.numbers import as_finite, as_weights, one_number_each, reject_non_finite
from maxent.data.order import aligned, one_label_each
from maxent.data.sources import by_name
from maxent.linalg import Array, InMemory, Matrix
from maxent.typing import Amounts, ByRow, Data, Limits


class ConditionalLogit(Summarised, LikelihoodClassifier):
    """P(row is chosen) ∝ exp(b·x) within each group. Make one with `conditional_logit`.

    Parameters
    ----------
    l2, l1, prior_mean, bounds, standardize, solver, tol, max_iter, n_jobs, unseen, missing
        Those that `conditional_logit` was given.

    Attributes
    ----------
    coef_ : ndarray of shape (d,)
    terms_ : list of str
    loglik_, l2_, l1_, separation_, report_, n_iter_
        As in `ConditionalMaxEnt`.
    """

    _title = "Conditional logit"
    coef_: Array

    def __init__(
        self,
        l2: Amounts = "auto",
        l1: Amounts = 0.0,
        solver: str = "newton",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        unseen: str = "raise",
        missing: str = "raise",
        *,
        prior_mean: Amounts | None = None,
        bounds: Limits | None = None,
        standardize: bool = False,
    ) -> None:
        self.l2, self.l1, self.solver, self.tol = l2, l1, solver, tol
        self.max_iter, self.n_jobs, self.unseen = max_iter, n_jobs, unseen
        self.missing = missing
        self.prior_mean = prior_mean
        self.bounds = bounds
        self.standardize = standardize

    def fit(self, *arguments: object, **options: object) -> Self:
        """Not available, since the groups and terms come from `conditional_logit`."""
        raise TypeError("Fit a choice model with conditional_logit(formula, data, group=...).")

    def _fit_sample(
        self, sample: Sample, group_column: Any, offset_column: Any, has_counts: bool
    ) -> Self:
        matrix = sample.matrix
        terms = Terms.of(sample.width, sample.encoder, formula=sample.formula)
        require_unseen_policy(self.unseen)
        if not terms.columns:
            raise ValueError("A choice model has no intercept, so it needs at least one term.")
        codes, labels = _read_groups(sample.given("group"), matrix.shape[0], sample.index)
        wins = _read_wins(sample.given("y"), codes, labels, has_counts)
        sets = Sets.of(codes, wins, _group_weights(sample, codes, labels))
        if not len(sets.codes):
            raise ValueError(
                "No group has more than one row and a winner, so there is no choice to model."
            )
        offset = _read_offset(sample.given("offset"), len(codes), sample.index)
        has_won = np.concatenate([np.ones(len(sets.leaders), bool), sets.has_won])
        crosstab = sample.crosstab(InMemory(Labelled(has_won, has_won, sets.members)), 2)
        rows = Cases.of(np.array([False, True]), None, sets.weights, sets.leaders)
        rows = replace(rows, crosstab=crosstab, is_grouped=has_counts)
        name = partial(reject_non_finite, matrix, lambda row, j: f"{terms[j]!r} at row {row}")
        fitted = self._solve(partial(sets.design, matrix, terms, offset), rows, name)
        self.coef_ = self.beta_ = fitted.coefficients[0]
        self.terms_ = list(terms)
        self._encoder = sample.encoder
        self._group_column = group_column
        self._offset_column = offset_column
        self._needs_offset = offset is not None
        self._has_counts = has_counts
        self._training: Training | None = ChoiceTraining(self, fitted, rows, sample, sets.tally)
        if len(sets.codes) < len(labels):
            self._training.left_out = _without_winner(codes, wins, labels)
        return self

    def _read_sets(self, data: Any, group: Any, offset: Any) -> tuple[Matrix, Array, Array | None]:
        """The columns of new rows, the code of each row's group, and their offsets."""
        group = self._group_column if group is None else group
        if group is None:
            raise ValueError(
                "This model was fitted with an array of groups, so prediction needs group= too."
            )
        matrix = matrix_for_prediction(data, self._encoder, self.unseen)
        values = frames.column(data, group) if names_a_column(group) else group
        count = matrix.shape[0]
        offset = self._offset_for(data, offset)
        index = shared_index(data, group=values, offset=offset)
        return matrix, _read_groups(values, count, index)[0], _read_offset(offset, count, index)

    def _by_group(self, data: Any, group: Any, offset: Any) -> tuple[Array, Array]:
        """The log probability of each row within its group, and the groups' codes."""
        matrix, codes, shifts = self._read_sets(data, group, offset)
        scores = self._products(matrix, self.coef_, "The data", self.terms_)
        if shifts is not None:
            scores = scores + shifts
        starts = np.concatenate([[0], np.cumsum(np.bincount(codes))])
        log_totals = ragged_softmax(scores[np.argsort(codes, kind="stable")], starts)[1]
        return scores - log_totals[codes], codes

    def predict_log_proba(
        self, X: Data, group: ByRow | None = None, offset: ByRow | None = None
    ) -> Array:
        """The log of `predict_proba`.

        Parameters
        ----------
        X : frame
            A row for each alternative.
        group : array or column name, optional
            The choice that each row belongs to. By default, the column that the fit used.
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._by_group(X, group, offset)[0]

    def predict_proba(
        self, X: Data, group: ByRow | None = None, offset: ByRow | None = None
    ) -> Array:
        """The probability that each row is the one chosen from its group, of shape (n,).

        Parameters
        ----------
        X : frame
            A row for each alternative.
        group : array or column name, optional
            The choice that each row belongs to. By default, the column that the fit used.
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (n,)
        """
        return np.exp(self.predict_log_proba(X, group, offset))

    def predict(self, X: Data, group: ByRow | None = None, offset: ByRow | None = None) -> Array:
        """True for the most probable row of each group: the first, if several tie.

        Parameters
        ----------
        X : frame
            A row for each alternative.
        group : array or column name, optional
            The choice that each row belongs to. By default, the column that the fit used.
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (n,)
        """
        return _likeliest(*self._by_group(X, group, offset))

    def score(
        self,
        X: Data,
        y: ByRow,
        sample_weight: ByRow | None = None,
        group: ByRow | None = None,
        offset: ByRow | None = None,
    ) -> float:
        """The weighted share of rows that are rightly predicted to be chosen or not.

        After a fit to counts, `y` is counts too, and each win stands for a copy of its group.

        Parameters
        ----------
        X : frame
            A row for each alternative.
        y : array or column name, optional
            Which rows were chosen.
        sample_weight : array of shape (n,), optional
        group : array or column name, optional
            The choice that each row belongs to. By default, the column that the fit used.
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        float
        """
        logs, groups = self._by_group(X, group, offset)
        predicted = _likeliest(logs, groups)
        y = by_name(X, y, "y")
        index = shared_index(X, y=y, sample_weight=sample_weight, group=group, offset=offset)
        codes, labels = encode(one_per_row(y, len(predicted)), "y")
        outcomes = [Categories(codes, tuple(labels))]
        if not self._has_counts:
            return accuracy(predicted, self.classes_, X, _as_chosen(outcomes), sample_weight)
        wins = as_weights(_as_counts(outcomes), len(codes), "y")
        totals = np.bincount(groups, wins)[groups]
        given = 1 if sample_weight is None else by_name(X, sample_weight, "sample_weight")
        weights = read_weights(given, len(codes), "sample_weight", index)
        return float(weights @ np.where(predicted, wins, totals - wins) / (weights @ totals))


def _likeliest(logs: Array, codes: Array) -> Array:
    order = np.lexsort((-logs, codes))
    best = np.zeros(len(codes), bool)
    best[order[np.flatnonzero(np.diff(codes[order], prepend=-1))]] = True
    return best


def _read_groups(group: Any, count: int, index: Any) -> tuple[Array, Array]:
    require_in_order(group, "group")
    codes, labels = encode(one_label_each(group, count, "group", index), "group")
    require_identifiers(labels, "group")
    return codes, labels


def _group_weights(sample: Sample, codes: Array, labels: Array) -> Array:
    weights = np.ones(len(labels))
    if (given := sample.given("weights")) is None:
        return weights
    by_row = read_weights(given, len(codes), "weights", sample.index)
    weights[codes] = by_row
    if (uneven := by_row != weights[codes]).any():
        raise ValueError(
            "weights must be the same within a group, but differ in "
            f"{plain(labels[codes[uneven][0]])!r}."
        )
    return weights


def _read_offset(offset: Any, count: int, index: Any) -> Array | None:
    if offset is None:
        return None
    require_in_order(offset, "offset")
    return one_number_each(aligned(offset, index, "offset"), "offset", count)


def _as_numbers(outcome: Any) -> Array:
    if not isinstance(outcome, Categories):
        return outcome
    words = {"no": 0, "yes": 1, "false": 0, "true": 1}
    levels = [words.get(str(level).casefold(), level) for level in outcome.levels]
    return as_labels(levels)[outcome.codes]


def _as_chosen(outcomes: list[Any]) -> Array:
    """A mask of the rows that were chosen."""
    outcome = _as_numbers(outcomes[0])
    if len(outcomes) > 1 or not ((outcome == 0) | (outcome == 1)).all():
        raise ValueError(
            "The outcome of a choice model must be one column of 0 and 1, booleans, or yes and no. "
            "If it is how often each row won, pass counts=True."
        )
    return np.asarray(outcome, bool)


def _as_counts(outcomes: list[Any]) -> Array:
    if len(outcomes) > 1:
        raise ValueError("With counts=True, the outcome must be one column: each row's wins.")
    return as_finite(_as_numbers(outcomes[0]), "With counts=True, the outcome")


def _read_wins(outcomes: list[Any], codes: Array, labels: Array, has_counts: bool) -> Array:
    """How often each row won."""
    if has_counts:
        wins = _as_counts(outcomes)
        if wins[row := wins.argmin()] < 0:
            raise ValueError(
                f"counts must not be negative, but group {plain(labels[codes[row]])!r} has "
                f"{wins[row]:g}."
            )
        return wins
    chosen = _as_chosen(outcomes)
    counts = np.bincount(codes[chosen], minlength=len(labels))
    if (wrong := counts > 1).any():
        raise ValueError(
            f"A group may have only one chosen row, but {wrong.sum():,} have more: group "
            f"{plain(labels[wrong][0])!r} has {counts[wrong][0]}. If each is a separate choice "
            "from the whole group, pass counts=True. For matched sets with several cases, that "
            "is Breslow's approximation, which pulls odds ratios towards 1."
        )
    return chosen


def _without_winner(codes: Array, wins: Array, labels: Array) -> tuple[str, ...]:
    """What a summary says of such groups."""
    empty = labels[np.bincount(codes, wins) == 0]
    if not len(empty):
        return ()
    return (
        f"Groups with no winner carry no information: {len(empty):,} left out, such as "
        f"{plain(empty[0])!r}.",
    )
