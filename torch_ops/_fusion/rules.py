"""A rule for each of stock's spellings. Its parameters are stock's, with values for tensors."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from torch_ops._fusion import messages, softmax
from torch_ops._fusion.messages import Messages, Regrouped
from torch_ops._fusion.softmax import Stage, at_stage
from torch_ops._fusion.values import (
    Filled,
    Fusion,
    Index,
    Operand,
    Outcome,
    Repeated,
    Value,
    are_equal,
    can_be_equal,
    is_known,
)

_Rule = TypeVar("_Rule", bound=Callable[..., Outcome])
_RULES: dict[str, tuple[Callable[..., Outcome], inspect.Signature]] = {}
_REDUCTIONS = {"sum": "sum", "mean": "mean", "amax": "max", "amin": "min"}

# They change their first operand into what the call without the underscore returns.
UPDATES = {"index_add_", "index_put_", "index_reduce_", "scatter_add_", "scatter_reduce_"}

RESHAPES = ("view", "reshape", "flatten", "unflatten")

# These read only the shape and the kind of a tensor: of their first operand, or of their second.
_OF_FIRST = {
    *("dim", "ndim", "size", "shape", "numel", "len", "dtype", "device", "layout"),
    *("is_cpu", "is_cuda", "is_sparse", "is_floating_point", "requires_grad", "element_size"),
    *(f"new_{kind}" for kind in ("zeros", "ones", "full", "empty", "tensor")),
    *(f"{kind}_like" for kind in ("zeros", "ones", "full", "empty")),
}
_OF_SECOND = {"expand_as", "view_as", "reshape_as", "type_as"}


_STOCK_MODULES = (
    *("torch", "torch._tensor", "torch._C._nn", "torch.functional", "torch.nn.functional"),
    *("torch.autograd", "_operator"),
)


def name_of(function: Any) -> str:
    """The same for a function, a method, a property and an operator such as `*`.

    It is empty for anything that is not PyTorch's own.
    """
    if getattr(function, "__name__", None) == "__get__":
        function = function.__self__
    if function is torch.index_select:  # importing PyG replaces it with a function of its own
        return "index_select"
    if isinstance(function, str):
        return function.strip("_") if function.endswith("__") else function
    is_method = getattr(function, "__objclass__", None) in Tensor.__mro__
    is_stock = is_method or getattr(function, "__module__", None) in _STOCK_MODULES
    return name_of(getattr(function, "__name__", "")) if is_stock else ""


def reads_data(name: str, position: int) -> bool:
    return name not in (_OF_SECOND if position == 1 else _OF_FIRST if position == 0 else ())


def knows(name: str) -> bool:
    return name in _RULES or name in UPDATES


def follow(name: str, arguments: Any, options: Any, result: Value | None = None) -> Outcome:
    """Eager code has a `result` only for a reshape."""
    rule, signature = _RULES.get(name[:-1] if name in UPDATES else name, (None, None))
    if rule is None or signature is None or not arguments:
        return None
    options = {"dim" if key == "axis" else key: value for key, value in options.items()}
    if options.get("out", False) is None:
        del options["out"]
    if "result" in signature.parameters:
        if result is None:
            return None
        options = {**options, "result": result}
    try:
        signature.bind(*arguments, **options)
    except TypeError:  # such as a call with `out`
        return None
    return rule(*arguments, **options)


def _rule(*names: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(names, (rule, inspect.signature(rule))))
        return rule

    return register


def _are_tensors(*operands: object) -> bool:
    return all(hasattr(operand, "example") for operand in operands)


def _messages(operand: object) -> Messages | None:
    form = getattr(operand, "form", None)
    return form if isinstance(form, Messages) else None


def _axis(dim: object, rank: int) -> int | None:
    return dim % rank if type(dim) is int and -rank <= dim < rank else None


def _only_tensor(subscript: Any) -> tuple[int, Index] | None:
    """The axis and the indices of `x[i]`, `x[:, i]` or `x[i, :]`."""
    parts = subscript if isinstance(subscript, tuple | list) else [subscript]
    parts = parts[:-1] if parts and parts[-1] is Ellipsis else parts
    places = [axis for axis, part in enumerate(parts) if _are_tensors(part)]
    if len(places) != 1 or not all(_are_tensors(part) or part == slice(None) for part in parts):
        return None
    index = Index.of_slices(parts[places[0]], wraps=True)
    return None if index is None else (places[0], index)


def _gathered(table: Value, axis: int | None, index: Index | None) -> Outcome:
    if axis is None or index is None or axis >= table.example.dim():
        return None
    if groups := at_stage(table, Stage.MAXIMA, Stage.TOTALS):
        if outcome := softmax.gathered(groups, axis, index):
            return outcome
    return messages.gathered(table, axis, index)


@_rule("index_select")
def _index_select(input: Value, dim: object, index: Value) -> Outcome:
    if not _are_tensors(input, index) or index.example.dim() != 1:
        return None
    return _gathered(input, _axis(dim, input.example.dim()), Index.of_slices(index))


@_rule("getitem")
def _getitem(input: Value, subscript: object) -> Outcome:
    found = _only_tensor(subscript) if _are_tensors(input) else None
    return None if found is None else _gathered(input, *found)


@_rule("embedding")
def _embedding(
    input: Value,
    weight: Value,
    padding_idx: object = None,
    max_norm: object = None,
    norm_type: object = 2.0,
    scale_grad_by_freq: object = False,
    sparse: object = False,
) -> Outcome:
    if padding_idx is not None or max_norm is not None or scale_grad_by_freq or sparse:
        return None
    is_table = _are_tensors(input, weight) and weight.example.dim() == 2
    return _gathered(weight, 0, Index.of_slices(input)) if is_table else None


def _fit_off_axis(first: Value, second: Value, axis: int) -> bool:
    shapes = [
        [*value.example.shape[:axis], *value.example.shape[axis + 1 :]] for value in (first, second)
    ]
    return first.example.dim() == second.example.dim() and can_be_equal(*shapes)


@_rule("gather")
def _gather(input: Value, dim: object, index: Value) -> Outcome:
    axis = _axis(dim, input.example.dim()) if _are_tensors(input, index) else None
    if axis is None or not _fit_off_axis(input, index, axis):
        return None
    return _gathered(input, axis, Index.of_elements(index, axis))


@_rule(*RESHAPES)
def _reshape(input: Value, *shape: object, result: Value, **named: object) -> Outcome:
    form = _messages(input)
    return form.reshaped_to(result) if form and form.dtype == result.example.dtype else None


@_rule("mul", "rmul", "multiply")
def _mul(input: Any, other: Any) -> Outcome:
    for rows, factor in ((input, other), (other, input)):
        form = _messages(rows)
        if form and (_are_tensors(factor) or type(factor) in (int, float)):
            if product := form.times(factor):
                return product
    return None


def _followed_by(outcome: Outcome, step: Callable[[Operand], Operand]) -> Outcome:
    if not isinstance(outcome, Fusion):
        return outcome
    return replace(outcome, compute=lambda: step(outcome.compute()))


def _updated(
    destination: Value, axis: int, index: Index | None, source: Value, reduce: str, includes: object
) -> Outcome:
    ours, theirs = destination.example, source.example
    if index is None or type(includes) is not bool or not _fit_off_axis(destination, source, axis):
        return None
    kinds = {(tensor.dtype, tensor.device) for tensor in (ours, theirs)}
    if len(kinds) > 1 or index.value.example.device != ours.device:
        return None
    if not are_equal(index.shape, [theirs.shape[axis]]):
        return None
    form = source.form.messages if isinstance(source.form, Regrouped) else _messages(source)
    if form and (form.axis, form.slice_axis) == (axis, axis + 1):
        outcome = messages.scattered(form, destination, index, reduce, includes)
        if form is source.form:
            return outcome
        return _followed_by(
            outcome, lambda y: y.reshape([*map(destination.size, range(ours.dim()))])
        )
    if reduce == "max":
        return softmax.maxima(source, destination, axis, index, includes)
    exponentials = at_stage(source, Stage.EXPONENTIALS)
    return (
        softmax.totals(exponentials, destination, axis, index)
        if exponentials and reduce == "sum"
        else None
    )


@_rule("scatter_reduce")
def _scatter_reduce(
    input: Value, dim: object, index: Value, src: Value, reduce: str, *, include_self: object = True
) -> Outcome:
    axis = _axis(dim, input.example.dim()) if _are_tensors(input, index, src) else None
    if axis is None or reduce not in _REDUCTIONS or not _fit_off_axis(index, src, axis):
        return None
    return _updated(
        input, axis, Index.of_elements(index, axis), src, _REDUCTIONS[reduce], include_self
    )


@_rule("scatter_add")
def _scatter_add(input: Value, dim: object, index: Value, src: Value) -> Outcome:
    return _scatter_reduce(input, dim, index, src, "sum")


def _by_slices(
    input: Value, dim: object, index: Value, source: Value, reduce: str, includes: object
) -> Outcome:
    axis = _axis(dim, input.example.dim()) if _are_tensors(input, index, source) else None
    return (
        None
        if axis is None
        else _updated(input, axis, Index.of_slices(index), source, reduce, includes)
    )


@_rule("index_reduce")
def _index_reduce(
    input: Value,
    dim: object,
    index: Value,
    source: Value,
    reduce: str,
    *,
    include_self: object = True,
) -> Outcome:
    if reduce not in ("mean", "amax", "amin"):
        return None
    return _by_slices(input, dim, index, source, _REDUCTIONS[reduce], include_self)


@_rule("index_add")
def _index_add(input: Value, dim: object, index: Value, source: Value) -> Outcome:
    return _by_slices(input, dim, index, source, "sum", True)


@_rule("index_put")
def _index_put(input: Value, indices: object, values: Value, accumulate: object = False) -> Outcome:
    found = _only_tensor(indices) if accumulate is True and _are_tensors(input, values) else None
    return None if found is None else _updated(input, *found, values, "sum", True)


def _reduction(reduce: str, returns_indices: bool = False) -> Callable[..., Outcome]:
    def rule(input: Value, dim: object, keepdim: object = False) -> Outcome:
        form = _messages(input)
        dim = dim[0] if isinstance(dim, tuple | list) and len(dim) == 1 else dim
        axis = _axis(dim, len(form.shape)) if form else None
        if form is None or axis is None or (keepdim and returns_indices):
            return None
        if input.example.is_cuda and input.example.element_size() == 2:  # autocast may widen it
            return None
        if axis == form.slice_axis - 1 and form.subject:
            outcome = messages.in_bags(form, reduce, returns_indices)
        elif reduce == "sum" and axis == len(form.shape) - 1 >= form.slice_axis:
            outcome = messages.dotted(form)
        else:
            return None
        return _followed_by(outcome, lambda y: y.unsqueeze(axis)) if keepdim else outcome

    return rule


for _name, _reduce in _REDUCTIONS.items():
    _rule(_name)(_reduction(_reduce))
for _name in ("max", "min"):
    _rule(_name)(_reduction(_name, returns_indices=True))


@_rule("sub", "subtract")
def _sub(input: Value, other: object) -> Outcome:
    shifts = at_stage(other, Stage.GATHERED_MAXIMA)
    return softmax.differences(input, shifts) if shifts and _are_tensors(input) else None


@_rule("exp")
def _exp(input: object) -> Outcome:
    form = at_stage(input, Stage.DIFFERENCES)
    return replace(form, stage=Stage.EXPONENTIALS) if form else None


@_rule("add", "radd")
def _add(input: object, other: object) -> Outcome:
    form = at_stage(input, Stage.TOTALS, Stage.GATHERED_TOTALS)
    return softmax.with_tiny(form, other) if form else None


@_rule("clamp", "clamp_min")
def _clamp(input: object, min: object) -> Outcome:
    return _add(input, min)


@_rule("detach")
def _detach(input: object) -> Outcome:
    form = at_stage(input, Stage.MAXIMA, Stage.GATHERED_MAXIMA)
    return replace(form) if form else None


@_rule("div", "truediv", "divide", "true_divide")
def _div(input: object, other: object) -> Outcome:
    terms, totals = at_stage(input, Stage.EXPONENTIALS), at_stage(other, Stage.GATHERED_TOTALS)
    return softmax.quotients(terms, totals) if terms and totals else None


def _filled(result: Value, number: object, options: dict[str, object]) -> Outcome:
    example = result.example
    if not isinstance(number, int | float) or options.get("requires_grad"):
        return None
    return Filled(tuple(example.shape), example.dtype, number)


@_rule("zeros", "zeros_like", "new_zeros")
def _zeros(*shape: object, result: Value, **named: object) -> Outcome:
    return _filled(result, 0, named)


@_rule("full", "full_like")
def _full(size: object, fill_value: object, *, result: Value, **named: object) -> Outcome:
    return _filled(result, fill_value, named)


@_rule("new_full")
def _new_full(
    input: object, size: object, fill_value: object, *, result: Value, **named: object
) -> Outcome:
    return _filled(result, fill_value, named)


@_rule("repeat")
def _repeat(input: Value, *times: object, result: Value) -> Outcome:
    given, example = input.example.shape, result.example
    varying = [axis for axis, size in enumerate(given) if not is_known(size == 1)]
    if len(given) != example.dim() or len(varying) != 1:
        return None
    return Repeated(tuple(example.shape), example.dtype, varying[0])
