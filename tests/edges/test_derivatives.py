"""Derivatives by params and weights together, and the memory that they take."""

import sys

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import torch_ops
from tests.edges.calls import each_call, inputs, regular_bags
from tests.integrations.test_func import assert_maps_like_a_loop, no_slow_fallback  # noqa: F401
from tests.support.helpers import as_tuple
from tests.support.memory import MB
from tests.support.processes import run_script


def of_floats(call, device):
    x, w, *ends = inputs(device)
    return lambda x, w: call(x, w, *ends), (x, w)


@each_call
def test_gradcheck(device, call):
    checks = {
        "check_forward_ad": True,
        "check_batched_grad": True,
        "check_batched_forward_grad": True,
    }
    assert gradcheck(*of_floats(call, device), **checks, fast_mode=device == "cuda")


@each_call
def test_second_to_fourth_derivatives(device, call):
    function, floats = of_floats(call, device)

    def derivative(of):
        def differentiated(*floats):
            total = sum(part.sin().sum() for part in as_tuple(of(*floats)))
            return torch.autograd.grad(total, floats, create_graph=True)

        return differentiated

    assert gradgradcheck(function, floats, check_fwd_over_rev=True, fast_mode=True)
    if device == "cpu":  # which is the same graph
        assert gradgradcheck(derivative(derivative(function)), floats, fast_mode=True)


@each_call
def test_hessians_in_every_mode(call):
    function, floats = of_floats(call, "cpu")

    def loss(*floats):
        return function(*floats).sin().sum()

    expected, both = torch.autograd.functional.hessian(loss, floats), (0, 1)
    assert_close(hessian(loss, both)(*floats), expected)
    assert_close(jacrev(jacfwd(loss, both), both)(*floats), expected)
    assert_close(jacfwd(jacfwd(loss, both), both)(*floats), expected)


@each_call
def test_vmap_over_each_tensor(device, call):
    tensors = [tensor.detach() for tensor in inputs(device)]
    gradients = grad(lambda *tensors: call(*tensors).sin().sum(), (0, 1))
    for dims in [
        (1, None, None, None),
        (None, 0, None, None),
        (None, None, 0, None),
        (None, None, None, 1),
        (0, 2, 0, 0),
    ]:
        assert_maps_like_a_loop(gradients, tensors, dims)


def test_complex_derivatives():
    x, w, *ends = inputs(dtype=torch.complex128)
    floats = [(tensor + 1j * tensor.flip(0)).detach().requires_grad_() for tensor in (x, w)]

    def function(x, w):
        return torch_ops.gather_dot(
            torch_ops.gather_scatter(x, *ends, 3, weights=w), ends[1], x, ends[0]
        )

    assert gradcheck(function, floats, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, floats, fast_mode=True)


class Largest(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        results = op(*args, **(kwargs or {}))
        self.elements = max(self.elements, *(result.numel() for result in as_tuple(results)))
        return results


@each_call
def test_no_derivative_holds_the_messages(call):
    """Those have 6 elements for each edge, and the weights have 2. Bags of pairs have 12."""
    x, w, *ends = inputs(edges=100)
    with Largest() as largest:
        results = [call(x, w, *ends)]
        for _ in range(3):
            results = torch.autograd.grad(
                sum(r.sin().sum() for r in results), (x, w), create_graph=True
            )
    assert largest.elements == (600 if call is regular_bags else 200)


TRAINING = """
import torch, torch_ops
from tests.support.memory import keep_no_spare_heap, peak_during
keep_no_spare_heap()
x, weights = torch.ones(50_000, 256, requires_grad=True), torch.ones(10**6, requires_grad=True)
ends = torch.randint(len(x), (2, len(weights)))
for reduce in ("sum", "mean"):
    def step():
        result = torch_ops.gather_scatter(x, *ends, len(x), weights=weights, reduce=reduce)
        gradients = torch.autograd.grad(result.sum(), (x, weights))
        return result
    step()
    print(peak_during(step) - x.nbytes - weights.nbytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_training_on_a_million_wide_edges_takes_little_memory():
    """The messages would take 1,000 MB."""
    peaks = list(map(int, run_script(TRAINING).split()))
    assert len(peaks) == 2
    assert max(peaks) < 64e6, [peak // MB for peak in peaks]
