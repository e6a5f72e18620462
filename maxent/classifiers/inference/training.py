"""What a fit keeps of its training data, to compute standard errors when they are asked for."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from maxent.classifiers.fitting import Fitted
from maxent.classifiers.inference.likelihood import Likelihood
from maxent.classifiers.inputs import Cases, Labelled
from maxent.classifiers.samples import Sample
from maxent.classifiers.sets import Tally
from maxent.core.clusters import with_unseen
from maxent.core.covariance import Covariance, covariance
from maxent.core.cumulants import Choice
from maxent.core.features import reference_contrast
from maxent.core.fit import find_face, fit
from maxent.core.inference import cluster_totals, outcome_scatter, score_products
from maxent.core.limit import fit_limit
from maxent.core.options import MAX_ITER, Options
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.data.levels import as_labels, encode_jointly, plain
from maxent.errors import ConvergenceError
from maxent.linalg import Array, InMemory, Rows, in_memory, moments, parallel

# Up to this many parameters, a pickle carries the sums that a summary needs.
_PICKLED_PARAMETERS = 300
_FIGURES = "counts", "saturated_loglik"
# In log-odds for each standard deviation of a term.
_FAR_OUT = 1000
_SUMS = "null_loglik", "inverse_information", "spreads", "unseen_by_rows"


class Counts(NamedTuple):
    rows: int
    weight: float
    is_soft: bool
    """Whether the labels are shares, and not counts."""


class Training:
    """It refers to the training rows without copying them, and leaves them out of a pickle."""

    unit = "rows"
    left_out: tuple[str, ...] = ()
    """Notes on the rows that carry no information."""
    ridge_undone: Array | None = None
    """In a `limit`: what it adds to the model's coefficients, in the reference form."""
    far_out: Array | None = None
    """In a `limit`: a step along the separating ray, after which those rows are fitted exactly."""

    def __init__(self, model: Any, fitted: Fitted, rows: Cases, sample: Sample) -> None:
        dual = fitted.design.dual
        self._data: tuple[Fitted, Cases, Sample] | None = fitted, rows, sample
        self.model_name = model._title
        self.outcome = sample.outcome
        self.n_jobs = model.n_jobs
        self.labels = rows.classes.tolist()
        self.terms = fitted.design.terms
        self.aliased = fitted.aliased
        self.held = dual.units.tiled(fitted.aliased)
        self.has_limit = fitted.boundary is not None and fitted.problem.penalty.is_smooth
        self.units = dual.units
        self.scales = dual.scales
        self.size = len(fitted.beta)
        self.loglik = fitted.loglik
        self.is_firth = getattr(model, "firth", False)
        self.has_odds = dual.cumulant.is_exponential
        self.is_grouped = rows.is_grouped
        given = [sample.beside.get(name) for name in ("sample_weight", "weights")]
        given.append(getattr(model, "class_weight", None))
        self.is_weighted = any(weights is not None for weights in given)
        self.dropped = sample.dropped

    @property
    def has_rows(self) -> bool:
        return self._data is not None

    @property
    def data(self) -> tuple[Fitted, Cases, Sample]:
        if self._data is None:
            raise ValueError(
                "This needs the training rows, which a pickle or a copy leaves out. Fit the "
                "model again."
            )
        return self._data

    @property
    def is_in_memory(self) -> bool:
        return self.data[0].design.dual.is_in_memory

    def require_in_memory(self, what: str) -> None:
        if not self.is_in_memory:
            raise ValueError(
                f"{what} needs the training rows in memory, and this model was fitted to a Dask "
                "collection. Fit it to the result of .compute(), or to a sample."
            )

    def require_unchanged(self) -> None:
        if self._data is not None:
            fitted, rows, _ = self._data
            loglik = -fitted.design.dual.evaluate(fitted.beta)[0] * rows.weight
            if not math.isclose(loglik, fitted.loglik, rel_tol=1e-11):
                raise ValueError(
                    "The training data were changed in place after the fit. Fit the model again."
                )

    def __getstate__(self) -> dict[str, Any]:
        # The chunks of a Dask collection may be dear to read, or gone with their cluster.
        if self.has_rows and self.is_in_memory and self.size <= _PICKLED_PARAMETERS:
            with parallel(self.n_jobs), suppress(ValueError):
                self.require_unchanged()
                has_no_sums = self.restraint or self.limit is not None
                for name in _FIGURES if has_no_sums else _FIGURES + _SUMS:
                    getattr(self, name)
        return vars(self) | {"_data": None}

    @cached_property
    def limit(self) -> Self | None:
        """The same for the limit of a separated likelihood, free of the fit's ridge."""
        if not self.has_limit:
            return None
        fitted, rows, sample = self.data
        face = fitted.boundary
        assert face is not None
        try:
            dual, solution, beta = fit_limit(fitted.design.dual, face, fitted.problem, fitted.beta)
        except ConvergenceError:
            return None
        far = replace(
            fitted,
            design=replace(fitted.design, dual=dual),
            beta=solution.point.beta,
            loglik=-float(solution.point.loss * rows.weight),
            problem=solution.problem,
        )
        limit = object.__new__(type(self))
        vars(limit).update({name: own for name, own in vars(self).items() if name not in _SUMS})
        vars(limit).update(_data=(far, rows, sample), held=self.held | face.idle, has_limit=False)
        vars(limit).update(restraint="", null_loglik=np.nan, loglik=far.loglik)
        limit.ridge_undone = self.to_user((beta - fitted.beta)[:, None])[:, 0]
        assert face.direction is not None
        ray = _FAR_OUT * face.direction / np.abs(face.direction).max()
        limit.far_out = self.to_user(ray[:, None])[:, 0]
        return limit

    @cached_property
    def restraint(self) -> str:
        """Why the estimates are not those of the likelihood, beside a separation. Or nothing."""
        fitted = self.data[0]
        penalty = fitted.problem.penalty
        slopes = np.array([penalty.rise, penalty.fall])
        has_lasso = ((slopes > 0) & np.isfinite(slopes)).any()
        if has_lasso or (penalty.has_ridge and fitted.separation is None):
            return "A penalty is in force"
        is_fixed = penalty.held & ~self.units.tiled(self.aliased)
        is_bound = penalty.at_kink(fitted.beta) | is_fixed
        if is_bound.any():
            return "A coefficient is at its bound"
        if not penalty.is_smooth and self._has_collinear_terms():
            return "Bounded terms are collinear with others, and their coefficients are not unique"
        return ""

    def _has_collinear_terms(self) -> bool:
        """A fit holds no bounded term at 0, even if it repeats others."""
        fitted = self.data[0]
        penalty = fitted.problem.penalty
        flat = np.zeros(len(fitted.beta))
        unbounded = replace(penalty, rise=flat, fall=flat, box=None)
        face = find_face(replace(fitted.problem, penalty=unbounded), fitted.beta, MAX_ITER).face
        assert face is not None
        return face.aliased is not None and bool((face.aliased & penalty.movable).any())

    @cached_property
    def counts(self) -> Counts:
        rows = self.data[1]
        is_soft = rows.is_grouped and not self.is_weighted and bool((rows.weights % 1).any())
        count = len(rows.parts) if self.cells is None else len(np.unique(self.cells))
        return Counts(count, float(rows.weight), is_soft)

    @property
    def cells(self) -> Array | None:
        """The row of X of each row of the dual, if counts have made one for each of its classes."""
        rows = self.data[1]
        return rows.index if rows.is_grouped else None

    @cached_property
    def saturated_loglik(self) -> float:
        """Of the model that gives each row its own shares of the classes."""
        rows = self.data[1]
        if (cells := self.cells) is None:
            return 0.0
        totals = np.bincount(cells, rows.weights)
        return float(rows.weights @ np.log(rows.weights / totals[cells]))

    @cached_property
    def null_loglik(self) -> float:
        """Of the intercepts alone, if the model has them, and any offset."""
        fitted, rows, _ = self.data
        design = fitted.design
        dual = design.dual
        weight = self.counts.weight
        if not design.has_intercept:
            return -dual.evaluate(np.zeros(dual.size))[0] * weight
        if not design.has_offset:
            shares = rows.class_totals() / weight
            return float(weight * shares @ np.log(shares))
        null, index = dual.restricted(np.zeros(dual.size, bool))
        return -fit(Problem(null, Penalty.none(len(index))), Options()).point.loss * weight

    def likelihood(self) -> Likelihood:
        fitted = self.data[0]
        dual = fitted.design.dual
        objective = fitted.problem.objective
        return Likelihood(objective, dual, fitted.beta, self.counts.weight, self.held)

    @cached_property
    def inverse_information(self) -> Covariance:
        """In the dual's units, and per unit weight."""
        if self.size > DENSE_LIMIT:
            raise ValueError(
                f"Standard errors need at most {DENSE_LIMIT:,} parameters, but there are "
                f"{self.size:,}. Name the terms that you need, with summary(terms=[...])."
            )
        likelihood = self.likelihood()
        held = likelihood.held
        inverse = covariance(likelihood.information, likelihood.beta, ~held, aliased=held)
        if self.ridge_undone is None:
            return inverse
        # A test passes over an aliased term, but must be refused for a separated one.
        is_aliased = ~inverse.aliased[self.idle].any(axis=0)
        null, aliased = inverse.null[:, is_aliased], inverse.aliased[:, is_aliased]
        return replace(inverse, null=null, aliased=aliased)

    @property
    def idle(self) -> Array:
        """The separated coordinates that a `limit` holds."""
        return self.held & ~self.units.tiled(self.aliased)

    def is_by_row(self, is_sampled: bool) -> bool:
        """Whether a draw is a row, and not one of the outcomes that the row's weight counts."""
        return is_sampled or self.counts.is_soft

    def spread(self, likelihood: Likelihood, is_sampled: bool, along: Array | None) -> Array:
        """HC0's spread, the meat of the sandwich."""
        dual = likelihood.dual
        if self.cells is not None and self.is_by_row(is_sampled):
            index = likelihood.of_groups(self.cells)
            count = int(index.max()) + 1
            totals = cluster_totals(dual, likelihood.beta, InMemory(index), count, along)
            return moments(totals, np.ones(count))[1]
        if is_sampled:
            return score_products(dual, likelihood.beta, 2, along)
        return score_products(dual, likelihood.beta, 1, along) / likelihood.weight

    @cached_property
    def spreads(self) -> tuple[Array, Array]:
        """That of the whole likelihood, with frequency weights and with sampling weights."""
        likelihood = self.likelihood()
        first = self.spread(likelihood, False, None)
        is_same = not (self.is_weighted or self.is_grouped)
        return first, first if is_same else self.spread(likelihood, True, None)

    @cached_property
    def unseen_by_rows(self) -> Array | None:
        """What the sandwich is blind to, if a row of counts or shares is one draw."""
        if (cells := self.cells) is None:
            return None
        likelihood = self.likelihood()
        sandwich = self.inverse_information.around(self.spreads[True])
        rows = InMemory(cells), int(cells.max()) + 1
        return with_unseen(sandwich, likelihood.information, likelihood.beta, *rows).unseen

    def row_labels(self, values: Any, what: str) -> Rows[Array]:
        """A label for each of the dual's groups, from values by row or from a column's name."""
        return self.data[1].parts.map(Labelled.used, self._labels_of_sample(values, what))

    def _labels_of_sample(self, values: Any, what: str) -> Rows[Array]:
        return self.data[2].labels(values, what)

    @property
    def title(self) -> str:
        of = f" of {self.outcome}" if self.outcome else ""
        return f"{self.model_name}{of}, on {self.counts.rows:,} {self.unit}"

    @property
    def compared(self) -> list[Any]:
        """The classes that have coefficients in the reference form."""
        return [None]

    @property
    def mixing(self) -> Array:
        """How the rows of the dual's β mix into those of the reference form."""
        return np.ones((1, 1))

    def coefficients(self, model: Any) -> Array:
        """A model's, in the reference form and flat."""
        return model.beta_.copy()

    def move(self, model: Any, change: Array) -> None:
        """Add a change in the reference form to a copy of the model."""
        model.beta_ = model.beta_ + change

    def to_user(self, directions: Array, is_shifted: bool = True) -> Array:
        """Columns in the dual's units, in the reference form."""
        units = self.units
        stack = directions.reshape(units.width, len(units.factor), -1) * units.factor[:, None]
        if units.has_intercept and is_shifted:
            stack[:, 0] -= units.shift @ stack
        mixed = self.mixing @ stack.reshape(units.width, -1)
        return mixed.reshape(len(mixed) * len(units.factor), -1)

    def normal(self, position: int) -> Array:
        """What the dual's β is multiplied by, to give one coefficient of the reference form."""
        units = self.units
        row, column = divmod(position, len(units.factor))
        by_column = np.zeros(len(units.factor))
        if units.has_intercept and column == 0:
            by_column -= units.shift
        by_column[column] = 1
        return np.outer(self.mixing[row], by_column * units.factor).ravel()


