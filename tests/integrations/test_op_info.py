"""PyTorch's own samples and error inputs, through our stand-ins for its functions."""

import pytest
import torch
import torch.nn.functional as F

import torch_ops
from tests.support.helpers import run_python

pytest.importorskip("expecttest")
pytestmark = pytest.mark.xdist_group("op_info")  # so that one process collects them

KINDS = ["max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool", "max_unpool", "lp_pool"]
NAMES = [f"{kind}{rank}d" for kind in KINDS for rank in (1, 2, 3)]
NAMES += ["pixel_shuffle", "pixel_unshuffle"]
each_function = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def stock_inputs(tmp_path_factory):
    path = tmp_path_factory.mktemp("op_info") / "saved"
    run_python("-m", "tests.integrations.save_op_info", path)
    samples, errors = torch.load(path)
    assert set(samples) == set(NAMES)
    return samples, errors


def ours(name):
    if not name.startswith("pixel"):
        return getattr(torch_ops, name)
    module = getattr(torch_ops.nn, name.title().replace("_", ""))
    return lambda x, *arguments, **options: module(*arguments, **options)(x)


def on(device, values):
    return [value.to(device) if torch.is_tensor(value) else value for value in values]


def with_gradient(function, x, arguments, options):
    x = x.detach().requires_grad_()
    results = function(x, *arguments, **options)
    first, *rest = results if isinstance(results, tuple) else [results]
    weights = torch.arange(first.numel(), device=x.device).view(first.shape).cos()
    return [result.cpu() for result in (first, *rest, *torch.autograd.grad(first, x, weights))]


@each_function
def test_samples(device, stock_inputs, name):
    for x, arguments, options in stock_inputs[0][name]:
        expected = with_gradient(getattr(F, name), x, arguments, options)
        moved = dict(zip(options, on(device, options.values()), strict=True))
        actual = with_gradient(ours(name), x.to(device), on(device, arguments), moved)
        call = f"{name}{(x.shape, *arguments, options)}"
        torch.testing.assert_close(actual, expected, msg=lambda text, call=call: f"{call}: {text}")


def test_error_inputs(device, stock_inputs):
    for name, errors in stock_inputs[1].items():
        for x, arguments, options, message in errors:
            try:
                r = ours(name)(x.to(device), *on(device, arguments), **options)
                print("ACCEPTED", name, x.shape, arguments, options, message)
            except Exception as e:
                print(name, type(e).__name__, e)
    assert 0
