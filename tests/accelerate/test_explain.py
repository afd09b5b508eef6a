"""What explain() reports. Nothing here depends on how long anything takes."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_ops
from tests.accelerate.comparison import runs_our_kernels
from tests.support.helpers import channels_last
from torch_ops._explain.report import Report, Row

X = torch.randn(2, 8, 64, 64)


def summary(report):
    return [(row.operator, row.shape, row.layout, row.count, row.reason) for row in report.rows]


def test_a_row_for_each_distinct_call():
    def model(x, *, model):
        F.max_pool2d(x, model), F.max_pool2d(x, model), F.max_pool2d(channels_last(x), model)
        F.avg_pool2d(x.long(), (3, 2), 1), F.avg_pool2d(x[:1, :1, :2, :2], 2), x.mean()
        F.avg_pool2d(x, 3, 1, 1, count_include_pad=False, divisor_override=2)

    assert summary(torch_ops.explain(model, X, model=2)) == [
        ("max_pool2d(2)", "2x8x64x64", "contiguous", 2, ""),
        ("max_pool2d(2)", "2x8x64x64", "channels-last", 1, ""),
        ("avg_pool2d(3x2, stride=1)", "2x8x64x64", "contiguous", 1, "its dtype"),
        ("avg_pool2d(2)", "1x1x2x2", "strided", 1, "too small to gain"),
        (
            "avg_pool2d(3, stride=1, padding=1, real cells, divisor=2)",
            "2x8x64x64",
            "contiguous",
            1,
            "",
        ),
    ]


def test_indexing_and_pooling_that_we_do_not_cover_are_listed():
    index = torch.arange(4096) % 64

    def model(x):
        rows = x.view(-1, 64)[index]
        rows.index_fill(0, index, 1), rows.take(index), rows.scatter(0, index[:, None], rows)
        F.fractional_max_pool2d(x, 2, 8), F.max_pool2d(x, 2), F.embedding(index, rows)
        torch_ops.scatter_softmax(rows, index, 64), rows.softmax(0)

    report = torch_ops.explain(model, X)
    assert [(row.operator, row.shape, row.reason) for row in report.rows] == [
        ("index(4096 indices)", "1024x64", ""),
        ("index_fill", "4096x64", "we do not cover it"),
        ("take", "4096x64", "we do not cover it"),
        ("scatter", "4096x64", "we do not cover it"),
        ("fractional_max_pool2d", "2x8x64x64", "we do not cover it"),
        ("max_pool2d(2)", "2x8x64x64", ""),
        ("index_select(0, 4096 indices)", "4096x64", ""),
    ]
    assert 0 < report.uncovered_share < report.accelerated_share <= 1
    assert "3 of 7 calls run our kernels.\nCalls that we do not cover: 4, in " in str(report)


def test_a_training_step_lists_the_gradient_of_a_maximum():
    index = (torch.arange(1024) % 8)[:, None].expand(-1, 64)

    def step(x):
        x.new_zeros(8, 64).scatter_reduce(0, index, x.view(-1, 64), "amax").sum().backward()

    *_, last = torch_ops.explain(step, X.clone().requires_grad_()).rows
    assert (last.operator, last.reason) == ("scatter_reduce_backward(amax)", "")


def test_how_a_report_prints():
    rows = [
        Row("max_pool2d(2)", "2x8x32x32", "float32", "contiguous", 3, 0.03, 0.002, ""),
        Row("avg_pool2d(2)", "1x2x2", "int64", "strided", 1, 0.001, 0.001, "its dtype"),
    ]
    assert str(Report(rows, 0.1, 0.072, 2_500_000, 4096)).splitlines() == [
        "operator       shape      dtype    layout      count  stock ms  ours ms  stays with stock",
        "max_pool2d(2)  2x8x32x32  float32  contiguous      3    30.000    2.000",
        "avg_pool2d(2)  1x2x2      int64    strided         1     1.000    1.000  its dtype",
        "",
        "3 of 4 calls run our kernels.",
        "Share of the model's time in pooling: 31.0% -> 4.2%",
        "Model's time: 100.000 ms -> 72.000 ms, a speed-up of 1.39x",
        "Saved for backward: 2.5 MB -> 4,096 bytes",
    ]
    missed = Row("take", "9", "float32", "contiguous", 2, 0.02, 0.018, "we do not cover it")
    assert str(Report([rows[0], missed], 0.1, 0.072, 0, 0)).splitlines()[4:7] == [
        "3 of 5 calls run our kernels.",
        "Calls that we do not cover: 2, in 25.0% of the accelerated time",
        "Share of the model's time in pooling and indexing: 50.0% -> 27.8%",
    ]
    assert "no call" in str(torch_ops.explain(nn.ReLU(), X))
    assert str(Report(rows[1:], 0.1, 0.072, 0, 0)).endswith("time, either way: 100.000 ms")


@pytest.mark.parametrize("is_already_on", [False, True])
def test_saved_bytes_are_stocks_and_ours_whatever_the_process_does(is_already_on):
    model = nn.Sequential(nn.Conv2d(8, 8, 1), nn.MaxPool2d(2))
    with torch_ops.accelerate(devices=["cpu"] * is_already_on):
        report = torch_ops.explain(model, X)
        assert runs_our_kernels(lambda: model(X)) == is_already_on
    input_bytes, outputs = 4 * X.numel(), X.numel() // 4
    assert report.stock_saved_bytes == 2 * input_bytes + 8 * outputs
    assert report.accelerated_saved_bytes == input_bytes + outputs
    assert 0 < report.stock_share < 1


def test_the_callers_gradient_mode_holds():
    with torch.inference_mode():
        report = torch_ops.explain(nn.Sequential(nn.Conv2d(8, 8, 1), nn.MaxPool2d(2)), X)
    assert (report.stock_saved_bytes, report.rows[0].reason) == (0, "")


def test_a_model_that_uses_torch_func():
    report = torch_ops.explain(torch.func.grad(lambda x: F.max_pool2d(x, 2).sum()), X)
    assert report.rows[0].reason == ""
    assert str(report).endswith("unknown -> unknown")


@pytest.mark.parametrize("wrapped", [partial, lambda model: lambda x: model(x)])
def test_a_wrapped_models_weights_do_not_count_as_saved(wrapped):
    report = torch_ops.explain(wrapped(nn.Linear(64, 64)), X.clone().requires_grad_())
    assert report.stock_saved_bytes == 4 * X.numel()
