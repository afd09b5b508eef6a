"""The documentation's examples run, and its links lead somewhere."""

import doctest
import inspect
import re

import pytest

import torch_ops
from tests.support.helpers import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    text = (ROOT / page).read_text()
    blocks = re.findall(r"^```(python|pycon)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    return blocks


def test_the_references_examples():
    """Each `python` block runs, and each `pycon` block prints what it shows."""
    scope = {}
    for kind, code in examples("docs/api.md"):
        if kind == "python":
            exec(code, scope)
        else:
            test = doctest.DocTestParser().get_doctest(code, scope, "api.md", "api.md", 0)
            assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
            scope = test.globs


@pytest.mark.parametrize("page", ["README.md", "docs/models.md"])
def test_examples_that_accelerate_their_process(page):
    pytest.importorskip("torchvision")
    printed = run_python("-c", "".join(code for _, code in examples(page)))
    assert re.search(r"^(\d+) of \1 calls run our kernels", printed, re.MULTILINE)


def documented_signatures():
    """Each `name(arguments)` of the reference, with the names of its arguments."""
    text = (ROOT / "docs/api.md").read_text()
    text = re.sub(r"^```py.*?^```", "", text, flags=re.MULTILINE | re.DOTALL)
    for name, ranks, arguments in re.findall(
        r"(\w+)(\{1,2,3\}d|\{2,3\}d)?\((.*?)\)", text, re.DOTALL
    ):
        names = [re.match(r"[\s*]*(\w*)", part)[1] for part in arguments.split(",")]
        for full in [f"{name}{rank}d" for rank in re.findall(r"\d", ranks)] or [name]:
            yield full, [name for name in names if name]


def test_the_reference_gives_every_functions_arguments():
    documented = list(documented_signatures())
    for name in torch_ops.__all__:
        if callable(function := getattr(torch_ops, name)) and not inspect.isclass(function):
            assert (name, [*inspect.signature(function).parameters]) in documented


def test_the_reference_has_a_row_for_every_module():
    text = (ROOT / "docs/api.md").read_text()
    cells = " ".join(re.findall(r"^\| (`[A-Z].*?) \|", text, re.MULTILINE))
    listed = {
        name + suffix
        for name, ranks in re.findall(r"`(\w+)(\{1,2,3\}d)?", cells)
        for suffix in (["1d", "2d", "3d"] if ranks else [""])
    }
    assert listed == set(torch_ops.nn.__all__)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.slow
def test_the_graph_network_learns_as_with_stock_operators():
    printed = run_python("examples/train_graph_network.py", "--steps", "12")
    figures = r"([\d.]+) ms a step .* \+ *(\d+) MiB .* loss ([\d.]+)"
    (_, stock_memory, stock_loss), (_, memory, loss) = re.findall(figures, printed)
    assert float(loss) == pytest.approx(float(stock_loss), abs=0.01)
    assert float(loss) < 0.5  # guessing gives 0.69
    assert int(memory) < int(stock_memory)
