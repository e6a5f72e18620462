"""The two arms of a study, and the population that an estimand is about."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maxent.data.columns import Categories
from maxent.data.frames import is_name
from maxent.data.levels import lookalike
from maxent.distributions.points import Points
from maxent.errors import listing
from maxent.linalg import Array, in_memory
from maxent.weighting.covariates import Covariates, Group
from maxent.weighting.inputs import read_labels

# For each estimand, the arm that stands for its population, if one does.
_FOCAL = {"ATT": "treated", "ATC": "control", "ATE": None}


@dataclass(frozen=True)
class Study:
    estimand: str
    arms: dict[str, Group]
    """The treated, then the controls."""
    population: Group

    @property
    def weighted(self) -> list[str]:
        """The arms whose weights are fitted."""
        return [arm for arm in self.arms if arm != _FOCAL[self.estimand]]

    @property
    def population_name(self) -> str:
        focal = _FOCAL[self.estimand]
        return "the whole sample" if focal is None else f"the {focal} rows"

    def deviations(self, terms: Covariates) -> Array:
        """What standardises each term's mean difference: its deviation in the focal arm.

        The arms' variances are averaged for the ATE, and for a term that is constant in that arm.
        One that is constant in each arm takes the gap between the two.
        """
        variances = {arm: terms.variances(group) for arm, group in self.arms.items()}
        pooled = (variances["treated"] + variances["control"]) / 2
        if not pooled.all():
            gap = terms.means(self.arms["treated"]) - terms.means(self.arms["control"])
            pooled = np.where(pooled == 0, gap**2, pooled)
        focal = variances.get(_FOCAL[self.estimand] or "", pooled)
        return np.sqrt(np.where(focal == 0, pooled, focal))


def read_study(
    points: Points, treatment: Any, treated: Any, base: Array | None, estimand: Any
) -> Study:
    if not (isinstance(estimand, str) and estimand.upper() in _FOCAL):
        raise ValueError(f"estimand must be 'ATT', 'ATC' or 'ATE', not {estimand!r}.")
    is_treated = _is_treated(points, treatment, treated)
    estimand = estimand.upper()

    def group(members: Array, name: str) -> Group:
        rows = np.flatnonzero(members if base is None else members & (base > 0))
        if not len(rows):
            raise ValueError(f"All the {name} rows have a base weight of 0.")
        return Group(rows, None if base is None else base[rows])

    arms = {"treated": group(is_treated, "treated"), "control": group(~is_treated, "control")}
    focal = _FOCAL[estimand]
    return Study(estimand, arms, arms[focal] if focal else group(np.ones(len(points), bool), ""))


def _is_treated(points: Points, treatment: Any, treated: Any) -> Array:
    name = treatment if is_name(treatment) else "treatment"
    codes, found = read_labels(points, treatment, name)
    column = Categories(in_memory(codes), found)
    levels = column.levels
    shown = listing(map(repr, column.levels))
    if len(levels) != 2:
        raise ValueError(
            f"The treatment {name!r} must have two values, but has {len(levels):,}: {shown}. "
            "Compare two arms at a time."
        )
    if treated is None and set(levels) != {0, 1}:
        raise ValueError(
            f"The treatment {name!r} has the values {shown}. Say which is the treatment, as in "
            f"treated={levels[1]!r}."
        )
    if treated is not None and treated not in levels:
        raise ValueError(
            f"treated={treated!r} is not a value of {name!r}, which has {shown}."
            f"{lookalike(treated, levels)}"
        )
    return column.codes == levels.index(1 if treated is None else treated)
