"""A classifier's coefficients, and how they and its score change with the penalty."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data import frames
from maxent.errors import listing
from maxent.plots import canvas
from maxent.plots.canvas import GUIDE, MAIN
from maxent.typing import ByRow, Data, NameOrNames

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from maxent.classifiers.summary import Summarised
    from maxent.classifiers.validation import LogisticRegressionCV
    from maxent.inference.summary import Summary

_MOST_INTERVALS = 120
_MOST_NAMED = 10
_MOST_PATHS = 200


def coefficients(
    fitted: Summarised | Summary, terms: NameOrNames | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw coefficients with their intervals. One that has no valid interval is a hollow point.

    Parameters
    ----------
    fitted : model or Summary
        A logit, probit or choice model. Pass `model.summary(...)` to choose the kind of standard
        error or the level, and after a weighted fit.
    terms : str or list of str, optional
        The terms to draw, in order. By default all but the intercept or, past 40, those with the
        largest coefficients.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> rows = pd.DataFrame({"dose": [0, 1, 2, 3, 4, 5], "ill": [0, 0, 1, 0, 1, 1]})
    >>> axes = me.plots.coefficients(me.logit("ill ~ dose", rows))
    """
    from maxent.classifiers.summary import Summarised
    from maxent.inference.summary import Summary

    if not isinstance(fitted, Summarised | Summary):
        raise canvas.wrong_kind("coefficients", "a linear classifier or its summary", fitted)
    summary = fitted if isinstance(fitted, Summary) else fitted.summary()
    table = summary.table
    classes = list(table.index.unique("class")) if table.index.nlevels > 1 else [None]
    coef, low, high = (
        table[c].to_numpy().reshape(len(classes), -1) for c in ("coef", "low", "high")
    )
    names = list(table.index.get_level_values("term")[: coef.shape[1]])
    shown = _chosen_terms(names, terms)
    title = textwrap.wrap(summary.title, 50)
    most = min(canvas.MOST_ROWS, max(_MOST_INTERVALS // len(classes), 1))
    if terms is None and len(shown) > most:
        title.append(f"The {most} largest of {len(shown):,} terms")
        shown = shown[canvas.greatest(np.abs(coef[:, shown]).max(axis=0), most)]

    ax = canvas.axes(ax, len(shown) * max(1, len(classes) / 2) + len(title))
    ax.axvline(0, color=GUIDE, linewidth=1)
    handles = canvas.point_ranges(ax, coef[:, shown], low[:, shown], high[:, shown])
    has_interval = np.isfinite(low[:, shown])
    notes = [f" ({note})" if note else "" for note in table.get("note", [""] * len(names))]
    canvas.name_rows(ax, [canvas.label(names[i]) + notes[i] for i in shown])
    parts = [f"{100 * summary.level:g}% interval"] * bool(has_interval.any())
    parts += ["hollow: no valid interval"] * (not has_interval.all())
    ax.set_xlabel(f"coefficient ({'; '.join(parts)})")
    ax.set_title(canvas.literal("\n".join(title)), fontsize="medium")
    if len(classes) > 1:
        for row in range(0, len(shown), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
        canvas.legend(ax, handles, classes, "class")
    return ax


def _chosen_terms(names: list[str], terms: Any) -> Any:
    if terms is None:
        return np.arange(len(names) > 1 and names[0] == "Intercept", len(names))
    wanted = [terms] if isinstance(terms, str) else list(terms)
    position = {name: i for i, name in enumerate(names)}
    if not wanted or not set(wanted) <= set(position):
        raise ValueError(
            f"terms must be some of {listing(map(repr, names), 20)}, not "
            f"[{listing(repr(term) for term in wanted if term not in position)}]."
        )
    return np.array([position[term] for term in wanted])


def _require_path(function: str, model: Any) -> None:
    from maxent.classifiers.validation import LogisticRegressionCV

    if not isinstance(model, LogisticRegressionCV):
        raise canvas.wrong_kind(function, "a fitted LogisticRegressionCV", model)
    model._require_fitted()


def _strength_axis(ax: Axes, model: Any) -> Any:
    ax.set(xscale="log", xlabel="penalty strength")
    return ax.axvline(model.strength_, color=GUIDE, linestyle="--", label="chosen")


def penalty_path(
    model: LogisticRegressionCV,
    X: Data,
    y: ByRow,
    *,
    ax: Axes | None = None,
    sample_weight: ByRow | None = None,
    offset: ByRow | None = None,
) -> Axes:
    """Draw each coefficient against the penalty, by fitting all the rows at every strength.

    The ten largest at the chosen strength are named, and at most 200 are drawn.

    Parameters
    ----------
    model : LogisticRegressionCV
    X, y
        What it was fitted to.
    ax : matplotlib Axes, optional
    sample_weight, offset : optional
        Those of that fit.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> axes = me.plots.penalty_path(me.LogisticRegressionCV(cv=3).fit(X, y), X, y)
    """
    from maxent.classifiers.logistic import LogisticRegression
    from maxent.classifiers.path import logistic_path

    _require_path("penalty_path", model)
    shared = LogisticRegression().get_params().keys() & model.get_params().keys()
    settings = {name: getattr(model, name) for name in shared}

    if frames.is_frame(X) and model._encoder is not None:
        # The terms follow the order of the columns.
        rank = {name: position for position, name in enumerate(model._encoder.levels)}
        X = frames.select(X, sorted(frames.column_names(X), key=lambda name: rank.get(name, -1)))
    l1 = model.strength_ * model.l1_ratio
    again = LogisticRegression(model.strength_ - l1, l1, **settings).fit(
        X, y, sample_weight, offset
    )
    if again.terms_ != model.terms_ or not np.isclose(again.loglik_, model.loglik_, 1e-4, 1e-6):
        raise ValueError(
            "These are not the data that the model was fitted to. Pass the same X, y, "
            "sample_weight and offset."
        )
    ax = canvas.axes(ax)
    coefs = logistic_path(
        X, y, model.strengths_, model.l1_ratio, sample_weight, offset=offset, **settings
    ).coefs
    paths = coefs.reshape(len(coefs), -1).T
    order = np.lexsort([-np.abs(paths).max(axis=1), -np.abs(model.coef_).ravel()])
    named = order[:_MOST_NAMED]
    others = order[_MOST_NAMED:_MOST_PATHS]
    for path in paths[others]:
        ax.plot(model.strengths_, path, color="0.85", linewidth=0.8)
    handles = [ax.plot(model.strengths_, path, marker=".")[0] for path in paths[named]]
    terms = model.terms_
    names = [
        terms[j] if len(model.coef_) == 1 else f"{model.classes_[k]}: {terms[j]}"
        for k, j in zip(*np.divmod(named, len(terms)), strict=True)
    ]
    canvas.legend(ax, [*handles, _strength_axis(ax, model)], [*names, "chosen"])
    ax.set_ylabel("coefficient")
    if len(paths) > _MOST_PATHS:
        ax.set_title(f"The {_MOST_PATHS} largest of {len(paths):,} coefficients")
    return ax


def penalty_scores(model: LogisticRegressionCV, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated score against the penalty, with its standard error over the folds.

    Parameters
    ----------
    model : LogisticRegressionCV
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> axes = me.plots.penalty_scores(me.LogisticRegressionCV(cv=3).fit(X, y))
    """
    _require_path("penalty_scores", model)
    ax = canvas.axes(ax)
    scores = model.scores_
    scoring = model.scoring or "accuracy"
    errors = scores.std(axis=0, ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else None
    name = "one split" if errors is None else f"mean of {len(scores)} folds ± standard error"
    ax.errorbar(model.strengths_, scores.mean(axis=0), errors, marker="o", color=MAIN, label=name)
    _strength_axis(ax, model)
    ax.set_ylabel(scoring if isinstance(scoring, str) else "score")
    ax.legend()
    return ax
