"""The documentation's examples run, and its links lead somewhere."""

import doctest
import re

import pytest

import torch_ops
from tests.support.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_examples(page):
    """Each `python` block runs, and each `pycon` block prints what it shows."""
    blocks = re.findall(
        r"^```(python|pycon)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    )
    assert blocks
    scope = {}
    for kind, code in blocks:
        if kind == "python":
            exec(code, scope)
        else:
            test = doctest.DocTestParser().get_doctest(code, scope, page, page, 0)
            assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
            scope = test.globs


def test_the_reference_names_everything_public():
    text = (ROOT / "docs/api.md").read_text().replace("{1,2,3}", "N")
    for name in torch_ops.__all__ + torch_ops.nn.__all__:
        assert re.sub(r"[123]d$", "Nd", name) in text


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
