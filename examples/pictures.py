"""Draw the pictures in the README and the manual, into the current folder. It needs matplotlib."""

import re
from pathlib import Path
from types import SimpleNamespace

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


def run_recipe(page, title):
    """The variables of a recipe in the manual, so that its picture shows the same fit."""
    text = (Path(__file__).parent.parent / "docs" / page).read_text("utf-8")
    code = re.search(f"## {title}.*?```python(.*?)```", text, re.DOTALL)[1]
    variables = {}
    exec(code, variables)
    return SimpleNamespace(**variables)


options = run_recipe("recipes-finance.md", "A density from option prices")
figure, ax = pyplot.subplots(figsize=(8, 2.8), layout="constrained")
prices = np.linspace(20, 170, 301)
flat = stats.lognorm(0.2, scale=options.forward * np.exp(-(0.2**2) / 2))
ax.plot(prices, options.density.pdf(prices), label="from the quotes")
ax.plot(prices, flat.pdf(prices), "--", color="grey", label="log-normal, 20% volatility")
ax.plot(options.strikes, options.density.pdf(options.strikes), "C0o", label="strikes")
ax.set(xlabel="price at expiry", ylabel="density")
ax.legend(frameon=False)
save(figure, "options.png")

decay = run_recipe("recipes-science.md", "A spectrum from a decay")
figure, ax = pyplot.subplots(figsize=(8, 2.8), layout="constrained")
ax.plot(decay.lifetimes, decay.spectrum.masses, label="recovered")
ax.plot(decay.lifetimes, decay.truth, "--", color="grey", label="true")
ax.set(xscale="log", xlabel="lifetime", ylabel="amplitude")
ax.legend(frameon=False)
save(figure, "spectrum.png")

species = run_recipe("recipes-science.md", "A species' range")
figure, axes = pyplot.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
maps = {"Today, with the records": species.today, "Three degrees warmer": species.warmer}
for ax, (title, suitability) in zip(axes, maps.items(), strict=True):
    grid = suitability.reshape(50, 50)
    image = ax.imshow(grid, origin="lower", extent=(0, 1, 0, 1), cmap="YlGn", vmin=0, vmax=1)
    ax.set(title=title, xlabel="east", ylabel="north", xticks=[], yticks=[])
axes[0].plot(species.east[species.seen], species.north[species.seen], "k.", markersize=3)
figure.colorbar(image, ax=axes, label="suitability (cloglog)")
save(figure, "species.png")
