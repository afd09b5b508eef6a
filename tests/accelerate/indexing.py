"""Compares a stock call of several tensors, which it may change, with and without acceleration."""

import contextlib
import warnings

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import torch_ops
from tests.accelerate.comparison import Failure, facts
from tests.support.helpers import FLOATS, as_tuple, small_integers, threads
from torch_ops._explain.trial import trial

ERRORS = (RuntimeError, ValueError, TypeError, IndexError, AssertionError)


@contextlib.contextmanager
def forced(device):
    """The backward pass stays on this thread, where the trial sees it."""
    with torch_ops.accelerate(devices=[device]), torch.autograd.set_multithreading_enabled(False):
        with trial("forced") as calls:
            yield calls


def copied(tensor, device, storages):
    """With the same strides and alignment. Tensors that share memory do so still."""
    key = tensor.untyped_storage().data_ptr(), tensor.dtype
    if key not in storages or not tensor.numel():
        storage = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
        storages[key] = storage.to(device, copy=True)
    return storages[key].data.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def attempt(function):
    try:
        return function()
    except ERRORS as error:
        return Failure(type(error), str(error))


def derivatives(result, leaves):
    grad = small_integers(result.shape, result.dtype, result.device, seed=5).requires_grad_()
    options = {"retain_graph": True, "allow_unused": True}

    def second():
        first = torch.autograd.grad(result, leaves, grad, create_graph=True, **options)
        total = sum(part.square().sum() for part in first if part is not None)
        return [part.flatten().clone() for part in torch.autograd.grad(total, grad)]

    return {
        "gradients": attempt(lambda: torch.autograd.grad(result, leaves, grad, **options)),
        "gradients of a sum": attempt(lambda: torch.autograd.grad(result.sum(), leaves, **options)),
        "second derivative": attempt(second),
    }


def observe(function, arguments, device, differentiates):
    leaves, storages = [], {}

    def fresh(tensor):
        tensor = copied(tensor, device, storages)
        if not (differentiates and tensor.is_floating_point()):
            return tensor
        leaves.append(tensor.requires_grad_())
        # A leaf may not be changed in place.
        return tensor.clone() if function.__name__.endswith("_") and len(leaves) == 1 else tensor

    arguments = tree_map_only(torch.Tensor, fresh, arguments)
    tensors = [value for value in tree_leaves(arguments) if torch.is_tensor(value)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = attempt(lambda: list(as_tuple(function(*arguments))))
    seen = {"results": results, "arguments": tensors}
    seen["versions"] = [tensor._version for tensor in tensors if not tensor.is_inference()]
    if isinstance(results, Failure):
        return seen
    seen["returns its argument"] = results[0] is tensors[0]
    return seen | derivatives(results[0], leaves) if results[0].requires_grad else seen


def assert_alike(actual, expected, on_cpu, label):
    """Stock's CUDA kernels race, so the CPU's give the values."""
    assert actual.keys() == expected.keys(), f"{label}: {actual['results']}, {expected['results']}"
    for name, wanted in expected.items():
        place = f"{name} of {label}"
        if isinstance(wanted, Failure) or not any(map(torch.is_tensor, tree_leaves(wanted))):
            assert actual[name] == wanted, f"{place}: {actual[name]} for {wanted}"
            continue
        assert not isinstance(actual[name], Failure), f"{place}: {actual[name]}"
        trusted = wanted if isinstance(on_cpu.get(name), Failure | None) else on_cpu[name]
        for ours, stock, values in zip(actual[name], wanted, trusted, strict=True):
            if stock is None:
                assert ours is None, place
                continue
            assert ours.layout == stock.layout, place
            assert stock.is_sparse or facts(ours) == facts(stock), f"{place}: {facts(ours)}"
            assert_values_alike(ours.cpu(), values.cpu(), place)


def assert_values_alike(actual, expected, place):
    rounding = 0
    if expected.dtype in FLOATS and expected.numel():
        largest = expected.detach().to_dense().nan_to_num(0, 0, 0).abs().max()
        rounding = 16 * torch.finfo(expected.dtype).eps * max(float(largest), 1)
    torch.testing.assert_close(
        actual, expected, rtol=0, atol=rounding, equal_nan=True, msg=lambda text: f"{place}: {text}"
    )


def describe(tensor):
    return " ".join(map(str, facts(tensor)[:3]))


def compare_indexing(function, *arguments, device="cpu"):
    """In each gradient mode. Returns the logged calls' names, with the reasons for staying."""
    label = f"{function.__name__}{tree_map_only(torch.Tensor, describe, arguments)}"
    reasons = {}
    for mode, differentiates in [(torch.enable_grad, True), (torch.inference_mode, False)]:
        with mode():
            with threads(1):  # or stock's threads race to a repeated index
                on_cpu = observe(function, arguments, "cpu", differentiates)
            expected = on_cpu
            if device != "cpu":
                expected = observe(function, arguments, device, differentiates)
            fails = isinstance(expected["results"], Failure)
            with forced(device) as calls:
                with threads(1 if fails else 2):  # or they race to a bad one
                    actual = observe(function, arguments, device, differentiates)
            if device != "cpu" and calls and calls[0].reason:  # stock ran it, and may have raced
                on_cpu = {**on_cpu, "results": actual["results"], "arguments": actual["arguments"]}
            assert_alike(actual, expected, on_cpu, label)
        assert fails or all(call.reason != "our kernel failed" for call in calls), label
        for call in calls:
            reasons.setdefault(call.signature.operator.partition("(")[0], call.reason)
    return reasons
