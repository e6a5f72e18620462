"""Maximum-entropy modelling, with logistic regression as its conditional case."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from maxent.errors import (
    ConvergenceError,
    InfeasibleError,
    MaxEntError,
    NoMaximumError,
    SeparationError,
    SeparationWarning,
)
from maxent.progress import show_progress

if TYPE_CHECKING:
    from maxent import plots as plots
    from maxent import testing as testing
    from maxent.classifiers.choice import ConditionalLogit as ConditionalLogit
    from maxent.classifiers.conditional import ConditionalMaxEnt as ConditionalMaxEnt
    from maxent.classifiers.formulas import conditional_logit as conditional_logit
    from maxent.classifiers.formulas import logit as logit
    from maxent.classifiers.formulas import probit as probit
    from maxent.classifiers.generative import GenerativeMaxEnt as GenerativeMaxEnt
    from maxent.classifiers.inference.comparison import compare as compare
    from maxent.classifiers.logistic import LogisticRegression as LogisticRegression
    from maxent.classifiers.path import LogisticPath as LogisticPath
    from maxent.classifiers.path import logistic_path as logistic_path
    from maxent.classifiers.probit import ProbitRegression as ProbitRegression
    from maxent.classifiers.validation import LogisticRegressionCV as LogisticRegressionCV
    from maxent.core.existence.separation import Separation as Separation
    from maxent.core.report import Report as Report
    from maxent.distributions.continuous.multivariate import BoxDistribution as BoxDistribution
    from maxent.distributions.continuous.supports import Box as Box
    from maxent.distributions.continuous.supports import Integers as Integers
    from maxent.distributions.continuous.supports import Interval as Interval
    from maxent.distributions.continuous.univariate import (
        IntegerDistribution as IntegerDistribution,
    )
    from maxent.distributions.continuous.univariate import (
        IntervalDistribution as IntervalDistribution,
    )
    from maxent.distributions.factored.distribution import (
        FactoredDistribution as FactoredDistribution,
    )
    from maxent.distributions.factored.product import Product as Product
    from maxent.distributions.finite import Finite as Finite
    from maxent.distributions.information import conditional_entropy as conditional_entropy
    from maxent.distributions.information import entropy as entropy
    from maxent.distributions.information import kl_divergence as kl_divergence
    from maxent.distributions.information import mutual_information as mutual_information
    from maxent.distributions.listed import FiniteDistribution as FiniteDistribution
    from maxent.distributions.many import ManyDistributions as ManyDistributions
    from maxent.distributions.many import solve_many as solve_many
    from maxent.distributions.marginal import Marginal as Marginal
    from maxent.distributions.masses import Masses as Masses
    from maxent.distributions.moment import Moment as Moment
    from maxent.distributions.path import SolutionPath as SolutionPath
    from maxent.distributions.path import solve_path as solve_path
    from maxent.distributions.scaling.table import FittedTable as FittedTable
    from maxent.distributions.scaling.table import fit_table as fit_table
    from maxent.distributions.solve import solve as solve
    from maxent.graphs.ensembles import GraphEnsemble as GraphEnsemble
    from maxent.graphs.ensembles import graph_ensemble as graph_ensemble
    from maxent.graphs.ising import Ising as Ising
    from maxent.graphs.ising import SampledIsing as SampledIsing
    from maxent.graphs.ising import ising as ising
    from maxent.graphs.loglinear import LogLinear as LogLinear
    from maxent.graphs.loglinear import loglinear as loglinear
    from maxent.graphs.potts import Potts as Potts
    from maxent.graphs.potts import SampledPotts as SampledPotts
    from maxent.graphs.potts import potts as potts
    from maxent.inference.summary import Summary as Summary
    from maxent.inference.wald import ChiSquared as ChiSquared
    from maxent.presence.estimator import PresenceMaxEnt as PresenceMaxEnt
    from maxent.storage import load as load
    from maxent.storage import save as save
    from maxent.weighting.balancing import Balanced as Balanced
    from maxent.weighting.balancing import balance as balance
    from maxent.weighting.raking import reweight as reweight
    from maxent.weighting.reweighted import Reweighted as Reweighted
    from maxent.weighting.variance import Estimate as Estimate

# Each name is imported on first use, since scikit-learn alone takes a second to load.
_HOMES = {
    "ConditionalLogit": "classifiers.choice",
    "ConditionalMaxEnt": "classifiers.conditional",
    "conditional_logit": "classifiers.formulas",
    "logit": "classifiers.formulas",
    "probit": "classifiers.formulas",
    "GenerativeMaxEnt": "classifiers.generative",
    "compare": "classifiers.inference.comparison",
    "LogisticRegression": "classifiers.logistic",
    "LogisticPath": "classifiers.path",
    "logistic_path": "classifiers.path",
    "ProbitRegression": "classifiers.probit",
    "LogisticRegressionCV": "classifiers.validation",
    "Separation": "core.existence.separation",
    "Report": "core.report",
    "BoxDistribution": "distributions.continuous.multivariate",
    "Box": "distributions.continuous.supports",
    "Integers": "distributions.continuous.supports",
    "Interval": "distributions.continuous.supports",
    "IntegerDistribution": "distributions.continuous.univariate",
    "IntervalDistribution": "distributions.continuous.univariate",
    "FactoredDistribution": "distributions.factored.distribution",
    "Product": "distributions.factored.product",
    "Finite": "distributions.finite",
    "conditional_entropy": "distributions.information",
    "entropy": "distributions.information",
    "kl_divergence": "distributions.information",
    "mutual_information": "distributions.information",
    "FiniteDistribution": "distributions.listed",
    "ManyDistributions": "distributions.many",
    "solve_many": "distributions.many",
    "Marginal": "distributions.marginal",
    "Masses": "distributions.masses",
    "Moment": "distributions.moment",
    "SolutionPath": "distributions.path",
    "solve_path": "distributions.path",
    "FittedTable": "distributions.scaling.table",
    "fit_table": "distributions.scaling.table",
    "solve": "distributions.solve",
    "GraphEnsemble": "graphs.ensembles",
    "graph_ensemble": "graphs.ensembles",
    "Ising": "graphs.ising",
    "SampledIsing": "graphs.ising",
    "ising": "graphs.ising",
    "LogLinear": "graphs.loglinear",
    "loglinear": "graphs.loglinear",
    "Potts": "graphs.potts",
    "SampledPotts": "graphs.potts",
    "potts": "graphs.potts",
    "Summary": "inference.summary",
    "ChiSquared": "inference.wald",
    "PresenceMaxEnt": "presence.estimator",
    "load": "storage",
    "save": "storage",
    "Balanced": "weighting.balancing",
    "balance": "weighting.balancing",
    "Reweighted": "weighting.reweighted",
    "reweight": "weighting.raking",
    "Estimate": "weighting.variance",
}

__all__ = [
    "ConvergenceError",
    "InfeasibleError",
    "MaxEntError",
    "NoMaximumError",
    "SeparationError",
    "SeparationWarning",
    "show_progress",
]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("plots", "testing"):
        return import_module(f"maxent.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("maxent")
    if name not in _HOMES:
        raise AttributeError(f"module 'maxent' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"maxent.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
