"""Small random calls of torch_scatter's functions, as plain data."""

import math
from dataclasses import dataclass, field

import torch

import torch_ops
from tests.support.helpers import FLOATS, as_tuple

FUNCTIONS = torch_ops.torch_scatter.__all__
DTYPES = [*FLOATS, torch.int32, torch.int64]
NARROW_INTEGERS = [torch.uint8, torch.int8, torch.int16]
OF_FLOATS = ("scatter_logsumexp", "scatter_softmax", "scatter_log_softmax")


@dataclass
class Call:
    function: str
    src: torch.Tensor
    index: torch.Tensor  # or the pointers
    out: torch.Tensor | None = None
    options: dict = field(default_factory=dict)

    @property
    def reduce(self):
        name = self.options.get("reduce") or self.function.removesuffix("_coo").removesuffix("_csr")
        return name.removeprefix("scatter_").removeprefix("segment_").replace("add", "sum")

    @property
    def dim(self):
        if self.function.startswith("scatter"):
            return self.options.get("dim", -1) % self.src.dim()
        return self.index.dim() - 1

    def run(self, package, src, index, out):
        options = self.options if out is None else {**self.options, "out": out}
        return as_tuple(getattr(package, self.function)(src, index, **options))


def _values(random, shape, dtype, choices):
    return torch.tensor(random.choices(choices, k=math.prod(shape))).view(shape).to(dtype)


def _scatter_index_shape(random, shape, dim):
    if len(shape) == 1 or random.random() < 0.5:
        return [shape[dim] if random.random() < 0.9 else 1]
    return [size if random.random() < 0.7 else 1 for size in shape[: random.randint(2, len(shape))]]


def _pointers(random, lists, rows, segments, is_partial):
    pointers = _values(random, [*lists, segments + 1], torch.int64, range(rows + 1)).sort().values
    if not is_partial:
        pointers[..., 0], pointers[..., -1] = 0, rows
    return pointers


def random_call(random, function, dtype=None, odd_values=()):
    """Ties are common, and sums exact. `odd_values` are mixed in with floats."""
    dtype = dtype or random.choice(FLOATS if function in OF_FLOATS else DTYPES)
    options = {}
    if function in ("scatter", "segment_coo", "segment_csr"):
        options["reduce"] = random.choice(
            ["sum", "add", "mean", "min", "max", *["mul"] * (function == "scatter")]
        )
    shape = [random.choice([0, *[1, 2, 3] * 8]) for _ in range(random.randint(1, 3))]
    dim, rows = random.randrange(len(shape)), random.choice([0, 1, *range(2, 7), *range(2, 7)])
    bins = random.choice([1, 2, 3, 4, 4, 9])
    shape[dim] = rows
    lists = [size if random.random() < 0.7 else 1 for size in shape[:dim]]
    if "csr" in function:
        index = _pointers(random, lists, rows, bins, is_partial=random.random() < 0.25)
    elif "coo" in function:
        index = _values(random, [*lists, rows], torch.int64, range(bins)).sort().values
    else:
        index = _values(random, _scatter_index_shape(random, shape, dim), torch.int64, range(bins))
        if dim < len(shape) - 1 or random.random() < 0.5:
            options["dim"] = random.choice([dim, dim - len(shape)])

    src_shape, out_shape = shape, [*shape[:dim], bins, *shape[dim + 1 :]]
    if function.startswith("gather"):
        src_shape, out_shape = out_shape, src_shape
    choices = [-3, -2, -1, 1, 2, 3] if dtype.is_signed else [1, 2, 3]
    if dtype.is_floating_point:
        choices = [value / 2 for value in choices] * 2 + list(odd_values)
    call = Call(function, _values(random, src_shape, dtype, choices), index, None, options)
    takes_out = "softmax" not in function and (dtype.is_floating_point or "std" not in function)
    if takes_out and random.random() < 0.35:
        call.out = _values(random, out_shape, dtype, choices)
        call.out = call.out.abs() if "std" in function else call.out
    elif not ("gather" in function or "csr" in function) and random.random() < 0.6:
        options["dim_size"] = bins
    if function == "scatter_std" and random.random() < 0.5:
        options["unbiased"] = random.random() < 0.5
    if "log" in function and not odd_values and random.random() < 0.25:
        options["eps"] = 0.25
    return call


def weights_for(result):
    """A gradient in which neighbours differ."""
    return (
        (torch.arange(result.numel(), device=result.device) % 5 - 1).view(result.shape).to(result)
    )
