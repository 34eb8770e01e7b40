"""The quick, seeded form of the fuzzer: no model makes a rule, a target or a report fail."""

import random

import pytest

from fixtures.net import Net
from tests.support.mutations import absurd_model, exercise


@pytest.mark.parametrize("batch", range(10))
def test_no_internal_error_or_warning(batch):
    for seed in range(batch * 60, (batch + 1) * 60):
        original, changed = absurd_model(random.Random(seed))
        assert exercise(changed, seed, against=original) == [], seed


def test_packed_weights_of_rank_zero():
    net = Net().conv("conv", per_channel=False, weight_dtype="int4")
    net["conv/weights"].shape = ()
    assert exercise(net.bytes(), 0) == []
