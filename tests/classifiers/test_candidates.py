"""Sets of candidates: counts of wins, offsets, and labels that are not allowed."""

import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax, xlogy
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from statsmodels.api import GLM, families

import maxent as me
from tests.memory import peak_memory
from tests.problems import SOLVERS

NAMES = ["a", "b", "c"]
FORMULA = "wins ~ a + b + c"


@dataclass
class Contests:
    """Arrays by row and label, which both models can be fitted to."""

    r: np.ndarray
    allowed: np.ndarray
    counts: np.ndarray
    offset: np.ndarray

    @classmethod
    def draw(cls, seed=0, rows=40, labels=4, trials=6, barred=0.3):
        rng = np.random.default_rng(seed)
        r = rng.normal(size=(rows, labels, 3))
        allowed = rng.random((rows, labels)) >= barred
        allowed[np.arange(rows), rng.integers(labels, size=rows)] = True
        allowed[0] = True
        offset = rng.normal(size=(rows, labels))
        p = softmax(np.where(allowed, r @ [0.8, -0.5, 0.2] + offset, -np.inf), axis=1)
        totals = rng.integers(trials + 1, size=rows)
        totals[0] = trials
        return cls(r, allowed, rng.multinomial(totals, p), offset)

    @property
    def X(self):
        return np.arange(len(self.r))

    def model(self, storage=np.asarray, **options):
        def features(X, label):
            return storage(np.where(self.allowed[X, label, None], self.r[X, label], np.nan))

        options = {"classes": range(self.r.shape[1]), "feature_names": NAMES} | options
        return me.ConditionalMaxEnt(features, allowed=lambda X, y: self.allowed[X, y], **options)

    def own(self, **options):
        offset = np.where(self.allowed, self.offset, -np.inf)
        return self.model(**options).fit_counts(self.X, self.counts, offset=offset)

    @property
    def frame(self):
        frame = pd.DataFrame(self.r[self.allowed], columns=NAMES)
        frame["set"] = np.nonzero(self.allowed)[0]
        return frame.assign(wins=self.counts[self.allowed], shift=self.offset[self.allowed])

    def choice(self, formula=FORMULA, **options):
        frame = self.frame.sample(frac=1, random_state=0)
        options = {"group": "set", "counts": True, "offset": "shift"} | options
        return me.conditional_logit(formula, frame, **options)

    def probabilities(self, beta):
        return softmax(np.where(self.allowed, self.r @ beta + self.offset, -np.inf), axis=1)

    def poisson(self, names=NAMES):
        """A constant for each set makes Poisson's likelihood that of the choices."""
        frame = self.frame[self.frame.groupby("set").wins.transform("sum") > 0]
        X = frame[names].join(pd.get_dummies(frame["set"], "set", dtype=float))
        return GLM(frame.wins, X, families.Poisson(), offset=frame["shift"]).fit(tol=1e-12)

    def one_by_one(self):
        """A row for each win, and the row that it came from."""
        rows, labels = (
            np.repeat(own, self.counts[self.counts > 0]) for own in self.counts.nonzero()
        )
        counts = np.eye(self.counts.shape[1], dtype=int)[labels]
        return Contests(self.r[rows], self.allowed[rows], counts, self.offset[rows]), rows


def primal(data, l2, l1, centre, high):
    """The expected counts of greatest entropy, less the price of missing the moments."""
    totals = data.counts.sum(axis=1)
    # A set with no win would hold its masses at the tip of their cones, where the solver is rough.
    live = data.allowed & (totals > 0)[:, None]
    sets = np.nonzero(live)[0]
    r = data.r[live]
    masses = cp.Variable(len(r))
    noise = cp.Variable(3)
    slack = cp.multiply(l1, cp.Variable(3, bounds=[-1, 1]))
    force = cp.Variable(3, nonneg=True)
    price = cp.sum_squares(noise) / 4 + (np.sqrt(l2) * centre) @ noise + high @ force
    misses = cp.multiply(np.sqrt(l2), noise) + slack + force
    moments = r.T @ masses + misses == data.counts[live] @ r
    entropy = cp.sum(cp.entr(masses)) + data.offset[live] @ masses
    by_set = np.eye(len(totals))[sets].T[totals > 0] @ masses == totals[totals > 0]
    problem = cp.Problem(cp.Maximize(entropy - price), [moments, by_set])
    # Full steps stall at the edge of an exponential cone.
    problem.solve(cp.CLARABEL, max_step_fraction=0.8)
    expected = np.zeros(live.shape)
    expected[live] = masses.value
    return expected[data.allowed]


