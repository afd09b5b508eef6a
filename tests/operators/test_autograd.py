"""Derivatives of every order and mode, and what is saved for them."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

from tests.support.helpers import assert_same, operators_run_by, ops, small_integers
from tests.support.samples import DIFFERENTIABLE, each
from torch_ops._records import RECORDS


def double_inputs(sample, device):
    dtypes = [dtype for dtype in (torch.float64, torch.complex128) if dtype in sample.dtypes]
    return [sample.input(device, dtype).requires_grad_() for dtype in dtypes]


@each(DIFFERENTIABLE)
def test_gradcheck(device, sample):
    for x in double_inputs(sample, device):
        assert gradcheck(
            sample.function(device),
            x,
            check_forward_ad=True,
            check_batched_grad=True,
            check_batched_forward_grad=True,
        )


@each(DIFFERENTIABLE)
def test_gradgradcheck(device, sample):
    # Squaring makes the second derivative depend on the input.
    function = sample.function(device)
    for x in double_inputs(sample, device):
        assert gradgradcheck(
            lambda x: function(x) ** 2,
            x,
            check_fwd_over_rev=True,
            check_batched_grad=True,
            fast_mode=x.is_complex(),
        )


@each(DIFFERENTIABLE)
def test_third_and_fourth_derivatives(device, sample):
    function = sample.function(device)

    def second_derivative(x):
        (first,) = torch.autograd.grad(function(x).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(first.sin().sum(), x, create_graph=True)[0]

    assert gradgradcheck(second_derivative, double_inputs(sample, device)[0], fast_mode=True)


def adjoint_pairs(device):
    """Linear maps, the arguments that they share with their adjoints, and the adjoints' own."""
    x = small_integers((2, 4, 6, 6), torch.float64, device)
    window = ([3, 2], [2, 1], [1, 1, 0, 1], [1, 2], True)
    offsets = ops._max_pool_with_offsets(torch.randn_like(x), *window)[1]
    described = {"input_size": [6, 6], "channels_last": False}
    tuples = torch.randint(-7, 7, (2, 9, 2), device=device)
    rows = torch.randint(-3, 3, (9,), device=device)
    adaptive_offsets = ops._adaptive_max_pool_with_offsets(torch.randn_like(x), [4, 7])[1]
    places = torch.randint(-2, 22, x.shape, device=device)
    bounds = torch.tensor([0, 2, 2, 6, 7], device=device)
    return x, {
        "_adaptive_window_select": ((adaptive_offsets, [4, 7]), {}, described),
        "_unpool": ((places, [4, 5]), {}, {"channels_last": True}),
        "_peak_weighted_sum": ((x.remainder(4).exp2().round(), 2.0, *window), {}, {}),
        "_window_select": ((offsets, *window), {}, described),
        "avg_pool": (window, {"divisor_override": 4}, described),
        "_gather": ((tuples, 2, 1, True, False, True), {}, {"axis_sizes": [6, 6]}),
        "_sparse_gather": ((rows, 0, 0, False, False, True), {}, {"axis_sizes": [2]}),
        "_gather_sum": ((rows, bounds, 2, 0, False, True, "mean"), {}, {"axis_sizes": [6]}),
        "_scatter": ((places, 1, 1, False, False, False, 2, [3], "last"), {}, {}),
        "depth_to_space": (([2], "CRD"), {}, {"channels_last": True}),
        "space_to_depth": (([3, 2], "DCR"), {}, {"channels_last": False}),
    }


def test_the_adjoint_identity(device):
    x, pairs = adjoint_pairs(device)
    # A public map may be left out, since gradcheck of its samples checks the same.
    maps = {name for name, r in RECORDS.items() if r.adjoints and not name.endswith("_adjoint")}
    not_linear_in_one = {"_scaled_lp_pool", "_edge_sum", "_edge_dot", "_scatter_softmax"}
    not_linear_in_one |= {"_scatter_product", "_product_of_others", "_running_product"}
    assert set(pairs) >= {name for name in maps if name.startswith("_")} - not_linear_in_one
    for name, (arguments, options, described) in pairs.items():
        mapped = getattr(ops, name)(x, *arguments, **options)
        y = small_integers(mapped.shape, x.dtype, device, seed=1)
        (adjoint,) = RECORDS[name].adjoints.values()
        pulled = getattr(ops, adjoint)(y, *arguments, **options, **described)
        assert (mapped * y).sum() == (x * pulled.to_dense()).sum() != 0, name


