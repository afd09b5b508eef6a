"""Tests that go wrong on purpose, for path_checks.py and rehearsals.py to run."""

import ctypes

import pytest
import torch

from tests.support.helpers import ops
from tools.simulated_gpu import controls


def largest(device):
    return ops.max_pool(torch.tensor([[1.0, 2.0]], device=device), [2]).item()


def test_that_launches_nothing(device):
    assert torch.ones(3, device=device).sum() == 3


def test_that_fails(device):
    assert largest(device) == 1


def test_that_poisons_the_gpu(device):
    with controls.planted("a wrong device"):
        largest(f"{device}:1")


def test_that_hangs(device):
    """As a wait for a kernel does: in C, where no handler of Python's can run."""
    ctypes.CDLL(None).sleep(3600)


@pytest.mark.parametrize("number", range(6))
def test_that_passes(device, number):
    assert largest(device) == 2
