"""What a classifier supplies to its summary."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.chunks import as_source
from maxent.classifiers.effects import in_the_limit, marginal_effects
from maxent.classifiers.inference import predictions
from maxent.classifiers.inference.anova import ByLikelihood, ByWald, Dropping, type_two
from maxent.classifiers.inference.diagnostics import diagnose
from maxent.classifiers.inference.errors import Errors
from maxent.classifiers.inference.likelihood import Likelihood
from maxent.classifiers.inference.replay import Replay
from maxent.classifiers.inference.terms import Vocabulary
from maxent.classifiers.inference.training import ChoiceTraining, LinearTraining, Training
from maxent.classifiers.new_rows import matrix_for_prediction
from maxent.core.covariance import Covariance
from maxent.data import frames
from maxent.inference.analysis import Analysis
from maxent.inference.wald import quantile, wald_columns
from maxent.linalg import Array, parallel

if TYPE_CHECKING:
    import pandas as pd

# These describe the fit, and would not follow a change in the coefficients.
_OF_THE_FIT = "loglik_", "report_"
# With fewer parameters, checking a replay costs as much as it saves.
_REPLAYED_PARAMETERS = 6


class ClassifierAnalysis(Analysis):
    """Its β is the reference form."""

    def __init__(
        self,
        model: Any,
        training: Training,
        vocabulary: Vocabulary,
        errors: Errors,
        columns: Array | None,
        has_likelihood: bool,
    ) -> None:
        # The model may be fitted again while its summary is still in use.
        self.model = object.__new__(type(model))
        vars(self.model).update(vars(model), _training=None)
        self._original = model
        self.training = training
        self._vocabulary = vocabulary
        self._errors = errors
        self._fitted = training.coefficients(model)
        self._is_whole = columns is None or errors.part is None
        self.has_likelihood = has_likelihood
        """Whether tests by likelihood ratio are valid."""
        self.beta = errors.coef
        self.covariance = errors.covariance
        width = len(errors.marks)
        self.columns = np.arange(width) if columns is None else columns
        if columns is not None:
            self.shown = (np.arange(0, len(self.beta), width)[:, None] + columns).ravel()
        self.why_blank = "It depends on a term that is aliased or separated."
        if errors.covariance is None:
            self.why_blank = errors.kind
        elif errors.part is not None:
            self.why_blank = "It depends on a term that is aliased, separated or not among terms=."
        elif errors.covariance.unseen is not None:
            self.why_blank = "It rests on one cluster or row, or on an aliased or separated term."

    def original(self) -> object | None:
        return self._original if self._original.report_ is self.model.report_ else None

    def at(self, beta: Array) -> Any:
        model = copy(self.model)
        for name in _OF_THE_FIT:
            vars(model).pop(name, None)
        self.training.move(model, beta - self._fitted)
        return model

    def surrogates(self) -> Replay | None:
        covariance = self.covariance
        if covariance is None or not isinstance(self.training, LinearTraining):
            return None
        is_worthwhile = covariance.axes.shape[1] >= _REPLAYED_PARAMETERS
        return Replay(self.at, self.beta, covariance.axes) if is_worthwhile else None

    def rows_named(self, name: Hashable) -> Array | None:
        if isinstance(name, tuple) or (columns := self._vocabulary.find(name)) is None:
            return None
        if not np.isin(columns, self.columns).all():
            raise ValueError(f"{name!r} is not among this summary's terms=.")
        is_named = np.isin(self.columns, columns)
        return np.flatnonzero(np.tile(is_named, len(self.training.compared)))

    @contextmanager
    def _reading_rows(self) -> Iterator[None]:
        with parallel(self.training.n_jobs):
            self.training.require_unchanged()
            yield

    def _require_whole(self, member: str) -> None:
        if not self._is_whole:
            raise ValueError(
                f"{member} needs every term, but this summary has only those of terms=."
            )

    # Refits

    def likelihood(self) -> tuple[Likelihood, Array]:
        """What refits start from, and a root of its inverse information."""
        errors = self._errors
        if errors.part is None:
            return self.training.likelihood(), self.training.inverse_information.axes
        assert errors.part_axes is not None
        return errors.part, errors.part_axes

    def anova(self) -> "pd.DataFrame":
        if self.covariance is None:
            raise ValueError(f"There is no valid test. {self.why_blank}")
        marks = self._errors.marks
        is_shown = np.zeros(len(marks), bool)
        is_shown[self.columns] = True
        with self._reading_rows():
            dropping: Dropping = ByWald(self.beta, self.covariance, marks)
            if self.has_likelihood:
                dropping = ByLikelihood(self.beta, self.covariance, marks, *self.likelihood())
            return type_two(self._vocabulary.terms, is_shown, dropping)

    # By row

    def diagnostics(self) -> "pd.DataFrame":
        self._require_whole("diagnostics")
        with self._reading_rows():
            has_errors = self.covariance is not None and self._errors.part is None
            return diagnose(self.training, has_errors)

    def marginal_effects(self, level: float) -> "pd.DataFrame":
        import pandas as pd

        if isinstance(self.training, ChoiceTraining):
            raise ValueError(
                "A choice model has no average marginal effects, since they depend on the set."
            )
        if not isinstance(self.training, LinearTraining):
            return super().marginal_effects(level)
        self._require_whole("marginal_effects")
        found = marginal_effects(self.training, self.beta, self.covariance)
        index, effects, errors, notes = in_the_limit(self.training, self.beta, found)
        columns = {"effect": effects} | wald_columns(effects, errors, level)
        table = pd.DataFrame(columns, index)
        blanks = np.where(np.isnan(errors), self.why_blank, "").tolist()
        notes = [note or blank for note, blank in zip(notes, blanks, strict=True)]
        return table.assign(note=notes) if any(notes) else table

    @cached_property
    def _carried(self) -> Covariance:
        """The covariance, or one under which nothing has an error."""
        if self.covariance is not None:
            return self.covariance
        none = np.zeros((len(self.beta), 0))
        return Covariance(none, 1.0, none, none, none)

    def predict(self, level: float, new: Any, **given: Any) -> "pd.DataFrame":
        import pandas as pd

        self._require_whole("predict")
        if not as_source(new).is_in_memory:
            raise TypeError("predict needs rows in memory. Pass the result of .compute().")
        training = self.training
        predict: Callable[..., Array] = self._of_candidates
        takes = {"offset"}
        if isinstance(training, LinearTraining):
            predict = self._of_classes
        elif isinstance(training, ChoiceTraining):
            predict = self._of_choices
            takes.add("group")
        if stray := sorted(given.keys() - takes):
            raise TypeError(f"This model's predictions take no {stray[0]}=.")
        with parallel(training.n_jobs):
            columns = predict(new, quantile(level), **given)
        if np.isnan(columns[0].sum()):
            self.model.predict_proba(new, **given)  # which names the value at fault
        if self.covariance is None:
            columns[1:] = np.nan
        frame = pd.DataFrame(columns.T, self._index(new, columns), predictions.COLUMNS, copy=False)
        if np.isnan(columns[1].sum()):
            frame["note"] = np.where(np.isnan(columns[1]), self.why_blank, "")
        return frame

    def _index(self, new: Any, columns: Array) -> Any:
        import pandas as pd

        labels = self.training.labels
        each = len(labels) if len(labels) > 2 else 1
        index = frames.index_of(new)
        if index is None:
            index = pd.RangeIndex(columns.shape[1] // each)
        if each == 1:
            return index
        names = [index.name, "class"]
        return pd.MultiIndex.from_product([index.to_flat_index(), labels], names=names)

    def _of_classes(self, new: Any, z: float, offset: Any = None) -> Array:
        model = self.model
        training = self.training
        assert isinstance(training, LinearTraining)
        matrix = matrix_for_prediction(new, model._encoder, model.unseen)
        model._require_width(matrix.shape[1])
        shifts = model._shifts(new, offset, matrix.shape[0])
        reference = training.labels.index(training.reference)
        if len(training.labels) > 2:
            coef = self.beta.reshape(len(training.compared), -1)
            return predictions.of_many_classes(matrix, coef, reference, shifts, self._carried, z)
        if shifts is not None:
            shifts = -shifts[0] if reference else shifts[0]
        is_probit = not training.has_odds
        return predictions.of_two_classes(matrix, self.beta, shifts, self._carried, is_probit, z)

    def _of_candidates(self, new: Any, z: float, offset: Any = None) -> Array:
        features, shifts = self.model._candidates(new, offset)
        by_class = [matrix for matrix, _ in features]
        columns = predictions.of_candidates(by_class, shifts, self.beta, self._carried, z)
        return columns[:, 1::2] if len(by_class) == 2 else columns

    def _of_choices(self, new: Any, z: float, group: Any = None, offset: Any = None) -> Array:
        matrix, codes, shifts = self.model._read_sets(new, group, offset)
        return predictions.of_choices(matrix, codes, shifts, self.beta, self._carried, z)
