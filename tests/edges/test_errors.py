"""What the operators on edges refuse, and what they say."""

from functools import partial

import pytest
import torch

import torch_ops

X, PAIR = torch.ones(3, 2, 4), torch.tensor([0, 2])
EDGES = partial(torch_ops.gather_scatter, X, PAIR, PAIR, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: torch_ops.gather_scatter(X, PAIR + 1, PAIR, 3),
            IndexError,
            r"gather_scatter: sources\[1\] = 3 is out of range \[0, 3\)",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR, 2),
            IndexError,
            r"targets\[1\] = 2 is out of range \[0, 2\)",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR[:1], 3),
            ValueError,
            "sources and targets must have the same shape",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR.float(), 3),
            TypeError,
            "dtype of targets must be an integer",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR, -1),
            ValueError,
            "size must not be negative",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR, 2.5),
            TypeError,
            "size must consist of integers",
        ),
        (
            lambda: torch_ops.gather_scatter(X, [0, 2], PAIR, 3),
            TypeError,
            "sources must be a tensor",
        ),
        (
            lambda: torch_ops.gather_scatter(X, PAIR, PAIR, 0, out_of_range="clamp"),
            IndexError,
            "needs a valid index to clamp to",
        ),
        (lambda: EDGES(3), ValueError, "axis 3 is out of range for params"),
        (
            lambda: EDGES(weights=torch.ones(3)),
            ValueError,
            r"weights must have the shape of sources, which is \[2\]",
        ),
        (
            lambda: EDGES(weights=torch.ones(2, 4)),
            ValueError,
            r"leading axes of the slice \[2, 4\].* but have shape \[2, 4\]",
        ),
        (lambda: EDGES(weights=torch.ones(2, 2, 4, 1)), ValueError, "weights must have the shape"),
        (lambda: EDGES(weights=torch.ones(())), ValueError, "weights must have the shape"),
        (lambda: EDGES(weights=2.0), TypeError, "weights must be a tensor"),
        (
            lambda: EDGES(weights=torch.ones(2) * 1j, reduce="max"),
            TypeError,
            'with reduce="max" .* but is torch.complex64',
        ),
        (
            lambda: EDGES(return_indices=True),
            ValueError,
            'return_indices needs reduce="max" or "min", but got "sum"',
        ),
        (
            lambda: torch_ops.gather_reduce(X.byte(), PAIR, weights=PAIR.byte(), reduce="max"),
            TypeError,
            "needs a signed dtype",
        ),
        (lambda: EDGES(reduce="last"), ValueError, "reduce must be one of"),
        (
            lambda: torch_ops.scatter(X[:2], PAIR, 3, reduce="mean", return_indices=True),
            ValueError,
            "return_indices needs",
        ),
        (
            lambda: torch_ops.gather_reduce(X, PAIR * 0, 1, sparse_grad=True),
            ValueError,
            "sparse_grad needs axis 0",
        ),
        (
            lambda: torch_ops.gather_reduce(X * 1j, PAIR, sparse_grad=True),
            TypeError,
            "sparse_grad needs real",
        ),
        (
            lambda: torch_ops.gather_dot(X, PAIR, X[:2], PAIR),
            IndexError,
            r"gather_dot: b_indices\[1\] = 2",
        ),
        (
            lambda: torch_ops.gather_dot(X, PAIR, X[..., :3], PAIR),
            ValueError,
            "same size on every axis but axis 0",
        ),
        (
            lambda: torch_ops.gather_dot(X, PAIR, X, PAIR, -1),
            ValueError,
            "axis must not be the last",
        ),
        (
            lambda: torch_ops.scatter_softmax(X, PAIR, 3),
            ValueError,
            r"scatter_softmax: values must have shape \[2, 2, 4\]",
        ),
        (
            lambda: torch_ops.scatter_softmax(X, PAIR[None], 3),
            ValueError,
            "indices must be a vector",
        ),
        (lambda: torch_ops.group(PAIR, 2), IndexError, r"group: indices\[1\] = 2"),
        (
            lambda: torch_ops.group(PAIR, 3, out_of_range="zero"),
            ValueError,
            "ask for one more group",
        ),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
