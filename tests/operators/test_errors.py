"""Bad arguments get an error that names the operator and the cause, with or without data."""

import numpy as np
import pytest
import torch

import torch_ops
from tests.support.helpers import ops

IMAGE = (2, 4, 6, 6)
I64, U8 = torch.int64, torch.uint8
HUGE = 2**63 - 1


def tensor(shape, dtype=torch.float32):
    return lambda device: torch.zeros(shape, dtype=dtype, device=device)


image = tensor(IMAGE)
WINDOWS = [
    (image, ([],), {}, "kernel_size must have 1, 2 or 3 values"),
    (image, ([2] * 4,), {}, "kernel_size must have 1, 2 or 3 values"),
    (image, ([2, 0],), {}, r"kernel_size must be at least 1, but got \[2, 0\]"),
    (image, ([2, 2], [1, -1]), {}, r"stride must be at least 1, but got \[1, -1\]"),
    (image, ([2, 2], [], [], [0, 1]), {}, "dilation must be at least 1"),
    (image, ([2, 2], [1]), {}, "stride must be empty or have one value for each"),
    (image, ([2, 2], [], [0, 0, 0]), {}, "padding must be empty or have one or two values"),
    (image, ([2, 2], [], [], [1, 1, 1]), {}, "dilation must be empty or have one value"),
    (image, ([2, 2], [], [0, -1]), {}, "padding must not be negative"),
    (image, ([2, 2], [], [0, 0, 2, 0]), {}, "must be smaller than the window, which spans 2"),
    (image, ([2, 2], [], [1, 1]), {"auto_pad": "same"}, "padding must be zero unless"),
    (image, ([2, 2],), {"auto_pad": "full"}, 'auto_pad must be one of .* but got "full"'),
    (tensor((1, 1, 20, 20)), ([21, 20],), {"auto_pad": "valid"}, "spans 21 .* size 20"),
    (tensor((1, 1, 0)), ([2], [], [1]), {}, "would hold only padding"),
    (tensor((1, 1, 2)), ([2], [1], [2], [3]), {}, "holds no real cell"),
    (tensor((1, 1, 1)), ([2], [1], [], [2]), {"auto_pad": "same"}, "holds no real cell"),
    (tensor((6, 6)), ([2, 2],), {}, r"input must have rank 4, or 3 .* \[6, 6\]"),
    (image, ([2],), {}, "input must have rank 3"),
    (image, ([2, HUGE],), {"auto_pad": "same"}, "overflow"),
    (image, ([2, 2], [1, HUGE]), {}, "overflow"),
    (image, ([2, 2**20], [], [], [1, 2**59]), {"auto_pad": "same"}, "overflow"),
    (image, ([2**16, 2**16],), {"auto_pad": "same"}, "at most 2147483647 cells"),
    (tensor(IMAGE, torch.complex64), ([2, 2],), {}, "dtype must be .* but is torch.complex64"),
]
BLOCKS = [
    (tensor((4, 4)), (2,), "input must have rank 3, 4 or 5"),
    (tensor((1, 16, 2, 2, 2, 2)), (2,), "input must have rank 3, 4 or 5"),
    (image, ([2, 0],), "block_size must be at least 1"),
    (image, ([2, 2, 2],), "block_size must have one value, or one for each of the 2"),
    (image, ([],), "block_size must have one value"),
    (image, (2**32,), "the product of block_size .* overflows"),
    (image, (2, "RCD"), 'mode must be one of "DCR", "CRD", but got "RCD"'),
]
row, picks = tensor((3,)), tensor((2,), I64)
codes = tensor(IMAGE, U8)
CASES = [
    *[
        (op, (x, *window), options, message)
        for op in ("max_pool", "max_pool_with_indices", "avg_pool")
        for x, window, options, message in WINDOWS
    ],
    ("avg_pool", (image, [2, 2]), {"divisor_override": 0}, "divisor_override must not be 0"),
    ("avg_pool", (codes, [2, 2]), {}, "dtype must be float16.* but is torch.uint8"),
    ("quantized_avg_pool", (image, 1.0, 0, 1.0, 0, [2, 2]), {}, "dtype must be uint8 or int8"),
    ("quantized_avg_pool", (codes, 0.0, 0, 1.0, 0, [2, 2]), {}, "scale must be positive"),
    ("quantized_avg_pool", (codes, 1.0, 0, float("inf"), 0, [2, 2]), {}, "output_scale must be"),
    ("quantized_avg_pool", (codes, 1e30, 0, 1e-30, 0, [2, 2]), {}, "overflows float32"),
    (
        "quantized_avg_pool",
        (codes, 1.0, -1, 1.0, 0, [2, 2]),
        {},
        "zero_point must be from 0 to 255",
    ),
    (
        "depthwise_max_pool",
        (image, 3),
        {},
        "kernel_size 3 must divide the size of dim 1, which is 4",
    ),
    ("depthwise_max_pool", (image, 0), {}, "kernel_size must be from 1"),
    ("depthwise_max_pool", (image, 2, 4), {}, "dim 4 is out of range"),
    *[
        (op, (x, *rest), {}, message)
        for op in ("depth_to_space", "space_to_depth")
        for x, rest, message in BLOCKS
    ],
    ("depth_to_space", (image, 3), {}, "4 channels must be divisible by 9"),
    ("depth_to_space", (tensor((0, 0, 2**40)), 2**40), {}, "a result size .* overflows"),
    (
        "space_to_depth",
        (image, [2, 4]),
        {},
        "size 6 on spatial axis 1 must be divisible by block_size 4",
    ),
    *[("gather", (row, picks, axis), {}, f"axis {axis} is out of range") for axis in (1, 2, -2)],
    ("gather", (tensor(()), picks), {}, "params must have rank 1 or more"),
    ("gather", (image, picks, 2, 2), {}, "batch_dims 2 is out of range"),
    ("gather", (image, picks, 0, 1), {}, "axis 0 must not be less than batch_dims 1"),
    ("gather", (image, tensor((3,), I64), 1, 1), {}, "must have the same size on axis 0"),
    *[
        ("gather", (row, tensor((2,), dtype)), {}, f"other than uint64, but is {dtype}")
        for dtype in (torch.float32, torch.bool, torch.uint64)
    ],
    ("gather", (row, picks), {"out_of_range": "wrap"}, "out_of_range must be one of"),
    ("gather", (tensor((0, 2)), picks), {"out_of_range": "clamp"}, "needs a valid index"),
    ("gather", (image, picks, 1), {"sparse_grad": True}, "sparse_grad needs axis 0"),
    ("gather_nd", (row, picks), {}, "address 2 axes from axis 0"),
    ("gather_nd", (row, tensor((), I64)), {}, "indices must have rank 1 or more"),
    ("gather_nd", (image, picks, -1), {}, "batch_dims must be from 0 to 0"),
    ("max_pool_grad", (row, picks, row), {}, r"input must be \(N, C, \*spatial\)"),
    (
        "max_pool_grad",
        (image, tensor((2, 4, 3, 3), I64), image),
        {},
        r"grad must have shape \[2, 4, 3, 3\]",
    ),
    (
        "max_pool_grad_grad",
        (image, tensor((2, 3, 3, 3), I64)),
        {},
        "must have the rank, batch size and channels",
    ),
    (
        "_window_select",
        (image, tensor((2, 4, 3, 3), I64), [2, 2]),
        {},
        "offsets must be torch.uint8",
    ),
    ("_window_select", (image, codes, [2, 2]), {}, "offsets must have shape"),
    (
        "_avg_pool_adjoint",
        (image, [2, 2]),
        {"input_size": [6, 6], "channels_last": False},
        "grad must have shape",
    ),
    ("_gather_adjoint", (row, picks, 0, 0, False, False, False, [3]), {}, "grad must have shape"),
]


