"""The conditional logit, for choices among sets of alternatives."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from maxent.classifiers.design import Design, Terms, written_out
from maxent.classifiers.estimator import LikelihoodClassifier
from maxent.classifiers.inference.training import ChoiceTraining, Training
from maxent.classifiers.inputs import (
    Cases,
    Labelled,
    one_per_row,
    read_weights,
    require_in_order,
    shared_index,
)
from maxent.classifiers.penalties import Bounds, ByTerm
from maxent.classifiers.samples import (
    Sample,
    matrix_for_prediction,
    names_a_column,
    require_unseen_policy,
)
from maxent.classifiers.scoring import accuracy
from maxent.classifiers.summary import Summarised
from maxent.core.cumulants import Choice, ragged_softmax
from maxent.core.dual import Dual
from maxent.core.features import Ragged
from maxent.core.options import MAX_ITER, TOL
from maxent.data import frames
from maxent.data.columns import Categories
from maxent.data.levels import as_labels, encode, plain
from maxent.data.numbers import reject_non_finite
from maxent.data.sources import by_name
from maxent.linalg import Array, InMemory, Matrix, Rows, View, Weighted, column_sums, gather, wrap


class ConditionalLogit(Summarised, LikelihoodClassifier):
    """P(row is chosen) ∝ exp(b·x) within each group. Make one with `conditional_logit`.

    Attributes
    ----------
    coef_ : ndarray of shape (d,)
    terms_ : list of str
    loglik_, l2_, l1_, separation_, report_, n_iter_
        As in `ConditionalMaxEnt`.
    """

    _title = "Conditional logit"

    def __init__(
        self,
        l2: ByTerm = "auto",
        l1: ByTerm = 0.0,
        solver: str = "newton",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        unseen: str = "raise",
        missing: str = "raise",
        *,
        prior_mean: ByTerm = None,
        bounds: Bounds = None,
        standardize: bool = False,
    ) -> None:
        self.l2, self.l1, self.solver, self.tol = l2, l1, solver, tol
        self.max_iter, self.n_jobs, self.unseen = max_iter, n_jobs, unseen
        self.missing = missing
        self.prior_mean = prior_mean
        self.bounds = bounds
        self.standardize = standardize

    def fit(self, *arguments: Any, **options: Any) -> Self:
        """Not available, since the groups and terms come from `conditional_logit`."""
        raise TypeError("Fit a choice model with conditional_logit(formula, data, group=...).")

    def _fit_sample(self, sample: Sample, group_column: str | None) -> Self:
        matrix, terms = (
            sample.matrix,
            Terms.of(sample.width, sample.encoder, formula=sample.formula),
        )
        require_unseen_policy(self.unseen)
        if not terms.columns:
            raise ValueError("A choice model has no intercept, so it needs at least one term.")
        codes, labels = _read_groups(sample.given("group"), matrix.shape[0], sample.index)
        chosen = _chosen_rows(sample.given("y"), codes, labels)
        weights = np.ones(len(labels))
        if (given := sample.given("weights")) is not None:
            by_row = read_weights(given, len(codes), "weights", sample.index)
            weights = by_row[chosen]
            if (uneven := by_row != weights[codes]).any():
                raise ValueError(
                    "weights must be the same within a group, but differ in "
                    f"{plain(labels[codes[uneven][0]])!r}."
                )
        # A set of one alternative says nothing.
        sizes = (np.bincount(codes) - 1) * (weights > 0)
        if not sizes.any():
            raise ValueError("No group has more than one row, so there is no choice to model.")
        is_other = sizes[codes] > 0
        is_other[chosen] = False
        others = np.flatnonzero(is_other)
        others, used = others[np.argsort(codes[others], kind="stable")], sizes > 0
        offered = None if used.all() else np.flatnonzero(used[codes])
        outcomes = is_other if offered is None else is_other[offered]
        crossing = sample.crossing(InMemory(Labelled(outcomes, outcomes, offered)), 2)
        rows = Cases.of(np.array([False, True]), None, weights[used], chosen[used])
        rows = replace(rows, crossing=crossing)
        sizes = sizes[used]

        def make_design() -> Design:
            first, second = (
                gather(View(matrix, r)).stored() for r in (others, chosen[codes[others]])
            )
            features = Ragged(wrap(first - second), np.concatenate([[0], np.cumsum(sizes)]))
            # The differences no longer show α, the mean of the chosen rows.
            mean = column_sums(View(matrix, rows.index), rows.weights / rows.weight)
            design = written_out(features, Choice(), terms, rows.weights, origin=mean)
            dual = design.dual
            units = replace(dual.units, anchor=mean)
            dual = Dual(dual.rows, dual.cumulant, dual.scales, units)
            return replace(design, dual=dual, columns=_offered(matrix, offered, weights[codes]))

        name = partial(reject_non_finite, matrix, lambda row, j: f"{terms[j]!r} at row {row}")
        fitted = self._solve(make_design, rows, name)
        self.coef_ = self.beta_ = fitted.coefficients[0]
        self.terms_, self._encoder, self._group_column = list(terms), sample.encoder, group_column
        self._training: Training | None = ChoiceTraining(self, fitted, rows, sample)
        return self

    def _read_sets(self, data: Any, group: Any) -> tuple[Matrix, Array]:
        """The columns of new rows, and the code of each row's group."""
        group = self._group_column if group is None else group
        if group is None:
            raise ValueError(
                "This model was fitted with an array of groups, so prediction needs group= too."
            )
        matrix = matrix_for_prediction(data, self._encoder, self.unseen)
        values = frames.column(data, group) if names_a_column(group) else group
        return matrix, _read_groups(values, matrix.shape[0], frames.index_of(data))[0]

    def _by_group(self, data: Any, group: Any) -> tuple[Array, Array]:
        """The log probability of each row within its group, and the groups' codes."""
        matrix, codes = self._read_sets(data, group)
        scores = self._products(matrix, self.coef_, "The data", self.terms_)
        starts = np.concatenate([[0], np.cumsum(np.bincount(codes))])
        return scores - ragged_softmax(scores[np.argsort(codes, kind="stable")], starts)[1][
            codes
        ], codes

    def predict_log_proba(self, X: Any, group: Any = None) -> Array:
        """The log of `predict_proba`."""
        return self._by_group(X, group)[0]

    def predict_proba(self, X: Any, group: Any = None) -> Array:
        """The probability that each row is the one chosen from its group, of shape (n,)."""
        return np.exp(self.predict_log_proba(X, group))

    def predict(self, X: Any, group: Any = None) -> Array:
        """True for the most probable row of each group: the first, if several tie."""
        logs, codes = self._by_group(X, group)
        order, best = np.lexsort((-logs, codes)), np.zeros(len(codes), bool)
        best[order[np.flatnonzero(np.diff(codes[order], prepend=-1))]] = True
        return best

    def score(self, X: Any, y: Any, sample_weight: Any = None, group: Any = None) -> float:
        """The weighted share of rows that are rightly predicted to be chosen or not."""
        predicted = self.predict(X, group)
        y = by_name(X, y, "y")
        shared_index(X, y=y, sample_weight=sample_weight, group=group)
        codes, labels = encode(one_per_row(y, len(predicted)), "y")
        chosen = _as_chosen([Categories(codes, tuple(labels))])
        return accuracy(predicted, self.classes_, X, chosen, sample_weight)


