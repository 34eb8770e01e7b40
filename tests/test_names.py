"""How names are shortened."""

import random

import pytest

import qlint
from fixtures.net import Net
from qlint.support import names
from tests.support.helpers import lint


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("net/re_lu_14/Relu6;net/batch_normalization_4/batchnorm/add_1;net/dw/depthwise", "dw"),
        ("net/dense/MatMul;net/dense/BiasAdd", "dense"),
        ("net/expand/relu6/Relu6", "expand"),
        ("net/ff2/Tensordot;net/ff2/BiasAdd", "ff2"),
        ("net/add", "net/add"),
        ("net/layer_normalization_1/add_1;net/ff1/Tensordot;net/ff1/BiasAdd", "ff1"),
        ("net/re_lu/Relu;net/batch_normalization/FusedBatchNormV3;net/conv2d/Conv2D1", "conv2d"),
        ("net/conv2d_1/BiasAdd;net/conv2d/Conv2D", "conv2d_1"),
        ("net/lstm_cell/mul_55", "lstm_cell/mul_55"),
        ("StatefulPartitionedCall:0", "StatefulPartitionedCall:0"),
        ("tico.wrappers.nn.quant_conv2d.QuantConv2d::conv2d_2", "QuantConv2d::conv2d_2"),
        ("x" * 100, "..." + "x" * 41),
        ("a\x1b[2J\nb", "a\\x1b[2J\\nb"),
    ],
)
def test_short_names(name, short):
    assert names.short_name(name) == short


NN = "torch.nn.modules"
WRAPPED = "litert_torch._convert.to_channel_last_io.ChannelLastIOWrapper/my.Net_wrapped"
BLOCK = f"{WRAPPED}/{NN}.container.Sequential_blocks/my._blocks.Residual_0"
CONV = f"{BLOCK}/{NN}.activation.Hardsigmoid_gate;;{BLOCK}/{NN}.conv.Conv2d_conv_dw;1"


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (CONV, "blocks.0.conv_dw"),
        (f"{BLOCK}/{NN}.activation.ReLU_act;;{BLOCK};", "blocks.0"),
        (f"{BLOCK}/{NN}.batchnorm.BatchNorm2d_bn1;2_quantized", "blocks.0.bn1"),
        (f"__main__.build.<locals>.Net/{NN}.linear.Linear_head;", "head"),
        ("__main__.build.<locals>.Net;1", "Net"),
        (f"{BLOCK}/{NN}.normalization.LayerNorm_norm;;{BLOCK}/{NN}.linear.Linear_q;", "blocks.0.q"),
        ("model/tf.nn.relu/Relu;model/tf.math.add/Add", "tf.nn.relu"),
    ],
)
def test_pytorch_layers_show_their_module_path(name, short):
    assert names.short_name(name) == short


def test_an_ignore_may_use_the_module_path_or_the_end_of_the_name():
    assert {"blocks.0.conv_dw", "...s.activation.Hardsigmoid_gate"} <= names.name_forms(CONV)


@pytest.mark.parametrize(
    "expected",
    [
        {"blk700/tile": "blk700/tile", "blk1777/tile": "blk1777/tile", "net/pad": "pad"},
        {"net/cell/MatMul": "cell/MatMul", "net/cell/BiasAdd": "cell/BiasAdd"},
        {"net/norm/mul;net/k/BiasAdd": "k", "net/norm/mul;net/q/BiasAdd": "q"},
        {f"net/{end}{'x' * 50}": f"net/{end}{'x' * 50}" for end in "ab"},
        {f"{end}{'x' * 99}": f"...{'x' * 41}{mark}" for end, mark in (("a", ""), ("b", "#2"))},
        {CONV: "blocks.0.conv_dw", f"{CONV}_dequant": "blocks.0.conv_dw#2"},
    ],
)
def test_layers_that_would_look_alike_are_told_apart(expected):
    assert names.distinct_names(expected) == expected


def test_a_layer_keeps_its_name_beside_the_conversion_of_its_bias():
    layer = "net/re_lu/Relu6;net/stem/convolution;net/batch_normalization/Cast_3/ReadVariableOp1"
    short = names.distinct_names([f"{layer}_dequant", layer], foremost=[layer])
    assert short[layer] == "stem" != short[f"{layer}_dequant"]


def test_no_two_names_ever_share_a_short_one():
    pieces = [
        "a",
        "b",
        "/",
        ";",
        "#2",
        "/Relu",
        "/BiasAdd",
        "x" * 40,
        "\n",
        "\\n",
        f"{NN}.Linear_a",
    ]
    chance = random.Random(0)
    for _ in range(200):
        whole = {"".join(chance.choices(pieces, k=chance.randint(1, 5))) for _ in range(30)}
        short = names.distinct_names(sorted(whole), foremost=sorted(whole)[::3])
        assert short.keys() == whole
        assert len(set(short.values())) == len(whole)
        assert all(name and name.isprintable() for name in short.values())


def per_tensor(*layers):
    net = Net()
    for layer in layers:
        net.conv(layer)
        for operand in net.main.operators[-1].inputs[1:]:
            operand.scale, operand.zero_point = operand.scale[0], 0
    return net


def test_a_module_name_goes_to_its_weighted_layer():
    net = Net().copy("RESHAPE", f"{CONV}0", [1, 8, 8, 4]).conv(CONV)
    shown = [layer.short_name for layer in lint(net, layers=True).layers]
    assert shown == ["blocks.0.conv_dw#2", "blocks.0.conv_dw"]


@pytest.mark.parametrize("format", ["text", "json", "sarif", "github", "markdown", "html"])
def test_reports_show_the_distinct_names(format):
    model = per_tensor(CONV, f"{CONV}0").bytes()
    report = qlint.lint(model, granularity="channel", config=False)
    assert "conv_dw#2" in qlint.render(report, format).replace("\\", "")


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("tile", ["blocks.0.conv_dw", "blocks.0.conv_dw#2"]),
        ("blk700/tile", ["blk1777/tile", "blocks.0.conv_dw", "blocks.0.conv_dw#2"]),
        ("blocks.0.conv_dw#2", ["blk1777/tile", "blk700/tile", "blocks.0.conv_dw"]),
        ("...s.activation.Hardsigmoid_gate", ["blk1777/tile", "blk700/tile"]),
    ],
)
def test_an_ignore_takes_a_name_as_shown_now_or_by_any_release(tmp_path, pattern, left):
    settings = tmp_path / "qlint.toml"
    settings.write_text(f'[[ignores]]\nrule = "QL201"\nlayers = ["{pattern}"]\nreason = "x"\n')
    model = per_tensor("blk700/tile", "blk1777/tile", CONV, f"{CONV}0").bytes()
    (finding,) = qlint.lint(model, granularity="channel", config=settings).findings
    assert sorted(site.short_name for site in finding.sites) == left
