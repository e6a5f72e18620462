"""Find a prior's modes, which may be too far apart for the nodes about one to see another."""

from collections.abc import Callable
from itertools import product

import numpy as np

from maxent.core.cumulants import normalise
from maxent.distributions.continuous.box.frame import Frame, Modes
from maxent.distributions.continuous.box.sobol import Sobol
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.probes import kronecker
from maxent.linalg import Array, triangle

# Each grid has a million points, and runs this many of the first mode's standard deviations each
# way. The points are then 2.2 of them apart, or 22, at which a normal density is still a float.
_GRID_REACHES = {2: (1100, 11_000), 3: (1100,)}
_GRID_SIDE = {2: 1001, 3: 101}
# A frame that has not settled on a mode after this many moves is on a prior that has none.
_MOST_MOVES = 30
_SETTLED = 0.3
# In nats: a climb ends when a step gains less than this, and a frame is lost this far below.
_LEAST_GAIN = 0.01
_FAR_DOWN = 20
# A peak is the highest point in a window of the grid: the first that leaves few enough peaks.
_WINDOWS = 3, 31
_MOST_MODES = 64
_LEAST_RISE = 1e-6
# A peak of the grid is then climbed by this many steps, each so much shorter than the last.
_CLIMBS = 12
_SHORTENING = 1.5
# Peaks within this many standard deviations of each other are one.
_APART = 4
# A prior is sought within this g of a frame, then at these distances from zero, then all over.
_IN_FRAME = 4
_SCALES = 2.0 ** np.arange(-40, 41)
_AT_EACH_SCALE = 1 << 12
_ALL_OVER = 1 << 20
_BATCH = 1 << 16


def _log_prior(frame: Frame, features: Features, x: Array) -> Array:
    """−inf outside the box, and wherever the prior is not a number."""
    logs = np.full(len(x), -np.inf)
    inside = np.flatnonzero(frame.holds(x))
    for start in range(0, len(inside), _BATCH):
        batch = inside[start : start + _BATCH]
        logs[batch] = features.log_prior(x[batch])
    return np.where(logs < np.inf, logs, -np.inf)


def with_modes(frame: Frame, features: Features) -> tuple[Frame, Modes | None]:
    """A first frame that is sure to be on the prior's mass, and the modes if there are several."""
    mode = _first_mode(frame, features)
    if mode is None:
        return frame, None
    own, best = (Sobol(each, features).nodes.table[-1].max() for each in (frame, mode))
    modes = _all_modes(mode, features) if features.has_opaque_prior else None
    return (mode if modes or own < best - _FAR_DOWN else frame), modes


def _first_mode(frame: Frame, features: Features) -> Frame | None:
    """The frame of one of the prior's modes, or None if it has none. `frame` is a first guess."""
    y = _foothold(frame, features)
    if y is None:
        return None
    frame = _summit(Frame(frame.bounds, y, np.eye(len(y))), features)
    for _ in range(_MOST_MOVES):
        rule = Sobol(frame, features)
        if rule.nodes.log_weights.max() == -np.inf:
            return None
        frame, change = rule.towards(rule.nodes.log_weights)
        if change < _SETTLED:
            return frame
    return None


def _heights(frame: Frame, features: Features, g: Array) -> Array:
    """The log of the prior's mass per unit of the chart."""
    x, log_jacobian = frame.place(g)
    return _log_prior(frame, features, x) + log_jacobian


def _foothold(frame: Frame, features: Features) -> Array | None:
    """A point of the chart where the prior has mass: in the frame, around zero, or anywhere."""
    d = len(frame.centre)
    low, high = frame.bounds.T
    cloud = 2 * kronecker(np.arange(_AT_EACH_SCALE), d) - 1
    searches = [
        lambda: frame.place(_IN_FRAME * cloud)[0],
        lambda: np.clip(0, low, high) + np.concatenate([scale * cloud.T for scale in _SCALES]),
        lambda: low + (high - low) * kronecker(np.arange(_ALL_OVER), d).T,
    ]
    for search in searches:
        x = search()
        logs = _log_prior(frame, features, x)
        if logs.max() > -np.inf:
            return frame.centre + frame.root @ frame.g_of(x[[logs.argmax()]])[:, 0]
    return None


