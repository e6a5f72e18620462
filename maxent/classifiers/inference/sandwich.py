"""Which covariance a summary asks for, and its spread."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxent.classifiers.inference.likelihood import Likelihood
from maxent.classifiers.inference.training import ChoiceTraining, Training
from maxent.core.clusters import with_unseen, with_unseen_part
from maxent.core.covariance import Covariance
from maxent.core.cumulants import Bernoulli
from maxent.core.dual import Dual
from maxent.core.inference import as_two_classes, cluster_totals, corrected_products
from maxent.data.frames import index_of
from maxent.data.levels import as_labels, require_identifiers
from maxent.data.order import aligned
from maxent.data.parts import encode_rows
from maxent.inference.design import SamplingDesign
from maxent.linalg import Array, InMemory, Matrix, Rows, in_memory, products

_KINDS = "fisher", "HC0", "HC1", "HC2", "HC3", "cluster"
_LEVERAGE_EXPONENTS = {"HC2": 1, "HC3": 2}
_FEW_CLUSTERS = 20
_MOST_LAZY_TOTALS = 20_000_000


@dataclass(frozen=True)
class Request:
    cov: str
    is_sampled: bool
    groups: Any
    strata: Any


def require_meaning(training: Training, weights: str | None, caller: str = "summary(") -> None:
    if weights not in (None, "frequency", "sampling") or (weights is None and training.is_weighted):
        raise ValueError(
            f"Say what the weights mean: {caller}weights='frequency') if a weight is a number of "
            "repeated rows, or weights='sampling' for survey or class weights."
        )


def read_request(
    training: Training, cov: str | None, weights: str | None, groups: Any, strata: Any
) -> Request:
    require_meaning(training, weights)
    if index_of(strata) is not None:
        aligned(strata, index_of(groups), "strata")
    has_weights = training.is_weighted or training.is_grouped
    if weights is not None and not has_weights:
        raise ValueError("This fit had no weights, so summary takes no weights=.")
    is_sampled = weights == "sampling"
    has_design = groups is not None or strata is not None
    if cov is None:
        needs_sandwich = is_sampled or (weights is None and training.counts.is_soft)
        cov = "cluster" if has_design else "HC0" if needs_sandwich else "fisher"
    if strata is not None and groups is None and has_weights and not is_sampled:
        raise ValueError(
            "strata= takes each row as one draw, which a count or a frequency weight is not. "
            "Pass groups=, or weights='sampling'."
        )
    _require_consistent(cov, is_sampled, has_design)
    return Request(cov, is_sampled, groups, strata)


def _require_consistent(cov: str, is_sampled: bool, has_design: bool) -> None:
    if cov not in _KINDS:
        raise ValueError(f"cov must be 'fisher', 'HC0' to 'HC3' or 'cluster', not {cov!r}.")
    if (cov == "cluster") != has_design:
        raise ValueError("cov='cluster' and groups= go together, or strata= in place of groups=.")
    if cov == "fisher" and is_sampled:
        raise ValueError("cov='fisher' is not valid with sampling weights. Use 'HC0' or 'cluster'.")


def whole_covariance(training: Training, request: Request) -> tuple[Covariance, str]:
    """Of every coordinate of the dual, with a description."""
    inverse = training.inverse_information
    if request.cov == "fisher":
        return inverse.per(training.counts.weight), "Fisher information"
    if request.cov == "cluster":
        likelihood = training.likelihood()
        design, codes = _design(training, likelihood, request)
        spread, kind = _design_spread(training, likelihood, request, design, codes, None)
        clusters = likelihood.information, likelihood.beta, codes, design.clusters
        return with_unseen(inverse.around(spread), *clusters), kind
    if request.cov in _LEVERAGE_EXPONENTS:
        spread = _corrected_spread(training, request, inverse.axes)
    else:
        spread = training.spreads[request.is_sampled]
    if request.cov == "HC1":
        # A separated term is a parameter, though the limit holds it.
        rank = inverse.axes.shape[1] + training.idle.sum()
        spread = spread * _small_sample_factor(training, request, rank)
    unseen = training.unseen_by_rows if training.is_by_row(request.is_sampled) else None
    return replace(inverse.around(spread), unseen=unseen), f"{request.cov} sandwich"


def part_covariance(
    training: Training, likelihood: Likelihood, inverse: Covariance, request: Request
) -> tuple[Covariance, str]:
    """Of the coordinates that `inverse` was made for, with a description."""
    if request.cov == "fisher":
        return inverse.per(likelihood.weight), "Fisher information"
    at = likelihood.information, likelihood.beta, ~likelihood.held
    if request.cov == "cluster":
        design, codes = _design(training, likelihood, request)
        spread, kind = _design_spread(training, likelihood, request, design, codes, inverse.axes)
        return with_unseen_part(replace(inverse, spread=spread), *at, codes, design.clusters), kind
    if request.cov != "HC0":
        raise ValueError(
            f"cov={request.cov!r} needs the rank or the leverages of the whole model, which "
            "terms= does without here. Use 'HC0', or groups=."
        )
    spread = training.spread(likelihood, request.is_sampled, inverse.axes)
    sandwich = replace(inverse, spread=spread)
    if training.cells is not None and training.is_by_row(request.is_sampled):
        rows = likelihood.of_groups(training.cells)
        sandwich = with_unseen_part(sandwich, *at, InMemory(rows), int(rows.max()) + 1)
    return sandwich, "HC0 sandwich"


def _small_sample_factor(training: Training, request: Request, rank: int) -> float:
    counts = training.counts
    draws = counts.rows if training.is_by_row(request.is_sampled) else counts.weight
    if draws <= rank:
        raise ValueError(f"cov='HC1' needs more rows than the {rank:,} parameters.")
    return draws / (draws - rank)


def two_class_dual(training: Training, likelihood: Likelihood, what: str) -> Dual:
    """The information's dual with one score a row, for what needs a leverage."""
    if isinstance(training, ChoiceTraining) or len(training.labels) > 2:
        raise ValueError(f"{what} is for models of two classes, whose rows have a leverage each.")
    dual = likelihood.information
    if isinstance(dual.cumulant, Bernoulli):
        return dual
    return Dual(dual.rows.map(as_two_classes), Bernoulli(), dual.scales, dual.units)


