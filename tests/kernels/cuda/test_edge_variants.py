"""Every variant of the CUDA kernels for edges."""

import pytest
import torch

from tests.edges.checks import check_bags, check_edges
from tests.kernels.cuda.variants import each_dtype
from tests.support.helpers import FLOATS, small_integers


@each_dtype([*FLOATS, torch.int64])
@pytest.mark.parametrize("width", [3, 8])
@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_messages_in_packs_and_singly(device, dtype, width, reduce):
    sources, targets = torch.randint(-1, 5, (2, 40), device=device)
    params = small_integers((5, 2, width), dtype, device, limit=2)
    weights = small_integers((40, 2), dtype, device, seed=1, limit=2)
    check_edges(params, sources, targets, 4, weights, reduce)
    check_bags(params, sources, torch.tensor([0, 1, 1, 30, 40], device=device), weights, reduce)


def test_dots_of_integers(device):
    rows, ends = (
        small_integers((5, 70), torch.int64, device),
        torch.randint(5, (2, 40), device=device),
    )
    actual = torch.ops.torch_ops.gather_dot(rows, ends[0], rows, ends[1])
    assert actual.tolist() == (rows[ends[0]] * rows[ends[1]]).sum(1).tolist()
