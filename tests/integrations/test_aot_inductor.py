"""Export, package, load and run. A package takes long to compile, so each holds many calls."""

import copy

import pytest
import torch
from torch.export import Dim

import torch_ops
from tests.integrations.test_convert import MODULES as STOCK_MODULES
from tests.support.helpers import LAYOUTS, as_tuple, channels_last, contiguous, ops, small_integers
from tests.support.samples import (
    MODULES,
    SAMPLES,
    module_input_shape,
    resized,
    with_tensor_arguments,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fresh_compiler")]


class Calls(torch.nn.Module):
    """Gives each function its own inputs."""

    def __init__(self, functions):
        super().__init__()
        self.functions = functions

    def forward(self, inputs):
        results = []
        for function, tensors in zip(self.functions, inputs, strict=True):
            results += as_tuple(function(*tensors))
        return results


class ReadCalls(Calls):
    """Compiled code reads each result, in the layout that Meta promised. It is slow to build."""

    def forward(self, inputs):
        return [result.flatten() + 1 for result in super().forward(inputs)]


def packaged(model, inputs, folder, dynamic_axes=lambda tensor: []):
    shapes = torch.export.ShapesCollection()
    for tensors in inputs:
        for tensor in tensors:
            shapes[tensor] = dict.fromkeys(dynamic_axes(tensor), Dim.AUTO)
    program = torch.export.export(model, (inputs,), dynamic_shapes=shapes)
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "model.pt2"))
    return torch._inductor.aoti_load_package(path)


def assert_runs_as_eager(package, model, inputs):
    torch.testing.assert_close(package(inputs), model(inputs), check_stride=True)


def laid_out(layout, x, *others):
    return [layout(x.detach()) if x.dim() > 2 else x.detach(), *others]


def operator_calls(device, layout):
    """Yields a function, its inputs, and larger ones."""
    for sample in SAMPLES:
        function, inputs = with_tensor_arguments(sample, device)
        yield function, laid_out(layout, *inputs), laid_out(layout, *resized(sample, inputs))


def every_call(device, layout):
    yield from operator_calls(device, layout)
    modules = [(module, module_input_shape(module)) for module in MODULES]
    for stock, shape in STOCK_MODULES:
        # On a GPU those stay with stock, whose compiled layout is not its eager one.
        is_left = (device, layout) == ("cuda", channels_last) and "Pixel" in type(stock).__name__
        if len(shape) == 3 and not is_left:  # images
            modules.append((torch_ops.convert(copy.deepcopy(stock)), (2, *shape)))
    for module, shape in modules:
        x = small_integers([2 * size for size in shape], torch.float32, device)
        yield module, laid_out(layout, x), laid_out(layout, x.repeat([2] * x.dim()))


def test_every_operator_and_module(device, tmp_path):
    calls = [call for layout in LAYOUTS for call in every_call(device, layout)]
    functions, inputs, _ = map(list, zip(*calls, strict=True))
    model = Calls(functions)
    assert_runs_as_eager(packaged(model, inputs, tmp_path), model, inputs)


# Symbolic sizes are slow to trace. Modules only call the operators, so they get the harder layout.
@pytest.mark.parametrize(
    ("calls", "layout"), [(operator_calls, contiguous), (every_call, channels_last)]
)
def test_every_operator_and_module_with_dynamic_sizes(device, calls, layout, tmp_path):
    functions, inputs, larger = map(list, zip(*calls(device, layout), strict=True))
    model = Calls(functions)
    package = packaged(model, inputs, tmp_path, lambda x: range(x.dim()))
    assert_runs_as_eager(package, model, inputs)
    assert_runs_as_eager(package, model, larger)


def test_ragged_bags_with_dynamic_sizes(device, tmp_path):
    def bags(x, rows, offsets):
        mean, best = (
            ops.gather_reduce(x, rows, reduce=reduce, offsets=offsets, out_of_range=rule)
            for reduce, rule in [("mean", "error"), ("max", "assert")]
        )
        return mean + best + ops.scatter(x[rows], rows, x.shape[0]).sum()

    def inputs(size, offsets):
        rows = torch.randint(size, (offsets[-1],), device=device)
        x = small_integers((size, 2), torch.float32, device)
        return [[x, rows, torch.tensor(offsets, device=device)]]

    model = Calls([bags])
    package = packaged(model, inputs(3, [0, 1, 1, 5]), tmp_path, lambda x: [0])
    assert_runs_as_eager(package, model, inputs(7, [0, 0, 4, 6, 9]))