def _corrected_spread(training: Training, request: Request, axes: Array) -> Array:
    likelihood = training.likelihood()
    dual = two_class_dual(training, likelihood, f"cov={request.cov!r}")
    is_by_row = training.is_by_row(request.is_sampled)
    if is_by_row and training.is_grouped:
        raise ValueError(
            f"cov={request.cov!r} does not take soft labels, or counts with sampling weights. "
            "Use 'HC0' or 'HC1'."
        )
    repeats = None if is_by_row else likelihood.weight
    exponent = _LEVERAGE_EXPONENTS[request.cov]
    return corrected_products(dual, likelihood.beta, axes, exponent, repeats)


def _design(
    training: Training, likelihood: Likelihood, request: Request
) -> tuple[SamplingDesign, Rows[Array]]:
    """The design of the clusters, and the cluster of each of the dual's groups."""

    def read(values: Any, what: str) -> tuple[Rows[Array], Array]:
        labels = training.row_labels(values, what)
        if likelihood.kept is not None:
            labels = labels.map(likelihood.of_groups)
        codes, levels = encode_rows(labels, what)
        require_identifiers(as_labels(levels), what)
        return codes, levels

    if request.groups is None:
        training.require_in_memory("strata= without groups=")
        strata, names = read(request.strata, "strata")
        labels = names[in_memory(strata)]
        rows = likelihood.of_groups(training.data[1].index) if training.is_grouped else None
        design = SamplingDesign.of(len(labels), rows, labels)
        codes = np.arange(len(labels)) if design.cluster is None else design.cluster
        return design, InMemory(codes)
    clusters, known = read(request.groups, "groups")
    count = len(known)
    if count < 2:
        raise ValueError("Clustered errors need at least two groups.")
    if request.strata is None:
        return SamplingDesign(None, np.zeros(count, np.intp)), clusters
    design, nested = SamplingDesign.coded((clusters, known), read(request.strata, "strata"))
    assert nested is not None
    return design, nested


def _informative(totals: Matrix) -> Matrix:
    """The totals without those of clusters that the limit fits exactly, which say nothing."""
    mix = np.random.default_rng(0).uniform(1, 2, (1, totals.shape[1]))
    rows = np.flatnonzero(products(totals, mix)[0])
    if len(rows) < 2:
        raise ValueError("Clustered errors need at least two groups that are not separated.")
    return totals.take(rows)


def _design_spread(
    training: Training,
    likelihood: Likelihood,
    request: Request,
    design: SamplingDesign,
    codes: Rows[Array],
    along: Array | None,
) -> tuple[Array, str]:
    count = design.clusters
    if not training.is_in_memory and count * training.size > _MOST_LAZY_TOTALS:
        raise ValueError(
            f"On a Dask collection, groups × parameters may be at most {_MOST_LAZY_TOTALS:,}, "
            f"but there are {count:,} groups and {training.size:,} parameters."
        )
    totals = cluster_totals(likelihood.dual, likelihood.beta, codes, count, along)
    if training.ridge_undone is not None and request.strata is None:
        totals = _informative(totals)
        count = totals.shape[0]
        design = SamplingDesign(None, np.zeros(count, np.intp))
    kind = f"sandwich over {count:,} {training.unit if request.groups is None else 'clusters'}"
    if request.strata is not None:
        kind += f" in {design.strata:,} strata"
    if design.df + 1 < _FEW_CLUSTERS:
        kind += " (too few for the errors to be reliable)"
    return design.spread(totals), kind
