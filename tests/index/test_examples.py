"""Gather cases whose results are known."""

import itertools
import json

import numpy as np
import pytest
import torch

import torch_ops
from tests.support.helpers import COMPLEX, assert_same, ops, small_integers, to_numpy, unaligned
from tests.support.processes import ROOT

TENSORFLOW = json.loads((ROOT / "tests/data/tensorflow_gather.json").read_text())
DTYPES = [torch.int64, torch.float32, *COMPLEX]


@pytest.mark.parametrize("case", TENSORFLOW["BatchDims"])
def test_literal_batch_dims(device, case):
    params = torch.tensor(case["params"], dtype=torch.float32, device=device, requires_grad=True)
    indices = torch.tensor(case["indices"], device=device)
    result = torch_ops.gather(params, indices, case.get("axis"), case["batch_dims"])
    assert result.tolist() == case["expected"]
    # The values are all different, so a value's gradient is how often it is in the result.
    result.sum().backward()
    counts = [
        np.count_nonzero(np.equal(case["expected"], value)) for value in np.ravel(case["params"])
    ]
    assert params.grad.flatten().tolist() == counts


def looped_over_the_batch(params, indices, axis, batch_dims):
    if batch_dims == 0:
        return np.take(params, indices, axis)
    pairs = zip(params, indices, strict=True)
    return np.stack(
        [looped_over_the_batch(p, i, axis - (axis > 0), batch_dims - 1) for p, i in pairs]
    )


@pytest.mark.parametrize("case", TENSORFLOW["BatchDimsMatchesPythonBatching"])
def test_batch_dims_equal_a_loop(device, case):
    params = torch.randn(case["params_shape"], device=device)
    indices = torch.randint(params.shape[case["axis"]], case["indices_shape"], device=device)
    result = ops.gather(params, indices, case["axis"], case["batch_dims"])
    assert list(result.shape) == case["output_shape"]
    assert_same(
        result,
        looped_over_the_batch(
            to_numpy(params), to_numpy(indices), case["axis"], case["batch_dims"]
        ),
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(6,), (4, 3), (2, 1, 3, 2)], ids=str)
def test_every_axis_equals_numpy_take(device, dtype, shape):
    params = small_integers(shape, dtype, device).requires_grad_(dtype != torch.int64)
    for axis, picked, index_dtype in itertools.product(
        range(-len(shape), len(shape)), [(), (0,), (5,), (2, 0), (2, 3)], [torch.int32, torch.int64]
    ):
        indices = torch.randint(shape[axis], picked, dtype=index_dtype, device=device)
        result = ops.gather(params, indices, axis)
        assert_same(result, np.take(to_numpy(params), to_numpy(indices), axis))
        if params.requires_grad:
            grad = small_integers(result.shape, dtype, device, seed=1)
            stock = params.index_select(axis, indices.flatten()).view(result.shape)
            (expected,) = torch.autograd.grad(stock, params, grad)
            assert_same(torch.autograd.grad(result, params, grad)[0], expected)
            if axis % len(shape) == 0:
                (sparse,) = torch.autograd.grad(
                    ops.gather(params, indices, axis, sparse_grad=True), params, grad
                )
                assert sparse.is_sparse
                assert_same(sparse.cpu().to_dense(), expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_empty_slices(device, axis):
    for dtype in DTYPES:
        params = torch.zeros(7, 0, 0, dtype=dtype, device=device).movedim(0, axis)
        indices = torch.tensor([3, 4], device=device)
        assert ops.gather(params, indices, axis).shape == tuple(
            2 if a == axis else 0 for a in range(3)
        )
        with pytest.raises(IndexError, match=r"indices\[1\] = 7"):
            ops.gather(params, indices + 3, axis)


def test_batch_axes_come_before_the_gathered_one(device):
    indices = torch.zeros(2, 6, dtype=torch.int64, device=device)
    assert ops.gather(torch.zeros(2, 3, 4, 5, device=device), indices, 2, 1).shape == (2, 3, 6, 5)


@pytest.mark.parametrize(
    ("options", "result", "gradient"),
    [
        ({"out_of_range": "zero"}, [30, 0, 0, 0, 0, 0], [0, 0, 1]),
        ({"out_of_range": "ZERO", "wrap_negative": True}, [30, 0, 30, 0, 0, 0], [0, 0, 2]),
        ({"out_of_range": "clamp"}, [30, 30, 10, 10, 30, 10], [3, 0, 3]),
        ({"out_of_range": "clamp", "wrap_negative": True}, [30, 30, 30, 10, 30, 10], [2, 0, 4]),
    ],
)
@pytest.mark.parametrize("sparse_grad", [False, True])
def test_out_of_range_rules(device, options, result, gradient, sparse_grad):
    params = torch.tensor([10.0, 20, 30], device=device, requires_grad=True)
    indices = torch.tensor([2, 5, -1, -4, 2**63 - 1, -(2**63)], device=device).repeat(4)
    output = ops.gather(params, indices, sparse_grad=sparse_grad, **options)
    assert output.tolist() == result * 4
    (output.sum() / 4).backward()
    assert params.grad.to_dense().tolist() == gradient


def test_a_skipped_index_gets_no_sparse_entry():
    """Or momentum would go on moving the row that it named."""
    table = torch.ones(4, 2, requires_grad=True)
    optimizer = torch.optim.SparseAdam([table])
    for rows in ([0, 3], [-1, 3]):
        before, table.grad = table.detach().clone(), None
        ops.gather(
            table, torch.tensor(rows), out_of_range="zero", sparse_grad=True
        ).sum().backward()
        optimizer.step()
    assert table.grad._indices().tolist() == [[3]]
    assert (table != before).any(1).tolist() == [False, False, False, True]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.uint16, torch.uint32], ids=str)
def test_indices_of_every_integer_dtype(device, dtype):
    x = torch.tensor([[[10.0, 20, 30]]], device=device, requires_grad=True)
    labels, offsets = (torch.tensor(row).to(device, dtype) for row in ([2, 0, 2], [0, 1, 3]))
    planes = labels.view(1, 1, 3)
    for result, expected in [
        (ops.gather(x, labels, 2), [30, 10, 30]),
        (ops.gather(x.detach(), labels, 2), [30, 10, 30]),
        (ops.gather_elements(x, planes, 2, out_of_range="clamp"), [30, 10, 30]),
        (ops.gather_nd(x[0, 0], labels[:, None]), [30, 10, 30]),
        (ops.gather_reduce(x, labels, 2, offsets=offsets), [30, 40]),
        (ops.scatter(x, labels, 3, 2, reduce="max"), [20, 0, 30]),
        (ops.max_unpool(x, planes, [3]), [20, 0, 30]),
        (ops.max_pool_grad(x, planes, x), [20, 0, 40]),
        (ops.max_pool_grad_grad(x, planes), [30, 10, 30]),
        (torch_ops.tf.unsorted_segment_sum(x[0, 0], labels, 3), [20, 0, 40]),
    ]:
        assert result.flatten().tolist() == expected
    with pytest.raises(IndexError, match=r"indices\[0\] = 2 is out of range \[0, 2\)"):
        ops.gather(x[0, 0, :2], labels)


@pytest.mark.parametrize("rule", ["zero", "clamp"])
@pytest.mark.parametrize("size", [3, 2**15 - 1, 2**15])
def test_expanded_indices_keep_their_meaning_when_they_are_narrowed(device, rule, size):
    x = torch.arange(1, size + 1, device=device).expand(2, 2, size)
    row = torch.tensor([2**16, -(2**16) - 1, -size, -size - 1, size - 1, size], device=device)
    indices = torch.stack([row, row]).expand(2, 2, 6)
    low, high = (1, size) if rule == "clamp" else (0, 0)
    result = ops.gather_elements(x, indices, 2, out_of_range=rule, wrap_negative=True)
    assert result.flatten().tolist() == [high, low, 1, low, size, high] * 4


def test_a_few_elements_of_a_large_tensor(device):
    x, indices = torch.randn(90, 4, 5), torch.randint(90, (2, 3, 4))
    assert_same(ops.gather_elements(x.to(device), indices.to(device)), x.gather(0, indices))


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, torch.int64], ids=str)
def test_an_error_gives_the_first_bad_index(device, dtype):
    params = torch.zeros(3, 4, device=device)
    indices = torch.zeros(400, 500, dtype=dtype, device=device)
    indices[399, 499], indices[250, 7] = 9, -4
    with pytest.raises(
        IndexError, match=r"gather: indices\[250, 7\] = -4 is out of range \[0, 3\)"
    ):
        ops.gather(params, indices)
    with pytest.raises(IndexError, match=r"indices\[399, 499\] = 9 is out of range \[-4, 4\)"):
        ops.gather(params, indices, 1, wrap_negative=True)
    with pytest.raises(IndexError, match=r"gather: indices = -1 .*pass wrap_negative=True"):
        ops.gather(params, indices.new_tensor(-1))
    with pytest.raises(
        IndexError, match=r"gather_nd: indices\[1, 0\] = 3 is out of range \[0, 3\)"
    ):
        ops.gather_nd(params, indices.new_tensor([[2, 3], [3, 0]]))
    planes, bad = params[None], indices.new_tensor([[[0], [4], [0]]])
    for call in (
        lambda: ops.max_pool_grad_grad(planes, bad),
        lambda: ops.max_pool_grad(bad.float(), bad, planes),
    ):
        with pytest.raises(IndexError, match=r"max_pool_grad.*: indices\[0, 1, 0\] = 4"):
            call()


def test_a_sparse_gradient_has_one_entry_per_index_and_trains(device):
    table = torch.nn.Parameter(torch.ones(5, 2, device=device))
    indices = torch.tensor([[3, 9], [3, -1]], device=device)
    ops.gather(
        table, indices, out_of_range="zero", wrap_negative=True, sparse_grad=True
    ).sum().backward()
    assert not table.grad.is_coalesced()
    assert table.grad._indices().tolist() == [[3, 3, 4]]
    assert table.grad._values().tolist() == [[1, 1]] * 3
    table = torch.nn.ParameterList([table]).cpu()[0]  # with its gradient
    torch.optim.SparseAdam([table], lr=0.5).step()
    assert table[:, 0].tolist() == pytest.approx([1, 1, 1, 0.5, 0.5], abs=1e-5)


def test_half_precision_gradients_add_up(device):
    for dtype, count in [(torch.float16, 5000), (torch.bfloat16, 4096)]:
        params = torch.zeros(2, 3, dtype=dtype, device=device, requires_grad=True)
        output = ops.gather(params, torch.ones(count, dtype=torch.int64, device=device))
        output.backward(torch.ones_like(output))
        assert params.grad.tolist() == [[0] * 3, [count] * 3]


def test_unsigned_values_are_moved_whole(device):
    for dtype, top in [(torch.uint32, 2**32 - 1), (torch.uint64, 2**64 - 1)]:
        params = torch.tensor([1, top], dtype=dtype, device=device)
        assert ops.gather(params, torch.tensor([1, 0], device=device)).tolist() == [top, 1]


def test_a_few_rows_of_an_enormous_view_need_no_copy_of_it(device):
    row = torch.arange(6.0, device=device)
    params = row[::2].expand(2**20, 2**20, 3)  # 12 TB
    picked = ops.gather_nd(params, torch.tensor([[2**20 - 1, 7]], device=device))
    assert picked.tolist() == [[0, 2, 4]]
    picked = ops.gather(row[::2].expand(2**40, 3), torch.tensor(2**39, device=device))
    assert picked.tolist() == [0, 2, 4]


def test_no_coordinates_repeat_all_of_params(device):
    params = torch.tensor([1.0, 2], device=device, requires_grad=True)
    result = ops.gather_nd(params, torch.zeros(3, 0, dtype=torch.int64, device=device))
    assert result.tolist() == [[1, 2]] * 3
    assert torch.autograd.grad(result.sum(), params)[0].tolist() == [3, 3]


@pytest.mark.parametrize("count", [5, 600])
def test_a_gradient_of_negative_zeros_sums_to_zero(device, count):
    params = torch.ones(count, device=device, requires_grad=True)
    picked = ops.gather(params, torch.arange(count, device=device))
    (gradient,) = torch.autograd.grad(picked, params, torch.full_like(picked, -0.0))
    assert_same(gradient, torch.zeros(count))


@pytest.mark.parametrize(("count", "width"), [(600, 16), (3000, 8)])
def test_the_gradients_address_does_not_change_its_sums(device, count, width):
    params = torch.zeros(3, width, device=device, requires_grad=True)
    picked = ops.gather(params, torch.randint(3, (count,), device=device))
    grad = torch.randn_like(picked)
    assert_same(*(torch.autograd.grad(picked, params, g, True)[0] for g in (grad, unaligned(grad))))
