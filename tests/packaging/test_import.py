"""What `import torch_ops` needs, and what it loads."""

from pathlib import Path

import pytest

import torch_ops
from tests.support.processes import ROOT, run_python

ONLY_PYTORCH = """
import sys
sys.modules.update(numpy=None, onnx=None, onnxscript=None)  # importing them now fails
import torch
before = set(sys.modules)
import torch_ops

x = torch.arange(4.0).view(1, 1, 2, 2)
assert torch_ops.convert(torch.nn.MaxPool2d(2))(x).item() == 3
assert torch_ops.tf.gather(x, [1], axis=3).flatten().tolist() == [1, 3]
print(*set(sys.modules) - before)
try:
    torch_ops.onnx.translations()
except ImportError as error:
    print(error)
"""


def test_only_pytorch_is_needed_and_nothing_heavy_is_loaded():
    loaded, advice = run_python("-c", ONLY_PYTORCH).splitlines()
    heavy = ("torch.onnx", "torch.distributed.tensor", "torch._dynamo", "torch._inductor", "sympy")
    lazy = ("torch_ops.onnx", "torch_ops.distributed")
    assert "torch_ops.tf" in loaded.split()
    assert [name for name in loaded.split() if name.startswith(heavy + lazy)] == []
    assert "pip install onnx onnxscript" in advice


def test_lazy_modules_are_attributes():
    assert torch_ops.distributed.__all__ == ["register"]
    assert torch_ops.onnx.__all__ == ["translations"]
    with pytest.raises(AttributeError, match="no attribute 'missing'"):
        _ = torch_ops.missing


def test_cmake_prefix_path_leads_to_the_package_and_its_headers():
    prefix = Path(torch_ops.cmake_prefix_path)
    assert "torch_ops::torch_ops" in (prefix / "torch_ops/torch_opsConfig.cmake").read_text()
    headers = [
        {path.name: path.read_text() for path in (root / "include/torch_ops").iterdir()}
        for root in (prefix.parents[1], ROOT / "csrc")
    ]
    assert headers[0] == headers[1]
