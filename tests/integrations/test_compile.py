"""opcheck, torch.compile and torch.export."""

import io
import re

import pytest
import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import run_and_get_code
from torch.export import Dim

import torch_ops
from tests.support.helpers import LAYOUTS, as_tuple, assert_same, ops
from tests.support.samples import DIFFERENTIABLE, SAMPLES, each, resized, with_tensor_arguments

pytestmark = pytest.mark.usefixtures("fresh_compiler")


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, *tensors):
        return self.function(x, *tensors)


def assert_same_training_step(actual_function, expected_function, inputs):
    results = []
    for function in (actual_function, expected_function):
        output = function(*inputs)
        first = as_tuple(output)[0]
        grads = (
            torch.autograd.grad(first, inputs[0], first.detach().cos())
            if first.requires_grad
            else ()
        )
        results.append((output, grads))
    torch.testing.assert_close(*results, check_stride=True)


@each(SAMPLES)
def test_opcheck(device, sample):
    x = sample.input(device)
    x.requires_grad_(x.is_floating_point())
    outcomes = torch.library.opcheck(
        sample.operator.default, (x, *sample.rest(device)), sample.options
    )
    assert set(outcomes.values()) == {"SUCCESS"}


@each(SAMPLES)
def test_inductor_with_dynamic_shapes(device, sample):
    function, inputs = with_tensor_arguments(sample, device)
    assert_same_training_step(
        torch.compile(function, fullgraph=True, dynamic=True), function, inputs
    )


@each(SAMPLES)
def test_export_with_dynamic_sizes(device, sample):
    function, inputs = with_tensor_arguments(sample, device)
    shapes = torch.export.ShapesCollection()
    for tensor in inputs:
        shapes[tensor] = [Dim.AUTO] * tensor.dim()
    program = torch.export.export(Call(function), tuple(inputs), dynamic_shapes=shapes)
    assert any(node.target == sample.operator.default for node in program.graph.nodes)
    saved = io.BytesIO()
    torch.export.save(program, saved)
    saved.seek(0)
    for version in (torch.export.load(saved), program.run_decompositions()):
        assert_same_training_step(version.module(), function, inputs)
        larger = resized(sample, inputs)
        torch.testing.assert_close(version.module()(*larger), function(*larger))


def same_model():
    return torch.nn.Sequential(
        torch_ops.nn.MaxPool2d(3, 2, "same"),
        torch_ops.nn.AvgPool2d((2, 3), 2, "same_lower"),
        torch_ops.nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    )


@pytest.mark.parametrize("strict", [False, True])
def test_same_padding_exported_at_an_even_size_is_right_at_odd_ones(device, strict):
    model = same_model()
    sizes = {0: Dim("batch"), 2: Dim("height", min=9), 3: Dim("width", min=9)}
    example = torch.randn(2, 3, 16, 24, device=device)
    exported = torch.export.export(
        model, (example,), dynamic_shapes=(sizes,), strict=strict
    ).module()
    for height, width in [(17, 25), (18, 11), (31, 32)]:
        x = torch.randn(3, 3, height, width, device=device)
        assert_same(exported(x), model(x))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_same_padding_compiles_once_for_even_and_odd_sizes(device, layout):
    model = same_model()
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(model, backend=counter, fullgraph=True, dynamic=True)
    for height, width in [(16, 24), (17, 25), (18, 11), (31, 32)]:
        x = layout(torch.randn(2, 3, height, width, device=device)).requires_grad_()
        assert_same_training_step(compiled, model, [x])
    assert counter.frame_count == 1


