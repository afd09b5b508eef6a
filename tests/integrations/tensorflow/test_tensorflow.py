"""Seeded random calls of torch_ops.tf against real TensorFlow, which runs in another process.

The calls avoid the known differences that docs/porting.md lists.
"""

import importlib.util
import math
import pickle
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

import torch_ops
from tests.support.helpers import as_tuple
from tests.support.processes import run_python

if importlib.util.find_spec("tensorflow") is None:
    pytest.skip("needs tensorflow-cpu", allow_module_level=True)

CALLS_PER_KIND = 200
ENVIRONMENT = {"TF_ENABLE_ONEDNN_OPTS": "0", "KERAS_BACKEND": "tensorflow"}


class Call(NamedTuple):
    name: str
    x: np.ndarray
    arguments: tuple
    options: dict
    order: int = 2  # how many derivatives to compare
    position: int = 0  # of x among the arguments


def values(rng, shape, ties=True, dtype=np.float32):
    """Positive multiples of a power of two, so that no sum cancels."""
    count = math.prod(shape)
    numbers = rng.choices(range(1, 5), k=count) if ties else rng.sample(range(1, count + 1), count)
    return (np.array(numbers) / 4).astype(dtype).reshape(shape)


def sizes(rng, count, low, high):
    return [rng.randint(low, high) for _ in range(count)]


def spelled(rng, per_axis):
    """In one of the forms that TensorFlow takes."""
    short = [per_axis[0], per_axis[:1]] if len(set(per_axis)) == 1 else []
    return rng.choice([per_axis, [1, *per_axis, 1], *short])


def pooling(rng, name, rank, padding, ties):
    kernel, strides = sizes(rng, rank, 1, 4), sizes(rng, rank, 1, 3)
    if rank == 3 and padding == "SAME":
        strides = list(map(min, strides, kernel))
    spatial = [rng.randint(1 if padding == "SAME" else k, 9 - rank) for k in kernel]
    if padding == "pairs":
        padding = [[0, 0], *(sizes(rng, 2, 0, k - 1) for k in kernel), [0, 0]]
    x = values(rng, (rng.randint(1, 3), *spatial, rng.randint(1, 5)), ties)
    return Call(name, x, (spelled(rng, kernel), spelled(rng, strides), padding), {})


def any_rank(rng, name, ties_in_3d):
    rank, padding = rng.randint(1, 3), rng.choice(["SAME", "VALID"])
    name = rng.choice([name, f"{name}{rank}d"])
    call = pooling(rng, name, rank, padding, ties=rank < 3 or ties_in_3d)
    if rank < 3:
        return call
    # Without a data_format, TensorFlow's 3-D gradient fails.
    return call._replace(options={"data_format": "NDHWC"})


def max_pool(rng):
    call = any_rank(rng, "max_pool", ties_in_3d=False)
    return call._replace(x=call.x - 8 * rng.randint(0, 1) * call.x.max())  # padding must not win


def avg_pool(rng):
    return any_rank(rng, "avg_pool", ties_in_3d=True)


def pool(rng):
    """TensorFlow dilates only with a stride of 1, and then only without padding."""
    rank, is_dilated = rng.randint(1, 3), rng.random() < 0.4
    window = sizes(rng, rank, 1, 3)
    steps = [rng.randint(1, 3 if is_dilated else k) for k in window]
    spatial = [(k - 1) * step + rng.randint(1, 4) for k, step in zip(window, steps, strict=True)]
    options = {"dilations" if is_dilated else "strides": steps}
    options["padding"] = "VALID" if is_dilated else rng.choice(["SAME", "VALID"])
    x = values(rng, (rng.randint(1, 2), *spatial, rng.randint(1, 4)), ties=False)
    return Call("pool", x, (window, rng.choice(["MAX", "AVG"])), options, order=int(rank < 3))


def explicit_padding(rng):
    call = pooling(rng, "max_pool", rng.randint(1, 2), "pairs", ties=True)
    return call._replace(x=-call.x, order=1)


