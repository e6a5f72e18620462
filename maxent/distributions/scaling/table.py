"""The entry point for tables."""

from __future__ import annotations

from dataclasses import dataclass, replace

from maxent.core.existence.oracle import Finding
from maxent.core.fit import fit, onto_face
from maxent.core.options import MAX_ITER, TOL, Options
from maxent.core.report import Report
from maxent.distributions.scaling.inputs import Form, lay_out, read_margins, read_seed
from maxent.distributions.scaling.margins import reconciled
from maxent.distributions.scaling.objective import TableDual
from maxent.distributions.scaling.sweeps import Budget
from maxent.errors import ConvergenceError
from maxent.linalg import parallel
from maxent.typing import Amounts, ByLabel, Frame, Shaped, Values

# A sweep is far cheaper than a Newton step, so this many count as one of `max_iter`.
_SWEEPS_PER_STEP = 20
# Newton's method takes over once so many sweeps have not halved the error.
_PATIENCE = 80


@dataclass(frozen=True, repr=False, eq=False)
class FittedTable:
    """The result of `fit_table`.

    Attributes
    ----------
    table : ndarray, frame or Series
        In the seed's container, with its labels. It never holds logarithms.
    report : Report
        A row for each sum. A cell is the seed's times exp of the `beta` of each of its sums,
        unless the margins force it to 0. Many β give one table, and this is any one of them.
    """

    table: Shaped
    report: Report

    def __repr__(self) -> str:
        shape = " × ".join(f"{length:,}" for length in self.table.shape)
        return "\n".join([f"FittedTable({shape}; {self.report.status})", *self.report.notes])


def fit_table(
    seed: Values | Frame,
    margins: ByLabel[Amounts],
    *,
    log: bool = False,
    epsilon: float | None = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> FittedTable:
    """Find the table nearest a seed in KL divergence that has the given sums.

    This is iterative proportional fitting, RAS, and Sinkhorn's matrix scaling.

    Parameters
    ----------
    seed : array, frame or Series
        Up to 500 million cells, none negative. Its zeros stay 0, and it is never changed. A Series
        has an axis for each level of its index, and the cells that it leaves out are 0.
    margins : dict
        From an axis, or a tuple of axes, to the sums that keep those axes: `{0: rows, 1: columns}`.
        An axis is a position or a name. A dict, Series or frame of sums is matched by label.
        Totals within 2% of each other are rescaled to the first, and the report says so.
    log : bool
        Whether the seed holds logarithms, with -inf for 0.
    epsilon : float, optional
        For entropic transport: the seed holds costs, and stands for exp(-cost / epsilon). A cost
        of inf forbids its cell.
    tol : float
        The largest error allowed in a sum, as a share of that sum.
    max_iter : int
        The most Newton steps. Up to 20 times as many sweeps of scaling come before them.

    Returns
    -------
    FittedTable

    Raises
    ------
    InfeasibleError
        If no table with the seed's zeros has these sums.
    ConvergenceError
        If the answer fails the final check.

    Examples
    --------
    >>> import maxent as me
    >>> me.fit_table([[1, 1], [1, 1]], {0: [4, 6], 1: [5, 5]}).table.round(6)
    array([[2., 2.],
           [3., 3.]])

    References
    ----------
    Deming and Stephan (1940). On a least squares adjustment of a sampled frequency table when the
    expected marginal totals are known. Annals of Mathematical Statistics 11.
    """
    options = Options("newton", tol, max_iter)
    form = Form.read(log, epsilon)
    layout = lay_out(seed, form)
    with parallel():
        sums, notes = reconciled(read_margins(margins, layout.axes))
        budget = Budget(tol, _SWEEPS_PER_STEP * max_iter, _PATIENCE)
        problem = TableDual(read_seed(layout, form), sums, budget).problem()
        try:
            solution = fit(problem, options, reduce=_started_on_face)
        except ConvergenceError as error:
            raise _in_terms_of_sums(error) from None
        dual = solution.problem.objective
        assert isinstance(dual, TableDual)
        table = dual.kernel.release(solution.point.beta, sums.total)
        report = replace(
            solution.report,
            solver="scaling",
            iterations=dual.sweeps,
            finishing_steps=solution.steps.iterations,
            notes=notes,
        )
    return FittedTable(layout.restore(table), report)


def _started_on_face(finding: Finding) -> Finding:
    finding = onto_face(finding)
    return finding._replace(start=finding.problem.objective.start())


def _in_terms_of_sums(error: ConvergenceError) -> ConvergenceError:
    """The final check speaks of features, which a table does not have."""
    message = str(error).replace("standard deviations", "of its sum")
    return ConvergenceError(message.replace("drop nearly collinear features", "flatten the seed"))