def sized_by_the_input(x):
    """Windows on both sides of 256 cells, and sizes that divide or do not, are all one graph."""
    height, width = x.shape[2:]
    values, indices = torch_ops.max_pool2d(x, 3, 2, "same", return_indices=True)
    results = [
        torch_ops.max_pool2d(x, x.shape[2:]),
        torch_ops.avg_pool2d(x, (height, 2), (1, 2)),
        torch_ops.max_pool2d(x, (height // 2, 2), padding="same"),
        torch_ops.avg_pool2d(x, 3, width // 4, 1, ceil_mode=True),
        torch_ops.lp_pool2d(x, 2, x.shape[2:]),
        torch_ops.lp_pool2d(x, 8, (1, 2), 1),
        torch_ops.tf.max_pool(x, [height, width], 1, "VALID", "NCHW"),
        torch_ops.depthwise_max_pool(x, width, -1),
        torch_ops.adaptive_avg_pool2d(x, (4, 3)),
        torch_ops.adaptive_max_pool2d(x, 1),
        torch_ops.adaptive_max_pool2d(x, (None, width // 3)),
        torch_ops.max_unpool2d(values, indices, 3, 2, "same", x.shape),
    ]
    return torch.cat([result.flatten(2) for result in results], 2)


CHANGING_SIZES = [(12, 15), (13, 17), (40, 24), (19, 64)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_windows_from_sizes_compile_once(device, layout):
    counter = CompileCounterWithBackend("aot_eager" if layout is LAYOUTS[0] else "inductor")
    compiled = torch.compile(sized_by_the_input, backend=counter, fullgraph=True, dynamic=True)
    for size in CHANGING_SIZES:
        x = layout(torch.randn(2, 5, *size, device=device)).requires_grad_()
        assert_same_training_step(compiled, sized_by_the_input, [x])
    assert counter.frame_count == 1


@pytest.mark.parametrize("strict", [False, True])
def test_windows_from_sizes_export_for_every_size(device, strict):
    sizes = {"x": {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}}
    example = torch.randn(2, 5, *CHANGING_SIZES[0], device=device)
    program = torch.export.export(
        Call(sized_by_the_input), (example,), dynamic_shapes=sizes, strict=strict
    )
    for size in CHANGING_SIZES:
        x = torch.randn(2, 5, *size, device=device, requires_grad=True)
        assert_same_training_step(program.module(), sized_by_the_input, [x])


def test_a_window_from_sizes_is_checked_when_it_runs(device):
    def function(x, other):
        return torch_ops.max_pool1d(x, other.shape[0])

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    x = torch.arange(6.0, device=device).view(1, 1, 6)
    assert compiled(x, torch.zeros(2)).tolist() == [[[1, 3, 5]]]
    with pytest.raises(ValueError, match="max_pool: the window spans 7"):
        compiled(x, torch.zeros(7))


def test_python_functions_compile_without_a_break(device):
    def function(x, indices, block):
        x, found = torch_ops.max_pool2d(x, (3, 2), 1, ((1, 1), (0, 1)), return_indices=True)
        x = torch_ops.nn.PixelShuffle(2)(torch_ops.space_to_depth(x, block))
        x = torch_ops.gather(torch_ops.depthwise_max_pool(x, 2), indices, -1)
        return torch_ops.avg_pool2d(x, x.shape[2:]), found

    inputs = [
        torch.randn(2, 4, 6, 8, device=device, requires_grad=True),
        torch.tensor([5, 0, 5], device=device),
        2,
    ]
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_same_training_step(compiled, function, inputs)


def test_a_bad_index_is_still_an_error_when_compiled_or_exported(device):
    inputs = (torch.randn(3, device=device), torch.tensor([0, 2], device=device))
    exported = torch.export.export(Call(ops.gather), inputs).run_decompositions().module()
    for function in (torch.compile(torch_ops.gather, fullgraph=True), exported):
        with pytest.raises(IndexError, match=r"indices\[1\] = 3"):
            function(inputs[0], inputs[1] + 1)


def test_export_with_a_data_dependent_number_of_indices(device):
    def function(params, mask):
        return torch_ops.gather(params, mask.nonzero().flatten())

    params, mask = torch.randn(4, 3, device=device), torch.tensor([1, 0, 1, 1], device=device)
    program = torch.export.export(Call(function), (params, mask)).run_decompositions()
    assert_same(program.module()(params, 1 - mask), params[1:2])


def test_reductions_with_data_dependent_sizes(device):
    def function(x, targets, keep):
        rows, count = keep.nonzero().flatten(), targets.max() + 1
        offsets = torch.cat([rows.new_zeros(1), keep.cumsum(0)])
        columns = rows[:, None].expand(-1, x.shape[1])
        return (
            *(
                torch_ops.scatter(x[rows], targets[rows], count, reduce=reduce)
                for reduce in ("sum", "mean", "max", "last")
            ),
            torch_ops.gather_reduce(x, rows, reduce="min", offsets=offsets),
            torch_ops.gather_reduce(x, rows, offsets=offsets, reduce="max", out_of_range="assert"),
            torch_ops.scatter_elements(torch_ops.gather_elements(x, columns), columns, len(x)),
        )

    x = torch.randn(4, 3, device=device, requires_grad=True)
    targets, keep = (torch.tensor(v, device=device) for v in ([2, 0, 2, 1], [1, 0, 1, 1]))
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    exported = torch.export.export(Call(function), (x, targets, keep)).run_decompositions().module()
    for inputs in [(x, targets, keep), (x, 2 * targets, 1 - keep), (x, targets, 0 * keep)]:
        for captured in (compiled, exported):
            torch.testing.assert_close(captured(*inputs), function(*inputs), rtol=0, atol=0)


def test_whether_indices_are_expanded_is_not_built_into_a_program(device):
    def function(x, indices):
        picked = torch_ops.gather_elements(x, indices, 1)
        return torch_ops.scatter_elements(picked, indices, 5, 1, reduce="max")

    x = torch.randn(2, 5, 4, device=device, requires_grad=True)
    dense = torch.randint(5, (2, 3, 4), device=device)
    expanded = dense[..., :1].expand_as(dense)
    compiled = torch.compile(lambda x, rows: function(x, rows[..., :1].expand_as(rows) + 0))
    assert_same_training_step(compiled, lambda x, _: function(x, expanded), [x, dense])
    assert_same_training_step(torch.compile(function), function, [x, expanded])
    exported = torch.export.export(Call(function), (x, expanded)).run_decompositions().module()
    assert_same_training_step(exported, function, [x, dense])


def test_indices_expanded_to_a_data_dependent_size(device):
    def function(x, keep, columns):
        kept = x[keep]
        return torch_ops.gather_elements(kept, columns.expand(kept.shape[0], -1), 1)

    x, columns = torch.randn(4, 5, device=device), torch.tensor([4, 0, 2], device=device)
    compiled = torch.compile(function, fullgraph=True)
    for count in (3, 1, 0):
        keep = torch.arange(4, device=device) < count
        assert_same(compiled(x, keep, columns), x[:count, columns])


def test_bad_offsets_raise_in_compiled_code(device):
    compiled = torch.compile(torch_ops.gather_reduce, fullgraph=True)
    x, rows = torch.ones(3, device=device), torch.tensor([2, 0], device=device)
    assert compiled(x, rows, offsets=rows.flip(0)).tolist() == [2]
    with pytest.raises(IndexError, match="gather_reduce: offsets must start at 0"):
        compiled(x, rows, offsets=rows.clone())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_data_dependent_batch_size(device, layout):
    def function(x, keep):
        kept = x[keep]
        return (
            torch_ops.max_pool2d(kept, 3, 2, "same", return_indices=True),
            torch_ops.avg_pool2d(kept, 2),
            torch_ops.depthwise_max_pool(kept, 2),
            torch_ops.depth_to_space(kept, 2),
            torch_ops.space_to_depth(kept, 2),
            torch_ops.gather(kept, keep.long(), 2),
        )

    x = layout(torch.randn(4, 8, 6, 6, device=device)).requires_grad_()
    keep = torch.tensor([True, False, True, True], device=device)
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    exported = torch.export.export(Call(function), (x, keep)).module()
    for mask in (keep, ~keep, keep & ~keep):
        for captured in (compiled, exported):
            torch.testing.assert_close(captured(x, mask), function(x, mask), rtol=0, atol=0)


def gradient_by_compiled_autograd(loss, x, compiler):
    with compiled_autograd._enable(compiler):
        loss.backward()
    return x.grad


@each(DIFFERENTIABLE)
def test_compiled_autograd(device, sample):
    function = sample.function(device)
    counter = CompileCounterWithBackend("aot_eager")
    compiler = torch.compile(backend=counter, fullgraph=True)
    for x in (sample.input(device), -sample.input(device)):  # new offsets for the same graph
        (expected,) = torch.autograd.grad(function(x.requires_grad_()).square().sum(), x)
        loss = function(x).square().sum()
        torch.testing.assert_close(gradient_by_compiled_autograd(loss, x, compiler), expected)
    assert counter.frame_count == 1


def test_compiled_autograd_tells_windows_apart(device):
    for arguments in ([2], [3], [1]), ([3], [3], [1]), ([3], [2], [0]), ([2], [2], [0]):
        x = torch.randn(1, 2, 7, device=device, requires_grad=True)
        (expected,) = torch.autograd.grad(ops.avg_pool(x, *arguments).sum(), x)
        loss = ops.avg_pool(x, *arguments).sum()
        assert_same(
            gradient_by_compiled_autograd(loss, x, torch.compile(backend="eager")), expected
        )


def test_compiled_autograd_with_windows_from_sizes(device):
    compiler = torch.compile(backend="aot_eager", dynamic=True, fullgraph=True)
    for size in CHANGING_SIZES[:3]:
        x = torch.randn(2, 5, *size, device=device, requires_grad=True)
        (expected,) = torch.autograd.grad(sized_by_the_input(x).square().sum(), x)
        loss = sized_by_the_input(x).square().sum()
        torch.testing.assert_close(gradient_by_compiled_autograd(loss, x, compiler), expected)


def test_compiled_autograd_tells_none_from_false(device):
    thirds = {None: [2, 3, 3, 2], False: [2.5, 3.5, 3.5, 2.5], True: [2, 3, 3, 2]}
    for count_include_pad, expected in thirds.items():
        x = torch.ones(1, 1, 4, device=device, requires_grad=True)
        loss = torch_ops.avg_pool1d(x, 3, 1, 1, count_include_pad=count_include_pad).sum()
        gradient = gradient_by_compiled_autograd(loss, x, torch.compile(backend="eager"))
        assert (3 * gradient).flatten().tolist() == pytest.approx(expected)


def test_compiled_autograd_is_not_compiled_again_for_each_size(device):
    def loss(x):
        x = torch_ops.avg_pool2d(torch_ops.max_pool2d(x, 3, 2, "same"), 2, 1)
        x = torch_ops.depth_to_space(torch_ops.depthwise_max_pool(x, 2), 2)
        return torch_ops.gather(x, torch.tensor([1, 0, 1], device=device), 2).square().sum()

    counter = CompileCounterWithBackend("aot_eager")
    compiler = torch.compile(backend=counter, dynamic=True, fullgraph=True)
    for size in range(21, 33):
        x = torch.randn(3, 16, size, size + 20, device=device, requires_grad=True)
        (expected,) = torch.autograd.grad(loss(x), x)
        torch.testing.assert_close(gradient_by_compiled_autograd(loss(x), x, compiler), expected)
    assert counter.frame_count <= 2


@pytest.mark.parametrize("trains", [False, True])
def test_inductor_keeps_its_own_layout_through_our_operators(device, trains):
    """It runs convolutions channels-last, though this model is not."""
    nn = torch.nn
    layers = [
        torch_ops.nn.MaxPool2d(3, 2, "same"),
        torch_ops.nn.SpaceToDepth(2),
        torch_ops.convert(nn.AvgPool2d(3, 1, 1)),
        torch_ops.nn.PixelShuffle(2),
    ]
    model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1))
    for layer, channels in zip(layers, [8, 32, 8, 2], strict=True):
        model.extend([nn.ReLU(), layer, nn.Conv2d(channels, 8, 3, padding=1)])
    x = torch.randn(2, 3, 36, 36, device=device, requires_grad=trains)

    def step(function):
        with torch.set_grad_enabled(trains):
            output = function(x)
        return output, torch.autograd.grad(output.sum(), x) if trains else ()

    # Padded strides are Inductor's default on a GPU.
    options = {"force_layout_optimization": True, "disable_padding_cpu": False}
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        actual, code = run_and_get_code(step, torch.compile(model.to(device), options=options))
        torch.testing.assert_close(actual, step(model))
    # The code asserts the strides that it expects of each result, and these follow the inputs'.
    results = re.findall(r"assert_\w+\(\w+, \(.*?\), \(\d+, (\d+), .*torch_ops", "".join(code))
    assert results == ["1"] * (9 if trains else 4)