@pytest.mark.parametrize(("op", "arguments", "options", "message"), CASES)
@pytest.mark.may_launch_nothing
def test_refused_alike_with_and_without_data(device, op, arguments, options, message):
    refusals = set()
    for where in (device, "meta"):
        values = [a(where) if callable(a) else a for a in arguments]
        with pytest.raises(
            (ValueError, TypeError, IndexError), match=f"^{op}: .*{message}"
        ) as info:
            getattr(ops, op)(*values, **options)
        refusals.add((info.type, str(info.value)))
    assert len(refusals) == 1


@pytest.mark.parametrize(
    ("op", "arguments", "options", "message"), [case for case in CASES if "space" in case[0]]
)
def test_depth_and_space_rules_fire_during_export(op, arguments, options, message):
    class Model(torch.nn.Module):
        def forward(self, x):
            return getattr(torch_ops, op)(x, *arguments[1:], **options)

    with pytest.raises(ValueError, match=f"^{op}: .*{message}"):
        torch.export.export(Model(), (arguments[0]("cpu"),))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((3, 1, [1, 0, 2, 1]), ValueError, r"pair per axis, as \[\(1, 0\), \(2, 1\)\]"),
        ((3, 1, [(1, 0, 1), (2, 1)]), ValueError, r"one \(before, after\) pair for each of 2 axes"),
        ((3, 1, [(1, 0)] * 3), ValueError, r"one \(before, after\) pair for each of 2 axes"),
        ((3, 1, "full"), ValueError, "must be 'same', 'same_lower' or 'valid'"),
        (((2, 2, 2),), ValueError, "kernel_size must have 1 value or 2"),
        (((),), ValueError, "kernel_size must have 1 value or 2"),
        ((2.0,), TypeError, "kernel_size must consist of integers, but got 2.0"),
        (("2",), TypeError, "kernel_size must consist of integers"),
        ((2, 2, True), TypeError, "padding must consist of integers, but got True"),
    ],
)
def test_functions_name_what_is_wrong(arguments, error, message):
    for name in ("max_pool2d", "avg_pool2d"):
        with pytest.raises(error, match=f"^{name}: .*{message}"):
            getattr(torch_ops, name)(torch.zeros(IMAGE), *arguments)


