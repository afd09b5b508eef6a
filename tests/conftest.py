import gc
import os

import hypothesis
import pytest
import torch

import torch_ops

# Seeded, so that a failure always reproduces. EXAMPLES sets how many cases each property gets.
hypothesis.settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("EXAMPLES", "200")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def runs_on_cuda(item):
    return hasattr(item, "callspec") and item.callspec.params.get("device") == "cuda"


def pytest_collection_modifyitems(config, items):
    # Skipping thousands of tests one by one would take half a minute.
    has_gpu = torch.cuda.is_available() and torch_ops.build_info()["cuda_architectures"]
    if not has_gpu and not hasattr(config, "interpreted"):
        config.hook.pytest_deselected(items=[item for item in items if runs_on_cuda(item)])
        items[:] = [item for item in items if not runs_on_cuda(item)]
    # pytest-xdist deals out the first tests in turn. Later, one worker may take several in a row.
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


def pytest_collection_finish():
    # Or each full collection would walk all of PyTorch's modules, and every test, again.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def seed():
    # torch.manual_seed would record a traceback for each kind of device that is absent.
    torch.default_generator.manual_seed(0)
    if torch.cuda.is_available():
        torch.cuda.manual_seed_all(0)


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()
    quick_and_uncached = {
        "fx_graph_cache": False,  # the caches do not know that the library was rebuilt
        # Inductor's own code only surrounds our calls, and tuning it takes most of a test's time.
        "aot_inductor.compile_wrapper_opt_level": "O0",
        "cpp.vec_isa_ok": False,
        "compile_threads": 1,  # the tests already use every core
    }
    with (
        torch._inductor.config.patch(quick_and_uncached),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield
