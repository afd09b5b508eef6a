"""Bad input is an error that names the function and the cause, and leaves `out` as it was."""

import re

import pytest
import torch
from torch import tensor

from tests.torch_scatter_api.calls import FUNCTIONS, OF_FLOATS
from torch_ops import torch_scatter

BY_POINTERS = [name for name in FUNCTIONS if "csr" in name]
BY_INDEX = [name for name in FUNCTIONS if "csr" not in name]


def assert_refused(kind, message, function, src, index, **options):
    out = options.get("out")
    before = out.clone() if torch.is_tensor(out) else out
    with pytest.raises(kind, match=re.escape(f"torch_scatter.{function}: {message}")):
        getattr(torch_scatter, function)(src, index, **options)
    torch.testing.assert_close(out, before)


@pytest.mark.parametrize("function", BY_INDEX)
@pytest.mark.parametrize("bad", [-1, 3, 2**40])
@pytest.mark.parametrize("trains", [False, True])
def test_a_bad_index(device, function, bad, trains):
    src, index = torch.ones(3, device=device).requires_grad_(trains), tensor([0, 1, bad]).to(device)
    ways = [{} if function == "gather_coo" else {"dim_size": 3}]
    ways += [{"out": torch.ones(3, device=device)}] * ("softmax" not in function)
    for options in ways:
        message = f"index[2] = {bad} is out of range [0, 3)"
        assert_refused(IndexError, message, function, src, index, **options)


def test_a_negative_index_is_refused_when_the_size_is_inferred(device):
    src = torch.ones(2, device=device)
    for index, size in [([1, -1], 2), ([-4, -1], 0)]:
        with pytest.raises(
            IndexError, match=rf"scatter_sum: index.* is out of range \[0, {size}\)$"
        ):
            torch_scatter.scatter_sum(src, tensor(index, device=device))


@pytest.mark.parametrize("function", BY_POINTERS)
@pytest.mark.parametrize(
    ("pointers", "message"),
    [
        ([-1, 2, 3], "not be negative, but indptr[0] = -1"),
        ([0, 2, 1], "not decrease from 2, but indptr[2] = 1"),
        ([0, 1, 4], "not exceed the number of rows, 3, but indptr[2] = 4"),
        ([[0, 1, 3], [2, 1, 3]], "not decrease from 2, but indptr[1, 1] = 1"),
    ],
)
def test_a_bad_pointer(device, function, pointers, message):
    indptr = tensor(pointers, device=device)
    src, out = (torch.ones(*indptr.shape[:-1], size, device=device) for size in (3, 2))
    src, out = (out, src) if function == "gather_csr" else (src, out)
    assert_refused(IndexError, f"indptr must {message}", function, src, indptr, out=out)


ROWS, INDEX = torch.ones(3, 2), tensor([0, 1, 1])


@pytest.mark.parametrize(
    ("kind", "message", "function", "src", "index", "options"),
    [
        (TypeError, "src must be a tensor, but got list", "scatter", [1.0], INDEX, {}),
        (TypeError, "indptr must be a tensor, but got list", "segment_csr", ROWS, [0, 3], {}),
        (
            TypeError,
            "out must be a tensor, but got int; a size",
            "scatter",
            ROWS,
            INDEX,
            {"out": 2},
        ),
        (TypeError, "index must hold integers", "scatter_max", ROWS, INDEX.float(), {"dim": 0}),
        (TypeError, "index must hold integers", "gather_coo", ROWS, INDEX.bool(), {}),
        (
            TypeError,
            "dim_size must consist of integers",
            "segment_coo",
            ROWS,
            INDEX,
            {"dim_size": 2.5},
        ),
        (
            TypeError,
            "out must have the dtype torch.float32",
            "segment_coo",
            ROWS,
            INDEX,
            {"out": ROWS.double()},
        ),
        (IndexError, "dim 2 is out of range", "scatter", ROWS, INDEX, {"dim": 2}),
        (IndexError, "dim -1 is out of range", "scatter", tensor(1.0), tensor(0), {}),
        (ValueError, "index does not fit src of shape [3, 2]", "scatter_sum", ROWS, INDEX, {}),
        (ValueError, "indptr does not fit src", "segment_csr", ROWS, tensor([[0, 2]] * 2), {}),
        (
            ValueError,
            "index of shape [1, 1, 3] has more axes",
            "scatter",
            ROWS,
            INDEX[None, None],
            {},
        ),
        (ValueError, "indptr must have an axis", "segment_csr", ROWS, tensor(0), {}),
        (ValueError, "dim_size must not be negative", "segment_coo", ROWS, INDEX, {"dim_size": -1}),
        (ValueError, "reduce must be one of", "segment_coo", ROWS, INDEX, {"reduce": "mul"}),
        (ValueError, "reduce must be one of", "segment_csr", ROWS, INDEX, {"reduce": None}),
        (ValueError, "reduce must be one of", "scatter", ROWS, INDEX, {"reduce": "amax"}),
        (
            ValueError,
            "out must have the shape [2, 2]",
            "segment_coo",
            ROWS,
            INDEX,
            {"out": torch.ones(2, 1)},
        ),
        (
            ValueError,
            "out must have the shape [2, 2]",
            "segment_csr",
            ROWS,
            INDEX,
            {"out": ROWS.clone()},
        ),
        (
            ValueError,
            "out of shape [2] must have as many",
            "segment_coo",
            ROWS,
            INDEX,
            {"out": torch.ones(2)},
        ),
        (ValueError, "src has 3 rows, but indptr has 2 segments", "gather_csr", ROWS, INDEX, {}),
        (
            RuntimeError,
            "src is on cpu, but index is on meta",
            "segment_coo",
            ROWS,
            INDEX.to("meta"),
            {},
        ),
        *[
            (ValueError, "src must have a floating-point", name, INDEX, INDEX, {})
            for name in OF_FLOATS
        ],
    ],
)
def test_bad_arguments(kind, message, function, src, index, options):
    assert_refused(kind, message, function, src, index, **options)


@pytest.mark.parametrize("reduce", ["sum", "mul", "mean", "max"])
@pytest.mark.parametrize("size", [2, 5000])
def test_an_out_that_pytorch_protects_is_refused(reduce, size):
    with torch.inference_mode():
        frozen = torch.ones(size, 2)
    for out, message in [
        (torch.ones(size, 2, requires_grad=True), "leaf Variable"),
        (frozen, "inference tensor"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            torch_scatter.scatter(2 * ROWS, INDEX, 0, out, reduce=reduce)
        assert out.eq(1).all() or out is frozen