@given(
    seed=st.integers(0, 10_000),
    labels=st.integers(2, 5),
    trials=st.sampled_from([1, 6]),
    barred=st.sampled_from([0, 0.4]),
    l1=st.sampled_from([0, 3]),
    standardize=st.booleans(),
    solver=st.sampled_from(SOLVERS),
)
def test_both_models_solve_the_primal(seed, labels, trials, barred, l1, standardize, solver):
    data = Contests.draw(seed, 25, labels, trials, barred)
    rng = np.random.default_rng(seed)
    l2 = rng.uniform(0.1, 3, 3)
    centre = rng.normal(size=3)
    high = rng.choice([0.0, 0.3, 9.0], 3)
    options = {"l2": l2, "l1": l1, "prior_mean": centre, "bounds": [(None, end) for end in high]}
    options |= {"standardize": standardize, "solver": solver}
    totals = data.counts.sum(axis=1, keepdims=True)
    scale = np.ones(3)
    if standardize:
        weights = (totals * (data.allowed.sum(axis=1, keepdims=True) > 1) * data.allowed).ravel()
        scale = np.cov(data.r.reshape(-1, 3).T, fweights=weights, ddof=0).diagonal() ** 0.5
    won = totals[:, 0] > 0
    used = Contests(data.r[won], data.allowed[won], data.counts[won], data.offset[won])
    expected = primal(used, l2 * scale**2, l1 * scale, centre, high)

    own = data.own(storage=sparse.csr_array if seed % 2 else np.asarray, **options)
    p = own.predict_proba(data.X, data.offset)
    assert_allclose((p * totals)[won][used.allowed], expected, atol=2e-3)
    assert not p[~data.allowed].any()
    choice = data.choice(**options)
    assert_allclose(choice.predict_proba(data.frame), p[data.allowed], atol=1e-6)
    assert (own.beta_ <= high).all()
    assert_array_equal(choice.coef_ == 0, own.beta_ == 0)


def has_ray(data, high):
    """Whether some direction within the bounds keeps every winner on top, and not all level."""
    rows, labels = data.counts.nonzero()
    gaps = (data.r[rows, labels, None] - data.r[rows])[data.allowed[rows]]
    found = linprog(-gaps.sum(axis=0), -gaps, np.zeros(len(gaps)), bounds=(-1, high))
    return found.fun < -1e-7


@given(st.integers(0, 10_000), st.integers(2, 4), st.integers(1, 3), st.booleans())
def test_existence_is_that_of_a_linear_programme(seed, labels, trials, is_bounded):
    data = Contests.draw(seed, 5, labels, trials)
    data.r = data.r.round()
    for fit in data.own, data.choice:
        with warnings.catch_warnings(action="ignore", category=me.SeparationWarning):
            model = fit(bounds=(None, 0 if is_bounded else None))
        assert (model.separation_ is not None) == has_ray(data, 0 if is_bounded else 1)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("labels", [2, 4])
