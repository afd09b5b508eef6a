"""Times the workloads on a GPU, beside a device copy, stock PyTorch and torch.compile."""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial

import torch
from torch import Tensor

from benchmarks import pytorch
from benchmarks.cases import Case, extras, workloads

DEVICE = "cuda"
DTYPES = ["float32", "bfloat16"]
CACHE_MULTIPLE = 4
CALLS = 10
ROUNDS = 5
TARGETS = {"copy": 0.7, "PyTorch": 1.5}
OURS = ["ours", 'ours, "zero"']
PEERS = ["copy", "PyTorch", "torch.compile"]

Times = dict[str, float]


class GpuCase(Case):
    def random_tensor(self, shape: list[int], device: str) -> Tensor:
        """Made on the device: at these sizes the host would take longer than the timing does."""
        make = partial(torch.rand, dtype=getattr(torch, self.dtype), device=device)
        if self.channels_last:
            return make(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
        return make(shape)


def scaled(case: Case, traffic: int) -> Case:
    """With its leading axis grown until it moves at least this many bytes."""
    times = math.ceil(traffic / case.traffic())
    shape, indices_shape = list(case.shape), list(case.indices_shape)
    shape[0] *= times
    if indices_shape and (case.batch_dims or case.axis == 0):
        indices_shape[0] *= times
    return replace(case, shape=shape, indices_shape=indices_shape)


def cases(traffic: int) -> list[Case]:
    """Each workload once in each dtype. Those that differ only in dtype or batch size are one."""
    distinct = {
        repr(replace(case, name="", shape=case.shape[1:])): case
        for case in workloads() + extras()
        if case.dtype == "float32"
    }
    return [
        scaled(replace(GpuCase(**asdict(case)), dtype=dtype), traffic)
        for case in distinct.values()
        for dtype in DTYPES
    ]


def milliseconds(call: Callable[[], object]) -> float:
    """The median over rounds of calls back to back, so that launching overlaps with running."""
    call()
    times = []
    for _ in range(ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(CALLS):
            call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / CALLS)
    return statistics.median(times)


def measure(case: Case, *, compiles: bool) -> Times:
    functions = {"ours": pytorch.ours(case), "PyTorch": pytorch.stock(case)}
    if case.family == "gather":
        functions[OURS[1]] = partial(functions["ours"], out_of_range="zero")
    if compiles:
        torch.compiler.reset()
        functions["torch.compile"] = torch.compile(functions["PyTorch"], dynamic=False)

    inputs = case.inputs(DEVICE)
    calls = {name: pytorch.run(case, function, inputs) for name, function in functions.items()}
    # The tests check gradients. Stock's are too loosely summed in bfloat16 to be a reference.
    torch.testing.assert_close(calls["ours"]()[0], calls["PyTorch"]()[0])
    source = torch.rand(case.traffic() // 8, device=DEVICE)
    copy = partial(torch.empty_like(source).copy_, source)
    return {name: milliseconds(call) for name, call in {**calls, "copy": copy}.items()}


def summarise(results: list[Times]) -> None:
    for ours, rule in zip(OURS, ["error", "zero"], strict=True):
        print(f'\nOur speed as a multiple of each, with out_of_range="{rule}" (geometric means):')
        for peer in PEERS:
            ratios = [row[peer] / row.get(ours, row["ours"]) for row in results if peer in row]
            if ratios:
                target = f", target {TARGETS[peer]}" if peer in TARGETS else ""
                print(f"  {peer}: {statistics.geometric_mean(ratios):.2f}", end="")
                print(f" over {len(ratios)} cases{target}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", default="", help="only cases whose label contains this")
    parser.add_argument(
        "--seconds",
        type=float,
        default=math.inf,
        help="leave torch.compile out of cases while that is needed to finish in about this time",
    )
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("no CUDA device")

    gpu = torch.cuda.get_device_properties(DEVICE)
    chosen = [c for c in cases(CACHE_MULTIPLE * gpu.L2_cache_size) if options.filter in c.label]
    columns = OURS + PEERS
    print(f"{gpu.name}, PyTorch {torch.__version__}, milliseconds a call\n")
    print("| case | dtype | MB |", " | ".join(columns), "|")
    print("|---" * (3 + len(columns)) + "|")
    results = []
    start = time.monotonic()
    for done, case in enumerate(chosen):
        on_schedule = time.monotonic() - start < options.seconds * (done + 1) / len(chosen)
        row = measure(case, compiles=on_schedule)
        if case.distribution == "uniform":  # repeated indices are shown, but have no target
            results.append(row)
        cells = [f"{row[name]:.3f}" if name in row else "" for name in columns]
        cells = [case.label, case.dtype, f"{case.traffic() / 1e6:.0f}", *cells]
        print("|", " | ".join(cells), "|", flush=True)
    summarise(results)


if __name__ == "__main__":
    main()