def argmax(rng):
    call = pooling(rng, "max_pool_with_argmax", 2, rng.choice(["SAME", "VALID"]), ties=True)
    return call._replace(options={"include_batch_in_index": rng.random() < 0.5}, order=1)


def depthwise(rng):
    group = rng.randint(2, 4)
    x = values(rng, (*sizes(rng, 3, 1, 4), group * rng.randint(1, 3)))
    return Call("max_pool2d", x, ([1, 1, 1, group], [1, 1, 1, group], "SAME"), {}, order=0)


def random_indices(rng, shape, limits):
    dtype = rng.choice([np.int32, np.int64])
    return np.random.default_rng(rng.getrandbits(32)).integers(0, limits, shape).astype(dtype)


def gather(rng):
    shape = sizes(rng, rng.randint(1, 4), 1, 4)
    axis = rng.randrange(len(shape))
    batch_dims = rng.randint(0, axis)
    indices = random_indices(
        rng, shape[:batch_dims] + sizes(rng, rng.randint(0, 2), 1, 3), shape[axis]
    )
    axes = [axis, axis - len(shape)] + [None] * (axis == batch_dims)
    options = {"axis": rng.choice(axes), "batch_dims": batch_dims}
    return Call("gather", values(rng, shape, False, np.float64), (indices,), options)


def gather_nd(rng):
    shape = sizes(rng, rng.randint(1, 4), 1, 4)
    batch_dims = rng.randrange(len(shape))
    indexed = shape[batch_dims : rng.randint(batch_dims + 1, len(shape))]
    outer = shape[:batch_dims] + sizes(rng, rng.randint(0, 2), 1, 3)
    ignores = batch_dims == 0 and rng.random() < 0.3
    indices = random_indices(rng, [*outer, len(indexed)], np.add(indexed, ignores))
    options = {"batch_dims": batch_dims, "bad_indices_policy": "IGNORE" if ignores else ""}
    x = values(rng, shape, False, np.float64)
    has_gradient = not ignores and indices.ndim > 1  # TensorFlow's derivatives fail on one tuple
    return Call("gather_nd", x, (indices,), options, order=2 * has_gradient)


def scattered(rng, ignores):
    """A shape, indices into it, and the shape of their updates."""
    shape = sizes(rng, rng.randint(1, 3), 1, 4)
    count, lookups = rng.randint(1, len(shape)), sizes(rng, rng.randint(1, 2), 1, 4)
    indices = random_indices(rng, [*lookups, count], np.add(shape[:count], ignores))
    return shape, indices, lookups + shape[count:]


def integers(rng, shape, dtype):
    return np.random.default_rng(rng.getrandbits(32)).integers(-99, 99, shape).astype(dtype)


def scatter_nd(rng):
    ignores = rng.random() < 0.2
    shape, indices, updates_shape = scattered(rng, ignores)
    dtype = rng.choice([np.float64] * 4 + [np.int8, np.uint8, np.int32, np.complex64, np.bool_])
    is_real = dtype is np.float64
    updates = (
        values(rng, updates_shape, dtype=dtype) if is_real else integers(rng, updates_shape, dtype)
    )
    options = {"bad_indices_policy": "IGNORE" if ignores else ""}
    arguments = (indices, np.array(shape, indices.dtype))
    return Call("scatter_nd", updates, arguments, options, 2 * (is_real and not ignores), 1)


def tensor_scatter(rng):
    how = rng.choice(["update", "add", "sub", "max", "min"])
    ignores = how != "update" and rng.random() < 0.2
    shape, indices, updates_shape = scattered(rng, ignores)
    # No two values tie, and no difference comes near zero.
    tensor = values(rng, shape, False, np.float64) + (1000 if how == "sub" else 1 / 8)
    updates = values(rng, updates_shape, False, np.float64)
    options = {"bad_indices_policy": "IGNORE"} if ignores else {}
    order = 0 if ignores else 1 if how in ("max", "min") else 2
    name = f"tensor_scatter_nd_{how}"
    # TensorFlow gives a gradient to an update that was overwritten.
    if rng.random() < 0.5 or how == "update":
        return Call(name, tensor, (indices, updates), options, order)
    return Call(name, updates, (tensor, indices), options, order, 2)


