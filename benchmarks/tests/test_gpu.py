"""The GPU benchmark's driver, which needs no GPU."""

from concurrent.futures import Future
from dataclasses import replace

import pytest

from benchmarks import gpu, gpu_cases, gpu_timing, pytorch
from benchmarks.cases import Case, workloads
from benchmarks.gpu_timing import PeerFailed, PeerTooSlow
from benchmarks.processes import outcomes


def test_the_layers_of_real_networks_are_timed_first():
    real = {case.name for case in workloads()}
    first = gpu_cases.cases(1)[:100]
    assert {case.name for case in first} <= real
    assert {case.timed for case in first[:20]} == {"forward", "train"}


def test_a_process_is_replaced_only_after_it_fails_or_dies():
    pid, dies = "__import__('os').getpid()", "__import__('os')._exit(1)"
    ends = [end for _, end in outcomes(eval, [pid, pid, "1 / 0", pid, dies, pid], workers=1)]
    assert [i for i, end in enumerate(ends) if end.exception()] == [2, 4]
    first, same, second, third = (end.result() for end in ends if not end.exception())
    assert first == same
    assert len({first, second, third}) == 3


AVERAGE = Case("a", "avg_pool", [2, 3, 6, 7], kernel_size=[3, 3], stride=[2, 2], padding="same")


@pytest.mark.parametrize(
    "case",
    [
        replace(AVERAGE, timed="train", layout="channels_last"),
        replace(AVERAGE, timed="train", dtype="bfloat16"),
        replace(AVERAGE, dtype="uint8"),
        replace(AVERAGE, dtype="uint8", op="max_pool"),
    ],
    ids=lambda case: f"{case.op}-{case.dtype}",
)
def test_one_wrong_element_of_a_result_or_a_gradient_is_noticed(case):
    inputs = case.inputs()
    results = [tensor.detach() for tensor in pytorch.run(case, pytorch.ours(case), inputs)()]
    gpu_timing.check(case, results, inputs)
    results[-1][1, 2, 2, 3] += 1 if case.dtype == "uint8" else results[-1].max() / 16
    with pytest.raises(AssertionError, match="Mismatched elements: 1 /"):
        gpu_timing.check(case, results, inputs)


def test_the_table_keeps_every_row_that_ended(monkeypatch, capsys):
    def ended(job, cases, workers):
        times = {"ours": 10, "copy": 8}
        stock = {"PyTorch": 30, "deterministic": float("nan")}
        errors = [ValueError("wrong"), PeerFailed("no stock", times), None, PeerTooSlow("slow", {})]
        for case, error in zip(cases, errors, strict=False):
            outcome = Future()
            outcome.set_exception(error) if error else outcome.set_result(times | stock)
            yield case, outcome
        raise KeyboardInterrupt

    monkeypatch.setattr(gpu, "outcomes", ended)
    rows = gpu.run(None, [replace(AVERAGE, name=name) for name in "abcde"], 1)
    assert not gpu.report(rows, 5)
    printed = capsys.readouterr().out
    for line in [
        "| b | float32 | 0 | 10 |  | 8 |  |  |  |",
        "| c | float32 | 0 | 10 |  | 8 | 30 | refused |  |",
        "| all | 0.80 (0.80) | 3.00 (3.00) |  |  |",
        "FAILED a float32, ValueError: wrong",
        "FAILED b float32, no stock",
        "NOTE d float32, slow",
        "4 of 5 cases ran, and 2 failed.",
    ]:
        assert line in printed.splitlines()
    assert gpu.report(rows[2:], 2)
    assert not gpu.report(rows[2:], 3)
