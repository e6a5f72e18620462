"""A fitted distribution beside its prior."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.distributions.continuous.density import Integrated
from maxent.distributions.continuous.multivariate import BoxDistribution
from maxent.distributions.continuous.univariate import IntegerDistribution, Univariate
from maxent.distributions.factored.distribution import FactoredDistribution
from maxent.distributions.listed import FiniteDistribution
from maxent.distributions.masses import Masses
from maxent.distributions.priors import log_density, quantile_function
from maxent.distributions.uncertainty.summary import DistributionAnalysis
from maxent.errors import listing
from maxent.inference.summary import Summary
from maxent.linalg import Array
from maxent.plots import canvas
from maxent.plots.bands import Band
from maxent.plots.canvas import MAIN, OTHER
from maxent.typing import Function

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from maxent.distributions.distribution import Distribution

_MOST_BARS = 60
# Fewer points are better shown as bars, however they are spaced.
_LEAST_GRID = 20
# The gaps of a grid may differ by this ratio, as rounding leaves them.
_EVEN_GAPS = 1.001
_BINS = 50
_POINTS = 800
_DRAWS = 50_000


def distribution(
    fitted: Distribution | Summary,
    variable: Hashable | Function = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fitted distribution with its prior, or with the uniform distribution if it has none.

    Parameters
    ----------
    fitted : distribution or its summary
        From `solve`, `loglinear` or `ising`. A summary adds pointwise intervals, made on the log
        scale so that they stay above 0, except on a `Box` of several dimensions.
    variable : name, position or function, optional
        Whose marginal to draw, spelled as in `marginal`. It is required where there are several,
        except on a `Box` of two dimensions, which is drawn as contours.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> die = me.solve(me.Finite(range(1, 7)), me.Moment(lambda x: x, 4.5))
    >>> axes = me.plots.distribution(die)
    """
    summary = None
    if isinstance(fitted, Summary) and isinstance(fitted._analysis, DistributionAnalysis):
        summary = fitted
        fitted = fitted._analysis.fitted
    if isinstance(fitted, FiniteDistribution | FactoredDistribution):
        return _listed(fitted, summary, variable, ax)
    if isinstance(fitted, BoxDistribution):
        if summary is not None:
            raise ValueError(
                "A Box is drawn without a band, so pass the distribution. For the errors of its "
                "density, use summary.estimate(lambda d: d.pdf(points))."
            )
        return _box(fitted, variable, ax)
    if not isinstance(fitted, Univariate):
        raise canvas.wrong_kind("distribution", "a result of solve, loglinear or ising", fitted)
    if variable is not None:
        raise ValueError("This distribution has one variable, so leave variable= out.")
    return _line(fitted, summary, canvas.axes(ax))


def _listed(
    fitted: FiniteDistribution | FactoredDistribution,
    summary: Summary | None,
    variable: Any,
    ax: Axes | None,
) -> Axes:
    prior: FiniteDistribution | FactoredDistribution
    logs = fitted._log_prior
    if isinstance(fitted, FiniteDistribution):
        names = fitted._points.variables
        prior = replace(fitted, _log_probabilities=fitted._log_prior)
    else:
        names = fitted.variables
        flat = np.zeros_like(fitted._log_potentials)
        prior = replace(fitted, _log_potentials=flat if logs is None else logs)
    if variable is None and len(names) > 1:
        raise ValueError(f"Choose one of {listing(map(repr, names))} with variable=.")
    variable = names[0] if variable is None else variable

    def amounts(fit: Any) -> pd.Series:
        return fit.marginal(variable) * (fit.total if isinstance(fit, Masses) else 1)

    unit = "mass" if isinstance(fitted, Masses) else "probability"
    masses = amounts(fitted)
    before = prior.marginal(variable)
    if isinstance(fitted, Masses):
        before *= np.exp(fitted._log_prior).sum()
    prior_name = "uniform prior" if logs is None or logs.min() == logs.max() else "prior"
    if masses.index.dtype.kind in "iuf" and np.isfinite(masses.index).all():
        ax = canvas.axes(ax)
        masses = masses.sort_index()
        before = before.sort_index()
        band = Band.of(summary, lambda d: amounts(d).sort_index().to_numpy())
        x = masses.index.to_numpy(float)
        _masses(ax, x, masses.to_numpy(), band, before.to_numpy(), prior_name, unit)
        ax.set_xlabel(canvas.label(masses.index.name))
    else:
        band = Band.of(summary, lambda d: amounts(d).to_numpy())
        ax = _labelled_masses(ax, masses, band, before, prior_name)
        ax.set_xlabel(unit)
    ax.legend()
    return ax


