"""A classifier's summary: standard errors, tests and intervals, only where they are valid."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.classifiers.inference.analysis import ClassifierAnalysis
from maxent.classifiers.inference.errors import Errors, errors_of
from maxent.classifiers.inference.profile import profile_columns
from maxent.classifiers.inference.sandwich import Request, read_request
from maxent.classifiers.inference.terms import Vocabulary
from maxent.classifiers.inference.training import ChoiceTraining, Training
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.errors import listing
from maxent.inference.summary import Summary, coefficient_columns
from maxent.inference.wald import chi_squared, require_level
from maxent.linalg import Array, parallel
from maxent.typing import ByRow

if TYPE_CHECKING:
    import pandas as pd

# A profile takes about 40 passes for each term, and a pass of Firth's fit costs rows × terms².
# Past this product of the terms shown and that cost, profiles would take minutes.
_MOST_DEFAULT_PROFILE_WORK = 1e9


class Summarised:
    """Gives a fitted model `summary`."""

    def _require_training(self: Any) -> Training:
        self._require_fitted()
        if (training := getattr(self, "_training", None)) is None:
            raise ValueError(
                "A model that was loaded, converted or fitted to declared targets holds no "
                "training data, so it has no summary. Nor have the copies that estimate and test "
                "hand to a function: read coef_, reference_form() or predictions from those."
            )
        return training

    def summary(
        self: Any,
        cov: str | None = None,
        *,
        weights: str | None = None,
        groups: ByRow | None = None,
        strata: ByRow | None = None,
        level: float = 0.95,
        interval: str | None = None,
        terms: Hashable | Sequence[Hashable] | None = None,
    ) -> Summary:
        """Estimates with standard errors, tests and intervals.

        If some terms separate the classes, the others are given at their limit, free of the ridge
        that the fit added. They then differ from `coef_`.

        Parameters
        ----------
        cov : {"fisher", "HC0", "HC1", "HC2", "HC3", "cluster"}, optional
            By default "cluster" with `groups` or `strata`, "HC0" with sampling weights or soft
            labels, and otherwise "fisher", the expected information.
        weights : {"frequency", "sampling"}
            Required after a weighted fit. A frequency weight is repeated rows. Sampling weights
            give errors that do not depend on their scale.
        groups : column name or array, optional
            The cluster of each training row.
        strata : column name or array, optional
            The stratum of each training row. Without `groups`, each row is a cluster.
        level : float
            The coverage of the intervals.
        interval : {"wald", "profile"}, optional
            "profile" takes `low` and `high` from the profile likelihood, and `p` from the
            likelihood ratio. It is the default for Firth's fit.
        terms : name or list of names, optional
            The terms to show, however many other parameters there are.

        Returns
        -------
        Summary

        Examples
        --------
        >>> logit("ill ~ age + town", people).summary("HC3").anova()  # doctest: +SKIP

        References
        ----------
        MacKinnon and White (1985). Some heteroskedasticity-consistent covariance matrix estimators
        with improved finite sample properties. Journal of Econometrics 29.

        Heinze and Schemper (2002). A solution to the problem of separation in logistic regression.
        Statistics in Medicine 21.
        """
        training = self._require_training()
        require_level(level)
        if interval not in (None, "wald", "profile"):
            raise ValueError(f"interval must be 'wald' or 'profile', not {interval!r}.")
        vocabulary = Vocabulary(training.terms)
        columns = None if terms is None else vocabulary.select(terms)
        with parallel(self.n_jobs):
            training.require_unchanged()
            request = read_request(training, cov, weights, groups, strata)
            is_likelihood = request.cov == "fisher" and not training.counts.is_soft
            if interval == "profile" and not is_likelihood:
                raise ValueError(
                    "interval='profile' trusts the likelihood, so it does not go with a sandwich, "
                    "sampling weights or soft labels."
                )
            training = training.limit or training
            errors = errors_of(self, training, request, columns, vocabulary)
            is_limit = errors.part is not None or training.ridge_undone is not None
            is_likelihood &= self.separation_ is None or is_limit
            analysis = ClassifierAnalysis(
                self, training, vocabulary, errors, columns, is_likelihood
            )
            return _summarise(self, analysis, errors, request, interval, level)


def _summarise(
    model: Any,
    analysis: ClassifierAnalysis,
    errors: Errors,
    request: Request,
    interval: str | None,
    level: float,
) -> Summary:
    training = analysis.training
    columns = coefficient_columns(analysis, level)
    notes = [*errors.notes, errors.kind]
    if errors.covariance is not None:
        method, remarks = _intervals(analysis, columns, interval, level)
        kind = errors.kind + ", with sampling weights" * request.is_sampled
        first = f"Standard errors: {kind}. Intervals: {100 * level:g}%{method}."
        notes = [first, *errors.notes, *remarks]
    if training.dropped:
        why = "of whole choice sets with" if isinstance(training, ChoiceTraining) else "with"
        notes.append(f"{training.dropped:,} rows {why} missing values were dropped.")
    notes += training.left_out
    if training.terms.layout is not None and (empty := training.terms.layout.empty_terms):
        notes.append(f"With one level in these rows, and so no coefficient: {listing(empty)}.")
    table = _table(training, columns, analysis.columns, errors.marks)
    figures = _figures(model, training, errors, request)
    return Summary(training.title, table, notes, level, analysis, **figures)


def _intervals(
    analysis: ClassifierAnalysis, columns: dict[str, Array], interval: str | None, level: float
) -> tuple[str, list[str]]:
    """Replace Wald's intervals by profiles where those are wanted, and say what was done."""
    training = analysis.training
    remarks = []
    if training.is_firth:
        remarks.append(
            "Firth's penalty is in force. se and z are from the unpenalised information."
        )
    if interval is None and training.is_firth and analysis.has_likelihood:
        work = training.counts.rows * training.size**2 * len(analysis.columns)
        if not training.has_rows:
            remarks.append("Intervals are Wald's, since a pickle or a copy has no rows to profile.")
        elif work > _MOST_DEFAULT_PROFILE_WORK:
            remarks.append("Intervals are Wald's, since interval='profile' would be slow here.")
        else:
            interval = "profile"
    if interval != "profile":
        return "", remarks
    has_error = np.isfinite(columns["se"])
    found = np.full((3, len(has_error)), np.nan)
    if analysis.has_likelihood:
        positions = np.arange(len(analysis.beta))[analysis.shown][has_error]
        found[:, has_error] = profile_columns(training, *analysis.likelihood(), positions, level)
        if np.isnan(found[:, has_error]).any():
            remarks.append("Some profiles could not be followed to their ends, and are left out.")
    else:
        remarks.append("A separated likelihood has no maximum to profile from. Try firth=True.")
    columns.update(zip(("p", "low", "high"), found, strict=True))
    return ", by profile likelihood, with p by likelihood ratio", remarks


