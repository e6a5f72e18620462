"""A target that is off by the rounding of a sum is met or refused, and never left to the steps."""

from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose

import maxent as me

LEVELS = np.arange(4.0)
FIRST = 37.1 * (LEVELS + 1.7)
SECOND = 0.011 * (LEVELS + 0.3)
SHARES = np.array([0.1, 0.1, 0.2, 0.6])
ERRORS = np.outer([-1, 1], np.logspace(-15, -11, 13)).ravel()


def repeated(error):
    return [me.Moment(FIRST, SHARES @ FIRST * (1 + error)), me.Moment(SECOND, SHARES @ SECOND)]


def repeated_as_a_bound(error):
    bound = me.Moment(FIRST, lower=SHARES @ FIRST * (1 + error))
    return [bound, me.Moment(SECOND, SHARES @ SECOND)]


def bound_at_the_end(error):
    return [me.Moment(FIRST, lower=FIRST[-1] * (1 + error))]


def constant_in_its_event(error):
    given = me.Moment(FIRST, FIRST[-1] * (1 + error), given=LEVELS == 3)
    return [given, me.Moment(SECOND, SHARES @ SECOND)]


@pytest.mark.parametrize(
    "constraints", [repeated, repeated_as_a_bound, bound_at_the_end, constant_in_its_event]
)
def test_the_answer_is_that_of_the_exact_target(constraints):
    exact = me.solve(me.Finite(LEVELS), constraints(0)).probabilities
    for error in ERRORS:
        with suppress(*[me.InfeasibleError] if abs(error) > 5e-14 else []):
            found = me.solve(me.Finite(LEVELS), constraints(error))
            assert_allclose(found.probabilities, exact, atol=1e-7)
