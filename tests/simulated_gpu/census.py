"""A pytest plugin that counts the launches on the simulated GPU, in all of a run's processes."""

from collections import Counter

import pytest

from tools.simulated_gpu import controls

launches = Counter()


def pytest_addoption(parser):
    parser.addoption(
        "--every-kernel",
        action="store_true",
        help="fail if a compiled kernel is never launched, unless -k selects tests",
    )


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    launches.update(getattr(node, "workeroutput", {}).get("launches", {}))


def pytest_sessionfinish(session):
    config = session.config
    launches.update(controls.launches())
    if hasattr(config, "workeroutput"):
        config.workeroutput["launches"] = dict(launches)
        return
    missed = [name for name, count in launches.items() if count == 0]
    print(f"\n{launches.total()} launches of {len(launches) - len(missed)}/{len(launches)} kernels")
    is_whole = not config.option.keyword and session.exitstatus == pytest.ExitCode.OK
    if missed and is_whole and config.option.every_kernel:
        for name in controls.demangled(missed):
            print("never launched:", name)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
