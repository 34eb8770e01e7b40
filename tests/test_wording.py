"""How names are shortened."""

import pytest

from qlint.support import wording


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("net/re_lu_14/Relu6;net/batch_normalization_4/batchnorm/add_1;net/dw/depthwise", "dw"),
        ("net/dense/MatMul;net/dense/BiasAdd", "dense"),
        ("net/expand/relu6/Relu6", "expand"),
        ("net/add", "net/add"),
        ("net/lstm_cell/mul_55", "lstm_cell/mul_55"),
        ("StatefulPartitionedCall:0", "StatefulPartitionedCall:0"),
        ("x" * 100, "..." + "x" * 29),
        ("a\x1b[2J\nb", "a\\x1b[2J\\nb"),
    ],
)
def test_short_names(name, short):
    assert wording.short_name(name) == short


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
        ("model/tf.nn.relu/Relu;model/tf.math.add/Add", "tf.nn.relu"),
    ],
)
def test_pytorch_layers_show_their_module_path(name, short):
    assert wording.short_name(name) == short


def test_an_ignore_may_use_the_module_path_or_the_end_of_the_name():
    assert {"blocks.0.conv_dw", "...s.activation.Hardsigmoid_gate"} <= wording.name_forms(CONV)