@pytest.mark.parametrize("fraction", [np.float32(2.5), torch.tensor(2.5), 2.5], ids=repr)
def test_a_fraction_is_never_truncated(fraction):
    x, indices = torch.ones(4, 4, 4, 4), torch.zeros(4, 4, 1, dtype=torch.int64)
    for name, call in {
        "kernel_size": lambda: torch_ops.depthwise_max_pool(x, fraction),
        "dim": lambda: torch_ops.depthwise_max_pool(x, 2, fraction),
        "stride": lambda: torch_ops.max_pool2d(x, 2, fraction),
        "divisor_override": lambda: torch_ops.avg_pool2d(x, 2, divisor_override=fraction),
        "zero_point": lambda: torch_ops.quantized_avg_pool(x.byte(), 1.0, fraction, 1.0, 0, [2, 2]),
        "axis": lambda: torch_ops.gather(x, indices, fraction),
        "batch_dims": lambda: torch_ops.gather_nd(x, indices, fraction),
    }.items():
        with pytest.raises(TypeError, match=f"{name} must consist of integers"):
            call()


@pytest.mark.parametrize("wrong", [[1, 0], np.zeros((1, 1, 2, 2))], ids=["list", "ndarray"])
def test_what_is_not_a_tensor_is_named(wrong):
    x, indices = torch.zeros(1, 1, 2, 2), torch.zeros(1, 1, 2, 2, dtype=I64)
    for name, call in {
        "max_pool2d: input": lambda: torch_ops.max_pool2d(wrong, 2),
        "avg_pool2d: input": lambda: torch_ops.nn.AvgPool2d(2)(wrong),
        "depthwise_max_pool: input": lambda: torch_ops.depthwise_max_pool(wrong, 1),
        "quantized_avg_pool: input": lambda: torch_ops.quantized_avg_pool(wrong, 1, 0, 1, 0, [2]),
        "max_pool_grad: input": lambda: torch_ops.max_pool_grad(x, indices, wrong),
        "max_pool_grad_grad: indices": lambda: torch_ops.max_pool_grad_grad(x, wrong),
        "gather: params": lambda: torch_ops.gather(wrong, indices),
        "gather: indices": lambda: torch_ops.gather(x, wrong),
        "gather_nd: indices": lambda: torch_ops.gather_nd(x, wrong),
        "space_to_depth: input": lambda: torch_ops.space_to_depth(wrong, 2),
        "PixelShuffle: input": lambda: torch_ops.nn.PixelShuffle(2)(wrong),
    }.items():
        message = f"^{name} must be a tensor, but got {type(wrong).__name__}; .*as_tensor$"
        with pytest.raises(TypeError, match=message):
            call()


def test_torch_gathers_argument_order_is_recognised():
    with pytest.raises(TypeError, match=r"the order is \(params, indices, axis\)"):
        torch_ops.gather(torch.zeros(2, 2), 1, torch.zeros(2, 2, dtype=I64))


def test_a_module_refuses_a_misspelt_option_at_once():
    for name in (f"{kind}Pool{rank}d" for kind in ("Max", "Avg") for rank in (1, 2, 3)):
        with pytest.raises(ValueError, match=f"^{name}: a padding string .* but got 'smae'"):
            getattr(torch_ops.nn, name)(3, 2, "smae")
    for name in ("DepthToSpace", "SpaceToDepth"):
        with pytest.raises(ValueError, match=f"^{name}: mode must be .* but got 'xx'"):
            getattr(torch_ops.nn, name)(2, "xx")


def test_a_cpu_only_build_says_how_to_rebuild():
    if not torch.cuda.is_available() or torch_ops.build_info()["cuda_architectures"]:
        pytest.skip("needs a CUDA device and a build without CUDA")
    with pytest.raises(RuntimeError, match="TORCH_OPS_CUDA=ON pip install"):
        ops.max_pool(torch.zeros(1, 2, device="cuda"), [2])
