"""Check any classifier against Equation (4) and against maximum likelihood.

Nothing here uses the library's solver, so it can judge that solver as well as others.
"""

from maxent.testing.assertions import assert_equation_4, assert_maximum_likelihood, equation_4
from maxent.testing.strategies import classification_problems

__all__ = [
    "assert_equation_4",
    "assert_maximum_likelihood",
    "classification_problems",
    "equation_4",
]
