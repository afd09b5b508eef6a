"""Times one runtime, alone in this process.

It answers each line of JSON on standard input: a case to get ready, or a turn to time it for.
"""

import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import torch_ops
from benchmarks import indexing, peers, pytorch
from benchmarks.cases import Case
from benchmarks.peers import Call

WARM_UP_CALLS = 20
WARM_UP_TURNS = 8
TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-3, "bfloat16": 8e-3}
PREFIX = "result: "  # runtimes print other things too

Way = Callable[[Case], pytorch.Function | None]


def reference_copy(case: Case) -> Call:
    """A copy with the case's own memory traffic."""
    source = torch.rand(max(case.traffic() // 8, 1))
    target = source.clone()
    return lambda: [target.copy_(source)]


def eager(case: Case, way: Way = pytorch.stock) -> Call | None:
    function = way(case)
    return function and pytorch.run(case, function, case.inputs())


def accelerated(case: Case) -> Call | None:
    torch_ops.accelerate()
    return eager(case)


def compiled(case: Case, way: Way = pytorch.stock) -> Call | None:
    torch.compiler.reset()
    function = way(case)
    return function and pytorch.run(case, torch.compile(function, dynamic=False), case.inputs())


def mkldnn(case: Case) -> Call | None:
    is_pool = case.op in ("max_pool", "avg_pool") and len(case.kernel_size) > 1
    if not is_pool or case.channels_last or case.trains or case.dilation > 1:
        return None
    pool = pytorch.stock(case)
    return pytorch.run(case, lambda x: pool(x.to_mkldnn()).to_dense(), case.inputs())


RUNTIMES: dict[str, Callable[[Case], Call | None]] = {
    "copy": reference_copy,
    "torch_ops": partial(eager, way=pytorch.ours),
    "accelerate": accelerated,
    "PyTorch": eager,
    "PyTorch, 2nd way": partial(eager, way=pytorch.other_stock),
    "torch.compile": compiled,
    "torch.compile, 2nd way": partial(compiled, way=pytorch.other_stock),
    "mkldnn": mkldnn,
    "ONNX Runtime": peers.onnx_runtime,
    "OpenVINO": peers.openvino,
    "TensorFlow": peers.tensorflow,
    "XNNPACK": peers.xnnpack,
}
OWN_THREADS = ("ONNX Runtime", "OpenVINO", "TensorFlow", "XNNPACK")


def check(case: Case, results: list[Any], *, is_ours: bool, device: str = "cpu") -> None:
    """Peers may sum in the data's own precision, so they get more room than we do."""
    pairs = list(zip(results, pytorch.expected(case, device), strict=True))
    for result, expected in pairs[:1] if indexing.shares_ties(case) and not is_ours else pairs:
        if not torch.is_tensor(result):
            result = torch.from_numpy(np.asarray(result).astype(np.float32))
            result = result.movedim(-1, 1) if case.channels_last else result
        if result.is_quantized:
            error = (result.dequantize() - expected).abs().max() / result.q_scale()
            assert error <= 0.501, f"off by {error} codes"
            continue
        tolerance = TOLERANCES.get(case.dtype, 0)
        tolerance *= 1 if is_ours else 50
        if case.dtype == "float16":  # a long sum may overflow it
            expected = expected.where(expected.half().isfinite(), expected.half().double())
        torch.testing.assert_close(result.detach().double(), expected, rtol=tolerance, atol=1e-6)


def warm_up(call: Call, turn: float) -> None:
    """A process's first large allocations are several times slower than its later ones."""
    deadline = time.perf_counter() + WARM_UP_TURNS * turn
    for _ in range(WARM_UP_CALLS):
        if time.perf_counter() < deadline:
            call()


def median_seconds(call: Call, turn: float) -> float:
    """Counts the allocation and release of the result."""
    times: list[float] = []
    deadline = time.perf_counter() + turn
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])  # the first follows another runtime's use of the caches


def prepare(runtime: str, case: Case) -> Call | None:
    """The call, once its results have been checked."""
    if case.dtype == "quint8" and runtime not in ("copy", "torch_ops", "PyTorch"):
        return None
    call = RUNTIMES[runtime](case)
    # Stock is the reference, and tests compare it with itself under accelerate().
    if call is not None and runtime not in ("copy", "PyTorch", "accelerate"):
        as_run = peers.with_named_padding(case) if runtime == "XNNPACK" else case
        check(as_run, call(), is_ours=runtime == "torch_ops")
    return call


def main() -> None:
    runtime, threads = sys.argv[1], int(sys.argv[2])
    torch.set_num_threads(threads)
    warnings.filterwarnings("ignore", ".*quantized tensor creation")
    call = None
    for request in map(json.loads, sys.stdin):
        answer = {}
        if "case" not in request:
            answer["seconds"] = median_seconds(call, request["turn"])
        else:
            try:
                call = None  # frees the last case's tensors
                if call := prepare(runtime, Case(**request["case"])):
                    warm_up(call, request["turn"])
                    answer["is_ready"] = True
            except Exception as error:
                lines = str(error).strip().splitlines()
                answer["problem"] = f"{type(error).__name__}: {' '.join(lines)[:300]}"
        print(PREFIX + json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
