"""What a call costs in memory beyond its result, and what it leaves behind."""

import sys
from pathlib import Path

import pytest
import torch

from tests.support.helpers import ops
from tests.support.memory import MB
from tests.support.processes import run_script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MEASURING = """
import torch, torch_ops
import torch.nn.functional as F
from tests.support.memory import MB, keep_no_spare_heap, peak_during, status
"""
NO_SPARE_HEAP = "keep_no_spare_heap()\n"


def measured(script):
    """The numbers that the script prints."""
    return list(map(float, run_script(MEASURING + script).split()))


PEAK_BEYOND_RESULTS = """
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
        print(peak_during(lambda: function(tensor)))
"""


def test_pooling_and_blocks_never_copy_a_dense_input():
    extra = measured(PEAK_BEYOND_RESULTS)
    assert len(extra) == 8
    assert max(extra) < 8 * MB, extra  # the input has 128 MB


PEAKS_OF_ONE_LONG_AXIS = """
torch.set_num_threads(2)
def peaks(function, shape, layout):
    x = torch.rand(shape).contiguous(memory_format=layout).requires_grad_()
    y = function(x)
    grad = torch.ones_like(y)
    backward = lambda: torch.autograd.grad(y, x, grad)[0]
    return max(peak_during(lambda: function(x)), peak_during(backward)) / (x.nbytes + y.nbytes)

for function in [
    lambda x: torch_ops.max_pool2d(x, 2, (2, 9)),
    lambda x: torch_ops.avg_pool2d(x, 7, 5, "same"),
    lambda x: torch_ops.max_pool2d(x, 5, 1, "same"),
    lambda x: torch_ops.adaptive_avg_pool2d(x, 2),
]:
    for layout in (torch.contiguous_format, torch.channels_last):
        peaks(function, [3] * 4, layout)  # loads what a first call loads
        for axis in range(4):
            print(peaks(function, [100_000 if i == axis else 3 for i in range(4)], layout))
"""


def test_scratch_stays_below_the_data_whichever_axis_is_long():
    shares = measured(NO_SPARE_HEAP + PEAKS_OF_ONE_LONG_AXIS)
    assert len(shares) == 32
    assert max(shares) < 0.5, shares  # a max pool's offsets are up to an eighth


BACKWARD_PEAKS = """
torch.set_num_threads(2)
def extra(shape, count, axis, make_grad):
    params = torch.ones(shape, requires_grad=True)
    output = torch_ops.gather(params, torch.randint(shape[axis], (count,)), axis)
    grad = make_grad(output.detach())
    return peak_during(lambda: torch.autograd.grad(output, params, grad)[0])

of_sum = lambda y: torch.ones(()).expand(y.shape)
of_column_sums = lambda y: torch.ones(y.shape[1:]).expand(y.shape)
of_row_sums = lambda y: torch.ones(len(y), 1).expand(y.shape)
extra((4, 4), 2**16, 0, of_sum)  # loads what a first backward pass loads
for make_grad in (of_sum, of_column_sums, of_row_sums, torch.ones_like):
    print(extra((1000, 256), 2**17, 0, make_grad))
for make_grad in (of_sum, torch.ones_like):
    print(extra((1000,), 2**23, 0, make_grad))
    print(extra((100_000,), 2**23, 0, make_grad))
    print(extra((256, 1000), 2**17, 1, make_grad))
"""


def test_gathers_backward_pass_needs_little_beyond_its_result():
    extra = measured(NO_SPARE_HEAP + BACKWARD_PEAKS)
    assert len(extra) == 10
    assert max(extra) < 4 * MB, extra  # the gradients have 32 to 128 MB


BAG_PEAKS = """
torch.set_num_threads(2)
def peaks(reduce, count, ragged):
    table = torch.rand(2000, 256, requires_grad=True)
    indices = torch.randint(2000, (count,), dtype=torch.int32)
    offsets = torch.arange(0, count + 1, 512) if ragged else None
    bags = lambda: torch_ops.gather_reduce(
        table, indices if ragged else indices.view(-1, 512), reduce=reduce, offsets=offsets
    )
    output = bags()
    grad = torch.rand_like(output)
    return peak_during(bags), peak_during(lambda: torch.autograd.grad(output, table, grad)[0])

for reduce in ("sum", "mean", "max", "min"):
    peaks(reduce, 2**12, True)  # loads what a first call loads
    print(*peaks(reduce, 2**18, False), *peaks(reduce, 2**18, True))
"""


def test_bags_hold_a_few_words_for_each_index_and_each_result():
    extra = measured(NO_SPARE_HEAP + BAG_PEAKS)
    indices, results = 2**18, 2**18 // 512 * 256
    assert len(extra) == 16
    assert max(extra) < 2 * 8 * (indices + results), extra  # 6 MB, where the gather has 256


