"""The shapes of the tensors of an operator on edges, which csrc/ops/edges/graph.h explains."""

from typing import Any, Literal, TypeAlias

Shaped: TypeAlias = Literal["params", "results", "weights", "indices", "counts"]

_SHAPED: dict[str, Shaped] = {
    **dict.fromkeys(["params", "gate_params"], "params"),
    **dict.fromkeys(["grad", "gate_results"], "results"),
    **dict.fromkeys(["weights", "gate_weights"], "weights"),
    **dict.fromkeys(["sources", "targets", "offsets"], "indices"),
    "counts": "counts",
}


def tensors_of(arguments: dict[str, Any]) -> dict[str, Shaped]:
    """Those that the call has."""
    return {name: shaped for name, shaped in _SHAPED.items() if arguments.get(name) is not None}


def result_of(arguments: dict[str, Any]) -> Shaped:
    """An operator gives the one of these three that it does not take."""
    return (
        "params" if "params" not in arguments else "weights" if "grad" in arguments else "results"
    )
