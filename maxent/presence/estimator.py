"""The species model as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Hashable
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted

from maxent.classifiers.new_rows import record_columns
from maxent.classifiers.reading import split_named
from maxent.classifiers.selection import CoefficientsInUse
from maxent.core.options import MAX_ITER, TOL, Options
from maxent.data.levels import lookalike
from maxent.data.sources import by_name
from maxent.errors import listing
from maxent.linalg import Array, parallel
from maxent.presence.cells import Cells, Variables, background_rows, read_presences
from maxent.presence.features import LETTERS, automatic_classes
from maxent.presence.fitting import fit_surface
from maxent.presence.surface import OUTPUTS, Surface
from maxent.typing import ByRow, Data

# A response curve has this many points, and passes each end of the training range by this share.
_CURVE_POINTS = 481
_CURVE_MARGIN = 0.1


class PresenceMaxEnt(ClassifierMixin, BaseEstimator):
    """Phillips' species distribution model, from presences and background points.

    It is the distribution of greatest entropy over the background whose features' means lie within
    λ of those at the presences. Features, penalties, clamping and outputs are those of R's maxnet.

    Parameters
    ----------
    features : str
        Letters from "lqpht": linear, quadratic, product, hinge, threshold. "auto" is "l" under 10
        presences, "lq" under 15, "lqh" under 80, and otherwise "lqph". A column of text or of a
        categorical type always has an indicator for each level.
    regularization : float
        Multiplies every λ. More gives a smoother model.
    clamp : bool
        Whether prediction holds variables and features within their training ranges.
    unseen : {"raise", "zero"}
        What prediction does with a level that the fit never saw: refuse it, or give it no effect.
    tol, max_iter
        The largest residual allowed, in standard deviations, and the most steps.

    Attributes
    ----------
    coef_ : Series
        The coefficients that are not 0, by feature. Hinges are collinear, so other coefficients
        may give the same predictions.
    features_ : str
        The classes that were used.
    entropy_ : float
        That of the distribution over the training background, in nats.
    report_ : Report
        Every feature's mean at the presences, its bounds, and its mean under the model.

    Examples
    --------
    >>> heat = np.linspace(0, 30, 301)[:, None]
    >>> seen = np.abs(heat[:, 0] - 20) < 2
    >>> model = me.PresenceMaxEnt("lq").fit(heat, seen)
    >>> model.predict([[5], [20]]).round(1)
    array([0. , 0.8])

    References
    ----------
    Phillips, Anderson, Dudík, Schapire and Blair (2017). Opening the black box: an open-source
    release of Maxent. Ecography 40, 887–893.
    """

    coef_ = CoefficientsInUse()
    n_features_in_: int
    feature_names_in_: Array

    def __init__(
        self,
        features: str = "auto",
        regularization: float = 1.0,
        clamp: bool = True,
        *,
        unseen: str = "raise",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
    ) -> None:
        self.features = features
        self.regularization = regularization
        self.clamp = clamp
        self.unseen = unseen
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Data, y: ByRow) -> Self:
        """Fit to presences and background points.

        Parameters
        ----------
        X : array or frame of shape (n, d)
        y : array of shape (n,), or column name
            1 for a presence and 0 for background. A column that is named here is no variable.

        Returns
        -------
        self
        """
        self._require_options()
        options = Options(tol=self.tol, max_iter=self.max_iter)
        X, y, _ = split_named(X, y, None)
        variables = Variables.of(X)
        cells = variables.read(X)
        is_presence = read_presences(X, y, len(cells))
        presences = int(is_presence.sum())
        if presences < 2:
            raise ValueError("y has only 1 presence. The penalties need the spread of at least 2.")
        letters = self.features.lower()
        if letters == "auto":
            letters = automatic_classes(presences)
        with parallel(None):
            surface, self.report_ = fit_surface(
                variables, cells, is_presence, letters, float(self.regularization), options
            )
        self._adopt(variables, surface, letters)
        return self

    def _require_options(self) -> None:
        features = self.features
        is_text = isinstance(features, str) and features
        if not (is_text and (features.lower() == "auto" or set(features.lower()) <= set(LETTERS))):
            raise ValueError(
                f"features must be 'auto' or letters from {LETTERS!r}, such as 'lqh', not "
                f"{features!r}."
            )
        if not (isinstance(self.regularization, Real) and 0 < self.regularization < np.inf):
            raise ValueError(
                f"regularization must be a positive number, not {self.regularization!r}."
            )
        if not isinstance(self.clamp, bool | np.bool_):
            raise ValueError(f"clamp must be True or False, not {self.clamp!r}.")
        if self.unseen not in ("raise", "zero"):
            raise ValueError(f"unseen must be 'raise' or 'zero', not {self.unseen!r}.")

    def _adopt(self, variables: Variables, surface: Surface, letters: str) -> None:
        """Set all that prediction needs."""
        self._variables = variables
        self._surface = surface
        self.features_ = letters
        self.entropy_ = surface.entropy
        names = pd.Index(surface.features.names(variables), name="feature")
        self.coef_ = pd.Series(surface.beta, names, name="coef")[surface.beta != 0]
        self.classes_ = np.array([0, 1])
        columns = list(variables.levels)
        record_columns(self, len(columns), columns if variables.has_names else None)

    def _require_ready(self) -> None:
        check_is_fitted(self, "classes_")
        self._require_options()

    def _read(self, X: Any, is_held_out: bool = False) -> Cells:
        self._require_ready()
        return self._variables.read(X, self.unseen, is_held_out)

    def _read_marked(self, X: Any, y: Any) -> tuple[Cells, Array]:
        cells = self._read(X, is_held_out=True)
        return cells, read_presences(X, by_name(X, y, "y"), len(cells))

    def _output(self, cells: Cells, output: str) -> Array:
        if not (isinstance(output, str) and output in OUTPUTS):
            raise ValueError(
                f"output must be one of {listing(map(repr, OUTPUTS))}, not {output!r}."
            )
        return self._surface.output(cells, output, self.clamp)

    def predict(self, X: Data, output: str = "cloglog") -> Array:
        """The suitability of each cell.

        Parameters
        ----------
        X : array or frame of shape (n, d)
            A frame is read by column name.
        output : {"cloglog", "logistic", "raw", "link"}
            "raw" sums to 1 over the training background. With u = raw·exp(`entropy_`), the others
            are 1 − exp(−u), u/(1 + u) and log u.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._output(self._read(X), output)

    def decision_function(self, X: Data) -> Array:
        """The output "link", by which scorers such as "roc_auc" rank the cells.

        Parameters
        ----------
        X : array or frame
            The variables of each cell.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self.predict(X, "link")

    def score(self, X: Data, y: ByRow) -> float:
        """The gain: the mean log-likelihood of these presences, less that of a uniform guess.

        The model is normalised over these rows' own background, so a held-out region is judged by
        where its presences lie within it. A level that only they have has no effect.

        Parameters
        ----------
        X : array or frame
            The variables of each cell.
        y : array of shape (n,)
            1 for a presence and 0 for background.

        Returns
        -------
        float
            In nats for each presence. More is better, and 0 is no skill.
        """
        cells, is_presence = self._read_marked(X, y)
        link = self._output(cells, "link")
        background = link[background_rows(cells, is_presence)]
        return float(link[is_presence].mean() - logsumexp(background) + np.log(len(background)))

    def importance(
        self, X: Data, y: ByRow, *, repeats: int = 5, rng: int | np.random.Generator = 0
    ) -> pd.Series:
        """How far the AUC falls when each variable is shuffled among the rows.

        Parameters
        ----------
        X, y
            As in `fit`: the training rows, or held-out ones.
        repeats : int
            The shuffles to average over.
        rng : int or Generator

        Returns
        -------
        Series
            By variable, in the order of the training columns. One that the model ignores has 0.
        """
        if not (isinstance(repeats, Integral) and repeats >= 1):
            raise ValueError(f"repeats must be a positive integer, not {repeats!r}.")
        cells, is_presence = self._read_marked(X, y)
        whole = roc_auc_score(is_presence, self._output(cells, "link"))
        # Sorted rows get the same shuffles in whatever order they came.
        order = np.lexsort([is_presence, *cells.columns])
        cells = cells.take(order)
        is_presence = is_presence[order]
        generator = np.random.default_rng(rng)
        falls = np.zeros((repeats, len(cells.names)))
        for repeat, position in np.ndindex(falls.shape):
            columns = cells.columns
            columns[position] = generator.permutation(columns[position])
            link = self._output(cells.holding(columns), "link")
            falls[repeat, position] = whole - roc_auc_score(is_presence, link)
        fall = dict(zip(cells.names, falls.mean(axis=0), strict=True))
        names = pd.Index(list(self._variables.levels), name="variable", tupleize_cols=False)
        return pd.Series([fall[name] for name in names], names, name="importance")

    def response(self, variable: Hashable, output: str = "cloglog") -> pd.Series:
        """The prediction along one variable, with the others as is typical of the presences.

        Those are held at their means, and categories at their commonest levels.

        Parameters
        ----------
        variable : column name
            After a fit on an array, a position, or "x0", "x1" and so on.
        output : str
            As in `predict`.

        Returns
        -------
        Series
            By level, or by value over the training range and a tenth of it beyond each end.
        """
        self._require_ready()
        variables = self._variables
        names = variables.names
        position = self._position(variable)
        if (levels := variables.levels[names[position]]) is None:
            low, high = self._surface.ranges[position]
            margin = _CURVE_MARGIN * (high - low)
            varied = np.linspace(low - margin, high + margin, _CURVE_POINTS)
            index = pd.Index(varied, name=names[position])
        else:
            varied = np.arange(len(levels)) + 1.0
            index = pd.CategoricalIndex(levels, levels, name=names[position])
        columns = np.repeat(self._surface.typical[:, None], len(varied), axis=1)
        columns[position] = varied
        numbers, codes = np.split(columns, [len(variables.numeric)])
        cells = Cells(names, list(numbers), list(codes.astype(np.intp)))
        return pd.Series(self._output(cells, output), index, name=output)

    def _position(self, variable: Hashable) -> int:
        """Where a variable is among the columns of `Cells`."""
        variables = self._variables
        names = variables.names
        if not variables.has_names and isinstance(variable, Integral):
            variable = f"x{variable}"
        if variable not in names:
            raise ValueError(
                f"There is no variable {variable!r}. The variables are "
                f"{listing(map(repr, variables.levels), 20)}.{lookalike(variable, names)}"
            )
        return names.index(variable)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
