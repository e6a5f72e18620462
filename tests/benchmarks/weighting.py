"""Race `reweight` and `balance` against their peers, from frame to weights.

python -m tests.benchmarks.weighting [raking] [balancing] [memory] [bounds] [areas] [after_areas]
[intervals] [designs] [clusters]
"""

import contextlib
import io
import sys
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import special
from threadpoolctl import threadpool_limits

import maxent as me
from tests.benchmarks.data import normal
from tests.benchmarks.race import RESIDUAL, best_time, record
from tests.weighting.test_arms import trial
from tests.weighting.test_surveys import census, sums, tables
from tests.weighting.test_weighted_errors import SIMULATIONS, coverage

LEVELS = {"sex": 2, "age": 6, "education": 5, "region": 9, "income": 4}
LOOPED = 10


def survey(rows, kind="category", levels=LEVELS, seed=0):
    """Correlated answers, and percentages that the sample misses by about a third."""
    rng = np.random.default_rng(seed)
    shared, columns, margins = rng.standard_normal(rows, np.float32), {}, {}
    for name, count in levels.items():
        edges = special.ndtri(np.cumsum(shares := rng.dirichlet(np.full(count, 8)))[:-1])
        answers = 0.6 * shared + 0.8 * rng.standard_normal(rows, np.float32)
        codes = np.searchsorted(edges, answers)
        labels = range(count) if kind == "integer" else [f"{name} {j}" for j in range(count)]
        column = codes if kind == "integer" else pd.Categorical.from_codes(codes, labels)
        columns[name] = column.astype("str") if kind == "text" else column
        shares *= rng.lognormal(0, 0.3, count)
        margins[name] = dict(zip(labels, 100 * shares / shares.sum(), strict=True))
    return pd.DataFrame(columns), margins


def margin_residual(frame, margins, weights):
    """The largest miss, in standard deviations of its dummy."""
    shares, misses = pd.Series(np.asarray(weights) / np.sum(weights)), []
    for name, table in margins.items():
        groups = shares.groupby(frame[name].to_numpy())
        plain = groups.size() / len(frame)
        misses.append((groups.sum() - pd.Series(table) / 100).abs() / np.sqrt(plain * (1 - plain)))
    return pd.concat(misses).max()


def by_weightipy(frame, margins, iterations):
    """Its own stopping rule looks at progress, so it is given the fewest sweeps that suffice."""
    import weightipy

    scheme = weightipy.scheme_from_dict(margins, rim_params={"max_iterations": iterations})
    with contextlib.redirect_stdout(io.StringIO()):
        return weightipy.weight(frame, scheme)


def _seconds(function):
    """At the better of one thread and two."""
    times = []
    for threads in 1, 2:
        with threadpool_limits(threads):
            times.append(best_time(function, 0.4))
    return min(times)


def _show(workload, ours, residual, peer, seconds, miss):
    record(workload, seconds / ours)
    print(
        f"{workload}: maxent {ours * 1000:.1f} ms (residual {residual:.0e}), "
        f"{peer} {seconds * 1000:.1f} ms ({miss:.0e}): {seconds / ours:.1f}×"
    )


def _sweeps(frame, margins):
    """How many weightipy needs, and the residual that they leave."""
    sweeps, miss = 4, np.inf
    while miss > RESIDUAL and sweeps < 200:
        sweeps += 1 if miss == np.inf else max(1, int(np.log10(miss / RESIDUAL)))
        miss = margin_residual(frame, margins, by_weightipy(frame, margins, sweeps))
    return sweeps, miss


def _race_raking(rows, kind, levels=LEVELS):
    frame, margins = survey(rows, kind, levels)
    residual = margin_residual(frame, margins, me.reweight(frame, margins=margins).weights)
    assert residual <= RESIDUAL
    sweeps, miss = _sweeps(frame, margins)
    peer = best_time(lambda: by_weightipy(frame, margins, sweeps), 0.4)
    ours = _seconds(lambda: me.reweight(frame, margins=margins))
    workload = f"{rows:,} rows, {len(levels)} margins, {sum(levels.values())} levels as {kind}"
    _show(workload, ours, residual, "weightipy", peer, miss)


def raking():
    for kind in "category", "integer", "text":
        _race_raking(2000, kind)
        _race_raking(1_000_000, kind)
    _race_raking(50_000, "category", {f"q{j}": 3 + j for j in range(10)} | {"state": 51})


def study(rows, width, rank=0, seed=0):
    """Correlated covariates, and a third of the rows treated with a logistic propensity."""
    rng = np.random.default_rng(seed)
    X = normal(rows, width, correlation=0.5, seed=seed, rank=rank)[0]
    scores = X @ rng.standard_normal(width)
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(width)])
    return frame.assign(treated=rng.random(rows) < special.expit(0.8 * scores / scores.std() - 0.8))


