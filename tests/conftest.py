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


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
        if not torch_ops.build_info()["cuda_architectures"]:
            pytest.skip("torch_ops was built without CUDA")
    return request.param


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()
    # These caches do not know that the library was rebuilt.
    with (
        torch._inductor.config.patch(fx_graph_cache=False),
        # The wrapper only calls kernels, and optimising it takes most of a package's time.
        torch._inductor.config.patch({"aot_inductor.compile_wrapper_opt_level": "O0"}),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield
