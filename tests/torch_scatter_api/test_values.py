"""Values and derivatives, against the definitions and against torch_scatter's own answers."""

import math
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import settings

from tests.support.helpers import ANY_STRIDES, FLOATS, as_tuple
from tests.torch_scatter_api import answers, definitions
from tests.torch_scatter_api.calls import (
    DTYPES,
    FUNCTIONS,
    NARROW_INTEGERS,
    OF_FLOATS,
    random_call,
    weights_for,
)
from tests.torch_scatter_api.differences import DIFFERENCES
from torch_ops import torch_scatter
from torch_ops.torch_scatter import _updates

HEAD, RECORDED = answers.recorded()
each_function = pytest.mark.parametrize("function", FUNCTIONS)


def test_the_names_and_the_signatures_are_the_originals():
    assert set(FUNCTIONS) == set(HEAD["names"]) - {"torch_scatter", "__version__"}
    assert len(FUNCTIONS) == 25
    ours = {name: answers.signature(getattr(torch_scatter, name)) for name in FUNCTIONS}
    assert ours == HEAD["signatures"]


@each_function
def test_the_recorded_answers(device, function):
    lines = [line for line in RECORDED if line["call"].function == function]
    assert len(lines) == 30
    for line in lines:
        answers.assert_answers_alike(line["call"], line["answer"], device)


@pytest.mark.parametrize("name", DIFFERENCES)
def test_where_the_original_is_wrong(name):
    case = DIFFERENCES[name]
    actual = case.run(torch_scatter)
    np.testing.assert_allclose(actual, case.right, rtol=1e-7)
    assert repr(actual) != HEAD["faults"][name]


@pytest.fixture(params=["as usual", "compacted"])
def way_to_update(request, monkeypatch):
    """Small tensors would not be compacted."""
    if request.param == "compacted":
        monkeypatch.setattr(_updates, "is_done_directly", lambda *_: False)
        monkeypatch.setattr(_updates, "_is_worth_compacting", lambda *_: True)


def count_for(device):
    return settings().max_examples // (5 if device == "cpu" else 20)


def in_some_layout(random, tensor, device):
    return None if tensor is None else random.choice(ANY_STRIDES)(tensor.to(device))


def some_index(random, call, device):
    index = call.index.to(random.choice([torch.int64, torch.int64, torch.int32, torch.uint8]))
    index = in_some_layout(random, index, device)
    if call.function.startswith("scatter") and call.src.numel() > 0 and random.random() < 0.2:
        return torch_scatter.utils.broadcast(index, call.src, call.dim)
    return index


def exactly(tensor):
    if tensor is not None:
        return tensor.to(torch.float64 if tensor.is_floating_point() else torch.int64, copy=True)


@each_function
@pytest.mark.usefixtures("way_to_update")
def test_values_in_every_dtype_and_layout(device, function):
    random = Random(function)
    dtypes = FLOATS if function in OF_FLOATS else DTYPES + NARROW_INTEGERS
    for number in range(count_for(device)):
        odd = random.choice([(), (0,), (0, math.nan, math.inf, -math.inf, -math.inf)])
        call = random_call(random, function, dtypes[number % len(dtypes)], odd)
        src, out = (in_some_layout(random, tensor, device) for tensor in (call.src, call.out))
        index = some_index(random, call, device)
        values, *args = call.run(torch_scatter, src, index, out)
        expected, *expected_args = definitions.results(call, exactly(call.src), exactly(call.out))

        is_promoted = function == "scatter_std" and not src.is_floating_point()
        assert values.dtype == (torch.float32 if is_promoted else src.dtype)
        assert (values is out) == (out is not None and function != "scatter_std")
        slack = 2 * torch.finfo(values.dtype).eps if values.is_floating_point() else 0
        torch.testing.assert_close(
            [values.cpu(), *(arg.cpu() for arg in args), src.cpu()],
            [expected.to(values.dtype), *expected_args, call.src],
            rtol=slack,
            atol=2 * slack,
            equal_nan=True,
            msg=lambda text, call=call: f"{call}: {text}",
        )


def derivatives(function, leaves, orders):
    terms, seen = [function(*leaves)], []
    for _ in range(orders):
        total = sum((term * weights_for(term) / 4 + 1).sin().sum() for term in terms)
        if not total.requires_grad:
            total = total + 0 * leaves[0].sum()
        terms = torch.autograd.grad(total, leaves, create_graph=True, materialize_grads=True)
        seen += [term.detach().cpu() for term in terms]
    return seen


