"""Declare constraints, fit a classifier, and check Equation (4)."""

from sklearn.datasets import load_breast_cancer

import maxent as me
from maxent.testing import assert_equation_4, assert_maximum_likelihood, equation_4

print("A die with mean 4.5 that shows an even face at most half the time\n")
die = me.solve(
    me.Finite(range(1, 7)),
    [
        me.Moment(lambda x: x, 4.5, name="mean"),
        me.Moment(lambda x: x % 2 == 0, upper=0.5, name="even"),
    ],
)
print(die.report)
print("probabilities:", die.probabilities.round(5))
print(f"entropy: {die.entropy(base=2):.4f} bits")

# Wisconsin Diagnostic Breast Cancer (Wolberg, Street and Mangasarian), which scikit-learn ships.
print("\nLogistic regression on ten measurements of 569 tumours, in their raw units\n")
measurements, y = load_breast_cancer(return_X_y=True, as_frame=True)
X = measurements.filter(regex="^mean")
model = me.LogisticRegression().fit(X, y)
print(model.report_)
print(f"log-likelihood: {model.loglik_:.4f}; accuracy: {model.score(X, y):.1%}")

assert_equation_4(model, X, y)
residual = equation_4(model, X, y)["residual"].abs().max()
gap = assert_maximum_likelihood(model, X, y)
print(f"\nlargest Equation (4) residual: {residual:.1e} standard deviations")
print(f"largest gap to an independent maximum-likelihood fit: {gap:.1e} in probability")
