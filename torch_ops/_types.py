"""The types of the public functions' arguments."""

from collections.abc import Sequence
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeAlias

Integer: TypeAlias = SupportsIndex
OptionalInteger: TypeAlias = SupportsIndex | None
Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
OptionalSize: TypeAlias = Size | None
OutputSize: TypeAlias = SupportsIndex | Sequence[SupportsIndex | None] | None
Real: TypeAlias = SupportsFloat

# Any letter case works, and type checkers know the usual two.
PaddingName: TypeAlias = Literal[
    "same", "same_upper", "same_lower", "valid", "SAME", "SAME_UPPER", "SAME_LOWER", "VALID"
]
Padding: TypeAlias = Size | Sequence[Sequence[SupportsIndex]] | PaddingName
FlatPadding: TypeAlias = OptionalSize | PaddingName
AutoPad: TypeAlias = Literal["explicit", "EXPLICIT", PaddingName]
Mode: TypeAlias = Literal["DCR", "CRD", "dcr", "crd"]
OutOfRange: TypeAlias = Literal[
    "error", "assert", "zero", "clamp", "ERROR", "ASSERT", "ZERO", "CLAMP"
]
BagReduce: TypeAlias = Literal[
    "sum", "mean", "max", "min", "logsumexp", "SUM", "MEAN", "MAX", "MIN", "LOGSUMEXP"
]
Reduce: TypeAlias = Literal[BagReduce, "last", "LAST"]

# TorchScript has no Literal and does not convert a tuple to a union's list, but it can narrow Any.
IN_TORCHSCRIPT: dict[str, Any] = {
    **dict.fromkeys(["Integer", "Size", "OptionalSize", "OutputSize", "Real"], Any),
    **dict.fromkeys(["OptionalInteger", "Padding", "FlatPadding"], Any),
    **dict.fromkeys(["AutoPad", "Mode", "OutOfRange", "BagReduce", "Reduce"], str),
}
