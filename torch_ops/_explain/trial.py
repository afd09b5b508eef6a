"""Routes this thread's stock calls in a way of its own, and logs them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeAlias

from torch_ops._library import call_unobserved

Routing: TypeAlias = Literal["stock", "usual", "forced"]


class Signature(NamedTuple):
    operator: str
    shape: str
    dtype: str
    layout: str


class Call(NamedTuple):
    signature: Signature
    reason: str  # empty if our kernel ran
    seconds: float


@contextmanager
def trial(routing: Routing, sees_others: bool = False) -> Iterator[list[Call]]:
    """Yields a list, which afterwards holds the calls.

    With `sees_others` it also holds the indexing and pooling that we do not cover, and every
    operator is about a microsecond slower.
    """
    calls: list[Call] = []
    call_unobserved("_begin_trial", routing, sees_others)
    try:
        yield calls
    finally:
        for (*signature, reason), seconds in zip(*call_unobserved("_end_trial"), strict=True):
            calls.append(Call(Signature(*signature), reason, seconds))
