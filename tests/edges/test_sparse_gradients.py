"""The sparse gradients of bags."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close

import torch_ops
from tests.edges.checks import REDUCTIONS


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_sparse_gradient_has_an_entry_for_each_real_index(reduce, dtype):
    table, weights = (
        torch.randn(9, 4).to(dtype).requires_grad_(),
        torch.randn(2, 3).requires_grad_(),
    )
    indices = torch.tensor([[3, -1, 3], [8, 0, 20]])

    def gradients(sparse_grad):
        result = torch_ops.gather_reduce(
            table,
            indices,
            reduce=reduce,
            weights=weights,
            out_of_range="zero",
            sparse_grad=sparse_grad,
        )
        return torch.autograd.grad(result.square().sum(), (table, weights))

    sparse, of_weights = gradients(sparse_grad=True)
    assert (sparse.dtype, sparse._indices().tolist()) == (dtype, [[3, 3, 8, 0]])
    assert_close((sparse.to_dense(), of_weights), gradients(sparse_grad=False))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_sparse_gradient_costs_only_its_rows(reduce):
    table = torch.ones(1, 2).expand(2**40, 2).requires_grad_()
    result = torch_ops.gather_reduce(
        table,
        torch.tensor([2**39, 5]),
        reduce=reduce,
        offsets=torch.tensor([0, 1, 2]),
        sparse_grad=True,
    )
    assert torch.autograd.grad(result.sum(), table)[0]._values().tolist() == [[1, 1], [1, 1]]


def test_vmap_does_not_copy_a_shared_table():
    table, weights = (
        torch.ones(1, 2).expand(2**40, 2).requires_grad_(),
        torch.tensor([[1.0, 2], [3, 4]]),
    )

    def bag(indices, weights, offsets=None):
        return torch_ops.gather_reduce(
            table, indices, offsets=offsets, weights=weights, sparse_grad=True
        )

    ragged = torch.vmap(bag, (None, 0, None))(torch.tensor([5, 7]), weights, torch.tensor([0, 2]))
    assert ragged.tolist() == [[[3, 3]], [[7, 7]]]
    (gradient,) = torch.autograd.grad(
        torch.vmap(bag)(torch.tensor([[5, 7], [9, 5]]), weights).sum(), table
    )
    assert (gradient._indices().tolist(), gradient._values()[:, 0].tolist()) == (
        [[5, 7, 9, 5]],
        [1, 2, 3, 4],
    )


@pytest.mark.parametrize("op", [torch_ops.gather, torch_ops.gather_reduce])
def test_other_derivatives_are_those_of_the_dense_form(op, fresh_compiler):
    table, indices = torch.randn(6, 3, requires_grad=True), torch.tensor([[0, 1, 1], [1, 4, 2]])

    def derivatives(sparse_grad):
        function = partial(op, indices=indices, sparse_grad=sparse_grad)
        compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
        (traced,) = torch.autograd.grad(compiled(table).sum(), table)
        (first,) = torch.autograd.grad(function(table).square().sum(), table, create_graph=True)
        assert first.is_sparse == traced.is_sparse == sparse_grad
        (second,) = torch.autograd.grad(first.to_dense().square().sum(), table)
        return traced.to_dense(), second.to_dense(), torch.func.jvp(function, (table,), (table,))

    assert_close(derivatives(sparse_grad=True), derivatives(sparse_grad=False))
