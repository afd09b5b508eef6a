"""DTensor and DistributedDataParallel, in two real processes, against one process.

Starting the processes is slow, so one pair runs every check and reports how each went.
"""

import datetime
import json
import socket
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.testing import assert_close

import torch_ops
from tests.accelerate.comparison import runs_our_kernels
from tests.accelerate.model import Model, gradients, images
from tests.edges import calls
from tests.support.helpers import as_tuple, channels_last, ops
from tests.support.processes import run_python
from tests.support.sample import Sample, indices
from tests.support.samples import SAMPLES

if not dist.is_available():
    pytest.skip("PyTorch was built without distributed support", allow_module_level=True)

from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

PROCESSES = 2
FLATTENS_AN_INNER_SHARD = "scattermax-(4, 6, 3)-(1, 1)"  # which older DTensors refuse
pytestmark = pytest.mark.xdist_group("ranks")


def distributed(mesh, tensor, dim):
    placement = Replicate() if dim is None else Shard(dim)
    return distribute_tensor(tensor, mesh, [placement], src_data_rank=None)


def results_and_derivatives(call, tensors, watch):
    """The results, then the first and second derivatives of a loss."""
    x = tensors[0].requires_grad_(tensors[0].is_floating_point())
    with watch:
        results = list(as_tuple(call(*tensors)))
    if not x.requires_grad:
        return results
    (first,) = torch.autograd.grad(results[0].pow(3).sum(), x, create_graph=True)
    return [*results, first, *torch.autograd.grad(first.square().sum(), x)]


def check_sharded(sample, dims, result_dim, mesh):
    """Shards the tensor arguments on `dims`. A `result_dim` also rules out communication."""
    dtype = torch.float64 if torch.float64 in sample.dtypes else None
    call, tensors = sample.of_all_tensors(dtype=dtype)
    shards = [distributed(mesh, t, dim) for t, dim in zip(tensors, dims, strict=False)]
    communication = CommDebugMode()
    actual = results_and_derivatives(call, shards, communication)
    if result_dim is not None:
        assert communication.get_total_counts() == 0
        assert actual[0].placements == (Shard(result_dim),)
    expected = results_and_derivatives(call, tensors, torch.enable_grad())
    assert_close([result.full_tensor() for result in actual], expected)
    with torch.inference_mode():  # where composite operators reach DTensor whole
        assert_close(as_tuple(call(*shards))[0].full_tensor(), expected[0])


def check_calls_that_differ_in_one_argument(mesh):
    x = torch.randn(2, 2, 12, 12)
    calls = [
        partial(pool, kernel_size=[k, k], stride=[2, 2], auto_pad=mode)
        for pool in (ops.max_pool, ops.avg_pool)
        for k in (3, 5)
        for mode in ("valid", "same")
    ]
    for call in calls:
        result = call(distributed(mesh, x, 0))
        assert result.shape == call(x).shape
        assert_close(result.full_tensor(), call(x))


def check_ragged_bags(mesh):
    tensors = [torch.randn(5, 4).double(), torch.randint(5, (6,)), torch.tensor([0, 1, 1, 6])]
    for reduce, rule in [("mean", "error"), ("min", "assert")]:

        def call(x, rows, offsets, reduce=reduce, rule=rule):
            return ops.gather_reduce(x, rows, reduce=reduce, offsets=offsets, out_of_range=rule)

        expected = results_and_derivatives(call, tensors, torch.enable_grad())
        for dims in [(1, None, None), (None, 0, 0)]:
            shards = [
                distributed(mesh, t.detach(), dim) for t, dim in zip(tensors, dims, strict=True)
            ]
            actual = results_and_derivatives(call, shards, torch.enable_grad())
            assert_close([result.full_tensor() for result in actual], expected)


