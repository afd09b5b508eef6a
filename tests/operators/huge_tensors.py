"""Each family beyond 2^31 elements. Run by `make test-huge`, as it needs about 12 GB."""

import pytest
import torch

from tests.support.helpers import ops

FAR = 2**31 + 2**20


def marked(shape, device, dtype=torch.uint8):
    """Zeros, but for 1, 2, ... 64 at the far end."""
    x = torch.zeros(shape, dtype=dtype, device=device)
    x.view(-1)[-64:] = torch.arange(1, 65)
    return x


def test_one_long_row(device):
    x = marked((1, 1, FAR), device)
    result = ops.max_pool(x, [2], [1], auto_pad="same")
    assert result[0, 0, -66:].tolist() == [0, *range(1, 65), 64]
    assert result.count_nonzero() == 65
    values, indices = ops.max_pool_with_indices(x, [64])
    assert (values[0, 0, -1], indices[0, 0, -1], indices[0, 0, -2]) == (64, FAR - 1, FAR - 128)
    values, indices = ops.adaptive_max_pool_with_indices(x, [7])
    assert (values.flatten().tolist(), indices[0, 0, -1]) == ([0] * 6 + [64], FAR - 1)
    unpooled = ops.max_unpool(values, indices, [FAR])
    assert (unpooled[0, 0, -1], unpooled.count_nonzero()) == (64, 1)


def test_a_row_whose_cells_times_windows_overflow(device):
    result = ops.max_pool(marked((1, 1, 2**33 + 2**20), device), [8])
    assert result[0, 0, -9:].tolist() == list(range(0, 65, 8))


@pytest.mark.parametrize("is_channels_last", [False, True])
def test_pooling_and_blocks(device, is_channels_last):
    sizes = (2049, 128, 128)
    x = (
        marked((*sizes, 64), device).movedim(-1, 1)
        if is_channels_last
        else marked((sizes[0], 64, *sizes[1:]), device)
    )
    last = x[-1:].clone()
    for function in [
        lambda x: ops.max_pool(x, [3, 3], [1, 1], [1, 1]),
        lambda x: ops.quantized_avg_pool(x, 1.0, 0, 0.5, 0, [2, 2], [1, 1], auto_pad="same"),
        lambda x: ops.adaptive_max_pool(x, [127, 130]),
        lambda x: ops.depthwise_max_pool(x, 2),
        lambda x: ops.depth_to_space(x, 2),
        lambda x: ops.space_to_depth(x, 2, "CRD"),
    ]:
        result, alone = function(x), function(last)
        assert torch.equal(result[-1:], alone)
        assert result.count_nonzero() == alone.count_nonzero() > 0
        del result


def test_gather(device):
    x = marked((FAR,), device)
    assert ops.gather(x, torch.tensor([FAR - 1, 0, FAR - 64], device=device)).tolist() == [64, 0, 1]
    rows = x.view(-1, 1024)
    flipped = ops.gather(rows, torch.arange(len(rows), device=device).roll(-1))
    assert flipped[-2, -64:].tolist() == list(range(1, 65))
    assert flipped.count_nonzero() == 64


def test_reductions(device):
    x = marked((FAR,), device)
    rows, ends = x.view(-1, 64), torch.tensor([[0, FAR - 1], [FAR - 64, 5]], device=device)
    assert ops.gather_reduce(x, ends, reduce="max").tolist() == [64, 1]
    assert ops.gather_elements(rows, torch.full((1, 64), len(rows) - 1, device=device)).equal(
        rows[-1:]
    )
    halves = (torch.arange(len(rows), device=device) % 2).int()
    assert ops.scatter(rows, halves, 2, reduce="max").amax(0).equal(rows[-1])
    del x, rows
    updates = torch.arange(1, 129, dtype=torch.uint8, device=device).view(2, 64)
    for reduce in ("min", "last"):
        spread = ops.scatter(updates, ends[0] // 64, FAR // 64, reduce=reduce)
        assert spread[[0, -1]].equal(updates)
        del spread


def test_gradients(device):
    x = marked((1, 1, FAR), device, torch.float16).requires_grad_()
    last = torch.tensor([FAR - 1] * 2, device=device)
    for function, expected in [
        (lambda: ops.max_pool(x, [4]), [0, 0, 0, 1]),
        (lambda: ops.avg_pool(x, [4]), [0.25] * 4),
        (lambda: ops.adaptive_max_pool(x, [7]), [0, 0, 0, 1]),
        (lambda: ops.adaptive_avg_pool(x, [FAR // 8 + 1]), [0.125] * 4),
        (lambda: ops.gather(x, last, 2), [0, 0, 0, 2]),
        (lambda: ops.gather_reduce(x, last, 2, reduce="max"), [0, 0, 0, 1]),
    ]:
        assert torch.autograd.grad(function().sum(), x)[0][0, 0, -4:].tolist() == expected
