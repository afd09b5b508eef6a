"""The documentation's examples run, and its links lead somewhere.

A Python block that has the line `import torch` starts an example, and the page's later blocks
continue it. A `pycon` block must print what it shows. So must a `python` block that a `text` block
follows, apart from its decimal numbers, which are times.
"""

import contextlib
import doctest
import inspect
import io
import re
import shlex
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

import torch_ops
from tests.support.helpers import HAS_GPU, needs_torchscript
from tests.support.processes import ROOT, run_program, run_python
from tests.support.programs import build_libtorch_programs

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
OPTIONAL_PACKAGES = {"torchvision": "torchvision", "onnx": "onnxscript"}


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str
    output: str | None

    @property
    def place(self):
        return f"{self.page.name}:{self.line}"


def blocks_of(page):
    text = page.read_text()
    for match in FENCED.finditer(text):
        output = re.match(r"\s*```text\n(.*?)```", text[match.end() :], re.DOTALL)
        line = text.count("\n", 0, match.start(2))
        yield Block(page, line, match[1], textwrap.dedent(match[2]), output and output[1])


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def written_in(*languages):
    return [block for block in BLOCKS if block.language in languages]


def each_block(blocks):
    return pytest.mark.parametrize("block", blocks, ids=lambda block: block.place)


def test_every_block_is_in_a_language_that_is_checked():
    assert BLOCKS == written_in("python", "pycon", "cpp", "cmake", "sh", "text")
    assert [block.place for block in written_in("python", "text") if ">>> " in block.code] == []


def python_examples():
    examples = []
    for block in written_in("python", "pycon"):
        is_first = not examples or examples[-1][-1].page != block.page
        if is_first or re.search(r"^(>>> )?import torch$", block.code, re.MULTILINE):
            examples.append([])
        examples[-1].append(block)
    return examples


def source(example):
    return "".join(block.code for block in example)


def with_marks(example):
    code, name, marks = source(example), example[0].place, []
    if "torch.jit." in code or "torch_geometric" in code:
        marks.append(needs_torchscript)
    if re.search(r"""["'.]cuda\b""", code):
        marks.append(pytest.mark.skipif(not HAS_GPU, reason="no CUDA device, or no build for it"))
        name += "-cuda"  # by which `make gpu-check` selects it
    return pytest.param(example, marks=marks, id=name)


@contextlib.contextmanager
def first_of_two_ranks():
    """The other is make-believe, so the shards have the right shapes but not the right values."""
    if not torch.distributed.is_available():
        pytest.skip("PyTorch was built without distributed support")
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def without_times(printed):
    return re.sub(r"\d+\.\d+", "#", printed).split()


def run_block(block, scope):
    if block.language == "pycon":
        test = doctest.DocTestParser().get_doctest(
            block.code, {}, block.place, str(block.page), block.line
        )
        test.globs = scope  # the constructor would copy it
        failures = []
        results = doctest.DocTestRunner(verbose=False).run(test, None, failures.append, False)
        assert results.attempted
        assert not results.failed, "".join(failures)
        return
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile("\n" * block.line + block.code, block.page, "exec"), scope)
    if block.output:
        assert without_times(printed.getvalue()) == without_times(block.output)
    if "print(torch_ops.explain(" in block.code:
        assert re.search(r"^(\d+) of \1 calls run our kernels", printed.getvalue(), re.MULTILINE)


@pytest.fixture
def run_example(request, tmp_path, monkeypatch):
    """In this process, because a new one takes seconds to start. It leaves no acceleration on."""
    accelerate = torch_ops.accelerate

    def accelerate_until_the_end(**keywords):
        handle = accelerate(**keywords)
        request.addfinalizer(handle.remove)
        return handle

    monkeypatch.setattr(torch_ops, "accelerate", accelerate_until_the_end)
    monkeypatch.setattr("torch_ops._explain._SECONDS", 0)
    monkeypatch.setattr("torch_ops._explain._FEWEST_ROUNDS", 1)
    monkeypatch.chdir(tmp_path)

    def run(example):
        code, scope = source(example), {"__name__": "example"}
        for word, package in OPTIONAL_PACKAGES.items():
            if word in code:
                pytest.importorskip(package)
        if re.search(r"torch\.(compile|_inductor)", code):
            request.getfixturevalue("fresh_compiler")
        with first_of_two_ranks() if "torch.distributed" in code else contextlib.nullcontext():
            for block in example:
                run_block(block, scope)

    return run


