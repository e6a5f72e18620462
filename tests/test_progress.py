"""The status line shows in a terminal or a notebook, and only there."""

import io
import re
import sys
import warnings

import numpy as np
import pytest

import maxent as me
from maxent import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def shown_on(stream, monkeypatch, delay=0.0):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_DELAY", delay)
    rng = np.random.default_rng(0)
    me.LogisticRegression().fit(rng.normal(size=(200, 3)), rng.random(200) < 0.5)
    me.solve(me.Finite(range(6)), [me.Moment(lambda x: x, 2)])
    return stream.getvalue()


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_a_long_fit_shows_its_residual_and_clears_the_line(stream, monkeypatch):
    text = shown_on(stream(), monkeypatch)
    assert len(re.findall(r"maxent: step 1, residual \d\.\de-\d\d", text)) == 2
    assert "\n" not in text
    assert not text.split("\r")[-2].strip()


def test_a_warning_gets_a_line_of_its_own(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Terminal())
    monkeypatch.setattr(progress, "_DELAY", 0)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda *_: stream.write("warning")
        me.LogisticRegression().fit([[0], [1]], [0, 1])
    assert re.search(r"maxent: step .*\r +\rwarning$", stream.getvalue())


def test_short_fits_pipes_and_logs_show_nothing(monkeypatch):
    assert shown_on(Terminal(), monkeypatch, delay=3600) == ""
    assert shown_on(io.StringIO(), monkeypatch) == ""


def test_it_can_be_turned_off(monkeypatch):
    me.show_progress(False)
    try:
        assert shown_on(Terminal(), monkeypatch) == ""
    finally:
        me.show_progress()
