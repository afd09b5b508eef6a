"""Each function, one bin at a time, in scalars that stock can differentiate to any order."""

import math

import numpy as np
import torch


def _bin_numbers(call, shape):
    """For each element of a tensor of this shape, or -1."""
    index, dim = call.index.numpy(), call.dim
    if "csr" in call.function:
        rows = np.arange(shape[dim])[:, None]
        inside = (index[..., None, :-1] <= rows) & (rows < index[..., None, 1:])
        index = (inside * np.arange(1, index.shape[-1])).sum(-1) - 1
    before = dim if index.ndim == 1 else 0
    after = len(shape) - before - index.ndim
    return np.broadcast_to(index.reshape((1,) * before + index.shape + (1,) * after), shape)


def _size(call):
    if call.out is not None:
        return call.out.size(call.dim)
    if call.function == "gather_coo":
        return call.index.size(-1)
    if call.function == "gather_csr":
        return int(call.index.numpy().max(initial=0))
    if "csr" in call.function:
        return call.index.size(-1) - 1
    return call.options.get("dim_size", int(call.index.numpy().max(initial=-1)) + 1)


def _first_extreme(terms, reduce):
    values = [term.item() for term in terms]
    nans = [number for number, value in enumerate(values) if value != value]
    return nans[0] if nans else values.index({"max": max, "min": min}[reduce](values))


def _log_sum_exp(terms, members, eps):
    if eps and members:
        terms = [*terms, members[_first_extreme(members, "max")] + math.log(eps)]
    top = terms[_first_extreme(terms, "max")].detach()
    return top + sum((term - top).exp() for term in terms).log() if top.isfinite() else top


def _statistic(call, members, start, zero):
    """Of one bin. `start` holds the contents of `out`, if they take part."""
    reduce, terms, count = call.reduce, [*start, *members], max(len(members), 1)
    if reduce == "sum":
        return sum(terms, zero)
    if reduce == "mul":
        return math.prod(terms, start=zero + 1)
    if reduce == "mean":
        rounding = "floor" if call.function.startswith("scatter") else "trunc"
        return sum(terms, zero).div(
            count, rounding_mode=None if zero.is_floating_point() else rounding
        )
    if reduce == "std":
        mean = sum(members, zero) / count
        squares = sum([*start, *((member - mean) ** 2 for member in members)], zero)
        degrees = max(count - 1, 1) if call.options.get("unbiased", True) else count
        return (squares / (degrees + 1e-6)).sqrt() if squares != 0 else zero
    if not terms:
        return zero
    if reduce == "logsumexp":
        return _log_sum_exp(terms, members, call.options.get("eps"))
    return terms[_first_extreme(terms, reduce)]


def _softmax(call, member, members):
    total = _log_sum_exp(members, members, call.options.get("eps"))
    if total.isnan() or total == math.inf:
        return member * math.nan
    log = member.detach() if member == -math.inf else member - total
    return log if "log" in call.function else log.exp()


def results(call, src, out):
    """In the dtype of `src`, which is float64 or int64."""
    dim, gathers = call.dim, call.function.startswith("gather")
    src = src.double() if call.reduce == "std" else src
    shape = list(src.shape)
    if "softmax" not in call.function:
        shape[dim] = _size(call)
    numbers = _bin_numbers(call, shape if gathers else src.shape)
    zero, values, args = src.new_zeros(()), [], []
    for where in np.ndindex(*shape):
        line = (*where[:dim], slice(None), *where[dim + 1 :])
        if gathers:
            elsewhere = zero if out is None else out[where]
            values.append(src[line][numbers[where]] if numbers[where] >= 0 else elsewhere)
            continue
        wanted = numbers[where] if "softmax" in call.function else where[dim]
        places = np.flatnonzero(numbers[line] == wanted).tolist()
        members = [src[line][place] for place in places]
        if "softmax" in call.function:
            values.append(_softmax(call, src[where], members))
            continue
        start = [] if out is None or "csr" in call.function else [out[where]]
        values.append(_statistic(call, members, start, zero))
        if "reduce" not in call.options and call.reduce in ("min", "max"):
            labels = [src.size(dim)] * len(start) + places
            args.append(
                labels[_first_extreme(start + members, call.reduce)] if labels else src.size(dim)
            )
    values = torch.stack(values).view(shape) if values else src.new_zeros(shape)
    if "reduce" not in call.options and call.reduce in ("min", "max"):
        return values, torch.tensor(args, dtype=torch.int64).view(shape)
    return (values,)
