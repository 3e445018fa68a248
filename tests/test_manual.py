"""The code in the manual and in the docstrings runs, and warns of nothing."""

import doctest
import pkgutil
import re
import runpy
from importlib import import_module
from pathlib import Path

import condist
import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(condist.__path__, "condist.")]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.filterwarnings("error")


def script_of(page):
    """The page's Python blocks, each on its own lines so that a traceback points into the page."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in PYTHON_BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    return tmp_path


@pytest.mark.parametrize("page", list(filter(script_of, PAGES)), ids=lambda page: page.name)
def test_the_python_blocks_of_a_page_run_in_order(page, empty_folder):
    script = empty_folder / page.name
    script.write_text(script_of(page), encoding="utf-8")
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize(
    "module",
    [
        m
        for m in map(import_module, MODULES)
        if any(t.examples for t in doctest.DocTestFinder().find(m))
    ],
    ids=lambda module: module.__name__,
)
def test_the_docstring_examples_give_what_they_show(module, empty_folder):
    public = {name: getattr(condist, name) for name in condist.__all__}
    assert doctest.testmod(module, extraglobs=public, verbose=False).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_navigation_lists_every_page():
    listed = re.findall(r"[\w/-]+\.md$", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"), re.M)
    assert {ROOT / "docs" / name for name in listed} == set((ROOT / "docs").rglob("*.md"))
