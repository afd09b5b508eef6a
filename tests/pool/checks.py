"""Pooling cases, and the checks of values and gradients against the reference."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

from tests.support import reference
from tests.support.helpers import (
    ANY_STRIDES,
    assert_rounded,
    assert_same,
    channels_last,
    ops,
    small_integers,
    to_numpy,
)

NAN, INF = math.nan, math.inf

# Both sides of every vector width, from 2 doubles to 4 vectors of 64 bytes.
AROUND_VECTORS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65]
AROUND_VECTORS += [127, 129, 255, 256, 257]


@st.composite
def pooling_cases(draw):
    """An input shape, window arguments that may or may not fit it, and a way to lay it out."""
    rank = draw(st.integers(1, 3))

    def per_axis(values):
        return draw(st.lists(values, min_size=rank, max_size=rank))

    spatial = per_axis(st.integers(1, [40, 14, 7][rank - 1]))
    leading = [draw(st.integers(1, 3)), draw(st.integers(1, 4))]
    stretched = draw(st.sampled_from(["channels", "width", "nothing"]))
    if stretched == "channels":
        leading[1] = draw(st.sampled_from(AROUND_VECTORS))
    if stretched == "width":
        spatial[-1] = draw(st.sampled_from(AROUND_VECTORS))
    kernel = per_axis(st.integers(1, [12, 6, 3][rank - 1]))
    dilation = per_axis(st.sampled_from([1, 1, 1, 2, 3]))
    window = {
        "kernel_size": kernel,
        "stride": per_axis(st.sampled_from([1, 1, 2, 2, 3, 4, 5, 7])),
        "dilation": dilation,
        "ceil_mode": draw(st.booleans()),
        "auto_pad": draw(st.sampled_from(["explicit", "explicit", "valid", "same", "same_lower"])),
    }
    if window["auto_pad"] == "explicit":
        reaches = np.repeat((np.array(kernel) - 1) * dilation, 2)
        window["padding"] = [draw(st.integers(0, int(reach))) for reach in reaches]
    layout = draw(st.sampled_from([channels_last] * 3 + ANY_STRIDES))
    if layout is not channels_last and draw(st.booleans()):
        leading.pop(0)
    return leading + spatial, window, layout


def with_special_values(x, seed):
    """Many ties, among them zeros of both signs and whole windows of the lowest value."""
    rng = np.random.default_rng(seed)
    if x.dtype == torch.bool:
        return x
    if x.is_floating_point():
        specials = [
            (-0.0, 0.2),
            (INF, 0.02),
            (-INF, rng.choice([0.05, 0.9])),
            (NAN, rng.choice([0, 0.1])),
        ]
        x = x.clamp(max=rng.choice([0, 8]))
    else:
        specials = [
            (torch.iinfo(x.dtype).min, rng.choice([0.05, 0.9])),
            (torch.iinfo(x.dtype).max, 0.02),
        ]
    for value, share in specials:
        x = x.masked_fill(torch.as_tensor(rng.random(x.shape) < share, device=x.device), value)
    return x


def rank_and_versions(window, name):
    """The operator of this name for a fixed window or an adaptive one, and its reference."""
    rank = len(window.get("kernel_size") or window["output_size"])
    name = f"adaptive_{name}" if "output_size" in window else name
    return rank, *(partial(getattr(home, name), **window) for home in (ops, reference))


def check_max_pool(x, window, name="max_pool"):
    rank, pool, _ = rank_and_versions(window, name)
    _, with_indices, define = rank_and_versions(window, f"{name}_with_indices")
    values, indices = define(to_numpy(x))
    assert_same(pool(x), values)
    output, found = with_indices(x)
    assert (output.dtype, found.dtype) == (x.dtype, torch.int64)
    assert_same(output, values)
    assert_same(found, indices)
    if not x.is_floating_point():
        return

    x = x.detach().requires_grad_()
    grad = small_integers(values.shape, x.dtype, x.device, seed=1).requires_grad_()
    (grad_input,) = torch.autograd.grad(pool(x), x, grad, create_graph=True)
    exact = reference.max_pool_grad(to_numpy(grad), indices, x, rank)
    assert_same(grad_input, torch.as_tensor(exact).to(x.dtype))
    direction = torch.empty_like(x).copy_(small_integers(x.shape, x.dtype, seed=2))
    (grad_grad,) = torch.autograd.grad(grad_input, grad, direction)
    assert_same(grad_grad, reference.max_pool_grad_grad(to_numpy(direction), indices, rank))


def check_avg_pool(x, window):
    _, pool, define = rank_and_versions(window, "avg_pool")
    output = pool(x := x.detach().requires_grad_())
    assert output.dtype == x.dtype
    assert_rounded(output, define(to_numpy(x)))

    grad = small_integers(output.shape, x.dtype, x.device, seed=1)
    (grad_input,) = torch.autograd.grad(output, x, grad)
    terms = np.stack([to_numpy(grad), abs(to_numpy(grad))])
    spread = (
        reference.adaptive_avg_pool_grad if "output_size" in window else reference.avg_pool_grad
    )
    exact, magnitude = spread(terms, (2, *x.shape), **window)
    assert_rounded(grad_input, exact, abs(magnitude))


def check_both(shape, window, layout, dtype, device):
    x = small_integers(shape, dtype, device)
    check_max_pool(layout(with_special_values(x, seed=len(shape))), window)
    if dtype.is_floating_point:
        check_avg_pool(layout(x), window)


def fits(op, x, window):
    """Whether the reference accepts the window. If it does not, the operator must refuse too."""
    try:
        reference.windows(x.shape[-len(window["kernel_size"]) :], **window)
    except reference.Refused:
        with pytest.raises(ValueError, match="window"):
            op(x, **window)
        return False
    return True


# Each is beyond the small random cases in some way that a kernel could get wrong.
LARGE_CASES = {
    "many planes to a tile": ((3, 70, 8, 8), [3, 4], [1, 1], [1, 1], "same"),
    "several tiles to a plane": ((1, 2, 150, 90), [3, 5], [2, 2], [1, 1], "same_lower"),
    "several tiles to a row": ((1, 2, 9000), [5], [1], [2], "same"),
    "tiles on every axis": ((1, 1, 22, 26, 300), [3, 2, 4], [1, 2, 3], [1, 1, 1], "same"),
    "bands of sliding windows": ((1, 2, 300, 70), [3, 3], [1, 1], [1, 1], "same"),
    "one row in pieces": ((1, 1, 34000), [3], [2], [1], "same_lower"),
    "separable passes": ((1, 70, 20, 20), [13, 13], [1, 1], [1, 1], "same"),
    "separable in 3-D": ((1, 35, 9, 10, 11), [5, 4, 6], [1, 2, 1], [1, 1, 1], "same"),
    "exactly 256 offsets": ((1, 17, 20, 20), [16, 16], [1, 2], [1, 1], "same"),
    "32-bit offsets": ((1, 70, 20, 21), [17, 17], [2, 1], [1, 1], "same"),
    "thousands of offsets": ((1, 2, 80, 80), [70, 70], [5, 5], [1, 1], "valid"),
    "global": ((2, 33, 7, 7), [7, 7], [1, 1], [1, 1], "valid"),
    "global, large": ((2, 3, 31, 33), [31, 33], [1, 1], [1, 1], "valid"),
    "global, many channels": ((1, 1100, 3, 3), [3, 3], [1, 1], [1, 1], "valid"),
    "global, in pieces": ((1, 17, 181, 183), [181, 183], [1, 1], [1, 1], "valid"),
    "a pyramid": ((2, 270, 16, 24), [8, 12], [8, 12], [1, 1], "valid"),
    "a pyramid in 3-D": ((1, 130, 4, 10, 32), [2, 5, 16], [2, 5, 16], [1, 1, 1], "valid"),
    "whole rows": ((2, 3, 5, 70), [1, 70], [1, 1], [1, 1], "valid"),
    "columns only": ((2, 3, 9, 70), [3, 1], [2, 1], [1, 1], "same"),
    "a lone window in pieces": ((1, 3, 190, 200), [185, 170], [200, 200], [1, 1], "valid"),
    "long windows that overlap": ((1, 2, 60000), [40000], [9000], [1], "same"),
    "a kernel too long to table": ((1, 2, 2, 1500), [2, 600], [1, 400], [1, 1], "same"),
    "sliding in bands": ((1, 20, 70, 60), [5, 7], [1, 1], [1, 1], "same_lower"),
    "a long thin plane": ((1, 1, 2, 150_000), [2, 2], [2, 9], [1, 1], "valid"),
    "wide strides": ((2, 5, 40, 90), [6, 8], [6, 8], [1, 1], "same"),
    "sparse windows": ((1, 5, 70, 700), [2, 2], [30, 50], [1, 1], "valid"),
    "wide dilation": ((1, 18, 700), [3], [6], [250], "same"),
    "scatter in bands": ((1, 1, 300, 250), [9, 9], [4, 4], [1, 1], "same"),
}


def check_unpool(x, indices, output_size):
    places = to_numpy(indices)
    output = ops.max_unpool(x, indices, output_size)
    assert output.dtype == x.dtype
    assert_same(output, reference.max_unpool(to_numpy(x), places, output_size))
    if not x.is_floating_point():
        return
    output = ops.max_unpool(x := x.detach().requires_grad_(), indices, output_size)
    grad = small_integers(output.shape, x.dtype, x.device, seed=1).requires_grad_()
    (grad_input,) = torch.autograd.grad(output, x, grad, create_graph=True)
    assert_same(grad_input, reference.max_unpool_grad(to_numpy(grad), places, len(output_size)))
    assert_same(torch.autograd.grad(grad_input, grad, x.detach())[0], output)