def _summit(frame: Frame, features: Features) -> Frame:
    """Climb from a frame's centre, and give a frame as wide as the prior's peak along each axis."""
    d = len(frame.centre)
    steps = (_SCALES[:, None, None] * _stencil(d)).reshape(-1, d).T
    for _ in range(_MOST_MOVES):
        heights = _heights(frame, features, steps)
        frame = frame.moved(steps[:, heights.argmax()], np.eye(d))
        if heights.max() < heights[0] + _LEAST_GAIN:
            break
    top = heights.max()
    widths = np.ones(d)
    for axis, direction in enumerate(np.eye(d)):
        sides = [_heights(frame, features, np.outer(s * direction, _SCALES)) for s in (-1, 1)]
        widths[axis] = _SCALES[(np.maximum(*sides) < top - 1 / 2).argmax()]
    return frame.moved(np.zeros(d), np.diag(widths))


def _all_modes(frame: Frame, features: Features) -> Modes | None:
    """The modes of a prior that has several, given the frame of one."""
    centre, root = _spread_in_x(frame, features)
    d = len(centre)

    def log_prior(z: Array) -> Array:
        logs = _log_prior(frame, features, centre + z.reshape(-1, d) @ root.T)
        return logs.reshape(z.shape[:-1])

    found = [_grid_search(log_prior, d, reach) for reach in _GRID_REACHES[d]]
    z = np.vstack([np.zeros(d), *found])
    is_repeat = np.tril(np.linalg.norm(z[:, None] - z, axis=-1) < _APART, -1).any(axis=1)
    z = z[~is_repeat]
    return Modes(centre + z @ root.T, root) if len(z) > 1 else None


def _grid_search(function: Callable[[Array], Array], d: int, reach: float) -> Array:
    """The local maxima of a function on a grid, each improved by a pattern search."""
    line = np.linspace(-reach, reach, _GRID_SIDE[d])
    grid = np.stack(np.meshgrid(*[line] * d, indexing="ij"), axis=-1)
    z = grid.reshape(-1, d)[_peaks(function(grid))]
    steps = _stencil(d) * (line[1] - line[0])
    for _ in range(_CLIMBS):
        steps /= _SHORTENING
        trials = z[:, None] + steps
        z = trials[np.arange(len(z)), function(trials).argmax(axis=1)]
    return z


def _stencil(d: int) -> Array:
    """No step, and then a step to each neighbour on a grid."""
    return np.array(list(product([0.0, -1, 1], repeat=d)))


def _spread_in_x(frame: Frame, features: Features) -> tuple[Array, Array]:
    """The prior's mean within a frame, and a root of its covariance there."""
    rule = Sobol(frame, features)
    shares = normalise(rule.nodes.log_weights)[0]
    x = rule.points(np.arange(len(shares)))
    mean = shares @ x
    return mean, triangle((x - mean) * np.sqrt(shares)[:, None]).T


def _peaks(logs: Array) -> Array:
    """The flat positions of a grid's local maxima. A prior with too many has no separate modes."""
    from scipy import ndimage

    for window in _WINDOWS:
        is_peak = logs == ndimage.maximum_filter(logs, window)
        is_peak &= logs > ndimage.minimum_filter(logs, window) + _LEAST_RISE
        # A flat top is one peak.
        labels, count = ndimage.label(is_peak, np.ones([3] * logs.ndim))
        if count <= _MOST_MODES:
            peaks = np.flatnonzero(is_peak)
            return peaks[np.unique(labels.ravel()[peaks], return_index=True)[1]]
    return np.empty(0, int)
