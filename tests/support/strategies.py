"""Forcing the kernels' strategies, and learning which ran."""

import contextlib

import pytest

import torch_ops
from tests.support.helpers import ops


def kernels_on(device):
    """Which build of the kernels serves the device: "cuda", or an instruction set."""
    return "cuda" if device == "cuda" else torch_ops.build_info()["cpu_capability"]


CPU = ("DEFAULT", "AVX2", "AVX512")
CUDA = ("cuda",)
EVERYWHERE = CPU + CUDA


def skip_unless_among(builds, device):
    if kernels_on(device) not in builds:
        pytest.skip(f"the {kernels_on(device)} kernels have no such strategy")


@contextlib.contextmanager
def probe(forced=None):
    """Yields a set, which afterwards holds the strategies that ran."""
    ran = set()
    ops._begin_probe(forced)
    try:
        yield ran
    finally:
        ran.update(ops._end_probe()[0])


@contextlib.contextmanager
def forcing(strategy):
    """Fails unless the strategy runs at least once within."""
    with probe(strategy) as ran:
        yield
    assert strategy in ran


def strategies_of(call, forced=None):
    with probe(forced) as ran:
        call()
    return ran


def assert_special_case_is_optional(name, check, forced=None):
    """`check` uses it, and passes both with it and without."""
    for left_out in (None, name):
        ops._begin_probe(forced, left_out)
        try:
            check()
        finally:
            _, used = ops._end_probe()
        assert (name in used) == (left_out is None)
