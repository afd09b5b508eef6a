"""Acceleration cannot be seen from the rest of eager PyTorch."""

import contextlib
import copy
import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.autograd.graph import saved_tensors_hooks
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

import torch_ops
from tests.accelerate.comparison import compare_with_stock, has_our_derivative, runs_our_kernels
from tests.accelerate.model import Model, gradients, images
from tests.support.helpers import LAYOUTS, assert_same, deterministic_algorithms, small_integers
from torch_ops._explain.saved import saved_bytes
from torch_ops._explain.trial import trial


def assert_invisible(function):
    expected, actual = function(), []
    with torch_ops.accelerate():
        assert runs_our_kernels(lambda: actual.append(function()))
    assert_close(actual[0], expected, check_stride=True)


@pytest.fixture
def model():
    return Model().double()


X = images().double()


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_every_call_of_a_model_is_taken(model, mode):
    with mode():
        with trial("usual") as calls:
            model(X)
        assert_invisible(lambda: model(X))
    assert [(call.signature.operator, call.reason) for call in calls] == [
        ("max_pool2d(3, stride=2, padding=1)", ""),
        ("avg_pool2d(3, stride=1, padding=1)", ""),
        ("max_pool2d(2, stride=1)", ""),
        ("pixel_shuffle(2)", ""),
        ("adaptive_avg_pool2d(16)", ""),
        ("adaptive_avg_pool2d(1)", ""),
        ("index_select(2, 4096 indices)", ""),
    ]


def test_a_max_pool_saves_one_byte_for_each_output():
    pool, x = torch.nn.MaxPool2d(2), torch.randn(2, 8, 32, 32, requires_grad=True)
    assert saved_bytes(lambda: pool(x), pool) == 4 * 2 * 8 * 32 * 32 + 8 * 2 * 8 * 16 * 16
    with torch_ops.accelerate():
        assert saved_bytes(lambda: pool(x), pool) == 2 * 8 * 16 * 16


@pytest.mark.parametrize(
    ("pool", "size"), [(F.max_pool2d, 3), (F.avg_pool2d, 3), (F.adaptive_max_pool2d, 15)]
)
def test_a_penalty_gives_zeros_to_what_it_reaches_only_through_a_pool(pool, size):
    """None would stop autograd.grad, and make an optimizer skip the bias."""
    convolution = torch.nn.Conv2d(3, 8, 3).double()

    def penalty_gradients():
        x = X.clone().requires_grad_()
        (slope,) = torch.autograd.grad(pool(convolution(x), size).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [x, *convolution.parameters()])

    assert_invisible(penalty_gradients)
    assert not penalty_gradients()[-1].any()


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"])
def test_gradcheck(name):
    x = torch.randn(1, 2, 5, 4, dtype=torch.float64, requires_grad=True)
    function = lambda x: getattr(F, name)(x, 2).sin()  # noqa: E731
    with trial("forced") as calls:
        assert torch.autograd.gradcheck(function, x, check_forward_ad=True, check_batched_grad=True)
        assert torch.autograd.gradgradcheck(function, x, check_batched_grad=True)
        actual = torch.autograd.functional.jacobian(function, x, create_graph=True, vectorize=True)
    assert not calls[0].reason
    expected = torch.autograd.functional.jacobian(function, x, create_graph=True, vectorize=True)
    assert_close(*(torch.autograd.grad(each.square().sum(), x) for each in (actual, expected)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_special_values(layout, rank):
    specials = torch.tensor([-math.inf, -math.inf, -0.0, 0.0, math.inf])
    x = layout(specials[small_integers((2, 19, *[9] * rank), torch.int64, limit=2) + 2])
    for pool in (f"max_pool{rank}d_with_indices", f"adaptive_max_pool{rank}d_with_indices"):
        reasons = compare_with_stock(lambda x, pool=pool: getattr(F, pool)(x, 2), x, False, pool)
        assert reasons == {""} or (rank == 1 and not x.is_contiguous())
    x[:, :, ::5] = math.nan
    for pool in (getattr(F, f"max_pool{rank}d"), getattr(F, f"avg_pool{rank}d")):
        with trial("forced"):
            actual = pool(x, 2)
        assert_same(actual, pool(x, 2))


def test_the_first_nan_gets_the_index():
    x = torch.tensor([[[1, math.nan], [math.nan, 4]]])
    assert F.max_pool2d_with_indices(x, 2)[1].item() == 2
    with trial("forced"):
        assert F.max_pool2d_with_indices(x, 2)[1].item() == 1


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: F.max_pool2d(torch.ones(1, 2, 2), 2, 1, 1, 3), "its arguments"),  # no real cell
        (lambda: F.adaptive_avg_pool3d(torch.ones(1, 32, 32, 32).bfloat16(), 2), "its dtype"),
        (lambda: F.avg_pool2d(torch.arange(64).view(1, 8, 8), 3), "its dtype"),
        (lambda: torch.ones(2).expand(9, 9, 2).mean((-1, -2), keepdim=True), "its strides"),
    ],
)
def test_what_we_would_answer_differently_stays_with_stock(call, reason):
    with trial("forced") as calls:
        actual = call()
    assert calls[0].reason == reason
    assert_same(actual, call())


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool2d(x, 31, 1, 15),
        lambda x: F.avg_pool2d(x, 31, 1, 15),
        lambda x: F.adaptive_max_pool2d(x[..., :1, :1].contiguous(), 31),
        lambda x: F.adaptive_avg_pool2d(x[..., :1, :1].contiguous(), 31),
    ],
)
def test_a_16_bit_gradient_stalls_where_stocks_does(pool):
    x = torch.zeros(1, 1, 31, 31, dtype=torch.bfloat16)
    x[..., 15, 15] = 1
    exact = torch.autograd.grad(pool(wide := x.float().requires_grad_()).sum(), wide)[0]
    expected = torch.autograd.grad(pool(x.requires_grad_()).sum(), x)[0]
    with trial("forced") as calls:
        assert_same(torch.autograd.grad(pool(x).sum(), x)[0], expected)
    assert calls[0].reason == ""  # the forward kernel is still ours
    assert not expected.float().allclose(exact, rtol=0.1)


