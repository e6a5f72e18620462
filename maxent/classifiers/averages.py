"""Means over the rows of probabilities and of their slopes, with gradients in the coefficients.

Scores are in the reference form: a row for each class but the reference. A result has a row for
each class that is shown, which holds the mean and then, if they are wanted, its gradient.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from maxent.classifiers.design import Observed
from maxent.linalg import Array, Matrix, row_blocks, total

Pullback = Callable[[Any], Array]
"""From a block of columns to the (shown, compared, columns) sums of a derivative times them."""


class Response(NamedTuple):
    """A weighted sum over a block of rows, and its derivative in the scores."""

    sums: Array
    pullback: Pullback


class Binary:
    """The probability of the compared class, at one score a row."""

    def __init__(self, scores: Array, weights: Array, is_probit: bool) -> None:
        z = scores[0]
        self.weights = weights
        if is_probit:
            self.p = ndtr(z)
            self.density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
            self.bend = -z
        else:
            self.p = expit(z)
            self.density = self.p * expit(-z)
            self.bend = 1 - 2 * self.p

    def _response(self, values: Array, derivatives: Array) -> Response:
        return Response(
            np.array([values @ self.weights]),
            lambda block: block.rmatvec((derivatives * self.weights)[None])[None],
        )

    def probabilities(self) -> Response:
        return self._response(self.p, self.density)

    def slopes(self, rates: Array) -> Response:
        slopes = self.density * rates[0]
        return self._response(slopes, slopes * self.bend)

    def jacobian(self) -> Array:
        return np.array([[self.density @ self.weights]])


class Multinomial:
    """The probability of every class."""

    def __init__(self, scores: Array, weights: Array, reference: int) -> None:
        self.weights = weights
        self.reference = reference
        scores = np.insert(scores, reference, 0, axis=0)
        odds = np.exp(scores - scores.max(axis=0))
        self.p = odds / odds.sum(axis=0)

    def _response(self, values: Array, is_slope: bool) -> Response:
        """With G = Σ v·pᵀ, the derivative is diag(Σ v) − G, and for a slope less Gᵀ as well."""
        weighted = values * self.weights
        k = len(weighted)

        def pullback(block: Any) -> Array:
            crossed = block.rmatvec((weighted[:, None] * self.p).reshape(k * k, -1))
            crossed = crossed.reshape(k, k, -1)
            derivatives = -crossed - crossed.transpose(1, 0, 2) if is_slope else -crossed
            derivatives[np.diag_indices(k)] += crossed.sum(axis=1)
            return np.delete(derivatives, self.reference, axis=1)

        return Response(weighted.sum(axis=1), pullback)

    def probabilities(self) -> Response:
        return self._response(self.p, is_slope=False)

    def slopes(self, rates: Array) -> Response:
        rates = np.insert(rates, self.reference, 0, axis=0)
        return self._response(self.p * (rates - (self.p * rates).sum(axis=0)), is_slope=True)

    def jacobian(self) -> Array:
        weighted = self.p * self.weights
        whole = np.diag(weighted.sum(axis=1)) - weighted @ self.p.T
        return np.delete(whole, self.reference, axis=1)


@dataclass(frozen=True)
class Model:
    coef: Array
    """Of shape (compared, columns), with any intercept."""
    reference: int
    is_probit: bool
    has_gradients: bool

    def blocks(self, matrix: Matrix) -> list[slice]:
        classes = len(self.coef) + 1
        return row_blocks(matrix, classes**2 if self.has_gradients else classes)

    def link(
        self, scores: Array, weights: Array, offset: Array | None, cut: slice
    ) -> Binary | Multinomial:
        """`offset` has a row for every class."""
        if offset is not None:
            shifts = offset[:, cut] - offset[self.reference, cut]
            scores = scores + np.delete(shifts, self.reference, axis=0)
        if len(scores) == 1:
            return Binary(scores, weights[cut], self.is_probit)
        return Multinomial(scores, weights[cut], self.reference)


def _beside(sums: Array, gradient: Array) -> Array:
    return np.column_stack([sums, gradient.reshape(len(sums), -1)])


def mean_probabilities(rows: Observed, model: Model, part: Matrix, columns: Array) -> Array:
    """With `part` in place of these columns of the matrix."""
    others = model.coef.copy()
    others[:, columns] = 0

    def sums(cut: slice) -> Array:
        block = rows.matrix.take(cut).load()
        own = part.take(cut).load()
        scores = block.matvec(others) + own.matvec(model.coef[:, columns])
        response = model.link(scores, rows.shares, rows.offset, cut).probabilities()
        if not model.has_gradients:
            return response.sums[:, None]
        gradient = response.pullback(block)
        gradient[:, :, columns] = response.pullback(own)
        return _beside(response.sums, gradient)

    return total(sums, model.blocks(rows.matrix))


def mean_slopes(
    rows: Observed,
    model: Model,
    derivatives: Sequence[Matrix],
    columns: Sequence[Array],
) -> Array:
    """As each set of columns changes at the rates in its matrix of derivatives."""

    def sums(cut: slice) -> Array:
        block = rows.matrix.take(cut).load()
        moving = [(d.take(cut).load(), own) for d, own in zip(derivatives, columns, strict=True)]
        link = model.link(block.matvec(model.coef), rows.shares, rows.offset, cut)
        response = link.slopes(np.sum([d.matvec(model.coef[:, own]) for d, own in moving], axis=0))
        if not model.has_gradients:
            return response.sums[:, None]
        gradient = response.pullback(block)
        for derivative, own in moving:
            gradient[:, :, own] += link.probabilities().pullback(derivative)
        return _beside(response.sums, gradient)

    return total(sums, model.blocks(rows.matrix))


def slopes_along(rows: Observed, model: Model, directions: Array) -> tuple[Array, Array]:
    """The mean slopes as every row's scores move along each direction, and along each score."""

    def sums(cut: slice) -> tuple[Array, Array]:
        block = rows.matrix.take(cut).load()
        link = model.link(block.matvec(model.coef), rows.shares, rows.offset, cut)
        responses = (link.slopes(direction[:, None]) for direction in directions)
        if model.has_gradients:
            along = [_beside(response.sums, response.pullback(block)) for response in responses]
        else:
            along = [response.sums[:, None] for response in responses]
        return np.array(along), link.jacobian()

    return total(sums, model.blocks(rows.matrix))
