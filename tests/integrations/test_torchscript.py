"""Scripting and tracing, of the operators, the functions and the modules."""

import pytest
import torch

import torch_ops
from tests.support.helpers import HAS_TORCHSCRIPT, needs_torchscript
from tests.support.processes import run_script
from tests.support.samples import MODULES, SAMPLES, module_input_shape, with_tensor_arguments

LOAD_AND_COMPARE = """
import sys, pathlib, torch, torch_ops
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.pt")):
    inputs, expected, expected_grad = torch.load(path.with_suffix(".data"))
    model = torch.jit.load(path)
    for _ in range(3):  # the third call runs the optimised graph
        result = model(*inputs)
        torch.testing.assert_close(result, expected, rtol=0, atol=0)
    if expected_grad is not None:
        first = result[0] if isinstance(result, tuple) else result
        torch.testing.assert_close(torch.autograd.grad(first.sum(), inputs[0]), expected_grad)
    print(path.stem)
"""


@needs_torchscript
def test_every_operator_loads_in_a_new_process(device, tmp_path):
    for number, sample in enumerate(SAMPLES):
        inputs = tuple(with_tensor_arguments(sample, device)[1])
        x = inputs[0]
        names = [f"t{i}" for i in range(len(inputs))]
        constants = map(repr, sample.arguments[len(inputs) - 1 :])
        options = (f"{name}={value!r}" for name, value in sample.options.items())
        call = f"torch.ops.torch_ops.{sample.op}({', '.join([*names, *constants, *options])})"
        source = f"def forward({', '.join(names)}):\n    return {call}\n"
        scope = {"torch": torch, "__name__": __name__}
        exec(source, scope)
        expected = sample.operator(x, *sample.rest(device), **sample.options)
        grad = torch.autograd.grad(sample.function(device)(x).sum(), x) if x.requires_grad else None
        scripted = torch.jit.CompilationUnit(source).forward
        for kind, function in [
            ("scripted", scripted),
            ("traced", torch.jit.trace(scope["forward"], inputs)),
        ]:
            assert f"torch_ops::{sample.op}(" in str(function.graph)
            function.save(str(tmp_path / f"{number}-{kind}.pt"))
            torch.save((inputs, expected, grad), tmp_path / f"{number}-{kind}.data")
    assert len(run_script(LOAD_AND_COMPARE, tmp_path).split()) == 2 * len(SAMPLES)


def every_argument_form(x: torch.Tensor, indices: torch.Tensor) -> list[torch.Tensor]:
    values, found = torch_ops.max_pool2d(x, 3, 2, "SAME", return_indices=True)
    codes = x.to(torch.int8)
    return [
        torch_ops.max_pool2d(x, 2),
        torch_ops.max_pool2d(x, (3, 2), [2, 1], (1, 0), (1,), True),
        torch_ops.max_pool2d(x, [3], [], ((1, 2), (0, 1))),
        torch_ops.max_pool2d(x, 3, None, [(1, 2), (0, 1)]),
        torch_ops.max_pool1d(x[0], 3, 1, [[2, 0]]),
        torch_ops.max_pool1d(x[0], 3, 1, ((2, 0),), 1, False, True)[1],
        torch_ops.max_pool3d(x, (2, 2, 3), padding=((1, 0), (0, 1), (2, 2))),
        torch_ops.avg_pool1d(x[0], 2, padding="valid", dilation=2),
        torch_ops.avg_pool2d(x, x.shape[2:]),
        torch_ops.avg_pool2d(x, 3, 2, "same_lower", count_include_pad=True),
        torch_ops.avg_pool3d(x, 2, 1, 1, False, False, 3),
        torch_ops.adaptive_avg_pool1d(x[0], 3),
        torch_ops.adaptive_avg_pool2d(x, (None, 3)),
        torch_ops.adaptive_avg_pool3d(x, [3, None, 5]),
        torch_ops.adaptive_max_pool1d(x[0], [5]),
        torch_ops.adaptive_max_pool2d(x, values.shape[2:], True)[1],
        torch_ops.adaptive_max_pool3d(x, (1, 2, 3)),
        torch_ops.max_unpool1d(x[0], found[0, :, :1, :1].expand(4, 6, 8), 8),
        torch_ops.max_unpool2d(values, found, 3, 2, "same", x.shape),
        torch_ops.max_unpool2d(values, found, (3, 3), [2], ((0, 1), (0, 1))),
        torch_ops.lp_pool1d(x[0], 2, 3),
        torch_ops.lp_pool2d(x, 1.5, (3, 2), 2, True, padding=1, dilation=[1, 2]),
        torch_ops.depthwise_max_pool(x, 2),
        torch_ops.quantized_avg_pool(codes, 0.5, 1, 0.25, -2, (3, 3), padding=(1, 0, 2, 1)),
        torch_ops.max_pool_grad(values, found, x),
        torch_ops.max_pool_grad_grad(x, found),
        torch_ops.gather(x, indices),
        torch_ops.gather(x, indices - 3, -1, 1, out_of_range="zero", wrap_negative=True),
        torch_ops.gather_nd(x, indices, out_of_range="clamp"),
        torch_ops.gather_elements(x[0, 0], indices, -1),
        torch_ops.gather_reduce(x, indices, 2, 1, reduce="max"),
        torch_ops.gather_reduce(x, indices[0], offsets=indices[0] * 2, out_of_range="zero"),
        torch_ops.gather_reduce(
            x, indices[0], offsets=torch.arange(3).to(x.device), out_of_range="assert"
        ),
        torch_ops.scatter(x, indices[0], 3, reduce="mean"),
        torch_ops.scatter_nd(x, indices, (2, 3), reduce="last"),
        torch_ops.scatter_elements(x[0, 0, :2, :2], indices - 1, 2, 1, wrap_negative=True),
        torch_ops.depth_to_space(x, 2),
        torch_ops.space_to_depth(x, (3, 2), "CRD"),
    ]