@each_function
@pytest.mark.usefixtures("way_to_update")
def test_three_orders_of_derivatives(device, function):
    random = Random(function)
    for _ in range(count_for(device) // 3):
        call = random_call(random, function, torch.float64, () if "std" in function else (0,) * 6)
        if function == "scatter_std":  # which has no derivative where values are equal
            call.src = torch.randn_like(call.src)
        has_leaf_out = call.out is not None and random.random() < 0.5

        def of(where, evaluate, call=call, has_leaf_out=has_leaf_out):
            def function(src, out=call.out):
                return evaluate(src, None if out is None else out.to(where, copy=True))[0]

            leaves = [call.src, call.out][: 1 + has_leaf_out]
            return derivatives(
                function, [x.to(where, copy=True).requires_grad_() for x in leaves], 3
            )

        index = call.index.to(device)
        torch.testing.assert_close(
            of(device, lambda src, out, c=call, i=index: c.run(torch_scatter, src, i, out)),
            of("cpu", lambda src, out, c=call: definitions.results(c, src, out)),
            msg=lambda text, call=call: f"{call}: {text}",
        )


@each_function
@pytest.mark.usefixtures("way_to_update")
def test_forward_mode_and_batched_gradients(function):
    random = Random(function)
    for _ in range(4):
        while (call := random_call(random, function, torch.float64)).src.numel() == 0:
            pass
        leaves = [torch.randn_like(x) for x in (call.src, call.out) if x is not None]

        def run(src, out=None, call=call):
            return call.run(torch_scatter, src, call.index, None if out is None else out.exp() + 1)[
                0
            ]

        leaves = [leaf.requires_grad_() for leaf in leaves]
        assert torch.autograd.gradcheck(run, leaves, check_forward_ad=True, fast_mode=True)
        assert torch.autograd.gradgradcheck(run, leaves, check_fwd_over_rev=True, fast_mode=True)
        by_rows, by_columns = (
            (jacobian(run)(*leaves) for jacobian in (torch.func.jacrev, torch.func.jacfwd))
            if run(*leaves).numel()
            else (0, 0)
        )
        torch.testing.assert_close(by_rows, by_columns)


def test_the_gradient_of_a_bin_of_minus_infinity_is_zero(device):
    src = torch.tensor([[-math.inf, -math.inf, 0, -math.inf]] * 2, device=device).requires_grad_()
    vector = torch.tensor([0, 0, 1, 1], device=device)
    for index in (vector, vector.repeat(2, 1)):
        for function, expected in zip(OF_FLOATS, ([0, 0, 1, 0], [0] * 4, [0] * 4), strict=True):
            result = getattr(torch_scatter, function)(src, index)
            assert torch.autograd.grad(result.sum(), src)[0].tolist() == [expected] * 2


@each_function
def test_a_result_may_be_changed_in_place(function):
    src = torch.rand(3, requires_grad=True)
    index = torch.tensor([0, 1, 2, 3] if "csr" in function else [0, 1, 1])
    result = as_tuple(getattr(torch_scatter, function)(src, index))[0]
    (once,) = torch.autograd.grad(result[1], src, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(result.mul_(2)[1], src)[0], 2 * once)


@pytest.mark.parametrize(("mask", "dtype"), [(-1e9, torch.float32), (-1e4, torch.bfloat16)])
def test_eps_is_relative_to_the_maximum(mask, dtype):
    src, index = torch.full((2,), mask, dtype=dtype, requires_grad=True), torch.tensor([0, 0])
    logs = torch_scatter.scatter_log_softmax(src, index, eps=0.5)
    torch.testing.assert_close(logs, torch.full_like(src, -math.log(2.5)))
    (grad,) = torch.autograd.grad(torch_scatter.scatter_logsumexp(src, index, eps=0.5), src)
    torch.testing.assert_close(grad, torch.tensor([0.6, 0.4], dtype=dtype))


def test_sums_of_bools_and_of_complex_numbers(device):
    index = torch.tensor([0, 2, 2, 0], device=device)
    flags = torch.tensor([False, True, True, False], device=device)
    assert torch_scatter.scatter_sum(flags, index).tolist() == [False, False, True]
    conjugates = torch.tensor([1j, 2j], device=device).conj()
    torch_scatter.scatter_sum(conjugates[:1].clone(), index[:1], out=conjugates)
    assert conjugates.tolist() == [-2j, -2j]
    waves = torch.tensor([1j, 2, 3j, 4], device=device)
    out = torch.ones(3, dtype=waves.dtype, device=device)
    assert torch_scatter.scatter_sum(waves, index, out=out).tolist() == [5 + 1j, 1, 3 + 3j]


def test_arguments_as_people_write_them():
    src, index = torch.tensor([[1.0, 2, 3]]), torch.tensor([0, 1, 1])
    for size in (2, np.int32(2), index.max() + 1, np.array(2)):
        result = torch_scatter.scatter(src, index, np.int64(1), None, size, "MEAN")
        assert result.tolist() == [[1, 2.5]]
    assert torch_scatter.scatter_sum(src=src, index=torch.tensor(1)).tolist() == [[0, 6]]
    assert torch_scatter.segment_coo(src[0], index.flip(0)).tolist() == [3, 3]  # unsorted
    assert torch_scatter.scatter_sum(src[:, :0], torch.tensor([]), dim_size=1).tolist() == [[0]]
    assert torch_scatter.segment_csr(src[0], index[:0]).shape == (0,)
