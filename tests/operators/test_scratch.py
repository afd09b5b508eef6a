"""Whatever the shapes, a call's scratch memory is a small multiple of its input and its result."""

import math
import random
from functools import partial

import pytest
import torch

from tests.support.helpers import LAYOUTS, ops
from tests.support.memory import MB, keep_no_spare_heap, peak_during
from tests.support.processes import run_script

MOST = 3.5
FLOATS = [torch.float32, torch.float32, torch.bfloat16, torch.float64]


class Draws(random.Random):
    """Each method gives a function and its tensors."""

    def __init__(self, seed, device, elements):
        super().__init__(seed)
        self.device, self.elements = device, elements

    def size(self, most):
        """As likely to be in one octave as in another."""
        return int(max(most, 1) ** self.random() + 0.5)

    def shape(self, rank, elements=None):
        """In which any axis may have nearly all the elements."""
        rest = elements or self.choice([self.elements, self.size(self.elements)])
        sizes = []
        for _ in range(rank - 1):
            sizes.append(self.size(rest))
            rest //= sizes[-1]
        return self.sample([*sizes, max(rest, 1)], rank)

    def data(self, shape, takes_bytes=False):
        dtype = self.choice(FLOATS + [torch.uint8] * takes_bytes)
        return (torch.rand(shape) * 99).to(self.device, dtype)

    def images(self, takes_bytes=False):
        rank = self.randint(1, 3)
        leading = self.choice([[1, 1], [1, 3], [2, 16]])
        shape = [*leading, *self.shape(rank, self.elements // math.prod(leading))]
        return self.choice(LAYOUTS)(self.data(shape, takes_bytes))

    def indices(self, shape, size):
        """Often expanded."""
        stored = [1 if self.random() < 0.3 else length for length in shape]
        return torch.randint(size, stored).to(self.device).expand(shape)

    def window(self, x):
        kernel = [self.size(min(size, 2 ** (9 // (x.dim() - 2)))) for size in x.shape[2:]]
        stride = [
            self.size(self.choice([k, size])) for k, size in zip(kernel, x.shape[2:], strict=True)
        ]
        return {"kernel_size": kernel, "stride": stride, "auto_pad": self.choice(["same", "valid"])}

    def max_pool(self):
        return partial(ops.max_pool, **self.window(x := self.images(takes_bytes=True))), x

    def avg_pool(self):
        return partial(ops.avg_pool, **self.window(x := self.images())), x

    def quantized_avg_pool(self):
        x = self.images().to(torch.uint8)
        codes = {"scale": 1, "zero_point": 0, "output_scale": 1, "output_zero_point": 0}
        return partial(ops.quantized_avg_pool, **codes, **self.window(x)), x

    def adaptive_pool(self):
        pool, x = self.choice([ops.adaptive_avg_pool, ops.adaptive_max_pool]), self.images()
        while True:  # until the work is within reason
            size = self.shape(x.dim() - 2, self.size(math.prod(x.shape[2:])))
            if math.prod(map(max, size, x.shape[2:])) * math.prod(x.shape[:2]) < 64 * self.elements:
                return partial(pool, output_size=size), x

    def unpool(self):
        small, large = self.shape(2), self.shape(2)
        x = self.choice(LAYOUTS)(self.data([1, 2, *small], takes_bytes=True))
        indices = torch.randint(math.prod(large), x.shape).to(self.device)
        return partial(ops.max_unpool, output_size=large), x, indices

    def space_to_depth(self):
        batch, channels, height, width, block = self.shape(5)
        x = self.choice(LAYOUTS)(self.data([batch, channels, height * block, width], True))
        return partial(
            ops.space_to_depth, block_size=[block, 1], mode=self.choice(["DCR", "CRD"])
        ), x

    def tables(self):
        """The sizes before and after the indexed axis, and that of the axis, and the lookups."""
        *others, most = self.shape(5, self.elements)
        few = self.choice([self.size(most), self.size(8)])
        return others[:2], others[2:], *self.sample([most, few], 2)

    def gather(self):
        before, after, size, count = self.tables()
        shared = self.randint(0, 2)
        x, indices = (
            self.data([*before, size, *after], True),
            self.indices([*before[:shared], count], size),
        )
        return partial(ops.gather, axis=2, batch_dims=shared), x, indices

    def gather_elements(self):
        before, after, size, count = self.tables()
        narrow = [self.choice([n, n, max(n - 1, 1), self.size(n)]) for n in [*before, *after]]
        indices = self.indices([*narrow[:2], count, *narrow[2:]], size)
        return (
            partial(ops.gather_elements, axis=2),
            self.data([*before, size, *after], True),
            indices,
        )

    def bags(self):
        before, after, size, count = self.tables()
        indices = self.indices([count, self.size(min(64, self.elements // count))], size)
        options = {"axis": 2, "reduce": self.choice(["sum", "mean", "max"])}
        if self.random() < 0.5:
            options["offsets"] = torch.arange(count + 1, device=self.device) * indices.shape[1]
            indices = indices.flatten()
        return (
            partial(ops.gather_reduce, **options),
            self.data([*before, size, *after]),
            indices,
        )

    def scatter(self):
        before, after, size, count = self.tables()
        reduce = self.choice(["sum", "mean", "max", "last"])
        x = self.data([*before, count, *after], takes_bytes=reduce in ("max", "last"))
        if self.random() < 0.2:
            scatter = partial(ops.scatter_nd, size=[size], batch_dims=2, reduce=reduce)
            return scatter, x, self.indices([*before, count, 1], size)
        if self.random() < 0.5:
            scatter, shape = ops.scatter_elements, x.shape
        else:
            shared = self.randint(0, 2)
            scatter, shape = partial(ops.scatter, batch_dims=shared), [*before[:shared], count]
        return partial(scatter, size=size, axis=2, reduce=reduce), x, self.indices(shape, size)


KINDS = """max_pool avg_pool quantized_avg_pool adaptive_pool unpool space_to_depth gather
gather_elements bags scatter"""


def multiples(function, x, *indices, slack):
    """Of the forward pass, and of the backward pass with all that was saved for it."""
    device = x.device.type
    result = function(x, *indices)
    ends = sum(tensor.untyped_storage().nbytes() for tensor in (x, *indices, result))
    if x.is_cuda:  # whose sort takes a few words for each lookup, even if it is a repeat
        ends += sum(tensor.nbytes - tensor.untyped_storage().nbytes() for tensor in indices)
    yield (peak_during(lambda: function(x, *indices), device) - slack) / ends
    ends += 8 * result.numel() * (function.keywords.get("reduce") == "max")  # its winners
    if x.is_floating_point():
        x.requires_grad_()
        peak = peak_during(lambda: torch.autograd.grad(function(x, *indices), x, result)[0], device)
        yield (peak - result.nbytes - slack) / ends


def excesses(kind, device, count, elements, slack):
    for seed in range(count):
        function, *tensors = getattr(Draws(seed, device, elements), kind)()
        found = list(multiples(function, *tensors, slack=slack))
        if max(found) > MOST:
            shapes = [(list(t.shape), t.stride(), t.dtype) for t in tensors]
            yield f"{found}: {function.func} {function.keywords} {shapes}"


def print_cpu_excesses(kind):
    torch.set_num_threads(2)
    keep_no_spare_heap()
    list(excesses(kind, "cpu", 5, 1 << 16, 0))  # loads what first calls load
    print(*excesses(kind, "cpu", 60, 1 << 20, 2 * MB), sep="\n")


@pytest.mark.parametrize("kind", KINDS.split())
def test_scratch_on_the_cpu(kind):
    script = f"from {__name__} import print_cpu_excesses; print_cpu_excesses('{kind}')"
    assert not run_script(script).strip()


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("kind", KINDS.split())
@pytest.mark.parametrize(
    ("count", "elements", "slack"),
    [
        (6, 1 << 14, MB // 8),
        pytest.param(100, 1 << 22, 2 * MB, marks=pytest.mark.too_large_to_interpret),
    ],
)
def test_scratch_on_a_gpu(device, kind, count, elements, slack):
    assert not list(excesses(kind, device, count, elements, slack))
