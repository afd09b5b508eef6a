"""PyTorch's thread pool, and callers' own threads and processes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.index.checks import LARGE_GATHERS
from tests.pool.checks import LARGE_CASES
from tests.support.helpers import LAYOUTS, ops, threads
from tests.support.processes import run_python, run_script
from tests.support.samples import DIFFERENTIABLE


def step(function, x):
    x = x.detach().requires_grad_()
    output = function(x)
    grad = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output)
    return output.detach(), torch.autograd.grad(output, x, grad)[0]


def assert_independent_of_threads(function, x):
    with threads(1):
        expected = step(function, x)
    for count in (2, 3, 7):
        with threads(count):
            assert all(map(torch.equal, step(function, x), expected))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", LARGE_CASES)
def test_pooling_is_bit_identical_for_any_thread_count(name, layout):
    shape, kernel, stride, dilation, auto_pad = LARGE_CASES[name]
    x = layout(torch.randn(3 * shape[0], *shape[1:]))
    for op in (ops.max_pool, ops.avg_pool):
        assert_independent_of_threads(
            lambda x, op=op: op(x, kernel, stride, [], dilation, auto_pad=auto_pad), x
        )


@pytest.mark.parametrize("name", LARGE_GATHERS)
def test_gather_is_bit_identical_for_any_thread_count(name):
    shape, make_indices, axis, batch_dims = LARGE_GATHERS[name]
    indices = make_indices()
    assert_independent_of_threads(
        lambda x: ops.gather(x, indices, axis, batch_dims), torch.randn(shape)
    )


# Sleeping workers use no processor time, so any that the others use is our kernel's.
SHARE_OF_OTHER_THREADS = """
import time, torch, torch_ops
torch.set_num_threads(2)
def print_share(call):
    call()  # the first call of a kind imports modules
    everyone, caller = time.process_time(), time.thread_time()
    for _ in range(10):
        call()
    print(1 - (time.thread_time() - caller) / (time.process_time() - everyone))

x = torch.rand(1, 1, 2000, 2000, requires_grad=True)
rows, equal = torch.randint(2000, (2000,)), torch.zeros(2000, dtype=torch.int64)
for function in [
    lambda: torch_ops.max_pool2d(x, 3, 2, "same"),
    lambda: torch_ops.avg_pool2d(x, 3, 1, "same"),
    lambda: torch_ops.max_pool1d(x.view(1, 1, -1), 3),
    lambda: torch_ops.avg_pool2d(x, 2000),
    lambda: torch_ops.max_pool2d(x, 2000),
    lambda: torch_ops.max_pool2d(x, 1500),
    lambda: torch_ops.avg_pool2d(x.view(1, 1000, 1000, 4).movedim(-1, 1), 1000),
    lambda: torch_ops.max_pool2d(x.view(1, 400, 400, 25).movedim(-1, 1), 300),
    lambda: torch_ops.avg_pool1d(x.view(1, 1, -1), 2**19, 2**17),
    lambda: torch_ops.adaptive_avg_pool1d(x.view(1, 1, -1), 7),
    lambda: torch_ops.gather(x, rows, 2),
    lambda: torch_ops.gather(x, equal, 2),
    lambda: torch_ops.space_to_depth(x, 2),
]:
    y = function()
    print_share(function)
    print_share(lambda: torch.autograd.grad(y, x, y, retain_graph=True))
