"""The rule for a line: panels on a window, which widens until the probes outside it are idle."""

from copy import copy
from typing import Self

import numpy as np

from maxent.distributions.continuous.divergence import Rays
from maxent.distributions.continuous.edge import Hull, require_events
from maxent.distributions.continuous.line.grid import ProbeGrid, Window
from maxent.distributions.continuous.line.panels import PanelRule, Panels
from maxent.distributions.continuous.line.start import along_first_step, first_guess
from maxent.distributions.continuous.line.tails import (
    End,
    Tails,
    beyond_floats,
    open_ends,
    ranges_on,
)
from maxent.distributions.continuous.nodes import Weighed
from maxent.distributions.continuous.rule import Outcome, Outside
from maxent.distributions.continuous.verdicts import no_maximum, out_of_reach, stalled
from maxent.errors import ConvergenceError, MaxEntError
from maxent.linalg import Array

# How many times its size near the target a feature may reach in each window.
_REACHES = [128, 6e3, 6e5, 6e7, 1e10, 1e14, 1e18]
# Mass that still escapes from this window is taken to escape for ever.
_LAST_REACH = 1e10
# A finer rule that has disagreed this often will never agree.
_MOST_ATTEMPTS = 16
# Powers of the distance that differ by less than this are the same but for rounding.
_SAME_POWER = 1e-6
_NO_GROWTH = 1e-9
# A ray stops this many roundings short of an anchor, where distances still have some digits.
_CLEAR_OF_ANCHOR = 2.0**12
_NEAREST = 2.0**-1000
_FURTHEST = 2.0**1000
_ADVICE = "List any point where a feature is singular in breakpoints=."


