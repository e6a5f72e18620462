"""Each plot draws the right numbers, and survives the names that users bring."""

import subprocess
import sys

import matplotlib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import maxent as me
from maxent import plots

matplotlib.use("agg")

# Not a valid formula, so drawing it raises unless the dollar signs are escaped.
MONEY = r"_$\nope{$"
REALS = me.Interval(-np.inf, np.inf)


def same(x):
    return x


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({MONEY: rng.normal(size=400), "town": rng.choice(list("abc"), 400)})
    return frame.assign(ill=rng.logistic(size=400) < frame[MONEY])


def drawn(ax):
    ax.figure.draw_without_rendering()
    return ax


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label().startswith(label))
    return found.get_xydata().T


def rows(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_yticklabels()]


def legend(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]


def test_bars_sum_repeats_and_show_the_normalised_prior():
    fitted = me.solve(me.Finite([3, 1, 2, 1]), me.Moment(same, 2), prior=[1, 2, 3, 4])
    ax = plots.distribution(fitted)
    assert_allclose([bar.get_center()[0] for bar in ax.patches], [1, 2, 3])
    assert_allclose([bar.get_height() for bar in ax.patches], fitted.pmf([1, 2, 3]))
    assert_allclose(line(ax, "prior"), [[1, 2, 3], [0.6, 0.3, 0.1]])


def test_many_labels_are_cut_to_the_most_probable():
    labels = [f"{MONEY}{i:02}" for i in range(70)]
    ax = drawn(plots.distribution(me.solve(me.Finite(labels), me.Moment(np.arange(70), 50))))
    assert rows(ax) == labels[30:]
    assert "40 most probable of 70" in ax.get_title()
    assert_allclose(line(ax, "uniform")[0], 1 / 70)


def test_scenarios_are_binned(people):
    fitted = me.solve(me.Finite(people), me.Moment(MONEY, 0.5))
    ax = drawn(plots.distribution(fitted, MONEY))
    for patch, mean in zip(ax.patches, [0.5, people[MONEY].mean()], strict=True):
        heights, edges, _ = patch.get_data()
        assert heights @ (edges[1:] + edges[:-1]) / 2 == pytest.approx(mean, abs=0.01)
    with pytest.raises(ValueError, match=r"Choose one of .*'town'"):
        plots.distribution(fitted)


def test_a_product_shows_the_marginal_of_its_prior():
    support, prior = me.Product({"a": [0, 1], "b": [0, 1]}), {("a", "b"): lambda a, b: 1 + a * b}
    ax = plots.distribution(me.solve(support, me.Moment("a", 0.9), prior=prior), "a")
    assert_allclose([bar.get_height() for bar in ax.patches], [0.1, 0.9])
    assert_allclose(line(ax, "prior")[1], [0.4, 0.6])


def test_a_density_and_its_prior_are_both_in_view():
    ax = plots.distribution(me.solve(REALS, me.Moment(same, 4), prior=stats.norm()))
    x, density = line(ax, "fitted")
    assert_allclose(density, stats.norm(4).pdf(x), rtol=1e-6)
    assert_allclose(line(ax, "prior")[1], stats.norm.pdf(x))
    assert x[0] < -3 < 7 < x[-1]


def test_a_prior_function_is_scaled_and_shows_where_the_fit_is_zero():
    fitted = me.solve(me.Interval(0, 2), me.Moment(lambda x: x > 1, 0), prior=lambda x: 1e6 * x)
    x, prior = line(plots.distribution(fitted), "prior")
    assert_allclose(prior, x / 2, rtol=1e-3)


def test_a_heavy_tail_does_not_squeeze_the_bulk():
    cauchy = me.solve(REALS, me.Moment(lambda x: np.log1p(x * x), np.log(4)))
    assert 5 < plots.distribution(cauchy).get_xlim()[1] < 30


def test_integers_are_bars_or_a_thinned_curve():
    counts = me.Integers(0, np.inf)
    ax = plots.distribution(me.solve(counts, me.Moment(same, 6), prior=stats.poisson(3)))
    x, prior = line(ax, "prior")
    assert_allclose([bar.get_height() for bar in ax.patches], stats.poisson(6).pmf(x), rtol=1e-6)
    assert_allclose(prior, stats.poisson(3).pmf(x))
    x, masses = line(plots.distribution(me.solve(counts, me.Moment(same, 1e9))), "fitted")
    assert len(x) <= 800
    assert_allclose(masses, stats.geom(1 / (1 + 1e9), -1).pmf(x), rtol=1e-5)


