"""The summary of a sampled fit, whose Hessian is the covariance of the features over draws."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from maxent.core.covariance import Covariance, covariance
from maxent.distributions.uncertainty.samples import Tally
from maxent.distributions.uncertainty.sources import Request, Source, default_meaning, read_samples
from maxent.distributions.uncertainty.summary import SHRUNK, require_size
from maxent.graphs.pairwise.fitting import Fitted
from maxent.graphs.pairwise.observed import Observed
from maxent.graphs.pairwise.pseudolikelihood import Pairwise
from maxent.graphs.pairwise.space import Space
from maxent.inference.analysis import Analysis
from maxent.inference.summary import Summary, coefficient_columns
from maxent.inference.wald import require_level
from maxent.linalg import Array, parallel
from maxent.progress import tick

# The inverse of a covariance from k draws a parameter is too large by about 1/k.
_DRAWS_PER_PARAMETER = 50
# A pair of states that one sample has must also turn up in the draws.
_DRAWS_PER_SAMPLE = 8
_LEAST_DRAWS = 20_000
# Draws are made so many at a time, and their features written out for so many entries at a time.
_HELD_DRAWS = 262_144
_BLOCK_ENTRIES = 4_000_000


def _scatter(space: Space, codes: Array, centre: Array, weights: Array) -> Array:
    """Σ w·(r − centre)(r − centre)ᵀ, where r is what β multiplies."""
    total = np.zeros((space.size, space.size))
    length = max(_BLOCK_ENTRIES // space.size, 1)
    for first in range(0, len(weights), length):
        rows = slice(first, first + length)
        features = space.products(space.states(codes[:, rows], float)) - centre[:, None]
        features *= np.sqrt(weights[rows])
        total += features @ features.T
        tick()
    return total


def _tally(observed: Observed) -> Tally:
    total = float(observed.weights.sum())
    scatter = partial(_scatter, observed.space, observed.codes, observed.targets)
    frequency = scatter(observed.shares / total)
    is_weighted = bool((observed.weights != 1).any())
    sampling = scatter(observed.shares**2) if is_weighted else frequency
    return Tally(frequency, sampling, total, len(observed.weights), is_weighted)


class _Expansion(Pairwise):
    """The dual near a fit, to second order."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted.observed)
        self.fitted = fitted
        space = self.space
        count = max(
            _DRAWS_PER_PARAMETER * space.size,
            int(_DRAWS_PER_SAMPLE * fitted.observed.count),
            _LEAST_DRAWS,
        )
        rng = np.random.default_rng(fitted.seed)
        self.implied = np.zeros((space.size, space.size))
        """The covariance of the features under the fit."""
        for done in range(0, count, _HELD_DRAWS):
            codes = fitted.draw(min(_HELD_DRAWS, count - done), rng)
            shares = np.full(codes.shape[1], 1 / count)
            self.implied += _scatter(space, codes, fitted.normalised.moments, shares)

    @cached_property
    def gauge(self) -> Array:
        """The projection of β onto its gauge."""
        space = self.space
        axes = (space.unpack(axis, float) for axis in np.eye(space.size))
        return np.array([space.pack(*map(space.gauged, axis)) for axis in axes])

    def projected(self, matrix: Array) -> Array:
        return matrix if self.space.span == 1 else self.gauge @ matrix @ self.gauge

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        known = self.fitted.normalised
        change = beta - self.fitted.report.beta
        response = self.implied @ change
        log_z = known.log_z.value + change @ (known.moments + response / 2)
        targets = self.observed.targets
        return float(log_z - beta @ targets), known.moments + response - targets

    def hessian(self, beta: Array) -> Array:
        if self.space.span == 1:
            return self.implied
        # No error points out of the gauge, so any curvature there will do.
        return self.projected(self.implied) + np.eye(self.size) - self.gauge


@dataclass
class _Analysis(Analysis):
    expansion: _Expansion
    model: Any
    beta: Array
    covariance: Covariance

    def original(self) -> object:
        return self.model

    def at(self, beta: Array) -> Any:
        fitted = self.expansion.fitted
        known = fitted.normalised
        targets = fitted.observed.targets
        value, gradient = self.expansion.evaluate(beta)
        log_z = known.log_z._replace(value=value + float(beta @ targets))
        moments = targets + gradient
        entropy = known.entropy._replace(value=log_z.value - float(beta @ moments))
        known = known._replace(log_z=log_z, entropy=entropy, moments=moments)
        report = replace(fitted.report, beta=beta, achieved=moments)
        return type(self.model)(replace(fitted, report=report, known=known))


def summarise(fitted: Fitted, model: object, request: Request, level: float) -> Summary:
    """`model` is the result, which `estimate` rebuilds at other β."""
    import pandas as pd

    require_level(level)
    observed = fitted.observed
    space = observed.space
    report = fitted.report
    if report.status != "estimated":
        raise ValueError("A pseudo-likelihood fit has no summary. Fit with method='auto'.")
    require_size(space.size)
    source = Source(
        np.arange(space.size), partial(_tally, observed), default_meaning(observed.weights)
    )
    with parallel():
        (sample,) = read_samples([source], request, report.names)
        expansion = _Expansion(fitted)
        spread = expansion.implied / sample.size if sample.spread is None else sample.spread
        spread = spread + fitted.miss**2 * expansion.implied / observed.count
        ridge = fitted.ridge.penalty(space).ridge
        inverse = covariance(expansion, report.beta, np.ones(space.size, bool), ridge)
        errors = inverse.around(expansion.projected(spread))
    analysis = _Analysis(expansion, model, report.beta, errors)
    index = pd.Index(list(report.names), name="constraint")
    table = pd.DataFrame(coefficient_columns(analysis, level), index)
    notes = [sample.note, "The errors include that of the chains, and are themselves estimates."]
    if fitted.ridge.couplings:
        notes.append(SHRUNK)
    df = space.size if space.span == 1 else round(expansion.gauge.trace())
    return Summary(
        type(model).__name__, table, notes, level, analysis, nobs=round(sample.size), df=df
    )
