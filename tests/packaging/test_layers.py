"""Each folder of csrc includes only what the architecture page says that it may see."""

import re

import pytest

from tests.support.processes import ROOT

SOURCES = ROOT / "csrc"
TABLE = re.findall(
    r"^\| `csrc/(\w+)/` \|.*\| (.*) \|$", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
)
MAY_SEE = {
    folder: {folder, *re.findall(r"(?<=`)\w+(?=/`)|PyTorch", seen)} for folder, seen in TABLE
}


def includes(folder):
    for source in (SOURCES / folder).rglob("*.*"):
        for quote, name in re.findall(
            r'^#\s*include ([<"])(.*)[>"]', source.read_text(), re.MULTILINE
        ):
            yield source, quote, name


def owner(quote, name):
    """The folder of a header, or None for the standard library's and CUDA's."""
    if (SOURCES / "include" / name).is_file():
        return "include"
    if quote == "<" and not any((root / name).is_file() for root in (SOURCES, ROOT)):
        return "PyTorch" if name.startswith(("ATen/", "c10/", "torch/")) else None
    assert ".." not in name
    assert (SOURCES / name).is_file(), f"{name} is not under csrc"
    return name.split("/")[0]


def test_the_page_lists_every_folder():
    assert set(MAY_SEE) == {path.name for path in SOURCES.iterdir()}


@pytest.mark.parametrize("folder", MAY_SEE)
def test_a_folder_sees_just_what_the_page_says(folder):
    seen = {owner(quote, name) for _, quote, name in includes(folder)}
    assert (seen | {folder}) - {None} == MAY_SEE[folder]


def test_code_that_is_built_once_sees_no_instruction_set():
    crossings = [
        (s.name, name) for s, _, name in includes("") if ".isa." in name and ".isa." not in s.name
    ]
    assert crossings == []
