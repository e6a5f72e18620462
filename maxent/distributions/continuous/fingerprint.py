"""Notice that a feature or the prior is no longer the function that was fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.rule import Rule
from maxent.linalg import Array

# Every call on a result evaluates these many values again. On integers a function may look each
# one up in an array, so more of them are watched.
_WATCHED_VALUES = 1 << 13
_WATCHED_ON_INTEGERS = 1 << 16
_LEAST_POINTS = 256
# Another machine may round a feature differently, after the result has been pickled.
_RELATIVE = 1e-9
_OF_TYPICAL = 1e-12


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """The table of the features at nodes of the final rule, which crowd wherever they vary."""

    points: Array
    table: Array

    @classmethod
    def of(cls, rule: Rule) -> Self:
        features = rule.features
        values = _WATCHED_ON_INTEGERS if rule.is_discrete else _WATCHED_VALUES
        most = max(values // (features.size + 1) * features.is_vectorized, _LEAST_POINTS)
        total = len(rule.nodes.log_volumes)
        count = min(total, most)
        points = rule.points(np.arange(count) * (total - 1) // max(count - 1, 1))
        return cls(points, features(points))

    def require_unchanged(self, features: Features) -> None:
        with np.errstate(all="ignore"):
            table = features(self.points)
            if np.array_equal(table, self.table):
                return
            typical = np.median(np.abs(np.nan_to_num(self.table, posinf=0, neginf=0)), axis=1)
            floor = _OF_TYPICAL * typical[:, None]
            is_same = np.isclose(table, self.table, _RELATIVE, floor, equal_nan=True).all(axis=1)
        if not is_same.all():
            raise ValueError(
                f"{features.subject(int(is_same.argmin()))} has changed since the fit: a variable "
                "or an array that it reads has a new value. Solve again, or bind the value when "
                "the function is made, as in lambda x, c=c: x - c, with a copy of any array."
            )
