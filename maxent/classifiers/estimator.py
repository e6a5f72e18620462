"""What the classifiers that are fitted by likelihood share."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from maxent.classifiers.design import Design, Terms
from maxent.classifiers.fitting import Fitted, fit_design
from maxent.classifiers.inputs import Cases
from maxent.classifiers.penalties import Penalties, read_penalties
from maxent.classifiers.scoring import ScoringClassifier
from maxent.core.options import Options
from maxent.errors import SeparationWarning, warn
from maxent.linalg import Array, NonFiniteError, parallel
from maxent.progress import clear_line


class LikelihoodClassifier(ScoringClassifier):
    """Its parameters are those of `read_penalties`, `solver`, `tol`, `max_iter` and `n_jobs`."""

    beta_: Array
    l2_: float | Array
    l1_: float | Array

    def _penalties(self, terms: Terms) -> Penalties:
        return read_penalties(
            terms, self.l2, self.l1, self.prior_mean, self.bounds, self.standardize
        )

    def _minimise(self, design: Design, rows: Cases, options: Options) -> Fitted:
        return fit_design(design, rows, self._penalties(design.terms), options)

    def _solve(
        self, make_design: Callable[[], Design], rows: Cases, name_bad_value: Callable[[], None]
    ) -> Fitted:
        """Fit the design that is made here, and set what all classifiers have."""
        options = Options(self.solver, self.tol, self.max_iter)
        n_jobs: Any = self.n_jobs
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise ValueError(f"n_jobs must be None or a nonzero integer, not {self.n_jobs!r}.")
        with parallel(n_jobs):
            try:
                fitted = self._minimise(make_design(), rows, options)
            except NonFiniteError:
                # The passes notice such values for free; only naming one needs a scan.
                name_bad_value()
                raise
        if (separation := fitted.separation) is not None:
            which = "those terms" if separation.exhaustive else "every column"
            clear_line()
            warn(
                f"{separation!r}, so the likelihood has no finite maximum. A unit-free ridge was "
                f"put on {which}: see l2_ and separation_. Set l2 to choose the penalty yourself."
                + " The ridge pulls the rest of coef_ too: see summary() for their limit."
                * (not separation.complete),
                SeparationWarning,
            )
        self.classes_, self.loglik_ = rows.classes, fitted.loglik
        self._record(fitted.penalties)
        self.report_, self.separation_ = fitted.report, separation
        self.n_iter_ = np.array([fitted.report.iterations])
        return fitted

    def _record(self, used: Penalties) -> None:
        self._used_penalties = used
        self.l2_ = used.l2 if used.l2.ndim else float(used.l2)
        self.l1_ = used.l1 if used.l1.ndim else float(used.l1)

    def _require_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