def segments(rng):
    how, count = rng.choice(["sum", "mean", "max", "min"]), rng.randint(1, 5)
    shape = sizes(rng, rng.randint(1, 3), 1, 5)
    ids = random_indices(rng, shape[: rng.randint(1, len(shape))], count + 2) - 2
    dtype = rng.choice([np.float64] * 4 + [np.float32, np.int16, np.int32, np.int64])
    name = f"unsorted_segment_{how}"
    if np.issubdtype(dtype, np.integer):
        return Call(name, integers(rng, shape, dtype), (ids, count), {}, order=0)
    data = values(rng, shape, False, dtype)
    if how in ("max", "min") and rng.random() < 0.3:
        data[data < 1] = -np.inf if how == "max" else np.inf
        return Call(name, data, (ids, count), {}, order=0)
    # The cube of an empty segment's extreme overflows, which spoils a second derivative.
    return Call(name, data, (ids, count), {}, order=2 if how in ("sum", "mean") else 1)


def depth_space(rng):
    block, (batch, height, width, channels) = rng.randint(2, 3), sizes(rng, 4, 1, 3)
    name, shape = rng.choice(
        [
            ("depth_to_space", (batch, height, width, channels * block**2)),
            ("space_to_depth", (batch, height * block, width * block, channels)),
        ]
    )
    return Call(name, values(rng, shape, False, np.float64), (block,), {})


KINDS = [
    max_pool,
    avg_pool,
    explicit_padding,
    argmax,
    depthwise,
    gather,
    gather_nd,
    scatter_nd,
    tensor_scatter,
    segments,
    depth_space,
    pool,
]


def evaluate(call, device):
    x = torch.tensor(call.x, device=device, requires_grad=call.order > 0)
    arguments = (*call.arguments[: call.position], x, *call.arguments[call.position :])
    outputs = list(as_tuple(getattr(torch_ops.tf, call.name)(*arguments, **call.options)))
    loss = outputs[0].pow(3).sum() if call.order else None
    for _ in range(call.order):
        outputs += torch.autograd.grad(loss, x, create_graph=True)
        loss = outputs[-1].square().sum()
    return [output.detach().cpu() for output in outputs]


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    """For each kind, its calls with TensorFlow's results."""
    rng, folder = random.Random(0), tmp_path_factory.mktemp("tensorflow")
    calls = {kind: [kind(rng) for _ in range(CALLS_PER_KIND)] for kind in KINDS}
    (folder / "calls").write_bytes(pickle.dumps([tuple(c) for k in KINDS for c in calls[k]]))
    script = Path(__file__).with_name("run_tensorflow.py")
    run_python(script, folder / "calls", folder / "results", **ENVIRONMENT)
    results = iter(pickle.loads((folder / "results").read_bytes()))
    return {kind: [(call, next(results)) for call in calls[kind]] for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_values_and_derivatives(kind, answered, device):
    for call, expected in answered[kind]:
        description = f"{call._replace(x=call.x.shape)}"
        assert not isinstance(expected, str), f"TensorFlow refused {description}: {expected}"
        results = zip(evaluate(call, device), expected, strict=True)
        for number, (actual, wanted) in enumerate(results):
            is_exact = (
                number == 0
                and kind is not avg_pool
                and not (kind is pool and "AVG" in call.arguments)
                and not call.name.endswith("mean")
            )
            np.testing.assert_allclose(
                actual.numpy(),
                wanted,
                rtol=0
                if is_exact or wanted.dtype.kind not in "fc"
                else 16 * np.finfo(wanted.dtype).eps,
                err_msg=f"result {number} of {description}",
                strict=True,
            )


def test_the_keras_example():
    printed = run_python("examples/port_keras_inception.py", **ENVIRONMENT)
    assert printed.count("matches Keras") == 2