@needs_torchscript
@pytest.mark.parametrize("how", ["script", "trace"])
def test_functions_take_every_argument_form(device, how):
    inputs = (
        torch.randn(2, 4, 6, 8, device=device) * 9,
        torch.tensor([[0, 1], [1, 1]], device=device),
    )
    compiled = (
        torch.jit.script(every_argument_form)
        if how == "script"
        else torch.jit.trace(every_argument_form, inputs, strict=False)
    )
    torch.testing.assert_close(compiled(*inputs), every_argument_form(*inputs), rtol=0, atol=0)


@needs_torchscript
def test_a_scripted_function_refuses_flat_uneven_padding():
    def pool(x):
        return torch_ops.max_pool2d(x, 3, 1, [1, 0, 2, 1])

    with pytest.raises(torch.jit.Error, match=r"\[\(1, 0\), \(2, 1\)\]"):
        torch.jit.script(pool)(torch.zeros(1, 1, 4, 4))


def captured_every_way(module, x, path):
    """Pickled, traced by fx, scripted and traced. All but fx's are saved and loaded."""
    torch.save(module, path)
    copies = [torch.load(path, weights_only=False), torch.fx.symbolic_trace(module)]
    if HAS_TORCHSCRIPT:
        for captured in (torch.jit.script(module), torch.jit.trace(module, x)):
            captured.save(path)
            copies.append(torch.jit.load(path))
    return copies


@pytest.mark.parametrize("module", MODULES, ids=repr)
def test_modules_script_trace_pickle_and_trace_symbolically(device, module, tmp_path):
    x = torch.randn(module_input_shape(module), device=device)
    copies = captured_every_way(module, x, tmp_path / "saved")
    assert not module.state_dict()
    larger = x.repeat([2] * x.dim())
    for copy in copies:
        torch.testing.assert_close(copy(larger), module(larger), rtol=0, atol=0)


class SegNet(torch.nn.Module):
    def __init__(self, rank, padding):
        super().__init__()
        self.pool = getattr(torch_ops.nn, f"MaxPool{rank}d")(3, 2, padding, return_indices=True)
        self.unpool = getattr(torch_ops.nn, f"MaxUnpool{rank}d")(3, 2, padding)

    def forward(self, x):
        values, indices = self.pool(x)
        return self.unpool(values, indices, x.size())


@pytest.mark.parametrize(("rank", "padding"), [(1, 1), (2, "same"), (3, [(0, 1)])], ids=str)
def test_unpooling_modules_follow_the_size(device, rank, padding, tmp_path):
    model = SegNet(rank, padding)
    x, larger = (torch.randn(2, 3, size, size, size, device=device) for size in (4, 7))
    x, larger = (t[(..., *[0] * (3 - rank))] for t in (x, larger))
    copies = captured_every_way(model, x, tmp_path / "saved")
    values, indices = model.pool(larger)
    winners = torch.zeros_like(larger).flatten(2).scatter(2, indices.flatten(2), values.flatten(2))
    for copy in copies:
        assert copy(larger).equal(winners.view(larger.shape))


@needs_torchscript
def test_same_padding_follows_the_size_after_tracing(device):
    traced = torch.jit.trace(
        lambda x: torch_ops.max_pool1d(x, 3, 2, "same"), torch.zeros(1, 8, device=device)
    )
    ramp = torch.arange(9.0, device=device)[None]
    assert traced(ramp[:, :8]).tolist() == [[2, 4, 6, 7]]  # pads (0, 1)
    assert traced(ramp).tolist() == [[1, 3, 5, 7, 8]]  # pads (1, 1)


