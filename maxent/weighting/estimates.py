"""A weighted mean or total over some rows, which may lie in several separate problems."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maxent.linalg import TINY, Array, InMemory, Rows, in_memory
from maxent.weighting.raked import Error, Raked
from maxent.weighting.variance import Draws, Estimate


class Piece(NamedTuple):
    """The rows of one problem. The weights and the values are 0 in those that do not count."""

    fit: Raked
    weights: Rows[Array]
    values: Rows[Array]
    draws: Array | None = None
    """The positions of its draws, unless it has them all."""


def _linearised(values: Array, weights: Array, centre: float, factor: float) -> Array:
    return (values - centre) * (weights > 0) * factor


def _error(piece: Piece, centre: float, mass: float) -> Error:
    """That of Σ weights·(values − centre) / mass."""
    outcome = piece.values.map(_linearised, piece.weights, centre, piece.fit.total / mass)
    return piece.fit.error(outcome, piece.weights.map(np.greater, 0))


def _terms(pieces: Sequence[Piece], errors: Sequence[Error], mass: float) -> list[Rows[Array]]:
    """Each piece's influences. One that is fitted exactly takes the others' typical residual."""
    terms = [error.influence.rows for error in errors]
    exact = [j for j, error in enumerate(errors) if error.influence.is_exact]
    if len(pieces) == 1 or not exact:
        return terms
    shares = [piece.fit.by_draw(piece.weights).map(np.divide, mass) for piece in pieces]
    others = [j for j, error in enumerate(errors) if not error.influence.is_exact]
    squares = sum(terms[j].reduce(np.dot, terms[j]) for j in others)
    sizes = sum(shares[j].reduce(np.dot, shares[j]) for j in others)
    for j in exact:
        terms[j] = shares[j].map(np.multiply, np.sqrt(squares / (sizes + TINY)))
    return terms


def _variance(pieces: Sequence[Piece], errors: Sequence[Error], mass: float, draws: Draws) -> float:
    terms = [
        own if error.growth is None else own.map(np.add, draws.as_influence(error.growth))
        for own, error in zip(_terms(pieces, errors, mass), errors, strict=True)
    ]
    if pieces[0].draws is None:
        return draws.variance(terms[0])
    positions = np.concatenate([piece.draws for piece in pieces])
    return draws.variance(InMemory(np.concatenate([in_memory(own) for own in terms])), positions)


def _counted_draws(pieces: Sequence[Piece]) -> Rows[Array]:
    weights = [piece.fit.by_draw(piece.weights) for piece in pieces]
    if pieces[0].draws is None:
        return weights[0].map(np.flatnonzero, is_filter=True)
    is_counted = np.concatenate([in_memory(own) for own in weights]) > 0
    return InMemory(np.concatenate([piece.draws for piece in pieces])[is_counted])


def estimate(pieces: Sequence[Piece], draws: Draws, is_mean: bool) -> Estimate | None:
    """None for a mean over no weight. Call this inside `parallel`."""
    masses = [piece.weights.reduce(np.sum) for piece in pieces]
    if not any(masses):
        return None if is_mean else Estimate(0.0, np.nan, 0)
    pieces = [piece for piece, mass in zip(pieces, masses, strict=True) if mass]
    # A total is found as a share of the mass too, so that its variance cannot overflow.
    mass = float(sum(masses))
    value = sum(p.weights.map(np.divide, mass).reduce(np.dot, p.values) for p in pieces)
    errors = [_error(piece, value if is_mean else 0.0, mass) for piece in pieces]
    variance = _variance(pieces, errors, mass, draws) + sum(error.noise for error in errors)
    df = sum(max(error.influence.df, 0) for error in errors)
    if all(error.influence.is_exact for error in errors):
        df = 0
    found = Estimate.of(value, variance, min(df, draws.df(_counted_draws(pieces))))
    return found if is_mean else Estimate(found.estimate * mass, found.se * mass, found.df)
