"""Saves what a release promises, in tests/data/release-<version>. Run it once, as a module."""

import inspect
import io
import json
import pickle
import zipfile

import torch
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

import torch_ops
from tests.support.processes import ROOT
from torch_ops._records import RECORDS


class EveryOperator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = every_module()
        self.register_buffer("offsets", torch.tensor([0, 0, 2]))

    def forward(self, x, indices):
        values, found = torch_ops.max_pool2d(x, 3, 2, "same", return_indices=True)
        rows, picks = x[:, :, 0], indices.abs() % 3
        results = [
            values,
            found,
            torch_ops.max_pool_grad(values, found, x),
            torch_ops.max_pool_grad_grad(x, found),
            torch_ops.gather(x, indices, 2, 1, out_of_range="zero", wrap_negative=True),
            torch_ops.gather_nd(x, indices.abs()),
            torch_ops.quantized_avg_pool(x.to(torch.int8), 0.5, 1, 0.25, -2, (2, 2)),
            torch_ops.adaptive_max_pool2d(x, (3, 4), return_indices=True)[1],
            torch_ops.max_unpool2d(values, found, 2),
            torch_ops.gather_elements(rows[:, 0], picks, 1),
            torch_ops.gather_reduce(rows, picks, 1, 1, reduce="mean"),
            torch_ops.gather_reduce(rows, picks, 1, 1, reduce="max"),
            torch_ops.gather_reduce(rows.detach(), picks[0], 1, reduce="min", offsets=self.offsets),
            torch_ops.scatter(rows[:, :2], picks, 3, 1, 1, reduce="max"),
            torch_ops.scatter(rows[:, :2].detach(), picks, 3, 1, 1, reduce="min"),
            torch_ops.scatter_nd(rows[:, 0], picks, [3, 3], reduce="last"),
            torch_ops.scatter_elements(rows[:, 0, :2], picks, 3, 1),
        ]
        for layer in self.layers:
            results.append(layer(x))
        return results


class TensorFlowCalls(torch.nn.Module):
    def forward(self, x, indices):
        tf, rows, picks = torch_ops.tf, x[:, 0], indices.abs() % 2
        return [
            tf.max_pool(x, 3, 2, "SAME"),
            tf.avg_pool2d(x, 2, 1, "VALID"),
            tf.max_pool_with_argmax(x, 2, 2, "SAME")[1],
            tf.gather(x, [1, 0], axis=2),
            tf.gather_nd(x, indices.abs()),
            tf.space_to_depth(x, 2),
            tf.pool(x, (2, 2), "MAX", padding="SAME", dilations=(2, 1)),
            tf.scatter_nd(picks, rows, (2, 2, 4, 6)),
            tf.tensor_scatter_nd_add(x, picks, rows),
            tf.tensor_scatter_nd_max(x, picks, rows),
            tf.tensor_scatter_nd_update(x, picks, rows),
            tf.unsorted_segment_mean(x, picks[0], 3),
            tf.unsorted_segment_min(x, picks[0], 3),
        ]


class EveryCall(torch.nn.Module):
    """With sizes that torch.fx knows only as proxies, so that our helpers appear in its graph."""

    def __init__(self):
        super().__init__()
        self.operators, self.tensorflow = EveryOperator(), TensorFlowCalls()

    def forward(self, x, indices):
        two = x.shape[0]
        return [
            *self.operators(x, indices),
            *self.tensorflow(x, indices),
            torch_ops.avg_pool2d(x, x.shape[2:], divisor_override=two),
            torch_ops.depthwise_max_pool(x, two),
            torch_ops.space_to_depth(x, two),
            torch_ops.adaptive_avg_pool2d(x, two),
        ]


