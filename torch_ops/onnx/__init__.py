"""Export to standard ONNX nodes. Needs the ``onnx`` and ``onnxscript`` packages."""

from collections.abc import Callable
from typing import Any

from torch_ops._records import RECORDS, by_name

__all__ = ["translations"]

_Function = Callable[..., Any]
# torch_ops.tf and torch_ops.torch_scatter call these.
_PRIVATE_IN_MODELS = ("_checked_indices", "_checked_segments", "_scatter_product")
_NO_TRANSLATION = (
    "it has no translation. Export the model itself, and not a backward graph or a program on "
    "which run_decompositions() has been called"
)


def _called_by_name(operator: Any, translation: _Function) -> _Function:
    def translate(*arguments: Any, **options: Any) -> Any:
        return translation(**by_name(operator, arguments, options))

    return translate


def translations() -> dict[_Function, _Function]:
    """The table for ``torch.onnx.export(..., custom_translation_table=translations())``."""
    try:
        from torch_ops.onnx import _adaptive_pool, _index, _lp_pool, _permute, _pool, _reduce
        from torch_ops.onnx._graph import refuse, with_float8
    except ModuleNotFoundError as error:
        raise ImportError(
            f"ONNX export needs the package {error.name}: run `pip install onnx onnxscript`"
        ) from error

    modules = (_adaptive_pool, _index, _lp_pool, _permute, _pool, _reduce)
    functions = {name: value for module in modules for name, value in vars(module).items()}

    def translation(name: str) -> _Function:
        if name in functions and (RECORDS[name].is_public or name in _PRIVATE_IN_MODELS):
            return with_float8(name, _called_by_name(RECORDS[name].operator, functions[name]))
        return lambda *arguments, **options: refuse(name, _NO_TRANSLATION)

    # The exporter expands the private composites itself.
    return {
        record.operator: translation(name)
        for name, record in RECORDS.items()
        if record.is_public or not record.is_composite
    }