def _offered(matrix: Matrix, offered: Array | None, weights: Array) -> Rows[Weighted]:
    """The rows of the groups that were fitted, each with its group's weight."""
    if offered is not None:
        matrix = View(matrix, offered)
        weights = weights[offered]
    return InMemory(Weighted(matrix, weights / weights.sum()))


def _read_groups(group: Any, count: int, index: Any) -> tuple[Array, Array]:
    require_in_order(group, "group")
    return encode(frames.one_label_each(group, count, "group", index), "group")


def _as_chosen(outcomes: list[Any]) -> Array:
    """A mask of the rows that were chosen."""
    outcome = outcomes[0]
    if isinstance(outcome, Categories):
        words = {"no": 0, "yes": 1, "false": 0, "true": 1}
        outcome = as_labels([words.get(str(v).casefold(), v) for v in outcome.levels])[
            outcome.codes
        ]
    if len(outcomes) > 1 or not np.isin(outcome, (0, 1)).all():
        raise ValueError(
            "The outcome of a choice model must be one column of 0 and 1, booleans, or yes and no."
        )
    return np.asarray(outcome, bool)


def _chosen_rows(outcomes: list[Any], codes: Array, labels: Array) -> Array:
    """The chosen row of each group."""
    rows = np.flatnonzero(_as_chosen(outcomes))
    if (wrong := (counts := np.bincount(codes[rows], minlength=len(labels))) != 1).any():
        raise ValueError(
            f"Each group needs exactly one chosen row, but {wrong.sum():,} do not: group "
            f"{plain(labels[wrong][0])!r} has {counts[wrong][0]}."
        )
    return rows[np.argsort(codes[rows])]
