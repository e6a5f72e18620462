"""The examples print the right numbers: those of a closed form, a peer, or the simulated truth."""

import re
import runpy
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

EXAMPLES = Path(__file__).parent.parent / "examples"
NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]\d+)?")


def numbers(printed, label):
    """The numbers after a label, to the end of the first line that starts with it."""
    line = next(line for line in printed.splitlines() if line.startswith(label))
    return [float(number) for number in NUMBER.findall(line.removeprefix(label))]


def check_ising(names, printed):
    mean, deviation = numbers(printed, "Couplings of 0.4")
    assert mean == pytest.approx(0.4, abs=0.005)
    assert deviation < 0.015


def check_loglinear(names, printed):
    table = names["table"]
    for label, formula in [
        ("[['drink'], ['health']]", "drink + health"),
        ("[['age', 'drink'], ['age', 'health']]", "age * (drink + health)"),
    ]:
        variables = [name for name in ["age", "drink", "health"] if name in formula]
        counts = table.groupby(variables, as_index=False)["count"].sum()
        theirs = sm.GLM.from_formula(f"count ~ {formula}", counts, family=sm.families.Poisson())
        theirs = theirs.fit()
        g2, df, p = numbers(printed, label)
        assert_allclose([g2, df], [theirs.deviance, theirs.df_resid], atol=0.005)
        assert p == pytest.approx(stats.chi2.sf(theirs.deviance, df), rel=0.05)


def check_many_variables(names, printed):
    steps = np.array([[6 / 7, 1 / 7], [1 / 3, 2 / 3]])
    bits = stats.entropy([0.7, 0.3], base=2) + 364 * stats.entropy(steps.T, base=2) @ [0.7, 0.3]
    assert numbers(printed, "Entropy") == [round(bits, 1)]
    assert numbers(printed, "Wet three") == [round((steps @ steps @ steps)[1, 1], 3)]
    # A year's total has a standard deviation of 16.
    assert np.mean(numbers(printed, "Wet days")) == pytest.approx(0.3 * 365, abs=25)


def check_market_views(names, printed):
    scenarios, p = names["scenarios"], names["after"].probabilities
    crash = names["crash"](scenarios)
    assert_allclose([p @ scenarios.stocks, p @ crash], [0.045, 0.1])
    assert_allclose(p[crash] @ scenarios[crash][["bonds", "gold"]], [0, 0.01], atol=1e-9)
    returns = names["portfolio"](scenarios)
    expected = [returns.mean(), p @ returns]
    assert_allclose(numbers(printed, "expected return"), expected, atol=5e-5)
    cutoffs = [np.quantile(returns, 0.05, method="inverted_cdf", weights=w) for w in (None, p)]
    assert_allclose(numbers(printed, "5% quantile"), cutoffs, atol=1e-4)


def check_named_laws(names, printed):
    for name, (_, _, known) in names["LAWS"].items():
        entropy, gap = numbers(printed, name)[:2]
        assert entropy == pytest.approx(known.entropy(), abs=5e-5)
        assert gap < 1e-8
    _, *first, _, intercept, x0, x1 = numbers(printed, "300,000 rows")
    assert_allclose([first, [intercept, x0, x1]], [[0, 0.5, -0.5]] * 2, atol=0.02)


def check_pictures(names, printed):
    for shown in (EXAMPLES.parent / "docs/pictures").glob("*.png"):
        picture = pyplot.imread(shown.name)
        assert picture.shape == pyplot.imread(shown).shape
        is_coloured = np.ptp(picture[..., :3], axis=2) > 0.2
        assert all(half.any() for half in np.hsplit(is_coloured, 2))


def check_quickstart(names, printed):
    p = np.array(numbers(printed, "probabilities"))
    assert_allclose([p.sum(), p @ np.arange(1, 7), p[1::2].sum()], [1, 4.5, 0.5], atol=1e-3)
    assert numbers(printed, "entropy") == pytest.approx([stats.entropy(p, base=2)], abs=1e-3)
    theirs = sm.Logit(names["y"], sm.add_constant(names["X"])).fit(disp=0)
    assert numbers(printed, "log-likelihood")[0] == pytest.approx(theirs.llf, abs=1e-4)
    assert numbers(printed, "largest gap")[0] < 1e-7


def check_random_graphs(names, printed):
    graph, ensemble = names["graph"], names["ensemble"]
    p = np.array([[u != v and ensemble.edge_probability(u, v) for v in graph] for u in graph])
    edges = nx.to_numpy_array(graph, weight=None)
    assert_allclose(p.sum(axis=0), edges.sum(axis=0), rtol=1e-6)
    seen, mean, deviation = numbers(printed, "")
    assert seen == np.trace(edges @ edges @ edges) / 6
    assert mean == pytest.approx(np.trace(p @ p @ p) / 6, abs=0.4 * deviation)


def check_survey_raking(names, printed):
    (truth,) = numbers(printed, "true support")
    raw, raw_error = numbers(printed, "unweighted")[:2]
    raked, error = numbers(printed, "weighted")[:2]
    assert abs(raked - truth) < 2 * error < 0.03
    assert abs(raw - truth) > 4 * raw_error
    assert "The cause is the bounds" in printed


def check_treatment_effect(names, printed):
    assert numbers(printed, "raw difference")[0] < 0
    for label in "for the trained", "for everyone":
        effect, error = numbers(printed, label)[:2]
        assert abs(effect - 1800) < 2 * error < 300


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_gives_the_right_numbers(example, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(example), run_name="__main__")
    globals()[f"check_{example.stem}"](names, capsys.readouterr().out)