def test_special_cases(device, tmp_path):
    unshuffle = torch.nn.Sequential(torch.nn.PixelUnshuffle(2), torch.nn.Flatten())
    growing = torch_ops.nn.MaxPool2d(3, 1, 2)
    # With one channel or one pixel, the two layouts differ only in strides that are free.
    calls = [
        (torch_ops.convert(unshuffle), (1, 1, 4, 4)),
        (torch_ops.nn.SpaceToDepth(2), (2, 1, 4, 4)),
        (torch_ops.nn.DepthToSpace(2), (2, 8, 1, 1)),
        (growing, (2, 3, 1, 1)),
        (lambda x: torch_ops.avg_pool1d(x, 3, 1, 2), (2, 3, 1)),
    ]
    inputs = [[torch.zeros(shape, device=device)] for _, shape in calls]
    table = torch.arange(6.0, device=device).view(2, 3)
    inputs.append([table, torch.zeros(4, 0, dtype=torch.int64, device=device)])  # no coordinates
    inputs.append([table.clone(), torch.tensor([1, 0], device=device)])
    model = ReadCalls([*(function for function, _ in calls), ops.gather_nd, ops.gather])
    package = packaged(model, inputs, tmp_path)

    for tensors, (_, shape) in zip(inputs, calls, strict=False):
        ramp = torch.arange(float(tensors[0].numel()), device=device).view(shape)
        tensors[0] = channels_last(ramp)
    assert_runs_as_eager(package, model, inputs)
    assert (package(inputs)[0][:5] - 1).tolist() == [0, 2, 8, 10, 1]
    inputs[-1][1] += 1
    with pytest.raises((IndexError, RuntimeError)):
        package(inputs)


def test_dynamic_sizes_that_turn_out_to_be_one(device, tmp_path):
    model = ReadCalls(
        [
            torch_ops.nn.DepthToSpace(2),
            torch_ops.nn.MaxPool2d(2, 1, 1, return_indices=True),
            torch_ops.nn.AvgPool2d(3, 1, 2),
            torch_ops.nn.SpaceToDepth(2),
        ]
    )

    def inputs(shapes):
        return [[channels_last(small_integers(s, torch.float32, device))] for s in shapes]

    examples = inputs([(2, 8, 3, 5)] * 3 + [(2, 3, 4, 6)])
    package = packaged(model, examples, tmp_path, lambda x: range(4))
    assert_runs_as_eager(package, model, inputs([(1, 8, 3, 5)] * 3 + [(1, 3, 4, 6)]))
    assert_runs_as_eager(package, model, inputs([(2, 8, 1, 1)] * 3 + [(2, 1, 4, 6)]))


def test_windows_from_sizes(device, tmp_path):
    def unpooled(x):
        return torch_ops.max_unpool2d(x, torch.zeros_like(x, dtype=torch.int64), 2)

    model = ReadCalls(
        [
            lambda x: torch_ops.max_pool2d(x, x.shape[2:], return_indices=True),
            lambda x: torch_ops.avg_pool2d(x, (x.shape[2], 1)),
            torch_ops.nn.AdaptiveAvgPool2d(3),
            unpooled,
        ]
    )

    def inputs(*size):
        x = small_integers((2, 3, *size), torch.float32, device)
        return [[channels_last(x)] for _ in model.functions]

    package = packaged(model, inputs(6, 9), tmp_path, lambda x: (2, 3))
    for size in [(17, 20), (1, 1)]:
        assert_runs_as_eager(package, model, inputs(*size))


def test_a_backward_graph(device, tmp_path):
    def gradient(x):
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            y = torch_ops.avg_pool2d(torch_ops.depth_to_space(torch_ops.max_pool2d(x, 2), 2), 2)
            return torch.autograd.grad(y.square().sum(), x)[0]

    inputs = [
        [layout(torch.randn(2, 8, 4, 6, device=device))] for layout in (contiguous, channels_last)
    ]
    graphs = [torch.fx.experimental.proxy_tensor.make_fx(gradient)(*tensors) for tensors in inputs]
    package = packaged(ReadCalls(torch.nn.ModuleList(graphs)), inputs, tmp_path)
    assert_runs_as_eager(package, ReadCalls([gradient] * 2), inputs)
