"""What a fit achieved, in the user's own units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from maxent.core.display import Displayed
from maxent.errors import listing
from maxent.linalg import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Report(Displayed):
    """The constraints of a fit, and how the solver met them.

    Attributes
    ----------
    names : sequence of str
        One name per constraint, in the order of `table`.
    target, achieved, beta : ndarray
        The columns of `table`. A constraint with bounds alone has a target of NaN.
    columns : dict of ndarray
        Its further columns by name, such as `lower`, `upper` and `active`.
    residuals : ndarray
        How far each optimality condition is missed: achieved − target for an exact target, with
        the penalty's share added for a noisy or bounded one.
    status : {"interior", "boundary", "estimated", "pseudolikelihood"}
        Where the targets lie in the set of attainable moments. The last two prove nothing about
        that: they mark a pairwise model that was fitted by sampling, or by its conditionals.
    log_z_error : float or None
        The standard error of log Z, if the status is "estimated".
    direction : ndarray or None
        On a boundary, the ray along which β diverges.
    redundant : list of str
        Constraints that repeat earlier ones, and so have β = 0.
    duality_gap : float
        The dual's value less the entropy of the answer, per unit weight.
    chi2 : float
        The misfit of the noisy targets, (achieved − target)ᵀΣ⁻¹(achieved − target), where Σ is the
        covariance of their errors. Between bounds, the nearest value stands for the target.
    solver : str
    iterations : int
        The solver's own steps.
    finishing_steps : int
        Newton steps taken after SciPy or cvxpy stopped.
    handover_residual : float or None
        The largest residual that SciPy or cvxpy left, in standard deviations.
    notes : tuple of str
        Adjustments that were made to the input.
    history : tuple of str
        The shortcuts and fallbacks that the fit used, in order, such as "damped steps". They
        change the time that it takes, and not what the final check demands.
    """

    names: Sequence[str]
    target: Array
    achieved: Array
    beta: Array
    residuals: Array
    duality_gap: float
    solver: str
    iterations: int
    finishing_steps: int = 0
    handover_residual: float | None = None
    status: str = "interior"
    direction: Array | None = None
    redundant: list[str] = field(default_factory=list)
    columns: dict[str, Array] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    history: tuple[str, ...] = ()
    chi2: float = 0.0
    log_z_error: float | None = None

    @property
    def table(self) -> pd.DataFrame:
        """A row per constraint. Bounds add the columns `lower`, `upper` and `active`."""
        import pandas as pd

        main = {"target": self.target, "achieved": self.achieved, "beta": self.beta}
        return pd.DataFrame(main | self.columns, pd.Index(list(self.names), name="constraint"))

    @property
    def boundary(self) -> list[str]:
        """The constraints that put the answer on a boundary."""
        if self.direction is None:
            return []
        return [self.names[i] for i in np.flatnonzero(self.direction).tolist()]

    def _remarks(self) -> list[str]:
        finish = f" and {self.finishing_steps} Newton steps" if self.finishing_steps else ""
        accuracy = f"duality gap {self.duality_gap:.1e}"
        if self.log_z_error is not None:
            accuracy = f"standard error of log Z {self.log_z_error:.2g}"
        lines = [f"{self.status}; {self.iterations} steps of {self.solver}{finish}; {accuracy}"]
        if "sigma" in self.columns:
            count = np.count_nonzero(self.columns["sigma"])
            lines.append(f"chi2 = {self.chi2:.4g}; noisy targets: {count:,}")
        if self.boundary:
            lines.append(f"Put on the boundary by: {listing(self.boundary)}")
        if self.redundant:
            lines.append(f"Redundant: {listing(self.redundant)}")
        return [*lines, *self.notes]