def _labelled_masses(
    ax: Axes | None, masses: pd.Series, band: Band | None, prior: pd.Series, prior_name: str
) -> Axes:
    shown = canvas.greatest(masses.to_numpy())
    ax = canvas.axes(ax, len(shown))
    rows = np.arange(len(shown))
    ax.barh(rows, masses.iloc[shown], color=MAIN, label="fitted")
    ax.plot(prior.to_numpy()[shown], rows, "o", color=OTHER, label=prior_name)
    canvas.name_rows(ax, [canvas.label(level) for level in masses.index[shown]])
    ax.set_ylabel(canvas.label(tuple(masses.index.names)))
    if len(shown) < len(masses):
        ax.set_title(f"The {len(shown)} most probable of {len(masses):,} values")
    if band is not None:
        Band(band.summary, lambda d: band.heights(d)[shown]).draw_bars(ax.hlines, ax, rows)
    return ax


def _masses(
    ax: Axes,
    x: Array,
    masses: Array,
    band: Band | None,
    prior: Array | None,
    prior_name: str,
    unit: str = "probability",
) -> None:
    """Draw masses at sorted numbers: as bars, as a curve on a grid, or else in bins."""
    gaps = np.diff(x) if len(x) > 1 else np.ones(1)
    ax.set_ylabel(unit)
    if _is_geometric(x):
        ax.set_xscale("log")
        _curves(ax, x, masses, band, prior, prior_name)
    elif len(x) <= _MOST_BARS:
        # The edge keeps a bar in sight when one gap is far smaller than the rest.
        ax.bar(x, masses, 0.8 * gaps.min(), color=MAIN, edgecolor=MAIN, label="fitted")
        if prior is not None:
            ax.plot(x, prior, "o", color=OTHER, label=prior_name)
        if band is not None:
            band.draw_bars(ax.vlines, ax, x)
        if (x == x.round()).all():
            ax.locator_params("x", integer=True, min_n_ticks=1)
    elif _is_even(gaps):
        _curves(ax, x, masses, band, prior, prior_name)
    else:
        heights, edges = np.histogram(x, _BINS, weights=masses)
        ax.stairs(heights, edges, fill=True, color=MAIN, label="fitted")
        heights = np.histogram(x, edges, weights=prior)[0]
        ax.stairs(heights, edges, color=OTHER, linewidth=2, label=prior_name)
        ax.set_ylabel(f"{unit} of each bin")
        if band is not None:
            binned = Band(band.summary, lambda d: _binned(x, band.heights(d), edges))
            binned.draw_bars(ax.vlines, ax, (edges[1:] + edges[:-1]) / 2)


def _is_even(gaps: Array) -> bool:
    return bool(gaps.max() < _EVEN_GAPS * gaps.min())


def _is_geometric(x: Array) -> bool:
    """Whether it is a grid that is even in the logarithm only, as a spectrum's often is."""
    is_grid = len(x) >= _LEAST_GRID and x[0] > 0
    return is_grid and _is_even(np.diff(np.log(x))) and not _is_even(np.diff(x))


def _binned(x: Array, masses: Array, edges: Array) -> Array:
    """Each bin is summed apart, since a difference of running sums loses a faint bin's digits."""
    return np.bincount(np.digitize(x, edges[1:-1]), masses, len(edges) - 1)


def _curves(
    ax: Axes, x: Array, heights: Array, band: Band | None, prior: Array | None, prior_name: str
) -> None:
    ax.plot(x, heights, color=MAIN, label="fitted")
    ends = None if band is None else band.ends(ax)
    if band is None or ends is None:
        ax.fill_between(x, heights, color=MAIN, alpha=0.2, linewidth=0)
    else:
        ax.fill_between(x, *ends, color=MAIN, alpha=0.3, linewidth=0, label=band.name)
    if prior is not None:
        ax.plot(x, prior, "--", color=OTHER, label=prior_name)
    ax.set_xlim(x[0], x[-1])
    ax.set_ylim(bottom=0)


