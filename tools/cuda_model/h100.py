"""From a launch's counts to its estimated time on an H100. docs/cuda-checks.md has the method."""

import math
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERTZ = 1.9e9
MULTIPROCESSORS = 132
SCHEDULERS = 4  # to a multiprocessor
ISSUE_RATE = 0.85  # of an instruction a cycle, for each scheduler
DRAM_BYTES_A_SECOND = 3e12
WARP_START_CYCLES = 300
LAUNCH_SECONDS = 1.5e-6
SASS_TO_PTX = (0.55, 1.3)  # the least and most that is believed


@dataclass(frozen=True)
class MachineCode:
    registers: int
    instructions: int


def machine_code(binary: Path, kernels: set[str]) -> dict[str, MachineCode]:
    command = ["cuobjdump", "--dump-sass", "--dump-resource-usage", "--function", ",".join(kernels)]
    dump = subprocess.run([*command, binary], capture_output=True, text=True, check=True).stdout
    registers = dict(re.findall(r"Function (\S+):\s+REG:(\d+)", dump))
    found = {}
    for listing in dump.split("Function : ")[1:]:
        name = listing[: listing.index("\n")].strip()
        # Slow paths and padding come after the last EXIT.
        *_, last = re.findall(r"/\*([0-9a-f]{4,})\*/[^;]*EXIT", listing)
        found[name] = MachineCode(int(registers[name]), int(last, 16) // 16 + 1)
    return found


@dataclass(frozen=True)
class Launch:
    """The interpreter's counts, which tools/ptx/ptx.h describes. A memset has no kernel."""

    kernel: str
    block_threads: int
    shared_bytes: int
    program_cost: int
    longest_warp: float
    warps: float
    instructions: float
    global_bytes: float
    sectors: float
    lines: float
    dram_bytes: float
    bank_passes: float
    conflicts: float
    cycles: float
    code: MachineCode | None = None

    def resident_warps(self, code: MachineCode) -> int:
        block_warps = math.ceil(self.block_threads / 32)
        by_registers = 65536 // (math.ceil(code.registers / 8) * 256) // block_warps
        by_shared_memory = (228 << 10) // (self.shared_bytes + 1024)
        return min(by_registers, by_shared_memory, 64 // block_warps, 32) * block_warps

    def waves(self) -> float:
        """The cycles for all warps to pass through the GPU, if none slowed another."""
        if self.code is None:
            return 0
        resident = MULTIPROCESSORS * self.resident_warps(self.code)
        return (self.cycles + WARP_START_CYCLES * self.warps) / resident

    def bounds(self) -> dict[str, float]:
        """The seconds that it would take if only one resource were scarce."""
        if self.code is None:
            return {"DRAM": self.dram_bytes / DRAM_BYTES_A_SECOND}
        least, most = SASS_TO_PTX
        ratio = min(max(self.code.instructions / self.program_cost, least), most)
        busy = min(MULTIPROCESSORS, self.warps * 32 / self.block_threads)
        issuers = min(busy * SCHEDULERS, self.warps)
        return {
            "DRAM": self.dram_bytes / DRAM_BYTES_A_SECOND,
            "issue": self.instructions * ratio / (issuers * ISSUE_RATE * HERTZ),
            "L1": (self.lines + self.bank_passes) / (busy * HERTZ),
            "latency": max(self.longest_warp, self.waves()) / HERTZ,
        }

    def seconds(self) -> float:
        """A soft maximum, since resources that are nearly all used get in each other's way."""
        return sum(bound**4 for bound in self.bounds().values()) ** 0.25 + LAUNCH_SECONDS


def copy_seconds(traffic: int) -> float:
    return traffic / DRAM_BYTES_A_SECOND + LAUNCH_SECONDS
