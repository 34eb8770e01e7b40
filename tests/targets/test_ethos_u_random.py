"""Seeded random models, compiled by the real Vela, and damaged ones, which must not raise."""

from __future__ import annotations

from itertools import chain

import pytest

from qlint.targets import find_target
from tests.support import vela
from tests.support.helpers import need_package
from tests.support.sketches import NARROW, RECIPES, damage, disturb, random_model
from tests.support.specimens import placed
from tests.support.vela import U55, U65, U85

need_package("ethosu")


def assert_agreement(model, accelerator):
    verdict, log = vela.compiled(model, accelerator)
    assert vela.predicted(placed(model, accelerator)) == verdict, log[-300:]


def test_every_supported_operator_has_a_recipe():
    assert set(find_target(U85).operators) <= set(RECIPES)


@pytest.mark.parametrize("opcode", RECIPES)
def test_operator(opcode):
    for accelerator in U55, U85:
        assert_agreement(random_model(opcode, opcode, dtypes=NARROW), accelerator)
    disturbed = disturb(random_model(f"disturbed {opcode}", opcode, dtypes=NARROW))
    assert_agreement(disturbed, disturbed.pick(U55, U65, U85))


@pytest.mark.parametrize("seed", range(30))
def test_graph(seed):
    model = random_model(seed, length=8, dtypes=("int8", "int16", "float32"))
    assert_agreement(model, (U55, U65, U85)[seed % 3])


@pytest.mark.parametrize("opcode", RECIPES)
def test_damaged_models_get_a_verdict(opcode):
    requirements = {}
    for seed in range(10):
        model = random_model(f"{opcode} {seed}", opcode, length=2)
        for _ in range(3):
            damage(model)
        for accelerator in U55, U85:
            placement = placed(model, accelerator)
            assert (placement.verdict == "accepted") == (not placement.outcomes)
            for reason in chain(placement.refusals, *placement.reasons.values()):
                known = requirements.setdefault((accelerator, reason.code), reason.requirement)
                assert known == reason.requirement
