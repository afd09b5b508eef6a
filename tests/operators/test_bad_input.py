"""Whatever the arguments, every operator gives a result or a clear error, the same as on Meta."""

import math
import re
import sys
from random import Random

import pytest
import torch
from hypothesis import settings
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support.helpers import LAYOUTS, MOVABLE, as_tuple, assert_same, ops
from tests.support.processes import run_script
from tests.support.samples import SAMPLES
from torch_ops import torch_scatter
from torch_ops._records import RECORDS

EXTREMES = [0, -1, -2, 1, 2, 3, 7, 257]
EXTREMES += [2**31 - 1, 2**31, 2**32, 2**59, 2**60 - 1, 2**62, 2**63 - 1, -(2**63)]
DTYPES = [*MOVABLE, torch.uint8, torch.int32, torch.int64]


class Recorder(TorchDispatchMode):
    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "torch_ops":
            self.calls.setdefault(op.name().split("::")[1], []).append((args, kwargs or {}))
        return op(*args, **(kwargs or {}))


def add_weighted_calls(calls):
    x, weights = torch.ones(3, 2, 4, requires_grad=True), torch.ones(5, 2, requires_grad=True)
    ends = (torch.tensor([2, 0, 1, 1, 2]), torch.tensor([0, 1, 1, 3, 0]), 4)
    calls["_gather_scatter_sharing_ties"] = []
    for op, arguments, options in [
        ("gather_scatter", (x, *ends), {"reduce": "logsumexp"}),
        ("gather_reduce", (x, ends[0]), {"reduce": "mean", "offsets": torch.tensor([0, 1, 5])}),
        ("_gather_scatter_sharing_ties", (x, *ends), {}),
    ]:
        calls[op].append((arguments, options | {"weights": weights}))
        with Recorder(calls):
            getattr(ops, op)(*arguments, **options, weights=weights).sum().backward()
    # The composite ones never reach a mode.
    calls["_scatter_softmax_adjoint"] = [
        ((values[0], *values), {}) for values, _ in calls["_scatter_softmax"]
    ]
    calls["_edge_params_gradient"] = calls["_edge_sum_adjoint"]
    gated = [
        (values, options) for values, options in calls["_edge_dot"] if "softmax" in values[12:]
    ]
    for name in ("_edge_gate_params_gradient", "_edge_gate_weights_gradient"):
        calls[name] = [((grad, params, None, *rest), {}) for (params, grad, *rest), _ in gated]


def add_product_calls(calls):
    x = torch.ones(4, 2, requires_grad=True)
    with Recorder(calls):
        torch_scatter.segment_csr(x, torch.tensor([0, 1, 4]))
        product = torch_scatter.scatter_mul(x, torch.tensor([2, 0, 1, 2]), 0, None, 3)
        torch.autograd.grad(product.sum(), x, create_graph=True)[0].sum().backward()
    ((updates, *where), _), *_ = calls["_scatter_product"]
    calls["_scatter_product_adjoint"] = [((product, updates, *where, updates), {})]
    calls["_product_of_others_adjoint"] = [((updates, updates, *where), {})]
    calls["_running_product_adjoint"] = [
        ((updates, updates, *values, True), {}) for values, _ in calls["_running_product"]
    ]


def valid_calls():
    """By operator: the table's calls, and the private ones that two derivatives of them make."""
    calls = {}
    for sample in SAMPLES:
        x = sample.input()
        calls.setdefault(sample.op, []).append(((x, *sample.rest()), sample.options))
        with Recorder(calls):
            output = sample.function()(x.requires_grad_(x.is_floating_point()))
            if x.requires_grad:
                (first,) = torch.autograd.grad(output.square().sum(), x, create_graph=True)
                torch.autograd.grad(first.square().sum(), x)
    rows = (torch.zeros(3, 2), torch.tensor([2, 0, 1]), 0, 0, False, False, False)
    codes = torch.zeros(2, 3, 5, dtype=torch.uint8)
    calls["_quantized_adaptive_avg_pool"] = [((codes, 0.5, 3, 0.7, 9, [3]), {})]
    bags = (torch.zeros(3, 2, requires_grad=True), torch.tensor([2, 0, 1]))
    for reduce, rule in [("mean", "error"), ("min", "assert")]:
        options = {"reduce": reduce, "offsets": torch.tensor([0, 1, 1, 3]), "out_of_range": rule}
        calls["gather_reduce"].append((bags, options))
        with Recorder(calls):
            ops.gather_reduce(*bags, **options).sum().backward()
    for name in ("_gather_extreme", "_scatter_extreme"):
        calls[name] = calls[f"{name}_with_winners"]
    add_weighted_calls(calls)
    add_product_calls(calls)
    calls["_edge_extreme"] = calls["_edge_extreme_with_choices"]
    norms = (torch.ones(2, 3, 5), 8.0, [2], [1])
    calls["_scaled_lp_pool_adjoint"] = [((torch.ones(2, 3, 4), *norms), {})]
    calls["_untracked"] = [(rows[:1], {})]
    calls["_sparse_gather"] = [(rows, {})]
    calls["_sparse_gather_adjoint"] = [((*rows, [3]), {})]
    return calls


