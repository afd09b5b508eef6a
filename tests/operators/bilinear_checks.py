"""The derivatives of an operator with two differentiable arguments, against stock's of a product.

bilinear.cpp defines it. That library replaces the package's, so test_records.py runs these in a
process of their own.
"""

import itertools

import pytest
import torch
from torch.autograd import forward_ad, grad, gradcheck, gradgradcheck
from torch.testing import assert_close

from tests.support.processes import ROOT

CHECKS = []
check = CHECKS.append


def ours(matrix, vector):
    return torch.ops.torch_ops.product(matrix, vector, 3.0)


def stock(matrix, vector):
    return 3 * (matrix.sum(1) if vector is None else matrix @ vector)


def inputs(wanted=(True, True), columns=4):
    shapes = zip([(3, columns), (columns,)], wanted, strict=True)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=flag) for shape, flag in shapes]


@check
def first_and_second_order_in_both_modes():
    for wanted in [(True, True), (True, False), (False, True)]:
        assert gradcheck(ours, inputs(wanted), check_forward_ad=True)
        assert gradgradcheck(ours, inputs(wanted), check_fwd_over_rev=True)
    assert gradcheck(ours, (inputs()[0], None), check_forward_ad=True)


@check
def fourth_order():
    tensors = inputs()

    def derivatives(function):
        value = function(*tensors).sin().sum()
        for _ in range(4):
            slopes = grad(value, tensors, create_graph=True)
            value = sum(slope.sin().sum() for slope in slopes)
            yield slopes

    assert_close(list(derivatives(ours)), list(derivatives(stock)))


@check
def every_nesting_of_the_two_modes():
    tensors = inputs((False, False))
    for modes in itertools.product([torch.func.jacfwd, torch.func.jacrev], repeat=2):
        second = [
            modes[0](modes[1](lambda *t, f=function: f(*t).sin(), (0, 1)), (0, 1))(*tensors)
            for function in (ours, stock)
        ]
        assert_close(*second)


@check
def a_tangent_has_a_gradient():
    tensors, tangents = inputs(), inputs()

    def gradients(function):
        with forward_ad.dual_level():
            result = function(*map(forward_ad.make_dual, tensors, tangents))
            return grad(forward_ad.unpack_dual(result).tangent.sum(), tensors + tangents)

    assert_close(gradients(ours), gradients(stock))


@check
def only_what_a_wanted_gradient_needs_is_saved():
    for wanted, ranks in [((True, True), [1, 2]), ((True, False), [1]), ((False, True), [2])]:
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
            ours(*inputs(wanted))
        assert sorted(tensor.dim() for tensor in saved) == ranks


@check
def a_gradient_that_is_not_asked_for_is_not_computed():
    matrix, vector = inputs()
    result = ours(matrix, vector).sum()
    with torch.profiler.profile() as profile:
        grad(result, vector)
    called = {event.name for event in profile.events() if "torch_ops::" in event.name}
    assert called == {"torch_ops::transposed_product"}


@check
def a_change_in_place_is_noticed():
    matrix, vector = inputs((True, False))
    result = ours(matrix, vector)
    vector.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@check
def compiled_autograd():
    for columns, wanted in [(4, (True, True)), (5, (True, True)), (5, (False, True))]:
        tensors = inputs(wanted, columns)
        leaves = [tensor for tensor in tensors if tensor.requires_grad]
        loss = ours(*tensors).sin().sum()
        with torch._dynamo.compiled_autograd._enable(lambda graph: graph):
            loss.backward()
        assert_close([leaf.grad for leaf in leaves], grad(stock(*tensors).sin().sum(), leaves))


if __name__ == "__main__":
    torch.ops.load_library(ROOT / "build/cmake/tests/libbilinear.so")
    for each in CHECKS:
        torch.manual_seed(0)
        each()
    print(len(CHECKS), "passed")
