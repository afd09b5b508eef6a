"""A reference that holds the messages, in stock float64, and the check of a call against it."""

import math

import torch

import torch_ops
from tests.support.helpers import as_tuple, assert_same, small_integers

REDUCTIONS = ["sum", "mean", "max", "min", "logsumexp"]


def messages_of(params, sources, weights):
    rows = params[sources]
    if weights is None:
        return rows
    return rows * weights.view(*weights.shape, *[1] * (rows.dim() - weights.dim()))


def reduced(params, sources, targets, size, weights=None, reduce="sum", rounded_to=None):
    """Along axis 0, one bin at a time. Also gives the first winners. A bad edge is skipped."""
    is_real = (sources >= 0) & (sources < len(params))
    messages = messages_of(params, sources * is_real, weights)
    nothing = 0 * messages[:0].sum(0)  # which still has a derivative
    totals, winners = [], []
    for target in range(size):
        (edges,) = (is_real & (targets == target)).nonzero(as_tuple=True)
        own, first = messages[edges], torch.full(nothing.shape, -1, device=params.device)
        if len(edges) == 0:
            total = nothing - math.inf if reduce == "logsumexp" else nothing
        elif reduce in ("max", "min"):
            places = getattr(torch, f"arg{reduce}")(own.to(rounded_to or own.dtype), 0)
            total, first = own.gather(0, places[None])[0], edges[places]
        else:
            total = getattr(torch, reduce)(own, 0)
        totals.append(total)
        winners.append(first)
    return torch.stack(totals), torch.stack(winners)


def widened(tensor):
    if tensor is None or not (tensor.is_floating_point() or tensor.is_complex()):
        return tensor if tensor is None else tensor.cpu().long()
    return (
        tensor.detach().cpu().to(torch.promote_types(tensor.dtype, torch.float64)).requires_grad_()
    )


def assert_agrees(actual, exact, is_exact):
    """The inputs are small integers, so sums and maxima round only when they are stored."""
    if is_exact:
        return assert_same(actual + 0, exact.to(actual.dtype) + 0)
    slack = 2 * max(
        torch.finfo(actual.dtype).eps,
        16 * torch.finfo(torch.promote_types(actual.dtype, torch.float32)).eps,
    )
    scale = exact.nan_to_num(0, 0, 0).abs().max().clamp(min=1).item() if exact.numel() else 1
    return torch.testing.assert_close(
        actual.cpu(), exact, check_dtype=False, rtol=0, atol=slack * scale
    )


def check_against_reference(call, params, sources, targets, size, weights=None, reduce="sum"):
    """`call(params, weights, **options)` reduces those edges. Checks its values, its winners and
    both of its gradients."""
    dtype = params.dtype if weights is None else torch.promote_types(params.dtype, weights.dtype)
    wide = [widened(params), widened(weights)]
    expected, winners = reduced(wide[0], sources.cpu(), targets.cpu(), size, wide[1], reduce, dtype)
    is_exact = reduce in ("sum", "max", "min")
    values = call(params, weights, reduce=reduce)
    assert values.dtype == dtype
    assert_agrees(values, expected.detach(), is_exact)
    if reduce in ("max", "min"):
        again, found = call(params, weights, reduce=reduce, return_indices=True)
        assert_same(again, values)
        assert_same(found, winners)

    learned = [i for i, tensor in enumerate(wide) if tensor is not None and tensor.requires_grad]
    if not learned:
        return
    given = [params, weights]
    for i in learned:
        given[i] = given[i].detach().requires_grad_()
    grad = small_integers(expected.shape, dtype, seed=1, limit=2)
    result = as_tuple(call(*given, reduce=reduce))[0]
    actual = torch.autograd.grad(result, [given[i] for i in learned], grad.to(params.device))
    exact = torch.autograd.grad(expected, [wide[i] for i in learned], grad.to(expected.dtype))
    for pair in zip(actual, exact, strict=True):
        assert_agrees(*pair, is_exact)


def check_edges(params, sources, targets, size, weights=None, reduce="sum"):
    def call(params, weights, **options):
        return torch_ops.gather_scatter(
            params, sources, targets, size, weights=weights, out_of_range="zero", **options
        )

    check_against_reference(call, params, sources, targets, size, weights, reduce)


def check_bags(params, indices, offsets, weights=None, reduce="sum"):
    def call(params, weights, **options):
        return torch_ops.gather_reduce(
            params, indices, offsets=offsets, weights=weights, out_of_range="zero", **options
        )

    targets = torch.repeat_interleave(offsets.cpu().diff())
    check_against_reference(call, params, indices, targets, len(offsets) - 1, weights, reduce)