EXAMPLES = python_examples()
PACKAGING = next(example for example in EXAMPLES if 'package_path="model.pt2"' in source(example))


@pytest.mark.parametrize("example", [with_marks(e) for e in EXAMPLES if e is not PACKAGING])
def test_python_example(example, run_example):
    run_example(example)


def commands(block):
    lines = (
        shlex.split(line, comments=True) for line in block.code.replace("\\\n", "").split("\n")
    )
    return list(filter(None, lines))


BUILDING = next(block for block in written_in("sh") if "examples/libtorch" in block.code)


@pytest.mark.slow
@pytest.mark.xdist_group("libtorch")
def test_the_package_runs_in_python_and_in_cpp(run_example, tmp_path, capsys):
    """The tests' own build of the programs stands in for the page's, which would repeat it."""
    configure, build, (program, package, *row) = commands(BUILDING)
    tree, name = program.rsplit("/", 1)
    assert configure[:-1] == ["cmake", "-S", "examples/libtorch", "-B", tree]
    assert build == ["cmake", "--build", tree]
    exec(re.fullmatch(r"-DCMAKE_PREFIX_PATH=\$\(python -c '(.*)'\)", configure[-1])[1], {})
    assert capsys.readouterr().out == f"{torch_ops.cmake_prefix_path}\n"

    run_example(PACKAGING)
    programs = build_libtorch_programs() / "examples"
    assert run_program(programs / name, tmp_path / package, *row) == BUILDING.output


@each_block(written_in("cpp", "cmake"))
def test_a_cpp_or_cmake_example_is_part_of_a_program_that_is_tested(block):
    def lines(text):
        return "".join(f"\n{line.strip()}" for line in text.splitlines()) + "\n"

    files = (ROOT / "examples/libtorch").iterdir()
    assert any(lines(block.code) in lines(path.read_text()) for path in files)


def check_make(arguments):
    rules = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("cmake/*.mk")])
    variables = dict(word.split("=", 1) for word in arguments if "=" in word)
    targets = [word for word in arguments if "=" not in word]
    assert set(targets) <= set(
        " ".join(re.findall(r"^([a-z][\w -]*):", rules, re.MULTILINE)).split()
    )
    assert set(variables) <= set(re.findall(r"\$\((\w+)", rules))


def check_pip(arguments):
    """`make test-install` runs it with these same options and packages."""
    tested = (ROOT / "tests/packaging/installation.py").read_text()
    words = set(arguments) - {".", "dist/torch_ops-*.whl"}
    assert [word for word in words if f'"{word}"' not in tested] == []


@each_block([block for block in written_in("sh") if block is not BUILDING])
def test_a_shell_example_names_what_exists(block):
    """These would install and compile, or take minutes, so they are checked and not run."""
    checks = {"make": check_make, "pip": check_pip, "uv": check_pip}
    for program, *arguments in commands(block):
        assert program in checks, f"nothing checks a command of {program}"
        checks[program](arguments)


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


@pytest.mark.extended
def test_the_graph_network_learns_as_with_stock_operators():
    printed = run_python("examples/train_graph_network.py", "--steps", "12")
    figures = r"([\d.]+) ms a step .* \+ *(\d+) MiB .* loss ([\d.]+)"
    (_, stock_memory, stock_loss), (_, memory, loss) = re.findall(figures, printed)
    assert float(loss) == pytest.approx(float(stock_loss), abs=0.01)
    assert float(loss) < 0.5  # guessing gives 0.69
    assert int(memory) < int(stock_memory)


@pytest.mark.extended
def test_the_potential_learns_forces_with_the_gradients_of_stock():
    printed = run_python("examples/train_potential.py", "--steps", "40")
    assert printed.count("gradients agree") == 2
    first, *_, last = map(float, re.findall(r"([\d.]+) in force", printed))
    assert last < first / 2