LARGE_TABLE_PEAKS = """
torch.set_num_threads(2)
def peaks(table, indices):
    bags = lambda: torch_ops.gather_reduce(table.requires_grad_(), indices, reduce="max")
    output = bags()
    grad = torch.rand_like(output)
    return peak_during(bags), peak_during(lambda: torch.autograd.grad(output, table, grad)[0])

few, crowded = torch.randint(9, (8, 4)), torch.zeros(200, 8, dtype=torch.int64)
peaks(torch.ones(9, 16), crowded)  # loads what a first call loads
print(*peaks(torch.ones(2**21, 16, dtype=torch.float16), few))
print(*peaks(torch.ones(2**20, 16), crowded))
print(*peaks(torch.ones(16, 2**20).T, few))
print(*peaks(torch.ones(2**19, 2, 32)[..., :16], few))
"""


def test_a_few_bags_need_no_memory_like_their_tables():
    extra = measured(NO_SPARE_HEAP + LARGE_TABLE_PEAKS)
    assert len(extra) == 8
    assert max(extra) < 4 * MB, extra  # each table has 64 MB


LEFT_BEHIND = """
table = torch.ones(1024, 1024)
start = status("VmRSS")
for megabytes in (16, 16, 40):
    rows = torch.zeros(256 * megabytes, dtype=torch.int64)
    results = [torch_ops.gather(table, rows) for _ in range(20)]
    del results
for _ in range(20):
    torch_ops.gather(table, rows[:4096])
before = status("VmRSS")
others = [torch.empty(1 << 20, dtype=torch.uint8) for _ in range(800)]
for other in others:
    other[0] = 1
print(before - start, status("VmRSS") - before)
"""


def test_huge_pages_stay_with_our_results():
    kept, growth = measured(LEFT_BEHIND)
    assert kept < 128 * MB
    assert growth < 16 * MB


SECOND_STEP = """
table = torch.ones(1024, 1024)
def step():
    return [torch_ops.gather(table, torch.arange(256 * size) % 9) for size in [2, 4, 8, 16] * 3]
step()
before = status("VmRSS")
results = step()
print(status("VmRSS") - before)
"""


def test_a_step_of_many_results_reuses_the_last_steps_memory():
    assert measured(SECOND_STEP)[0] < 16 * MB  # of 90


AFTERWARDS = """
x = torch.ones(1, 60, 1000, 1000)
def results():
    return [F.avg_pool2d(x[:, :channels], 1) for channels in [60, 60] + [4] * 16]
def held():
    print(status("VmRSS") - start)

F.max_pool2d(x[:, :1, :9].requires_grad_(), 2).sum().backward()
start = status("VmRSS")
with torch_ops.accelerate():
    results()
    held()
    alive = results()
    leaf = x[:, :16].requires_grad_()
    loss = F.max_pool2d(leaf, 2).sum()
torch.autograd.grad(loss, leaf)
del alive, loss
held()
torch_ops.avg_pool2d(x[:, :16], 1)
held()
torch_ops.empty_cache()
held()
"""


def test_nothing_is_held_after_acceleration_or_empty_cache():
    accelerated, ended, called, emptied = measured(AFTERWARDS)
    assert 32 * MB < min(accelerated, called) <= max(accelerated, called) < 128 * MB
    assert max(ended, emptied) < 8 * MB


CHANGING_SIZES = """
row = torch.ones(1, 1024)
def result(megabytes):
    return torch_ops.gather(row, torch.zeros(int(256 * megabytes), dtype=torch.int64))
def kept_after_temporaries():
    kept = []
    for _ in range(30):
        result(30)
        kept.append(result(16))
    return row[:0]
def growing():
    for megabytes in range(20, 200, 15):
        pair = result(megabytes), result(megabytes / 2)
        del pair
    return row[:0]
print(peak_during(kept_after_temporaries) - (29 * 16 + 30) * MB, peak_during(growing) - 278 * MB)
"""


def test_the_peak_stays_near_what_live_tensors_need():
    assert max(measured(CHANGING_SIZES)) < 128 * MB


LOPSIDED = """
torch.set_num_threads(2)
table, rows = torch.ones(500, 200, 200), torch.zeros(1, 199, 199, dtype=torch.int64)
codes = torch.ones(400, 100, 1000, dtype=torch.uint8)
columns = torch.zeros(1, 100, 1000, dtype=torch.int64).expand(400, -1, -1)
tall = torch.ones(1, 2, 4096, 2)
few = lambda reduce: torch_ops.scatter(torch.ones(10), torch.arange(10), 10**7, reduce=reduce)
with torch_ops.accelerate():
    for call in [
        lambda: table.gather(0, rows),
        lambda: torch_ops.gather_elements(table, rows),
        lambda: codes.gather(2, columns),
        lambda: F.adaptive_max_pool2d(tall, (2, 2048), True)[0],
        lambda: torch_ops.adaptive_max_pool2d(tall, (2, 2048), True)[0],
        lambda: torch_ops.adaptive_avg_pool2d(tall.mT.contiguous(), (2048, 2)),
        *(lambda reduce=reduce: few(reduce) for reduce in ("max", "mean", "last")),
    ]:
        call()
        print(peak_during(call))
"""


