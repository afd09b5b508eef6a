"""A worked example of each fault of torch_scatter that docs/porting.md lists, and what is right."""

from collections.abc import Callable
from math import inf, log, nan
from typing import NamedTuple

import torch
from torch import tensor


class Difference(NamedTuple):
    call: Callable  # of a package
    right: list

    def run(self, package):
        try:
            return self.call(package).tolist()
        except RuntimeError:
            return "an error"


def gradient(function, values):
    x = tensor(values, requires_grad=True)
    return torch.autograd.grad(function(x).sum(), x)[0]


def second_derivative(function, values):
    x = tensor(values, requires_grad=True)
    (first,) = torch.autograd.grad(function(x).square().sum(), x, create_graph=True)
    return torch.autograd.grad(first.sum(), x)[0]


def into_a_column(package):
    out = torch.zeros(2, 2)
    package.scatter_max(tensor([5.0, 7]), tensor([0, 1]), out=out[:, 0])
    return out


TOGETHER, LOWEST, HIGHEST = tensor([0, 0]), -(2**31), 2**31 - 1
DIFFERENCES = {
    "a NaN in a maximum": Difference(lambda p: p.scatter_max(tensor([1, nan]), TOGETHER)[0], [nan]),
    "a maximum of -inf": Difference(
        lambda p: p.scatter_max(tensor([-inf, -inf]), TOGETHER)[0], [-inf]
    ),
    "the arg of -inf": Difference(lambda p: p.scatter_max(tensor([-inf, -inf]), TOGETHER)[1], [0]),
    "the lowest integer": Difference(
        lambda p: p.scatter_max(tensor([LOWEST] * 2).int(), TOGETHER)[0], [LOWEST]
    ),
    "logsumexp of -inf": Difference(
        lambda p: p.scatter_logsumexp(tensor([-inf, -inf]), TOGETHER), [-inf]
    ),
    "logsumexp of inf": Difference(
        lambda p: p.scatter_logsumexp(tensor([1, inf]), TOGETHER), [inf]
    ),
    "logsumexp of NaN": Difference(
        lambda p: p.scatter_logsumexp(tensor([1, nan]), TOGETHER), [nan]
    ),
    "logsumexp keeps out": Difference(
        lambda p: p.scatter_logsumexp(tensor([0.0, 0]), TOGETHER, out=tensor([0.0, 7])), [log(3), 7]
    ),
    "softmax of -inf": Difference(
        lambda p: p.scatter_softmax(tensor([-inf, -inf]), TOGETHER), [0, 0]
    ),
    "a product's gradient at 0": Difference(
        lambda p: gradient(lambda x: p.scatter_mul(x, TOGETHER), [0.0, 3]), [3, 0]
    ),
    "a product of nothing": Difference(
        lambda p: p.scatter_mul(tensor([]), TOGETHER[:0], dim_size=1), [1]
    ),
    "the gradient of no deviation": Difference(
        lambda p: gradient(lambda x: p.scatter_std(x, TOGETHER), [2.0, 2]), [0, 0]
    ),
    "a mean of large integers": Difference(
        lambda p: p.scatter_mean(tensor([HIGHEST] * 2).int(), TOGETHER), [HIGHEST]
    ),
    "a mean by one index for all": Difference(
        lambda p: p.scatter_mean(tensor([1.0, 3]), TOGETHER[:1]), [2]
    ),
    "the first segment's out": Difference(
        lambda p: p.segment_coo(tensor([1.0, 2]), TOGETHER + 1, tensor([10.0, 20])), [10, 23]
    ),
    "the arg of out": Difference(
        lambda p: p.segment_max_coo(tensor([1.0, 2]), TOGETHER, tensor([9.0]))[1], [2]
    ),
    "an out with strides": Difference(into_a_column, [[5, 0], [7, 0]]),
    "the gradient of out": Difference(
        lambda p: gradient(
            lambda x: p.scatter_max(tensor([1.0, 2], requires_grad=True), TOGETHER, out=x * 1)[0],
            [9.0],
        ),
        [1],
    ),
    "a second derivative": Difference(
        lambda p: second_derivative(lambda x: p.segment_csr(x, tensor([0, 2])), [1.0, 2]), [4, 4]
    ),
    "empty rows": Difference(
        lambda p: tensor(p.scatter_sum(torch.ones(2, 0), TOGETHER + 2, 0).shape), [3, 0]
    ),
    "no rows overwrite out": Difference(
        lambda p: p.segment_csr(tensor([]), TOGETHER, tensor([7.0])), [0]
    ),
}