def test_a_box_is_contours_or_a_marginal():
    box, prior = me.Box([(-np.inf, np.inf)] * 2), stats.multivariate_normal([0, 0])
    fitted = me.solve(box, me.Moment(same, [1, -2]), prior=prior)
    for contours, centre in zip(plots.distribution(fitted).collections, [[1, -2], 0], strict=True):
        innermost = [path for path in contours.get_paths() if len(path)][-1]
        assert_allclose(innermost.get_extents().get_points().mean(axis=0), centre, atol=0.05)
    heights, edges, _ = plots.distribution(fitted, 1).patches[0].get_data()
    expected = 50_000 * np.diff(stats.norm(-2).cdf(edges))
    assert (np.abs(50_000 * heights * np.diff(edges) - expected) < 4.5 * np.sqrt(expected)).all()
    with pytest.raises(ValueError, match="from 0 to 1"):
        plots.distribution(fitted, 2)


def test_a_separated_term_gets_no_interval(people):
    X = people.drop(columns="ill").assign(rare=people.ill & (people.index < 20))
    with pytest.warns(me.SeparationWarning):
        summary = me.LogisticRegression().fit(X, people.ill).summary(level=0.9)
    ax, table = drawn(plots.coefficients(summary)), summary.table
    assert rows(ax) == [MONEY, "town[T.b]", "town[T.c]", "rare (separated)"]
    intervals = np.array(ax.collections[0].get_segments())
    assert_allclose(intervals[:, :, 0], table[["low", "high"]][1:4])
    assert_allclose(intervals[:, 0, 1], [0, 1, 2])
    assert_allclose(ax.lines[-1].get_xydata(), [[table.coef["rare"], 3]])
    assert "90%" in ax.get_xlabel()


def test_each_class_gets_its_own_coefficients(people):
    model = me.LogisticRegression(reference=MONEY + "b")
    model.fit(people.drop(columns="town"), MONEY + people.town)
    ax, terms = drawn(plots.coefficients(model, ["ill", "Intercept"])), ["ill", "Intercept"]
    assert legend(ax) == [MONEY + "a", MONEY + "c"]
    assert_allclose([line.get_xdata() for line in ax.lines[1::2]], model.reference_form()[terms])
    with pytest.raises(ValueError, match=r"not \['age'\]"):
        plots.coefficients(model, ["ill", "age"])


def test_a_wide_penalised_model_shows_its_largest_terms():
    X = np.random.default_rng(0).normal(size=(100, 60))
    model = me.LogisticRegression(l2=1).fit(X, X[:, 59] > 0)
    ax = plots.coefficients(model)
    assert_allclose(np.sort(np.abs(ax.lines[-1].get_xdata())), np.sort(np.abs(model.coef_[0]))[20:])
    assert not ax.collections[0].get_segments()
    assert "40 largest of 60" in ax.get_title()


def test_the_path_runs_from_zero_through_the_chosen_model(people):
    X, y, weights = people.drop(columns="ill"), people.ill, 1 + people.index % 3
    model = me.LogisticRegressionCV(6, l1_ratio=1).fit(X, y, weights)
    ax = drawn(plots.penalty_path(model, X, y, sample_weight=weights))
    strengths, path = ax.lines[0].get_data()
    assert legend(ax)[0] == MONEY
    assert path[0] == pytest.approx(0, abs=1e-7)
    assert path[strengths == model.strength_] == pytest.approx(model.coef_[0, 0])
    with pytest.raises(ValueError, match="not the data"):
        plots.penalty_path(model, X, y)

    ax = plots.penalty_scores(model)
    bars = np.array(ax.collections[0].get_segments())[:, :, 1]
    assert_allclose(bars.mean(axis=1), model.scores_.mean(axis=0))
    assert_allclose(np.ptp(bars, axis=1) / 2, stats.sem(model.scores_))
    assert line(ax, "chosen")[0, 0] == model.strength_


def test_balance_between_arms(people):
    fitted = me.balance(people, "ill", [MONEY, "town"], tolerance=0.05)
    ax = drawn(plots.balance(fitted))
    assert rows(ax) == list(fitted.table.index)
    for stage in "before", "after":
        assert_allclose(line(ax, stage)[0], fitted.table[f"smd_{stage}"])
    ax = plots.weights(fitted)
    assert ax.patches[0].get_data().values.sum() == (~people.ill).sum()
    assert legend(ax)[0].endswith(f"effective size {fitted.effective_size['control']:.0f}")


def test_distance_from_targets_is_in_standard_deviations(people):
    x, share = people[MONEY], people.ill.mean()
    fitted = me.reweight(
        people.assign(far=1e9 + x, flat=1),
        margins={"ill": {False: 1, True: 1}},
        means={"flat": 1},
        constraints=[me.Moment("far", lower=1e9 + 0.2), me.Moment(MONEY, 0.6, given="ill")],
    )
    ax, ill = plots.balance(fitted), x[people.ill]
    level = (share - 0.5) / np.sqrt(share * (1 - share))
    gaps = [
        -level,
        level,
        0,
        (x.mean() - 0.2) / x.std(ddof=0),
        (ill.mean() - 0.6) / ill.std(ddof=0),
    ]
    assert_allclose(line(ax, "before")[0], gaps, atol=1e-5)
    assert_allclose(line(ax, "after")[0], 0, atol=1e-5)


