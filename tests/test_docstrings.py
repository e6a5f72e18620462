"""Public docstrings have their sections, and every example runs and prints what it shows."""

import doctest
import importlib
import inspect
import pkgutil
import re
from dataclasses import is_dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import maxent as me
from tests.public import CLASSES, EXPORTED, METHODS, PROPERTIES, fields, parameters


def examples():
    for found in pkgutil.walk_packages(me.__path__, "maxent."):
        module = importlib.import_module(found.name)
        yield from (test for test in doctest.DocTestFinder().find(module) if test.examples)


@pytest.mark.parametrize("example", list(examples()), ids=lambda example: example.name)
def test_an_example(example, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    # A reader has these three imports, and none of the module's own names.
    example.globs = {"me": me, "np": np, "pd": pd}
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    plt.close("all")
    assert not result.failed


# Only a fit makes these, so their constructors are no part of the interface.
RESULTS = {
    name
    for name, kind in CLASSES.items()
    if is_dataclass(kind) and kind not in (me.Moment, me.Interval, me.Integers, me.Box)
} | {"SampledIsing", "SampledPotts"}
# The solver calls these, and the reference leaves them out.
INTERNAL = re.compile(r"(Finite|Interval|Integers|Box|Product|Marginal|Moment)\.(?!from_samples)")
DOCUMENTED = {
    name: thing
    for name, thing in (EXPORTED | METHODS).items()
    if name not in RESULTS and not INTERNAL.match(name) and name != "ConditionalLogit.fit"
}
ENTRY_POINTS = [
    name
    for name, thing in EXPORTED.items()
    if name not in {*RESULTS, "ConditionalLogit", "ChiSquared"}
    and not (name in CLASSES and issubclass(thing, Exception))
]
# Every other entry point is a method from the literature.
WITHOUT_A_SOURCE = re.compile(
    r"Finite|Interval|Integers|Box|Moment|Marginal|solve_many|logit|probit|GenerativeMaxEnt"
    r"|save|load|show_progress|plots\.(?!calibration).*|testing\.(?!assert_maximum_entropy).*"
)


def sections(thing):
    parts = re.split(r"^(\w+)\n-+\n", inspect.cleandoc(thing.__doc__ or ""), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def names_in(section):
    heads = [line.partition(" :")[0] for line in section.splitlines() if line[:1].strip()]
    return {name.strip(" *") for head in heads for name in head.split(",")}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_parameters_and_returns(name):
    thing = DOCUMENTED[name]
    found = sections(thing)
    listed, taken = names_in(found.get("Parameters", "")), parameters(thing)
    assert thing.__doc__
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
        # The keywords that it passes on may be listed one by one.
        assert listed >= set(taken) or listed > set(list(taken)[:-1])
    else:
        assert listed == set(taken)
    if name not in CLASSES:
        returns = inspect.signature(thing).return_annotation not in (None, "None")
        assert ("Returns" in found) == returns


def test_properties_and_fields_are_described():
    for name, kind in CLASSES.items():
        listed = {
            n for base in kind.__mro__ for n in names_in(sections(base).get("Attributes", ""))
        }
        own = {f"{base.__name__}.{member}" for base in kind.__mro__ for member in vars(base)}
        bare = {
            member.__name__
            for key, member in PROPERTIES.items()
            if key in own and not member.__doc__
        }
        assert bare | set(fields(kind) if name in RESULTS else ()) <= listed, name


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_an_entry_point_has_an_example_and_its_source(name):
    found = sections(EXPORTED[name])
    assert ">>>" in found["Examples"]
    if not WITHOUT_A_SOURCE.fullmatch(name):
        assert "References" in found


def test_a_reference_has_authors_a_year_a_title_and_a_place():
    for name, thing in (EXPORTED | METHODS).items():
        for reference in filter(str.strip, sections(thing).get("References", "").split("\n\n")):
            assert re.fullmatch(r"\D+ \(\d{4}\)\. [^.]+\. .+\.", " ".join(reference.split())), name
