"""Maximise the likelihood plainly, with SciPy and none of the library's own solver."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from maxent.errors import ConvergenceError
from maxent.linalg import Array
from maxent.testing.case import Case
from maxent.testing.recovery import RANK


def _whitening(rows: Array) -> Array:
    _, sizes, axes = np.linalg.svd(np.linalg.qr(rows, mode="r"), full_matrices=False)
    kept = sizes > RANK * sizes[0]
    return axes[kept].T / sizes[kept]


def _batches(case: Case) -> list[Array]:
    n, k = case.observed.shape
    return np.array_split(np.arange(n), min(n, 1 + n * k * int(np.prod(case.shape)) // 4_000_000))


def maximise(case: Case) -> Array:
    """The probabilities at the maximum: L-BFGS-B, and then Newton steps for the last digits."""
    total = case.weights.sum()
    rows = case.shape[1]
    root = np.sqrt(2 * case.l2 / total)[:, None] * case.to_user
    if case.has_kinks:
        # Each of the user's coefficients must keep an axis of its own, for its kink to lie on.
        scale = case.to_user.diagonal()
        basis = np.linalg.inv(case.to_user) * scale if case.l1[0] else np.eye(len(scale))
        slopes = np.repeat(case.l1 * scale / total, rows)
        box = np.repeat([case.low / scale, case.high / scale], rows, axis=1)
    else:
        shares = np.resize(
            case.weights / total, (len(case.design) // len(case.weights), len(case.weights))
        )
        basis = _whitening(np.vstack([case.design * np.sqrt(shares.T.reshape(-1, 1)), root]))
        slopes = np.zeros(basis.shape[1] * rows)
        box = np.outer([-np.inf, np.inf], np.ones(len(slopes)))
    ridge = (root @ basis).T @ (root @ basis)
    centre = (np.sqrt(2 * case.l2 / total) * case.centre)[:, None]

    def smooth(point: Array) -> tuple[float, Array]:
        point = point.reshape(-1, rows)
        logs = special.log_softmax(case.scores(basis @ point) + case.offset, axis=1)
        value = -case.weights @ (logs * case.observed).sum(axis=1) / total
        misses = root @ (basis @ point) - centre
        gradient = basis.T @ (case.sums(np.exp(logs) - case.observed) / total + root.T @ misses)
        return value + np.square(misses).sum() / 2, gradient.ravel()

    def split(parts: Array) -> tuple[float, Array]:
        up, down = parts.reshape(2, -1)
        value, gradient = smooth(up - down)
        return value + slopes @ (up + down), np.concatenate([slopes + gradient, slopes - gradient])

    # Without kinks, Newton steps find the last digits long before L-BFGS-B gives up on them.
    gtol = 1e-11 if case.has_kinks else 1e-7
    options = {"maxiter": 20_000, "maxfun": 50_000, "ftol": 0, "gtol": gtol, "maxcor": 30}
    point = np.clip(0, *box)
    bounds = optimize.Bounds(*np.maximum(np.hstack([box, -box[::-1]]), 0))
    # L-BFGS-B can stop early where the two parts of a coefficient are both positive.
    for _ in range(20):
        start = np.maximum([point, -point], 0).ravel()
        found = optimize.minimize(
            split, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        point = np.subtract(*found.x.reshape(2, -1))
        if found.fun > split(start)[0] - 1e-14:
            break
    mixing = np.kron(basis, np.eye(rows))

    # Moving every class alike changes nothing, so rounding alone would drive a step that way.
    alike = np.full((rows, rows), (rows > 1 and not slopes.any()) / rows)
    fixed = np.kron(ridge, np.eye(rows)) + np.kron(np.eye(len(ridge)), alike)

    def hessian(point: Array) -> Array:
        p = case.predict(basis @ point.reshape(-1, rows))
        return _information(case, p, mixing) / total + fixed

    return case.predict(basis @ _polish(smooth, hessian, slopes, box, point).reshape(-1, rows))


def _polish(
    smooth: Callable[[Array], tuple[float, Array]],
    hessian: Callable[[Array], Array],
    slopes: Array,
    box: Array,
    point: Array,
) -> Array:
    """Newton steps that stop at the first kink. They cross valleys too narrow for L-BFGS-B."""
    low, high = box
    for _ in range(200 if slopes.any() or np.isfinite(box).any() else 30):
        (value, gradient) = smooth(point)
        matrix = hessian(point)
        signs = np.where(point != 0, np.sign(point), -np.sign(gradient))
        residual = gradient + slopes * signs
        at_kink = (point == 0) & (slopes > 0)
        free = ~at_kink | (np.abs(gradient) > slopes)
        free &= ~np.where(residual > 0, point <= low, point >= high)
        while True:
            step = np.zeros(len(point))
            step[free] = -_solve(matrix[free][:, free], residual[free])
            backwards = at_kink & (step * signs < 0)
            backwards |= ((point <= low) & (step < 0)) | ((point >= high) & (step > 0))
            if not backwards.any():
                break
            free &= ~backwards
        if -step @ residual < 1e-20:
            break
        stops = np.where(step > 0, high, low)
        stops = np.where(point * step * slopes < 0, np.clip(0, low, high), stops)
        lengths = np.full(len(point), np.inf)
        np.divide(stops - point, step, out=lengths, where=step != 0)
        for length in min(1, lengths.min()) * 0.5 ** np.arange(40):
            trial = np.where(lengths <= length, stops, point + length * step)
            # Large coefficients that cancel leave their rounding in the value.
            noise = 1e-15 * (1 + np.abs(point).sum())
            if smooth(trial)[0] + slopes @ (np.abs(trial) - np.abs(point)) <= value + noise:
                break
        else:
            break
        point = trial
    return point


def _solve(matrix: Array, vector: Array) -> Array:
    scale = np.sqrt(np.maximum(matrix.diagonal(), 1e-30))
    curves, axes = np.linalg.eigh(matrix / scale / scale[:, None])
    return axes @ (vector / scale @ axes / np.maximum(curves, 1e-14)) / scale


def _information(case: Case, p: Array, mixing: Array) -> Array:
    information = np.zeros((mixing.shape[1], mixing.shape[1]))
    for batch in _batches(case):
        features = case.by_outcome(batch)
        masses = p[batch, :, None]
        centred = features - (masses * features).sum(axis=1, keepdims=True)
        rows = (centred * np.sqrt(masses * case.weights[batch, None, None])).reshape(
            -1, len(mixing)
        ) @ mixing
        information += rows.T @ rows
    return information


def is_separated(case: Case) -> bool:
    """Whether the unpenalised terms can raise some rows' likelihood and lower none."""
    loose = np.repeat(case.l2 + case.l1 == 0, case.shape[1])
    if not loose.any():
        return False
    n, k = case.observed.shape
    # The programme starts from a sample of the rows, and takes in those that its answer violates.
    count = 200 + 20 * len(case.terms)
    order = np.random.default_rng(0).permutation(n)
    parts = [_margin_rows(case, b, loose) for b in _batches(case)]
    rows = np.concatenate(parts)
    if not rows.any():
        return False
    walls = _walls(case, loose)
    both = np.vstack([walls, rows])
    both = both @ _whitening(both)
    both /= np.maximum(np.linalg.norm(both, axis=1, keepdims=True), 1e-12)
    walls, rows = np.split(both, [len(walls)])
    used = np.repeat(order < count, k - 1)
    tolerances = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    while True:
        cone = np.vstack([walls, rows[used]])
        found = optimize.linprog(
            -rows.sum(axis=0), -cone, np.zeros(len(cone)), bounds=(-1, 1), options=tolerances
        )
        if found.status:
            raise ConvergenceError(f"Could not decide on separation: {found.message}")
        margins = rows @ found.x
        worst = np.argsort(np.where(used, 0, margins))[:count]
        if not (violated := worst[~used[worst] & (margins[worst] < -1e-10)]).size:
            return bool(margins.max() > 1e-6)
        used[violated] = True


def _walls(case: Case, loose: Array) -> Array:
    """A row for each bound, along which no direction may fall."""
    floors = np.repeat(np.isfinite(case.low), case.shape[1])[loose]
    ceilings = np.repeat(np.isfinite(case.high), case.shape[1])[loose]
    axes = np.eye(len(floors))
    return np.vstack([axes[floors], -axes[ceilings]])


def _margin_rows(case: Case, batch: Array, loose: Array) -> Array:
    features = case.by_outcome(batch)[:, :, loose]
    is_label = case.observed[batch] == 1
    return (features[is_label][:, None] - features)[~is_label]
