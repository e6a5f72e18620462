"""What a fit keeps of its training data, to compute standard errors when they are asked for."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from maxent.classifiers.fitting import Fitted
from maxent.classifiers.inputs import Rows
from maxent.classifiers.samples import Sample, names_a_column
from maxent.core.curvature import DENSE_LIMIT
from maxent.core.minimise import minimise
from maxent.core.penalty import Penalty
from maxent.core.probit import ExpectedProbit, Probit
from maxent.core.problem import Problem
from maxent.data import frames
from maxent.data.levels import as_labels, encode, encode_jointly, plain
from maxent.linalg import (
    Array,
    Codes,
    Matrix,
    Stack,
    is_lazy,
    moments,
    parallel,
    row_blocks,
    summed,
    total,
    wrap,
)
from maxent.linalg.lazy import in_chunks

# Up to this many parameters, a pickle carries the sums that a summary needs.
_PICKLED_PARAMETERS = 300
_MOST_LAZY_TOTALS = 20_000_000


def _lazy_groups(groups: Any, sample: Sample) -> Array:
    labels = in_chunks(as_labels, sample.frame.beside(groups, "groups"))
    return labels if sample.kept is None else labels[sample.kept]


@summed(is_bulky=True)
def _cluster_totals(matrix: Matrix, factors: Array, codes: Array, count: int) -> tuple[Any, ...]:
    """For each row of factors, the (clusters, d) sums of factor·x."""

    def sums(cut: slice) -> tuple[Any, ...]:
        rows = matrix.take(cut).load().stored()
        return tuple(Codes(codes[cut], count, 0, own[cut]).stored().T @ rows for own in factors)

    return total(sums, row_blocks(matrix, sums=count))


@summed()
def _score_products(matrix: Matrix, factors: Array, weights: Array) -> Array:
    """Σ weight·s·sᵀ, where s = factors ⊗ x."""
    c, d = len(factors), matrix.shape[1]

    def grams(cut: slice) -> Array:
        pairs = factors[:, None, cut] * (factors[:, cut] * weights[cut])
        return matrix.take(cut).load().gram(pairs.reshape(c * c, -1))

    sums = total(grams, row_blocks(matrix, c * c, sums=d))
    return sums.reshape(c, c, d, d).transpose(0, 2, 1, 3).reshape(c * d, -1)


class Evidence(ABC):
    """It refers to the training rows without copying them, and leaves them out of a pickle."""

    def __init__(self, model: Any, fitted: Fitted, rows: Rows, sample: Sample) -> None:
        self._data: tuple[Fitted, Rows, Sample] | None = fitted, rows, sample
        self.title, self.outcome, self.n_jobs = model._title, sample.outcome, model.n_jobs
        self.terms, self.aliased, self.size = fitted.design.terms, fitted.aliased, len(fitted.beta)
        self.is_firth, self.l1 = (
            getattr(model, "firth", False),
            getattr(model, "l1_", None) or getattr(model, "l1", 0),
        )
        self.has_odds, self.is_grouped = fitted.loss.is_exponential, rows.is_grouped
        given = (sample.beside.get(name) for name in ("sample_weight", "weights"))
        self.is_weighted = any(
            v is not None for v in (*given, getattr(model, "class_weight", None))
        )
        self.dropped = 0 if sample.kept is None else int((~sample.kept).sum())

    @property
    def data(self) -> tuple[Fitted, Rows, Sample]:
        if self._data is None:
            raise ValueError(
                "This needs the training rows, which a pickle or a copy leaves out. Fit the "
                "model again."
            )
        return self._data

    def require_unchanged(self) -> None:
        if self._data is not None:
            fitted, rows, _ = self._data
            loglik = -fitted.loss.evaluate(fitted.beta)[0] * rows.weights.sum()
            if not np.isclose(loglik, fitted.loglik, rtol=1e-11, atol=0):
                raise ValueError(
                    "The training data were changed in place after the fit. Fit the model again."
                )

    def __getstate__(self) -> dict[str, Any]:
        # The chunks of a Dask collection may be dear to read, or gone with their cluster.
        is_at_hand = self._data is not None and not self._data[0].loss.is_lazy
        if is_at_hand and self.size <= _PICKLED_PARAMETERS and not self.l1:
            with parallel(self.n_jobs), suppress(ValueError):
                self.require_unchanged()
                for name in "counts", "null_loglik", "to_user", "inverse_information", "spreads":
                    getattr(self, name)
        return vars(self) | {"_data": None}

    @cached_property
    def counts(self) -> tuple[int, float, bool]:
        """The rows used, their total weight, and whether the labels are soft."""
        rows = self.data[1]
        is_soft = rows.is_grouped and not self.is_weighted and bool((rows.weights % 1).any())
        count = (
            len(np.unique(rows.index))
            if rows.is_grouped and rows.index is not None
            else len(rows.weights)
        )
        return count, float(rows.weights.sum()), is_soft

    @cached_property
    def _free(self) -> Array:
        return np.tile(~self.aliased, self.size // len(self.aliased))

    @cached_property
    def inverse_information(self) -> Array:
        """In the design's units, with zeros for aliased terms."""
        fitted, free = self.data[0], self._free
        if self.size > DENSE_LIMIT:
            raise ValueError(
                f"Standard errors need at most {DENSE_LIMIT:,} parameters, but there are "
                f"{self.size:,}."
            )
        loss = fitted.loss
        if isinstance(loss, Probit):
            loss = ExpectedProbit(**{f.name: getattr(loss, f.name) for f in fields(loss) if f.init})
        root = loss.upper_root(fitted.beta, loss.hessian(fitted.beta), free)
        upper, inverse = np.triu(lapack.dpotri(root)[0]), np.zeros((self.size, self.size))
        inverse[np.ix_(free, free)] = (upper + np.triu(upper, 1).T) / self.counts[1]
        return inverse

    @cached_property
    def spreads(self) -> tuple[Array, Array]:
        """Σ w·s·sᵀ and Σ w²·s·sᵀ of the rows' scores s."""
        rows = self.data[1]
        if rows.is_grouped and rows.index is not None:
            by_row = self._clustered(rows.index)
            return (by_row if self.counts[2] else self._spread(rows.weights)), by_row
        first = self._spread(rows.weights)
        return first, self._spread(rows.weights**2) if self.is_weighted else first

    def clustered_spread(self, groups: Any) -> tuple[Array, int]:
        """The spread of the clusters' total scores, and how many clusters there are."""
        _, rows, sample = self.data
        if names_a_column(groups):
            frame = getattr(sample.frame, "data", None) if is_lazy(rows.weights) else sample.frame
            if not hasattr(frame, "columns"):
                raise ValueError(
                    "groups can name a column only after a fit on a frame. Pass an array."
                )
            groups = frames.column(frame, groups)
        labels = _lazy_groups(groups, sample) if is_lazy(rows.weights) else self._clusters(groups)
        codes, clusters = encode(labels if rows.index is None else labels[rows.index], "groups")
        if len(clusters) < 2:
            raise ValueError("Clustered errors need at least two groups.")
        return self._clustered(codes) * (len(clusters) / (len(clusters) - 1)), len(clusters)

    def _clusters(self, groups: Any) -> Array:
        return self.data[2].label_rows(groups, "groups")

    def _clustered(self, codes: Array) -> Array:
        count, weights = codes.max() + 1, self.data[1].weights
        if is_lazy(codes) and count * self.size > _MOST_LAZY_TOTALS:
            raise ValueError(
                f"On a Dask collection, groups × parameters may be at most {_MOST_LAZY_TOTALS:,}, "
                f"but there are {count:,} groups and {self.size:,} parameters."
            )
        matrix, factors = self._scores()
        totals = _cluster_totals(matrix, factors * weights, codes, count)
        return moments(Stack([wrap(part) for part in totals]), np.ones(count))[1]

    def _spread(self, weights: Array) -> Array:
        return _score_products(*self._scores(), weights)

    @cached_property
    @abstractmethod
    def to_user(self) -> tuple[Array, Array, Array]:
        """How contrasts mix into the reference form, and each term's factor and shift."""

    @cached_property
    @abstractmethod
    def null_loglik(self) -> float:
        """Of the intercepts alone, if the model has them, and any offset."""

    @property
    def compared(self) -> list[Any]:
        """The classes that have coefficients in the reference form."""
        return [None]

    @abstractmethod
    def _scores(self) -> tuple[Matrix, Array]:
        """A matrix and (c, n) factors: the score of row i is factors[:, i] ⊗ matrix[i]."""


