"""Every example in a docstring runs, and prints what it shows."""

import doctest
import importlib
import pkgutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import maxent as me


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
