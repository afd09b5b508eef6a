"""Exports to ONNX, runs the file in ONNX Runtime, and compares with the NumPy reference."""

import numpy as np
import pytest
import torch
from packaging.version import Version

import torch_ops
from tests.support import reference
from tests.support.helpers import as_tuple

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnx.reference")
pytest.importorskip("onnxscript")

# The last ONNX Runtime for Python 3.10 has two faults, which docs/deployment.md describes.
old_runtime_fault = pytest.mark.xfail(
    Version(onnxruntime.__version__) < Version("1.24"), reason="a fault of ONNX Runtime 1.23"
)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class Exported:
    """An export takes about a second, so the tests put many calls in each."""

    def __init__(self, function, *inputs, dynamic=(), opset=22):
        self.function = function
        axes = [
            {axis: torch.export.Dim.DYNAMIC for axis in dynamic if axis < x.dim()} for x in inputs
        ]
        self.model = torch.onnx.export(
            Function(function).eval(),
            inputs,
            dynamic_shapes=(tuple(axes),),
            opset_version=opset,
            custom_translation_table=torch_ops.onnx.translations(),
            verbose=False,
        ).model_proto
        onnx.checker.check_model(self.model, full_check=True)
        assert {node.domain for node in self.model.graph.node} == {""}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)

    def __call__(self, *inputs):
        names = [given.name for given in self.session.get_inputs()]
        return self.session.run(None, {n: x.numpy() for n, x in zip(names, inputs, strict=True)})

    def assert_runs_as_eager(self, *inputs):
        for actual, expected in zip(self(*inputs), self.function(*inputs), strict=True):
            torch.testing.assert_close(torch.from_numpy(actual), expected)


def flattened(results):
    return [part for result in results for part in as_tuple(result)]


def expected_results(sample, x):
    rest = [a.numpy() if torch.is_tensor(a) else a for a in sample.rest()]
    return as_tuple(getattr(reference, sample.op)(x.numpy(), *rest, **sample.options))


def assert_results(actual, samples, inputs):
    """The inputs are small multiples of a power of two, so only an average's division rounds."""
    actual = iter(actual)
    for sample, x in zip(samples, inputs, strict=True):
        for number, expected in enumerate(expected_results(sample, x)):
            result, message = next(actual), f"{sample} on {x.dtype} {list(x.shape)}"
            assert result.shape == expected.shape, message
            assert result.dtype == (
                np.int64 if number or sample.op == "group" else x.numpy().dtype
            ), message
            if sample.rounds:
                rtol = np.finfo(result.dtype).eps
                if "softmax" in sample.op or sample.options.get("reduce") == "logsumexp":
                    rtol += 16 * np.finfo(float).eps  # the reference's own, for exponents up to 16
                np.testing.assert_allclose(result, expected, rtol=rtol, err_msg=message)
            else:
                np.testing.assert_array_equal(result, expected, err_msg=message)


def export_samples(samples, inputs, **options):
    calls = [(s.operator, s.rest(), s.options) for s in samples]

    def function(*tensors):
        pairs = zip(calls, tensors, strict=True)
        return flattened(op(x, *rest, **keywords) for (op, rest, keywords), x in pairs)

    return Exported(function, *inputs, **options)


def check_samples(samples, inputs, **options):
    assert_results(export_samples(samples, inputs, **options)(*inputs), samples, inputs)
