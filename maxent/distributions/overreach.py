"""Noisy targets that lie very many sigmas beyond their feature's range.

β is then near miss/σ², which swamps every other term of a score. Moving that much of it into the
prior, and the target to the end of the range, gives the same problem with a β of ordinary size.
"""

from dataclasses import dataclass, replace

import numpy as np

from maxent.distributions.answer import Fit
from maxent.distributions.constraints import Constraints
from maxent.linalg import Array


@dataclass(frozen=True)
class Overreach:
    """The prior gains the factor exp(pull·(r − end)), with an entry of each per coordinate."""

    constraints: Constraints
    pull: Array
    end: Array

    @classmethod
    def of(cls, constraints: Constraints, lowest: Array, highest: Array) -> "Overreach | None":
        (lower, upper), sigma = constraints.bounds, constraints.targets.sigma[constraints.owner]
        end = np.clip(lower, lowest, highest)
        is_beyond = (sigma > 0) & (lower == upper) & (lower != end)
        pull = np.where(is_beyond, (lower - end) / sigma**2, 0)
        is_usable = pull.any() and np.isfinite(pull * (highest - lowest)).all()
        return cls(constraints, pull, end) if is_usable else None

    def moved(self) -> Constraints:
        constraints, parts, start = self.constraints, [], 0
        for part in constraints.parts:
            stop, targets = start + len(part.targets.names), part.targets
            own, start = constraints.coordinate(np.arange(start, stop)), stop
            lower, upper = (
                np.where(self.pull[own], self.end[own], side)
                for side in (targets.lower, targets.upper)
            )
            parts.append(replace(part, targets=replace(targets, lower=lower, upper=upper)))
        return Constraints(parts)

    def restored(self, fit: Fit) -> Fit:
        """From a fit to the moved targets under the tilted prior."""
        beta, shift = fit.exponent.beta, np.where(self.pull, self.end, fit.exponent.shift)
        constant = fit.exponent.constant + beta @ (shift - fit.exponent.shift)
        report = replace(fit.report, beta=self.constraints.by_moment(beta + self.pull))
        exponent = replace(fit.exponent, beta=beta + self.pull, shift=shift, constant=constant)
        return replace(fit, exponent=exponent, report=report)
