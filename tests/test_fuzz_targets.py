"""The quick, seeded form of each fuzz target."""

from random import Random

import pytest

import qlint
from fixtures.containers import mutations
from fixtures.net import Net
from tests.support.helpers import need_package

need_package("ai_edge_litert")

from tests.support.fuzz_targets import TARGETS  # noqa: E402

_INPUTS = 100


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")  # of damaged tags
@pytest.mark.parametrize("target", TARGETS)
def test_no_input_gives_an_internal_error(target, tmp_path):
    (check, seeds), dice = TARGETS[target], Random(0)
    corpus = seeds()
    for _ in range(_INPUTS):
        check(next(mutations(dice.choice(corpus), 1, dice)), tmp_path)


def test_an_array_whose_header_is_no_literal(tmp_path):
    check, seeds = TARGETS["arrays"]
    check(seeds()[0].replace(b"'<f2'", b"'02,'"), tmp_path)


def test_no_samples_are_made_up_for_an_input_with_no_values():
    model = Net((0, 2**31 - 1, 1)).copy("RELU", "layer").bytes()
    (report,) = qlint.lint(model, config=False, samples="synthetic").models
    assert "holds no values" in report.error