def sizes_from_shapes(x):
    half = x.shape[2] // 2
    return (
        torch_ops.avg_pool2d(x, x.shape[2:]),
        torch_ops.max_pool2d(x, (half, 2), padding=((half - 1, 0), (0, 1))),
        torch_ops.max_pool2d(x, x.size(3), return_indices=True)[1],
        torch_ops.avg_pool2d(x, 2, divisor_override=x.size(2) * x.size(3)),
        torch_ops.adaptive_avg_pool2d(x, (half + 1, None)),
        torch_ops.adaptive_max_pool2d(x, half, return_indices=True)[1],
        torch_ops.max_unpool2d(*torch_ops.max_pool2d(x, half, return_indices=True), half),
        torch_ops.lp_pool2d(x, 2, x.shape[2:]),
        torch_ops.tf.pool(x, [2, half], "AVG", data_format="NCHW", dilations=[half, 1]),
        torch_ops.tf.avg_pool(x, [1, 1, x.shape[2], x.shape[3]], 1, "VALID", "NCHW"),
        torch_ops.tf.max_pool(x, [1, half], half, "SAME"),
        torch_ops.tf.max_pool_with_argmax(x, 2, half, "SAME").argmax,
        torch_ops.tf.space_to_depth(x, half, "NCHW"),
        torch_ops.tf.gather(x, [1, 0], axis=1),
        torch_ops.scatter(x, (x[0, 0, 0] > 0).long(), half, -1, reduce="max"),
        torch_ops.scatter_nd(x, (x[0, :1, 0, :2] > 0).long(), [half, 2]),
        torch_ops.scatter_elements(x, (x > 0).long(), x.size(2), 3, reduce="last"),
        torch_ops.tf.scatter_nd([[1]], x, [half, 2, x.shape[2], x.shape[3]]),
        torch_ops.tf.tensor_scatter_nd_max(x, [[0, 1, 1, 1]], [99.0]),
        torch_ops.tf.unsorted_segment_min(x[0, 0], (x[0, 0, 0] > 0).long(), half),
        torch_ops.space_to_depth(x, half),
        torch_ops.depthwise_max_pool(x, half, 2),
        torch_ops.quantized_avg_pool(x.to(torch.int8), 1.0, 0, 1.0, 0, x.shape[2:]),
    )


@pytest.mark.parametrize("how", [pytest.param("jit", marks=needs_torchscript), "fx"])
def test_sizes_computed_from_shapes_stay_dynamic(device, how):
    small, large = (torch.randn(1, 2, size, size, device=device) * 9 for size in (4, 8))
    traced = (
        torch.jit.trace(sizes_from_shapes, small)
        if how == "jit"
        else torch.fx.symbolic_trace(sizes_from_shapes)
    )
    assert traced(large)[0].shape == (1, 2, 1, 1)
    torch.testing.assert_close(traced(large), sizes_from_shapes(large), rtol=0, atol=0)


@needs_torchscript
def test_a_script_may_change_its_lists_after_a_call(device):
    def pool(x):
        kernel, blocks = [2], [2]
        pooled = torch.ops.torch_ops.avg_pool(x, kernel, [1], auto_pad="same")
        moved = torch.ops.torch_ops.space_to_depth(pooled, blocks)
        kernel[0], blocks[0] = 3, 1
        return moved, kernel, blocks

    x = torch.ones(1, 1, 4, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad(torch.jit.script(pool)(x)[0].sum(), x)
    assert gradient.flatten().tolist() == [0.5, 1, 1, 1.5]


def test_traced_sizes_need_no_public_torchscript():
    """PyTorch 2.16 has dropped the names, but still traces inside. CI runs this there too."""
    traced = torch.jit._trace.trace(
        lambda x: torch_ops.avg_pool1d(x, x.shape[2:]), torch.zeros(1, 1, 2)
    )
    assert traced(torch.arange(4.0).view(1, 1, 4)).tolist() == [[[1.5]]]


@needs_torchscript
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("avg_pool", "avg_pool"),
        ("max_pool_with_indices", "max_pool"),
        ("adaptive_max_pool", "adaptive_max_pool"),
        ("max_unpool", "max_unpool"),
    ],
)
def test_tracing_sizes_into_a_raw_operator_names_the_function_to_call(name, function):
    def call(x):
        indices = [x.long()] * (name == "max_unpool")
        return getattr(torch.ops.torch_ops, name)(x, *indices, x.shape[2:])

    with pytest.raises(RuntimeError, match=f"Call the function torch_ops.{function} instead.*2d"):
        torch.jit.trace(call, torch.zeros(1, 1, 4, 4))
