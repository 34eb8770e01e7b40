"""What TFLM_DECODE asks of the constants that `compress()` has put behind it."""

from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.ops import TFLM_DECODE
from qlint.support import wording
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import EachTensor, Outcome, When, check, typed
from qlint.targets.framework.table import ConstraintTable

_BY_TABLES, _LAST_SHIPPED, _FIRST_OWN = 0, 2, 128  # methods


def _unpaired(node: Node) -> str | None:
    inputs, outputs = node.op.inputs, node.op.outputs
    if not outputs or len(inputs) != 2 * len(outputs):
        return f"{len(inputs)} in, {len(outputs)} out"
    return "an input that is not constant" if any(t.computed for t in inputs) else None


def _by_tables(node: Node) -> list[Tensor]:
    return [t for t in node.op.outputs if t.decoding and t.decoding.method == _BY_TABLES]


def _unknown_format(tensor: Tensor) -> str | None:
    if not (decoding := tensor.decoding):
        return None
    if decoding.version != 1:
        return f"version {decoding.version}"
    if decoding.method == _BY_TABLES and decoding.table_version != 1:
        return f"table version {decoding.table_version}"
    return f"method {decoding.method}" if _LAST_SHIPPED < decoding.method < _FIRST_OWN else None


def _own_method(tensor: Tensor) -> str | None:
    decoding = tensor.decoding
    return f"method {decoding.method}" if decoding and decoding.method >= _FIRST_OWN else None


def _inner_axis(tensor: Tensor) -> str | None:
    quantization = tensor.quantization
    last = quantization.count > 1 and quantization.axis == len(tensor.shape) - 1
    fits = last or quantization.axis == 0 or not operands.has_parameters(tensor)
    return None if fits else f"axis {quantization.axis}"


def _stray_tables(tensor: Tensor) -> str | None:
    if not (tensor.decoding and (tables := tensor.decoding.stray_tables)):
        return None
    scales = tensor.quantization.count
    if tables == scales:
        return "tables along another axis"
    return f"{wording.count(tables, 'table')} for {wording.count(scales, 'scale')}"


_CONSTRAINTS = (
    check("decode-operands", "each decoded tensor must have two constant inputs", _unpaired),
    EachTensor(
        "decode-format",
        "compressed data must be version 1 of look-up tables, Huffman coding or pruning",
        operands.outputs,
        _unknown_format,
    ),
    EachTensor(
        "decode-method",
        "the application must register a decoder of its own for this method of compression",
        operands.outputs,
        _own_method,
        Outcome.CAUTION,
    ),
    typed(
        "decode-type",
        "what is decoded from tables",
        _by_tables,
        ["float32", "int8", "int16", "int32", "int64", "bool"],
    ),
    EachTensor(
        "decode-axis",
        "what is decoded from tables must have its scales on axis 0, or several on the last",
        _by_tables,
        _inner_axis,
    ),
    EachTensor(
        "decode-tables",
        "a constant must be compressed per_channel along its scales if it has several, "
        "and per_tensor if not",
        _by_tables,
        _stray_tables,
        Outcome.WRONG,
    ),
)


def _decodes(node: Node) -> bool:
    return node.op.custom_code == TFLM_DECODE


TABLE: ConstraintTable = (
    ("CUSTOM", *(When(f"it is {TFLM_DECODE}", _decodes, each) for each in _CONSTRAINTS)),
)
