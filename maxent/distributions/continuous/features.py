"""The features and the prior of a problem, as one function of the points."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from maxent.data.levels import plain
from maxent.data.numbers import spell
from maxent.distributions.constraints import Constraint, Constraints, Evaluated, Targets
from maxent.distributions.continuous.tracing import is_elementary
from maxent.distributions.moment import Moment
from maxent.distributions.points import Points
from maxent.distributions.priors import log_density
from maxent.errors import ConvergenceError, listing
from maxent.linalg import TINY, Array, as_dense

# A point is on a face if its gain along the ray is within this share of the terms that make it.
_ON_FACE = 1e-13
# Nodes come within about this of an anchor, so a feature this small may really be zero.
NEAR_ANCHOR = 1e-290
# An interval needs this many floats in it to hold a density.
_LEAST_FLOATS = 64
# Where SciPy keeps them. If it moves them, they are only searched more than they need to be.
_NAMED_LAWS = {
    "scipy.stats._continuous_distns",
    "scipy.stats._discrete_distns",
    "scipy.stats._multivariate",
    "scipy.stats._new_distributions",
}
_LEAST_NORMAL = np.finfo(float).smallest_normal
# Two batches of the example points, with other means, spreads and ends. One ends where the other
# starts, and the two values there may differ by this share of the largest, as in single precision.
_BATCHES = [0, 0, 0, 1, 1], [1, 2, 2, 2, 2]
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Features:
    """Maps n points to a table: a row for each coordinate of β, and last the log prior.

    The event of a conditional moment gets a row too, with no bounds, so that rules resolve it.
    """

    declared: Sequence[tuple[Constraint, Targets]]
    stated: Constraints
    """The constraints on a few points, kept for their layout alone."""
    example: Array
    prior: Any = None
    faces: tuple[tuple[Array, Array], ...] = ()
    """Rays along which β diverges on a boundary, each with the targets it passes through."""
    blanked: Array | None = None
    """Rows to be read as 0, since their means are known to diverge."""

    @classmethod
    def read(cls, constraints: Sequence[Constraint], prior: Any, example: Array) -> "Features":
        for constraint in constraints:
            _require_functions(constraint)
        in_logs = log_density(prior)
        function = prior if in_logs is None else in_logs
        if not (prior is None or callable(function)):
            raise TypeError(
                "This support cannot be listed, so the prior must be a function or a frozen "
                f"scipy.stats distribution, not {type(function).__name__}."
            )
        stated = Constraints.evaluate(constraints, Points(example))
        declared = [_guarded(c, part) for c, part in zip(constraints, stated.parts, strict=True)]
        features = cls(declared, stated, example, prior)
        features._require_pointwise()
        return features

    def including(self, moment: Moment, beta: Array) -> tuple["Features", Array, slice]:
        """These features and one more: also β laid out for them, and the new one's rows."""
        part = moment.evaluate(Points(self.example), "f")
        old = len(self.stated.owner)
        wider = replace(
            self,
            declared=[*self.declared, _guarded(moment, part)],
            stated=Constraints([*self.stated.parts, part]),
        )

        def pad(vector: Array) -> Array:
            return np.pad(vector[:old], (0, wider.size - old))

        replace(wider, prior=None, faces=())._require_pointwise()
        faces = tuple((pad(ray), pad(kept)) for ray, kept in self.faces)
        return replace(wider, faces=faces), pad(beta), slice(old, len(wider.stated.owner))

    def _require_pointwise(self) -> None:
        """Rules pass their nodes in any batches, so the mean or sum of one means nothing."""
        with np.errstate(all="ignore"):
            first, second = (self(self.example[rows]) for rows in _BATCHES)
            both = np.hstack([first, second])
            sizes = np.abs(both).max(axis=1, where=np.isfinite(both), initial=0)
            differs = np.abs(first[:, -1] - second[:, 0]) > _ROUNDING * sizes
        if differs.any():
            raise ValueError(
                f"{self.subject(int(differs.argmax()))} has a value at a point that depends on the "
                "other points, as that of x - x.mean() or x / x.sum() does. This support is never "
                "passed whole, so work out such constants first."
            )

    @cached_property
    def in_logs(self) -> Callable[[Array], Array] | None:
        """What gives the prior's logarithms, if anything does."""
        return log_density(self.prior)

    @cached_property
    def layout(self) -> Constraints:
        return self.stated.with_events()

    @cached_property
    def size(self) -> int:
        return len(self.layout.owner)

    @cached_property
    def sigma(self) -> Array:
        return self.layout.sigma

    @cached_property
    def is_exact(self) -> Array:
        """Which rows have a target with no bounds and no noise."""
        lower, upper = self.layout.bounds
        return (lower == upper) & (self.sigma == 0)

    def name(self, row: int | np.integer[Any]) -> str:
        return self.layout.targets.names[self.layout.owner[row]]

    def subject(self, row: int) -> str:
        """What a message calls a row of the table."""
        return "The prior" if row == self.size else f"The feature {self.name(row)!r}"

    @property
    def is_vectorized(self) -> bool:
        return all(getattr(constraint, "vectorized", True) for constraint, _ in self.declared)

    @cached_property
    def are_elementary(self) -> bool:
        """Whether the features are known to have no event or spike that nodes could miss."""
        return all(is_elementary_moment(constraint) for constraint, _ in self.declared)

    @property
    def has_opaque_prior(self) -> bool:
        """Whether the prior may have mass anywhere, as any but a named law of SciPy's may."""
        family = type(getattr(self.prior, "dist", self.prior))
        return self.prior is not None and family.__module__ not in _NAMED_LAWS

    def __call__(self, x: Array) -> Array:
        if not len(x):
            return np.empty((self.size + 1, 0))
        table = np.zeros((self.size + 1, len(x)))
        if not self._write_plainly(x, table):
            points = Points(x)
            parts = [c.values_at(points, targets) for c, targets in self.declared]
            if self.stated.events:
                matrix = Constraints(parts).with_events().matrix(len(x))
                table[:-1] = as_dense(matrix.load().stored()).T
            elif parts:
                np.concatenate([as_dense(part.values).T for part in parts], out=table[:-1])
        if self.prior is not None:
            table[-1] = self.log_prior(x)
        for ray, kept in self.faces:
            table[-1, side_of_face(ray, kept, table) < 0] = -np.inf
        if self.blanked is not None:
            table[:-1][self.blanked] = 0
        return table

    @cached_property
    def _plain_functions(self) -> list[Callable[[Array], Any]] | None:
        """The features, if each is a function that gives one number for each of many points."""
        functions = []
        for constraint, targets in self.declared:
            if not (isinstance(constraint, Moment) and callable(constraint.r)):
                return None
            if constraint.given is not None or not constraint.vectorized or len(targets.names) > 1:
                return None
            functions.append(constraint.r)
        return functions

    def _write_plainly(self, x: Array, table: Array) -> bool:
        """Fill in the features' rows, unless any needs the full reader or its errors."""
        if (functions := self._plain_functions) is None or x.dtype != float:
            return False
        argument = x.view()
        argument.flags.writeable = False
        with np.errstate(all="ignore"), suppress(TypeError, ValueError, AttributeError, IndexError):
            for row, function in enumerate(functions):
                values = function(argument)
                if (
                    type(values) is not np.ndarray
                    or values.shape != (len(x),)
                    or values.dtype.kind not in "biuf"
                ):
                    break
                table[row] = values
            else:
                return True
        # Or each later call would evaluate the features twice.
        vars(self)["_plain_functions"] = None
        return False

    def log_prior(self, x: Array) -> Array:
        points = Points(x)
        values = points.evaluate(self.in_logs or self.prior, "The prior")[0]
        if values.size != len(points):
            raise ValueError(f"The prior needs one value per point, not shape {values.shape}.")
        if self.in_logs:
            return values.ravel()
        if (negative := values.ravel() < 0).any():
            raise ValueError(f"The prior is negative at {points.describe(negative.argmax())}.")
        # Subnormal values have too few digits to integrate.
        return np.log(np.where(values.ravel() < _LEAST_NORMAL, 0.0, values.ravel()))

    def pulled_to(self, beta: Array) -> Array:
        """The target or bound that each coordinate of β pulls towards."""
        if self._exact_targets is not None:
            return self._exact_targets
        lower, upper = self.layout.bounds
        return np.where(beta > 0, lower, np.where(beta < 0, upper, 0.0))

    @cached_property
    def _exact_targets(self) -> Array | None:
        lower, upper = self.layout.bounds
        return lower if (lower == upper).all() else None

    def scores(self, beta: Array, table: Array) -> Array:
        """β·(r − α) at each point of a table."""
        return beta @ (table[:-1] - self.pulled_to(beta)[:, None])

    def as_constraints(self, table: Array) -> Constraints:
        """The constraints as a finite support would state them on the points of a table."""
        stated = self.stated
        parts = []
        events = dict(zip(stated.events, table[len(stated.owner) : -1] > 0, strict=True))
        for part, moments in zip(stated.parts, stated.moments, strict=True):
            rows = stated.coordinate(moments)
            values = table[rows] + stated.centre[rows, None]
            event = None if part.event is None or not len(moments) else events[moments[0]]
            parts.append(Evaluated(values.T, part.targets, event))
        return Constraints(parts)

    def undefined(self, column: Array, x: Array) -> ValueError:
        """The error for a point whose column of the table is not finite."""
        row = int(np.argmin(np.isfinite(column)))
        what = self.subject(row)
        return ValueError(
            f"{what} is {spell(column[row])} at point {plain(x)!r}. It must be finite inside the "
            "support: narrow the support or, for a lone singular point, list it in breakpoints=."
        )

    def never_varied(self, rows: Array, where: str) -> ConvergenceError:
        return ConvergenceError(
            f"The feature {listing(repr(self.name(row)) for row in rows)} was never seen to vary "
            f"{where}, and its one value misses the target. If it varies only on a narrow band, "
            "give the band's ends as breakpoints= of an Interval, or narrow the support. If it is "
            "constant, the target cannot be met."
        )


