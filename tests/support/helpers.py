"""Making inputs and comparing results."""

import contextlib

import numpy as np
import pytest
import torch

import torch_ops

ops = torch.ops.torch_ops

HAS_GPU = torch.cuda.is_available() and bool(torch_ops.build_info()["cuda_architectures"])
HAS_TORCHSCRIPT = hasattr(torch.jit, "script")
needs_torchscript = pytest.mark.skipif(not HAS_TORCHSCRIPT, reason="PyTorch has no TorchScript")

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.bool]
ORDERED = FLOATS + INTEGERS + [torch.uint16, torch.uint32]
COMPLEX = [torch.complex64, torch.complex128]
MOVABLE = (
    FLOATS
    + INTEGERS
    + COMPLEX
    + [torch.uint16, torch.uint32, torch.uint64, torch.float8_e4m3fn, torch.float8_e5m2]
)


def channels_last(x):
    """With exactly the strides of that format, in 1-D too."""
    result = x.new_empty((x.shape[0], *x.shape[2:], x.shape[1])).movedim(-1, 1)
    return result.copy_(x)


def sliced(x):
    """Every other element of a larger tensor."""
    padded = x.new_zeros([2 * size + 1 for size in x.shape])
    return padded[(slice(1, None, 2),) * x.dim()].copy_(x)


def reversed_axes(x):
    return x.new_empty(x.shape[::-1]).permute(tuple(range(x.dim()))[::-1]).copy_(x)


def unaligned(x):
    """Contiguous, but one element past an aligned address."""
    return x.new_empty(x.numel() + 1)[1:].view(x.shape).copy_(x)


def contiguous(x):
    return x.clone(memory_format=torch.contiguous_format)


LAYOUTS = [contiguous, channels_last]
ANY_STRIDES = [contiguous, sliced, reversed_axes, unaligned]


def is_channels_last(x):
    return x.movedim(1, -1).is_contiguous()


def to_numpy(x):
    """Exactly, in a type that NumPy has."""
    x = x.detach().cpu()
    if x.is_complex():
        return x.resolve_conj().to(torch.complex128).numpy()
    return (x.double() if x.is_floating_point() else x).numpy()


def plain(value):
    """An operator's argument, as the reference takes it."""
    return to_numpy(value) if torch.is_tensor(value) else value


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def small_integers(shape, dtype, device="cpu", seed=0, limit=8):
    """Values that tie often, and whose sums are exact."""
    values = np.random.default_rng(seed).integers(-limit, limit + 1, (2, *shape))
    if dtype.is_complex:
        return torch.as_tensor(values[0] + 1j * values[1]).to(device, dtype)
    if dtype == torch.bool:
        values = values > limit // 2
    elif not dtype.is_signed:
        values = abs(values) * (255 // limit)
    return torch.as_tensor(values[0]).to(dtype).to(device)


def assert_same(actual, expected):
    """Equal in shape and in every value, with NaN equal to NaN and -0 unequal to 0."""
    actual = to_numpy(actual)
    expected = to_numpy(expected) if torch.is_tensor(expected) else np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual, expected)
    if actual.dtype.kind == "f":
        zeros = actual == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def assert_rounded(actual, exact, magnitude=None):
    """Within one rounding to the dtype, plus float32's or float64's error in summing terms whose
    absolute values add up to `magnitude`."""
    assert actual.shape == exact.shape
    info = torch.finfo(actual.dtype)
    allowed = abs(exact) * info.eps / 2 + info.smallest_normal * info.eps
    summing = min(info.eps, torch.finfo(torch.float32).eps)
    allowed = allowed + 8 * summing * (abs(exact) if magnitude is None else magnitude)
    error = abs(to_numpy(actual) - exact)
    assert (error <= allowed).all(), f"off by up to {error.max()}"


def assert_may_change_in_place(function, x):
    """Autograd would refuse this for a view that was made without gradients."""
    with torch.no_grad():
        result = function(x)
    shift = torch.zeros((), device=x.device, requires_grad=True)
    assert torch.autograd.grad(result.add_(shift).sum(), shift)[0] == result.numel()


@contextlib.contextmanager
def threads(count):
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


@contextlib.contextmanager
def deterministic_algorithms():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def operators_run_by(call):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        call()
    return {event.name for event in profile.events()}
