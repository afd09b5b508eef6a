"""The cases in other runtimes. Each function returns None for a case that it cannot run."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from benchmarks.cases import Case

Call = Callable[[], list[Any]]


def _is_plain(case: Case) -> bool:
    """Whether the case is one of those that are written out for the other runtimes."""
    rare = ("lp_pool", "depthwise_max_pool", "max_pool_grad", "max_pool_grad_grad", "gather_nd")
    rare += ("min_pool", "scatter_nd", "scatter_elements")
    return case.op not in rare and not case.returns_indices


def _onnx_node(case: Case) -> tuple[str, dict[str, object]] | None:
    if case.op == "gather_elements":
        return (
            ("GatherElements", {"axis": case.axis})
            if case.indices_shape == case.output_shape
            else None
        )
    if case.reduce:
        return None
    if case.output_size:
        is_global = case.op == "adaptive_avg_pool" and set(case.output_size) == {1}
        return ("GlobalAveragePool", {}) if is_global else None
    if case.family == "pooling":
        befores, afters = zip(*case.pads, strict=True)
        return "MaxPool" if case.op == "max_pool" else "AveragePool", {
            "kernel_shape": case.kernel_size,
            "strides": case.stride,
            "pads": [*befores, *afters],
            "dilations": [case.dilation] * len(befores),
        }
    if case.op == "depth_to_space":
        return "DepthToSpace", {"blocksize": case.block_size, "mode": case.mode}
    if case.op == "space_to_depth":
        return ("SpaceToDepth", {"blocksize": case.block_size}) if case.mode == "DCR" else None
    if case.batch_dims == 0:
        return "Gather", {"axis": case.axis}
    if len(case.shape) == 2:
        return "GatherElements", {"axis": case.axis}
    return "GatherND", {"batch_dims": case.batch_dims}


def _onnx_model(case: Case) -> tuple[bytes, dict[str, np.ndarray], np.ndarray] | None:
    """Forward and channels-first only. With its inputs, and an array for its result."""
    from onnx import helper

    node = _onnx_node(case) if _is_plain(case) else None
    if node is None or case.trains or case.channels_last or case.dtype == "bfloat16":
        return None
    op, attributes = node
    inputs = dict(zip(["data", "indices"], (t.numpy() for t in case.inputs()), strict=False))
    if op == "GatherND":
        inputs["indices"] = inputs["indices"][..., None]
    output = np.empty(case.output_shape, case.dtype)

    def described(name: str, array: np.ndarray) -> Any:
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )

    graph = helper.make_graph(
        [helper.make_node(op, list(inputs), ["output"], **attributes)],
        case.name,
        [described(*item) for item in inputs.items()],
        [described("output", output)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    return model.SerializeToString(), inputs, output


def onnx_runtime(case: Case) -> Call | None:
    """With inputs and outputs bound in advance."""
    import onnxruntime

    if (parts := _onnx_model(case)) is None:
        return None
    model, inputs, output = parts
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model, options)
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("output", onnxruntime.OrtValue.ortvalue_from_numpy(output))

    def call() -> list[Any]:
        session.run_with_iobinding(binding)
        return [output]

    call.keeps_alive = inputs  # type: ignore[attr-defined]
    return call


def openvino(case: Case) -> Call | None:
    """The ONNX model, in the data's own precision, with inputs and outputs bound in advance."""
    sys.modules["openvino_telemetry"] = None  # or it would report the import
    import openvino as ov

    if (parts := _onnx_model(case)) is None:
        return None
    model, inputs, output = parts
    core = ov.Core()
    options = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "EXECUTION_MODE_HINT": "ACCURACY"}
    request = core.compile_model(core.read_model(model), "CPU", options).create_infer_request()
    for name, array in {**inputs, "output": output}.items():
        request.set_tensor(name, ov.Tensor(array, shared_memory=True))

    def call() -> list[Any]:
        request.infer(share_outputs=True)
        return [output]

    call.keeps_alive = inputs  # type: ignore[attr-defined]
    return call


def _concrete_function(case: Case) -> tuple[Any, list[Any]] | None:
    """Channels-last only, with its inputs. Results come back as TensorFlow shapes them."""
    import tensorflow as tf

    if not _is_plain(case):
        return None
    if case.layout == "channels_first" or case.mode == "CRD" or case.dilation > 1:
        return None
    if case.output_size or case.op in ("gather_elements", "gather_reduce"):
        return None
    explicit = not isinstance(case.padding, str)
    if explicit and (case.op != "max_pool" or len(case.shape) != 4):
        return None

    def converted(tensor: torch.Tensor) -> Any:
        if not tensor.is_floating_point() and case.family == "gather":
            return tf.constant(tensor.numpy())
        moved = tensor.movedim(1, -1) if case.channels_last else tensor
        return tf.cast(moved.float().numpy(), case.dtype)

    def forward(data: Any, *indices: Any) -> Any:
        if case.op == "scatter":
            return getattr(tf.math, f"unsorted_segment_{case.reduce}")(data, *indices, case.size)
        if case.family == "gather":
            return tf.gather(data, *indices, axis=case.axis, batch_dims=case.batch_dims)
        if case.family == "depth/space":
            return getattr(tf.nn, case.op)(data, case.block_size)
        padding = [(0, 0), *case.pads, (0, 0)] if explicit else str(case.padding).upper()
        return getattr(tf.nn, case.op)(data, case.kernel_size, case.stride, padding)

    def train(grad: Any, data: Any, *indices: Any) -> list[Any]:
        result = forward(data, *indices)
        return [result, tf.convert_to_tensor(tf.gradients(result, data, grad)[0])]

    inputs = [converted(tensor) for tensor in case.inputs()]
    if case.trains:
        inputs.insert(0, converted(case.random_tensor(case.output_shape, "cpu")))
    function = tf.function(train if case.trains else lambda *x: [forward(*x)], autograph=False)
    return function.get_concrete_function(*inputs), inputs


def tensorflow(case: Case) -> Call | None:
    if (parts := _concrete_function(case)) is None:
        return None
    function, inputs = parts
    return lambda: function(*inputs)


def with_named_padding(case: Case) -> Case:
    """LiteRT has no explicit padding. SAME's is as much work, if it gives the same shape."""
    if isinstance(case.padding, str):
        return case
    same = replace(case, padding="same")
    return same if same.output_shape == case.output_shape else case


def xnnpack(case: Case) -> Call | None:
    """TensorFlow's function in LiteRT, if all of it goes to XNNPACK. It keeps its own arrays."""
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    is_supported = len(case.shape) == 4 and case.dtype == "float32" and not case.trains
    if not is_supported or case.family == "gather":
        return None
    if (parts := _concrete_function(with_named_padding(case))) is None:
        return None
    function, (data,) = parts
    model = tf.lite.TFLiteConverter.from_concrete_functions([function], function).convert()
    interpreter = Interpreter(model_content=model, num_threads=torch.get_num_threads())
    interpreter.allocate_tensors()
    if interpreter._get_ops_details()[-1]["op_name"] != "DELEGATE":
        return None
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], data.numpy())
    output = interpreter.tensor(interpreter.get_output_details()[0]["index"])

    def call() -> list[Any]:
        interpreter.invoke()
        return [output()]

    return call