@dataclass(frozen=True)
class _Guarded:
    """A function of one point that answers as NumPy would where `math` raises."""

    function: Callable[[Any], Any]
    width: int

    def __call__(self, point: Any) -> Array:
        try:
            return np.ravel(self.function(point))
        except (OverflowError, ZeroDivisionError):
            return np.full(self.width, np.inf)
        except ValueError:
            return np.full(self.width, np.nan)


def _require_functions(constraint: Constraint) -> None:
    if not isinstance(constraint, Moment):
        raise TypeError("This support cannot be listed, so it takes only Moments.")
    if not (callable(constraint.r) and (constraint.given is None or callable(constraint.given))):
        raise TypeError(
            "This support cannot be listed, so features and events must be functions, "
            "not arrays or column names."
        )


def _guarded(constraint: Constraint, part: Evaluated) -> tuple[Constraint, Targets]:
    if isinstance(constraint, Moment) and callable(constraint.r) and not constraint.vectorized:
        constraint = constraint._with(r=_Guarded(constraint.r, len(part.targets.names)))
    return constraint, part.targets


def is_elementary_moment(constraint: Constraint) -> bool:
    """Whether a constraint is an unconditional moment of an elementary function."""
    if not isinstance(constraint, Moment) or constraint.given is not None:
        return False
    feature = constraint.r.function if isinstance(constraint.r, _Guarded) else constraint.r
    return callable(feature) and is_elementary(feature)


def side_of_face(ray: Array, kept: Array, table: Array, within: float = _ON_FACE) -> Array:
    """-1 at the points that a ray of β empties, 0 at those it keeps, and 1 at those it favours."""
    rows = np.flatnonzero(ray)
    gain = ray[rows] @ (table[rows] - kept[rows, None])
    rounding = within * (np.abs(ray[rows]) @ (np.abs(table[rows]) + np.abs(kept[rows, None])))
    return np.sign(gain) * (np.abs(gain) > rounding + NEAR_ANCHOR * np.abs(ray).max())


def least_width(at: Any) -> Any:
    """The narrowest interval at a point that can hold a density."""
    return _LEAST_FLOATS * np.spacing(np.minimum(np.abs(at), 1 / TINY)) + NEAR_ANCHOR


def usable(table: Array) -> Array:
    """Which points have finite features or no prior mass. Blanks the features of the latter."""
    table[:-1, table[-1] == -np.inf] = 0
    return np.isfinite(table[:-1]).all(axis=0) & (table[-1] < np.inf)
