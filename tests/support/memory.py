"""Measuring a process's memory. It must be a new one, whose heap has no freed room to hide in."""

import ctypes
from pathlib import Path

import torch

import torch_ops

MB = 1 << 20


def status(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def keep_no_spare_heap():
    mmap_threshold = -3
    assert ctypes.CDLL(None).mallopt(mmap_threshold, 128 << 10)


def peak_during(call, device="cpu"):
    """Beyond the call's result."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        result = call()
        return torch.cuda.max_memory_allocated() - before - result.nbytes
    torch_ops.empty_cache()
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmHWM")
    result = call()
    return status("VmHWM") - before - result.nbytes
