"""The suite of random calls under accelerate(). Nothing here depends on a time."""

from benchmarks import routing
from benchmarks.cases import Case
from benchmarks.idiom_cases import Idiom


def test_the_calls_are_seeded_and_of_both_kinds():
    calls = routing.drawn_calls()
    assert len(calls) == 5000
    assert {type(call) for call in calls} == {Case, Idiom}
    assert calls == routing.drawn_calls() != routing.drawn_calls(seed=1)


def test_only_long_calls_are_held_to_the_floor():
    times = [("brief", 5e-5, 0.1, True), ("lost", 2e-4, 0.5, False), ("won", 1e-3, 8, True)]
    assert routing.summary([routing.Measurement(*row) for row in times])[1:] == [
        "2 of 3 calls take stock over 100 µs",
        "1 of those run our kernels",
        "speed / stock: geometric mean 2.0 of 2, worst 0.50 (lost)",
        "1 are below 0.9",
    ]