def test_unpooling_is_refused_in_deterministic_mode_as_before():
    x = torch.ones(1, 1, 2, 2)
    with deterministic_algorithms(), trial("forced"):
        with pytest.raises(RuntimeError, match="deterministic implementation"):
            F.max_unpool2d(x, torch.zeros_like(x, dtype=torch.int64), 2)


def test_a_sparse_gradient_stays_sparse():
    x, index = torch.randn(64, 64, requires_grad=True), torch.randint(64, (64, 64))
    with trial("forced"):
        assert torch.autograd.grad(x.gather(1, index, sparse_grad=True).sum(), x)[0].is_sparse


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", ["max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool"])
def test_autocast(kind, rank, dtype):
    """It widens the 3-D pools."""
    pool, x = getattr(F, f"{kind}{rank}d"), small_integers((2, 3, *[6] * rank), dtype)

    def under_autocast(x):
        with torch.autocast("cpu", torch.bfloat16):
            return pool(x, 2)

    assert compare_with_stock(under_autocast, x, "avg" in kind, kind) == {""}


def loss_of(model):
    return lambda x: model(x).square().sum()


@pytest.mark.parametrize(
    "transformed",
    [
        lambda model: torch.func.grad(loss_of(model)),
        lambda model: lambda x: torch.func.vmap(model)(torch.stack([x, -x])),
        lambda model: lambda x: torch.func.vmap(torch.func.grad(loss_of(model)))(x[:, None]),
        lambda model: lambda x: torch.func.jvp(torch.func.grad(loss_of(model)), (x,), (x,)),
        lambda model: torch.func.jacrev(model),
        torch.func.functionalize,
    ],
    ids=["grad", "vmap", "per-sample", "hvp", "jacrev", "functionalize"],
)
def test_func(model, transformed):
    assert_invisible(lambda: transformed(model)(X))


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize(("forward", "backward"), [(1, 1), (1, 0), (0, 1)])
def test_checkpointing(model, use_reentrant, forward, backward):
    x = X.clone().requires_grad_()
    with torch_ops.accelerate(devices=["cpu"] * forward):
        loss = checkpoint(loss_of(model), x, use_reentrant=use_reentrant)
    with torch_ops.accelerate(devices=["cpu"] * backward):
        assert runs_our_kernels(loss.backward) == backward
    assert_close([weight.grad for weight in model.parameters()], list(gradients(model, X)))


def test_offloading(model):
    def offloaded():
        with torch.autograd.graph.save_on_cpu():
            return gradients(model, X)

    assert_invisible(offloaded)


def test_a_saved_tensor_hook_may_be_a_builtin():
    stack, x = [], X.clone().requires_grad_()
    with torch_ops.accelerate(), saved_tensors_hooks(stack.append, lambda _: stack.pop()):
        F.max_pool2d(x, 2).sum().backward()
    assert x.grad.sum() == X.numel() // 4


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.seen.append(operator)
        return operator(*arguments, **(options or {}))


@pytest.mark.parametrize("infers", [False, True])
def test_a_dispatch_mode_sees_stock(model, infers):
    seen = []
    for setting in (contextlib.nullcontext, torch_ops.accelerate):
        with torch.inference_mode(infers), Recorder() as recorder, setting():
            model(X) if infers else gradients(model, X)
        seen.append(recorder.seen)
    assert seen[0] == seen[1]


def test_subclasses(model):
    class Tagged(torch.Tensor):
        pass

    def of_both():
        result = model(TwoTensor(X, -X))
        return result.a, result.b

    assert_invisible(of_both)
    assert_invisible(lambda: model(X.as_subclass(Tagged)))
    with torch_ops.accelerate():
        assert type(model(X.as_subclass(Tagged))) is Tagged