def check_edges(call, dims, placement, mesh):
    """Shards params, weights and both ends on `dims`. A placement rules out communication."""

    def derivatives(tensors, watch):
        with watch:
            result = call(*tensors)
        first = torch.autograd.grad(result.pow(3).sum(), tensors[:2], create_graph=True)
        return [result, *first, *torch.autograd.grad(first[0].square().sum(), tensors[:2])]

    tensors, communication = calls.inputs(), CommDebugMode()
    shards = [
        distributed(mesh, t.detach(), dim).requires_grad_(t.requires_grad)
        for t, dim in zip(tensors, dims, strict=True)
    ]
    actual = derivatives(shards, communication)
    if placement is not None:
        assert (actual[0].placements, communication.get_total_counts()) == ((placement,), 0)
    assert_close([part.full_tensor() for part in actual], derivatives(tensors, torch.enable_grad()))


def edge_cases():
    def reducing(reduce):
        return lambda x, w, *ends: ops.gather_scatter(x, *ends, 3, weights=w, reduce=reduce)

    def dot(x, w, sources, targets):
        return ops.gather_dot(x, sources, x.cos(), targets) * w

    def pairs(x, w, sources, targets):
        return ops.gather_reduce(x, torch.stack([sources, targets], 1), weights=w, reduce="max")

    edges, heads, features = (None, 0, 0, 0), (1, 1, None, None), (2, None, None, None)
    for reduce in ("sum", "mean", "max", "logsumexp"):
        yield f"{reduce} of edges", reducing(reduce), edges, Partial() if reduce == "sum" else None
        yield f"{reduce} of heads", reducing(reduce), heads, Shard(1)
        yield f"{reduce} of features", reducing(reduce), features, Shard(2)
    yield "sum of nodes", reducing("sum"), (0, None, None, None), None
    yield "dot of edges", dot, edges, Shard(0)
    yield "dot of heads", dot, heads, Shard(1)
    yield "dot of features", dot, features, None
    yield "bags", pairs, edges, Shard(0)
    for call in (calls.attention, calls.ragged_bags, calls.skipping_mean, calls.shared_minimum):
        yield f"{call.__name__} of edges", call, edges, None
    yield "attention of heads", calls.attention, heads, Shard(1)


def small_model(nn):
    torch.manual_seed(0)
    layers = [nn.MaxPool2d(3, 2, 1), nn.PixelShuffle(2), nn.AvgPool2d(2)]
    return torch.nn.Sequential(torch.nn.Conv2d(4, 4, 1), *layers).double()


def check_converted_modules(mesh):
    x = torch.randn(4, 4, 8, 8)
    model = torch_ops.convert(small_model(torch.nn)[1:])
    result = model(distributed(mesh, x, 0))
    assert result.placements == (Shard(0),)
    assert_close(result.full_tensor(), small_model(torch.nn)[1:](x))


def check_tensorflow_style_calls(mesh):
    tf, x = torch_ops.tf, torch.randn(4, 6, 6, 4)
    for call in [
        lambda x: tf.gather(x, [0, 1]),
        lambda x: tf.gather(x, torch.tensor([2, 1]), axis=2),
        lambda x: tf.gather_nd(x, [[3, 1]]),
        lambda x: tf.gather([5.0, 7.0], (x > 0).long()),
        lambda x: tf.max_pool_with_argmax(x, 3, 2, "SAME").argmax,
        lambda x: tf.max_pool_with_argmax(x, 3, 2, "SAME", include_batch_in_index=True).argmax,
        lambda x: tf.max_pool(x, 3, 2, "SAME"),
        lambda x: tf.avg_pool(x, [1, 1, 1, 2], [1, 1, 1, 2], "SAME"),
        lambda x: tf.depth_to_space(x, 2),
        lambda x: tf.unsorted_segment_max(x, [1, -1, 1, 0], 3),
        lambda x: tf.scatter_nd([[1], [0], [1], [2]], x, [3, 6, 6, 4]),
        lambda x: tf.tensor_scatter_nd_update(x, [[3, 1, 0, 2]], [7.0]),
    ]:
        for dim in (None, 0, 3):
            assert_close(call(distributed(mesh, x, dim)).full_tensor(), call(x))