class LinearEvidence(Evidence):
    def __init__(self, model: Any, fitted: Fitted, rows: Rows, sample: Sample) -> None:
        super().__init__(model, fitted, rows, sample)
        self.labels, self.reference = rows.classes.tolist(), plain(model.reference_)

    @property
    def compared(self) -> list[Any]:
        return [label for label in self.labels if label != self.reference]

    @cached_property
    def to_user(self) -> tuple[Array, Array, Array]:
        design = self.data[0].design
        contrast, position = design.features.contrast, self.labels.index(self.reference)  # type: ignore[union-attr]
        return (
            np.delete(contrast - contrast[position], position, axis=0),
            design.factor,
            design.shift,
        )

    @cached_property
    def null_loglik(self) -> float:
        fitted, rows, _ = self.data
        design, loss, weight = fitted.design, fitted.loss, rows.weights.sum()
        if not design.has_intercept:
            return -loss.evaluate(np.zeros(loss.size))[0] * weight
        if loss.log_prior is None:
            shares = np.bincount(loss.chosen, loss.weights)
            return float(weight * shares @ np.log(shares))
        null, index = loss.restricted(np.zeros(loss.size, bool))
        problem = Problem(null, Penalty.none(len(index)), 1e-10)
        return -minimise(problem, np.zeros(len(index)), 200).point.loss * weight

    def _scores(self) -> tuple[Matrix, Array]:
        fitted = self.data[0]
        return fitted.loss.features.matrix, fitted.loss.row_gradients(fitted.beta)


class ChoiceEvidence(Evidence):
    def _clusters(self, groups: Any) -> Array:
        labels = super()._clusters(groups)
        sets = as_labels(self.data[2].beside["group"])
        pairs = encode_jointly([sets, labels], ["group", "groups"])[1]
        if len(pairs) > len({own for own, _ in pairs}):
            raise ValueError("groups must be the same on all the rows of a choice set.")
        return labels

    @cached_property
    def to_user(self) -> tuple[Array, Array, Array]:
        design = self.data[0].design
        return np.ones((1, 1)), design.factor, design.shift

    @cached_property
    def null_loglik(self) -> float:
        fitted, rows, _ = self.data
        return -float(rows.weights @ np.log1p(np.diff(fitted.loss.starts)))

    def _scores(self) -> tuple[Matrix, Array]:
        fitted, rows, _ = self.data
        return fitted.loss.group_gradients(fitted.beta), np.ones((1, len(rows.weights)))
