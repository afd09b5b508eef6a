"""A PyTorch that lacks one of the private parts that we use costs only the feature that uses it."""

import re

import pytest
import torch

import torch_ops
from tests.support.processes import ROOT, run_script
from torch_ops import _internals


@pytest.mark.parametrize("name", _internals.PLACES)
def test_this_pytorch_has(name):
    assert getattr(_internals, name) is not None


def test_the_table_has_just_what_is_used():
    sources = [path.read_text() for path in (ROOT / "torch_ops").rglob("*.py")]
    used = {name for text in sources for name in re.findall(r"\b_internals\.(\w+)", text)}
    assert used - {"MissingInternalError"} == set(_internals.PLACES)


# PyTorch needs these itself, so they are hidden only from us.
WITHOUT_ANY = """
import pkgutil

def resolve_name(name, resolve=pkgutil.resolve_name):
    return resolve(name + "_gone" if name.startswith("torch.") else name)

pkgutil.resolve_name = resolve_name
import torch, torch_ops

x = torch.tensor([[1.0, 4, 3, 2]], requires_grad=True)
values, indices = torch_ops.max_pool1d(x, 2, return_indices=True)
total = values + torch_ops.nn.MinPool1d(2)(x) + torch_ops.avg_pool1d(x, 2)
total = total + torch_ops.gather(x, torch.tensor([0, 0]), 1)
print(total.tolist(), indices.tolist(), torch.autograd.grad(total.sum(), x)[0].tolist())
try:
    torch_ops.accelerate()
except ImportError as error:
    print(error)
"""


def test_the_operators_need_none():
    results, error = run_script(WITHOUT_ANY).splitlines()
    assert results == "[[8.5, 8.5]] [[1, 2]] [[3.5, 1.5, 1.5, 1.5]]"
    assert re.fullmatch(r"torch_ops: accelerate\(\).* needs \S+, which this PyTorch lacks", error)


X = torch.arange(16.0).view(1, 1, 4, 4)


def accelerate():
    torch_ops.accelerate().remove()


def accelerate_a_generator():
    def generator():
        yield

    acceleration = torch_ops.accelerate()
    try:
        list(acceleration(generator)())
    finally:
        acceleration.remove()


def convert():
    assert torch_ops.convert(torch.nn.MaxPool2d(4))(X).item() == 15


def decompose():
    torch_ops.decompositions()[torch.ops.torch_ops.max_pool.default](X, [4, 4])


FEATURES = [accelerate, accelerate_a_generator, convert, decompose]


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("context_decorator", [accelerate_a_generator]),
        ("DisableTorchDispatch", [accelerate, accelerate_a_generator]),
        ("FakeTensor", [convert]),
        ("shapes_config", [decompose]),
        ("onnx_dtypes", []),
    ],
)
@pytest.mark.parametrize("place", ["torch._C:gone", "torch._gone:name"])
def test_only_its_feature_fails(monkeypatch, name, broken, place):
    feature = _internals.PLACES[name][1]
    monkeypatch.delitem(vars(_internals), name, raising=False)
    monkeypatch.setitem(_internals.PLACES, name, (place, feature))
    for use in FEATURES:
        if use in broken:
            with pytest.raises(ImportError, match=re.escape(f"{feature} needs {place}")):
                use()
        else:
            use()