def _prior_at(fitted: Integrated, x: Array, heights: Array) -> tuple[Array | None, str]:
    """The prior at evenly spaced points, at which the fitted density has these heights."""
    features = fitted._features
    if features.prior is None:
        log_volume = fitted._log_volume()
        uniform = np.full(len(x), np.exp(-log_volume)) if log_volume < np.inf else None
        return uniform, "uniform prior"
    with np.errstate(all="ignore"):
        prior = np.exp(replace(features, faces=())(fitted._queries(x)[0])[-1])
        if log_density(features.prior):
            return prior, "prior"
        # A function may have any scale, and may be improper.
        finite = np.isfinite(prior + heights)
        return prior * heights[finite].sum() / prior[finite].sum(), "prior, to the same area"


def _bulk(quantiles: Any, padding: float) -> tuple[float, float]:
    """The range that holds nearly all the mass, cut short where a tail is heavy."""
    least, low, high, greatest = quantiles(np.array([0.001, 0.1, 0.9, 0.999]))
    reach = 3 * (high - low) + 10 * padding
    return max(least, low - reach) - padding, min(greatest, high + reach) + padding


def _window(fitted: Univariate, is_discrete: bool) -> tuple[float, float]:
    low, high = _bulk(fitted.ppf, is_discrete)
    prior = fitted._features.prior
    (first, last) = fitted.ppf([0, 1])
    wider = [(first, last)]
    if inverse := quantile_function(prior):
        wider.insert(0, _bulk(inverse, is_discrete))
    reach = 5 * (high - low)
    # Take in the prior's bulk and the support's ends, unless that would squeeze the fit.
    for below, above in wider:
        low = min(low, below) if low - below < reach else low
        high = max(high, above) if above - high < reach else high
    return max(low, first), min(high, last)


def _line(fitted: Any, summary: Summary | None, ax: Axes) -> Axes:
    is_discrete = isinstance(fitted, IntegerDistribution)
    low, high = _window(fitted, is_discrete)
    if is_discrete:
        x = np.arange(np.ceil(low), np.floor(high) + 1, np.ceil((high - low + 1) / _POINTS))
        masses = fitted.pmf(x)
        band = Band.of(summary, lambda d: d.pmf(x))
        _masses(ax, x, masses, band, *_prior_at(fitted, x, masses))
    else:
        # Midpoints, since a density may be infinite at an end.
        x = low + (high - low) * (np.arange(_POINTS) + 0.5) / _POINTS
        density = fitted.pdf(x)
        band = Band.of(summary, lambda d: d.pdf(x))
        _curves(ax, x, density, band, *_prior_at(fitted, x, density))
        ax.set(xlim=(low, high), ylabel="density")
    ax.set_xlabel("x")
    ax.legend()
    return ax


def _box(fitted: BoxDistribution, variable: Any, ax: Axes | None) -> Axes:
    width = fitted.sample(0).shape[1]
    is_position = isinstance(variable, int | np.integer) and -width <= variable < width
    if not (is_position or (variable is None and width == 2)):
        raise ValueError(f"Choose a coordinate from 0 to {width - 1} with variable=.")
    ax = canvas.axes(ax)
    draws = fitted.sample(_DRAWS, rng=0)
    ranges = [_bulk(lambda q, column=column: np.quantile(column, q), 0) for column in draws.T]
    if is_position:
        counts, edges = np.histogram(draws[:, variable], _BINS, ranges[variable])
        name = f"fitted, from {_DRAWS:,} draws"
        ax.stairs(counts / _DRAWS / np.diff(edges), edges, fill=True, color=MAIN, label=name)
        ax.set(xlabel=f"x{variable % width}", ylabel="density")
        ax.legend()
        return ax
    across, down = np.meshgrid(*(np.linspace(*ends, 120) for ends in ranges))
    points = np.column_stack([across.ravel(), down.ravel()])
    density = fitted.pdf(points)
    levels = np.linspace(0, density[np.isfinite(density)].max() * 1.001, 11)
    filled = ax.contourf(across, down, density.reshape(across.shape), levels, cmap="Blues")
    ax.figure.colorbar(filled, ax=ax, label="fitted density", format="%.2g")
    prior = _prior_at(fitted, points, density)[0]
    if prior is not None and prior.min() < prior.max():
        ax.contour(across, down, prior.reshape(across.shape), 5, colors=OTHER, linestyles="--")
        ax.plot([], [], "--", color=OTHER, label="prior")
        ax.legend()
    ax.set(xlabel="x0", ylabel="x1")
    return ax
