"""The coefficients of a summary and their covariance, in the reference form."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from maxent.classifiers.inference.likelihood import Likelihood
from maxent.classifiers.inference.limit import limit_of
from maxent.classifiers.inference.sandwich import Request, part_covariance, whole_covariance
from maxent.classifiers.inference.terms import Vocabulary
from maxent.classifiers.inference.training import LinearTraining, Training
from maxent.core.covariance import Covariance, generic_directions
from maxent.core.partial import partial_covariance
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.errors import ConvergenceError, listing
from maxent.linalg import Array

# Setting the other terms aside holds a vector of every parameter for each one that is asked for.
_MOST_ENTRIES = 50_000_000
# Their own covariance is dense.
_MOST_CHOSEN = DENSE_LIMIT
# With fewer rows than this for each parameter, the maximum-likelihood slopes are visibly biased.
_ROWS_PER_PARAMETER = 30
# Beside a separating factor of more columns than this, the terms that have fewer get errors
# unasked, unless they have more than the next in all.
_LARGE_TERM = 100
_MOST_UNASKED = 300


@dataclass(frozen=True)
class Errors:
    coef: Array
    marks: Array
    """For each column: why it has no error, such as "aliased" or "separated", or nothing."""
    covariance: Covariance | None = None
    kind: str = ""
    """How the covariance was made or, if there is none, why."""
    notes: list[str] = field(default_factory=list)
    part: Likelihood | None = None
    """What the coefficients maximise, if only the chosen ones have errors."""
    part_axes: Array | None = None
    """A root of those coefficients' block of its inverse information."""


def errors_of(
    model: Any, training: Training, request: Request, columns: Array | None, vocabulary: Vocabulary
) -> Errors:
    """`columns` are those that the summary shows, if not all."""
    errors = _marked(model, training)
    separation = model.separation_
    if training.restraint:
        return _refused(errors, training.restraint)
    if columns is not None and separation is None and training.size > DENSE_LIMIT:
        return _of_part(training, training.likelihood(), request, columns, errors)
    if separation is None or training.ridge_undone is not None or not _can_drop_rows(training):
        return _of_whole(model, training, request, errors)
    if columns is not None:
        return _in_the_limit(model, training, request, columns, errors)
    if separation.complete:
        return _of_whole(model, training, request, errors)
    small = _small_terms(vocabulary)
    # HC1 to HC3 need the whole model.
    if small is not None and request.cov in ("fisher", "HC0", "cluster"):
        return _beside_large_terms(_in_the_limit(model, training, request, small, errors), small)
    errors.notes.append("summary(terms=[...]) gives other terms free of that ridge.")
    return _of_whole(model, training, request, errors)


def _small_terms(vocabulary: Vocabulary) -> Array | None:
    """The columns beside the large factors, if there are some and not too many."""
    if vocabulary.names.layout is None:
        return None
    small = [term.columns for term in vocabulary.terms if len(term.columns) <= _LARGE_TERM]
    return np.concatenate(small) if 0 < sum(map(len, small)) <= _MOST_UNASKED else None


def _beside_large_terms(errors: Errors, small: Array) -> Errors:
    if errors.part is not None:
        is_aside = errors.marks == ""
        is_aside[small] = False
        errors.marks[is_aside] = "set aside"
        errors.notes.append("The intercept and large factors are set aside. Name them in terms=.")
    return errors


def _marked(model: Any, training: Training) -> Errors:
    marks = np.where(training.aliased, "aliased", "").astype(object)
    coef = training.coefficients(model)
    notes = []
    if (separation := model.separation_) is not None:
        separated = set(separation.terms)
        marks[[name in separated for name in training.terms[:]]] = "separated"
        notes.append(f"{separation!r}. Their estimates come from a ridge, and have no valid test.")
        if training.ridge_undone is not None:
            coef = coef + training.ridge_undone
            notes.append("The other terms are at their limit, free of that ridge, unlike coef_.")
        elif not separation.complete:
            notes.append("That ridge also pulls the other estimates.")
    if training.aliased.any():
        names = training.terms.at(np.flatnonzero(training.aliased))
        notes.append(f"Aliased with earlier terms, and held at 0: {listing(names)}.")
    return Errors(coef, marks, notes=notes)


def _refused(errors: Errors, reason: str) -> Errors:
    return replace(errors, kind=f"{reason}, so standard errors and p-values would not be valid.")


def _can_drop_rows(training: Training) -> bool:
    is_binary = isinstance(training, LinearTraining) and len(training.labels) == 2
    if not (is_binary and training.has_rows and training.is_in_memory):
        return False
    # The limit is fitted with no bounds.
    return training.data[0].problem.penalty.is_smooth