def check_torch_scatter(mesh):
    x, index = torch.randn(6, 4, dtype=torch.float64), torch.tensor([2, 0, 0, 2, 2, 1])
    for name, where, options in [
        ("scatter_mul", index, {"dim": 0, "dim_size": 4}),
        ("scatter_mul", index[:, None].repeat(1, 4), {"dim": 0, "dim_size": 4}),
        ("scatter_max", index, {"dim": 0, "dim_size": 4}),
        ("segment_mean_csr", torch.tensor([0, 1, 1, 6]), {}),
    ]:
        call = partial(getattr(torch_ops.torch_scatter, name), **options)
        expected = results_and_derivatives(call, [x.clone(), where], nullcontext())
        for dim in (None, 0, 1):
            tensors = [distributed(mesh, x, dim), distributed(mesh, where, None)]
            actual = results_and_derivatives(call, tensors, nullcontext())
            assert_close([part.full_tensor() for part in actual], expected)


def check_data_parallel_step(mesh):
    def step(model, images):
        model(images).square().mean().backward()
        torch.optim.SGD(model.parameters(), lr=0.5).step()
        return list(model.parameters())

    batch = torch.randn(4, 4, 8, 8, dtype=torch.float64)
    parallel = torch.nn.parallel.DistributedDataParallel(small_model(torch_ops.nn))
    actual = step(parallel, batch.chunk(PROCESSES)[dist.get_rank()])
    assert_close(actual, step(small_model(torch.nn), batch))


def check_accelerated_data_parallel_step(mesh):
    model, x = Model().double(), images().double()
    expected = gradients(model, x)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    share = x.chunk(PROCESSES)[dist.get_rank()]
    with torch_ops.accelerate():
        assert runs_our_kernels(lambda: (PROCESSES * parallel(share).square().sum()).backward())
    assert_close(tuple(weight.grad for weight in model.parameters()), expected)


def check_accelerated_dtensor(mesh):
    x, rows = images().double(), torch.arange(128) % 32
    for call in [
        lambda x: F.max_pool2d(x, 2),
        lambda x: F.avg_pool2d(x, 2),
        lambda x: F.adaptive_avg_pool2d(x, 1),
        lambda x: x.index_select(2, distributed(mesh, rows, None)),
    ]:

        def outcome(call=call):
            sharded = distributed(mesh, x, 0).requires_grad_()
            try:
                result = call(sharded)
                (gradient,) = torch.autograd.grad(result.square().sum(), sharded)
            except (NotImplementedError, RuntimeError) as error:  # older versions lack some rules
                return str(error), []
            parts = [result.to_local(), gradient.to_local()]
            return (result.placements, gradient.placements), parts

        expected = outcome()
        with torch_ops.accelerate():
            actual = outcome()
        assert actual[0] == expected[0]
        assert_close(actual[1], expected[1])
    with torch_ops.accelerate():
        assert runs_our_kernels(lambda: F.adaptive_avg_pool2d(distributed(mesh, x, 0), 1))