class LinearTraining(Training):
    def __init__(self, model: Any, fitted: Fitted, rows: Cases, sample: Sample) -> None:
        super().__init__(model, fitted, rows, sample)
        self.reference = plain(model.reference_)

    @property
    def title(self) -> str:
        compared = self.compared
        events = f"the event is {compared[0]!r}," if len(compared) == 1 else "each class"
        return f"{super().title}: {events} against {self.reference!r}"

    @property
    def compared(self) -> list[Any]:
        return [label for label in self.labels if label != self.reference]

    @cached_property
    def mixing(self) -> Array:
        contrast = reference_contrast(2) if self.units.contrast is None else self.units.contrast
        position = self.labels.index(self.reference)
        return np.delete(contrast - contrast[position], position, axis=0)

    def coefficients(self, model: Any) -> Array:
        return model._reference_coefficients().ravel()

    def move(self, model: Any, change: Array) -> None:
        classes = len(self.labels)
        position = self.labels.index(self.reference)
        by_class = np.insert(change.reshape(classes - 1, -1), position, 0, axis=0)
        own = by_class[1:] - by_class[:1] if classes == 2 else by_class - by_class.mean(axis=0)
        first = int(self.terms.has_intercept)
        model.beta_ = model.beta_ + own.ravel()
        model.coef_ = model.coef_ + own[:, first:]
        model.intercept_ = model.intercept_ + own[:, :first].sum(axis=1)


