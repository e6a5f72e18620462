"""Dask collections give what the same rows give in memory. `test_cluster` adds real workers."""

import pickle
import warnings
from functools import cache
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import maxent as me
from maxent.chunks import tasks
from maxent.chunks.sources import ChunkedArray
from maxent.core.existence import rows as oracles
from maxent.core.existence.face import Face
from maxent.linalg import InMemory, Weighted, wrap
from maxent.linalg.medians import median_scales

N = 24_000
CUTS = (0, 9_000, 1, 0, 6_999, 8_000)


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def arrays(classes=2, seed=0):
    """Sorted by label, so that some chunks hold one class only."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 4)) * [1, 30, 0.01, 1] + [0, 2000, 0, 0]
    scores = (X - X.mean(0)) / X.std(0) @ rng.normal(size=(4, classes))
    y = (scores + rng.gumbel(size=(N, classes))).argmax(axis=1)
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def cut(values):
    return da.from_array(values, (CUTS, *values.shape[1:]))


def people():
    return _people().copy()


@cache
def _people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 90, N),
            "income": rng.lognormal(10, 0.5, N),
            "region": np.sort(rng.choice(["east", "north", "south", "west"], N)),
            "size": pd.Categorical(rng.choice(["s", "m", "l"], N), ["s", "m", "l", "xl"]),
            "owner": rng.random(N) < 0.4,
            "base": rng.uniform(0.5, 2, N),
            "town": rng.integers(0, 60, N),
        }
    )
    odds = (frame.age - 50) / 30 + (frame.region == "north") - frame.owner * 0.5
    return frame.assign(voted=np.where(rng.random(N) < expit(odds), "yes", "no"))


def partitioned(frame, cuts=CUTS):
    """Uneven partitions, some empty, with no known divisions."""
    edges = np.cumsum((0, *cuts))
    pieces = [frame.iloc[a:b] for a, b in pairwise(edges)]
    return dd.from_map(lambda piece: piece, pieces, meta=frame.iloc[:0])


def assert_same_fit(lazy, eager):
    assert_allclose(lazy.coef_, eager.coef_, rtol=1e-8, atol=1e-8)
    assert_allclose(lazy.intercept_, eager.intercept_, rtol=1e-8, atol=1e-8)
    assert_allclose(lazy.loglik_, eager.loglik_, rtol=1e-10)
    assert lazy.report_.redundant == eager.report_.redundant


@pytest.mark.parametrize(
    ("model", "classes", "params"),
    [
        (me.LogisticRegression, 2, {}),
        (me.LogisticRegression, 3, {}),
        (me.LogisticRegression, 3, {"l2": 3.0, "class_weight": "balanced"}),
        (me.LogisticRegression, 2, {"l1": 20.0}),
        (me.LogisticRegression, 2, {"firth": True}),
        (me.LogisticRegression, 2, {"solver": "scipy"}),
        (me.LogisticRegression, 2, {"fit_intercept": False}),
        (me.ProbitRegression, 2, {}),
    ],
)
def test_arrays_give_the_fit_in_memory(model, classes, params):
    X, y = arrays(classes)
    lazy, eager = model(**params).fit(cut(X), cut(y)), model(tol=1e-11, **params).fit(X, y)
    assert_same_fit(lazy, eager)
    for method in "predict", "predict_proba", "predict_log_proba", "decision_function":
        predicted = getattr(lazy, method)(cut(X))
        assert isinstance(predicted, da.Array)
        assert_allclose(predicted.compute(), getattr(lazy, method)(X), atol=1e-12)
    assert lazy.score(cut(X), y) == pytest.approx(lazy.score(X, y))


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
@pytest.mark.parametrize("room", [0, 1 << 30])
def test_weights_and_offsets_may_be_cut_in_any_way(scheduler, room, monkeypatch):
    monkeypatch.setattr(tasks, "_HELD_LOCALLY", room)
    (X, y), rng = arrays(), np.random.default_rng(1)
    weights, offset = rng.integers(0, 3, N) * (np.arange(N) > 9_000), rng.normal(size=N)
    y = rng.permutation(y)
    with dask.config.set(scheduler=scheduler):
        lazy = me.LogisticRegression().fit(
            da.from_array(X, (CUTS, 3)),
            da.from_array(y, 5_000),
            weights,
            da.from_array(offset, 7_777),
        )
        table = lazy.summary(weights="sampling").table
    eager = me.LogisticRegression(tol=1e-11).fit(X, y, weights, offset)
    assert_same_fit(lazy, eager)
    assert_allclose(table, eager.summary(weights="sampling").table, rtol=1e-6)
    assert lazy.summary(weights="frequency").null_loglik == pytest.approx(
        eager.summary(weights="frequency").null_loglik
    )


def test_sparse_chunks_and_unknown_sizes():
    X, y = arrays()
    X = np.where(np.abs(X) < 1, 0, X)[:, [0, 3]]
    eager = me.LogisticRegression(tol=1e-11).fit(X, y)
    assert_same_fit(me.LogisticRegression().fit(cut(X).map_blocks(sparse.csr_array), y), eager)
    everything = cut(np.ones(N, bool))
    unknown = cut(X)[everything]
    assert_same_fit(me.LogisticRegression().fit(unknown, cut(y)[everything]), eager)
    assert np.isnan(unknown.shape[0])


@pytest.mark.parametrize("room", [0, 1 << 30])
def test_parquet_gives_the_summary_in_memory(tmp_path, room, monkeypatch):
    monkeypatch.setattr(tasks, "_HELD_LOCALLY", room)
    frame, formula = people(), "voted ~ age + income + region + size * owner"
    partitioned(frame).to_parquet(tmp_path, write_index=False)
    stored = dd.read_parquet(tmp_path)
    lazy, eager = me.logit(formula, stored), me.logit(formula, frame, tol=1e-11)
    assert lazy.terms_ == eager.terms_
    assert_same_fit(lazy, eager)
    for options in {}, {"cov": "HC0"}, {"groups": "town"}:
        assert_allclose(lazy.summary(**options).table, eager.summary(**options).table, rtol=1e-6)
    if room:
        effects = [model.summary().marginal_effects[["effect", "se"]] for model in (lazy, eager)]
        assert_allclose(*effects, rtol=1e-5)
    predicted = stored.assign(guess=lazy.predict(stored)).compute()
    assert predicted["guess"].tolist() == eager.predict(frame).tolist()


@pytest.mark.parametrize("labels", ["series", "category", "pandas"])
def test_a_frame_takes_labels_of_any_kind(labels):
    frame = people()
    if labels == "category":
        frame["voted"] = pd.Categorical(frame["voted"], ["yes", "no"])
    lazy_frame, names = partitioned(frame), ["age", "region", "size"]
    y = frame["voted"] if labels == "pandas" else lazy_frame["voted"]
    lazy = me.LogisticRegression().fit(lazy_frame[names], y)
    eager = me.LogisticRegression(tol=1e-11).fit(frame[names], frame["voted"])
    assert_same_fit(lazy, eager)
    assert (lazy.reference_, lazy.terms_) == (eager.reference_, eager.terms_)


def test_partitions_with_their_own_categories_and_missing_values():
    frame = people()
    frame.loc[::7, "income"] = frame.loc[9_000, "region"] = np.nan
    lazy_frame = partitioned(frame).astype({"region": "category"}).persist()
    formula = "voted ~ income + region"
    with pytest.raises(
        ValueError, match=r"In chunk \d: There are missing values.*'(income|region)'"
    ):
        me.logit(formula, lazy_frame)
    lazy = me.logit(formula, lazy_frame, missing="drop", weights="base")
    eager = me.logit(formula, frame, missing="drop", weights="base", tol=1e-11)
    assert_same_fit(lazy, eager)
    summaries = [m.summary(weights="sampling", groups="town") for m in (lazy, eager)]
    assert summaries[0].notes == summaries[1].notes
    assert_allclose(summaries[0].table, summaries[1].table, rtol=1e-6)


def few_people():
    """With no text, which Dask is slow to convert."""
    frame = people()[:900]
    return frame[["age", "base", "town"]].assign(voted=frame["voted"] == "yes")


def test_categories_set_the_reference_beside_an_array():
    frame = few_people()
    y = frame["voted"].astype(pd.CategoricalDtype([True, False]))
    X = da.from_array(frame[["age"]].to_numpy(), 400)
    assert me.LogisticRegression().fit(X, y).reference_ is np.True_


def test_concatenated_frames():
    frame = few_people()
    halves = [dd.from_pandas(half, npartitions=1) for half in (frame[:300], frame[300:])]
    assert_same_fit(*(me.logit("voted ~ age", f, tol=1e-11) for f in (dd.concat(halves), frame)))


def test_shuffled_rows_keep_their_labels_or_are_refused():
    frame = few_people()
    model = me.logit("voted ~ age", frame)
    towns = dd.from_pandas(pd.DataFrame({"town": range(60), "area": 1}), npartitions=8)
    shuffled = dd.from_pandas(frame, npartitions=8).merge(towns)
    # Dask shuffles twice here: once the whole frame, and once the labels.
    assert model.score(shuffled, shuffled["voted"]) == pytest.approx(
        model.score(frame, frame.voted)
    )
    X, y = shuffled[["age"]], shuffled["voted"]
    by_position = (X.values, y.values), (X.values, y), (X, y.values), (X, frame["voted"].to_numpy())
    for pair in *by_position, (X.persist(), y), (X, y.persist()):
        with pytest.raises(ValueError, match="y cannot be paired with the rows"):
            me.LogisticRegression().fit(*pair)
    both = shuffled[["age", "voted"]].astype(float).to_dask_array(lengths=True)
    assert_allclose(me.LogisticRegression().fit(both[:, :1], both[:, 1]).coef_, model.coef_, 1e-6)


def test_weights_from_a_second_source_stay_with_their_rows():
    frame = few_people()
    stored = partitioned(frame, (300, 0, 600))
    targets = {"means": {"age": 60}, "base_weights": frame["base"]}
    weighted = stored.assign(weight=me.reweight(stored, **targets).weights).compute()
    assert weighted["age"].tolist() == frame["age"].tolist()
    assert_allclose(weighted["weight"], me.reweight(frame, **targets).weights, rtol=1e-7)


def awkward(kind, rng):
    """Cases that a sample of the rows gets wrong."""
    X, y = arrays(3 if "class" in kind else 2, seed=int(rng.integers(100)))
    rare, (first, last) = np.zeros(N), (np.flatnonzero(y == c) for c in (0, y.max()))
    if kind == "rare level with both outcomes":
        rare[[rng.choice(first), rng.choice(last)]] = 1
    elif kind in ("rare level with one outcome", "rare level in one class"):
        rare[rng.choice(last, 3)] = 1
    elif kind == "repeated column":
        rare = X[:, 0] - 2 * X[:, 3]
    elif kind == "repeated but for two rows":
        rare = X[:, 0].copy()
        rare[[rng.choice(first), rng.choice(last)]] += 1
    elif kind == "repeated but for one row, beside an outlier":
        X[0, 0] = -1e8
        rare = X[:, 0].copy()
        rare[rng.choice(last)] += 1e-5
    elif kind == "rare class":
        y, rare = np.minimum(y, 1), rng.normal(size=N)
        y[rng.choice(N, 12)] = 2
    else:
        y, rare = (X[:, 0] + X[:, 3] > 0.3) * 1, rng.normal(size=N)
        if kind == "complete but for a few rows":
            y[rng.choice(np.flatnonzero(np.abs(X[:, 0] + X[:, 3] - 0.3) < 0.3), 4)] ^= 1
    return np.column_stack([X, rare]), y


@pytest.mark.parametrize(
    ("kind", "is_separated"),
    [
        ("rare level with both outcomes", False),
        ("rare level with one outcome", True),
        ("rare level in one class", True),
        ("repeated column", False),
        ("repeated but for two rows", False),
        ("repeated but for one row, beside an outlier", True),
        ("rare class", False),
        ("complete", True),
        ("complete but for a few rows", False),
    ],
)
def test_existence_is_decided_on_all_the_rows(kind, is_separated):
    X, y = awkward(kind, np.random.default_rng(len(kind)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", me.SeparationWarning)
        lazy = me.LogisticRegression(tol=1e-11).fit(cut(X), cut(y))
        eager = me.LogisticRegression(tol=1e-11).fit(X, y)
    assert len(caught) == 2 * is_separated
    assert repr(lazy.separation_) == repr(eager.separation_)
    assert_allclose(lazy.l2_, eager.l2_)
    assert_same_fit(lazy, eager)
    if is_separated:
        with pytest.raises(me.SeparationError):
            me.LogisticRegression(l2=0).fit(cut(X), cut(y))


def test_a_separation_with_no_ray_is_not_believed(monkeypatch):
    (X, y), search, faults = (
        awkward("repeated column", np.random.default_rng(0)),
        oracles.search_face,
        [],
    )

    def lost_at_first(cone, *arguments):
        if faults:
            return search(cone, *arguments)
        faults.append(Face("boundary", np.arange(cone.points) > 0, np.zeros(cone.size)))
        return faults[0]

    monkeypatch.setattr(oracles, "search_face", lost_at_first)
    model = me.LogisticRegression().fit(cut(X), cut(y))
    assert faults
    assert (model.separation_, model.report_.redundant) == (None, ["x4"])


def test_medians_of_chunks_are_exact():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.normal(size=N), rng.poisson(0.3, N), np.full(N, 2.5), -rng.lognormal(0, 9, N)]
    )
    weights, chunked = rng.integers(1, 4, N) * 1.0, ChunkedArray(cut(X))
    rows = chunked.rows.map(wrap).map(Weighted, chunked.beside(weights, "w"))
    lazy = median_scales(rows, np.arange(4))
    assert (
        lazy.tolist() == median_scales(InMemory(Weighted(wrap(X), weights)), np.arange(4)).tolist()
    )


def test_bad_rows_are_named():
    X, y = arrays()
    spoilt, model = X.copy(), me.LogisticRegression()
    spoilt[[9_500, 20_000], 2] = np.nan
    with pytest.raises(ValueError, match="column 'x2' is NaN, and 1 more"):
        model.fit(cut(spoilt), cut(y))
    with pytest.raises(ValueError, match="In chunk 4: sample_weight is negative at position 4"):
        model.fit(cut(X), cut(y), np.where(np.arange(N) == 9_005, -1, 1))
    with pytest.raises(ValueError, match="only one class"):
        model.fit(cut(X), cut(0 * y))
    with pytest.raises(ValueError, match="y has 5 rows"):
        model.fit(cut(X), y[:5])
    with pytest.raises(ValueError, match="cvxpy"):
        me.LogisticRegression(solver="cvxpy").fit(cut(X), cut(y))
    with pytest.raises(TypeError, match="take Dask"):
        me.LogisticRegressionCV().fit(cut(X), cut(y))
    with pytest.raises(ValueError, match="expecting 4 features"):
        model.fit(X, y).predict(cut(X[:, :2]))


def test_bad_frames_are_named():
    frame, model = people(), me.LogisticRegression()
    X = partitioned(frame[["age", "region"]])
    with pytest.raises(ValueError, match="index of y does not match"):
        model.fit(X, frame["voted"].sample(frac=1, random_state=0))
    with pytest.raises(ValueError, match="partitions"):
        model.fit(X, partitioned(frame).repartition(npartitions=2)["voted"])
    with pytest.raises(ValueError, match="Add a transformed column"):
        me.logit("voted ~ center(age)", partitioned(frame))
    frame.loc[N - 1, "region"] = "East"
    with pytest.raises(ValueError, match="'East' and 'east'"):
        me.logit("voted ~ region", partitioned(frame))


def test_a_pickle_holds_no_rows():
    X, y = arrays()
    model = me.LogisticRegression().fit(cut(X), cut(y))
    stored = pickle.dumps(model)
    assert len(stored) < 10_000
    assert_allclose(pickle.loads(stored).predict_proba(X), model.predict_proba(X))


MARGINS = {
    "region": {"east": 20, "north": 30, "south": 35, "west": 15},
    "size": {"s": 30, "m": 30, "l": 40},
}
CROSSED = {(s, o): 1 + o for s in "sml" for o in (False, True)}


@pytest.mark.parametrize(
    "targets",
    [
        {"margins": MARGINS},
        {"margins": MARGINS, "base_weights": "base", "bounds": (0.5, 1.6)},
        {"margins": MARGINS, "means": {"age": 50, "income": 26_000}, "base_weights": "base"},
        {"margins": {("size", "owner"): CROSSED}, "means": {"age": 50}, "bounds": (0.5, 1.9)},
        {"margins": {"region": MARGINS["region"] | {"west": 0}}, "means": {"age": 50}},
        {"means": {"age": 89}},
        {"base_weights": lambda f: f.town % 3, "means": {"age": 60}},
        {
            "constraints": [
                me.Moment(lambda f: (f.age - f.age.mean()) ** 2, upper=350),
                me.Moment("income", 27_000, given="owner"),
                me.Moment(["base", "town"], [1.3, 30], sigma=0.01),
            ]
        },
    ],
)
def test_reweighting_gives_the_weights_in_memory(targets):
    frame = people()
    lazy_frame = partitioned(frame, (9_000, 0, 15_000)).persist()
    lazy, eager = me.reweight(lazy_frame, **targets), me.reweight(frame, tol=1e-11, **targets)
    assert isinstance(lazy.weights, dd.Series)
    weighted = lazy_frame.assign(weight=lazy.weights).compute()
    assert_allclose(weighted["weight"], eager.weights, rtol=1e-7)
    assert lazy.report.status == eager.report.status
    assert lazy.effective_size == pytest.approx(eager.effective_size)
    assert_allclose(lazy.table[["before", "after"]], eager.table[["before", "after"]], atol=1e-3)
    assert_allclose(lazy.mean("town").se, eager.mean("town").se, rtol=1e-5)


def test_a_lazy_result_prints_and_takes_a_design():
    frame, targets = people(), {"margins": MARGINS, "means": {"age": 50}}
    lazy, eager = (
        me.reweight(rows, **targets)
        for rows in (partitioned(frame, (9_000, 0, 15_000)).persist(), frame)
    )
    assert repr(lazy) == repr(eager)
    assert_allclose(lazy.spread, eager.spread)
    for design in {"strata": "region"}, {"clusters": "town", "strata": "size", "given": "owner"}:
        assert repr(lazy.mean("income", **design)) == repr(eager.mean("income", **design))


@pytest.mark.parametrize(
    "targets",
    [
        {"means": {"income": 1e6}},
        {"means": {"age": 89, "income": 150_000, "base": 1}},
        {"margins": {"size": {"s": 1, "m": 1, "l": 1, "xl": 1}}},
        {"means": {"age": 60}, "bounds": (0.9, 1.1)},
    ],
)
def test_infeasible_targets_are_explained_alike(targets):
    frame, errors = people(), []
    for rows in partitioned(frame).persist(), frame:
        with pytest.raises(me.InfeasibleError) as caught:
            me.reweight(rows, **targets)
        errors.append(caught.value)
    assert errors[0].constraints == errors[1].constraints
    if errors[1].closest is not None:
        assert_allclose(errors[0].closest, errors[1].closest, rtol=1e-5)


def test_a_target_beyond_the_samples_reach_is_met():
    frame = people()
    target = np.sort(frame["income"])[-3]
    weights = me.reweight(partitioned(frame), means={"income": target}).weights.compute()
    assert np.average(frame["income"], weights=weights) == pytest.approx(target, rel=1e-8)
