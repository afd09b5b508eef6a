"""Runs a case on the simulated GPU, for its counts."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial

import torch
from torch import Tensor

from benchmarks import pytorch
from benchmarks.cases import Case
from benchmarks.gpu_cases import cases
from tools.cuda_model import h100
from tools.cuda_model.h100 import Launch
from tools.simulated_gpu import controls

TRAFFIC = 4 * 50 << 20  # four times an H100's L2 cache
SAMPLED_BLOCKS = 128
STOCK_POOLS = controls.BUILD_TREE / "tools/cuda_model/libstock_pools.so"


class ModelCase(Case):
    def random_tensor(self, shape: list[int], device: str) -> Tensor:
        """New memory holds zeros, whose pages cost nothing until a sampled block reads them."""
        flat = torch.empty(math.prod(shape), dtype=getattr(torch, self.dtype), device=device)
        if self.channels_last:
            return flat.view(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
        return flat.view(shape)

    def inputs(self, device: str = "cpu") -> list[Tensor]:
        data, *indices = super().inputs(device)
        if self.reduce == "max":  # the backward pass goes to wherever the winners are
            data.uniform_(generator=torch.Generator(device).manual_seed(0))
        return [data, *indices]


def model_cases() -> list[Case]:
    """The GPU benchmark's, and global pooling that is too small to fill the GPU by itself."""
    small = [
        Case(name, "avg_pool", shape, dtype, layout, kernel_size=shape[2:], stride=[1, 1])
        for name, shape in [
            ("global_112x8", [8, 32, 112, 112]),
            ("global_256x1", [1, 64, 256, 256]),
        ]
        for layout in ("channels_first", "channels_last")
        for dtype in ("float32", "bfloat16")
    ]
    grown = cases(TRAFFIC)
    checked = [
        replace(case, name=f"{case.name}_error")
        for case in grown
        if case.op == "gather" and not case.trains and case.dtype == "float32"
    ]
    return [ModelCase(**asdict(case)) for case in grown + small + checked]


@dataclass(frozen=True)
class Row:
    case: Case
    launches: list[Launch]
    stock: list[Launch]  # empty if there is no peer

    @property
    def name(self) -> str:
        return f"{self.case.label} {self.case.dtype}"

    def total(self, count: str) -> float:
        return sum(getattr(launch, count) for launch in self.launches)

    @property
    def seconds(self) -> float:
        return sum(launch.seconds() for launch in self.launches)

    @property
    def share(self) -> float:
        """Of copy speed."""
        return h100.copy_seconds(self.case.traffic()) / self.seconds

    @property
    def speed_over_stock(self) -> float | None:
        return sum(launch.seconds() for launch in self.stock) / self.seconds if self.stock else None

    @property
    def limit(self) -> str:
        bounds = max(self.launches, key=Launch.seconds).bounds()
        return max(bounds, key=bounds.__getitem__)


def add_machine_code(rows: list[Row]) -> None:
    groups = [row.launches for row in rows], [row.stock for row in rows]
    for library, group in zip([controls.KERNELS, STOCK_POOLS], groups, strict=True):
        if kernels := {launch.kernel for launches in group for launch in launches} - {""}:
            code = h100.machine_code(library, kernels)
            for launches in group:
                launches[:] = [replace(launch, code=code.get(launch.kernel)) for launch in launches]


def stock_call(case: Case) -> Callable[[], object]:
    library = ctypes.CDLL(str(STOCK_POOLS))
    batch, channels, *sizes = case.shape
    if case.output_size:
        axes = [(*pair, 0, 0, 0) for pair in zip(sizes, case.output_size, strict=True)]
    else:
        pads = [before for before, _ in case.pads]
        axes = zip(sizes, case.output_shape[2:], case.kernel_size, case.stride, pads, strict=True)
    numbers = [batch, channels] if case.channels_last else [batch * channels, 1]
    numbers += [1, 1, 1, 1, 0] * (3 - len(sizes)) + [number for axis in axes for number in axis]
    layer = (ctypes.c_int * len(numbers))(*numbers)
    is_bfloat16 = case.dtype == "bfloat16"
    if case.op == "max_unpool":
        indices = case.winners("cuda")
        return lambda: library.stock_unpool(
            layer, is_bfloat16, ctypes.c_void_p(indices.data_ptr()), case.trains
        )
    return partial(library.stock_pool, layer, is_bfloat16, "max" in case.op, case.trains)


def launches(call: Callable[[], object], blocks: int) -> list[Launch]:
    counted = controls.counts_of(call, "forwards", blocks)
    torch.cuda.synchronize()  # which raises any fault
    return [Launch(**counts) for counts in counted]


def count(case: Case, *, is_whole: bool) -> Row:
    torch.set_num_threads(1)
    torch.cuda.empty_cache()
    function = pytorch.ours(case)
    if case.family == "gather" and not case.name.endswith("_error"):
        function = partial(function, out_of_range="zero")
    # A gather's traffic depends on all its indices, and its adjoint's work on a finished sort. An
    # unpool's second launch reads what its first found.
    blocks = 0 if is_whole or case.family == "gather" or case.op == "max_unpool" else SAMPLED_BLOCKS
    has_peer = case.family == "pooling" and case.dtype != "uint8"
    has_peer &= not (case.trains and len(case.shape) == 5)  # ATen's uses atomics
    return Row(
        case,
        launches(pytorch.run(case, function, case.inputs("cuda")), blocks),
        launches(stock_call(case), SAMPLED_BLOCKS) if has_peer else [],
    )
