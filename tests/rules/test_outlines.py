"""Clearing alike layers together never changes a report."""

import copy
import random

import pytest

import qlint
from fixtures.net import Net
from qlint.ir.graph import Graph
from qlint.reader.model import tensors
from qlint.reader.model.decode import read_model
from tests.support.faults import FAULTS
from tests.support.mutations import POLICIES, TENSOR_CHANGES, freeze


@pytest.fixture
def reports(monkeypatch):
    """A model's JSON report with outlines, and without."""

    def both(model, **options):
        for least in (1, 1 << 30):
            monkeypatch.setattr(tensors, "OUTLINES_FROM", least)
            yield qlint.render(qlint.lint(model.bytes(), config=False, **options), "json")

    return both


def among_healthy_copies(fault):
    faulty, healthy = fault.twins()
    around = [copy.deepcopy(healthy.main) for _ in range(2)]
    faulty.subgraphs += around
    healthy.subgraphs += copy.deepcopy([*around, faulty.main])
    return faulty, healthy


@pytest.mark.parametrize("fault", FAULTS, ids=range(len(FAULTS)))
def test_a_fault_shows_before_and_after_its_healthy_like(fault, reports):
    for model in among_healthy_copies(fault):
        outlined, plain = reports(model)
        assert outlined == plain


@pytest.mark.parametrize("batch", range(4))
def test_random_changes_to_one_of_several_alike_tensors(batch, reports):
    for seed in range(batch * 50, (batch + 1) * 50):
        dice = random.Random(seed)
        model = dice.choice(among_healthy_copies(dice.choice(FAULTS)))
        for _ in range(dice.randint(1, 3)):
            freeze(tensor := dice.choice(dice.choice(model.subgraphs).tensors))
            dice.choice(TENSOR_CHANGES)(dice, tensor)
        outlined, plain = reports(model, **dice.choice(POLICIES))
        assert outlined == plain, seed


def test_a_long_chain_is_one_group_with_the_widest_scales():
    net = Net((1, 4, 4, 4))
    for layer in range(tensors.OUTLINES_FROM // 3 + 1):
        net.conv(f"conv{layer}")
    graph = Graph(read_model(memoryview(net.bytes())))
    ((outline, nodes),) = graph.alike["CONV_2D"]
    assert nodes == graph.nodes
    scales = [node.weights.quantization.max_scale for node in nodes]
    assert outline.weights.quantization.max_scale == max(scales) > min(scales)


def test_ranges_on_either_side_of_six_are_no_placeholders():
    net = Net((1, 4, 4, 4), "uint8")
    for layer in range(tensors.OUTLINES_FROM // 3 + 1):
        net.conv(f"conv{layer}")
        net.last.scale, net.last.zero_point = (5 if layer % 2 else 7) / 255, 0
    report = qlint.lint(net.bytes(), config=False, select=["QL404"])
    assert not report.findings
