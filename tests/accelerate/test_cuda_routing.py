"""Which calls accelerate() takes on a GPU, by default."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import torch_ops
from tests.support.helpers import channels_last, deterministic_algorithms, small_integers
from torch_ops._explain.trial import trial

pytestmark = pytest.mark.parametrize("device", ["cuda"], indirect=True)
SMALL, SLOWER = "too small to gain", "stock is as fast here"


def reasons_for(function, *arguments):
    """By operator. It also compares the result with the CPU's."""
    with torch_ops.accelerate(), torch.autograd.set_multithreading_enabled(False):
        with trial("usual") as calls:
            actual = function(*(argument.cuda() for argument in arguments))
    assert_close(actual.cpu(), function(*arguments))
    return {call.signature.operator.partition("(")[0]: call.reason for call in calls}


def ones(*shape):
    return small_integers(shape, torch.float32)


def gradient_of(function):
    def gradient(x, *rest):
        result = function(x := x.detach().requires_grad_(), *rest)
        return torch.autograd.grad(result, x, result.detach())[0]

    return gradient


@pytest.mark.may_launch_nothing
def test_small_calls_and_atomic_updates_stay_with_stock(device):
    def model(x, index):
        rows = F.adaptive_avg_pool2d(F.avg_pool2d(F.max_pool2d(x, 2), 2), 2).view(-1, 4)[index]
        return rows.index_add(0, index, rows).index_put_((index,), rows, accumulate=True)

    reasons = reasons_for(model, ones(2, 3, 16, 16), torch.randint(6, (9,)))
    assert len(reasons) == 6
    assert set(reasons.values()) == {SMALL, SLOWER}


def test_long_windows_are_taken_however_few(device):
    assert reasons_for(lambda x: F.max_pool2d(x, 16), ones(1, 2, 32, 32)) == {"max_pool2d": ""}


@pytest.mark.too_large_to_interpret
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.avg_pool2d(x, 2),
        lambda x: F.adaptive_avg_pool2d(channels_last(x), 6),
        lambda x: F.adaptive_max_pool2d(channels_last(x), 7),
        lambda x: F.adaptive_avg_pool2d(x.view(32, -1, 7, 7), 1),
    ],
)
def test_large_pools_are_taken(device, pool):
    x = ones(32, 256, 56, 56)
    assert list(reasons_for(pool, x).values()) == [""]
    assert next(iter(reasons_for(gradient_of(pool), x).values())) == ""


@pytest.mark.too_large_to_interpret
def test_short_rows_are_taken_and_so_are_the_sums_of_their_gradients(device):
    x, index = ones(9000, 16), torch.randint(9000, (200_000,))
    assert reasons_for(gradient_of(lambda x, i: x[i]), x, index) == {"index": "", "index_put_": ""}
    assert reasons_for(lambda x, i: x[i], x[:, 0].clone(), index) == {"index": SLOWER}

    select = gradient_of(lambda x, i: x.index_select(0, i))
    assert reasons_for(select, x, index) == {"index_select": "", "index_add_": SLOWER}
    with deterministic_algorithms():
        gather = gradient_of(lambda x, i: x.gather(0, i[:, None].expand(-1, 16)))
        assert reasons_for(gather, x, index) == {"gather": SLOWER, "scatter_add_": ""}


@pytest.mark.too_large_to_interpret
@pytest.mark.may_launch_nothing
def test_a_callers_own_tensor_is_updated_by_stock(device):
    """We would write back the other rows too, which another stream may be changing."""
    x, index = ones(200_000, 16), torch.randint(9000, (200_000,))
    with deterministic_algorithms():
        put = reasons_for(lambda x, i: x[:9000].clone().index_put_((i,), x, True), x, index)
    assert put == {"index_put_": SLOWER}
