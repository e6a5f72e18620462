"""The entry point for many distributions on one finite support."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from maxent.core.cumulants import normalise
from maxent.core.options import MAX_ITER, TOL, Options
from maxent.core.solvers.batched import Batch, solve_batch
from maxent.data import frames
from maxent.data.labels import as_index, refuse_transposed, with_labels
from maxent.data.numbers import as_numbers, spell
from maxent.distributions.constraints import Constraints, Evaluated
from maxent.distributions.finite import Finite
from maxent.distributions.fitting import fit_points
from maxent.distributions.infeasible import blaming_prior
from maxent.distributions.moment import Moment
from maxent.distributions.pairing import require_one_order
from maxent.distributions.points import Points
from maxent.distributions.priors import as_given, either_prior
from maxent.distributions.problem import on_points
from maxent.errors import ConvergenceError, InfeasibleError
from maxent.linalg import Array, as_dense, parallel
from maxent.typing import Amounts, Feature, Prior, Shaped

if TYPE_CHECKING:
    import pandas as pd

# The probabilities then take 4 GB.
_MOST_PROBABILITIES = 500_000_000
# The features are held dense, a few times over, and each step factors a matrix for each problem.
_MOST_FEATURE_VALUES = 50_000_000
_MOST_MOMENTS = 1000


@dataclass(frozen=True, repr=False, eq=False)
class ManyDistributions:
    """The result of `solve_many`, with a row for each problem.

    If the targets came as a frame, a Series or a dict, these are pandas objects with their index.

    Attributes
    ----------
    beta : (B, m) array or frame
        As `solve` gives it. On a boundary it is the part that stays finite.
    probabilities : (B, n) array or frame
    status : (B,) array or Series
        "interior", "boundary" or "infeasible". An infeasible row is NaN in the other two.
    """

    beta: Shaped
    probabilities: Shaped
    status: Shaped

    def __repr__(self) -> str:
        kinds, counts = np.unique(np.asarray(self.status), return_counts=True)
        shown = ", ".join(f"{count:,} {kind}" for kind, count in zip(kinds, counts, strict=True))
        return f"ManyDistributions({shown})"


def solve_many(
    support: Finite,
    r: Feature,
    targets: Amounts,
    *,
    prior: Prior | None = None,
    log_prior: Feature | None = None,
    sigma: Amounts | None = None,
    errors: Literal["raise", "nan"] = "raise",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> ManyDistributions:
    """Solve `Moment(r, target)` on one finite support, for each of many targets.

    Parameters
    ----------
    support : Finite
    r : callable, array, or column name(s)
        The m features, as in `Moment`. At most 1,000, with 50 million values in all.
    targets : (B, m) array, frame, or dict of columns
        A row for each problem. Columns are matched to the features by label. With one feature, it
        may be (B,) or a Series. The result may have up to 500 million probabilities.
    prior : optional
        As in `solve`. All the problems share it.
    log_prior : optional
        The prior's logarithms, in place of `prior`, with -inf for 0.
    sigma : float or one per feature, optional
        The standard error of the targets, as in `Moment`.
    errors : {"raise", "nan"}
        What to do with a row whose targets cannot be met.
    tol : float
        The largest residual allowed in each row, in standard deviations of its feature.
    max_iter : int

    Returns
    -------
    ManyDistributions

    Raises
    ------
    InfeasibleError
        For the first row that no distribution meets. It names the row, counting from 0.
    ConvergenceError
        If a row fails the final check, whatever `errors` is.

    Examples
    --------
    >>> import maxent as me
    >>> dice = me.solve_many(me.Finite(range(1, 7)), lambda x: x, [3.0, 4.5])
    >>> dice.beta.round(3)
    array([[-0.175],
           [ 0.371]])
    """
    options = Options("newton", tol, max_iter)
    if not isinstance(support, Finite):
        raise TypeError(f"support must be Finite(points), not {type(support).__name__}.")
    if errors not in ("raise", "nan"):
        raise ValueError(f"errors must be 'raise' or 'nan', not {errors!r}.")
    weights = as_given(either_prior(prior, log_prior))
    by_point = [("The feature", r), ("The prior", weights)]
    support.points = require_one_order(by_point, support.points)
    with parallel():
        features, rows, index = _read(support.points, r, targets, sigma)
        problems = _Problems(features, rows, index, _logs(support, prior, log_prior), options)
        beta, probabilities, status = problems.solve(support.points, errors == "raise")
    if index is None:
        return ManyDistributions(beta, probabilities, status)
    import pandas as pd

    return ManyDistributions(
        pd.DataFrame(beta, index, features.targets.names),
        pd.DataFrame(probabilities, index, _labels(support.points), copy=False),
        pd.Series(status, index, name="status"),
    )


def _labels(points: Points) -> Any:
    if points.is_frame:
        return points.index
    return as_index(
        points.data if points.data.ndim == 1 else list(map(tuple, points.data.tolist()))
    )


def _logs(support: Finite, prior: Any, log_prior: Any) -> Array:
    logs = support._log_prior(either_prior(prior, log_prior))
    return logs - normalise(logs)[1]


def _read(points: Points, r: Any, targets: Any, sigma: Any) -> tuple[Evaluated, Array, Any]:
    """The features, the targets in their order, and the index of labelled targets."""
    targets = with_labels(targets)
    index = None
    order: Any = 0
    if isinstance(targets, Mapping) or frames.is_frame(targets):
        import pandas as pd

        targets = _as_frame(targets) if isinstance(targets, Mapping) else targets
        index = frames.index_of(targets)
        columns = frames.column_names(targets) if index is None else targets.columns
        index = pd.RangeIndex(len(targets)) if index is None else index
        # Positions go in as the target, so that they come out matched as a target would be.
        order = pd.Series(range(len(columns)), columns)
    try:
        features = Moment(r, order, sigma=sigma).evaluate(points, "r")
    except ValueError as error:
        # A Moment's advice names an argument that is not here.
        raise ValueError(str(error).replace("give name=", "make r a frame")) from None
    names = features.targets.names
    _require_size(len(points), len(names), getattr(targets, "shape", (0,)))
    rows = as_numbers(targets, "targets").astype(float, copy=False)
    if rows.ndim == 1 and len(names) == 1:
        index = frames.index_of(targets)
        rows = rows[:, None]
    if rows.ndim != 2 or rows.shape[1] != len(names):
        raise ValueError(
            f"targets has shape {rows.shape}, but needs a row for each problem and "
            f"{len(names)} column(s), one for each feature."
        )
    _require_size(len(points), len(names), rows.shape)
    if frames.is_frame(targets):
        if frames.is_default_index(targets.columns):
            refuse_transposed(targets, names, "targets", "the features")
        rows = rows[:, features.targets.target.astype(int)]
    if not (is_finite := np.isfinite(rows)).all():
        row, column = np.argwhere(~is_finite)[0]
        raise ValueError(
            f"The target of {names[column]!r} in {_row_name(row, index)} is "
            f"{spell(rows[row, column])}; it must be finite."
        )
    return features, rows, index


def _as_frame(columns: Mapping[Any, Any]) -> pd.DataFrame:
    import pandas as pd

    try:
        return pd.DataFrame(dict(columns))
    except ValueError as error:
        raise ValueError(
            f"targets must give each feature a column, with one value for each problem: {error}"
        ) from None


def _require_size(points: int, moments: int, shape: tuple[int, ...]) -> None:
    if moments > _MOST_MOMENTS or points * moments > _MOST_FEATURE_VALUES:
        raise ValueError(
            f"There are {moments:,} features on {points:,} points. The limits are "
            f"{_MOST_MOMENTS:,} features and {_MOST_FEATURE_VALUES:,} values; use solve."
        )
    if shape and shape[0] * points > _MOST_PROBABILITIES:
        raise ValueError(
            f"{shape[0]:,} problems on {points:,} points have more probabilities than the limit, "
            f"{_MOST_PROBABILITIES:,}. Give the targets in parts."
        )


def _row_name(row: int, index: Any) -> str:
    if index is None or frames.is_default_index(index):
        return f"row {row}"
    return f"row {row} (labelled {index[row]})"


@dataclass(frozen=True)
class _Problems:
    features: Evaluated
    targets: Array
    index: Any
    log_prior: Array
    options: Options

    def _asking(self, lower: Array, upper: Array) -> Constraints:
        asked = replace(self.features.targets, target=lower, lower=lower, upper=upper)
        return Constraints([replace(self.features, targets=asked)])

    def solve(self, points: Points, must_raise: bool) -> tuple[Array, Array, Array]:
        beta, probabilities, is_certified, is_infeasible = self._together(points)
        status = np.where(is_certified, "interior", "infeasible")
        left = np.flatnonzero(~is_certified if must_raise else ~(is_certified | is_infeasible))
        beta[~is_certified] = np.nan
        probabilities[~is_certified] = np.nan
        # Counts and saturated pixels put many equal rows on a boundary.
        repeats: dict[bytes, list[int]] = {}
        for row in left.tolist():
            repeats.setdefault(self.targets[row].tobytes(), []).append(row)
        for rows in repeats.values():
            try:
                beta[rows], probabilities[rows], status[rows] = self._alone(rows[0])
            except InfeasibleError:
                if must_raise:
                    raise
        return beta, probabilities, status

    def _together(self, points: Points) -> Batch:
        """All the problems on one standardised dual, with β in the user's units."""
        is_possible = self.log_prior > -np.inf
        possible = np.flatnonzero(is_possible)
        unbounded = np.full(self.targets.shape[1], np.inf)
        constraints = self._asking(-unbounded, unbounded)
        constraints.require_finite(points, possible)
        even = on_points(constraints, np.where(is_possible, 0.0, -np.inf))
        units = even.dual.units
        # The target is then the features' mean, which is interior.
        assert units.anchor is not None
        penalty = units.loosening(units.anchor, units.anchor, constraints.sigma)
        problem = replace(even.problem, penalty=penalty, tol=self.options.tol)
        features = units.scaled(as_dense(self.features.values)[possible].astype(float))
        targets = units.scaled(self.targets)
        logs = self.log_prior[possible]
        batch = solve_batch(problem, features, targets, logs, self.options.max_iter)
        probabilities = batch.probabilities
        if len(possible) < len(points):
            probabilities = np.zeros((len(targets), len(points)))
            probabilities[:, possible] = batch.probabilities
        return batch._replace(beta=batch.beta * units.factor, probabilities=probabilities)

    def _alone(self, row: int) -> tuple[Array, Array, str]:
        """The ordinary fit, for a row that the batch could not certify."""
        constraints = self._asking(self.targets[row], self.targets[row])

        def without_prior() -> object:
            return fit_points(constraints, np.zeros_like(self.log_prior), Options())

        try:
            with blaming_prior(self.log_prior, without_prior):
                fit = fit_points(constraints, self.log_prior, self.options)
        except InfeasibleError as error:
            error.cause = f"In {_row_name(row, self.index)} of the targets: {error.cause}"
            error.args = (f"{error.cause} Pass sigma= to loosen them, or errors='nan' to go on.",)
            raise
        except ConvergenceError as error:
            place = _row_name(row, self.index)
            raise ConvergenceError(f"In {place} of the targets: {error}") from None
        return fit.report.beta, normalise(fit.log_probabilities)[0], fit.report.status
