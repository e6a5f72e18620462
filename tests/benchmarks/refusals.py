"""Time the errors that explain infeasible targets, each beside a fit of the same size.

python -m tests.benchmarks refusals
"""

import time
from functools import partial

import numpy as np
from scipy import special

import maxent as me
from tests.benchmarks.weighting import LEVELS, survey

SURVEYS = {
    "5 margins": LEVELS,
    "5 margins of 260 levels": {name: 10 * count for name, count in LEVELS.items()},
    "50 margins": {f"{name} {j}": count for j in range(10) for name, count in LEVELS.items()},
}


def _outcome(call):
    start = time.perf_counter()
    try:
        call()
        verdict = "solved"
    except me.InfeasibleError as error:
        verdict = f"{len(error.constraints)} named"
    except me.ConvergenceError:
        verdict = "undecided"
    return f"{verdict} in {time.perf_counter() - start:.3f} s"


def _show(name, feasible, infeasible):
    print(f"{name:64}{_outcome(feasible):22}{_outcome(infeasible)}", flush=True)


def _met(frame, names, rng):
    """Margins that positive weights meet."""
    weights = frame.assign(weight=rng.lognormal(0, 0.5, len(frame)))
    return {name: weights.groupby(name, observed=True).weight.sum() for name in names}


def _tilted(margin, is_raised, share):
    """The margin with this share of its total in some of its levels."""
    own = margin[is_raised].sum() / margin.sum()
    return margin * np.where(is_raised, share / own, (1 - share) / (1 - own))


def raking_cases(rows, levels):
    rng = np.random.default_rng(0)
    frame = survey(rows, "integer", levels)[0]
    first, second, *_ = levels
    # Nobody is in the upper half of the first variable and the lower half of the second.
    frame = frame[(frame[first] < levels[first] // 2) | (frame[second] >= levels[second] // 2)]
    frame = frame.assign(spend=rng.lognormal(size=len(frame)))
    met = _met(frame, levels, rng)
    clashing = met | {
        first: _tilted(met[first], met[first].index >= levels[first] // 2, 0.6),
        second: _tilted(met[second], met[second].index < levels[second] // 2, 0.5),
    }
    rake = partial(me.reweight, frame, margins=met)
    shifted = met | {n: _tilted(met[n], met[n].index % 2 == 0, 0.55) for n in list(levels)[:5]}
    with_mean = partial(rake, margins=shifted, means={"spend": 1.7})
    return {
        "margins": (rake, partial(rake, margins=clashing)),
        "a mean": (with_mean, partial(rake, means={"spend": 0.99 * frame.spend.max()})),
        "bounds": (partial(with_mean, bounds=(0.1, 8)), partial(with_mean, bounds=(0.8, 1.3))),
    }


def raking():
    for title, levels in SURVEYS.items():
        for rows in 3000, 50_000, 1_000_000 if levels is LEVELS else 300_000:
            for name, calls in raking_cases(rows, levels).items():
                _show(f"raking {rows:,} rows, {title}: {name}", *calls)


def table_cases(shape):
    rng = np.random.default_rng(0)
    axes = range(len(shape))
    keys = [tuple(a for a in axes if a != left_out) for left_out in axes]
    table = rng.uniform(1, 2, shape)
    lower = tuple(slice(n // 2) for n in shape)
    upper = tuple(slice(n // 2, None) for n in shape)
    seed = np.ones(shape)
    if len(shape) == 2:
        seed[lower] = 0
        clashing = table + 3 * (seed == 0)
    else:
        clashing = table.copy()
        clashing[lower] = clashing[upper] = -0.01

    def fit(cells):
        margins = {key: cells.sum(axis=tuple(set(axes) - set(key))) for key in keys}
        return partial(me.fit_table, seed, margins)

    return fit(table * seed), fit(clashing)


def tables():
    for shape in (100, 100), (1000, 1000), (3000, 3000), (6, 6, 6), (20, 20, 20), (100, 100, 100):
        _show(f"table {' × '.join(map(str, shape))}", *table_cases(shape))


def many_problems():
    rng = np.random.default_rng(0)
    for points, moments, most in (100, 2, 100_000), (1000, 20, 10_000), (3000, 200, 200):
        features = rng.normal(size=(points, moments))
        for count in most // 100, most // 10, most:
            beta = rng.normal(0, moments**-0.5, (count, moments))
            met = special.softmax(beta @ features.T, axis=1) @ features
            far = met.copy()
            far[count // 2 :] *= 5 / np.linalg.norm(far[count // 2 :], axis=1, keepdims=True)
            for errors in "raise", "nan":
                solve = partial(me.solve_many, me.Finite(range(points)), features, errors=errors)
                name = f"{count:,} problems, {points:,} × {moments}, errors={errors!r}"
                _show(name, partial(solve, met), partial(solve, far))


ALL = [raking, tables, many_problems]