class LineRule(PanelRule):
    """Call `start` or `resume` to lay the panels."""

    def __init__(self, grid: ProbeGrid) -> None:
        self.grid = grid
        self.line = grid.line
        self.features = grid.line.features
        self.probes_between = self.features.prior is not None or not self.features.are_elementary
        """Whether something could hide between the nodes."""
        self._stage = 0
        self._attempts = 0

    def start(self, beta: Array, held: Array) -> Array:
        """Lay the first window of a fit, and give its first β unless that is already chosen."""
        self._stage = self._attempts = 0
        self.window = self.grid.window(_REACHES[0])
        guess, cuts = first_guess(self.grid, held)
        self._lay(self.grid.panels(self.window, *self.line.arms.locate(cuts)))
        require_events(self.nodes)
        if beta.any():
            return beta
        return guess if guess.any() else along_first_step(self.nodes.alive, held)

    def resume(self, panels: Panels, listed: Panels) -> None:
        """Lay what an earlier fit ended with."""
        self.window = self.grid.covering(panels.join(listed))
        self._lay(self.grid.panels(self.window, panels.arm, panels.near))

    @property
    def listed(self) -> Panels:
        """The runs of integers that are summed one by one, and that no panel covers."""
        return self.panels.take(np.empty(0, int))

    def restarted(self, beta: Array, held: Array) -> tuple[Self, Array]:
        rule = copy(self)
        return rule, rule.start(np.zeros(len(beta)), held)

    def far_table(self) -> Array:
        return self.grid.table

    def constant_rows(self) -> list[int]:
        return list(np.flatnonzero(self.grid.constant))

    def describe(self) -> str:
        return self.grid.describe(self.grid.limits)

    def outside(self, at: Weighed, outcome: Outcome, tol: float) -> Outside:
        tails = Tails(self.grid, self.window, at, tol)
        if outcome == "met" and tails.are_unbounded_along_a_ray(tol):
            raise no_maximum(self.describe())
        runs_away = bool(tails.escapes) and at.beta.any()
        return Outside(tails.are_negligible, tails.fastest(at.beta != 0) if runs_away else None)

    def widen(self, at: Weighed, outcome: Outcome, tol: float) -> None:
        if outcome == "stuck":
            raise self._missed(at)
        if outcome == "met":
            self._widen_for(Tails(self.grid, self.window, at, tol))
        elif not self._next_window(_REACHES[-1]):
            self._require_falling(at, self._reached(open_ends(self.grid)))
            raise self._missed(at)

    def _widen_for(self, tails: Tails) -> None:
        if not tails.escapes:
            self._extend(tails.needed)
        elif any(end.side and self.grid.is_level[end.arm] for end in tails.escapes):
            raise no_maximum(self.describe())
        elif not self._next_window(_LAST_REACH):
            raise self._escape(tails)

    def _next_window(self, last_reach: float) -> bool:
        """Go to the next reach that makes the window wider. False if there is none."""
        while _REACHES[self._stage] < last_reach and (self.window != self.grid.limits).any():
            self._stage += 1
            wider = _union(self.window, self.grid.window(_REACHES[self._stage]))
            if (wider != self.window).any():
                self._extend(wider)
                return True
        return False

    def _missed(self, at: Weighed) -> MaxEntError:
        return self.conflict(np.zeros(len(at.beta), bool)) or stalled(self.nodes, at)

    def _extend(self, window: Window) -> None:
        self.window = window
        self._lay(self.grid.panels(window, self.panels.arm, self.panels.near))

    def _reached(self, ends: list[End]) -> list[End]:
        """The ends past which the window cannot grow."""
        return [end for end in ends if self.window[end.arm, end.side] == end.probe]

    def require_followable(self, at: Weighed, tol: float) -> None:
        if ends := self._reached(Tails(self.grid, self.window, at, tol).escapes):
            raise beyond_floats(self.grid, ends[0])

    def _escape(self, tails: Tails) -> Exception:
        """Tell mass that escapes for ever from mass that floats cannot follow."""
        grid = self.grid
        beta = tails.at.beta
        ends = self._reached(tails.escapes)
        searched = grid.describe(self.window)
        if len(ends) < len(tails.escapes):
            if not (beta.any() and tails.can_confine(tails.fastest(beta != 0))):
                return no_maximum(searched)
            return ConvergenceError(
                f"Mass still leans on the ends of a search {searched}. Either a faint mode lies "
                "further out, or there is no maximum. Give the support finite ends."
            )
        scores = self.features.scores(beta, grid.table)
        rates = np.array([tails.growth(end) for end in ends])
        tilts = np.array([scores[end.probe] - scores[end.before] for end in ends])
        is_unchecked = ((rates > -_NO_GROWTH) & (np.abs(tilts) < _NO_GROWTH)).any()
        # As with x^β on a half-line, where what holds one end in lets the other out.
        is_seesaw = len(rates) > 1 and abs(rates.max() + rates.min()) < _SAME_POWER
        if is_unchecked or is_seesaw:
            return no_maximum(searched)
        return beyond_floats(grid, ends[int(rates.argmax())])

    def _ray_scores(self, beta: Array) -> Array:
        scores = self.features.scores(beta * (self.features.sigma == 0), self.grid.table)
        return np.where(self.grid.table[-1] > -np.inf, scores, -np.inf)

    def _require_falling(self, at: Weighed, ends: list[End]) -> None:
        """A ray that still rises at the last probe leaves hope for the targets beyond it."""
        scores = self._ray_scores(at.beta)
        for end in ends:
            if scores[end.probe] - scores[end.before] > _SAME_POWER * abs(scores[end.probe]):
                raise beyond_floats(self.grid, end)

    def rules_out(self, at: Weighed) -> bool:
        if (self._ray_scores(at.beta) >= 0).any():
            return False
        self._require_falling(at, open_ends(self.grid))
        return True

    def conflict(self, held: Array) -> MaxEntError | None:
        ranges = ranges_on(self.grid, self.nodes)
        return Hull(self.nodes, held).conflict(ranges, self.grid.constant, self.describe())

    def uncover(self, at: Weighed, tol: float) -> bool:
        return self.probes_between and self._cut_at_strays(at)

    def confirm(self, at: Weighed, tol: float) -> float | None:
        if self.uncover(at, tol):
            return None
        return self._compare(at, tol)

    def _compare(self, at: Weighed, tol: float, among: Array | bool = True) -> float | None:
        """`confirm` by a finer rule alone, on some of the panels."""
        gap, pieces = self._gap(at, tol, among)
        if pieces is None:
            return gap
        self._attempts += 1
        if self._attempts > _MOST_ATTEMPTS or not self.split(pieces):
            raise out_of_reach(4 * gap, tol, _ADVICE)
        return None

    def means(self, at: Weighed, rows: slice, tol: float) -> Array | None:
        tails = Tails(self.grid, self.window, at, tol)
        if (tails.needed != self.window).any():
            self._extend(tails.needed)
            return None
        if tails.escapes:
            raise beyond_floats(self.grid, tails.escapes[0])
        return None if self.confirm(at, tol) is None else at.mean

    def rays(self, at: Weighed) -> Rays:
        arms = self.line.arms
        ends = open_ends(self.grid)
        arm = np.array([end.arm for end in ends], int)
        outwards = np.array([1.0 if end.side else -1.0 for end in ends])
        nearest = np.maximum(_CLEAR_OF_ANCHOR * arms.spacing[arm], _NEAREST)
        likeliest = np.abs(self._points[at.shares.argmax()] - arms.anchor[arm])
        start = np.minimum(np.maximum(likeliest, nearest), arms.length[arm])
        start = np.where(outwards > 0, np.maximum(start, arms.is_discrete), start)
        stop = np.where(outwards > 0, _FURTHEST, np.minimum(nearest, start))

        def evaluate(t: Array) -> tuple[Array, Array, Array]:
            distance = np.exp(outwards[:, None] * t)
            x = arms.points(arm[:, None], distance.round() if arms.is_discrete else distance)
            logs = np.log(np.abs(x - arms.anchor[arm, None]))
            table = self.line.at(x.ravel())
            return outwards[:, None] * logs, table.reshape(len(table), *t.shape), logs

        return Rays(outwards * np.log(start), outwards * np.log(stop), evaluate)


def _union(first: Window, second: Window) -> Window:
    return np.column_stack([np.minimum(first, second)[:, 0], np.maximum(first, second)[:, 1]])
