"""Times one runtime, alone in this process, because idle runtimes' threads spin.

Reads a JSON list of cases from standard input, and prints a line of JSON for each.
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

from benchmarks import indexing, peers, pytorch
from benchmarks.cases import Case
from benchmarks.peers import Call

WARM_UP_CALLS = 20
WARM_UP_SECONDS = 0.4
SECONDS_PER_CASE = 0.1
PREFIX = "result: "  # runtimes print other things too

Way = Callable[[Case], pytorch.Function | None]


def floor(case: Case) -> Call:
    """A copy with the case's own memory traffic."""
    source = torch.rand(max(case.traffic() // 8, 1))
    target = source.clone()
    return lambda: [target.copy_(source)]


def eager(case: Case, way: Way = pytorch.stock) -> Call | None:
    function = way(case)
    return function and pytorch.run(case, function, case.inputs())


def compiled(case: Case, way: Way = pytorch.stock) -> Call | None:
    torch.compiler.reset()
    function = way(case)
    return function and pytorch.run(case, torch.compile(function, dynamic=False), case.inputs())


def mkldnn(case: Case) -> Call | None:
    if len(case.kernel_size) < 2 or case.channels_last or case.trains or case.dilation > 1:
        return None
    pool = pytorch.stock(case)
    return pytorch.run(case, lambda x: pool(x.to_mkldnn()).to_dense(), case.inputs())


RUNTIMES: dict[str, Callable[[Case], Call | None]] = {
    "floor": floor,
    "torch_ops": partial(eager, way=pytorch.ours),
    "PyTorch": eager,
    "PyTorch, 2nd way": partial(eager, way=pytorch.other_stock),
    "torch.compile": compiled,
    "torch.compile, 2nd way": partial(compiled, way=pytorch.other_stock),
    "mkldnn": mkldnn,
    "ONNX Runtime": peers.onnx_runtime,
    "TensorFlow": peers.tensorflow,
}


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
        tolerance = {"float32": 1e-4, "float16": 1e-3, "bfloat16": 8e-3, "uint8": 0}[case.dtype]
        tolerance *= 1 if is_ours else 50
        torch.testing.assert_close(
            result.detach().to(expected.dtype), expected, rtol=tolerance, atol=1e-6
        )


def median_seconds(call: Call) -> float:
    """Counts the allocation and release of the result."""
    # A process's first large allocations are several times slower than its later ones.
    warm_up_ends = time.perf_counter() + WARM_UP_SECONDS
    for _ in range(WARM_UP_CALLS):
        if time.perf_counter() < warm_up_ends:
            call()
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS_PER_CASE
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(runtime: str, case: Case, *, checks: bool) -> dict[str, object]:
    if case.dtype == "quint8" and runtime not in ("floor", "torch_ops", "PyTorch"):
        return {}
    try:
        call = RUNTIMES[runtime](case)
        if call is None:
            return {}
        results = call()
        if checks and runtime != "floor":
            check(case, results, is_ours=runtime == "torch_ops")
    except Exception as error:
        if runtime in ("torch_ops", "floor"):
            raise
        return {"problem": f"{type(error).__name__}: {str(error).strip().splitlines()[0][:100]}"}
    del results
    return {"seconds": median_seconds(call)}


def main() -> None:
    runtime, threads, checks = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "check"
    torch.set_num_threads(threads)
    warnings.filterwarnings("ignore", ".*quantized tensor creation")
    for fields in json.load(sys.stdin):
        print(PREFIX + json.dumps(measure(runtime, Case(**fields), checks=checks)), flush=True)


if __name__ == "__main__":
    main()
