"""Checks and times one case. Many processes compile side by side, and take turns on the GPU."""

import faulthandler
import fcntl
import signal
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

import torch
from torch import Tensor

from benchmarks import pytorch
from benchmarks.cases import Case

DEVICE = "cuda"
CALLS = 5
ROUNDS = 5
COMPILE_SECONDS = 70
TURN_SECONDS = 30
OURS, WAITING, COPY, STOCK, COMPILED = "ours", 'ours, "error"', "copy", "PyTorch", "torch.compile"

Call = Callable[[], object]
Times = dict[str, float]


class PeerFailed(Exception):
    """Its arguments are what went wrong, and the times that were taken nevertheless."""


class PeerTooSlow(PeerFailed):
    """This leaves a gap in the table, but is no fault."""


class OutOfTime(BaseException):
    """The compiler would catch an Exception."""


@contextmanager
def turn(lock: str) -> Iterator[Call]:
    """Gives a call that waits for the GPU. A file's lock is freed even if its holder dies."""

    @cache
    def take() -> None:
        fcntl.flock(file, fcntl.LOCK_EX)
        # A kernel that never ends would keep every other case waiting.
        faulthandler.dump_traceback_later(TURN_SECONDS, exit=True)

    with open(lock) as file:
        try:
            yield take
        finally:
            faulthandler.cancel_dump_traceback_later()


def out_of_time(*_: object) -> None:
    raise OutOfTime


def compiled(function: pytorch.Function, before_running: Call) -> pytorch.Function:
    """Inductor picks among its kernels by timing them in their first run, which needs quiet."""

    def inductor(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., object]:
        signal.signal(signal.SIGALRM, out_of_time)
        signal.alarm(COMPILE_SECONDS)
        try:
            with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
                kernels = torch._dynamo.lookup_backend("inductor")(graph, inputs)
        finally:
            signal.alarm(0)
        before_running()
        return kernels

    torch.compiler.reset()
    return torch.compile(function, backend=inductor, dynamic=False, fullgraph=True)


def check(case: Case, results: list[Tensor], inputs: list[Tensor]) -> None:
    """The result and any gradient, against stock's in float64."""
    data, *indices = inputs
    # Never channels-last, where PyTorch 2.11's padded average has a wrong gradient on a GPU.
    data = data.detach().to(torch.float64, memory_format=torch.contiguous_format)
    exact = pytorch.run(case, pytorch.reference(case), [data, *indices])()
    for actual, expected in zip(results, exact, strict=True):
        if actual.is_floating_point():
            tolerance = {"rtol": max(torch.finfo(actual.dtype).eps, 1e-5), "atol": 0}
        else:
            tolerance = {"rtol": 0, "atol": 0.501}  # the nearest code
        torch.testing.assert_close(actual.detach().double(), expected.detach(), **tolerance)


@cache
def side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def batch(call: Call, *, captures: bool) -> Call:
    """Several calls back to back. As a graph, they take no time on the host."""

    def calls() -> None:
        for _ in range(CALLS):
            call()

    call()
    if not captures:
        return calls
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        calls()
    finally:
        graph.capture_end()
    return graph.replay


def microseconds(call: Call, *, captures: bool = True) -> float:
    calls, times = batch(call, captures=captures), []
    for _ in range(ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(500_000)  # the host queues the rest meanwhile, so its delay is not timed
        start.record()
        calls()
        end.record()
        end.synchronize()
        times.append(1000 * start.elapsed_time(end) / CALLS)
    return statistics.median(times)


def race(case: Case, take_turn: Call, *, compiles: bool) -> Times:
    inputs = case.inputs(DEVICE)
    run = partial(pytorch.run, case, inputs=inputs)
    times: Times = {}
    peers, failure = {}, None
    if case.dtype != "uint8":  # stock has no 8-bit pooling on a GPU
        peers[STOCK] = run(pytorch.stock(case))
        if compiles:
            try:
                call = run(compiled(pytorch.stock(case), take_turn))
                call()
                peers[COMPILED] = call
            except OutOfTime:
                failure = PeerTooSlow(f"{COMPILED} took over {COMPILE_SECONDS} seconds", times)
            except Exception as error:
                failure = PeerFailed(f"{COMPILED}: {describe(error)}", times)

    take_turn()
    ours = {OURS: pytorch.ours(case)}
    if case.family == "gather":
        ours = {OURS: partial(ours[OURS], out_of_range="zero"), WAITING: ours[OURS]}
    if case.op == "max_unpool":
        unchecked = partial(torch.ops.torch_ops._unpool, output_size=case.output_size)
        ours = {OURS: unchecked, WAITING: ours[OURS]}
    for name, function in ours.items():
        call = run(function)
        check(case, call(), inputs)
        times[name] = microseconds(call, captures=name != WAITING)
    source = torch.rand(case.traffic() // 8, device=DEVICE)
    # A kernel, because a captured copy_() goes to a copy engine.
    copy = partial(torch.neg, source, out=torch.empty_like(source))
    for name, call in {COPY: copy, **peers}.items():
        try:
            times[name] = microseconds(call)
        except Exception as error:
            raise PeerFailed(f"{name}: {describe(error)}", times) from error
    if failure:
        raise failure
    return times


def measure(case: Case, lock: str, *, compiles: bool) -> Times:
    """In microseconds a call."""
    # The default stream cannot be captured.
    with torch.cuda.stream(side_stream()), turn(lock) as take_turn:
        times = race(case, take_turn, compiles=compiles)
    torch.cuda.empty_cache()
    return times


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:600]
