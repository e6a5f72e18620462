"""A separate problem for each value of a column, such as an area."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.core.options import Options
from maxent.core.report import Report
from maxent.distributions.constraints import Evaluated
from maxent.errors import ConvergenceError, InfeasibleError
from maxent.linalg import Array, InMemory, NonFiniteError, Rows, in_memory, parallel
from maxent.progress import tick
from maxent.weighting.area_targets import AreaAims
from maxent.weighting.batch import AreaBatch
from maxent.weighting.inputs import Bounds, Labels, ones
from maxent.weighting.raked import Raked, Sample, rake

if TYPE_CHECKING:
    import pandas as pd

# What a column of a report holds for the areas whose reports do not have it.
_FILLERS: dict[str, Any] = {"active": "", "sigma": 0.0}


def _at(values: Rows[Array], rows: Array) -> Rows[Array]:
    return InMemory(in_memory(values)[rows])


def _labels_at(column: Labels, rows: Array) -> Labels:
    occurring, codes = np.unique(in_memory(column.codes)[rows], return_inverse=True)
    levels = tuple(column.levels[code] for code in occurring)
    return Labels(InMemory(codes.astype(np.min_scalar_type(-len(levels)))), levels)


def _moment_at(part: Evaluated, rows: Array) -> Evaluated:
    event = None if part.event is None else part.event[rows]
    return replace(part, values=part.values[rows], event=event)


def _within(sample: Sample, rows: Array) -> Sample:
    base = None if sample.base is None else _at(sample.base, rows)
    if base is not None and not base.reduce(np.any):
        raise ValueError("All the rows have a base weight of 0.")
    return Sample(
        len(rows),
        ones(InMemory(rows)),
        base,
        {key: _labels_at(column, rows) for key, column in sample.labels.items()},
        {column: _at(values, rows) for column, values in sample.numbers.items()},
        [_moment_at(part, rows) for part in sample.moments],
        None if sample.households is None else sample.households.among(rows),
    )


class Areas:
    """The weights of every area. Call the constructor inside `parallel`.

    A batch gives weights and their errors. An area that it solved is fitted again, by itself, when
    its report is first wanted.
    """

    def __init__(
        self, sample: Sample, aims: AreaAims, bounds: Bounds | None, options: Options
    ) -> None:
        partition = aims.areas
        self.partition = partition
        self._sample = sample
        self._aims = aims
        self._bounds = bounds
        self._options = options
        self._fitted: dict[int, Raked] = {}
        if sample.households is not None:
            remedy = "If they are numbered afresh in each, give each household its own label."
            sample.households.shared(partition.codes, f"value of {partition.name!r}", remedy)
        weights = np.zeros(sample.size)
        is_solved = np.zeros(len(partition.labels), bool)
        self.batch = None
        if (aims.tables or aims.total is not None) and not sample.moments:
            self.batch = AreaBatch(sample, aims)
            weights, is_solved = self.batch.solve(bounds, options)
        for area in np.flatnonzero(~is_solved).tolist():
            weights[partition.rows[area]] = in_memory(self.area(area).weights)
        self.weights: Rows[Array] = InMemory(weights)

    def area(self, number: int) -> Raked:
        """Call this inside `parallel`."""
        if number not in self._fitted:
            tick()
            self._fitted[number] = self._fit(number)
        return self._fitted[number]

    def _fit(self, number: int) -> Raked:
        place = f"Where {self.partition.title(number)}"
        try:
            sample = _within(self._sample, self.partition.rows[number])
            return rake(sample, self._aims.of(number), self._bounds, self._options)
        except InfeasibleError as error:
            names = [self._qualified(number, name) for name in error.constraints]
            raise InfeasibleError(f"{place}: {error}", names, error.closest) from None
        except NonFiniteError:
            raise
        except ConvergenceError as error:
            raise ConvergenceError(f"{place}: {error}") from None
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None

    def _qualified(self, number: int, name: str) -> str:
        return f"{self.partition.name}={self.partition.labels[number]}: {name}"

    def fits(self) -> list[Raked]:
        with parallel():
            return [self.area(number) for number in range(len(self.partition.labels))]

    def remarks(self) -> tuple[int, list[str], list[str]]:
        """As `Raked.remarks`. Only the areas that may have any are fitted for it."""
        numbers = range(len(self.partition.labels))
        is_plain = np.zeros(len(numbers), bool) if self.batch is None else self.batch.is_plain
        with parallel():
            fits = {number: self.area(number) for number in numbers if not is_plain[number]}
        reports = [(number, fit.report) for number, fit in fits.items()]
        return (
            sum(fit.clipped_rows() for fit in fits.values()),
            [self._qualified(number, name) for number, own in reports for name in own.boundary],
            [self._qualified(number, note) for number, own in reports for note in own.notes],
        )

    def index(self) -> "pd.MultiIndex":
        """The area and the name of each row of the report."""
        import pandas as pd

        pairs = zip(self.partition.labels, self.fits(), strict=True)
        rows = [(label, name) for label, fit in pairs for name in fit.report.names]
        return pd.MultiIndex.from_tuples(rows, names=[self.partition.name, "constraint"])

    def report(self) -> Report:
        """The areas' reports, one after another, with the area before each name and note."""
        reports = [fit.report for fit in self.fits()]

        def qualified(field: str) -> list[str]:
            own = enumerate(getattr(report, field) for report in reports)
            return [self._qualified(number, name) for number, names in own for name in names]

        numbers: dict[str, Any] = {
            field: np.concatenate([getattr(report, field) for report in reports])
            for field in ("target", "achieved", "beta", "residuals")
        }
        direction = _joined_directions(reports)
        return replace(
            reports[0],
            **numbers,
            names=qualified("names"),
            redundant=qualified("redundant"),
            notes=tuple(qualified("notes")),
            columns=_joined_columns(reports),
            direction=direction,
            status="interior" if direction is None else "boundary",
            duality_gap=max((report.duality_gap for report in reports), key=abs),
            iterations=max(report.iterations for report in reports),
            chi2=sum(report.chi2 for report in reports),
            history=tuple(dict.fromkeys(event for report in reports for event in report.history)),
        )


def _joined_directions(reports: Sequence[Report]) -> Array | None:
    if all(report.direction is None for report in reports):
        return None
    return np.concatenate([0 * r.beta if r.direction is None else r.direction for r in reports])


def _joined_columns(reports: Sequence[Report]) -> dict[str, Array]:
    def column(report: Report, name: str) -> Array:
        filler = np.broadcast_to(_FILLERS.get(name, report.target), len(report.target))
        return report.columns.get(name, filler)

    names = dict.fromkeys(name for report in reports for name in report.columns)
    return {name: np.concatenate([column(report, name) for report in reports]) for name in names}
