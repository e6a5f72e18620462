from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import maxent as me

SHAPE = {"a": 3, "b": 4, "c": 2}
CELLS = pd.DataFrame(np.ndindex(*SHAPE.values()), columns=list(SHAPE))


def fits(margins):
    declared = [me.Marginal(names, table) for names, table in margins.items()]
    raked = me.reweight(CELLS, margins=margins, total=1)
    listed = me.solve(me.Finite(CELLS), declared)
    factored = me.solve(me.Product({name: range(size) for name, size in SHAPE.items()}), declared)
    yield raked.weights, raked.report
    yield listed.probabilities, listed.report
    yield factored.pmf(CELLS), factored.report


@pytest.mark.parametrize(("total", "decimals"), [(50_000, 0), (100, 1), (1, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_margins_that_were_rounded_separately_are_met(seed, total, decimals):
    counts = pd.Series(np.random.default_rng(seed).dirichlet(np.full(len(CELLS), 4)) * total)
    groups = [("a",), *combinations(SHAPE, 2)]
    exact = {names: counts.groupby([CELLS[n] for n in names]).sum() for names in groups}
    for shares, report in fits({names: table.round(decimals) for names, table in exact.items()}):
        assert any("totals that it shares" in note for note in report.notes)
        for names, table in exact.items():
            found = pd.Series(shares * total).groupby([CELLS[n] for n in names]).sum()
            assert found.to_numpy() == pytest.approx(table.to_numpy(), abs=2 * 10.0**-decimals)


def test_a_small_total_may_differ_by_its_last_digit():
    crossed = {(0, 0): 0.2, (0, 1): 0.3, (1, 0): 30, (1, 1): 20, (2, 0): 25, (2, 1): 24.5}
    for shares, _ in fits({"a": {0: 0.4, 1: 50, 2: 49.6}, ("a", "c"): crossed}):
        assert shares[CELLS.a == 0].sum() == pytest.approx(0.004)


def test_margins_that_plainly_disagree_are_a_conflict():
    crossed = {(a, c): 0.1 + 0.1 * (a > 0) for a in range(3) for c in range(2)}
    with pytest.raises(me.InfeasibleError):
        me.reweight(CELLS, margins={"a": {0: 0.3, 1: 0.3, 2: 0.4}, ("a", "c"): crossed})


def test_margins_that_agree_get_no_note():
    counts = pd.Series(np.random.default_rng(0).random(len(CELLS)))
    groups = combinations(SHAPE, 2)
    for _, report in fits({g: counts.groupby([CELLS[n] for n in g]).sum() for g in groups}):
        assert not report.notes


def test_margins_of_nested_variables_are_met():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"county": rng.integers(0, 40, 3000), "sex": rng.integers(0, 2, 3000)})
    rows["state"] = (rows.county // 8).map(dict(enumerate("vwxyz")))
    people = pd.Series(rng.uniform(50, 150, len(rows)))
    states = people.groupby(rows.state).sum().round(-1)
    counties = people.groupby([rows.county, rows.sex]).sum().round()
    margins = {("county", "sex"): counties, "state": states}
    raked = me.reweight(rows, margins=margins, total=1)
    listed = me.solve(me.Finite(rows), [me.Marginal(*margin) for margin in margins.items()])
    assert "shares with state" in raked.report.notes[-1]
    assert listed.marginal("state").to_numpy() == pytest.approx(states.to_numpy() / states.sum())
    assert listed.probabilities == pytest.approx(raked.weights)


def test_cells_that_were_rounded_to_zero_are_named():
    rows = pd.DataFrame({"area": list("rrcc"), "sex": list("mfmf")})
    crossed = {("r", "m"): 0, ("r", "f"): 0, ("c", "m"): 50, ("c", "f"): 50}
    margins = {("area", "sex"): crossed, "area": {"r": 1, "c": 99}}
    with pytest.raises(me.InfeasibleError, match="If the zeros were rounded") as caught:
        me.reweight(rows, margins=margins)
    assert set(caught.value.constraints) == {"area=r, sex=m", "area=r, sex=f"}
    crossed |= {("r", "m"): 0.5, ("r", "f"): 0.5}
    weights = me.reweight(rows, margins=margins).weights
    assert weights[:2].sum() / weights.sum() == pytest.approx(0.01)


def test_many_whole_percentages_may_miss_their_total_by_more():
    rows = pd.DataFrame({"a": np.arange(16) % 8, "b": np.arange(16) // 8})
    eighths = dict.fromkeys(range(8), 12)
    weights = me.reweight(rows, margins={"a": eighths, "b": {0: 50, 1: 51}}).weights
    assert weights[:8].sum() / weights.sum() == pytest.approx(50 / 101)
    with pytest.raises(ValueError, match="disagree by more than"):
        me.reweight(rows, margins={"a": eighths, "b": {0: 50, 1: 52}})
