"""A short run of the benchmark's studies of coverage."""

import pytest
from scipy import stats

from tests.benchmarks.coverage import coverage, density, ensemble, spins


@pytest.mark.parametrize(("study", "simulations"), [(density, 60), (ensemble, 150), (spins, 150)])
def test_intervals_cover_at_their_rate(study, simulations):
    least, most = stats.binom(simulations, 0.95).interval(0.99)
    for name, share in coverage(study, simulations).items():
        assert least <= round(share * simulations) <= most, name