def test_max_pool_grad_and_grad_grad_are_adjoint(device):
    x = small_integers((2, 3, 5, 5), torch.float64, device)
    y, indices = ops.max_pool_with_indices(torch.randn_like(x).mul(9).round(), [3, 3], [1, 1])
    assert (
        (ops.max_pool_grad_grad(x, indices) * y).sum()
        == (x * ops.max_pool_grad(y, indices, x)).sum()
        != 0
    )


def saved_by(function, x):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        output = function(x.requires_grad_())
    return output, [(tensor.dtype, tensor.numel()) for tensor in saved]


@each([sample for sample in DIFFERENTIABLE if not sample.saves_values])
def test_only_offsets_and_indices_are_saved(device, sample):
    output, saved = saved_by(sample.function(device), sample.input(device))
    if sample.record.split == "edges" or sample.op == "gather_reduce_with_indices":
        kept = [(t.dtype, t.numel()) for t in sample.rest() if torch.is_tensor(t)]
        kept += [(torch.int64, sample.named["size"])] if sample.named["reduce"] == "mean" else []
        assert saved == kept + [(torch.int64, output.numel())] * sample.saves_winners
    elif sample.saves_winners:
        assert saved == [(torch.int64, output.numel())]
    elif any(map(callable, sample.arguments)):
        assert saved == [(sample.rest()[0].dtype, sample.rest()[0].numel())]
    else:
        assert saved == [(torch.uint8, output.numel())] * sample.saves_offsets


@pytest.mark.parametrize(("size", "dtype"), [(256, torch.uint8), (257, torch.int32)])
def test_offsets_widen_beyond_256_cells(device, size, dtype):
    x = torch.arange(float(size), device=device).view(1, 1, -1)
    output, saved = saved_by(lambda x: ops.max_pool(x, [size]), x)
    assert saved == [(dtype, 1)]
    assert torch.autograd.grad(output.sum(), x)[0].flatten().tolist() == [0] * (size - 1) + [1]


def test_offsets_are_computed_only_for_a_derivative():
    def operators_run(x):
        return operators_run_by(lambda: ops.max_pool(x, [2]))

    x = torch.randn(1, 1, 4)
    recording = "torch_ops::_max_pool_with_offsets"
    assert recording not in operators_run(x)
    assert recording in operators_run(x.requires_grad_())
    with torch.no_grad():
        assert recording not in operators_run(x)


@each([sample for sample in DIFFERENTIABLE if not sample.saves_values])
def test_input_and_output_may_change_in_place(device, sample):
    x = sample.input(device).requires_grad_()
    (expected,) = torch.autograd.grad(sample.function(device)(x).sum(), x)
    changed = x.clone()
    output = sample.function(device)(changed)
    changed.neg_()
    output.mul_(2)
    assert_same(torch.autograd.grad(output.sum(), x)[0], 2 * expected)


def test_misuse_of_saved_tensors_is_noticed(device):
    x = torch.randn(1, 1, 4, device=device, requires_grad=True)
    loss = ops.max_pool(x, [2]).sum()
    loss.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()
    indices = torch.tensor([0], device=device)
    output = ops.gather(x, indices, 2, out_of_range="zero")
    indices += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


@each(DIFFERENTIABLE)
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing(device, sample, use_reentrant):
    def function(x):
        return sample.function(device)(x.sin()).square()

    x = sample.input(device).requires_grad_()
    checkpoint(function, x, use_reentrant=use_reentrant).sum().backward()
    assert_same(x.grad, torch.autograd.grad(function(x).sum(), x)[0])


def test_nodes_are_named_after_their_operators():
    x = torch.randn(1, 4, 4, requires_grad=True)
    assert ops.max_pool(x, [2]).grad_fn.name() == "MaxPoolBackward"
    assert ops.depth_to_space(x, [2]).grad_fn.name() == "DepthToSpaceBackward"


def test_adjoints_skip_offsets_and_indices_that_point_nowhere(device):
    x = torch.arange(1.0, 41, device=device).view(1, 1, 40)
    window = ([3], [1], [1])
    for offset, read in [(200, torch.zeros_like(x)), (0, x - 1)]:  # the first window's 0 is padding
        offsets = torch.full_like(x, offset, dtype=torch.uint8)
        assert_same(ops._window_select(x, offsets, *window), read)
        spread = ops._window_select_adjoint(
            x, offsets, *window, input_size=[40], channels_last=False
        )
        assert_same(spread, (x * (read > 0)).roll(-1))
    indices = torch.tensor([-1, 1, 2**62], device=device)
    sums = ops._gather_adjoint(x[0, 0, :3], indices, 0, 0, False, False, False, [2])
    assert sums.tolist() == [0, 2]
