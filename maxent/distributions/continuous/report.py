"""What a report says of a rule, beside what the core's says of the fit on its nodes."""

from dataclasses import dataclass, replace

import numpy as np

from maxent.core.report import Report
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.linalg import Array

# One or two features leave the density open only if rounding moves its log by more than this.
_SOME_ROUNDING = 1e-12
# A density that is fixed this closely is not worth a note, however small `tol` is.
_WELL_FIXED = 1e-7


@dataclass(frozen=True, repr=False, eq=False)
class IntegratedReport(Report):
    """A `Report` whose moments are integrals.

    Attributes
    ----------
    integration_error : float
        How far an independent, finer rule differs in the total mass and the moments, in the units
        of `tol`.
    nodes : int
        The size of the rule that was solved on.
    """

    integration_error: float = 0.0
    nodes: int = 0

    def _remarks(self) -> list[str]:
        checked = f"integration error {self.integration_error:.1e} on {self.nodes:,} nodes"
        return [*super()._remarks(), checked]


def with_steps(report: Report, steps: int) -> Report:
    """Count the steps that were taken while the rule changed."""
    if report.solver == "newton":
        return replace(report, iterations=report.iterations + steps)
    return with_note(report, f"{steps} Newton steps placed the nodes first.")


def with_note(report: Report, note: str) -> Report:
    return replace(report, notes=(*report.notes, note))


def on_boundary(report: Report, nodes: Nodes, redundant: Array) -> Report:
    """The last fit saw only the face, so the ray and the repeats are those found on the way."""
    features = nodes.features
    ray = features.stated.by_moment(features.faces[0][0])
    names = [features.name(row) for row in np.flatnonzero(redundant)]
    return replace(report, status="boundary", direction=ray / np.abs(ray).max(), redundant=names)


def with_looseness(report: Report, nodes: Nodes, at: Weighed, tol: float) -> Report:
    """Note it if nearly collinear features leave the density open."""
    if len(nodes.features.stated.owner) <= 2 and at.rounding <= _SOME_ROUNDING:
        return report
    lower, upper = nodes.features.layout.bounds
    is_binding = ((at.beta != 0) | (lower == upper)) & (at.unit > 0)
    looseness = nodes.looseness(at, np.flatnonzero(is_binding & ~nodes.repeated))
    if looseness <= max(tol, _WELL_FIXED):
        return report
    return with_note(
        report,
        "The features are so nearly collinear that these targets fix the density only to about "
        f"{looseness:.0e}. Measure x from an origin near the mass.",
    )
