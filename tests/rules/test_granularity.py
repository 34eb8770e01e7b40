"""The granularity family: ONE's verdicts with `strict`, and qlint's departures without."""

import numpy as np
import pytest

from fixtures.builder import Model
from fixtures.net import Net
from qlint.analysis.granularity.readings import ONE_OPERATORS
from qlint.ir.ops import ROWS, Trait
from tests.support.faults import blockwise, lstm, matmul, prelu, repeat_scale, weight_only
from tests.support.helpers import found, lint


def failing(model, **options):
    """The operators that a granularity error names."""
    findings = lint(model, select="granularity", **options).findings
    return sorted({s.operator for f in findings if f.rule.family == "granularity" for s in f.sites})


def network(per_channel):
    net = Net().conv("conv", per_channel=per_channel).depthwise("dw", per_channel=per_channel)
    net.transpose_conv("up", per_channel=per_channel).flatten("flat")
    return net.dense("fc", per_channel=per_channel)


LAYERS = [0, 1, 2, 4]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_mode_fails_exactly_the_other_kind_of_weights(per_channel, strict):
    net = network(per_channel)
    assert failing(net, granularity="channel", strict=strict) == ([] if per_channel else LAYERS)
    assert failing(net, granularity="layer", strict=strict) == (LAYERS if per_channel else [])
    assert found(net) == []


def test_one_cause_is_one_finding_and_dense_layers_have_their_own():
    findings = lint(network(False), granularity="channel").findings
    assert [(f.code, len(f.sites)) for f in findings] == [("QL201", 3), ("QL202", 1)]
    assert findings[0].message == "3 convolutions have one weight scale; expected one per channel"
    assert "FULLY_CONNECTED=any" in findings[1].help


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_layers_are_ranked_by_their_weakest_channel(dtype):
    net = Net().conv("even", per_channel=False, weight_dtype=dtype)
    net.depthwise("uneven", per_channel=False, weight_dtype=dtype, gains=(1, 0.2, 1, 1))
    sites = lint(net, granularity="channel").findings[0].sites
    weakest = int(np.abs(net["uneven/weights"].data).max((0, 1, 2)).min())
    assert [site.layer for site in sites] == ["uneven", "even"]
    most = {"int8": 127, "int4": 7}[dtype]
    assert sites[0].details == (
        ("channels", "4"),
        ("weakest channel peaks at", f"{weakest} of {most}"),
    )


@pytest.mark.parametrize(
    ("granularity", "operators"),
    [
        (["channel", "FULLY_CONNECTED=any"], [0, 1, 2]),
        (["fully_connected=Per-Tensor", "PER-CHANNEL"], [0, 1, 2]),
        ({"default": "tensor", "DEPTHWISE_CONV_2D": "channel"}, [1]),
        ("CONV_2D=channel", [0]),
    ],
)
def test_an_operator_type_wins_over_the_general_mode(granularity, operators):
    assert failing(network(False), granularity=granularity) == operators


def test_block_mode():
    options = {"scheme": "dynamic-range"}
    assert found(blockwise(), granularity="block", **options) == []
    assert found(blockwise(), granularity="channel", **options) == ["per-tensor-dense"]
    assert found(blockwise(), granularity="layer", **options) == ["per-channel-weights"]
    assert found(Net((1, 8)).dense("fc"), granularity="block") == ["weights-not-blockwise"]


def test_a_bias_must_follow_its_weights():
    net = Net((1, 8)).dense("fc")
    net["fc/bias"].scale, net["fc/bias"].data = net["fc/bias"].scale[:1], np.zeros(4)
    assert found(net) == []
    assert failing(net, granularity="channel") == [0]


def shape_arithmetic():
    net = Net().rescale("SHAPE", "shape", shape=(4,), dtype="int32")
    return net.copy("STRIDED_SLICE", "batch", [0], [1], [1], shape=(1,))


def single_channel():
    net = Net((1, 4, 4, 1)).depthwise("dw")
    net["dw/weights"].axis = 0
    return net


