"""Each case as a PyTorch function: ours, the quickest exact stock one, and a plain reference."""

import math
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_ops
from benchmarks import indexing
from benchmarks.cases import Case

Function = Callable[..., Tensor]


def _to_size(library: ModuleType, case: Case) -> Function:
    function = getattr(library, f"{case.op}{len(case.output_size)}d")
    if case.op == "max_unpool":
        return lambda x, indices: function(x, indices, 2)
    return _calling(case, function, case.output_size)


def _calling(case: Case, function: Function, *arguments: object, **options: object) -> Function:
    if case.returns_indices:
        return lambda x: function(x, *arguments, return_indices=True, **options)[0]
    return lambda x: function(x, *arguments, **options)


def _pooling(library: ModuleType, case: Case, padding: object, **options: object) -> Function:
    """The call as people write it, without the arguments that have their defaults."""
    function = getattr(library, f"{case.op}{len(case.kernel_size)}d")
    if case.op == "lp_pool":
        sizes = [case.kernel_size, case.stride]  # stock's lp_pool1d takes no list
        return _calling(case, function, case.norm_type, *(n if n[1:] else n[0] for n in sizes))
    if case.padding != "valid":
        options["padding"] = padding
        options |= {"count_include_pad": False} if case.op == "avg_pool" else {}
    if case.dilation > 1:
        options["dilation"] = case.dilation
    return _calling(case, function, case.kernel_size, case.stride, **options)


def ours(case: Case) -> Function:
    if case.op in indexing.OPERATORS:
        return indexing.ours(case)
    if case.output_size:
        return _to_size(torch_ops, case)
    if case.family == "gather":
        return lambda x, indices, **rule: torch_ops.gather(
            x, indices, case.axis, case.batch_dims, **rule
        )
    if case.family == "depth/space":
        return _calling(case, getattr(torch_ops, case.op), case.block_size, case.mode)
    if case.op == "depthwise_max_pool":
        return lambda x: torch_ops.depthwise_max_pool(x, case.kernel_size[0])
    if case.op in ("max_pool_grad", "max_pool_grad_grad"):
        return getattr(torch_ops, case.op)
    if case.op == "avg_pool" and case.dtype == "uint8":
        padding = [amount for pair in case.pads for amount in pair]
        window = (case.kernel_size, case.stride, padding)
        return lambda x: torch.ops.torch_ops.quantized_avg_pool(
            x, 1.0, 0, 1.0, 0, *window, count_include_pad=False
        )
    return _pooling(torch_ops, case, case.padding)


def _stock_pool(case: Case) -> Function:
    befores = [before for before, _ in case.pads]
    if case.op == "min_pool":
        maximum = _stock_pool(replace(case, op="max_pool"))
        return lambda x: -maximum(-x)
    if case.op == "max_pool_grad":
        backward = getattr(torch.ops.aten, f"max_pool{len(befores)}d_with_indices_backward").default
        window = (case.kernel_size, case.stride, befores, [1] * len(befores), False)
        return lambda grad, indices, x: backward(grad, x.to(grad.dtype), *window, indices)
    if case.op == "max_pool_grad_grad":
        return lambda x, indices: x.flatten(2).gather(2, indices.flatten(2)).view(indices.shape)
    # SAME's extra cell after an axis is what ceil_mode adds.
    is_uneven = any(after > before for before, after in case.pads)
    return _pooling(F, case, befores, **{"ceil_mode": True} if is_uneven else {})


def _stock_depthwise(case: Case) -> Function:
    groups = (-1, case.kernel_size[0])
    if case.trains:  # amax would share a gradient between ties
        return lambda x: x.unflatten(1, groups).max(2).values
    return lambda x: x.unflatten(1, groups).amax(2)


