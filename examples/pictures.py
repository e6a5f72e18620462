"""Draw the pictures in the README and the manual, into the current folder. It needs matplotlib."""

import numpy as np
from matplotlib import pyplot
from scipy import stats
from sklearn.datasets import load_breast_cancer

import maxent as me

# Wisconsin Diagnostic Breast Cancer (Wolberg, Street and Mangasarian), which scikit-learn ships.
measurements, is_benign = load_breast_cancer(return_X_y=True, as_frame=True)
names = ["radius", "texture", "smoothness", "concavity", "symmetry"]
X = measurements[[f"mean {name}" for name in names]].set_axis(names, axis=1)
X, y = (X - X.mean()) / X.std(), is_benign.map({0: "malignant", 1: "benign"})


def save(figure, name):
    figure.savefig(name, dpi=80)
    pyplot.close(figure)
    print("wrote", name)


figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
views = [me.Moment(lambda x: x, 0.5), me.Moment(np.abs, 1.1), me.Moment(lambda x: x < -2, 0.05)]
me.plots.distribution(me.solve(me.Interval(-5, 5), views, prior=stats.norm()), ax=left)
left.set_title("A normal prior, moved to meet three targets", fontsize="medium")
me.plots.coefficients(me.LogisticRegression().fit(X, y), ax=right)
save(figure, "overview.png")

figure, axes = pyplot.subplots(2, 2, figsize=(10, 6), layout="constrained")
me.plots.penalty_path(me.LogisticRegressionCV(l1_ratio=1).fit(X, y), X, y, ax=axes[0, 0])
me.plots.graph(me.ising(X > 0), ax=axes[0, 1])
balanced = me.balance(X, X.symmetry > 0, names[:4])
me.plots.balance(balanced, ax=axes[1, 0])
me.plots.weights(balanced, ax=axes[1, 1])
for ax, name in zip(axes.flat, ["penalty_path", "graph", "balance", "weights"], strict=True):
    ax.set_title(name)
save(figure, "gallery.png")
