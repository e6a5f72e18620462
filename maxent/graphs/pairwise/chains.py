"""Gibbs sampling of many chains at once. Each chain is a column of single-precision features."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from maxent.graphs.pairwise.space import Energy, Space
from maxent.linalg import Array
from maxent.linalg.threads import add, collect
from maxent.progress import tick

# With fewer features, threads spend their time waiting for the interpreter.
_THREADED_WIDTH = 256
# Each part of a sum holds a matrix over the pairs. Their number never follows that of the threads,
# so neither does the result.
_MOST_PARTS = 4
# Metropolis sweeps mix about twice as fast, but alone would flip a free spin for ever in step.
# So one sweep in this many is a Gibbs sweep, and so is the last.
_GIBBS_PERIOD = 4

Move: TypeAlias = Callable[[Energy, Array, np.random.Generator], object]
"""Changes chains in place, and keeps their distribution."""


def _parts(space: Space, count: int, team: int) -> list[slice]:
    parts = min(max(count // team, 1), _MOST_PARTS) if space.width >= _THREADED_WIDTH else 1
    return [slice(count * k // parts, count * (k + 1) // parts) for k in range(parts)]


def in_batches(space: Space, kernel: Callable[[slice], Any], count: int, batch: int) -> Any:
    """The sum of a kernel's tuples of arrays, over `count` columns taken `batch` at a time."""

    def run(part: slice) -> Any:
        starts = range(part.start, part.stop, batch)
        return reduce(add, (kernel(slice(at, min(at + batch, part.stop))) for at in starts))

    return reduce(add, collect(run, _parts(space, count, batch)))


def _sweep(
    space: Space, energy: Energy, states: Array, is_metropolis: bool, rng: np.random.Generator
) -> None:
    """Redraw every site in turn. One product gives a block of sites its fields from the rest."""
    span = space.span
    couplings = energy.couplings
    for first in range(0, space.width, space.block * span):
        block = slice(first, min(first + space.block * span, space.width))
        rows = couplings[block].copy()
        # The block's earlier sites will have changed by the time that each is drawn.
        rows[:, block] = np.triu(rows[:, block])
        outside = rows @ states
        outside += energy.fields[block, None]
        if is_metropolis:
            noise = space.metropolis_noise(states[block], rng)
        else:
            noise = space.noise(len(rows) // span, states.shape[1], rng)
        for number, own in enumerate(noise):
            at = first + number * span
            local = couplings[at : at + span, first:at] @ states[first:at]
            local += outside[number * span : (number + 1) * span]
            space.choose(local, own, states[at : at + span])


def advanced(
    space: Space,
    energy: Energy,
    states: Array,
    sweeps: int,
    rng: np.random.Generator,
    jump: Move | None = None,
) -> Array:
    """The chains after some sweeps, with a jump before each Gibbs sweep."""
    parts = _parts(space, states.shape[1], space.team)
    seeds = rng.integers(2**63, size=len(parts))

    def run(number: int) -> Array:
        own = states[:, parts[number]].copy()
        generator = np.random.default_rng(seeds[number])
        for left in reversed(range(sweeps)):
            is_metropolis = left % _GIBBS_PERIOD > 0
            if jump is not None and not is_metropolis:
                jump(energy, own, generator)
            _sweep(space, energy, own, is_metropolis, generator)
            if not number:
                tick()
        return own

    return np.hstack(collect(run, range(len(parts))))


def drawn_apart(space: Space, local: Array, rng: np.random.Generator) -> Array:
    """A state for each column of local fields, with the sites independent. It overwrites them."""
    states = np.empty(local.shape, np.float32)
    for site, noise in enumerate(space.noise(space.sites, local.shape[1], rng)):
        own = slice(site * space.span, (site + 1) * space.span)
        space.choose(local[own], noise, states[own])
    return states


def independent_states(space: Space, fields: Array, count: int, rng: np.random.Generator) -> Array:
    """Exact draws from a model with no couplings."""
    return drawn_apart(space, np.repeat(fields[:, None].astype(np.float32), count, axis=1), rng)