def two_derivatives(model, x, indices):
    """Their graph holds every private operator that a dense gradient uses."""
    x = x.detach().requires_grad_()
    loss = sum(y.square().sum() for y in model(x, indices) if y.requires_grad)
    (first,) = torch.autograd.grad(loss, x, create_graph=True)
    return first.detach(), *torch.autograd.grad(first.square().sum(), x)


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
            # Sums of integers, and divisions by powers of two, are the same on every processor.
            nn.AvgPool2d(2, 1, dilation=2),
            torch.nn.Sequential(flat, nn.AdaptiveMaxPool1d(16), nn.AdaptiveAvgPool1d(4)),
            nn.AdaptiveAvgPool2d((3, 4)),
            nn.AdaptiveAvgPool3d((2, None, 3)),
            nn.AdaptiveMaxPool2d(3),
            nn.AdaptiveMaxPool3d(3),
            torch.nn.Sequential(flat, nn.LPPool1d(1, 3, padding="same")),
            nn.LPPool2d(1, 2, dilation=2),
            nn.LPPool3d(1, 2),
        ]
    )


def every_convertible_module():
    nn = torch.nn
    flat = nn.Sequential(nn.Flatten(2), nn.MaxPool1d(3, 2, 1), nn.AvgPool1d(2))
    pools = [nn.MaxPool2d(3, 2, 1), nn.MaxPool3d(2), nn.AvgPool2d(2), nn.AvgPool3d(2)]
    return nn.ModuleList([flat, *pools, nn.PixelShuffle(2), nn.PixelUnshuffle(2)])


def every_unpool():
    """Each with its arguments and its result."""
    for rank in (1, 2, 3):
        pool = getattr(torch_ops.nn, f"MaxPool{rank}d")(2, return_indices=True)
        unpool = getattr(torch_ops.nn, f"MaxUnpool{rank}d")(2)
        pooled = pool(torch.rand(1, 2, *[4] * rank))
        yield unpool, pooled, unpool(*pooled)


def parameters(function):
    return [
        [p.name, p.kind.name, repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def callables():
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (torch_ops, torch_ops.nn, torch_ops.tf)
        for name in module.__all__
        if callable(getattr(module, name))
    }


def interface():
    """Private operators are in it because they appear in saved graphs."""
    return {
        "schemas": {name: str(RECORDS[name].operator._schema) for name in sorted(RECORDS)},
        "signatures": {name: parameters(value) for name, value in callables().items()},
    }


def save_scripted(model, path):
    # Debugging records would name the folders that the sources were in.
    with (
        zipfile.ZipFile(io.BytesIO(torch.jit.script(model).save_to_buffer())) as whole,
        zipfile.ZipFile(path, "w") as stripped,
    ):
        for member in whole.infolist():
            if not member.filename.endswith(".debug_pkl"):
                stripped.writestr(member, whole.read(member))


def save_exported(model, inputs, path, **options):
    program = torch.export.export(model, inputs, **options)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # and so would these
    torch.export.save(program, path)


def snapshot(folder):
    folder.mkdir()
    torch.manual_seed(0)
    inputs = (torch.randint(-50, 50, (2, 8, 4, 6)).float(), torch.tensor([[1, -7], [0, 3]]))
    model = EveryOperator()
    (folder / "interface.json").write_text(json.dumps(interface(), indent=1) + "\n")
    torch.save((inputs, model(*inputs)), folder / "results.pt")
    torch.save(model.layers, folder / "pickled.pt")
    torch.save(torch_ops.convert(every_convertible_module()), folder / "converted.pt")
    torch.save([*every_unpool()], folder / "unpools.pt")
    (folder / "callables.pkl").write_bytes(pickle.dumps(callables()))
    save_scripted(model, folder / "scripted.pt")
    save_exported(model, inputs, folder / "exported.pt2", dynamic_shapes=[{0: Dim.DYNAMIC}] * 2)

    doubles = (inputs[0].double(), inputs[1])
    backward = make_fx(lambda x, indices: two_derivatives(model, x, indices))(*doubles)
    save_exported(backward, doubles, folder / "exported_backward.pt2")
    torch.save(torch.fx.symbolic_trace(EveryCall()), folder / "fx.pt")
    results = {"exported_backward": two_derivatives(model, *doubles), "fx": EveryCall()(*inputs)}
    torch.save(results, folder / "graph_results.pt")


if __name__ == "__main__":
    snapshot(ROOT / f"tests/data/release-{torch_ops.__version__}")