def computed_weights():
    net = Net((1, 8))
    return net.rescale(
        "FULLY_CONNECTED", "fc", net.main.input("w", (4, 8), scale=0.01), shape=(1, 4)
    )


@pytest.mark.parametrize(
    ("build", "one_fails"),
    [
        (shape_arithmetic, [1]),
        (prelu, [0]),
        (single_channel, [0]),
        (computed_weights, [0]),
        (lambda: weight_only(True), [1]),
        (lambda: Net(dtype="float32").conv("conv"), [0]),
    ],
)
def test_departures_from_one(build, one_fails):
    assert failing(build(), granularity="channel") == []
    assert failing(build(), granularity="channel", strict=True) == one_fails


def test_weights_behind_dequantize_are_blamed_on_their_layer():
    (site,) = lint(weight_only(False), granularity="channel").findings[0].sites
    assert (site.opcode, site.name) == ("CONV_2D", "conv/weights")


def test_unlisted_and_unreachable_operators_are_checked_unless_strict():
    unlisted = Net((1, 4)).rescale("HARD_SWISH", "out")
    unreachable = Net((1, 4)).rescale("RELU", "out")
    unreachable.main.outputs = unreachable.main.inputs
    for net in (unlisted, unreachable):
        repeat_scale("out", 1)(net)
        assert failing(net, granularity="layer") == [0]
        assert failing(net, granularity="layer", strict=True) == []


@pytest.mark.parametrize("build", [lstm, matmul])
def test_channel_mode_accepts_one_scale_where_runtimes_need_it(build):
    assert found(build(), granularity="channel") == []


def test_circle_wants_per_channel_prelu_slopes():
    net = prelu()
    net.format = "circle"
    assert found(net, granularity="channel") == ["per-tensor-weights"]
    repeat_scale("weights", 2)(net)
    assert found(net, granularity="channel") == []


def lone_operator(opcode):
    """Every operand quantized per tensor, with indices as int32."""
    model = Model("circle")
    graph, inputs = model.main, []
    for place, role in enumerate(ROWS[opcode].roles):
        if role == "data":
            inputs.append(graph.input(f"in{place}", (4,), "uint8", scale=0.5))
        elif role == "index":
            inputs.append(graph.constant(f"in{place}", [0]))
        else:
            inputs.append(graph.constant(f"in{place}", np.ones(4), "uint8", scale=0.5))
    graph.outputs = [graph.tensor("out", (4,), "uint8", scale=0.5)]
    graph.op(opcode, inputs, graph.outputs)
    return model


@pytest.mark.parametrize("opcode", sorted(ONE_OPERATORS))
def test_strict_looks_at_every_value_operand_and_no_index(opcode):
    options = {"granularity": "layer", "strict": True}
    assert failing(lone_operator(opcode), **options) == []
    free_output = opcode == "ARG_MAX" or Trait.COMPARES in ROWS[opcode].traits
    for place, role in enumerate((*ROWS[opcode].roles, "index" if free_output else "data")):
        model = lone_operator(opcode)
        tensor = model.main.tensors[place]
        tensor.scale, tensor.zero_point = [0.5] * tensor.shape[0], None
        assert failing(model, **options) == ([] if role == "index" else [0]), tensor.name


@pytest.mark.parametrize(
    ("opcode", "fields", "fails"),
    [
        ("RESHAPE", {"scale": None}, False),
        ("RESHAPE", {"scale": None, "minimum": 0, "maximum": 1}, True),
        ("CAST", {"zero_point": []}, False),
        ("RELU", {"zero_point": []}, True),
        ("ADD", {"scale": None, "dtype": "int32"}, False),
        ("PACK", {"scale": None, "dtype": "int32"}, True),
    ],
)
def test_what_one_counts_as_parameters(opcode, fields, fails):
    model = lone_operator(opcode)
    for tensor in (*model.main.inputs, *model.main.outputs):
        vars(tensor).update(fields)
    assert failing(model, granularity="layer", strict=True) == [0] * fails


def test_strict_names_what_is_not_quantized():
    assert "unquantized-operand" in found(shape_arithmetic(), granularity="layer", strict=True)