def test_summaries_match_a_poisson_regression(labels, solver):
    data = Contests.draw(labels=labels)
    theirs = data.poisson()
    drops = [data.poisson([n for n in NAMES if n != name]).deviance for name in NAMES]
    for model in data.own(solver=solver), data.choice(solver=solver):
        summary = model.summary()
        assert_allclose(summary.table[["coef", "se"]].T, [theirs.params[:3], theirs.bse[:3]], 1e-6)
        assert summary.deviance == pytest.approx(theirs.deviance)
        assert model.loglik_ == pytest.approx(
            xlogy(data.counts, data.probabilities(model.beta_)).sum()
        )
        assert summary.lr_test.statistic == pytest.approx(
            data.poisson([]).deviance - theirs.deviance
        )
        assert_allclose(summary.anova().statistic, np.subtract(drops, theirs.deviance), 1e-5)
        wald = theirs.wald_test(np.eye(2, len(theirs.params)), scalar=True)
        assert summary.test("a", "b").statistic == pytest.approx(wald.statistic, 1e-5)
        assert "with no winner carry no information" in str(summary)
    test = me.compare(data.choice("wins ~ a + b"), data.choice())
    assert test.statistic == pytest.approx(drops[2] - theirs.deviance)


def test_predictions_carry_the_errors_of_the_coefficients():
    data = Contests.draw()
    theirs = data.poisson()
    p = data.probabilities(theirs.params[:3].to_numpy())
    slopes = p[..., None] * (data.r - (p[..., None] * data.r).sum(axis=1, keepdims=True))
    se = np.sqrt((slopes @ theirs.cov_params().to_numpy()[:3, :3] * slopes).sum(axis=2))
    own = data.own().summary()
    found = own.predict(data.X, offset=data.offset)
    assert_allclose(found[["probability", "se"]].T, [p.ravel(), se.ravel()], atol=1e-7)
    assert not found[~data.allowed.ravel()].to_numpy().any()
    assert_allclose(data.choice().summary().predict(data.frame), found[data.allowed.ravel()], 1e-6)
    estimated = own.estimate(lambda m: m.predict_proba(data.X, data.offset)[0])
    assert_allclose(estimated["se"], se[0], 1e-5)