codes = torch.ones(1, 1, 4000, 4000, dtype=torch.uint8)
print_share(lambda: torch_ops.quantized_avg_pool(codes, 1.0, 0, 1.0, 0, [4000, 4000]))
"""


def test_one_image_of_few_channels_is_shared_between_threads():
    shares = run_python("-c", SHARE_OF_OTHER_THREADS, OMP_WAIT_POLICY="passive").split()
    assert len(shares) == 27
    assert min(map(float, shares)) > 0.1, shares


def test_eight_callers_at_once(device):
    jobs = [(sample.function(device), sample.input(device)) for sample in DIFFERENTIABLE]
    jobs.append(
        (lambda x: ops.max_pool(x, [3, 3], [2, 2]), torch.randn(4, 32, 40, 40, device=device))
    )
    expected = [step(*job) for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda job: step(*job), jobs * 40))
    torch.testing.assert_close(results, expected * 40, rtol=0, atol=0)


class Pooled(torch.utils.data.Dataset):
    images = torch.randn(6, 1, 8, 128, 128)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, i):
        blocks = ops.space_to_depth(ops.max_pool(self.images[i], [3, 3], [1, 1], [1, 1]), 2)
        return ops.gather(blocks, torch.arange(32).flip(0), 1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_data_loader_workers():
    expected = [Pooled()[i] for i in range(6)]  # which also starts the parent's thread pool
    loader = torch.utils.data.DataLoader(
        Pooled(), None, num_workers=2, multiprocessing_context="fork", timeout=120
    )
    torch.testing.assert_close(list(loader), expected, rtol=0, atol=0)


# A stray access would end the process. Writing through `.data` goes unnoticed by autograd.
WHILE_ANOTHER_THREAD_WRITES = """
import contextlib, itertools, sys, threading, torch, torch_ops
ops, device = torch.ops.torch_ops, sys.argv[1]
torch.set_default_device(device)

def race(target, values, call, repeats=20):
    done = threading.Event()
    def write():
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            for value in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(values)):
                target.data.fill_(value)
                target[0].data.cpu()  # or a device's queue would grow without end
    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(repeats):
            with contextlib.suppress(IndexError):
                call().sum().item()
    finally:
        done.set()
        writer.join()

def trained(gather, params, indices, **options):
    result = gather(params, indices, **options)
    return torch.autograd.grad(result, params, torch.ones_like(result))[0].to_dense()

table = torch.zeros(200_000, 8, requires_grad=True)
few = torch.zeros(10, requires_grad=True)
rows, pairs = torch.zeros(300_000, dtype=torch.int64), torch.zeros(300_000, 2, dtype=torch.int32)
for rule in ("clamp", "zero", "error"):
    race(rows, [0, 199_999, 2**40, -5], lambda: trained(ops.gather, table, rows, out_of_range=rule))
    race(rows, [0, 9, 2**40], lambda: trained(ops.gather, few, rows, out_of_range=rule))
    race(pairs, [0, 7, 2**30], lambda: trained(ops.gather_nd, table, pairs, out_of_range=rule))
bounds, many = torch.zeros(1_000, dtype=torch.int64), torch.zeros(300_000, 2, requires_grad=True)
for reduce in ("mean", "max", "last"):
    options = {"reduce": reduce, "out_of_range": "zero"}
    spread = lambda: trained(ops.scatter, many, rows, size=9_999, **options)
    race(rows, [0, 9_998, -1], spread)
    race(pairs, [0, 9, -1], lambda: trained(ops.scatter_elements, many, pairs, size=10, **options))
    if reduce != "last":
        # On a GPU, only "error" survives a bad offset.
        rule = {"out_of_range": "error"} if device == "cuda" else {}
        bags = lambda: trained(ops.gather_reduce, table, rows * 0, offsets=bounds, **options | rule)
        race(bounds, [0, 150_000, 2**40, -5], bags)
        race(rows, [0, 199_999, -1], lambda: trained(ops.gather_reduce, table, rows, **options))
sparse = {"out_of_range": "zero", "sparse_grad": True}
race(rows, [0, 2**40], lambda: trained(ops.gather, table, rows, **sparse))

for x in (torch.rand(2, 16, 90, 90), torch.rand(2, 90, 90, 16).movedim(3, 1)):
    for size, values in ((3, [0, 8, 255]), (17, [0, 288, 2**30, -1])):
        window = ([size] * 2, [1, 1], [size // 2] * 2)
        described = {"input_size": [90, 90], "channels_last": not x.is_contiguous()}
        offsets = ops._max_pool_with_offsets(x, *window)[1]
        race(offsets, values, lambda: ops._window_select(x, offsets, *window))
        race(offsets, values, lambda: ops._window_select_adjoint(x, offsets, *window, **described))
        race(offsets, values, lambda: ops._window_indices(offsets, *window, **described))
    race(x, [1, 2, 3], lambda: ops.max_pool_with_indices(x, [90, 90])[1])
print("survived")
"""


@pytest.mark.slow
def test_indices_and_offsets_may_change_during_a_call(device):
    assert run_script(WHILE_ANOTHER_THREAD_WRITES, device) == "survived\n"
