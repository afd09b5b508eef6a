"""Runs clang-tidy on each C++ source of the library in a build tree, in parallel."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "csrc"
GCC_ONLY = r" (--param=|-fno-ipa-|-fno-gcse)\S*"


def main(tree: Path) -> None:
    entries = json.loads((tree / "compile_commands.json").read_text())
    # A source that is compiled several times is checked once, as the last build has it.
    chosen = {
        entry["file"]: entry
        for entry in entries
        if entry["file"].endswith((".cpp", ".cxx"))
        and (SOURCES in Path(entry["file"]).parents or "/Unity/" in entry["file"])
    }
    for entry in chosen.values():
        entry["command"] = re.sub(GCC_ONLY, "", entry["command"])
    database = tree / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list(chosen.values())))
    command = [
        Path(sys.executable).with_name("clang-tidy"),
        "--quiet",
        "-p",
        database,
        f"--config-file={SOURCES.parent / '.clang-tidy'}",
    ]

    def is_clean(source: str) -> bool:
        result = subprocess.run([*command, source], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout + result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = sum(pool.map(is_clean, chosen))
    print(f"clang-tidy: {clean} of {len(chosen)} sources are clean")
    sys.exit(not chosen or clean != len(chosen))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