KINDS = {
    "quantized": lambda x: torch.quantize_per_tensor(x, 0.1, 128, torch.quint8),
    "mkldnn": torch.Tensor.to_mkldnn,
    "nested": lambda x: torch.nested.nested_tensor([x[0], x[1, :1]]),
    "jagged": lambda x: torch.nested.nested_tensor([x[0], x[1, :1]], layout=torch.jagged),
    "sparse": torch.Tensor.to_sparse,
    "meta": lambda x: x.to("meta"),
}
CALLS = [
    lambda x: F.max_pool2d(x, 2),
    lambda x: F.max_pool3d(x, 2),
    lambda x: F.avg_pool2d(x, 2),
    lambda x: F.adaptive_avg_pool2d(x, 1),
    lambda x: F.adaptive_avg_pool2d(x, 4),
    lambda x: F.pixel_shuffle(x, 2),
    lambda x: x.index_select(0, torch.arange(256, device=x.device) % 2),
]


@pytest.mark.filterwarnings("ignore:.*(quantize|nested)")
@pytest.mark.parametrize("kind", KINDS)
def test_other_kinds_of_tensor_stay_with_stock(kind):
    x = KINDS[kind](torch.randn(2, 8, 16, 16))

    def outcome(call):
        try:
            result = call(x)
        except (RuntimeError, ValueError, TypeError) as error:
            return type(error), str(error).split("\n")[0]  # the rest lists the operator's kernels
        return result.layout, result.dtype, result.shape if result.is_meta else str(result)

    for call in CALLS:
        expected = outcome(call)
        with trial("forced") as calls:
            assert outcome(call) == expected
        if kind != "sparse":  # whose index_select makes plain calls of its own
            assert all(each.reason for each in calls)


def pooled_in_worker(batch):
    x, results = torch.stack(batch), []
    return runs_our_kernels(lambda: results.append(F.max_pool2d(x, 2))), results[0]


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_forked_data_loader_workers_inherit_it():
    data = torch.randn(4, 8, 384, 384)  # large enough for results on huge pages
    loader = torch.utils.data.DataLoader(
        data, 2, collate_fn=pooled_in_worker, num_workers=2, multiprocessing_context="fork"
    )
    with torch_ops.accelerate():
        F.max_pool2d(data, 2)  # so that threads have run before the fork
        taken, batches = zip(*loader, strict=True)
    assert taken == (True, True)
    assert_same(torch.cat(batches), F.max_pool2d(data, 2))


@pytest.mark.filterwarnings("ignore:Setting forward, backward hooks")
def test_captums_deep_lift_keeps_its_rule_for_max_pools():
    deep_lift = pytest.importorskip("captum.attr").DeepLift
    layers = [torch.nn.Conv2d(3, 8, 3), torch.nn.MaxPool2d(2), torch.nn.Flatten()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(8 * 31 * 31, 2)).double()

    def attributions(model):
        return deep_lift(model).attribute(X.clone().requires_grad_(), X.flip(0), target=1)

    assert_invisible(lambda: attributions(model))
    # Without the rule they differ, so the comparison above can fail.
    unknown = copy.deepcopy(model)
    unknown[1].__class__ = type("Unknown", (torch.nn.MaxPool2d,), {})
    assert not attributions(unknown).allclose(attributions(model))


class KnowsOnlyAten(torch.Tensor):
    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, inner.stride())
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, func, types, args, kwargs):
        assert func.namespace == "aten"
        return cls(func(*tree_map_only(cls, lambda x: x.inner, args), **kwargs))


@pytest.mark.parametrize(
    ("rank", "function"),
    [
        (1, lambda x: F.max_pool1d(x, 3, 2, 1, 2, True)),
        *((rank, partial(getattr(F, f"max_pool{rank}d"), kernel_size=2)) for rank in (2, 3)),
        (2, lambda x: F.avg_pool2d(x, 3, 2, 1, True, False)),
        (3, lambda x: F.avg_pool3d(x, 2, divisor_override=3)),
        *(
            (rank, partial(getattr(F, f"adaptive_{kind}_pool{rank}d"), output_size=3))
            for kind in ("avg", "max")
            for rank in (2, 3)
        ),
        (2, lambda x: x.index_select(-2, torch.tensor([4, 0, 4]))),
    ],
)
def test_a_gradient_may_be_a_subclass_that_knows_only_stocks_operators(rank, function):
    x = torch.randn(2, 3, *[8] * rank, requires_grad=True)
    expected = function(x)
    with trial("forced"):
        actual = function(x)
    assert has_our_derivative(actual)
    grad = torch.randn_like(expected)
    (gradient,) = torch.autograd.grad(actual, x, KnowsOnlyAten(grad), retain_graph=True)
    assert type(gradient) is KnowsOnlyAten
    assert_close(gradient.inner, torch.autograd.grad(expected, x, grad, retain_graph=True)[0])

    def second(result, wrap):
        (first,) = torch.autograd.grad(result, x, grad.requires_grad_(), create_graph=True)
        return torch.autograd.grad(first, grad, wrap(x.detach()))[0]

    assert_close(second(actual, KnowsOnlyAten).inner, second(expected, torch.clone))