def test_lopsided_calls_need_little_beyond_their_results():
    extra = measured(NO_SPARE_HEAP + LOPSIDED)
    assert len(extra) == 9
    assert max(extra) < 4 * MB, extra


LP_PEAKS = """
torch.set_num_threads(2)
x = torch.randn(4, 16, 112, 112).relu().requires_grad_()
def peak(pool):
    step = lambda: torch.autograd.grad(pool(x).sum(), x)[0]
    step()
    return peak_during(step)
print(peak(lambda x: F.lp_pool2d(x, 8, 3, 1)), peak(lambda x: torch_ops.lp_pool2d(x, 8, 3, 1)))
for p, size in [(8, 3), (32, 5)]:  # no transform can take the quick way
    print(peak(torch.vmap(lambda x: torch_ops.lp_pool2d(x, p, size, 1))))
"""


def test_training_through_an_lp_pool_copies_no_windows():
    stock, eager, *general = measured(NO_SPARE_HEAP + LP_PEAKS)
    assert eager < 2 * stock
    assert max(general) < 3 * stock


LP_TRANSFORM_PEAKS = """
torch.set_num_threads(2)
x = torch.randn(2, 16, 112, 112).relu()
for pool in (F.lp_pool2d, torch_ops.lp_pool2d):
    slope = torch.func.grad(lambda x: pool(x, 8, 5, 1).sum())
    for step in (slope, torch.func.grad(lambda x: slope(x).square().sum())):
        step(x[:1, :1])
        print(peak_during(lambda: step(x)))
"""


def test_an_lp_pools_derivatives_save_no_windows():
    """A transform records the backward pass too, as a gradient penalty does."""
    stock_first, stock_second, first, second = measured(NO_SPARE_HEAP + LP_TRANSFORM_PEAKS)
    assert first < 3 * stock_first
    assert second < 2 * stock_second


def flags_of_mapping(address):
    for line in Path("/proc/self/smaps").read_text().splitlines():
        first, *rest = line.split()
        if not first.endswith(":"):
            start, end = (int(bound, 16) for bound in first.split("-"))
        elif first == "VmFlags:" and start <= address < end:
            return rest
    raise AssertionError("the address is not mapped")


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="there are no huge pages"
)
@pytest.mark.parametrize("rows", [1000, 10_000])
def test_a_large_result_gets_huge_pages_and_is_an_ordinary_tensor(rows):
    row = torch.arange(1024.0)
    first, second = (ops.gather(row[None], torch.zeros(rows, dtype=torch.int64)) for _ in range(2))
    assert "hg" in flags_of_mapping(first.data_ptr())
    assert torch.equal(first._lazy_clone().add_(1)[-1], first[-1] + 1)
    first._lazy_clone()  # and is dropped, which leaves the memory to `first` alone
    assert torch.equal(first.add_(1)[-1], row + 1)
    assert torch.equal(second.resize_(2 * rows, 1024)[rows - 1], row)
    assert torch.equal(second.share_memory_()[0], row)


NO_ROOM_FOR_SCRATCH = """
import resource
torch.set_num_threads(1)
count = 2**25
grad, indices = torch.ones(count), torch.zeros(count, dtype=torch.int16)
room = status("VmSize") + 2**27  # enough for the result, but not for float64 totals too
resource.setrlimit(resource.RLIMIT_AS, (room, room))
try:
    torch.ops.torch_ops._gather_adjoint(grad, indices, 0, 0, False, False, False, [count // 2])
except torch.OutOfMemoryError as error:
    print(error)
"""


def test_a_lack_of_scratch_memory_is_named():
    message = run_script(MEASURING + NO_ROOM_FOR_SCRATCH)
    assert message.startswith("_gather_adjoint: not enough memory to allocate scratch space")


TRAIN = """
import resource, torch, torch_ops
torch.set_num_threads(1)
weight = torch.randn(2, 4, 16, 16, requires_grad=True)
indices = torch.tensor([3, 0, 0, 2])
for number in range(11_000):
    x = torch_ops.max_pool2d(torch_ops.gather(weight, indices, 1), 3, 1, "same")
    loss = torch_ops.avg_pool2d(torch_ops.depth_to_space(x, 2), 2).square().mean()
    (slope,) = torch.autograd.grad(loss, weight, create_graph=True)
    weight.grad = None
    (loss + slope.square().sum()).backward()
    weight.detach().sub_(weight.grad, alpha=1e-4)
    if number in (999, 10_999):
        print(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())
"""


def test_memory_stays_flat_over_ten_thousand_training_steps():
    warm, final = map(int, run_script(TRAIN).split())
    assert final - warm < 10_000 * 50  # less than any one object a step
