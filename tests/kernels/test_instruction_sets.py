"""Every build of the CPU kernels: that each is right, that they agree, and that they stay apart."""

import platform
import re
import subprocess
from pathlib import Path

import pytest

import torch_ops
from tests.support.processes import ROOT, run_python
from tests.support.programs import run_test_program

SETS = ["DEFAULT", "AVX2", "AVX512"]
IN_USE = torch_ops.build_info()["cpu_capability"]
NARROWER = SETS[: SETS.index(IN_USE)]


@pytest.mark.extended
@pytest.mark.slow
@pytest.mark.parametrize("name", NARROWER)
def test_kernel_tests_pass_on_each_narrower_set(name):
    environment = {"ATEN_CPU_CAPABILITY": name.lower()}
    chosen = run_python(
        "-c", "import torch_ops; print(torch_ops.build_info()['cpu_capability'])", **environment
    )
    assert chosen.strip() == name
    files = [
        *ROOT.glob("tests/*/test_kernels.py"),
        *ROOT.glob("tests/*/test_strategies.py"),
        *(
            ROOT / f"tests/operators/test_{topic}.py"
            for topic in ("long_sums", "tensor_kinds", "threads")
        ),
    ]
    # How work reaches threads and processes is the same on every set.
    wanted = "not cuda and (bit_identical or not test_threads)"
    assert " passed" in run_python(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", wanted, *files, **environment
    )


@pytest.mark.parametrize("name", [*NARROWER, IN_USE])
@pytest.mark.parametrize(
    ("program", "last_test"),
    [("vectors", "copies"), ("reducers", "weighted bags, added to a destination")],
)
def test_cpp_tests_pass_on_each_set(name, program, last_test):
    built_as = "baseline" if name == "DEFAULT" else name.lower()
    assert run_test_program(f"{program}_{built_as}")[-1] == last_test


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has several builds")
def test_avx_instructions_appear_only_in_their_own_namespaces():
    """The linker keeps one copy of an inline function, and could keep one that needs AVX-512."""
    library = Path(torch_ops.__file__).parent / "lib/libtorch_ops_kernels.so"
    listing = subprocess.run(
        ["objdump", "-d", "--no-show-raw-insn", library], capture_output=True, text=True, check=True
    ).stdout
    users = {"avx2": set(), "avx512": set()}
    for name, code in re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)*)", listing, re.MULTILINE):
        if re.search(r"%zmm|%k[0-7]|%[xy]mm(1[6-9]|[23]\d)", code):
            users["avx512"].add(name)
        elif re.search(r":\tv\w+", code):
            users["avx2"].add(name)
    assert users["avx2"]
    assert users["avx512"]
    assert not {name for name in users["avx512"] if "6avx512" not in name}
    assert not {name for name in users["avx2"] if not re.search("4avx2|6avx512", name)}
