"""What XNNPACK leaves, against LiteRT's execution plan, and when that is worth a warning."""

import pytest

from fixtures.net import Net
from tests.support.accelerators import REFUSED, agreed, with_half_weights
from tests.support.helpers import lint
from tests.support.specimens import codes


def fallbacks(model):
    return lint(model, target="xnnpack", select="QL602").findings


def test_a_final_softmax_is_a_note():
    net = Net().conv("conv").flatten("flat").dense("dense").softmax("out")
    assert agreed("xnnpack", net) == [3]
    (finding,) = fallbacks(net)
    assert finding.level == "note"
    assert "falls back to LiteRT's own kernels" in finding.message


def test_16x8_is_one_warning_with_its_cost_and_remedy():
    net = Net(dtype="int16").conv("conv").depthwise("dw").flatten("flat").softmax("out")
    assert agreed("xnnpack", net) == [0, 1, 2, 3]
    (finding,) = fallbacks(net)
    assert finding.level == "warning"
    for words in "100% of the multiply-accumulates", "14 times slower", "full int8":
        assert words in finding.help


@pytest.mark.parametrize(("channels", "level"), [(4, "warning"), (64, "note")])
def test_a_layer_is_a_warning_if_it_does_much_of_the_work(channels, level):
    net = Net(dtype="float32").depthwise("dw", weight_dtype="int8").conv("conv", channels)
    assert agreed("xnnpack", net) == [0]
    assert [finding.level for finding in fallbacks(net)] == [level]


def test_every_reason_is_given():
    net = Net().pool("pool", "AVERAGE_POOL_2D", filter_height=1)
    assert agreed("xnnpack", net) == [0]
    assert codes(net, "xnnpack") == {"float-only", "stride-over-window"}


def test_weights_are_unpacked_only_for_a_layer_that_it_takes():
    net = Net(dtype="float32").conv("taken").conv("left", fused_activation_function="TANH")
    assert agreed("xnnpack", with_half_weights(net)) == [2, 3, 5]


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda: Net().conv("conv", weight_dtype="int4"), [0]),
        (lambda: Net().dense("dense", weight_dtype="int4"), []),
        (lambda: Net((1, 5)).dense("dense", weight_dtype="int4"), [0]),
        (lambda: Net(dtype="float32").conv("conv", weight_dtype="int8"), []),
        (lambda: Net().quantize("same"), []),
        (lambda: Net().quantize("unsigned", "uint8"), [0]),
    ],
)
def test_types(build, left):
    assert agreed("xnnpack", build()) == left


@pytest.mark.parametrize(
    ("opcode", "ratio", "left"),
    [
        ("ADD", 1 / 1000, []),
        ("ADD", 1 / 1050, [0]),
        ("QUANTIZE", 1 / 250, []),
        ("QUANTIZE", 1 / 260, [0]),
        ("QUANTIZE", 127, []),
        ("QUANTIZE", 129, [0]),
    ],
)
def test_both_sides_of_a_limit_on_scales(opcode, ratio, left):
    net = Net()
    source = net.last
    net.rescale(opcode, "out", *[source] * (opcode == "ADD")).last.scale = source.scale / ratio
    assert agreed("xnnpack", net) == left


def test_what_it_claims_and_then_fails_on_is_refused_and_reported_once():
    net = Net().pool("pool")
    net.last.scale *= 2
    assert agreed("xnnpack", net) == REFUSED
    report = lint(net, target="xnnpack")
    assert [finding.level for finding in report.findings].count("error") == 1
