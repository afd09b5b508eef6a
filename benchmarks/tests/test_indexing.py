"""The suites of stock's indexing. Nothing here depends on a time."""

import pytest
import torch

from benchmarks import idioms, indexed_models
from benchmarks.idiom_cases import IDIOMS, Idiom, random_idioms
from benchmarks.indexed_networks import NETWORKS, network
from benchmarks.models import Step
from torch_ops._explain.trial import trial


@pytest.mark.parametrize("name", IDIOMS)
@pytest.mark.parametrize("width", [1, 8])
def test_an_idiom_reaches_our_kernels_and_has_gradients(name, width):
    call = Idiom(name, trains=True, rows=60, width=width, size=7).call()
    expected = call()
    with trial("forced") as calls:
        torch.testing.assert_close(call(), expected)
    assert len(expected) > 1
    assert calls[0].reason == ""


def test_random_idioms_are_of_every_kind():
    assert {idiom.name for idiom in random_idioms()} == set(IDIOMS)
    assert random_idioms(seed=1) != random_idioms()


def test_the_summary_of_idioms():
    rows = {Idiom("x[i]", False): (8, 1), Idiom("embedding", False): (1, 2)}
    assert "geometric mean 2.0 of 2, worst 0.50 (embedding" in idioms.summary(rows)[0]


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="PyG needs TorchScript to be imported")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_alike_and_all_its_indexing_is_covered(name):
    model, inputs = network(name, scale=1 / 16)
    step = Step(model, *inputs, trains=True)
    indexed_models.check(step)
    count, missed = indexed_models.long_calls(step, least_seconds=0)
    assert count > len(missed)
    assert not [call for call in missed if "do not cover" in call]


def test_the_summary_of_networks_names_what_was_missed():
    missed = ["take: we do not cover it"]
    row = indexed_models.Measurement("gcn", "training", (2, 1), 2, 4, missed, (5e6, 4e6))
    assert indexed_models.summary([row])[-2:] == [
        "3 of 4 long calls run our kernels (75%)",
        "missed 1 of take: we do not cover it",
    ]
    assert "3 of 4 |  5 -> 4 |" in indexed_models.table([row])
