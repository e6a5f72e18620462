"""Find every public callable and its arguments, so that a table of tests can leave none out."""

import dataclasses
import importlib
import inspect
import pkgutil
import types
import typing
from abc import ABC

import maxent
from maxent.distributions.distribution import Distribution

CLASSIFIER_MODULES = (
    "maxent.classifiers",
    "maxent.inference",
    "maxent.presence",
    "maxent.plots.presence",
    "maxent.storage",
    "maxent.testing.assertions",
    "maxent.plots.classifiers",
    "maxent.plots.predictions",
    "maxent.plots.reliability",
)


def _arguments(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("maxent.")


def _methods(kind):
    """The public methods that the library defines, also those inherited from its own classes."""
    for name, member in inspect.getmembers(kind, inspect.isroutine):
        if kind.__name__ == "Masses" and name not in vars(kind):
            continue  # FiniteDistribution's cases run the same code
        if not name.startswith("_") and _is_ours(member):
            yield f"{kind.__name__}.{name}", member


def _descendants(kind):
    yield kind
    for child in kind.__subclasses__():
        if _is_ours(child):
            yield from _descendants(child)


def _exported():
    for module in maxent, maxent.plots, maxent.testing:
        prefix = "" if module is maxent else module.__name__.removeprefix("maxent.") + "."
        for name in module.__all__:
            thing = getattr(module, name)
            if not (inspect.isclass(thing) and issubclass(thing, BaseException)):
                yield prefix + name, thing


def _returned(function, classes):
    """The library's class that a function is declared to return, if any."""
    annotation = inspect.signature(function).return_annotation
    if function is maxent.solve:
        return Distribution
    return classes.get(annotation) if isinstance(annotation, str) else annotation


def _is_result(thing):
    """Only a fit calls the constructor of a result."""
    is_declared = thing is maxent.Moment or not dataclasses.is_dataclass(thing)
    return thing is maxent.ConditionalLogit or not is_declared


def _classes_by_name():
    classes = {}
    for found in pkgutil.walk_packages(maxent.__path__, "maxent."):
        module = importlib.import_module(found.name)
        classes |= {k: v for k, v in inspect.getmembers(module, inspect.isclass) if _is_ours(v)}
    return classes


def entry_points(*, classifiers):
    """The arguments of each entry point, by a name such as "solve" or "Reweighted.mean".

    Entry points are the exported functions and classes, and the public methods of those classes
    and of every type that an entry point is declared to return, subclasses included. They come in
    two halves: with `classifiers`, those of the classifiers, their plots and their assertions.
    """
    classes = _classes_by_name()
    found = {}
    seen = set()
    pending = [(name, thing, thing) for name, thing in _exported()]
    while pending:
        name, thing, owner = pending.pop()
        if owner.__module__.startswith(CLASSIFIER_MODULES) == classifiers and not _is_result(thing):
            found[name] = _arguments(thing)
        returned = thing if inspect.isclass(thing) else _returned(thing, classes)
        is_union = isinstance(returned, types.UnionType)
        for kind in typing.get_args(returned) if is_union else [returned]:
            if not (inspect.isclass(kind) and _is_ours(kind)):
                continue
            for result in set(_descendants(kind)) - seen:
                seen.add(result)
                is_base = inspect.isabstract(result) or ABC in result.__bases__
                if not (is_base or result.__name__.startswith("_")):
                    pending += [(label, method, result) for label, method in _methods(result)]
    return dict(sorted(found.items()))


def arguments(*, classifiers):
    """Every (entry point, argument) pair."""
    found = entry_points(classifiers=classifiers)
    return {(name, argument) for name, own in found.items() for argument in own}
