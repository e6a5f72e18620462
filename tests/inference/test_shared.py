"""The covariance, the sampling design and the delta method, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from maxent.core.block import Block
from maxent.core.covariance import covariance, unit_directions
from maxent.core.cumulants import Bernoulli
from maxent.core.features import PerRow
from maxent.core.standardise import standardise
from maxent.inference.analysis import Analysis
from maxent.inference.design import SamplingDesign
from maxent.inference.summary import Summary, coefficient_columns
from maxent.linalg import InMemory, wrap

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
BETA = np.array([0.5, -1.0, 0.25])


def dual_of(columns):
    block = Block(PerRow(wrap(columns)), np.full(60, 1 / 60), np.arange(60) % 2)
    return standardise(InMemory(block), Bernoulli())


class Bare(Analysis):
    """Its model is β itself."""

    def __init__(self, beta, covariance):
        self.beta = beta
        self.covariance = covariance

    def at(self, beta):
        return beta


def summary_of(beta, covariance):
    analysis = Bare(beta, covariance)
    table = pd.DataFrame(coefficient_columns(analysis, 0.95), list("abcd")[: len(beta)])
    return Summary("A title", table, [], 0.95, analysis)


@pytest.fixture(scope="module")
def plain():
    return summary_of(BETA, covariance(dual_of(X), BETA, np.ones(3, bool)).per(60))


@pytest.mark.parametrize("is_repeated", [False, True])
def test_the_sandwich_is_its_formula_on_the_free_coordinates(is_repeated):
    dual = dual_of(X[:, [0, 1, 0]] if is_repeated else X)
    ridge = np.cov(X.T) * (1e-8 if is_repeated else 1)
    free = np.array([True, False, True])
    bread = np.zeros((3, 3))
    bread[np.ix_(free, free)] = np.linalg.inv((dual.hessian(BETA) + ridge)[np.ix_(free, free)])
    found = covariance(dual, BETA, free, ridge).around(ridge)
    assert_allclose(found.matrix(), bread @ ridge @ bread, rtol=1e-6)


@pytest.mark.parametrize("is_told", [False, True])
def test_an_aliased_term_blanks_only_what_depends_on_it(plain, is_told):
    beta = np.append(BETA, 0)
    dual = dual_of(np.column_stack([X, X[:, 0] + X[:, 1]]))
    aliased = np.arange(4) == 3 if is_told else None
    summary = summary_of(beta, covariance(dual, beta, np.ones(4, bool), None, aliased).per(60))
    assert_allclose(summary.table["se"], [*plain.table["se"], np.nan])
    found = summary.estimate(lambda b: [b @ [1, 1, 0, 2], b @ [1, 1, 0, 1]])
    assert_allclose(found["se"], [plain.estimate(lambda b: b[0] + b[1])["se"][0], np.nan])
    assert_allclose(summary.test("c", "d"), plain.test("c"))


def test_an_unknown_direction_blanks_only_what_moves_along_it(plain):
    known = plain._analysis.covariance.without(unit_directions(np.arange(3) == 1))
    found = summary_of(BETA, known).estimate(lambda b: {"ac": b[0] * b[2], "ab": b[0] * b[1]})
    assert found["se"].isna().to_dict() == {"ac": False, "ab": True}
    with pytest.raises(ValueError, match="no valid test"):
        summary_of(BETA, known).test("b")


def test_the_delta_method_and_the_wald_test_match_their_formulas(plain):
    matrix = plain.covariance.to_numpy()
    slopes = np.array([1 / BETA[1], -BETA[0] / BETA[1] ** 2, 0])
    assert_allclose(plain.estimate(lambda b: b[0] / b[1])["se"], (slopes @ matrix @ slopes) ** 0.5)
    test = plain.test("a", lambda b: [b[1], b[0] - b[1]])
    assert test.df == 2
    assert_allclose(test.statistic, BETA[:2] @ np.linalg.solve(matrix[:2, :2], BETA[:2]))


def test_a_function_with_no_slope_gets_no_error(plain):
    found = plain.estimate(lambda b: [np.round(50 * b).sum(), abs(b[0] - 0.5), np.inf, 3.0])
    assert_allclose(found["se"], [np.nan, np.nan, np.nan, 0])
    assert "delta method" in found["note"][0]


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("strata", [1, 3])
def test_the_design_spread_is_the_sum_over_strata(is_sparse, strata):
    frame = pd.DataFrame(X + 1).assign(cluster=np.arange(60) % 7, stratum=np.arange(60) % strata)
    totals = frame.groupby(["stratum", "cluster"]).sum()
    expected = sum(len(own) * own.cov().to_numpy() for _, own in totals.groupby("stratum"))
    design = SamplingDesign.of(60, frame["cluster"].to_numpy(), frame["stratum"].to_numpy())
    found = design.totals(sparse.csr_array(X + 1) if is_sparse else X + 1)
    assert_allclose(design.spread(found), expected)
