"""A constraint's values as the fit saw them, so that a result does not change with a closure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from maxent.data.levels import as_labels
from maxent.distributions.assignments import Assignments
from maxent.distributions.constraints import Constraint, Evaluated
from maxent.distributions.factored.variables import Scope, Variables
from maxent.distributions.points import Points
from maxent.linalg import Array, as_dense

# A function's last digits may depend on the length of its argument, or on the machine.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class FeatureTable:
    """One constraint on every cell of its scope."""

    scope: Scope
    fitted: Evaluated

    @classmethod
    def of(cls, scope: Scope, part: Evaluated) -> "FeatureTable":
        """A copy, since a function may have returned an array of the caller's."""
        event = None if part.event is None else part.event.copy()
        return cls(scope, replace(part, values=part.values.copy(), event=event))

    def at_codes(self, variables: Variables, codes: Sequence[Array]) -> Evaluated:
        return _rows(self.fitted, variables.cell(self.scope, codes))

    def at(
        self, variables: Variables, constraint: Constraint, points: Points, codes: Sequence[Array]
    ) -> Evaluated:
        """`codes` has, for each variable, the positions of the points' values, or -1 if new."""
        if all((codes[variable] >= 0).all() for variable in self.scope):
            return self.at_codes(variables, codes)
        # Evaluated together, the cells show whether the function is still the one that was fitted.
        cells = variables.cells(self.scope)
        columns = {
            name: as_labels([*labels.tolist(), *points.labels(name).tolist()])
            for name, labels in cells.columns.items()
        }
        found = constraint.values_at(Assignments(columns), self.fitted.targets)
        if not _agree(_rows(found, slice(len(cells))), self.fitted):
            raise ValueError(
                f"The feature {self.fitted.targets.names[0]!r} no longer gives the values that it "
                "gave in the fit, so it has none at new points. Either a variable that it uses has "
                "changed, or its value at a point depends on the other points, as that of "
                "a - a.mean() does. Bind such constants, as in lambda a, c=c: a - c, and fit again."
            )
        return _rows(found, slice(len(cells), None))


def _rows(part: Evaluated, rows: Array | slice) -> Evaluated:
    event = None if part.event is None else part.event[rows]
    return replace(part, values=part.values[rows], event=event)


def _agree(found: Evaluated, fitted: Evaluated) -> bool:
    now = as_dense(found.values) * 1.0
    then = as_dense(fitted.values) * 1.0
    if now.shape != then.shape or np.any(found.event != fitted.event):
        return False
    sizes = np.abs(then).max(axis=0, where=np.isfinite(then), initial=0)
    return bool(np.isclose(now, then, rtol=0, atol=_ROUNDING * sizes, equal_nan=True).all())