CALLS = valid_calls()


def test_every_operator_is_covered():
    assert set(CALLS) == set(RECORDS)


def spoiled(random, value):
    if torch.is_tensor(value):
        shape, dtype = list(value.shape), value.dtype
        change = random.choice(["size", "rank", "dtype", "values", "empty and huge"])
        if change == "size" and shape:
            shape[random.randrange(len(shape))] = random.randint(0, 9)
        if change == "rank":
            shape = random.choices(range(5), k=random.randint(0, 6))
        if change == "empty and huge" and len(shape) > 1:
            shape = [0, *[1] * (len(shape) - 1)]
            shape[random.randrange(1, len(shape))] = random.choice([2**31, 2**59, 2**62])
        if change == "dtype":
            dtype = random.choice(DTYPES)
        fill = torch.tensor(random.choices(EXTREMES, k=3))
        return fill[torch.arange(math.prod(shape)) % 3].to(dtype).view(shape)
    if isinstance(value, bool):
        return not value
    if isinstance(value, list):
        if value and random.random() < 0.5:
            position = random.randrange(len(value))
            return [*value[:position], random.choice(EXTREMES), *value[position + 1 :]]
        return random.choices(EXTREMES, k=random.randint(0, 7))
    if isinstance(value, str):
        return random.choice(["", "é", *"same valid explicit zero clamp CRD max last".split()])
    if isinstance(value, float):
        return random.choice([0.0, -1.0, 1e-45, 1e38, 1e300, math.nan, math.inf])
    return random.choice(EXTREMES)


def spoiled_call(random, op):
    """The arguments of a valid call, by name, with up to three of them changed."""
    positional, options = random.choice(CALLS[op])
    arguments = {a.name: a.default_value for a in getattr(ops, op).default._schema.arguments}
    arguments |= dict(zip(arguments, positional, strict=False)) | options
    for name in random.sample(sorted(arguments), min(random.choice([1, 1, 2, 3]), len(arguments))):
        if name == "offsets" and arguments[name] is None:
            arguments[name] = torch.tensor([0, 2])
        elif (
            name.endswith(("weights", "targets", "counts", "params", "results", "terms"))
            and arguments[name] is None
        ):
            arguments[name] = torch.ones(2)
        is_flag = name == "count_include_pad"
        arguments[name] = random.random() < 0.5 if is_flag else spoiled(random, arguments[name])
    return arguments


def outcome(op, arguments, device):
    moved = {
        name: a.detach().to(device) if torch.is_tensor(a) else a for name, a in arguments.items()
    }
    try:
        results = getattr(ops, op)(**moved)
    except (ValueError, TypeError, IndexError, RuntimeError) as error:
        assert not re.search("INTERNAL ASSERT|a bug in torch_ops", str(error))  # noqa: PT017
        return type(error), str(error)
    return None, [(result.shape, result.dtype) for result in as_tuple(results)]


def is_bad_value(failure):
    return failure[0] is IndexError and re.search(
        r"is out of range \[|(offsets|indptr) must (not|start|end)", failure[1]
    )


def may_assert(op, arguments):
    if not (
        "assert" in op or arguments.get("out_of_range") == "assert" or arguments.get("asserts")
    ):
        return False
    kind, message = failure = outcome(op, arguments, "cpu")
    # The CPU reads a gather's indices only once it has room for the result.
    lacks_room = kind is RuntimeError and re.search("allocate|overflow", message)
    return is_bad_value(failure) or lacks_room


ONLY_STOCK_KERNELS = ("_sparse_gather_adjoint", "_untracked")