@pytest.mark.parametrize("labels", [2, 4])
@pytest.mark.parametrize("cov", ["fisher", "HC0", "HC1", "cluster"])
def test_counts_are_repeated_choices(cov, labels):
    data = Contests.draw(labels=labels)
    single, rows = data.one_by_one()
    is_clustered = cov == "cluster"
    plain = single.model().fit(single.X, single.counts.argmax(axis=1), offset=single.offset)
    expected = plain.summary(cov, groups=rows // 2 if is_clustered else None)
    own = data.own().summary(cov, groups=data.X // 2 if is_clustered else None)
    frame = data.frame.assign(pair=data.frame["set"] // 2)
    choice = me.conditional_logit(FORMULA, frame, group="set", counts=True, offset="shift")
    for summary in own, choice.summary(cov, groups="pair" if is_clustered else None):
        assert_allclose(summary.table[["coef", "se"]], expected.table[["coef", "se"]], 1e-6)
        assert summary.bic == pytest.approx(expected.bic)
    unrolled = single.choice(counts=False).score(single.frame, "wins")
    assert choice.score(frame, "wins") == pytest.approx(unrolled)


def test_shares_get_a_sandwich_over_their_sets():
    data = Contests.draw()
    data.counts = data.counts / np.maximum(data.counts.sum(axis=1, keepdims=True), 1)
    for model in data.own(), data.choice():
        p = data.probabilities(model.beta_)
        centred = data.r - (p[..., None] * data.r).sum(axis=1, keepdims=True)
        masses = p * data.counts.sum(axis=1, keepdims=True)
        bread = np.linalg.inv(np.einsum("gk,gki,gkj->ij", masses, centred, centred))
        scores = np.einsum("gk,gki->gi", data.counts, centred) @ bread
        assert_allclose(model.summary().table["se"], np.linalg.norm(scores, axis=0), 1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_declared_targets_respect_what_is_allowed(solver):
    data = Contests.draw()
    y = np.where(data.allowed, data.offset, -np.inf).argmax(axis=1)
    fitted = data.model().fit(data.X, y)
    assert_allclose(fitted.report_.target, data.r[data.X, y].mean(axis=0))
    declared = data.model(solver=solver).fit_moments(data.X, fitted.report_.target)
    assert_allclose(declared.predict_proba(data.X), fitted.predict_proba(data.X), atol=1e-6)
    most = np.where(data.allowed, data.r[..., 0], -np.inf).max(axis=1).mean()
    with pytest.raises(me.InfeasibleError):
        data.model(solver=solver).fit_moments(data.X, [most + 0.01, 0, 0])


@pytest.mark.parametrize("width", [1, 1200])
def test_a_candidate_that_never_wins_is_a_separation_unless_a_bound_holds_it(width):
    X = np.arange(2 * width) % width

    def features(X, label):
        return sparse.eye_array(width, format="csr")[X] * (label == "never")

    def fit(**options):
        model = me.ConditionalMaxEnt(features, classes=["a", "b", "never"], **options)
        return model.fit_counts(X, pd.DataFrame({"b": X * 0 + 2, "a": 1}))

    with pytest.warns(me.SeparationWarning, match="r0"):
        assert (fit().beta_ < 0).all()
    with pytest.raises(me.SeparationError):
        fit(l2=0)
    assert not fit(bounds=(0, None)).beta_.any()


def test_an_array_of_counts_follows_the_classes_as_listed():
    data = Contests.draw()
    model = data.model(classes=[3, 2, 1, 0])
    expected = data.own().beta_
    offset = pd.DataFrame(data.offset)
    assert_allclose(model.fit_counts(data.X, data.counts[:, ::-1], offset=offset).beta_, expected)
    assert_array_equal(model.classes_, range(4))
    with pytest.raises(ValueError, match="offset has no labels"):
        model.predict(data.X, data.offset)


def test_categories_out_of_order_leave_a_bare_offset_ambiguous():
    y = pd.Categorical(np.arange(40) % 2, [1, 0])
    with pytest.raises(ValueError, match="offset has no labels"):
        Contests.draw(labels=2, barred=0).model(classes=None).fit(
            np.arange(40), y, offset=np.ones(40)
        )


def test_counts_may_be_a_pivot_with_gaps_and_without_the_labels_that_never_win():
    data = Contests.draw()
    pivot = data.frame.assign(label=data.allowed.nonzero()[1])
    pivot = pivot.pivot(index="set", columns="label", values="wins")
    for kept in [3, 1, 0, 2], [2]:
        expected = data.model().fit_counts(data.X, data.counts * np.isin(range(4), kept))
        assert_allclose(data.model().fit_counts(data.X, pivot[kept]).beta_, expected.beta_)


@pytest.mark.parametrize("l1", [0, 0.3])
def test_a_wide_tagger_takes_few_more_steps_with_allowed_labels(l1):
    rng = np.random.default_rng(0)
    words = rng.zipf(1.3, (4000, 3)) % 700
    contexts = sum(sparse.eye_array(700, format="csr")[own] for own in words.T)
    allowed = (rng.random((4000, 8)) < 0.6) | (np.arange(8) < 2)
    barred = np.where(allowed, 0, -100.0)
    y = (contexts @ rng.normal(size=(700, 8)) + rng.gumbel(size=(4000, 8)) + barred).argmax(axis=1)
    model = me.ConditionalMaxEnt(lambda X, j: sparse.kron(np.eye(8)[[j]], X), l2=0.5, l1=l1)
    expected = clone(model).fit(contexts, y, offset=barred)
    model.set_params(allowed=lambda X, j: allowed[:, j]).fit(contexts, y)
    assert_allclose(model.beta_, expected.beta_, atol=1e-4)
    assert model.n_iter_ < 2 * expected.n_iter_


def test_the_judges_refuse_a_model_with_allowed_labels():
    data = Contests.draw()
    with pytest.raises(ValueError, match="cannot judge a model with allowed="):
        me.testing.assert_equation_4(data.own(), data.X, data.counts.argmax(axis=1))


def test_a_fold_that_lacks_a_label_keeps_its_column():
    data = Contests.draw(barred=0)
    y = np.append(3, data.X[1:] % 3)
    model = clone(data.model(classes=[0, 1, 2, 3]))
    scores = cross_val_score(
        model, data.X, y, cv=[(data.X[1:], data.X[:4])], scoring="neg_log_loss", error_score="raise"
    )
    p = model.fit(data.X[1:], y[1:]).predict_proba(data.X[:4])
    assert_allclose(scores, np.log(p[np.arange(4), y[:4]]).mean())


def test_many_winners_in_large_sets_take_linear_memory():
    data = Contests.draw(rows=60, labels=3000, trials=50_000, barred=0)
    fits = []
    assert peak_memory(lambda: fits.append(data.choice())) < 500 * data.counts.size
    assert_allclose(fits[0].coef_, [0.8, -0.5, 0.2], atol=0.01)


def test_an_offset_is_a_term_with_a_fixed_coefficient():
    data = Contests.draw()
    expected = data.choice().coef_ - [300, 0, 0]
    data.offset += 300 * data.r[..., 0] + 1e6
    assert_allclose([data.own().beta_, data.choice().coef_], [expected] * 2, atol=1e-6)


def test_a_missing_count_or_offset_drops_its_whole_group():
    frame = Contests.draw(barred=0).frame
    holed = frame.assign(wins=frame.wins.mask(frame.index == 1))
    holed.loc[9, "shift"] = np.nan
    options = {"group": "set", "counts": True, "offset": "shift"}
    expected = me.conditional_logit(FORMULA, frame[~frame["set"].isin([0, 2])], **options)
    found = me.conditional_logit(FORMULA, holed, missing="drop", **options)
    assert_allclose(found.coef_, expected.coef_)


def changed(values, place, value):
    values = values.astype(type(value))
    values[place] = value
    return values


DATA = Contests.draw()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"allowed": changed(DATA.allowed, 5, False)}, "allowed leaves no candidate for row 5"),
        ({"counts": DATA.counts + 1}, r"won in row \d+, but allowed\(X, \d\) is False"),
        ({"counts": changed(DATA.counts, (3, 0), -1)}, "counts is negative in row 3"),
        ({"counts": DATA.counts * 0}, "counts is zero everywhere"),
        ({"counts": DATA.counts[:, :3]}, "classes must list the 3 columns of counts"),
        ({"counts": pd.DataFrame({0: DATA.X, 7: 1})}, "counts has the label 7, but classes"),
        ({"offset": DATA.offset.T}, r"offset must have shape \(40, 4\)"),
        ({"offset": changed(DATA.offset, (0, 1), np.nan)}, "offset is NaN at position 0, 1"),
        ({"r": changed(DATA.r, (0, 2, 1), np.nan)}, "feature 'b' of row 0 and label 2 is NaN"),
    ],
)
def test_bad_input_to_own_features_is_named(change, message):
    data = Contests(**vars(DATA) | change)
    with pytest.raises(ValueError, match=message):
        data.model().fit_counts(data.X, data.counts, offset=data.offset)