def _race_balancing(rows, width, rank=0):
    import empirical_calibration as ec
    from entropy_pooling import ep

    frame = study(rows, width, rank)
    names, is_treated = list(frame.columns[:-1]), frame["treated"].to_numpy()

    def arms():
        X = frame[names].to_numpy()
        return X[~is_treated], X[is_treated]

    def pooling(method):
        controls, treated = arms()
        A = np.vstack([np.ones(len(controls)), controls.T])
        b = np.append(1, treated.mean(axis=0))[:, None]
        return ep(np.full((len(controls), 1), 1 / len(controls)), A, b, method=method)[:, 0]

    def residual(weights):
        controls, treated = arms()
        return np.abs((weights @ controls - treated.mean(axis=0)) / controls.std(axis=0)).max()

    def ours(tol=RESIDUAL):
        return me.balance(frame, "treated", names, tol=tol).weights

    peers = {
        "entropy-pooling TNC": lambda: pooling("TNC"),
        "entropy-pooling L-BFGS-B": lambda: pooling("L-BFGS-B"),
        "empirical_calibration": lambda: ec.calibrate(*arms(), objective=ec.Objective.ENTROPY)[0],
    }
    workload = f"{rows:,} rows, {width} covariates" + ", low rank" * bool(rank)
    print(f"{workload}: maxent {_seconds(ours) * 1000:.1f} ms at its default tol")
    # Neither peer takes a tolerance, so ours is set to the residual that each one leaves.
    for name, peer in peers.items():
        tol = residual(peer())
        miss = residual(ours(tol)[~is_treated])
        assert miss <= 1.05 * tol
        _show(workload, _seconds(partial(ours, tol)), miss, name, _seconds(peer), tol)


def balancing():
    for shape in (200_000, 50), (20_000, 20), (5000, 15, 3), (600, 8):
        _race_balancing(*shape)


def memory(rows=10_000_000):
    for kind in "category", "integer", "text":
        frame, margins = survey(rows, kind)
        tracemalloc.start()
        me.reweight(frame, margins=margins)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        size = frame.memory_usage(deep=True).sum()
        print(f"{rows:,} rows as {kind}: {peak / 1e6:.0f} MB extra, {peak / size:.2f}× the frame")


def bounds(rows=1_000_000):
    """No peer holds bounds inside the solve, so these are our times alone."""
    frame, margins = survey(rows)
    frame["spend"] = np.random.default_rng(1).lognormal(size=rows)
    cases = {
        "bounds": {"bounds": (0.3, 3)},
        "a mean": {"means": {"spend": 1.7}},
        "a mean and bounds": {"means": {"spend": 1.7}, "bounds": (0.3, 3)},
        "a mean and bounds that cannot be met": {"means": {"spend": 1.7}, "bounds": (0.8, 1.3)},
    }
    for name, options in cases.items():

        def fit(options=options):
            with contextlib.suppress(me.InfeasibleError):
                return me.reweight(frame, margins=margins, **options)

        outcome = "infeasible" if fit() is None else "solved"
        print(f"{rows:,} rows, 5 margins, {name}: {outcome} in {best_time(fit, 0.4):.3f} s")


def intervals(repeats=2000):
    """How often the 95% intervals hold the truth."""
    for rows in 100, 1000:
        rates = (f"{name} {coverage(*s, repeats, rows):.1%}" for name, s in SIMULATIONS.items())
        print(f"{rows:,} rows, {repeats:,} samples:", ", ".join(rates))


def by_area(sizes, levels):
    """A survey in areas of these sizes, and margins that weights within a few times of 1 meet."""
    rng = np.random.default_rng(1)
    frame = survey(sizes.sum(), levels=levels)[0]
    frame["area"] = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    frame["y"] = rng.normal(size=len(frame))
    effects = [
        rng.normal(0, 0.6 / len(levels) ** 0.5, (len(sizes), count))[frame.area, frame[c].cat.codes]
        for c, count in levels.items()
    ]
    truth = pd.Series(np.exp(sum(effects)))
    tables = {c: truth.groupby([frame.area, frame[c]], observed=True).sum() for c in levels}
    return frame, {c: table.unstack(fill_value=0) for c, table in tables.items()}


