"""The rule for integers: listed one by one wherever exact sums do not confirm a panel."""

from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous.features import side_of_face
from maxent.distributions.continuous.line import blocks
from maxent.distributions.continuous.line.arms import Arms
from maxent.distributions.continuous.line.blocks import BLOCK, LAST_INTEGER
from maxent.distributions.continuous.line.grid import ProbeGrid
from maxent.distributions.continuous.line.panels import Panels, by_owner, sums
from maxent.distributions.continuous.line.rule import LineRule
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.errors import ConvergenceError
from maxent.history import record
from maxent.linalg import EPS, Array

# Listing a support this small costs less than checking panels on it.
_ALL_LISTED = 1 << 15
# A panel this narrow is listed and not cut.
_NARROW = 4 * BLOCK
# Panels and blocks that add less than these shares of `tol` cannot matter, even all together.
_IDLE_PANEL = 1e-4
_IDLE_BLOCK = 1e-7
# The share of `tol` left for roughness that is not listed, and that for the errors of panels.
_ROUGH_SHARE = 1 / 8
_PANEL_SHARE = 1 / 4
# A β fitted before the roughness was seen may be far out, so the list grows in stages.
_FIRST_LISTING = 2048
_LISTING_GROWTH = 7
# The fourth differences of a spike add up to 16 times its mass, and those of a step to 8 times.
_DIFFERENCES = 4
_DIFFERENCE_GAIN = 8
# Blocks drawn at random from the panels that are too many to sum: four million integers.
_SCATTERED = 1 << 14
# Users single out round numbers, so at least this many of the roundest in a panel are tried too.
_ROUND_NUMBERS = 4
_BASES = 10.0, 2.0
# Blocks tried on each side of the best node, and the most that are listed, to refute a ray.
_NEIGHBOURS = 64
# The unit of a row that has not been seen to vary: any change counts, and none overflows.
_UNSEEN = 1e-100


class _Summed(NamedTuple):
    """Exact sums over some blocks, in the units of `tol`."""

    sums: Array
    """(rows, blocks): the mass, and each feature's distance from its mean."""
    roughness: Array
    """How much of them no smooth function accounts for."""