class _SetTraining(Training):
    """With a `tally`, a group of the dual is a whole set of candidates, with all its winners."""

    def __init__(
        self, model: Any, fitted: Fitted, rows: Cases, sample: Sample, tally: Tally | None
    ) -> None:
        super().__init__(model, fitted, rows, sample)
        if tally is not None:
            is_soft = rows.is_grouped and not (self.is_weighted or tally.is_whole)
            self.counts = Counts(len(rows.weights), float(rows.weight), is_soft)
            self.saturated_loglik = tally.saturated_loglik

    def spread(self, likelihood: Likelihood, is_sampled: bool, along: Array | None) -> Array:
        spread = super().spread(likelihood, is_sampled, along)
        dual = likelihood.dual
        has_shares = isinstance(dual.cumulant, Choice) and dual.block.outcome is not None
        if self.is_by_row(is_sampled) or not has_shares:
            return spread
        return spread + outcome_scatter(dual, along) / likelihood.weight


class FeatureTraining(_SetTraining):
    """Of users' own features, whose coefficients are no odds ratios of a term."""

    def __init__(
        self, model: Any, fitted: Fitted, rows: Cases, sample: Sample, tally: Tally | None
    ) -> None:
        super().__init__(model, fitted, rows, sample, tally)
        self.has_odds = False


class ChoiceTraining(_SetTraining):
    unit = "choice sets"

    def _labels_of_sample(self, values: Any, what: str) -> Rows[Array]:
        labels = super()._labels_of_sample(values, what)
        sets = as_labels(self.data[2].given("group"))
        pairs = encode_jointly([sets, in_memory(labels)], ["group", what])[1]
        if len(pairs) > len({own for own, _ in pairs}):
            raise ValueError(f"{what} must be the same on all the rows of a choice set.")
        return labels

    def move(self, model: Any, change: Array) -> None:
        super().move(model, change)
        model.coef_ = model.beta_
