"""Check any classifier for maximum likelihood, and any distribution for maximum entropy.

Nothing here uses the library's solver, so it can judge that solver as well as others.
"""

from maxent.testing.assertions import assert_equation_4, assert_maximum_likelihood, equation_4
from maxent.testing.entropy import assert_maximum_entropy
from maxent.testing.strategies import classification_problems, moment_problems

__all__ = [
    "assert_equation_4",
    "assert_maximum_entropy",
    "assert_maximum_likelihood",
    "classification_problems",
    "equation_4",
    "moment_problems",
]
