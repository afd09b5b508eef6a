"""The tests that only `make cuda-check` runs, since they need what it builds."""

import ctypes
import subprocess
import sys

import pytest
import torch

from tests.support.helpers import channels_last, contiguous, ops
from tests.support.processes import ROOT, run_program
from tests.support.programs import run_test_program
from tools.simulated_gpu import controls


@pytest.mark.parametrize(
    ("program", "last_test"),
    [
        ("kernels/cuda/cuda_reducers", "bags, with a reducer of two parts"),
        ("ptx/ptx_faults", "the orders of blocks and warps"),
        ("ptx/ptx_semantics", "counts"),
    ],
)
def test_program(program, last_test):
    assert run_test_program(program)[-1] == last_test


def test_a_driver_or_a_gpu_that_the_build_lacks_is_told_what_to_do():
    driver, gpu, other = run_test_program("kernels/cuda/cuda_errors")
    assert driver.startswith("35 torch_ops was built with CUDA 1")
    assert "Update the driver, or build torch_ops for your CUDA" in driver
    assert gpu.startswith("209 torch_ops has no kernels for this GPU. Build it where")
    assert other == "700 torch_ops: CUDA error: an illegal memory access was encountered"


@pytest.mark.parametrize("launched", [[0, 1], [0, 0]])
def test_a_kernel_that_is_never_launched_fails_the_run(tmp_path, launched):
    (tmp_path / "test_it.py").write_text(f"""
import ctypes, pytest
kernels = ctypes.CDLL("{controls.BUILD_TREE / "tests/simulated_gpu/libcensus_kernels.so"}")
@pytest.mark.parametrize("number", {launched})
def test_launch(number):
    kernels.launch(number)
""")
    command = [sys.executable, "-m", "pytest", "-n2", tmp_path]
    command += ["-p", "tests.simulated_gpu.census", "--every-kernel"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert "2 passed" in run.stdout
    is_missed = 1 not in launched
    assert ("never launched: void numbered<1>()" in run.stdout) == is_missed
    assert run.returncode == is_missed


def test_the_host_calls_no_device_function():
    """Inside a lambda, nvcc may compile such a call to exit(1) without a word."""
    wanted = run_program("nm", "--undefined-only", "--dynamic", controls.KERNELS)
    assert " memcpy" in wanted
    assert " exit" not in wanted


@pytest.mark.parametrize("bits", [17, 32, 64])
def test_division_by_multiplying(bits):
    """Up to the largest signed index, which tensors that fit here come nowhere near."""
    divide = controls.kernels().divide
    divide.argtypes, divide.restype = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int], ctypes.c_int64
    largest = 2 ** (bits - 1) - 1
    edges = {base**power + step for base in (2, 3, 7) for power in range(64) for step in (-1, 0, 1)}
    for divisor in (edge for edge in edges if 1 <= edge <= largest):
        last = largest // divisor * divisor
        for dividend in (n for n in {*edges, last - 1, last} if n <= largest):
            assert divide(dividend, divisor, bits) == dividend // divisor


@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize("lookups", [1000, 8000, 40_000])
def test_indices_in_order_are_not_sorted(device, reduce, lookups):
    def sorting(indices):
        updates = torch.ones(lookups, device=device)
        counts = controls.counts_of(lambda: ops.scatter(updates, indices, 60_000, reduce=reduce))
        sorts = [one for one in counts if any(n in one["kernel"] for n in ("Sort", "MoveTiles"))]
        return sum(one["bank_passes"] for one in sorts)

    indices = torch.randint(60_000, (lookups,), device=device)
    assert sorting(indices.sort().values) < sorting(indices) / 10


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_gradient_of_a_scatters_max_takes_one_memset_and_one_kernel(device, dtype):
    updates = torch.randn(50, 8, dtype=dtype, device=device, requires_grad=True)
    result = ops.scatter(updates, torch.randint(9, (50,), device=device), 9, reduce="max")
    memset, kernel = controls.counts_of(result.sum().backward)
    assert memset["kernel"] == ""
    assert "PlaceDistinct" in kernel["kernel"]


@pytest.mark.parametrize("layout", [contiguous, channels_last])
def test_unpooling_with_shuffled_indices_is_linear(device, layout):
    def sectors_read(count):
        x = layout(torch.ones(1, 2, count, device=device)).requires_grad_()
        indices = layout(torch.randint(4 * count, x.shape, device=device))
        counts = controls.counts_of(
            lambda: ops.max_unpool(x, indices, [4 * count]).sum().backward()
        )
        return sum(launch["sectors"] for launch in counts)

    assert sectors_read(160_000) < 6 * sectors_read(40_000)  # quadratic would be 16
