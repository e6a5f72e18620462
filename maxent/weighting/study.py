"""The arms of a study, and the population that an estimand is about."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maxent.data.frames import is_name
from maxent.data.labels import keys
from maxent.data.levels import lookalike, plain, require_no_blank
from maxent.distributions.points import Points
from maxent.errors import listing
from maxent.linalg import Array, in_memory
from maxent.weighting.covariates import Covariates, Group
from maxent.weighting.inputs import read_labels

_ESTIMANDS = "ATT", "ATC", "ATE"
# A column with more values than this is a measurement, and not a set of arms.
_MOST_ARMS = 100


@dataclass(frozen=True)
class Study:
    estimand: str
    arms: dict[Any, Group]
    """Two are "treated" and "control", in that order. More go by their labels."""
    labels: list[Any]
    """The treatment's value in each arm."""
    focal: Any
    """The arm that stands for the population, or None."""
    population: Group

    @property
    def weighted(self) -> list[Any]:
        """The arms whose weights are fitted."""
        return [arm for arm in self.arms if arm != self.focal]

    def title(self, arm: Any) -> str:
        """What a message calls an arm's rows. None stands for all the rows."""
        return "whole sample" if arm is None else _title(arm, len(self.arms))

    def contrasted(self, contrast: Any) -> list[Any]:
        """The two arms that an effect compares."""
        arms = list(self.arms)
        if contrast is None and len(arms) == 2:
            return arms
        example = f"contrast={tuple(self.labels[:2])!r}"
        if contrast is None:
            raise ValueError(f"There are {len(arms)} arms. Name two, as in {example}.")
        if not isinstance(contrast, tuple | list | np.ndarray) or len(contrast) != 2:
            raise TypeError(f"contrast must be a pair of arms, as in {example}, not {contrast!r}.")
        first, second = (
            _position(a, self.labels, "In contrast, ", "the treatment") for a in contrast
        )
        if first == second:
            raise ValueError(f"contrast names {self.labels[first]!r} twice. Name two arms.")
        return [arms[first], arms[second]]

    def gaps(self, means: dict[Any, Array]) -> Array:
        """The treated less the controls. With more arms, the largest difference in size.

        That is from the focal arm if there is one, and otherwise between any two.
        """
        table = np.array(list(means.values()))
        if len(table) == 2:
            return table[0] - table[1]
        if self.focal is None:
            return np.ptp(table, axis=0)
        return np.abs(table - means[self.focal]).max(axis=0)

    def deviations(self, terms: Covariates) -> Array:
        """What standardises each term's mean difference: its deviation in the focal arm.

        The arms' variances are averaged for the ATE, and for a term that is constant in that arm.
        One that is constant in each arm takes the gap between them.
        """
        variances = {arm: terms.variances(group) for arm, group in self.arms.items()}
        pooled = np.mean(list(variances.values()), axis=0)
        if not pooled.all():
            gaps = self.gaps({arm: terms.means(group) for arm, group in self.arms.items()})
            pooled = np.where(pooled == 0, gaps**2, pooled)
        focal = variances.get(self.focal, pooled)
        return np.sqrt(np.where(focal == 0, pooled, focal))


def _title(arm: Any, count: int) -> str:
    return f"{arm} rows" if count == 2 else f"rows of arm {arm!r}"


def _position(label: Any, levels: Any, lead: str, name: str) -> int:
    (key,) = keys([label])
    if key not in keys(levels):
        raise ValueError(
            f"{lead}{plain(label)!r} is not a value of {name}, which has "
            f"{listing(map(repr, levels))}.{lookalike(label, levels)}"
        )
    return keys(levels).index(key)


def _two_arms(levels: Any, treated: Any, estimand: str, name: str) -> tuple[dict[Any, int], Any]:
    """The code of each arm, and the focal arm."""
    if treated is None and set(levels) != {0, 1}:
        raise ValueError(
            f"The treatment {name} has the values {listing(map(repr, levels))}. Say which is the "
            f"treatment, as in treated={levels[1]!r}."
        )
    code = _position(1 if treated is None else treated, levels, "treated=", name)
    focal = {"ATT": "treated", "ATC": "control"}.get(estimand)
    return {"treated": code, "control": 1 - code}, focal


def _many_arms(levels: Any, treated: Any, estimand: str, name: str) -> tuple[dict[Any, int], Any]:
    """The code of each arm, and the focal arm."""
    if estimand == "ATC" or (estimand == "ATT" and treated is None):
        raise ValueError(
            f"The treatment {name} has {len(levels)} values: {listing(map(repr, levels))}. Use "
            f"estimand='ATE', or 'ATT' with the arm to match, as in treated={levels[0]!r}."
        )
    named = None if treated is None else levels[_position(treated, levels, "treated=", name)]
    return {level: code for code, level in enumerate(levels)}, named if estimand == "ATT" else None


def _group(members: Array, base: Array | None, title: str) -> Group:
    rows = np.flatnonzero(members if base is None else members & (base > 0))
    if not len(rows):
        raise ValueError(f"All the {title} have a base weight of 0.")
    return Group(rows, None if base is None else base[rows])


def read_study(
    points: Points, treatment: Any, treated: Any, base: Array | None, estimand: Any
) -> Study:
    if not (isinstance(estimand, str) and estimand.upper() in _ESTIMANDS):
        raise ValueError(f"estimand must be 'ATT', 'ATC' or 'ATE', not {estimand!r}.")
    estimand = estimand.upper()
    name = treatment if is_name(treatment) else "treatment"
    codes, levels = read_labels(points, treatment, name)
    if not 2 <= len(levels) <= _MOST_ARMS:
        wanted = "two" if len(levels) < 2 else f"at most {_MOST_ARMS}"
        raise ValueError(
            f"The treatment {name!r} must have {wanted} values, but has {len(levels):,}: "
            f"{listing(map(repr, levels))}."
        )
    if len(levels) > 2:  # of two, the blank one is just the rows that were not marked
        require_no_blank(levels, f"The treatment {name!r}")
    read_arms = _two_arms if len(levels) == 2 else _many_arms
    coded, focal = read_arms(levels, treated, estimand, repr(name))
    arms = {
        arm: _group(in_memory(codes) == code, base, _title(arm, len(levels)))
        for arm, code in coded.items()
    }
    population = _group(np.ones(len(points), bool), base, "rows") if focal is None else arms[focal]
    return Study(estimand, arms, [levels[code] for code in coded.values()], focal, population)
