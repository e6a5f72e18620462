"""What a fit keeps of its training data, to compute standard errors when they are asked for."""

from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from maxent.classifiers.fitting import Fitted
from maxent.classifiers.inputs import Cases, Labelled
from maxent.classifiers.samples import Sample
from maxent.core.cumulants import Probit
from maxent.core.dual import Dual
from maxent.core.features import reference_contrast
from maxent.core.fit import fit
from maxent.core.inference import cluster_products, inverse_hessian, score_products
from maxent.core.options import Options
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.data.levels import as_labels, encode_jointly, plain
from maxent.data.parts import encode_rows
from maxent.linalg import (
    Array,
    InMemory,
    Rows,
    in_memory,
    parallel,
)

# Up to this many parameters, a pickle carries the sums that a summary needs.
_PICKLED_PARAMETERS = 300
_MOST_LAZY_TOTALS = 20_000_000


class Evidence(ABC):
    """It refers to the training rows without copying them, and leaves them out of a pickle."""

    def __init__(self, model: Any, fitted: Fitted, rows: Cases, sample: Sample) -> None:
        self._data: tuple[Fitted, Cases, Sample] | None = fitted, rows, sample
        self.title, self.outcome, self.n_jobs = model._title, sample.outcome, model.n_jobs
        self.terms, self.aliased, self.size = fitted.design.terms, fitted.aliased, len(fitted.beta)
        self.is_firth, self.l1 = (
            getattr(model, "firth", False),
            getattr(model, "l1_", None) or getattr(model, "l1", 0),
        )
        self.has_odds, self.is_grouped = fitted.design.dual.cumulant.is_exponential, rows.is_grouped
        given = (sample.beside.get(name) for name in ("sample_weight", "weights"))
        self.is_weighted = any(
            v is not None for v in (*given, getattr(model, "class_weight", None))
        )
        self.dropped = sample.dropped

    @property
    def data(self) -> tuple[Fitted, Cases, Sample]:
        if self._data is None:
            raise ValueError(
                "This needs the training rows, which a pickle or a copy leaves out. Fit the "
                "model again."
            )
        return self._data

    def require_unchanged(self) -> None:
        if self._data is not None:
            fitted, rows, _ = self._data
            loglik = -fitted.design.dual.evaluate(fitted.beta)[0] * rows.weight
            if not np.isclose(loglik, fitted.loglik, rtol=1e-11, atol=0):
                raise ValueError(
                    "The training data were changed in place after the fit. Fit the model again."
                )

    def __getstate__(self) -> dict[str, Any]:
        # The chunks of a Dask collection may be dear to read, or gone with their cluster.
        is_at_hand = self._data is not None and self._data[0].design.dual.is_in_memory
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
            else len(rows.parts)
        )
        return count, float(rows.weight), is_soft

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
        dual = fitted.design.dual
        if isinstance(dual.cumulant, Probit):
            dual = Dual(dual.rows, Probit(is_expected=True), dual.scales, dual.units)
        return inverse_hessian(dual, fitted.beta, free) / self.counts[1]

    @cached_property
    def spreads(self) -> tuple[Array, Array]:
        """Σ w·s·sᵀ and Σ w²·s·sᵀ of the rows' scores s."""
        rows = self.data[1]
        if rows.is_grouped and rows.index is not None:
            by_row = self._clustered(InMemory(rows.index), rows.index.max() + 1)
            return (by_row if self.counts[2] else self._spread(1)), by_row
        first = self._spread(1)
        return first, self._spread(2) if self.is_weighted else first

    def clustered_spread(self, groups: Any) -> tuple[Array, int]:
        """The spread of the clusters' total scores, and how many clusters there are."""
        labels = self.data[1].parts.map(Labelled.used, self._clusters(groups))
        codes, clusters = encode_rows(labels, "groups")
        if len(clusters) < 2:
            raise ValueError("Clustered errors need at least two groups.")
        count = len(clusters)
        return self._clustered(codes, count) * (count / (count - 1)), count

    def _clusters(self, groups: Any) -> Rows[Array]:
        return self.data[2].labels(groups, "groups")

    def _clustered(self, codes: Rows[Array], count: int) -> Array:
        if codes.local is None and count * self.size > _MOST_LAZY_TOTALS:
            raise ValueError(
                f"On a Dask collection, groups × parameters may be at most {_MOST_LAZY_TOTALS:,}, "
                f"but there are {count:,} groups and {self.size:,} parameters."
            )
        fitted = self.data[0]
        products = cluster_products(fitted.design.dual, fitted.beta, codes, count)
        return products * self.counts[1] ** 2

    def _spread(self, power: int) -> Array:
        fitted = self.data[0]
        return score_products(fitted.design.dual, fitted.beta, power) * self.counts[1] ** power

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


class LinearEvidence(Evidence):
    def __init__(self, model: Any, fitted: Fitted, rows: Cases, sample: Sample) -> None:
        super().__init__(model, fitted, rows, sample)
        self.labels, self.reference = rows.classes.tolist(), plain(model.reference_)

    @property
    def compared(self) -> list[Any]:
        return [label for label in self.labels if label != self.reference]

    @cached_property
    def to_user(self) -> tuple[Array, Array, Array]:
        units = self.data[0].design.dual.units
        contrast = reference_contrast(2) if units.contrast is None else units.contrast
        position = self.labels.index(self.reference)
        mixing = np.delete(contrast - contrast[position], position, axis=0)
        return mixing, units.factor, units.shift

    @cached_property
    def null_loglik(self) -> float:
        fitted, rows, _ = self.data
        design = fitted.design
        dual = design.dual
        weight = rows.weight
        if not design.has_intercept:
            return -dual.evaluate(np.zeros(dual.size))[0] * weight
        if not design.has_offset:
            shares = rows.class_totals() / weight
            return float(weight * shares @ np.log(shares))
        null, index = dual.restricted(np.zeros(dual.size, bool))
        return -fit(Problem(null, Penalty.none(len(index))), Options()).point.loss * weight


class ChoiceEvidence(Evidence):
    def _clusters(self, groups: Any) -> Rows[Array]:
        labels = super()._clusters(groups)
        sets = as_labels(self.data[2].given("group"))
        pairs = encode_jointly([sets, in_memory(labels)], ["group", "groups"])[1]
        if len(pairs) > len({own for own, _ in pairs}):
            raise ValueError("groups must be the same on all the rows of a choice set.")
        return labels

    @cached_property
    def to_user(self) -> tuple[Array, Array, Array]:
        units = self.data[0].design.dual.units
        return np.ones((1, 1)), units.factor, units.shift

    @cached_property
    def null_loglik(self) -> float:
        dual = self.data[0].design.dual
        return -dual.evaluate(np.zeros(dual.size))[0] * self.counts[1]
