"""docs/storage.md is the file format's specification, so it must match the code."""

import dataclasses
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import condist
import pytest
from condist.storage.records import FORMAT, KINDS

for module in pkgutil.walk_packages(condist.__path__, "condist."):
    import_module(module.name)

PAGE = (Path(__file__).parents[2] / "docs" / "storage.md").read_text(encoding="utf-8")
#: Each kind with the text of its fields.
ROWS = [
    (kind, text)
    for kinds, text in re.findall(r"^\| (`.+?) \| (.+) \|$", PAGE, re.MULTILINE)
    for kind in re.findall(r"`(\w+)`", kinds)
]


def saved_fields(cls):
    if dataclasses.is_dataclass(cls):
        return {field.name for field in dataclasses.fields(cls)}
    return set(cls([0])._fields()) if cls is condist.Atoms else {"model_"}


def test_each_kind_has_one_row():
    assert sorted(kind for kind, _ in ROWS) == sorted(KINDS)


@pytest.mark.parametrize(("kind", "text"), ROWS, ids=[kind for kind, _ in ROWS])
def test_a_row_names_the_fields_of_its_kind(kind, text):
    outside_brackets = re.sub(r"\(.*?\)", "", text)
    assert set(re.findall(r"`(\w+)`", outside_brackets)) == saved_fields(KINDS[kind])


def test_each_format_has_a_row():
    assert re.findall(r"^\| (\d+) \|", PAGE, re.MULTILINE) == [str(k + 1) for k in range(FORMAT)]
