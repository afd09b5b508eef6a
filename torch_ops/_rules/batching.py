"""``torch.func.vmap`` rules. Each makes one call of its operator for all the mapped examples."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_ops._records import PRIMITIVES, RECORDS, Record, by_name, call_by_name
from torch_ops._rules import edges


class _Call(NamedTuple):
    record: Record
    arguments: dict[str, Any]
    mapped_dims: dict[str, int | None]
    examples: int

    @property
    def data(self) -> str:
        return next(iter(self.mapped_dims))

    def examples_first(self, name: str) -> Tensor:
        tensor: Tensor = self.arguments[name]
        dim = self.mapped_dims.get(name)
        return (
            tensor.expand(self.examples, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        )

    def all_examples_first(self) -> dict[str, Tensor]:
        names = (name for name, value in self.arguments.items() if isinstance(value, Tensor))
        return {name: self.examples_first(name) for name in names}

    def run(self, **changes: Any) -> Any:
        return call_by_name(self.record.operator, self.arguments | changes)


def _fold_into_leading_axis(call: _Call) -> tuple[Any, int]:
    """For operators that treat each slice of the leading axis (batch, or else channels) alone.

    Folding keeps the rank, so a wrong one is still refused.
    """
    tensors = call.all_examples_first()
    leading = tensors[call.data].shape[:2]
    result = call.run(**{name: t.flatten(0, len(leading) - 1) for name, t in tensors.items()})
    if isinstance(result, Tensor):
        return result.unflatten(0, leading), 0
    return tuple(part.unflatten(0, leading) for part in result), 0


def _add_an_axis(call: _Call) -> tuple[Any, int]:
    """The mapped axis is one more outer axis if only the data have it, or else a batch axis."""
    axis, batch_dims = call.arguments["axis"] + 1, call.arguments["batch_dims"]
    if call.mapped_dims["indices"] is None and call.mapped_dims.get("offsets") is None:
        data = {
            name: call.examples_first(name).movedim(0, batch_dims)
            for name in (call.data, "terms")
            if call.arguments.get(name) is not None
        }
        return call.run(**data, axis=axis), batch_dims
    return call.run(**call.all_examples_first(), axis=axis, batch_dims=batch_dims + 1), 0


def _gather(call: _Call) -> tuple[Any, int]:
    if call.mapped_dims[call.data] is None and call.arguments.get("offsets") is None:
        # Shared params just see more indices, so their gradient is not built once for each example.
        indices = call.examples_first("indices").movedim(0, call.arguments["batch_dims"])
        return call.run(indices=indices), call.arguments["axis"]
    if call.record.dense_twin:
        # Mapped params move the gathered axis off 0, where no gradient can be sparse.
        call = call._replace(record=RECORDS[call.record.dense_twin])
    return _add_an_axis(call)


def _more_lookups(call: _Call) -> tuple[Tensor, int]:
    """An error's position starts with the number of the example."""
    return call.run(**{call.data: call.examples_first(call.data)}), 0


def _more_bags(call: _Call, tensors: dict[str, edges.Shaped]) -> tuple[Any, int]:
    """Shared params just see more bags, so their gradient is not built once for each example."""
    axis, batch_dims = call.arguments["axis"], call.arguments["batch_dims"]
    in_weights = axis - sum(shared < axis for shared in call.arguments["shared_axes"])
    dims = {"indices": batch_dims, "counts": batch_dims, "results": axis, "weights": in_weights}
    moved = {
        name: call.examples_first(name).movedim(0, dims[shaped])
        for name, shaped in tensors.items()
        if shaped in dims
    }
    return call.run(**moved), dims[edges.result_of(call.arguments)]


def _edges(call: _Call) -> tuple[Any, int]:
    """The mapped axis is a batch axis if the graph has it, or else one more outer axis.

    An outer axis would copy params that are shared, and those of bags may be a huge table.
    """
    tensors = edges.tensors_of(call.arguments)
    mapped = {tensors[name] for name in tensors if call.mapped_dims.get(name) is not None}
    shares_table = "params" in tensors and "params" not in mapped and "targets" not in tensors
    if shares_table and "offsets" not in tensors:
        return _more_bags(call, tensors)
    batch_dims, shared = call.arguments["batch_dims"], call.arguments["shared_axes"]
    moved = {"axis": call.arguments["axis"] + 1, "shared_axes": [axis + 1 for axis in shared]}
    if shares_table or mapped & {"indices", "counts"}:
        return call.run(**call.all_examples_first(), **moved, batch_dims=batch_dims + 1), 0
    grown = {"params", "results", "weights"}
    if "weights" not in {*mapped, edges.result_of(call.arguments)}:
        grown.remove("weights")
        moved["shared_axes"].append(batch_dims)
    outer = {
        name: call.examples_first(name).movedim(0, batch_dims)
        for name in tensors
        if tensors[name] in grown
    }
    return call.run(**outer, **moved), batch_dims


_RULES = {
    "planes": _fold_into_leading_axis,
    "images": _fold_into_leading_axis,
    "gather": _gather,
    "scatter": _add_an_axis,
    "bins": _add_an_axis,
    "groups": _add_an_axis,
    "lookups": _more_lookups,
    "lists": _more_lookups,
    "edges": _edges,
}


def _apply(
    record: Record, mapping: Any, dims: Sequence[int | None], *values: Any, **options: Any
) -> tuple[Any, Any]:
    names = (parameter.name for parameter in record.operator._schema.arguments)
    arguments = by_name(record.operator, values, options)
    call = _Call(record, arguments, dict(zip(names, dims, strict=False)), mapping.batch_size)
    result, dim = _RULES[record.split](call)
    return result, dim if isinstance(result, Tensor) else (dim,) * len(result)


def register() -> None:
    """Installs the rules. Importing the package calls this once."""
    for record in PRIMITIVES:
        torch.library.register_vmap(f"torch_ops::{record.name}", partial(_apply, record))