def sharded_cases():
    """A sample, the dims on which its tensors are sharded, and that of its result."""
    for sample in SAMPLES:
        if sample.record.split in ("planes", "images"):
            yield sample, (0, 0, 0), 0
        if sample.record.split == "planes":
            yield sample, (1, 1, 1), 1 if sample.is_batched else None
    yield Sample("max_pool", (3, 2, 5, 4), ([2, 2],), {}, channels_last), (0,), 0  # uneven shards
    yield Sample("avg_pool", (1, 2, 6), ([2],)), (0,), None  # an empty shard
    yield Sample("max_pool", (2, 2, 6, 6), ([3, 3], [1, 1])), (2,), None
    yield Sample("depth_to_space", (2, 8, 2, 2), ([2],)), (1,), None

    rows, pairs = indices((4, 6), 0, 3), indices((4, 3, 2), 0, 3)
    yield Sample("gather", (5, 3), (rows,)), (None, 0), 0
    yield Sample("gather", (2, 5, 3), (rows, 1)), (None, 1), 2
    yield Sample("gather", (4, 5, 3), (rows, 1)), (0, None), 0
    yield Sample("gather", (4, 2, 3), (rows, 2, 1)), (0, 0), 0
    yield Sample("gather", (4, 2), (rows, 1, 1), {"out_of_range": "zero"}), (None, 0), 0
    yield Sample("gather", (4, 2), (rows,)), (0, None), None
    yield Sample("gather", (5, 2, 3), (rows,)), (2, None), 3
    yield Sample("gather_nd", (3, 4, 2), (pairs,)), (2, None), 2
    yield Sample("gather_nd", (3, 4, 2), (pairs,)), (None, 0), 0
    yield Sample("gather_nd", (4, 3, 3), (pairs, 1)), (0, 0), 0
    yield Sample("gather_nd", (3, 4, 2), (pairs,)), (None, 2), None

    elements, targets = indices((4, 6, 2), 0, 3), indices((6,), 0, 3)
    for dim in (0, 2):
        yield Sample("gather_elements", (4, 3, 2), (elements, 1)), (dim, dim), dim
    yield Sample("gather_elements", (4, 3, 2), (elements, 1)), (None, 1), 1
    for reduce in ("sum", "mean", "max", "last"):
        call = partial(Sample, options={"reduce": reduce}, only=[torch.float64])
        yield call("scatter", (6, 4), (targets, 3)), (1, None), 1
        yield call("scatter", (6, 2), (targets, 4)), (0, 0), None
        yield call("scatter", (4, 6, 2), (rows, 3, 1, 1)), (0, 0), 0
        yield call("scatter", (4, 6, 3), (rows, 3)), (1, 1), None
        yield call("scatter_nd", (4, 3, 2), (pairs, [3, 3])), (2, None), 2
        yield call("scatter_elements", (4, 6, 2), (elements, 3, 1)), (2, 2), 2
        if reduce != "last":
            yield call("gather_reduce", (3, 2), (rows,)), (None, 0), 0
            yield call("gather_reduce", (3, 3), (rows,)), (None, 1), None
            yield call("gather_reduce", (3, 4), (rows,)), (1, None), 1
            yield call("gather_reduce", (4, 3, 2), (elements, 1, 1)), (0, 0), 0


CHECKS = (
    {
        f"{sample.op}{sample.options.get('reduce', '')}-{sample.shape}-{dims}": partial(
            check_sharded, sample, dims, result_dim
        )
        for sample, dims, result_dim in sharded_cases()
    }
    | {name: partial(check_edges, *case) for name, *case in edge_cases()}
    | {
        check.__name__: check
        for check in (
            check_accelerated_data_parallel_step,
            check_accelerated_dtensor,
            check_calls_that_differ_in_one_argument,
            check_converted_modules,
            check_ragged_bags,
            check_data_parallel_step,
            check_tensorflow_style_calls,
            check_torch_scatter,
        )
    }
)


def run_checks(rank, folder):
    dist.init_process_group(
        "gloo",
        store=dist.FileStore(str(folder / "store"), PROCESSES),
        rank=rank,
        world_size=PROCESSES,
        timeout=datetime.timedelta(seconds=60),
    )
    torch_ops.distributed.register()
    torch_ops.distributed.register()
    mesh = init_device_mesh("cpu", (PROCESSES,))
    failures = dict.fromkeys(CHECKS, "")
    for name, check in CHECKS.items():
        torch.manual_seed(0)
        try:
            check(mesh)
        except Exception:
            failures[name] = traceback.format_exc()
    (folder / f"{rank}.json").write_text(json.dumps(failures))
    dist.barrier()
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    with ThreadPoolExecutor(PROCESSES) as pool:
        start = partial(
            run_python, "-m", __name__, GLOO_SOCKET_IFNAME=loopback, OMP_NUM_THREADS="1"
        )
        list(pool.map(start, range(PROCESSES), [folder] * PROCESSES))
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(PROCESSES)]


@pytest.mark.parametrize("name", CHECKS)
def test_in_two_processes(name, failures):
    for rank, by_check in enumerate(failures):
        if name == FLATTENS_AN_INNER_SHARD and torch.__version__ < "2.12":
            assert "Attempted to flatten multiple dimensions" in by_check[name]
        elif by_check[name]:
            pytest.fail(f"rank {rank}: {by_check[name]}", pytrace=False)


if __name__ == "__main__":
    run_checks(int(sys.argv[1]), Path(sys.argv[2]))
