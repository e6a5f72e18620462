"""Public signatures say what they take and return."""

import inspect
import re
import sys
import typing
from typing import Any

import pytest

import maxent as me
from maxent import typing as aliases
from maxent.classifiers.keywords import ChoiceOptions, LinearOptions, PathOptions
from maxent.distributions.moment import MomentOptions
from maxent.distributions.path import SolveOptions
from maxent.testing.assertions import CheckOptions
from maxent.testing.case import read_case
from tests.public import CLASSES, FUNCTIONS, METHODS, PROPERTIES, fields, parameters

ALIASES = {name: getattr(aliases, name) for name in aliases.__annotations__}


def has_any(annotation, module, is_result):
    """Whether `Any` is there, in so many words or behind an alias that is not a public one."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if not isinstance(annotation, str):
        if annotation is Any or annotation is inspect.Parameter.empty:
            return True
        parts = annotation if isinstance(annotation, list) else typing.get_args(annotation)
        is_named = annotation in ALIASES.values()
        return not is_named and any(has_any(part, module, is_result) for part in parts)
    names = set(re.findall(r"[\w.]+", annotation))
    if "Shaped" in names and not is_result:
        return True
    scope = vars(sys.modules[module]) | {"Any": Any, "typing.Any": Any}
    known = [scope[name] for name in (names - {"Shaped"}) & set(scope)]
    return any(has_any(value, module, is_result) for value in known if not isinstance(value, str))


def annotations():
    """Each with its place, its module, and whether a user receives the value."""
    for name, function in (FUNCTIONS | METHODS | PROPERTIES).items():
        yield f"{name} ->", inspect.signature(function).return_annotation, function.__module__, True
        for argument, parameter in parameters(function).items():
            yield f"{name}({argument})", parameter.annotation, function.__module__, False
    for name, kind in CLASSES.items():
        for field, (annotation, owner) in fields(kind).items():
            yield f"{name}.{field}", annotation, owner.__module__, kind is not me.Moment
        for argument, parameter in parameters(kind).items():
            if not argument.startswith("_") and argument not in fields(kind):
                yield f"{name}({argument})", parameter.annotation, kind.__init__.__module__, False


def test_no_public_signature_has_any():
    found = {place: rest for place, *rest in annotations()}
    assert {"solve(prior)", "Moment.r", "Report.table ->", "LogisticRegression(l2)"} <= set(found)
    assert [place for place, rest in found.items() if has_any(*rest)] == []


Disguised = list[Any]


@pytest.mark.parametrize(
    "annotation", [Any, dict[str, Any], "Any | None", "Disguised", "Shaped", list["Any"]]
)
def test_any_is_found_in_each_spelling(annotation):
    assert has_any(annotation, __name__, is_result=False)


def test_one_alias_alone_stands_for_any():
    assert [name for name, alias in ALIASES.items() if alias is Any] == ["Shaped"]


@pytest.mark.parametrize(
    ("options", "receiver", "others"),
    [
        (LinearOptions, me.LogisticRegression, "formula"),
        (PathOptions, me.LogisticRegression, "l2 l1 firth"),
        (ChoiceOptions, me.ConditionalLogit, ""),
        (SolveOptions, me.solve, "support constraints"),
        (MomentOptions, me.Moment, "r target lower upper"),
        (CheckOptions, read_case, "model X y"),
    ],
)
def test_passed_keywords_are_those_of_their_receiver(options, receiver, others):
    assert options.__optional_keys__ == set(parameters(receiver)) - set(others.split())
