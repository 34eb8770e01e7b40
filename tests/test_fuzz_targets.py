"""The quick, seeded form of each fuzz target."""

from random import Random

import pytest

from fixtures.containers import mutations
from tests.support.helpers import need_package

need_package("ai_edge_litert")

from tests.support.fuzz_targets import TARGETS  # noqa: E402

_INPUTS = 120


@pytest.mark.parametrize("target", TARGETS)
def test_no_input_gives_an_internal_error(target, tmp_path):
    (check, seeds), dice = TARGETS[target], Random(0)
    corpus = seeds()
    for _ in range(_INPUTS):
        check(next(mutations(dice.choice(corpus), 1, dice)), tmp_path)
