"""Where the error of a fit's targets comes from, and its covariance S."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from maxent.distributions.constraints import Constraint, Targets, positions_of
from maxent.distributions.marginal import Marginal
from maxent.distributions.uncertainty.samples import Tally, paired, tally
from maxent.errors import listing
from maxent.linalg import Array

Declared = Sequence[tuple[Constraint, Targets]]


class Source(NamedTuple):
    """One sample."""

    moments: Array
    """The targets that were taken from it, in the order of its tally."""
    tally: Callable[[], Tally]
    weights: str | None = None
    """What its weights mean, unless the user says otherwise."""
    cov: str = "sandwich"
    """Its default."""


def default_meaning(weights: Array) -> str | None:
    """Whole numbers are taken for frequencies. Of others, the user must say what they mean."""
    return None if (weights % 1).any() else "frequency"


@dataclass(frozen=True)
class Request:
    """The options of `summary` that decide S."""

    cov: str | None
    weights: str | None
    independent: bool
    counts: bool

    def __post_init__(self) -> None:
        if self.cov not in (None, "sandwich", "HC0", "fisher"):
            raise ValueError(f"cov must be 'sandwich' or 'fisher', not {self.cov!r}.")
        if self.weights not in (None, "frequency", "sampling"):
            raise ValueError(f"weights must be 'frequency' or 'sampling', not {self.weights!r}.")
        for name in ("independent", "counts"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if self.cov == "fisher" and self.weights == "sampling":
            raise ValueError("Sampling weights need the sandwich, so leave cov='fisher' out.")


class Sample(NamedTuple):
    """A source, read as the request says."""

    moments: Array
    spread: Array | None
    """The covariance of its targets, or None for that which the fitted family implies."""
    size: float
    note: str


def _positions(declared: Declared) -> list[Array]:
    return positions_of([targets for _, targets in declared])


def drawn(declared: Declared) -> list[Source]:
    """The samples of `Moment.from_samples`."""
    records: list[Any] = [getattr(constraint, "_draws", None) for constraint, _ in declared]
    positions = _positions(declared)

    def moments(part: int) -> Array:
        # Labelled columns may come in another order on the support. Their targets show which.
        own = np.empty_like(positions[part])
        ranked = np.argsort(declared[part][1].target, kind="stable")
        own[np.argsort(records[part].mean, kind="stable")] = positions[part][ranked]
        return own

    return [
        Source(
            np.concatenate([moments(part) for part in group]),
            partial(tally, [records[part] for part in group]),
        )
        for group in paired(records)
    ]


def counted(declared: Declared, request: Request) -> list[Source]:
    """The tables of `Marginal`, each a multinomial sample."""
    pairs = zip(declared, _positions(declared), strict=True)
    tables = [(table, own) for (table, _), own in pairs if isinstance(table, Marginal)]
    if not tables:
        raise ValueError("counts=True is for the tables of Marginal, and this fit has none.")
    for table, _ in tables:
        if (table.amounts % 1).any():
            raise ValueError(f"The table for {listing(table.names)} does not hold whole counts.")
    if len(tables) == 1 or request.independent:
        return [Source(own, partial(_multinomial, table)) for table, own in tables]
    totals = {table.total for table, _ in tables}
    if request.cov != "fisher" or len(totals) > 1:
        raise ValueError(
            "Tables do not show how their errors go together. If they count different samples, "
            "pass independent=True. If they count one sample, and so have one total, pass "
            "cov='fisher', or fit its rows with loglinear."
        )
    return [Source(np.concatenate([own for _, own in tables]), partial(_multinomial, tables[0][0]))]


def _multinomial(table: Marginal) -> Tally:
    spread = (np.diag(table.shares) - np.outer(table.shares, table.shares)) / table.total
    return Tally(spread, spread, table.total, int(table.total), False)


def read_samples(sources: Sequence[Source], request: Request, names: Sequence[str]) -> list[Sample]:
    if len(sources) > 1 and not request.independent:
        first, second = (names[source.moments[0]] for source in sources[:2])
        raise ValueError(
            f"{first!r} and {second!r} come from different samples, so how their errors go "
            "together is unknown. If the samples are independent, pass independent=True. If they "
            "are columns of the same rows, give from_samples the whole frame each time."
        )
    if request.cov is not None and not sources:
        raise ValueError(f"cov={request.cov!r} is for targets from samples, and this fit has none.")
    tallies = [source.tally() for source in sources]
    if request.weights is not None and not any(own.is_weighted for own in tallies):
        raise ValueError("These targets had no weights, so summary takes no weights=.")
    return [_read(source, own, request) for source, own in zip(sources, tallies, strict=True)]


def _read(source: Source, own: Tally, request: Request) -> Sample:
    meaning = (request.weights or source.weights) if own.is_weighted else "frequency"
    if meaning is None:
        raise ValueError(
            "Say what the weights mean: summary(weights='frequency') if a weight is a number of "
            "repeated samples, or weights='sampling' for survey or importance weights."
        )
    if meaning == "sampling":
        note = f"Sampling error of {own.rows:,} samples with sampling weights, by the sandwich."
        return Sample(source.moments, own.sampling, own.rows, note)
    if own.frequency is None:
        raise ValueError(
            "The same samples have different weights in different moments, so those cannot all be "
            "frequencies. Pass weights='sampling', or give each the same weights."
        )
    note = f"Sampling error of {own.total:,.10g} samples, "
    if (request.cov or source.cov) == "fisher":
        return Sample(source.moments, None, own.total, note + "if the fitted family is true.")
    return Sample(source.moments, own.frequency, own.total, note + "by the sandwich.")


def target_covariance(targets: Targets, samples: Sequence[Sample], implied: Array) -> Array:
    """S, by moment. `implied` is the covariance that one draw from the fit would give.

    A target from samples has their error, and a sigma on it only shrinks β.
    """
    spread = targets.noise.matrix()
    for sample in samples:
        spread[sample.moments] = 0
        spread[:, sample.moments] = 0
        block = np.ix_(sample.moments, sample.moments)
        spread[block] = implied[block] / sample.size if sample.spread is None else sample.spread
    return spread
