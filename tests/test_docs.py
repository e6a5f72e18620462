"""The code in the README and the docs runs, and the reference is complete."""

import pkgutil
import re
from pathlib import Path

import pytest

import maxent as me

ROOT = Path(__file__).parent.parent
CODE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if CODE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_prints_what_it_shows(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, shown in CODE.findall(page.read_text("utf-8")):
        exec(code, names)
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split()


def test_the_reference_lists_every_public_name_with_a_docstring():
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    modules = me, me.plots, me.testing
    assert {f"{m.__name__}.{name}" for m in modules for name in m.__all__} <= set(listed)
    for name in listed:
        # A dataclass with no docstring is given its signature as one.
        text = pkgutil.resolve_name(name).__doc__
        assert text, name
        assert not text.startswith(name.rpartition(".")[2] + "("), name


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = {page.name for page in ROOT.glob("docs/*.md")} - {"api.md"}
    assert set(re.findall(r"\(docs/([\w-]+\.md)", readme)) == pages
