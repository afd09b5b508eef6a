"""Saves PyTorch's own test inputs for the functions that ours stand in for.

It is a program, because importing PyTorch's test suite changes global settings.
"""

import re
import sys
import types
import unittest
from collections import defaultdict

import torch

POOL = r"(adaptive_)?(max|avg)_(un)?pool\dd"
UPDATE = r"index_put|(index|scatter)_(add|reduce)"
INDEXING = rf"gather|index_select|__getitem__|{UPDATE}|_segment_reduce|embedding(_bag)?"
FUNCTION = rf"(?:nn\.functional\.)?({POOL}|pixel_(un)?shuffle|{INDEXING})"


def as_call(sample):
    return sample.input, sample.args, sample.kwargs


def collect():
    """Each function's samples, and the inputs that stock refuses."""
    # The suite takes only a base class from this package, which PyTorch does not install.
    sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase)
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

    samples, errors = defaultdict(list), defaultdict(list)
    for info in op_db:
        if not (match := re.fullmatch(FUNCTION, info.name)):
            continue
        samples[match[1]] += map(as_call, info.sample_inputs("cpu", torch.float64))
        for error in info.error_inputs("cpu") if info.error_inputs_func else ():
            errors[match[1]].append(as_call(error.sample_input))
    for info in module_db:  # Lp pooling has no OpInfo
        if match := re.fullmatch(r"LPPool(\dd)", info.module_cls.__name__):
            for case in info.module_inputs_func(info, "cpu", torch.float64, False, False):
                window, (x,) = case.constructor_input, case.forward_input.args
                samples[f"lp_pool{match[1]}"].append((x, window.args, window.kwargs))
    return dict(samples), dict(errors)


if __name__ == "__main__":
    torch.save(collect(), sys.argv[1])
