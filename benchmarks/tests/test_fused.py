"""The suite of fused networks, at a small scale."""

import pytest
import torch

from benchmarks import fused

pytestmark = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="PyG needs TorchScript")


def test_a_row_counts_its_fusions_and_weighs_both_sides(monkeypatch):
    monkeypatch.setattr(fused, "peak_bytes", lambda side, *_: (800e6, 200e6)[side])
    (row,) = fused.measure_all("wide_gat fuse training", rounds=0.01, scale=0.02)
    assert row.fusions == 2  # at this size, neither softmax is
    assert fused.table([row]).endswith("800 -> 200 |")
    assert fused.summary([row])[-1].endswith("geometric mean 0.25 of 1, worst 0.25 (wide_gat)")


def test_a_wrong_result_is_not_timed(monkeypatch):
    def spoil(model):
        model.convs[-1].bias.data += 1

    monkeypatch.setattr(fused.torch_ops.pyg, "fuse", spoil)
    with pytest.raises(AssertionError, match="not close"):
        fused.measure("gcn", "fuse", "inference", rounds=0.01, scale=0.01)