@pytest.mark.parametrize(
    "op",
    [
        pytest.param(op, marks=[pytest.mark.may_launch_nothing] * (op in ONLY_STOCK_KERNELS))
        for op in sorted(CALLS)
    ],
)
def test_spoiled_arguments(device, op):
    random = Random(op)  # Hypothesis would take eight times as long as the calls do
    for _ in range(settings().max_examples):
        arguments = spoiled_call(random, op)
        on_meta = outcome(op, arguments, "meta")
        has_table = "group" in op or "softmax" in op or "product" in op  # beside their first result
        bins = math.prod(arguments.get("axis_sizes", [arguments.get("size")])) if has_table else 0
        if on_meta[0] is None and max(math.prod(on_meta[1][0][0]), bins) > 2**20:
            continue  # valid, but too large to compute here
        if device == "cuda" and may_assert(op, arguments):
            continue  # it would leave the GPU unusable
        if device == "cuda" and arguments.get("distinct"):
            arguments["distinct"] = False  # threads would race if that is no longer so
        real = outcome(op, arguments, device)
        if is_bad_value(real):
            continue  # only real indices have values
        if real[0] is torch.OutOfMemoryError and on_meta[0] is not None:
            continue  # Meta has room for a huge result, and goes on to the next fault
        assert real == on_meta, arguments


TOO_LARGE = """
import resource, torch, torch_ops
ops = torch.ops.torch_ops
x = torch.zeros(1, 1, 1, 1)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
for call in [
    lambda: ops.max_pool(x, [40_000] * 2, [1, 1], [39_999] * 2),
    lambda: ops.avg_pool(x.expand(2**20, 2**20, 1, 1), [1, 1]),
    lambda: ops.gather(x.expand(1, 2**20, 1, 1), torch.zeros(2**20, dtype=torch.int64)),
    lambda: ops.depth_to_space(x.expand(1, 4, 2**20, 2**20), 2),
    lambda: ops.space_to_depth(x.expand(1, 1, 2**30, 2**31), 2),
]:
    try:
        call()
    except RuntimeError as error:
        print("allocate" in str(error) or "overflow" in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_a_result_too_large_to_allocate_is_an_error():
    assert run_script(TOO_LARGE).split() == ["True"] * 5


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("kernel", "stride", "dilation"),
    [
        ([2**31 - 1], [1], [1]),
        ([2**31 - 1], [2**59], [1]),
        ([40_001, 40_001], [1, 2], [1, 1]),
        ([1289] * 3, [1] * 3, [1] * 3),
    ],
    ids=str,
)
def test_a_huge_window_costs_only_its_real_cells(device, layout, kernel, stride, dilation):
    x = layout(
        torch.randn(2, 20, *[5] * len(kernel), device=device, dtype=torch.float64)
    ).requires_grad_()
    planes = x.flatten(2)
    for op, whole_plane in [
        (ops.max_pool, planes.amax(2, True)),
        (ops.avg_pool, planes.mean(2, True)),
    ]:
        result = op(x, kernel, stride, [], dilation, auto_pad="same").flatten(2)
        expected = whole_plane.expand_as(result)
        torch.testing.assert_close(
            *[(y, torch.autograd.grad(y.sum(), x, retain_graph=True)) for y in (result, expected)]
        )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_huge_dilation_reads_only_the_centre(device, layout):
    x = layout(torch.randn(2, 20, 4, 5, device=device)).requires_grad_()
    for op in (ops.max_pool, ops.avg_pool):
        result = op(x, [3, 3], [1, 1], [], [2**58, 2**58], auto_pad="same")
        assert_same(result, x)
        assert_same(torch.autograd.grad(result, x, x.detach())[0], x)


def test_a_trillion_dilated_windows_are_checked_at_once():
    x = torch.empty(1, 1, 2**40, device="meta")
    assert ops.max_pool(x, [2], [1], [2**41, 0], [2**41]).shape == x.shape
    with pytest.raises(ValueError, match="holds no real cell"):
        ops.max_pool(x, [2], [1], [2**41, 1], [2**41])


@pytest.mark.may_launch_nothing
def test_an_input_size_whose_product_overflows(device):
    offsets = torch.zeros(1, 1, 1, 1, dtype=torch.uint8, device=device)
    with pytest.raises(ValueError, match="product of input_size"):
        ops._window_indices(offsets, [1, 1], [2**59] * 2, input_size=[2**59] * 2, channels_last=0)
