"""Random calls of torch_scatter's functions, for a package that has them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from types import ModuleType

import torch
from torch import Tensor

import torch_ops

FUNCTIONS = torch_ops.torch_scatter.__all__
POWERS_OF_TWO = {"cpu": (15, 22), "cuda": (20, 27)}  # of the number of elements in src
# The axes of src, and then those of the index: Batch, Elements and Width.
SCATTER_LAYOUTS = [*[("EW", "E")] * 5, ("WE", "E"), ("EW", "EW"), ("BEW", "BE"), ("BWE", "B1E")]
SEGMENT_LAYOUTS = [*[("EW", "E")] * 5, ("BEW", "1E"), ("BEW", "BE")]
BATCH = 4


@dataclass(frozen=True)
class ScatterCase:
    function: str
    layout: tuple[str, str]
    elements: int  # along the axis that is reduced
    bins: int
    width: int
    dtype: str = "float32"
    trains: bool = False
    reduce: str = ""
    has_out: bool = False
    infers_size: bool = False
    is_sorted: bool = False
    device: str = "cpu"

    @property
    def label(self) -> str:
        flags = {"out": self.has_out, "inferred": self.infers_size, "sorted": self.is_sorted}
        words = [
            *(self.function, self.reduce, "/".join(self.layout), self.dtype),
            f"{self.elements} to {self.bins} of {self.width}",
            *(name for name, is_set in (flags | {"train": self.trains}).items() if is_set),
        ]
        return " ".join(filter(None, words))

    def _shape(self, axes: str, length: int) -> list[int]:
        return [{"B": BATCH, "E": length, "W": self.width, "1": 1}[axis] for axis in axes]

    def _values(self, length: int) -> Tensor:
        values = torch.rand(
            self._shape(self.layout[0], length), dtype=torch.float64, device=self.device
        )
        if "int" in self.dtype:
            values = values * 1000
        elif "mul" in self.function + self.reduce:  # which must not end among the subnormals
            values = 1 + (values - 0.5) / 64
        return values.to(getattr(torch, self.dtype))

    def _index(self) -> Tensor:
        index = torch.randint(
            self.bins, self._shape(self.layout[1], self.elements), device=self.device
        )
        if self.is_sorted:
            index = index.sort(self.layout[1].index("E")).values
        if "csr" not in self.function:
            return index
        starts = torch.arange(self.bins + 1, device=self.device).repeat(*index.shape[:-1], 1)
        return torch.searchsorted(index, starts)

    def call(self, package: ModuleType) -> Callable[[], list[Tensor]]:
        """Gives the results, or the gradient. The operands are the same for every package."""
        torch.manual_seed(0)
        gathers = self.function.startswith("gather")
        given, wanted = (self.bins, self.elements) if gathers else (self.elements, self.bins)
        src, index = self._values(given).requires_grad_(self.trains), self._index()
        function = getattr(package, self.function)
        options: dict[str, object] = {"reduce": self.reduce} if self.reduce else {}
        if self.function.startswith("scatter"):
            options["dim"] = self.layout[0].index("E")
        if not (self.has_out or self.infers_size or gathers or "csr" in self.function):
            options["dim_size"] = self.bins
        out = self._values(wanted) if self.has_out else None

        def forward() -> list[Tensor]:
            # Each step starts with no history, as a new tensor would.
            results = function(
                src, index, **options, **({} if out is None else {"out": out.detach()})
            )
            return [results] if isinstance(results, Tensor) else list(results)

        if not self.trains:
            return forward
        grad = torch.rand_like(forward()[0])
        return lambda: list(torch.autograd.grad(forward()[0], src, grad))


def _random_case(random: Random, function: str, device: str) -> ScatterCase:
    is_scatter, is_composite = (
        function.startswith("scatter"),
        "soft" in function or function.endswith(("std", "exp")),
    )
    layout = random.choice(SCATTER_LAYOUTS if is_scatter else SEGMENT_LAYOUTS)
    if layout[1] == "1E" and "coo" in function:  # the peer's gather_coo does not broadcast
        layout = ("BEW", "BE")
    width = random.choice([1, 1, 3, 8, 16, 32, 64, 128, 256])
    row = width * (BATCH if "B" in layout[0] else 1)
    fewest, most = POWERS_OF_TWO[device]
    elements = round(2 ** random.uniform(fewest, most) / row)
    has_out = "soft" not in function and random.random() < 0.2
    bins = math.ceil(elements / 2 ** random.uniform(-3, 10))
    if has_out and "csr" not in function and random.random() < 0.3:
        bins = elements * 64
    dtype = random.choice([*["float32"] * 7, "float64", "bfloat16", "float16", "int64", "int32"])
    dtype = "float32" if is_composite and "int" in dtype else dtype
    reduce = ""
    if function in ("scatter", "segment_coo", "segment_csr"):
        reduce = random.choice(["sum", "mean", "min", "max", *["mul"] * is_scatter])
    return ScatterCase(
        function,
        layout,
        elements,
        min(bins, 2 ** (most + 1) // row),
        width,
        dtype,
        # The peer's logsumexp has no gradient with `out`.
        trains="int" not in dtype and random.random() < 0.4 and not (has_out and "exp" in function),
        reduce=reduce,
        has_out=has_out,
        infers_size=not (has_out or "gather" in function or "csr" in function)
        and random.random() < 0.3,
        is_sorted=not is_scatter or random.random() < 0.3,
        device=device,
    )


def scatter_cases(seed: int = 0, count: int = 1000, device: str = "cpu") -> list[ScatterCase]:
    """Each function has an equal share."""
    random = Random(seed)
    return [
        _random_case(random, FUNCTIONS[number % len(FUNCTIONS)], device) for number in range(count)
    ]
