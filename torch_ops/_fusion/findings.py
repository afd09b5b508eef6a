"""What was fused, and why the rest was not, for explain()."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Finding(NamedTuple):
    place: str  # the layer
    subject: str
    operator: str = ""  # ours, if it was fused
    reason: str = ""  # if it was not


class _Watch(NamedTuple):
    findings: list[Finding]
    fuses: bool


_watch: ContextVar[_Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watched(fuses: bool = True) -> Iterator[list[Finding]]:
    """Collects this thread's findings. Unless it `fuses`, eager layers run as stock's."""
    token = _watch.set(watch := _Watch([], fuses))
    try:
        yield watch.findings
    finally:
        _watch.reset(token)


def may_fuse() -> bool:
    watch = _watch.get()
    return watch is None or watch.fuses


def report(findings: Iterable[Finding]) -> None:
    if watch := _watch.get():
        watch.findings.extend(findings)