def _stock_gather(case: Case) -> Function:
    shape = case.output_shape

    def plain(params: Tensor, indices: Tensor) -> Tensor:
        if indices.dim() == 1:
            return params.index_select(case.axis, indices)
        return params.index_select(case.axis, indices.flatten()).view(shape)

    def batched_scalars(params: Tensor, indices: Tensor) -> Tensor:
        return params.flatten(1).gather(1, indices).view(shape)

    def batched_rows(params: Tensor, indices: Tensor) -> Tensor:
        starts = torch.arange(len(params), device=params.device)[:, None] * params.shape[1]
        rows = (indices.flatten(1) + starts).flatten()
        return params.flatten(0, 1).index_select(0, rows).view(shape)

    if case.batch_dims == 0:
        return plain
    return batched_scalars if math.prod(case.shape[2:]) == 1 else batched_rows


def _permuted_blocks(case: Case) -> Function:
    """One permuting copy, straight into the result's layout."""
    block = case.block_size
    to_space = case.op == "depth_to_space"
    batch, depth, height, width = case.shape if to_space else case.output_shape
    sizes = {"n": batch, "c": depth // block**2, "h": height, "w": width, "i": block, "j": block}
    channels = "ijc" if case.mode == "DCR" else "cij"
    forms = [f"nhw{channels}", "nhiwjc"] if case.channels_last else [f"n{channels}hw", "nchiwj"]
    source, target = forms if to_space else forms[::-1]
    split = [sizes[axis] for axis in source]
    order = [source.index(axis) for axis in target]
    n, c, h, w = case.output_shape

    def moved(x: Tensor) -> Tensor:  # reshape would give a view if nothing moves
        return x.reshape(split).permute(order).clone(memory_format=torch.contiguous_format)

    def rearrange(x: Tensor) -> Tensor:
        if case.channels_last:
            return moved(x.permute(0, 2, 3, 1)).view(n, h, w, c).permute(0, 3, 1, 2)
        return moved(x).view(n, c, h, w)

    return rearrange


def other_stock(case: Case) -> Function | None:
    """A second way, for the cases where either may be the quicker."""
    ways = indexing.stock_ways(case) if case.op in indexing.OPERATORS else []
    return ways[1] if len(ways) > 1 else None


def stock(case: Case) -> Function:
    if case.op in indexing.OPERATORS:
        return indexing.stock_ways(case)[0]
    if case.output_size:
        return _to_size(F, case)
    if case.op == "depthwise_max_pool":
        return _stock_depthwise(case)
    if case.family == "pooling":
        return _stock_pool(case)
    if case.family == "gather":
        return _stock_gather(case)
    if case.mode == "DCR":
        return _permuted_blocks(case)
    shuffle = F.pixel_shuffle if case.op == "depth_to_space" else F.pixel_unshuffle
    return lambda x: shuffle(x, case.block_size)


def reference(case: Case) -> Function:
    return indexing.reference(case) if case.op in indexing.OPERATORS else stock(case)


def run(case: Case, function: Function, inputs: list[Tensor]) -> Callable[[], list[Tensor]]:
    """A call that returns the result and, for a training case, the input's gradient."""
    if not case.trains:
        return lambda: [function(*inputs)]
    data = inputs[0].requires_grad_()
    if case.expands_grad:
        grad = data.new_ones(()).expand(case.output_shape)
    else:
        grad = case.random_tensor(case.output_shape, str(data.device)).to(data.dtype)

    def train() -> list[Tensor]:
        result = function(*inputs)
        return [result, *torch.autograd.grad(result, data, grad.to(result.dtype))]

    return train


def expected(case: Case, device: str = "cpu") -> list[Tensor]:
    """Stock PyTorch's result on contiguous data, in a dtype that it sums accurately in."""
    data, *indices = case.inputs(device)
    data = data.dequantize() if data.is_quantized else data
    wide = data.to(torch.float64, memory_format=torch.contiguous_format)
    return [tensor.detach() for tensor in run(case, reference(case), [wide, *indices])()]
