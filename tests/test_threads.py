"""PyTorch's thread pool, callers' own threads and processes, and memory over time."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import LAYOUTS, ops, run_python, threads
from samples import DIFFERENTIABLE
from test_movement_kernels import LARGE_GATHERS
from test_pooling_kernels import LARGE_CASES

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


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
x = torch.rand(1, 1, 2000, 2000, requires_grad=True)
rows, equal = torch.randint(2000, (2000,)), torch.zeros(2000, dtype=torch.int64)
for function in [
    lambda: torch_ops.max_pool2d(x, 3, 2, "same"),
    lambda: torch_ops.avg_pool2d(x, 3, 1, "same"),
    lambda: torch_ops.max_pool1d(x.view(1, 1, -1), 3),
    lambda: torch_ops.avg_pool2d(x, 2000),
    lambda: torch_ops.max_pool2d(x, 2000),
    lambda: torch_ops.gather(x, rows, 2),
    lambda: torch_ops.gather(x, equal, 2),
    lambda: torch_ops.space_to_depth(x, 2),
]:
    y = function()
    for call in (function, lambda: torch.autograd.grad(y, x, y, retain_graph=True)):
        call()  # the first call of a kind imports modules
        everyone, caller = time.process_time(), time.thread_time()
        for _ in range(10):
            call()
        print(1 - (time.thread_time() - caller) / (time.process_time() - everyone))
"""


def test_one_single_channel_image_is_shared_between_threads():
    shares = run_python("-c", SHARE_OF_OTHER_THREADS, OMP_WAIT_POLICY="passive").split()
    assert len(shares) == 16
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


TRAIN = """
import resource, torch, torch_ops
weight = torch.randn(2, 4, 16, 16, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=1e-4)
indices = torch.tensor([3, 0, 0, 2])
for number in range(11_000):
    x = torch_ops.max_pool2d(torch_ops.gather(weight, indices, 1), 3, 1, "same")
    loss = torch_ops.avg_pool2d(torch_ops.depth_to_space(x, 2), 2).square().mean()
    (slope,) = torch.autograd.grad(loss, weight, create_graph=True)
    optimizer.zero_grad()
    (loss + slope.square().sum()).backward()
    optimizer.step()
    if number in (999, 10_999):
        print(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())
"""


@needs_proc
def test_memory_stays_flat_over_ten_thousand_training_steps():
    warm, final = map(int, run_python("-c", TRAIN, OMP_NUM_THREADS="1").split())
    assert final - warm < 10_000 * 50  # less than any one object a step


PEAK_BEYOND_RESULTS = """
import torch, torch_ops
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
torch.set_num_threads(4)
x = torch.rand(4, 16, 512, 1024)
for tensor in (x, x.view(4, 512, 1024, 16).movedim(-1, 1)):
    for function in [
        lambda x: torch_ops.max_pool2d(x, 3, 2, "same"),
        lambda x: torch_ops.avg_pool2d(x, 13, 1, "same"),
        lambda x: torch_ops.space_to_depth(x, 2, "CRD"),
        lambda x: torch_ops.depthwise_max_pool(x, 2),
    ]:
        function(tensor[:1, :, :32, :32])
        with open("/proc/self/clear_refs", "w") as reset:
            reset.write("5")
        before = peak()
        result = function(tensor)
        print(peak() - before - result.nbytes)
        del result
"""


@needs_proc
def test_pooling_and_blocks_never_copy_a_dense_input():
    extra = list(map(int, run_python("-c", PEAK_BEYOND_RESULTS).split()))
    assert len(extra) == 8
    assert max(extra) < 8 << 20, extra  # the input has 128 MB