@cache
def _headings(*names: str) -> pd.Index:
    """Making an index of text takes a tenth of the time of a small fit."""
    import pandas as pd

    return pd.Index(names)


def _table(
    training: Training, columns: dict[str, Array], shown: Array, marks: Array
) -> pd.DataFrame:
    import pandas as pd

    if training.has_odds:
        names = {"odds_ratio": "coef", "odds_low": "low", "odds_high": "high"}
        columns = columns | {name: np.exp(columns[source]) for name, source in names.items()}
    compared = training.compared
    index: Any = pd.Index(training.terms.at(shown), name="term")
    if len(compared) > 1:
        index = pd.MultiIndex.from_product([compared, index], names=["class", "term"])
    table = pd.DataFrame(np.array(list(columns.values())).T, index, _headings(*columns).view())
    if marks[shown].any():
        table["note"] = np.tile(marks[shown], len(compared))
    return table


def _figures(model: Any, training: Training, errors: Errors, request: Request) -> dict[str, Any]:
    """Those of the whole fit."""
    counts = training.counts
    loglik = errors.part.loglik if errors.part and model.separation_ else training.loglik
    figures: dict[str, Any] = {"nobs": counts.rows, "loglik": loglik}
    figures["deviance"] = max(2 * (training.saturated_loglik - loglik), 0.0)
    # Redundant terms are not counted in a model that is too wide for a dense Hessian.
    if errors.covariance is None or training.size > DENSE_LIMIT:
        return figures
    classes = len(training.compared)
    free = figures["df"] = classes * int((~training.aliased).sum())
    if request.is_sampled or training.is_firth or model.separation_ or counts.is_soft:
        return figures
    null = figures["null_loglik"] = training.null_loglik
    figures["pseudo_r2"] = 1 - loglik / null
    figures["aic"] = 2 * free - 2 * loglik
    figures["bic"] = float(np.log(counts.weight)) * free - 2 * loglik
    if request.cov == "fisher" and (df := free - classes * training.terms.has_intercept):
        figures["lr_test"] = chi_squared(2 * (loglik - null), df)
    return figures