class IntegerRule(LineRule):
    """Panels begin and end on whole blocks, and the blocks that are listed belong to none."""

    is_discrete = True

    def __init__(self, grid: ProbeGrid) -> None:
        super().__init__(grid)
        self._census = grid.census
        self._stops = grid.census.stops
        self._keys = np.empty(0, np.int64)
        self._listed_table = np.empty((self.features.size + 1, 0))
        self._listed_points = np.empty(0)
        self._list(np.union1d(self._census.sightings(), self._first_keys()))

    def _first_keys(self) -> Array:
        """All of a small support, or else the blocks that an arm's ends cut short."""
        arm = np.arange(len(self._stops))
        if self._stops.sum() <= _ALL_LISTED:
            return blocks.keys_in(Panels(arm, np.ones(len(arm)), self._stops))[0]
        last = blocks.key_of(arm, self._stops - 1)[self._stops < LAST_INTEGER]
        return np.union1d(blocks.key_of(arm, np.ones(len(arm))), last)

    @property
    def listed(self) -> Panels:
        return blocks.runs_of(self._keys, self._stops)

    def resume(self, panels: Panels, listed: Panels) -> None:
        listed = listed._replace(far=np.minimum(listed.far, self._stops[listed.arm]))
        self._list(blocks.keys_in(listed.take(listed.far > listed.near))[0])
        super().resume(panels, listed)

    def _list(self, keys: Array) -> None:
        """Add blocks to the list. The panels must then be laid or replaced."""
        keys = np.setdiff1d(keys, self._keys)
        if len(self._keys) + len(keys) > blocks.most_blocks(self.line):
            raise self._too_many()
        distances, is_inside = blocks.distances_in(keys, self._stops)
        points = self.line.arms.points(blocks.arm_of(keys)[:, None], distances)
        batches = blocks.tables(self.line, keys, self._stops)
        tables = [table[:, is_inside[batch]] for batch, table in batches]
        self._keys = np.union1d(self._keys, keys)
        self._listed_table = np.hstack([self._listed_table, *tables])
        self._listed_points = np.append(self._listed_points, points[is_inside])

    def _too_many(self) -> ConvergenceError:
        most = blocks.most_blocks(self.line) * BLOCK
        return ConvergenceError(
            f"A feature or the prior is not smooth from one integer to the next, and more than "
            f"{most:,} integers carry mass, which is too many to sum. Narrow the support, loosen "
            "tol, or count in larger units."
        )

    def _unlisted(self, panels: Panels) -> Panels:
        """What is left of some panels, on whole blocks, once the listed ones are taken out."""
        near, far = (np.floor(ends / BLOCK) * BLOCK for ends in (panels.near, panels.far))
        panels = Panels(panels.arm, near, far).take(far > near)
        runs = self.listed
        arm = np.tile(runs.arm, 2)
        cuts = np.concatenate([runs.near, runs.far])
        owner = _panel_of(panels, blocks.key_of(arm, cuts))
        is_inside = (owner >= 0) & (cuts % BLOCK == 0)
        is_cut = np.isin(np.arange(len(panels.arm)), owner[is_inside])
        pieces = panels.take(~is_cut).join(panels.cut_at(owner[is_inside], cuts[is_inside]))
        return pieces.take(~np.isin(blocks.key_of(pieces.arm, pieces.near), self._keys))

    def _lay(self, panels: Panels) -> None:
        super()._lay(self._unlisted(panels))

    def _set(self, panels: Panels, distances: Array, log_volumes: Array, table: Array) -> None:
        super()._set(panels, distances, log_volumes, table)
        self.nodes = Nodes(
            self.features,
            np.hstack([self.nodes.table, self._listed_table]),
            np.append(self.nodes.log_volumes, np.zeros(len(self._listed_points))),
        )
        self._points = np.append(self._points, self._listed_points)

    def _cut(self, pieces: Array) -> None:
        panels = self.panels
        is_narrow = (panels.far - panels.near <= _NARROW) & (panels.far <= LAST_INTEGER)
        self._list(blocks.keys_in(panels.take(is_narrow & (pieces > 0)))[0])
        cut = panels.cut(self.line.arms, pieces * ~is_narrow)[0]
        self._replace(np.flatnonzero(pieces == 0), self._unlisted(cut))

    def _add_blocks(self, keys: Array) -> bool:
        """List some blocks, and take them out of their panels. False if there are none."""
        if not len(keys):
            return False
        record("integers listed one by one")
        self._list(keys)
        is_hit = np.isin(np.arange(len(self.panels.arm)), _panel_of(self.panels, keys))
        self._replace(np.flatnonzero(~is_hit), self._unlisted(self.panels.take(is_hit)))
        return True

    def blur(self, at: Weighed) -> float:
        return at.rounding

    def peak(self, beta: Array) -> float:
        highest = max(super().peak(beta), self.features.scores(beta, self.nodes.alive.table).max())
        return 0.0 if highest < -1 and self._finds_above(beta, -1) else float(highest)

    def finds_beyond(self, ray: Array) -> bool:
        return self._finds_above(ray, 0)

    def _finds_above(self, ray: Array, level: float) -> bool:
        """List the first blocks found to hold an integer at which ray·(r − α) passes a level."""
        ceilings = self._census.ceilings(ray)
        order = np.argsort(-ceilings)[: np.count_nonzero(ceilings > level)]
        keys = np.concatenate([self._around_best(ray), self._census.keys[order]])
        keys = keys[~np.isin(keys, self._keys)]
        if (self._ray_scores(ray) > level).any():
            # The window will widen to those probes, and integers far outside it are vast.
            keys = keys[_panel_of(self.panels, keys) >= 0]
        targets = self.features.pulled_to(ray)
        for batch, table in blocks.tables(self.line, keys, self._stops):
            flat = table.reshape(len(table), -1)
            if level:
                passes = self.features.scores(ray, flat) > level
            else:
                passes = side_of_face(ray, targets, flat) > 0
            passes &= flat[-1] > -np.inf
            if self._add_blocks(keys[batch][passes.reshape(-1, BLOCK).any(axis=1)]):
                return True
        return False

    def _around_best(self, ray: Array) -> Array:
        scores = self.features.scores(ray, self.nodes.table)
        best = np.where(self.nodes.log_weights > -np.inf, scores, -np.inf).argmax()
        arm, distance = self.line.arms.locate(self._points[[best]])
        nearby = distance + BLOCK * np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
        is_inside = (nearby >= 1) & (nearby < min(self._stops[arm[0]], LAST_INTEGER))
        return blocks.key_of(arm[0], nearby[is_inside])

    def uncover(self, at: Weighed, tol: float) -> bool:
        return self._audit(at, tol) is None

    def confirm(self, at: Weighed, tol: float) -> float | None:
        audited = self._audit(at, tol)
        if audited is None:
            return None
        error, is_summed = audited
        gap = self._compare(at, tol, ~is_summed)
        return None if gap is None else error + gap

    def _audit(self, at: Weighed, tol: float) -> tuple[float, Array] | None:
        """The error that exact sums show, and the panels summed. None if the rule had to change."""
        units = _units(at)
        ruled = self._panel_sums(at) / np.append(1, units)[:, None]
        summed, sampled = self._by_density(at, units, tol)
        keys, owner = blocks.keys_in(self.panels.take(summed))
        exact = self._sum(keys, at)
        others, doubts = self._doubts_elsewhere(at, keys, sampled, tol)
        if self._list_worst(np.append(keys, others), np.append(exact.roughness, doubts), tol):
            return None
        self._require_spikes_to_end(at, len(sampled) > 0, tol)
        errors = np.zeros(ruled.shape)
        errors[:, summed] = by_owner(exact.sums, owner, len(summed)) - ruled[:, summed]
        is_real = self._too_large(at, errors * np.append(1, units)[:, None], 0.0)
        worst = _worst(np.abs(errors).max(axis=0) * is_real, _PANEL_SHARE * tol)
        # Cutting a rough panel would only draw other nodes, which would be as wrong.
        is_to_blame = np.isin(summed[owner], worst) & (exact.roughness > _IDLE_BLOCK * tol)
        if self._add_blocks(keys[is_to_blame]):
            return None
        if self.split(4 * np.isin(np.arange(len(is_real)), worst)):
            return None
        if len(sampled) and self._sample_runs(
            at, self.panels.take(sampled), ruled[0, sampled], tol
        ):
            return None
        error = np.abs(errors.sum(axis=1)).max() + doubts.sum()
        return float(error), np.isin(np.arange(errors.shape[1]), summed)

    def _by_density(self, at: Weighed, units: Array, tol: float) -> tuple[Array, Array]:
        """Of the panels that count, the densest that one pass can sum, and the rest."""
        shares = self._panel_shares(at)
        values = self.nodes.table[:-1, : shares.size]
        leverage = (np.abs(values - at.mean[:, None]) / units[:, None]).max(axis=0, initial=1)
        counts = np.vecdot(shares, leverage.reshape(shares.shape))
        widths = np.where(
            self.panels.far <= LAST_INTEGER, self.panels.far - self.panels.near, np.inf
        )
        order = np.argsort(-counts / widths)
        order = order[counts[order] > _IDLE_PANEL * tol]
        fits = np.cumsum(widths[order]) <= blocks.most_blocks(self.line) * BLOCK
        return order[fits], order[~fits]

    def _sum(self, keys: Array, at: Weighed) -> _Summed:
        units = _units(at)
        # One arbitrary mix of the features is rough wherever one of them is.
        mix = at.mix / units
        noise = 2**_DIFFERENCES * (at.rounding + 4 * EPS)
        summed = _Summed(np.empty((len(units) + 1, len(keys))), np.empty(len(keys)))
        for batch, table in blocks.tables(self.line, keys, self._stops):
            masses = np.exp(self._log_masses(at, table, np.zeros(table.shape[1:])))
            summed.sums[:, batch] = sums(at, table, masses) / np.append(1, units)[:, None]
            mixed = np.tensordot(mix, table[:-1], 1) - mix @ at.mean
            signals = np.array([masses, masses * mixed])
            rough = np.abs(np.diff(signals, _DIFFERENCES)).sum(axis=(0, 2))
            rough -= noise * np.abs(signals).sum(axis=(0, 2))
            rough -= 2**_DIFFERENCES * (np.abs(mix) @ at.mean_rounding) * masses.sum(axis=1)
            summed.roughness[batch] = np.maximum(rough, 0) / _DIFFERENCE_GAIN
        np.nan_to_num(summed.roughness, copy=False, nan=np.inf, posinf=np.inf)
        return summed

    def _doubts_elsewhere(
        self, at: Weighed, summed: Array, sampled: Array, tol: float
    ) -> tuple[Array, Array]:
        """Blocks that may count although no node says so, and how much the rule misses in each."""
        keys = np.union1d(self._beside_listed(), self._suspects(at, tol))
        keys = np.setdiff1d(keys, np.concatenate([self._keys, summed]))
        exact = self._sum(keys, at)
        is_covered = np.isin(_panel_of(self.panels, keys), sampled)
        whole = np.nan_to_num(np.abs(exact.sums).max(axis=0), nan=np.inf, posinf=np.inf)
        return keys, np.where(is_covered, exact.roughness, whole)

    def _beside_listed(self) -> Array:
        """The blocks around those listed, since roughness is likely to go on."""
        runs = self.listed
        margin = BLOCK * (len(self._keys) // 2 + _NEIGHBOURS * self.features.is_vectorized)
        stops = np.minimum(self._stops[runs.arm], LAST_INTEGER)
        while True:
            far = np.minimum(runs.far + margin, stops)
            covered = np.where(np.diff(runs.arm, prepend=-1) == 0, np.roll(far, 1), 1)
            around = Panels(runs.arm, np.maximum(runs.near - margin, covered), far)
            if (around.far - around.near).sum() <= 2 * BLOCK * blocks.most_blocks(self.line):
                return blocks.keys_in(around.take(around.far > around.near))[0]
            margin //= 2

    def _suspects(self, at: Weighed, tol: float) -> Array:
        """The blocks that may count, for all that the census shows."""
        if not self._census.is_needed:
            return np.empty(0, np.int64)
        return self._census.keys[
            self._census.log_counts(at, _units(at)) > np.log(_IDLE_BLOCK * tol)
        ]

    def _require_spikes_to_end(self, at: Weighed, is_partly_sampled: bool, tol: float) -> None:
        """Raise if spikes that count go on past the census, where no sum would reach them."""
        if not self._census.is_needed:
            return
        recurring = self._census.recurring(self._census.log_counts(at, _units(at)) > np.log(tol))
        # No panel leads to the integers where a sparse prior has mass.
        if recurring[-1] or (is_partly_sampled and recurring.any()):
            raise self._too_many()

    def _list_worst(self, keys: Array, doubts: Array, tol: float) -> bool:
        """List blocks until the doubts about the others add up to little."""
        worst = _worst(doubts, _ROUGH_SHARE * tol)
        most = max(_FIRST_LISTING, _LISTING_GROWTH * len(self._keys))
        return self._add_blocks(keys[worst[-most:]])

    def _sample_runs(self, at: Weighed, panels: Panels, masses: Array, tol: float) -> bool:
        """Check panels that are too wide to sum. True if round numbers in them had to be listed."""
        is_countable = panels.near < LAST_INTEGER
        panels = panels._replace(far=np.minimum(panels.far, LAST_INTEGER)).take(is_countable)
        roots = np.sqrt(masses[is_countable] + EPS * tol)
        counts = np.ceil(_SCATTERED * roots / roots.sum()).astype(int)
        if not self.features.is_vectorized:
            counts = -(-counts // _NEIGHBOURS)
        arm, near, far = panels.take(np.repeat(np.arange(len(counts)), counts))
        places = np.random.default_rng(len(self._keys)).random(len(arm))
        keys = blocks.key_of(arm, near + places * (far - near - 1))
        # Each block stands for its share of a panel, where more like it lie unseen.
        stands_for = (far - near) / BLOCK / np.repeat(counts, counts)
        if self._sum(keys, at).roughness @ stands_for > tol:
            raise self._too_many()
        keys = _round_blocks(self.line.arms, panels)
        return self._list_worst(keys, self._sum(keys, at).roughness, tol)


def _worst(errors: Array, allowed: float) -> Array:
    """The fewest errors, in rising order, without which the rest add up to what is allowed."""
    order = np.argsort(errors)
    return order[np.cumsum(errors[order]) > allowed]


def _units(at: Weighed) -> Array:
    return np.where(at.unit > 0, at.allowance(1.0), _UNSEEN + at.mean_rounding)


def _panel_of(panels: Panels, keys: Array) -> Array:
    """The panel that holds each block, or −1."""
    firsts = blocks.key_of(panels.arm, panels.near)
    ends = np.append(blocks.key_of(panels.arm, panels.far), -1)
    order = np.append(np.argsort(firsts), -1)
    owner = order[np.searchsorted(firsts[order[:-1]], keys, "right") - 1]
    return np.where(keys < ends[owner], owner, -1)


def _round_blocks(arms: Arms, panels: Panels) -> Array:
    """The blocks that hold the roundest numbers in each panel, in decimal and in binary."""
    keys = [np.empty(0, np.int64)]
    for arm, near, far in zip(*panels, strict=True):
        low, high = np.sort(arms.points(arm, np.array([near, far - 1])))
        for base in _BASES:
            step = base ** np.floor(np.log((high - low) / _ROUND_NUMBERS) / np.log(base))
            numbers = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
            keys.append(blocks.key_of(*arms.locate(numbers)))
    return np.unique(np.concatenate(keys))
