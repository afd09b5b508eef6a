"""What torch_scatter 2.1.2 itself answers on a CPU. It is by Matthias Fey, under the MIT licence.

`make test-torch-scatter` builds it, and compares many more calls with it than are recorded. With
`ARGS=--record`, it also writes the data again.
"""

import importlib
import inspect
import json
import sys
from random import Random

import torch

import torch_ops
from tests.support.processes import ROOT
from tests.torch_scatter_api.calls import FUNCTIONS, Call, random_call, weights_for
from tests.torch_scatter_api.differences import DIFFERENCES
from torch_ops.torch_scatter import utils

DATA = ROOT / "tests/data/torch_scatter-2.1.2.jsonl"


def _encoded(value):
    if isinstance(value, Call):
        return vars(value)
    name = str(value.dtype).removeprefix("torch.")
    return {"tensor": [name, list(value.shape), value.flatten().tolist()]}


def _decoded(fields):
    if "tensor" not in fields:
        return Call(**fields) if "src" in fields else fields
    name, shape, values = fields["tensor"]
    return torch.tensor(values, dtype=getattr(torch, name)).view(shape)


def recorded():
    """The first line has the signatures and the faults, and each other line has a call."""
    head, *calls = (
        json.loads(line, object_hook=_decoded) for line in DATA.read_text().splitlines()
    )
    return head, calls


def signature(function):
    return [[p.name, repr(p.default)] for p in inspect.signature(function).parameters.values()]


def answer(package, call, device="cpu", has_gradient=True):
    src = call.src.to(device, copy=True).requires_grad_(
        has_gradient and call.src.is_floating_point()
    )
    out = None if call.out is None else call.out.to(device, copy=True)
    results = call.run(package, src, call.index.to(device), out)
    found = {"values": results[0], "out": out, "args": results[1] if len(results) > 1 else None}
    if results[0].requires_grad:
        (found["gradient"],) = torch.autograd.grad(results[0], src, weights_for(results[0]))
    return {name: part.detach().cpu() for name, part in found.items() if part is not None}


def _trusted_answer(package, call):
    """Without the parts that meet one of the package's faults. differences.py has each of those."""
    function, index, has_out = call.function, call.index, call.out is not None
    along = utils.with_axes_of(call.src, index, call.dim).size(call.dim)
    is_counted = function.startswith("scatter") and call.reduce in ("mean", "std")
    if is_counted and (along != call.src.size(call.dim) or 1 < index.dim() <= call.dim):
        return {}
    if call.src.numel() == 0 or index.numel() == 0:
        is_sized = has_out or "dim_size" in call.options or "csr" in function
        is_fine = (is_sized or index.numel() == 0) and call.reduce not in ("mul", "logsumexp")
        is_fine = is_fine and "gather" not in function and not (has_out and "csr" in function)
        return answer(package, call, has_gradient=False) if is_fine else {}
    is_shared = list(index.shape[:-1]) != list(call.src.shape[: index.dim() - 1])
    if function == "gather_coo" and is_shared:
        return {}
    if has_out and "coo" in function and "gather" not in function and index[..., 0].any():
        return {}
    if has_out and function == "scatter_logsumexp":
        is_reached = package.scatter_sum(
            torch.ones_like(call.src), index, call.dim, None, call.out.size(call.dim)
        )
        return answer(package, call, has_gradient=False) if is_reached.all() else {}

    has_gradient = not (is_shared and "coo" in function)
    if "csr" in function:
        rows = call.src if "segment" in function else call.out
        length = index.flatten()[-1] if rows is None else rows.size(call.dim)
        if length == 0 or index[..., 0].any() or (index[..., -1] != length).any():
            if rows is None:
                return {}
            has_gradient = False
    loses_args = has_out and "coo" in function and call.reduce in ("min", "max")
    found = answer(package, call, has_gradient=has_gradient and not loses_args)
    if loses_args:
        found.pop("args", None)
    if "gradient" in found and function == "scatter_std" and found["gradient"].isnan().any():
        del found["gradient"]
    return found


def answers(package, calls_of_each, seed=0):
    random = Random(seed)
    for function in FUNCTIONS:
        for _ in range(calls_of_each):
            while not (found := _trusted_answer(package, call := random_call(random, function))):
                pass
            yield {"call": call, "answer": found}


def assert_answers_alike(call, expected, device="cpu"):
    """The package rounds 16-bit floats at every step, and we do only once."""
    actual = answer(torch_ops.torch_scatter, call, device)
    for name, part in expected.items():
        slack = 0
        if part.is_floating_point() and call.reduce not in ("sum", "min", "max") and part.numel():
            rounding = max(8 * torch.finfo(part.dtype).eps, 1e-10)  # which covers the default eps
            slack = rounding * max(part.abs().max().item(), 4)
        torch.testing.assert_close(
            actual[name],
            part,
            rtol=0,
            atol=slack,
            msg=lambda text, name=name: f"{name} of {call}: {text}",
        )


def main():
    package = importlib.import_module("torch_scatter")
    assert package is not torch_ops.torch_scatter
    if "--record" in sys.argv:
        head = {
            "source": " ".join(__doc__.splitlines()[:1]),
            "signatures": {name: signature(getattr(package, name)) for name in FUNCTIONS},
            "names": package.__all__,
            "faults": {name: repr(case.run(package)) for name, case in DIFFERENCES.items()},
        }
        lines = (
            json.dumps(line, default=_encoded, separators=",:")
            for line in [head, *answers(package, 30)]
        )
        DATA.write_text("\n".join(lines) + "\n")
    count = 0
    for line in answers(package, 800, seed=1):
        assert_answers_alike(line["call"], line["answer"])
        count += 1
    print(f"{count} random calls agree with torch_scatter {package.__version__}.")


if __name__ == "__main__":
    main()
