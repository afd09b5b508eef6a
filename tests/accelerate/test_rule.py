"""The rule for standing in, as Python asks it: of real tensors, and of those of a capture."""

import copy

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import torch_ops
from tests.accelerate.comparison import has_our_derivative
from tests.support.helpers import as_tuple, channels_last, needs_torchscript, sliced, small_integers
from torch_ops._accelerate import may_stand_in
from torch_ops._explain.trial import trial

LINES, IMAGES, VOLUMES = (
    small_integers(shape, torch.float32) for shape in [(2, 3, 9), (2, 4, 6, 8), (2, 3, 5, 6, 7)]
)
INDEX = torch.tensor([1, 0, 1])

CALLS = [
    (True, "max_pool1d", LINES, [2]),
    (False, "max_pool1d", sliced(LINES), [2]),
    (True, "max_pool2d", IMAGES, [3, 3], [2, 2], [1, 1]),
    (True, "max_pool2d", channels_last(IMAGES), [2]),
    (True, "max_pool2d", IMAGES[0].clone(), [2]),
    (False, "max_pool2d", IMAGES.cfloat(), [2]),
    (False, "max_pool2d", IMAGES[:0].clone(), [2]),
    (False, "max_pool2d", IMAGES, [2, 2, 2]),
    (False, "max_pool2d", VOLUMES, [2]),
    (True, "max_pool3d", VOLUMES, [2]),
    (True, "max_pool2d_with_indices", IMAGES, [2]),
    (True, "max_pool3d_with_indices", VOLUMES, [2]),
    (True, "avg_pool1d", LINES, [2]),
    (True, "avg_pool2d", IMAGES, [3], [2], [1], True, False),
    (False, "avg_pool2d", IMAGES.long(), [2]),
    (False, "avg_pool2d", IMAGES, [2], [2], [0], False, True, 2**40),
    (True, "avg_pool3d", VOLUMES, [2]),
    (True, "adaptive_max_pool2d", IMAGES, [3, 5]),
    (False, "adaptive_max_pool2d", IMAGES, [3, 0]),
    (True, "adaptive_max_pool3d", VOLUMES, [2, 3, 4]),
    (True, "_adaptive_avg_pool2d", IMAGES, [3, 5]),
    (True, "_adaptive_avg_pool2d", IMAGES.bfloat16().requires_grad_(), [1, 1]),
    (False, "_adaptive_avg_pool2d", IMAGES.bfloat16().requires_grad_(), [60, 80]),
    (True, "_adaptive_avg_pool3d", VOLUMES, [2, 3, 4]),
    (False, "_adaptive_avg_pool3d", VOLUMES.half(), [2, 3, 4]),
    (True, "pixel_shuffle", IMAGES, 2),
    (False, "pixel_shuffle", IMAGES[:0].clone(), 2),
    (True, "pixel_unshuffle", channels_last(IMAGES), 2),
    (True, "index_select", IMAGES, -1, INDEX),
    (True, "index_select", IMAGES.half(), 1, INDEX.int()),
    (False, "index_select", IMAGES.half().requires_grad_(), 1, INDEX),
    (False, "index_select", IMAGES, 4, INDEX),
    (False, "index_select", IMAGES, 1, INDEX[:0].clone()),
    (True, "gather", LINES, 1, torch.ones(2, 5, 9, dtype=torch.int64)),
    (True, "gather", LINES, 1, torch.ones(2, 5, 1, dtype=torch.int64).expand(2, 5, 9)),
    (False, "gather", LINES, 0, torch.ones(5, 3, 4, dtype=torch.int64)),
    (False, "gather", LINES, 1, INDEX),
]
each_call = pytest.mark.parametrize(
    ("expected", "operator", "arguments"), [(may, name, rest) for may, name, *rest in CALLS]
)


def test_every_question_has_a_case():
    prefix = "torch_ops::_may_stand_in_for_"
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith(prefix)]
    assert {name.removeprefix(prefix) for name in names} == {call[1] for call in CALLS}


@each_call
def test_symbolic_sizes_get_the_answer_of_real_ones(expected, operator, arguments):
    assert may_stand_in(operator, *arguments) is expected
    with FakeTensorMode(shape_env=ShapeEnv()) as mode:
        fakes = [mode.from_tensor(a) if torch.is_tensor(a) else a for a in arguments]
        assert isinstance(fakes[0].shape[-1], torch.SymInt)
        assert may_stand_in(operator, *fakes) is expected
    if expected:  # and one graph serves other sizes
        assert all(size.node.expr.free_symbols for size in fakes[0].shape)


@each_call
def test_accelerate_follows_it(expected, operator, arguments):
    with trial("forced") as calls:
        try:
            result = as_tuple(getattr(torch.ops.aten, operator)(*arguments))[0]
        except (RuntimeError, IndexError):
            assert not expected
            return
    # Where only the derivative would differ, it may still take the kernel's place.
    is_taken = has_our_derivative(result) if result.requires_grad else calls[0].reason == ""
    assert is_taken is expected


def test_a_batch_whose_size_depends_on_data():
    environment = ShapeEnv()
    with FakeTensorMode(shape_env=environment):
        x = torch.empty(environment.create_unbacked_symint(), 4, 6, 8)
        assert may_stand_in("max_pool2d", x, [2])
        assert may_stand_in("avg_pool2d", x, [2])
        assert may_stand_in("pixel_shuffle", x, 2)


def test_an_input_that_autocast_would_widen():
    with torch.autocast("cpu"):
        assert torch.max_pool3d(VOLUMES.bfloat16(), 2).dtype == torch.float32
        assert not may_stand_in("max_pool3d", VOLUMES.bfloat16(), [2])
        assert may_stand_in("max_pool3d", VOLUMES, [2])
    assert may_stand_in("max_pool3d", VOLUMES.bfloat16(), [2])


def exported(model, strict=False):
    sizes = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(model, (IMAGES,), dynamic_shapes=sizes, strict=strict)
    return program.module(), str(program.graph)


def exported_strictly(model):
    return exported(model, strict=True)


def compiled(model):
    graphs = []

    def keep(module, inputs):
        graphs.append(str(module.graph))
        return module

    function = torch.compile(
        model, backend=aot_autograd(fw_compiler=keep), fullgraph=True, dynamic=True
    )
    function(IMAGES)
    return function, graphs[0]


def made_with_fx(model):
    module = make_fx(model, tracing_mode="symbolic")(IMAGES)
    return module, str(module.graph)


def traced(model):
    module = torch.jit.trace(model, IMAGES, check_trace=False)
    return module, str(module.inlined_graph)


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize(
    "capture",
    [
        exported,
        exported_strictly,
        compiled,
        made_with_fx,
        pytest.param(traced, marks=needs_torchscript),
    ],
)
def test_a_captured_graph_holds_the_answer_and_not_the_question(capture):
    stock = torch.nn.Sequential(torch.nn.MaxPool2d(2), torch.nn.PixelShuffle(2))
    function, graph = capture(torch_ops.convert(copy.deepcopy(stock)))
    assert "may_stand_in" not in graph
    assert "empty" not in graph or capture is made_with_fx  # which keeps unused tensors
    for name in ("max_pool", "depth_to_space"):
        assert f"torch_ops.{name}" in graph.replace("::", ".")
    x = small_integers((3, *IMAGES.shape[1:]), torch.float32, seed=1)
    torch.testing.assert_close(function(x), stock(x))
