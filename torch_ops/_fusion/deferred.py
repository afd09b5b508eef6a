"""Applies the rules to eager code.

A layer is given *watched* indices, which are plain but for showing us each call that takes them.
A call whose result has a form is put off, and gives a *deferred* tensor, which shows us its calls
too. One that no rule follows first computes that tensor, so the code gets what it would have got.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import starmap
from operator import attrgetter
from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from torch_ops import _internals
from torch_ops._fusion import rules
from torch_ops._fusion.eager_values import Call, EagerValue, Mode, Scope
from torch_ops._fusion.findings import Finding
from torch_ops._fusion.messages import Messages
from torch_ops._fusion.softmax import Softmax, Stage, write_maxima
from torch_ops._fusion.values import AS_FAST, Filled, Form, Fusion, Index, share_memory
from torch_ops._library import ops

_NO_DATA = (
    "torch_ops.pyg.fuse: a compiled extension asked for the memory of messages that were never "
    "built. Give it x_j.contiguous(), or fuse only the model's other layers."
)
_NO_GRADIENT = (
    "torch_ops.pyg.fuse: these messages were reduced without being built, so they get no gradient "
    "of their own. Call retain_grad() on them before that, or fuse only the model's other layers."
)


class Watched(Tensor):
    scope: Scope
    value: EagerValue

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        return _uncompiled_intercept()(func, args, kwargs or {})


class Deferred(Watched):
    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        """For callers in C++, such as TorchScript. Autograd has seen their call already."""
        args, kwargs = _map_watched(lambda each: _handed_over(each).detach(), (args, kwargs or {}))
        return func(*args, **kwargs)


def _map_watched(function: Callable[[Watched], Any], tree: Any) -> Any:
    return _internals.tree_map(lambda x: function(x) if isinstance(x, Watched) else x, tree)


def _handed_over(tensor: Watched) -> Tensor:
    return tensor.value.hand_over(tensor.scope)


def plain(tree: Any) -> Any:
    return _map_watched(_handed_over, tree)


def watch(tensor: Tensor, scope: Scope, form: Form | None = None) -> Watched:
    watched = tensor.as_subclass(Watched)
    watched.scope, watched.value = scope, EagerValue(tensor, form)
    return watched


def watch_views(tree: Any, indices: list[Tensor], scope: Scope) -> Any:
    def watched(leaf: Any) -> Any:
        if type(leaf) is not Tensor or leaf.layout != torch.strided or leaf.is_floating_point():
            return leaf
        return watch(leaf, scope) if any(share_memory(leaf, x) for x in indices) else leaf

    return _internals.tree_map(watched, tree)


class _Link(torch.autograd.Function):
    """Gives a deferred tensor the history of a call, for code that takes it without our seeing.

    A custom autograd.Function does, and so does TorchScript. Without a call, it equals its operand.
    """

    @staticmethod
    def forward(ctx: Any, deferred: Deferred, call: Call | None, *operands: Tensor) -> Tensor:
        ctx.call = call
        ctx.mark_dirty(deferred)
        return deferred

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.call is None:
            return None, None, grad
        operands, records = ctx.call.operands, torch.is_grad_enabled()
        with torch.enable_grad():  # of views, since one operand may depend on another
            views = {operand: operand.get()[...] for operand in operands}
            result = ctx.call.run(views.__getitem__)
        wanted = {operand: view for operand, view in views.items() if view.requires_grad}
        gradients = torch.autograd.grad(result, [*wanted.values()], grad, create_graph=records)
        found = dict(zip(wanted, gradients, strict=True))
        return None, None, *(found.pop(operand, None) for operand in operands)


def _link(deferred: Deferred, call: Call | None, operands: list[Tensor]) -> None:
    with _internals.DisableTorchFunctionSubclass():
        if torch.is_grad_enabled() and any(operand.requires_grad for operand in operands):
            _Link.apply(deferred, call, *operands)


def _redirect(deferred: Deferred, result: Tensor) -> None:
    """After a call in place."""
    deferred.value = result.value if isinstance(result, Deferred) else EagerValue(result)
    _link(deferred, None, [result])


def _defer(scope: Scope, form: Form, call: Call, tensors: list[Tensor]) -> Deferred:
    device = call.operands[0].example.device
    records = torch.is_grad_enabled() and any(v.example.requires_grad for v in call.operands)
    example = torch.empty((), dtype=form.dtype, device=device, requires_grad=records)
    deferred: Deferred = _internals.make_wrapper_subclass(
        Deferred, form.shape, dtype=form.dtype, device=device
    )
    _internals.refuse_data_access(deferred, _NO_DATA)
    deferred.scope, deferred.value = scope, EagerValue(example.expand(form.shape), form, call)
    scope.deferred.add(deferred.value)
    _link(deferred, call, tensors)
    return deferred


def _is_plain(tensor: Tensor) -> bool:
    if isinstance(tensor, Watched):
        is_current = tensor.value.form is None or tensor.value.mode == Mode.current()
        return tensor.scope.is_open and is_current
    is_ordinary = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return is_ordinary and not tensor.is_nested and unpack_dual(tensor).tangent is None


def _value_of(leaf: object) -> object:
    if isinstance(leaf, Watched):
        return leaf.value.as_it_is_now()
    return EagerValue(leaf) if isinstance(leaf, Tensor) else leaf


@cache
def _uncompiled_intercept() -> Callable[..., Any]:
    """A layer may call compiled code. Dynamo is slow to import, so this waits for its first use."""
    return cast(Callable[..., Any], torch.compiler.disable(_intercept))


def _intercept(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name = rules.name_of(function)
    tensors = [x for x in _internals.tree_leaves((arguments, options)) if isinstance(x, Tensor)]
    watched = [tensor for tensor in tensors if isinstance(tensor, Watched)]
    if not watched:  # it is in some container that PyTorch knows and we do not
        with _internals.DisableTorchFunctionSubclass():
            return function(*arguments, **options)
    scope = watched[0].scope
    if name in ("grad", "retain_grad", "register_hook") and any(
        x.value.is_bypassed for x in watched
    ):
        raise RuntimeError(_NO_GRADIENT)
    if name in ("new_zeros", "zeros_like") and not options and isinstance(arguments[0], Deferred):
        like = arguments[0].value.example.detach()
        shape = function(torch.empty_like(like, device="meta"), *arguments[1:]).shape
        call = Call(function, (EagerValue(like), *arguments[1:]))
        return _defer(scope, Filled(tuple(shape), like.dtype, 0), call, [])

    run = partial(_run, scope, name, function, arguments, options)
    if not (rules.knows(name) and all(map(_is_plain, tensors))):
        return run()
    call = Call(function, *_internals.tree_map(_value_of, (arguments, options)))
    result = None
    if name in rules.RESHAPES and isinstance(arguments[0], Deferred):
        result = EagerValue(call.run(lambda value: torch.empty_like(value.example, device="meta")))
    match rules.follow(name, call.arguments, call.options, result):
        case Fusion() as fusion:
            return _fuse(scope, name, fusion, call, arguments[0])
        case Messages(factors=(), reshaped=None) as rows if rows.are_few:
            scope.findings.append(Finding(scope.place, rows.subject, reason=AS_FAST))
            return run()
        case Messages(factors=(), reshaped=None) as rows:
            return _defer_gather(scope, rows)
        case Softmax(stage=Stage.MAXIMA) as maxima:
            is_ours = name in rules.UPDATES and type(arguments[0]) is Tensor
            is_constant = not any(tensor.requires_grad for tensor in tensors)
            return watch(write_maxima(maxima) if is_ours and is_constant else run(), scope, maxima)
        case Form() as form:
            return _put_off(scope, name, form, call, tensors)
        case reason:
            return run(reason)


def _defer_gather(scope: Scope, rows: Messages) -> Tensor:
    """The layer, or its caller before the backward pass, is free to change the table."""
    table, indices = cast(EagerValue, rows.table), EagerValue(rows.sources.get().clone())
    table.hold_a_copy()
    rows = replace(rows, sources=Index(indices, rows.sources.wraps))
    # If the rows are wanted after all, our gather wins back the time of that copy.
    rule = {"wrap_negative": rows.sources.wraps, "out_of_range": "assert"}
    call = Call(partial(ops.gather, axis=rows.axis, **rule), (table, indices))
    return _defer(scope, rows, call, [table.example, indices.example])


def _put_off(scope: Scope, name: str, form: Form, call: Call, tensors: list[Tensor]) -> Tensor:
    for value in call.operands:
        # A factor as large as the messages is only watched for changes, if it has a version.
        is_large = isinstance(form, Messages) and value.example.shape == form.shape
        if value.call is None and value.example.is_floating_point():
            if not is_large or value.example.is_inference():
                value.hold_a_copy()
    if name not in rules.UPDATES:
        return _defer(scope, form, call, tensors)
    call.function = getattr(Tensor, name[:-1])
    _redirect(cast(Deferred, tensors[0]), _defer(scope, form, call, tensors))
    return tensors[0]


def _fuse(scope: Scope, name: str, fusion: Fusion, call: Call, first: Tensor) -> Any:
    subjects = (value.form.subject for value in call.operands if value.form)
    scope.findings.append(Finding(scope.place, next(filter(None, subjects), ""), fusion.operator))
    result = fusion.compute()
    for value in call.operands:
        value.bypass()
    if isinstance(result, tuple):
        return getattr(torch.return_types, name)(result)
    if fusion.adds:
        return first.add_(result) if name in rules.UPDATES else first + result
    if name in rules.UPDATES:
        _redirect(cast(Deferred, first), result)
    return result


def _run(
    scope: Scope,
    name: str,
    function: Any,
    arguments: tuple[Any, ...],
    options: Any,
    why: str | None = None,
) -> Any:
    """As stock would."""
    read: list[tuple[Watched, Tensor, object]] = []

    def handed_over(tensor: Watched) -> Tensor:
        if (form := tensor.value.form) and form.subject:
            reason = why or f"they go through {name}"
            scope.findings.append(Finding(scope.place, form.subject, reason=reason))
        real = _handed_over(tensor)
        read.append((tensor, real, real.grad_fn))
        return real

    def given(position: int, argument: object) -> Any:
        needs_data = rules.reads_data(name, position)
        return _map_watched(handed_over if needs_data else attrgetter("value.example"), argument)

    result = function(*starmap(given, enumerate(arguments)), **_map_watched(handed_over, options))
    for tensor, real, history in read:
        if isinstance(tensor, Deferred) and real.grad_fn is not history:
            _redirect(tensor, real)
    indices = [real for _, real, _ in read if not real.is_floating_point()]
    return watch_views(result, indices, scope) if indices and scope.is_open else result
