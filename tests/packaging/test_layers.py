"""Each folder sees only what the architecture page says that it may, and none sees itself again."""

import graphlib
import re
from collections import defaultdict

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
    assert set(MAY_SEE) == {path.name for path in SOURCES.iterdir() if path.is_dir()}


@pytest.mark.parametrize("folder", MAY_SEE)
def test_a_folder_sees_just_what_the_page_says(folder):
    seen = {owner(quote, name) for _, quote, name in includes(folder)}
    assert (seen | {folder}) - {None} == MAY_SEE[folder]


def test_code_that_is_built_once_sees_no_instruction_set():
    crossings = [
        (s.name, name) for s, _, name in includes("") if ".isa." in name and ".isa." not in s.name
    ]
    assert crossings == []


def test_no_folder_includes_one_that_includes_it():
    """At any depth: two folders are compared where their paths part."""
    seen = defaultdict(set)
    for source, quote, name in includes(""):
        if quote == '"' and (SOURCES / name).is_file():
            ours, theirs = source.parent.relative_to(SOURCES).parts, tuple(name.split("/")[:-1])
            for depth in range(1, min(len(ours), len(theirs)) + 1):
                if ours[:depth] != theirs[:depth]:
                    seen[ours[:depth]].add(theirs[:depth])
                    break
    assert ("core",) in seen[("cpu",)]
    graphlib.TopologicalSorter(seen).prepare()


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [("torch_ops", []), ("benchmarks", []), ("tools", ["benchmarks"]), ("tests", ["tools"])],
)
def test_tests_tools_and_benchmarks_depend_in_one_direction(folder, allowed):
    sources = [
        path for kind in ("py", "h", "cpp", "cu") for path in ROOT.glob(f"{folder}/**/*.{kind}")
    ]
    text = "\n".join(source.read_text() for source in sources)
    used = re.findall(
        r'^\s*(?:from |import |#include ")(benchmarks|tests|tools)\b', text, re.MULTILINE
    )
    assert set(used) - {folder} == set(allowed)
