"""A pytest plugin that runs the tests that take a device on the simulated GPU, and only those.

The tests of operators run twice. First, blocks and warps are shuffled anew for each launch. Then
they run backwards, and the limit of 32-bit indices is so low that small tensors are pooled in
batches or take 64-bit indices.
"""

from pathlib import Path

import pytest

from tools.simulated_gpu import controls

pytest_plugins = ["tests.simulated_gpu.census"]

HERE = Path(__file__).parent
LOW_LIMIT = 150
RUN_TWICE = ("edges", "index", "kernels", "operators", "permute", "pool", "torch_scatter_api")
# The low limit would change the strategies that the first expect, and the others' memory.
RUN_ONCE = (
    "test_strategies.py",
    "test_cuda",
    "test_scratch.py",
    "test_derivatives.py",
    "test_routes.py",
)


def pytest_generate_tests(metafunc):
    folder, *_, name = metafunc.definition.path.relative_to(HERE.parent).parts
    if folder in RUN_TWICE and not name.startswith(RUN_ONCE):
        metafunc.parametrize("runs_backwards", [False, True], ids=["", "backwards"], indirect=True)


@pytest.fixture(autouse=True)
def runs_backwards(request):
    backwards = getattr(request, "param", False)
    controls.configure("backwards" if backwards else "shuffled")
    controls.kernels().set_largest_narrow_index(LOW_LIMIT if backwards else 0)


def pytest_collection_modifyitems(items):
    def is_wanted(item):
        if "device" not in item.fixturenames:
            return item.path.parent == HERE
        unfit = item.get_closest_marker("too_large_to_interpret") or item.get_closest_marker(
            "compiles"
        )
        return item.callspec.params["device"] == "cuda" and not unfit

    items[:] = filter(is_wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    before = controls.launch_count()
    try:
        yield
    finally:
        fault = controls.take_fault()
    assert not fault, f"the test went on after a fault: {fault}"
    if "device" in item.fixturenames and not item.get_closest_marker("may_launch_nothing"):
        assert controls.launch_count() > before, "the test launched none of our kernels"
