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
