"""PyTorch's own samples and error inputs, through our functions and under accelerate()."""

import fcntl
import operator
import os
from functools import partial

import pytest
import torch
import torch.nn.functional as F

import torch_ops
from tests.accelerate.comparison import compare_with_stock
from tests.accelerate.indexing import compare_indexing
from tests.support.helpers import as_tuple, channels_last, threads
from tests.support.processes import run_python
from torch_ops._explain.trial import trial

pytestmark = pytest.mark.xdist_group("op_info")  # so that no other process waits for them

KINDS = ["max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool", "max_unpool", "lp_pool"]
NAMES = [f"{kind}{rank}d" for kind in KINDS for rank in (1, 2, 3)]
NAMES += ["pixel_shuffle", "pixel_unshuffle"]
# With the name that a trial gives the call that we take.
INDEXING = {
    "__getitem__": (operator.getitem, "index"),
    "index_put": (torch.index_put, "index_put_"),
    "index_add": (torch.index_add, "index_add"),
    "index_reduce": (torch.index_reduce, "index_reduce"),
    "scatter_add": (torch.scatter_add, "scatter_add"),
    "scatter_reduce": (torch.scatter_reduce, "scatter_reduce"),
    "_segment_reduce": (torch.segment_reduce, "segment_reduce"),
    "embedding": (
        lambda table, indices, **options: F.embedding(indices, table, **options),
        "index_select",
    ),
    "embedding_bag": (
        lambda table, indices, **options: F.embedding_bag(indices, table, **options),
        "embedding_bag",
    ),
}
each_function = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def stock_inputs(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    path = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "op_info"
    with open(__file__) as lock:  # one process collects them for all
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            run_python("-m", "tests.integrations.save_op_info", path)
    samples, errors = torch.load(path, weights_only=False)  # slices are among them
    assert set(samples) == {*NAMES, "gather", "index_select", *INDEXING}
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
    first, *rest = as_tuple(function(x, *arguments, **options))
    weights = torch.arange(first.numel()).view(first.shape).cos().to(x.device)
    return [result.cpu() for result in (first, *rest, *torch.autograd.grad(first, x, weights))]


def is_last_of_its_index(indices, rank):
    flat = indices.flatten(-rank)
    return ~(flat[..., None] == flat[..., None, :]).triu(1).any(-1).view(indices.shape)


@each_function
def test_samples(device, stock_inputs, name):
    for given, arguments, options in stock_inputs[0][name]:
        x = given.abs() if name.startswith("lp_pool") else given  # stock keeps the signs
        expected = with_gradient(getattr(F, name), x, arguments, options)
        if name.startswith("max_unpool"):  # stock also gives a gradient to what was overwritten
            expected[-1] *= is_last_of_its_index(arguments[0], rank=int(name[-2]))
        moved = dict(zip(options, on(device, options.values()), strict=True))
        actual = with_gradient(ours(name), x.to(device), on(device, arguments), moved)
        call = f"{name}{(x.shape, *arguments, options)}"
        torch.testing.assert_close(actual, expected, msg=lambda text, call=call: f"{call}: {text}")


# What stock refuses and we take, as docs/porting.md says: padding beyond half a window, and an
# empty channel axis. By function and input shape, with the shape of the result.
ACCEPTED = {
    ("max_pool1d", (0, 1, 49)): (0, 1, 51),
    ("max_pool1d", (0, 10)): (0, 10),
    ("max_pool3d", (0, 1, 2, 10)): (0, 1, 2, 10),
}


@pytest.mark.may_launch_nothing
def test_error_inputs(device, stock_inputs):
    accepted, refusals = {}, []
    for name in NAMES:
        for x, arguments, options in stock_inputs[1].get(name, []):
            try:
                result = ours(name)(x.to(device), *on(device, arguments), **options)
            except ValueError as error:
                refusals.append((name, str(error)))
            else:
                result = as_tuple(result)[0]
                assert accepted.setdefault((name, x.shape), result.shape) == result.shape
    assert accepted == ACCEPTED
    assert len(refusals) >= 60
    for name, message in refusals:
        assert message.startswith(name[:-2]), message


def test_gather_samples(device, stock_inputs):
    compared = 0
    for x, (axis, indices), _ in stock_inputs[0]["gather"]:
        ours = partial(torch_ops.gather_elements, indices=indices.to(device), axis=axis)
        if max(indices.dim(), 1) != max(x.dim(), 1):  # stock checks nothing about empty indices
            with pytest.raises(ValueError, match="rank of params"):
                ours(x.to(device))
            continue
        expected = with_gradient(torch.gather, x, (axis, indices), {})
        torch.testing.assert_close(with_gradient(ours, x.to(device), (), {}), expected)
        compared += 1
    assert compared >= 4


def test_gather_error_inputs(device, stock_inputs):
    calls = [call for call in stock_inputs[1]["gather"] if "out" not in call[2]]
    assert len(calls) >= 4
    for x, (axis, indices), _ in calls:
        with pytest.raises((ValueError, IndexError), match=r"^gather_elements: indices"):
            torch_ops.gather_elements(x.to(device), indices.to(device), axis)


COVERED = [name for name in NAMES if not name.startswith("lp_pool")] + ["gather", "index_select"]


def stock_call(name, arguments, options):
    # The method, because importing PyG replaces torch.index_select.
    function = getattr(F, name, None) or getattr(torch.Tensor, name)
    return lambda x: function(x, *arguments, **options)


@pytest.mark.parametrize("name", COVERED)
def test_samples_under_accelerate(stock_inputs, name):
    samples = stock_inputs[0][name]
    offered = taken = 0
    for number, (given, arguments, options) in enumerate(samples):
        call = stock_call(name, arguments, options)
        # The max pools have up to 1,500 samples, which take turns at the other forms.
        other = [torch.Tensor.float, torch.Tensor.bfloat16, channels_last][number % 3]
        for x in [given, other(given) if given.dim() > 2 else given.float()]:
            label = f"{name}{(x.shape, x.stride(), x.dtype, *arguments, options)}"
            with threads(1):  # or stock's unpooling races to a repeated index
                compare_with_stock(call, x, "avg" in name, label)
        with trial("forced") as calls:
            result = call(given)
        if given.dim() and as_tuple(result)[0].numel():
            offered += 1
            taken += not calls[0].reason
    assert taken >= 0.6 * offered > 0


def test_error_inputs_under_accelerate(stock_inputs):
    compared = 0
    for name in COVERED:
        for x, arguments, options in stock_inputs[1].get(name, []):
            call = stock_call(name, arguments, options)
            with pytest.raises((RuntimeError, ValueError, IndexError, TypeError)):
                call(x)
            compare_with_stock(call, x, False, f"{name}{(x.shape, *arguments, options)}")
            compared += 1
    assert compared >= 64  # as many as the two tests above


def forms_of(name):
    """They take the options as a dictionary, so that its tensors are copied too."""

    def apart(x, arguments, options):
        return INDEXING[name][0](x, *arguments, **options)

    def in_place_(x, arguments, options):
        return getattr(x, f"{name}_")(*arguments, **options)

    return [apart, in_place_] if hasattr(torch.Tensor, f"{name}_") else [apart]


@pytest.mark.parametrize("name", INDEXING)
def test_indexing_samples_under_accelerate(device, stock_inputs, name):
    taken = []
    for x, arguments, options in stock_inputs[0][name]:
        if options.get("max_norm") is not None:  # which changes the table first
            continue
        for function in forms_of(name):
            reasons = compare_indexing(function, x, arguments, options, device=device)
            taken += [
                not why for call, why in reasons.items() if call.startswith(INDEXING[name][1])
            ]
    assert sum(taken) >= 0.3 * len(taken) > 0


def test_indexing_error_inputs_under_accelerate(stock_inputs):
    compared = 0
    for name in INDEXING:
        for x, arguments, options in stock_inputs[1].get(name, []):
            for function in forms_of(name):
                compare_indexing(function, x, arguments, options)
                compared += 1
    assert compared >= 12