def _in_reference_form(training: Training, covariance: Covariance, unknown: Array) -> Covariance:
    """`unknown` is a mask of the columns whose coefficients have no error."""
    mapped = covariance.along(training.to_user(covariance.directions))
    if covariance.aliased.size:
        # A user's term moves alone, without the intercept that a centred column takes along.
        mapped = replace(mapped, aliased=training.to_user(covariance.aliased, is_shifted=False))
    if not unknown.any():
        return mapped
    factor = training.units.factor
    lengths = unknown * factor / training.scales.spread[: len(factor)]
    return mapped.without(generic_directions(np.tile(lengths, len(training.compared))))


def _of_whole(model: Any, training: Training, request: Request, errors: Errors) -> Errors:
    separation = model.separation_
    if separation is not None and (separation.complete or not separation.exhaustive):
        return _refused(errors, "A penalty is in force")
    covariance, kind = whole_covariance(training, request)
    covariance = _in_reference_form(training, covariance, errors.marks == "separated")
    _mark_unseen(training, request, covariance, errors, errors.marks == "")
    return replace(errors, covariance=covariance, kind=kind)


def _mark_unseen(
    training: Training, request: Request, covariance: Covariance, errors: Errors, among: Array
) -> None:
    is_unseen = covariance.is_unseen().reshape(-1, len(errors.marks)).any(axis=0)
    is_unseen &= among
    if not is_unseen.any():
        return
    draw = "row" if request.groups is None else "cluster"
    errors.marks[is_unseen] = f"within one {draw}"
    names = listing(training.terms.at(np.flatnonzero(is_unseen)))
    errors.notes.append(f"The sandwich cannot see the error of what rests on one {draw}: {names}.")


def _in_the_limit(
    model: Any, training: Training, request: Request, columns: Array, errors: Errors
) -> Errors:
    try:
        limit = None if model.separation_.complete else limit_of(training)
    except ConvergenceError:
        reason = "The rows that are separated could not be told from the rest"
        return _refused(errors, reason)
    if limit is None:
        return _refused(errors, "Every row is separated and a penalty is in force")
    index = training.data[1].index
    left = len(np.unique(limit.of_groups(index))) if training.is_grouped else len(limit.dual.rows)
    left_out = training.counts.rows - left
    note = (
        f"{model.separation_!r}. The {left_out:,} rows that are fitted exactly in the limit were "
        "left out, and the rest fitted with no ridge. So these estimates are not those of coef_."
    )
    coef = training.to_user(limit.beta[:, None])[:, 0]
    marks = np.where(training.aliased, "aliased", "").astype(object)
    marks[limit.held & ~training.aliased] = "separated"
    found = _of_part(training, limit, request, columns, Errors(coef, marks, notes=[note]))
    # What the rows that are left cannot tell is one choice of many, so the fit's own is kept.
    is_open = limit.held & ~training.aliased
    is_open[columns] |= (found.marks[columns] == "aliased") & ~training.aliased[columns]
    coef[is_open] = errors.coef[is_open]
    found.marks[is_open & ~limit.held] = "separated or aliased"
    found.marks[is_open & (errors.marks == "separated")] = "separated"
    return found


def _of_part(
    training: Training, likelihood: Likelihood, request: Request, columns: Array, errors: Errors
) -> Errors:
    units = training.units
    is_shown = np.zeros(len(units.factor), bool)
    is_shown[columns] = True
    # The user's intercept is made from the coefficients of all the columns that were centred.
    chosen = units.tiled(is_shown | ((units.shift != 0) & units.has_intercept & is_shown[0]))
    _require_few(int(chosen.sum()), training.size)
    free = ~likelihood.held
    is_bread = request.cov != "fisher"
    inverse = partial_covariance(likelihood.information, likelihood.beta, free, chosen, is_bread)
    covariance, kind = part_covariance(training, likelihood, inverse, request)
    covariance = _in_reference_form(training, covariance, ~is_shown | (errors.marks != ""))
    _mark_unseen(training, request, covariance, errors, is_shown & (errors.marks == ""))
    is_blank = covariance.is_blank().reshape(-1, len(is_shown)).any(axis=0)
    errors.marks[is_shown & is_blank & (errors.marks == "")] = "aliased"
    rows = len(likelihood.dual.rows) if not training.is_grouped else likelihood.weight
    if (each := rows / max(free.sum(), 1)) < _ROWS_PER_PARAMETER:
        errors.notes.append(
            f"There are only {each:.3g} rows for each parameter, which biases the estimates away "
            "from 0 by an amount that the errors leave out."
        )
    return replace(
        errors, covariance=covariance, kind=kind, part=likelihood, part_axes=inverse.axes
    )


def _require_few(chosen: int, size: int) -> None:
    most = min(_MOST_CHOSEN, _MOST_ENTRIES // size)
    if chosen > most:
        raise ValueError(
            f"Beside {size:,} parameters, terms= may ask for at most {most:,}, not {chosen:,}."
        )