def _race_areas(name, sizes, levels):
    """The loop is timed on some of the areas, each with the fewest sweeps that suffice there."""
    frame, margins = by_area(sizes, levels)
    ours = partial(me.reweight, frame, margins=margins, by="area")
    weights = ours().weights
    residual = miss = peer = 0
    by_size = np.argsort(sizes, kind="stable")
    for area in by_size[len(sizes) // (2 * LOOPED) :: len(sizes) // LOOPED]:
        rows = frame[frame.area == area]
        amounts = {c: table.loc[area][lambda own: own > 0] for c, table in margins.items()}
        own = {c: (100 * table / table.sum()).to_dict() for c, table in amounts.items()}
        residual = max(residual, margin_residual(rows, own, weights[rows.index]))
        sweeps, left = _sweeps(rows, own)
        miss = max(miss, left)
        peer += best_time(partial(by_weightipy, rows, own, sweeps), 0.03) * len(sizes) / LOOPED
    assert residual <= RESIDUAL
    workload = f"{len(frame):,} rows in {len(sizes):,} {name} areas, {len(levels)} margins"
    _show(workload, _seconds(ours), residual, "a loop of weightipy", peer, miss)


def areas(count=1000):
    uneven = (30 + 100 * np.random.default_rng(0).lognormal(0, 1.5, count)).astype(int)
    _race_areas("small", np.full(count, 60), {"sex": 2, "work": 3})
    _race_areas("even", np.full(count, 300), LEVELS)
    _race_areas("uneven", uneven, LEVELS)
    _race_areas("even", np.full(count, 300), {f"q{j}": 2 + j % 5 for j in range(10)})


def after_areas(count=1000):
    frame = census(homes=30 * count, areas=count)
    options = {"margins": tables(frame), "base_weights": "base", "by": "area"}
    ours = partial(me.reweight, frame, **options)
    totals = {"x": (frame.truth * frame.x).groupby(frame.area).sum()}
    # In a tenth of the areas, one level's target is 0.
    is_removed = (frame.home % 10 == 0) & (frame.work == "none")
    emptied = tables(frame.assign(truth=frame.truth.mask(is_removed, 0)))
    # In a tenth, every man works full time, and the targets leave no such work to women.
    is_inside = frame.home % 10 == 0
    tied = frame.assign(work=frame.work.mask(is_inside & (frame.sex == "m"), "full"))
    is_forced = is_inside & (tied.sex == "f") & (tied.work == "full")
    on_face = tables(tied.assign(truth=tied.truth.mask(is_forced, 0)))
    beyond = on_face | {"sex": on_face["sex"] + [-0.1, 0.1]}

    def refused():
        with contextlib.suppress(me.InfeasibleError):
            me.reweight(tied, margins=beyond, by="area")

    cases = {
        "weights": ours,
        "weights and a mean by area": lambda: ours().mean("y", by="area"),
        "weights and a mean by sex": lambda: ours().mean("y", by="sex", clusters="home"),
        "weights by household": lambda: ours(together="home"),
        "weights with a total": lambda: ours(totals=totals),
        "weights with targets of 0": lambda: ours(margins=emptied),
        "a tenth on a boundary": lambda: me.reweight(tied, margins=on_face, by="area"),
        "a tenth infeasible": refused,
        "weights and their table": lambda: ours().table,
    }
    for name, fit in cases.items():
        print(f"{len(frame):,} rows in {count:,} areas, {name}: {best_time(fit, 0.4):.3f} s")


def designs(repeats=1000, homes=300):
    """Coverage when households are drawn with unequal chances, and with three arms."""
    people = census(homes=30_000).assign(truth=1.0)
    members = list(people.groupby("home").indices.values())
    chances = 1 / people.groupby("home").base.first().to_numpy()
    chances /= chances.sum()

    def draw(rng, count):
        drawn = [members[home] for home in rng.choice(len(members), count, p=chances)]
        rows = people.iloc[np.concatenate(drawn)]
        home = np.repeat(np.arange(count), [len(own) for own in drawn])
        return rows.assign(base=1 / (count * chances[rows.home]), home=home)

    def total(**targets):
        options = {"base_weights": "base", "together": "home", **targets}
        return draw, lambda rows: me.reweight(rows, **options).total("y"), people.y.sum()

    def contrast(rows):
        return me.balance(rows, "arm", ["x"], estimand="ATE").effect("y", contrast=("high", "none"))

    cases = {
        "margins and a total": total(margins=sums(people), totals={"x": people.x.sum()}),
        "a total alone": total(totals={"x": people.x.sum()}),
        "margins by area": total(margins=tables(people), by="area"),
        "three arms": (trial, contrast, 2.0),
    }
    for name, case in cases.items():
        print(f"{name}, {repeats:,} samples of {homes}: {coverage(*case, repeats, homes):.1%}")


def clusters(repeats=1000):
    """Coverage when the rows of a cluster share much of their covariate and of their residual."""

    def draw(rng, count):
        cluster = np.repeat(np.arange(count), rng.geometric(0.1, count))
        x, noise = rng.normal(size=(2, count))[:, cluster] + rng.normal(size=(2, len(cluster)))
        sex = rng.choice(["f", "m"], len(cluster))
        return pd.DataFrame({"cluster": cluster, "sex": sex, "x": x, "y": x + noise})

    def mean(rows):
        weighted = me.reweight(rows, margins={"sex": {"f": 1, "m": 1}}, means={"x": 0})
        return weighted.mean("y", clusters="cluster")

    for count in 15, 40, 200:
        rate = coverage(draw, mean, 0.0, repeats, count)
        print(f"{repeats:,} samples of {count} clusters: {rate:.1%}")


def main(parts=()):
    warnings.simplefilter("ignore")
    for part in raking, balancing, memory, bounds, areas, after_areas, intervals, designs, clusters:
        if not parts or part.__name__ in parts:
            part()


if __name__ == "__main__":
    main(sys.argv[1:])