@pytest.mark.parametrize(
    ("allowed", "message"),
    [
        (DATA.allowed, "allowed must be a function"),
        (lambda X, label: X[:3], r"allowed\(X, 0\) has shape \(3,\)"),
        (lambda X, label: X / 2, "must be True or False, but is 0.5 in row 1"),
        (lambda X, label: label == X % 4, "every row one candidate"),
    ],
)
def test_a_bad_rule_for_candidates_is_named(allowed, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DATA.model().set_params(allowed=allowed).fit(DATA.X, DATA.X % 4)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(wins - 1) ~ a", {}, "counts must not be negative, but group"),
        ("I(wins * 0) ~ a", {}, "no choice to model"),
        ("wins + b ~ a", {}, "must be one column"),
        (FORMULA, {"counts": False}, "pass counts=True"),
        (FORMULA, {"counts": "wins"}, "counts must be True or False"),
        (FORMULA, {"offset": DATA.offset}, "offset must have shape"),
    ],
)
def test_bad_input_to_a_choice_model_is_named(formula, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DATA.choice(formula, **options)


def test_prediction_needs_the_offset_of_the_fit():
    choice = DATA.choice(offset=np.zeros(len(DATA.frame)))
    for model, new in (DATA.own(), DATA.X), (choice, DATA.frame):
        with pytest.raises(ValueError, match="needs offset="):
            model.predict_proba(new)
