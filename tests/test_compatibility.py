"""What a release promises: its interface stays, and what it saved still opens.

The files in tests/data/release-* are never rewritten. Run this file to add a release's.
"""

import inspect
import io
import json
import sys
import zipfile

import pytest
import torch
from helpers import ROOT, ops
from samples import SAMPLES

import torch_ops

RELEASES = sorted((ROOT / "tests/data").glob("release-*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


class EveryOperator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = every_module()

    def forward(self, x, indices):
        values, found = torch_ops.max_pool2d(x, 3, 2, "same", return_indices=True)
        results = [
            values,
            found,
            torch_ops.max_pool_grad(values, found, x),
            torch_ops.max_pool_grad_grad(x, found),
            torch_ops.gather(x, indices, 2, 1, out_of_range="zero", wrap_negative=True),
            torch_ops.gather_nd(x, indices.abs()),
            torch_ops.quantized_avg_pool(x.to(torch.int8), 0.5, 1, 0.25, -2, (2, 2)),
        ]
        for layer in self.layers:
            results.append(layer(x))
        return results


def every_module():
    nn = torch_ops.nn
    flat = torch.nn.Flatten(2)
    return torch.nn.ModuleList(
        [
            torch.nn.Sequential(flat, nn.MaxPool1d(3, 2, "same_lower"), nn.AvgPool1d(2, 1, 1)),
            nn.MaxPool2d(2, 1, ((1, 0), (0, 1)), 2),
            nn.MaxPool3d(3, ceil_mode=True),
            nn.AvgPool2d(2, 1, "same"),
            nn.AvgPool3d(2, divisor_override=4),
            nn.DepthwiseMaxPool(2),
            nn.DepthToSpace(2),
            nn.SpaceToDepth((2, 1), "CRD"),
            nn.PixelShuffle(2),
            nn.PixelUnshuffle(2),
        ]
    )


def parameters(function):
    return [
        [p.name, p.kind.name, repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def interface():
    """Private operators are in it because they appear in saved graphs."""
    names = sorted(
        name.removeprefix("torch_ops::")
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("torch_ops::")
    )
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (torch_ops, torch_ops.nn, torch_ops.tf)
        for name in module.__all__
    }
    return {
        "schemas": {name: str(getattr(ops, name).default._schema) for name in names},
        "signatures": {
            name: parameters(value) for name, value in public.items() if callable(value)
        },
    }


def test_there_is_a_release_to_check():
    assert RELEASES


@each_release
def test_the_interface_has_only_grown(release):
    promised, present = json.loads((release / "interface.json").read_text()), interface()
    for name, schema in promised["schemas"].items():
        assert getattr(ops, name).default._schema.is_backward_compatible_with(
            torch._C.parse_schema(schema)
        ), schema
        assert present["schemas"][name].startswith(schema[: schema.index(") ->")])  # defaults too
    for name, listed in promised["signatures"].items():
        kept, added = (
            present["signatures"][name][: len(listed)],
            present["signatures"][name][len(listed) :],
        )
        assert kept == listed, name
        assert all(default != repr(inspect.Parameter.empty) for _, _, default in added), name


@each_release
def test_saved_models_still_give_their_results(release):
    inputs, expected = torch.load(release / "results.pt")
    scripted = torch.jit.load(release / "scripted.pt")
    used = str(scripted.inlined_graph)
    assert all(f"torch_ops::{sample.op}(" in used for sample in SAMPLES) or release != RELEASES[-1]
    torch.testing.assert_close(scripted(*inputs), expected, rtol=0, atol=0)
    modules = torch.load(release / "pickled.pt", weights_only=False)
    torch.testing.assert_close(
        [module(inputs[0]) for module in modules], expected[-len(modules) :], rtol=0, atol=0
    )


def snapshot(folder):
    folder.mkdir()
    torch.manual_seed(0)
    inputs = (torch.randint(-50, 50, (2, 8, 4, 6)).float(), torch.tensor([[1, -7], [0, 3]]))
    model = EveryOperator()
    (folder / "interface.json").write_text(json.dumps(interface(), indent=1) + "\n")
    torch.save((inputs, model(*inputs)), folder / "results.pt")
    torch.save(model.layers, folder / "pickled.pt")
    # Debugging records would name the folders that the sources were in.
    with (
        zipfile.ZipFile(io.BytesIO(torch.jit.script(model).save_to_buffer())) as whole,
        zipfile.ZipFile(folder / "scripted.pt", "w") as stripped,
    ):
        for member in whole.infolist():
            if not member.filename.endswith(".debug_pkl"):
                stripped.writestr(member, whole.read(member))


if __name__ == "__main__":
    snapshot(ROOT / f"tests/data/release-{sys.argv[1]}")
