"""Everything that a caller can see of a stock call, to compare with and without acceleration."""

import contextlib
from functools import cache, partial
from typing import NamedTuple

import torch

import torch_ops
from tests.support.helpers import as_tuple
from tests.support.strategies import probe
from torch_ops._explain.trial import trial


class Failure(NamedTuple):
    kind: type
    text: str


def weights_for(result):
    """Made on the CPU, since a GPU's cosine rounds differently."""
    return torch.arange(result.numel()).view(result.shape).cos().to(result)


def derivatives(result, x):
    """The gradient, and its derivatives with respect to the incoming gradient and to the input."""
    weights = weights_for(result).requires_grad_()
    (plain,) = torch.autograd.grad(result, x, weights, retain_graph=True)
    (grad,) = torch.autograd.grad(result, x, weights, create_graph=True)
    if grad.is_sparse:
        return {"gradient": plain.to_dense()}
    second = torch.autograd.grad(grad, (weights, x), weights_for(grad), allow_unused=True)
    named = zip(["by weights", "by input"], second, strict=True)
    flat = {name: value.flatten().clone() for name, value in named if value is not None}
    return {"gradient": plain, "gradient with a graph": grad.detach(), **flat}


def observe(function, x, differentiates):
    x = x.detach().requires_grad_(differentiates and x.is_floating_point())
    try:
        results = as_tuple(function(x))
        seen = {f"result {number}": result for number, result in enumerate(results)}
        return seen | derivatives(results[0], x) if results[0].requires_grad else seen
    except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
        return Failure(type(error), str(error))


def facts(tensor):
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.requires_grad


def assert_alike(actual, expected, sums, label):
    if isinstance(actual, Failure) or isinstance(expected, Failure):
        assert actual == expected, f"{label}: {actual} for {expected}"
        return
    assert actual.keys() == expected.keys(), label
    for name, wanted in expected.items():
        seen = facts(actual[name]), facts(wanted)
        assert seen[0] == seen[1], f"{name} of {label}: {seen}"
        if torch.equal(actual[name], wanted):  # as most are, and this is far quicker
            continue
        rounding = 0
        if wanted.is_floating_point() and (sums or not name.startswith("result")):
            rounding = 16 * torch.finfo(wanted.dtype).eps
        torch.testing.assert_close(
            actual[name],
            wanted,
            rtol=rounding,
            atol=rounding,
            equal_nan=True,
            msg=lambda text, name=name: f"{name} of {label}: {text}",
        )


def has_our_derivative(result):
    """The names of stock's nodes end in a number."""
    node = result.grad_fn
    while node is not None and not node.name().endswith("Backward"):
        node = next((following for following, _ in node.next_functions), None)
    return node is not None


def with_trusted_values(expected, actual, on_cpu, calls):
    """Stock's CUDA kernels race, and some are wrong, such as a padded average's gradient in 2.11.

    So they give only shapes, strides and errors. What our kernels gave must have the CPU's values.
    """
    if isinstance(expected, Failure) or isinstance(actual, Failure):
        return expected

    def is_ours(name):
        is_taken = bool(calls) and not calls[0].reason
        return is_taken if name.startswith("result") else has_our_derivative(actual["result 0"])

    return {
        name: tensor.new_empty_strided(tensor.shape, tensor.stride())
        .copy_((on_cpu() if is_ours(name) else actual)[name].detach())
        .requires_grad_(tensor.requires_grad)
        for name, tensor in expected.items()
    }


def compare_with_stock(function, x, sums, label, routings=("usual", "forced"), arguments=()):
    """In each gradient mode. Returns the reasons for which forced calls stayed with stock."""

    def on(device):
        moved = [value.to(device) if torch.is_tensor(value) else value for value in arguments]
        return lambda x: function(x, *moved)

    reasons, call = set(), on(x.device)
    for mode, differentiates in [
        (contextlib.nullcontext, True),
        (contextlib.nullcontext, False),
        (torch.inference_mode, False),
    ]:
        with mode():
            expected = observe(call, x, differentiates)
            for routing in routings:
                # A trial tries a GPU only if the process does.
                with torch_ops.accelerate(devices=["cuda"] * x.is_cuda), trial(routing) as calls:
                    actual = observe(call, x, differentiates)
                wanted = expected
                if x.is_cuda:
                    on_cpu = cache(partial(observe, on("cpu"), x.cpu(), differentiates))
                    wanted = with_trusted_values(expected, actual, on_cpu, calls)
                assert_alike(actual, wanted, sums, f"{label}, {routing}")
                if not isinstance(expected, Failure):
                    assert all(call.reason != "our kernel failed" for call in calls), label
            reasons |= {call.reason for call in calls[:1]}
    return reasons


def runs_our_kernels(call):
    with probe() as ran:
        call()
    return bool(ran)