def test_weights_leave_out_rows_with_no_base_weight(people):
    base = (people.index >= 100) * 1.0
    fitted = me.reweight(people, margins={"town": {"a": 8, "b": 1, "c": 1}}, base_weights=base)
    counts, edges, _ = plots.weights(fitted).patches[0].get_data()
    assert counts.sum() == 300
    assert edges[-1] == pytest.approx(fitted.spread["max"])
    assert_allclose(line(plots.balance(fitted), "after")[0], 0, atol=1e-7)


def test_a_dask_frame_gives_the_same_pictures(people):
    import dask.dataframe as dd

    moments = [me.Moment(MONEY, 0.1), me.Moment(MONEY, 0.6, given="ill")]
    fits = [
        me.reweight(frame, constraints=moments) for frame in (people, dd.from_pandas(people, 2))
    ]
    assert_allclose(*(line(plots.balance(fitted), "before") for fitted in fits))
    assert_allclose(*(plots.weights(fitted).patches[0].get_data().values for fitted in fits))


def test_couplings_are_drawn_by_sign_and_size():
    flips = np.random.default_rng(0).random((2000, 3)) < [0.5, 0.1, 0.7]
    spins = pd.DataFrame(np.cumprod(np.where(flips, -1, 1), axis=1), columns=[MONEY, "b", "c"])
    places = {MONEY: (0, 0), "b": (1, 0), "c": (1, 1)}
    fitted = me.ising(spins, graph=nx.path_graph(spins.columns))
    ax = drawn(plots.graph(fitted, positions=places))
    positive, negative = ax.collections[:2]
    assert_allclose(positive.get_segments(), [[(0, 0), (1, 0)]])
    assert_allclose(negative.get_segments(), [[(1, 0), (1, 1)]])
    assert positive.get_linewidth()[0] > negative.get_linewidth()[0]
    swapped = pd.DataFrame(places, ["x", "y"]).T[["y", "x"]]
    again = plots.graph(fitted, positions=swapped).collections[0]
    assert_allclose(again.get_segments(), positive.get_segments())
    assert "infinite" in plots.graph(me.ising(spins[:4])).get_title()
    with pytest.raises(ValueError, match="no value for 'c'"):
        plots.graph(fitted, positions={MONEY: (0, 0), "b": (1, 0)})


def test_unlinked_variables_stay_apart_and_in_view():
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(99, 5)), columns=list("abcde"))
    ax = drawn(plots.graph(me.loglinear(frame, [["a", "b"], ["b", "c"], ["d"], ["e"]])))
    places = np.array([text.get_position() for text in ax.texts])
    assert all(ax.viewLim.contains(*place) for place in places)
    assert np.sort(np.linalg.norm(places[:, None] - places, axis=2))[:, 1].min() > 0.5


def test_given_axes_are_used_and_wrong_arguments_are_named():
    die, ax = me.solve(me.Finite(range(6))), pyplot.subplots()[1]
    assert plots.distribution(die, ax=ax) is ax
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        plots.distribution(die, ax=[ax])
    required = {"penalty_path": 3, "calibration": 3, "effect": 2, "response": 2}
    for name in plots.__all__:
        with pytest.raises(TypeError, match=f"plots.{name} takes .* not str"):
            getattr(plots, name)(*["text"] * required.get(name, 1))
    assert len(pyplot.get_fignums()) == 1


def test_a_missing_matplotlib_says_how_to_install_it():
    code = """if True:
        import sys
        sys.modules["matplotlib"] = None
        import maxent
        maxent.plots.distribution(maxent.solve(maxent.Finite(range(6))))
    """
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stderr.endswith("needs matplotlib: pip install matplotlib\n")


@pytest.mark.parametrize("grid", [np.linspace, np.geomspace])
def test_a_free_total_is_drawn_in_the_units_of_its_prior(grid):
    x = grid(1, 1000, 100)
    fitted = me.solve(me.Finite(x), me.Moment(np.log, 900, sigma=1), prior=2.0, normalize=False)
    for shown in fitted, fitted.summary():
        ax = drawn(plots.distribution(shown))
        assert_allclose(line(ax, "fitted"), [x, fitted.masses])
        assert_allclose(line(ax, "uniform prior")[1], 2)
        assert ax.get_ylabel() == "mass"
        assert ax.get_xscale() == ("log" if grid is np.geomspace else "linear")
