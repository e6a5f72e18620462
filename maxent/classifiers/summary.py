"""Standard errors, tests and intervals, printed only where they are valid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from maxent.classifiers.effects import marginal_effects
from maxent.classifiers.evidence import Evidence, LinearEvidence
from maxent.errors import listing
from maxent.linalg import Array, parallel

if TYPE_CHECKING:
    import pandas as pd

_PRINTED_ROWS = 200


class LikelihoodRatio(NamedTuple):
    statistic: float
    df: int
    p: float


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Estimates with their uncertainty. A figure that would not be valid is NaN or None.

    Attributes
    ----------
    table : DataFrame
        By term, or by (class, term): `coef`, `se`, `z`, `p`, `low`, `high`, the odds ratios of a
        logit, and a `note` if any term is aliased or separated.
    covariance : DataFrame
    marginal_effects : DataFrame
        The average change in probability: per unit of a numeric variable, and against the
        reference level of a category, a boolean or a step. Where there is neither it is NaN, and
        a `note` says why. It is computed when first read.
    loglik, null_loglik, aic, bic : float or None
    lr_test : (statistic, df, p) or None
        The likelihood-ratio test against the model with intercepts alone.
    notes : list of str
    """

    title: str
    table: "pd.DataFrame"
    loglik: float
    null_loglik: float | None
    aic: float | None
    bic: float | None
    lr_test: LikelihoodRatio | None
    notes: list[str]
    level: float
    _covariance: Array | None
    _effects: Callable[[], Any]

    @cached_property
    def covariance(self) -> "pd.DataFrame":
        import pandas as pd

        index, is_valid = self.table.index, self.table["se"].notna().to_numpy()
        known = np.nan if self._covariance is None else self._covariance
        return pd.DataFrame(np.where(np.outer(is_valid, is_valid), known, np.nan), index, index)

    @cached_property
    def marginal_effects(self) -> "pd.DataFrame":
        import pandas as pd

        index, effects, errors, notes = self._effects()
        table = pd.DataFrame({"effect": effects} | _inference(effects, errors, self.level), index)
        return table.assign(note=notes) if any(notes) else table

    def _remarks(self) -> list[str]:
        figures = {"log-likelihood": self.loglik, "AIC": self.aic, "BIC": self.bic}
        lines = [
            ", ".join(
                f"{name} {value:,.2f}" for name, value in figures.items() if value is not None
            )
        ]
        if (test := self.lr_test) is not None:
            lines.append(
                f"Against the null model: chi2({test.df}) = {test.statistic:,.2f}, p = {test.p:.3g}"
            )
        return lines + self.notes

    def _cells(self) -> list[list[str]]:
        table = self.table
        shown = [name for name in table.columns if not name.startswith(("odds_low", "odds_high"))]
        labels = [
            ": ".join(map(str, t)) if isinstance(t, tuple) else t
            for t in table.index[:_PRINTED_ROWS]
        ]
        formats = {"z": ".2f", "p": ".3g"}
        columns = [
            [
                v
                if isinstance(v, str)
                else ""
                if np.isnan(v)
                else format(v, formats.get(name, ".4g"))
                for v in table[name].tolist()[:_PRINTED_ROWS]
            ]
            for name in shown
        ]
        cells = [["", *shown], *map(list, zip(labels, *columns, strict=True))]
        if len(table) > _PRINTED_ROWS:
            cells.append([f"({len(table) - _PRINTED_ROWS:,} more in .table)", *[""] * len(shown)])
        return cells

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip()
            for row in cells
        ]
        return "\n".join([self.title, "", *lines, "", *self._remarks()])

    def _repr_html_(self) -> str:
        rows = (
            "".join(
                f"<{tag}>{escape(cell)}</{tag}>"
                for j, cell in enumerate(row)
                for tag in ["td" if i and j else "th"]
            )
            for i, row in enumerate(self._cells())
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        remarks = "<br>".join(map(escape, self._remarks()))
        return f"<table><caption>{escape(self.title)}</caption>{body}</table><p>{remarks}</p>"


def _inference(estimates: Array, errors: Array, level: float) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        z, margin = estimates / errors, ndtri(0.5 + level / 2) * errors
    return {
        "se": errors,
        "z": z,
        "p": 2 * ndtr(-np.abs(z)),
        "low": estimates - margin,
        "high": estimates + margin,
    }


class Summarised:
    """Gives a fitted model `summary`."""

    def summary(
        self: Any,
        cov: str | None = None,
        *,
        weights: str | None = None,
        groups: Any = None,
        level: float = 0.95,
    ) -> Summary:
        """Estimates with standard errors, tests and intervals.

        Parameters
        ----------
        cov : {"fisher", "HC0", "cluster"}, optional
            By default "cluster" with `groups`, "HC0" with sampling weights or soft labels, and
            otherwise "fisher", the expected information.
        weights : {"frequency", "sampling"}
            Required after a weighted fit. A frequency weight is repeated rows. Sampling weights
            give errors that do not depend on their scale.
        groups : column name or array, optional
            The cluster of each training row.
        level : float
            The coverage of the intervals.
        """
        self._require_fitted()
        if (evidence := self._evidence) is None:
            raise ValueError(
                "A model that was loaded, converted or fitted to declared targets holds no "
                "training data, so it has no summary."
            )
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        with parallel(self.n_jobs):
            evidence.require_unchanged()
            return _summarise(
                self,
                evidence,
                _choose_cov(evidence, cov, weights, groups),
                weights == "sampling",
                groups,
                level,
            )


def _choose_cov(evidence: Evidence, cov: str | None, weights: str | None, groups: Any) -> str:
    if weights not in (None, "frequency", "sampling") or (weights is None and evidence.is_weighted):
        raise ValueError(
            "Say what the weights mean: summary(weights='frequency') if a weight is a number of "
            "repeated rows, or weights='sampling' for survey or class weights."
        )
    if weights is not None and not (evidence.is_weighted or evidence.is_grouped):
        raise ValueError("This fit had no weights, so summary takes no weights=.")
    needs_sandwich = weights == "sampling" or (weights is None and evidence.counts[2])
    cov = cov or ("cluster" if groups is not None else "HC0" if needs_sandwich else "fisher")
    if cov not in ("fisher", "HC0", "cluster"):
        raise ValueError(f"cov must be 'fisher', 'HC0' or 'cluster', not {cov!r}.")
    if (cov == "cluster") != (groups is not None):
        raise ValueError("cov='cluster' and groups= go together.")
    if cov == "fisher" and weights == "sampling":
        raise ValueError("cov='fisher' is not valid with sampling weights. Use 'HC0' or 'cluster'.")
    return cov


def _covariance(evidence: Evidence, cov: str, is_sampled: bool, groups: Any) -> tuple[Array, str]:
    """In the reference form and the user's units, with a description."""
    covariance, kind = evidence.inverse_information, "Fisher information"
    if cov == "cluster":
        spread, clusters = evidence.clustered_spread(groups)
        covariance, kind = covariance @ spread @ covariance, f"sandwich over {clusters:,} clusters"
        kind += " (too few for the errors to be reliable)" * (clusters < 20)
    elif cov == "HC0":
        covariance, kind = covariance @ evidence.spreads[is_sampled] @ covariance, "HC0 sandwich"
    mixing, factor, shift = evidence.to_user
    for _ in range(2):
        stack = covariance.reshape(len(covariance), len(mixing), -1) * factor
        if evidence.terms.has_intercept:
            stack[:, :, 0] -= stack @ shift
        covariance = (
            (mixing @ stack if len(mixing) > 1 else mixing[0, 0] * stack)
            .reshape(len(covariance), -1)
            .T
        )
    return covariance, kind + ", with sampling weights" * is_sampled


def _summarise(
    model: Any, evidence: Evidence, cov: str, is_sampled: bool, groups: Any, level: float
) -> Summary:
    import pandas as pd

    terms, compared, separation = list(evidence.terms), evidence.compared, model.separation_
    coef = (
        model._reference_coefficients() if isinstance(evidence, LinearEvidence) else model.coef_
    ).ravel()
    marks, notes = np.where(evidence.aliased, "aliased", "").astype(object), []
    is_penalised = bool(evidence.l1) or (bool(np.any(model.l2_)) and separation is None)
    if separation is not None:
        marks[np.isin(terms, separation.terms)] = "separated"
        is_penalised = separation.complete or not separation.exhaustive
        notes.append(f"{separation!r}. Their estimates come from a ridge, and have no valid test.")
    if evidence.aliased.any():
        notes.append(
            "Aliased with earlier terms, and held at 0: "
            f"{listing(np.array(terms)[evidence.aliased])}."
        )
    covariance, errors = None, np.full(len(coef), np.nan)
    if is_penalised:
        notes.append("A penalty is in force, so standard errors and p-values would not be valid.")
    else:
        covariance, kind = _covariance(evidence, cov, is_sampled, groups)
        errors = np.where(
            np.tile(marks == "", len(compared)), np.sqrt(covariance.diagonal()), np.nan
        )
        notes.insert(0, f"Standard errors: {kind}. Intervals: {100 * level:g}%.")
    if evidence.is_firth:
        notes.append(
            "Firth's penalty is in force. Tests are Wald's, from the unpenalised information."
        )
    if evidence.dropped:
        why = "with" if isinstance(evidence, LinearEvidence) else "of whole choice sets with"
        notes.append(f"{evidence.dropped:,} rows {why} missing values were dropped.")

    columns: dict[str, Any] = {"coef": coef} | _inference(coef, errors, level)
    if evidence.has_odds:
        names = {"odds_ratio": "coef", "odds_low": "low", "odds_high": "high"}
        columns |= {name: np.exp(columns[source]) for name, source in names.items()}
    index: Any = pd.Index(terms, name="term")
    if len(compared) > 1:
        index = pd.MultiIndex.from_product([compared, terms], names=["class", "term"])
    table = pd.DataFrame(np.array(list(columns.values())).T, index, list(columns))
    if marks.any():
        table["note"] = np.tile(marks, len(compared))

    null = aic = bic = test = None
    if not (is_penalised or is_sampled or evidence.is_firth or separation or evidence.counts[2]):
        free, null = len(compared) * int((~evidence.aliased).sum()), evidence.null_loglik
        aic, bic = (
            cost * free - 2 * model.loglik_ for cost in (2, float(np.log(evidence.counts[1])))
        )
        if cov == "fisher" and (df := free - len(compared) * evidence.terms.has_intercept):
            statistic = max(2 * (model.loglik_ - null), 0.0)
            test = LikelihoodRatio(statistic, df, float(chdtrc(df, statistic)))
    effects = partial(
        marginal_effects,
        evidence,
        coef,
        None if separation else covariance,
    )
    return Summary(
        _title(evidence),
        table,
        model.loglik_,
        null,
        aic,
        bic,
        test,
        notes,
        level,
        covariance,
        effects,
    )


def _title(evidence: Evidence) -> str:
    of, rows = f" of {evidence.outcome}" if evidence.outcome else "", evidence.counts[0]
    if not isinstance(evidence, LinearEvidence):
        return f"{evidence.title}{of}, on {rows:,} choice sets"
    events = (
        f"the event is {evidence.compared[0]!r}," if len(evidence.compared) == 1 else "each class"
    )
    return f"{evidence.title}{of}, on {rows:,} rows: {events} against {evidence.reference!r}"
