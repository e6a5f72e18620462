"""The one result of `summary`, for every kind of model."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.core.covariance import Covariance
from maxent.errors import listing
from maxent.inference.analysis import Analysis
from maxent.inference.delta import (
    Linearised,
    has_moved,
    linearise,
    mixed_step,
    read_values,
    refuse_unread_model,
)
from maxent.inference.display import as_html, as_text
from maxent.inference.outer import with_stand_in
from maxent.inference.wald import ChiSquared, quantile, wald_columns, wald_test
from maxent.linalg import Array
from maxent.typing import ByRow, Data, Function

if TYPE_CHECKING:
    import pandas as pd

_ROUGH = "It is not finite, or has no slope at the fit, so the delta method does not apply."


def coefficient_columns(analysis: Analysis, level: float) -> dict[str, Array]:
    """The columns that every table starts with: `coef`, `se`, `z`, `p`, `low` and `high`."""
    coef = analysis.beta[analysis.shown]
    errors = np.full(len(coef), np.nan)
    if analysis.covariance is not None:
        errors = analysis.covariance.take(analysis.shown).errors()
    return {"coef": coef} | wald_columns(coef, errors, level)


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Estimates with their uncertainty. A figure that would not be valid is NaN or None.

    Attributes
    ----------
    title : str
        The first line that it prints.
    table : DataFrame
        By term, by (class, term) or by constraint: `coef`, `se`, `z`, `p`, `low` and `high`, the
        odds ratios of a logit, and a `note` if some row has no error.
    covariance : DataFrame
        Of the table's coefficients.
    notes : list of str
        How the errors were made, and why any are missing.
    level : float
        The coverage of every interval.
    nobs : int or None
        The rows, choice sets or samples that were used.
    df : int or None
        The free parameters, intercepts included.
    loglik, null_loglik, aic, bic : float or None
    deviance : float or None
        Twice the gap in log-likelihood to the saturated model.
    pseudo_r2 : float or None
        McFadden's: 1 − loglik/null_loglik.
    lr_test : ChiSquared or None
        The likelihood-ratio test against the model with intercepts alone.
    """

    title: str
    table: pd.DataFrame
    notes: list[str]
    level: float
    _analysis: Analysis
    nobs: int | None = None
    df: int | None = None
    loglik: float | None = None
    null_loglik: float | None = None
    aic: float | None = None
    bic: float | None = None
    deviance: float | None = None
    pseudo_r2: float | None = None
    lr_test: ChiSquared | None = None

    @cached_property
    def covariance(self) -> pd.DataFrame:
        import pandas as pd

        index = self.table.index
        covariance = self._analysis.covariance
        if covariance is None:
            return pd.DataFrame(np.nan, index, index)
        return pd.DataFrame(covariance.take(self._analysis.shown).matrix(), index, index)

    def estimate(self, function: Function) -> pd.DataFrame:
        """Any smooth function of the model, with its error by the delta method.

        Parameters
        ----------
        function : callable
            Given a model, it returns a number, an array or a Series, or a dict or a tuple of
            those, from any public member: predictions, `coef_`, `beta`, `pdf`, `expect`. It is
            called up to twice for each parameter, on copies of the model. One that also takes
            coefficients or predictions from the fitted model itself is refused.

        Returns
        -------
        DataFrame
            A row for each value, with `estimate`, `se`, `low` and `high`. Where there is no valid
            error they are NaN, and a `note` says why.

        Examples
        --------
        >>> summary.estimate(lambda m: m.predict_proba(new)[:, 1].mean())  # doctest: +SKIP
        """
        import pandas as pd

        analysis = self._analysis
        values, index = self._evaluate(function)
        errors = np.full(len(values), np.nan)
        is_rough = np.zeros(len(values), bool)
        if analysis.covariance is not None:
            linear = self._linearise(function, values, analysis.surrogates())
            errors = linear.errors()
            is_rough = linear.is_rough
        margin = quantile(self.level) * errors
        columns = {"estimate": values, "se": errors, "low": values - margin}
        frame = pd.DataFrame(columns | {"high": values + margin}, index)
        if (is_blank := np.isnan(errors)).any():
            frame["note"] = np.select([is_rough, is_blank], [_ROUGH, analysis.why_blank], "")
        return frame

    def test(self, *what: Hashable | Function) -> ChiSquared:
        """A joint Wald test that some terms, or functions of the model, are all 0.

        Parameters
        ----------
        *what : names or callables
            A name is a term of the formula, such as "town", or a row of the table. A callable is
            as in `estimate`.

        Returns
        -------
        ChiSquared
            With `statistic`, `df` and `p`. A test that would not be valid raises a ValueError.
        """
        wanted = [one for item in what for one in (item if isinstance(item, list) else [item])]
        if not wanted:
            raise ValueError("Say what to test: one or more terms, or a function of the model.")
        covariance = self._analysis.covariance
        if covariance is None:
            raise ValueError(f"There is no valid test. {self._analysis.why_blank}")
        parts = [self._hypothesis(item, covariance) for item in wanted]
        joint = covariance.along(np.vstack([own.directions for _, own in parts]))
        if joint.is_blank().any() or not len(joint.axes):
            raise ValueError(f"There is no valid test. {self._analysis.why_blank}")
        return wald_test(np.concatenate([values for values, _ in parts]), joint)

    def predict(
        self, new: Data, *, offset: ByRow | None = None, group: ByRow | None = None
    ) -> pd.DataFrame:
        """A classifier's probabilities, with intervals made on the scale of the link.

        Parameters
        ----------
        new : array, sparse matrix or frame
            Rows, as for `predict_proba`.
        offset, group : array or column name, optional
            As for `predict_proba`, if the model takes them.

        Returns
        -------
        DataFrame
            `probability`, `se`, `low` and `high`. With two classes there is a row for each row, for
            the summary's event. With more, the index is (row, class).
        """
        given = {"offset": offset, "group": group}
        given = {name: value for name, value in given.items() if value is not None}
        return self._analysis.predict(self.level, new, **given)

    def anova(self) -> pd.DataFrame:
        """Test each of a classifier's terms after all others that do not contain it (type II).

        Returns
        -------
        DataFrame
            A row for each term of the formula or column of the frame, with the χ² `statistic`,
            `df` and `p`. The tests are by likelihood ratio or, where that is not valid, as under a
            sandwich, Wald's. `attrs["test"]` says which.
        """
        return self._analysis.anova()

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """For two classes, by training row: `pearson`, `deviance`, `leverage` and `cooks`.

        They are those of R's `glm`. The residuals are not standardised.
        """
        return self._analysis.diagnostics()

    @cached_property
    def marginal_effects(self) -> pd.DataFrame:
        """A classifier's average change in probability, by variable.

        It is per unit of a numeric variable, and against the reference level of a category, a
        boolean or a step. Where there is neither it is NaN, and a `note` says why.
        """
        return self._analysis.marginal_effects(self.level)

    def _evaluate(self, function: Callable[[Any], Any]) -> tuple[Array, Any]:
        if not callable(function):
            raise TypeError(
                "Pass a function of the model, such as lambda m: m.predict_proba(new)[:, 1], not "
                f"{function!r:.80}."
            )
        return read_values(function(self._analysis.at(self._analysis.beta.copy())))

    def _linearise(
        self,
        function: Callable[[Any], Any],
        values: Array,
        surrogates: Callable[[int, float], Any] | None = None,
    ) -> Linearised:
        analysis = self._analysis
        assert analysis.covariance is not None

        def at(beta: Array) -> Array:
            return read_values(function(analysis.at(beta)))[0]

        def along(axis: int, step: float) -> Array:
            assert surrogates is not None
            return read_values(function(surrogates(axis, step)))[0]

        shortcut = None if surrogates is None else along
        linear = linearise(at, analysis.beta, values, analysis.covariance, shortcut)
        if not linear.errors().any():
            refuse_unread_model(function)
        self._refuse_outer_model(function)
        return linear

    def _refuse_outer_model(self, function: Callable[[Any], Any]) -> None:
        """A function may take labels from the fit, but nothing that moves with β."""
        analysis = self._analysis
        assert analysis.covariance is not None
        if (fitted := analysis.original()) is None:
            return
        # The argument is a neighbour, since the model at the fit may be the fit itself.
        step = mixed_step(analysis.covariance)
        call = partial(function, analysis.at(analysis.beta + step))
        result = with_stand_in(fitted, partial(analysis.at, analysis.beta - step), call)
        if result is not None and has_moved(read_values(result)[0], read_values(call())[0]):
            raise ValueError(
                "The function reads the fitted model itself, where it does not use its argument, "
                "and the error of that part would be left out. Use the argument throughout or, to "
                "hold a value fixed, compute it before the function."
            )

    def _hypothesis(self, item: Any, covariance: Covariance) -> tuple[Array, Covariance]:
        """The values that are said to be 0, and their covariance."""
        analysis = self._analysis
        if callable(item):
            linear = self._linearise(item, self._evaluate(item)[0])
            if linear.is_rough.any():
                raise ValueError(f"There is no valid test of this function. {_ROUGH}")
            return linear.values, linear.covariance
        positions = np.arange(len(analysis.beta))[analysis.shown][self._rows_named(item)]
        # An aliased coefficient is no parameter, so the rest of its term is tested.
        own = covariance.take(positions)
        positions = positions[own.axes.any(axis=1) | ~own.aliased.any(axis=1)]
        return analysis.beta[positions], covariance.take(positions)

    def _rows_named(self, name: Hashable) -> Array:
        labels = self.table.index.tolist()
        rows = self._analysis.rows_named(name)
        if rows is None:
            rows = np.flatnonzero([label == name for label in labels])
        if not len(rows):
            raise ValueError(
                f"{name!r} is not in this summary, which has {listing(map(repr, labels))}."
            )
        return rows

    def _remarks(self) -> list[str]:
        figures = {"log-likelihood": self.loglik, "AIC": self.aic, "BIC": self.bic}
        known = [f"{name} {value:,.2f}" for name, value in figures.items() if value is not None]
        lines = [", ".join(known)] if known else []
        if (test := self.lr_test) is not None:
            lines.append(
                f"Against the null model: chi2({test.df}) = {test.statistic:,.2f}, p = {test.p:.3g}"
            )
        return lines + self.notes

    def __repr__(self) -> str:
        return as_text(self.title, self.table, self._remarks())

    def _repr_html_(self) -> str:
        return as_html(self.title, self.table, self._remarks())
