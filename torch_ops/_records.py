"""What the library declares about each operator. csrc/dispatch/record.h explains the fields."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch

import torch_ops._library  # noqa: F401 (it registers the operators)

ops = torch.ops.torch_ops


class Record(NamedTuple):
    name: str
    split: Literal[
        "planes", "images", "gather", "scatter", "bins", "groups", "lookups", "lists", "edges"
    ]
    layout_of: str  # or empty
    adjoints: dict[str, str]  # by argument
    dense_twin: str  # or empty
    is_composite: bool
    takes_quantized: bool
    takes_mkldnn: bool
    dtypes: list[str]

    @property
    def operator(self) -> Any:
        return getattr(ops, self.name).default

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("_")


RECORDS = {fields["name"]: Record(**fields) for fields in json.loads(ops._records())}

# Only these need rules. The composite ones decompose into them.
PRIMITIVES = [record for record in RECORDS.values() if not record.is_composite]


def by_name(operator: Any, values: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    """All the arguments of a call that gives them by position and without defaults."""
    parameters = operator._schema.arguments
    defaults = {p.name: p.default_value for p in parameters if p.has_default_value()}
    return (
        defaults | {p.name: value for p, value in zip(parameters, values, strict=False)} | options
    )


def call_by_name(operator: Any, arguments: dict[str, Any], call: Any = None) -> Any:
    """Calls the operator, or something that takes its arguments, as its schema orders them."""
    parameters = operator._schema.arguments
    values = [arguments[p.name] for p in parameters if not p.kwarg_only]
    options = {p.name: arguments[p.name] for p in parameters if p.kwarg_only}
    return (call or operator)(*values, **options)
