"""QL30x: the types and zero points that kernels assume of their operands."""

from collections.abc import Iterator

from qlint.ir.dtypes import FLOATS, NARROW
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import READS_SCALES, Trait
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit
from qlint.support.wording import listing

_NARROW_TARGETS = ("int8", "uint8", "int16")

# QUANTIZE: input type -> output types, on LiteRT or TFLite Micro
_QUANTIZE_TYPES = {
    "float32": (*_NARROW_TARGETS, "int4", "uint4", "int2"),
    "int8": (*_NARROW_TARGETS, "int32"),
    "uint8": _NARROW_TARGETS,
    "int16": ("int8", "int16", "int32"),
    "int32": ("int8", "int16"),
}
_NOT_DEQUANTIZABLE = frozenset({"float32", "float64", "bool", "string"})


@rule(
    "QL301",
    "error",
    "{n} {conversion has|conversions have} types that cannot be converted so",
    withholds="layers",
)
def conversion_types(visit: Visit) -> Iterator[Problem]:
    """QUANTIZE or DEQUANTIZE has types that no kernel converts, as when both sides are float.

    LiteRT and TFLite Micro refuse the model. It comes from quantizing a model twice, or from a
    script that changed the type of an input or output and left its conversion in place.

    Fix: remove the conversion, or convert again from the float model.
    """
    tflite = visit.model.format == "tflite"
    for node in visit.nodes(Trait.CONVERTS):
        source, result = node.input.dtype, node.output.dtype
        found = f"{source} to {result}"
        if node.opcode == "DEQUANTIZE":
            if source in _NOT_DEQUANTIZABLE or (tflite and source in ("int32", "int64")):
                yield Problem(
                    node, node.input, found, "a quantized input of up to 16 bits, or float16"
                )
        elif result in FLOATS:
            yield Problem(node, node.output, found, "an integer output")
        elif tflite and source in _QUANTIZE_TYPES and result not in _QUANTIZE_TYPES[source]:
            expected = f"{source} to {listing(_QUANTIZE_TYPES[source], 'or')}"
            yield Problem(node, node.output, found, expected)


_SIGNED_WEIGHTS = ("int8", "int4", "int2", "uint4")
_WEIGHT_TYPES = {"int8": _SIGNED_WEIGHTS, "uint8": ("uint8",), "int16": _SIGNED_WEIGHTS}
_KEEP_TYPE = ("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "LOGISTIC", "TANH")

# The exceptions: (operator, input type, the other operand's type)
_OTHER_WEIGHTS = {("FULLY_CONNECTED", "int16", "int16")}
_OTHER_OUTPUTS = {
    ("FULLY_CONNECTED", "uint8", "int16"),
    ("MUL", "int16", "int8"),
    ("MUL", "int16", "uint8"),
    ("GATHER", "int4", "int8"),
}


@rule(
    "QL302",
    "error",
    "{n} {operator mixes|operators mix} types that no kernel takes together",
    withholds="layers",
    circle=False,
)
def operand_types(visit: Visit) -> Iterator[Problem]:
    """An operator's operands have types that do not go together.

    Examples are an int8 layer with float weights or an int16 output, an ADD of int8 and float, and
    a RESHAPE that changes type. LiteRT refuses these or takes the bytes for another type.

    Fix: put a QUANTIZE or DEQUANTIZE between the types, or convert again from the float model.
    """
    for node in visit.nodes(Trait.LAYER, Trait.SAME_SCALE, *_KEEP_TYPE):
        dtype, weights = node.input.dtype, node.weights
        allowed = _WEIGHT_TYPES.get(dtype) if Trait.LAYER in node.row.traits else None
        other_weights = (node.opcode, dtype, weights.dtype) in _OTHER_WEIGHTS
        if allowed and weights.dtype not in allowed and not other_weights:
            expected = f"{allowed[0]} for {dtype} input"
            yield Problem(node, weights, f"{weights.dtype} weights", expected)
            continue
        for other in (*node.data, node.output):
            if other.dtype != dtype and other is not ABSENT:
                quantized = other.dtype in _NARROW_TARGETS or dtype in _NARROW_TARGETS
                excepted = (
                    other is node.output and (node.opcode, dtype, other.dtype) in _OTHER_OUTPUTS
                )
                if quantized and not excepted:
                    yield Problem(node, other, other.dtype, f"{dtype}, like the first input")
                    break


_ALL_PLAIN = Cause(
    "plain", "{n} 8-bit {tensor has|tensors have} no scale, nor has any next to it", "warning"
)


@rule(
    "QL303",
    "error",
    "{n} integer {tensor has|tensors have} no scale, though a kernel computes with it",
    withholds="layers",
    obscures="what is computed from those scales",
)
def missing_parameters(visit: Visit) -> Iterator[Problem]:
    """An integer operand has no scale and zero point.

    LiteRT and TFLite Micro take the scale to be 0. Convolutions then compute wrong numbers
    without a word, and ADD and comparisons abort the process. Raw pixels into a CAST, and indices,
    need none.

    Fix: calibrate on data that reaches this layer, and convert again.
    """
    bare = {
        tensor
        for tensor in visit.model.tensors
        if not tensor.quantization.count and tensor.dtype in NARROW and not tensor.quantized
    }
    causes: dict[Tensor, Cause] = {}
    for node in visit.nodes(*READS_SCALES) if bare else ():
        operands = (*node.data, node.weights, node.output)
        if cause := _harm_of_no_scale(node, operands):
            for tensor in filter(bare.__contains__, operands):
                causes[tensor] = USUAL if causes.get(tensor) is USUAL else cause
    for tensor, cause in causes.items():
        found = f"{tensor.dtype} with no scale"
        yield Problem(None, tensor, found, "a scale and a zero point", cause)


def _harm_of_no_scale(node: Node, operands: tuple[Tensor, ...]) -> Cause | None:
    traits = node.row.traits
    needs_scales = Trait.LAYER in traits or Trait.CONVERTS in traits
    if needs_scales or any(operand.quantized for operand in operands):
        return USUAL
    if node.input.dtype == "int16":  # kernels take it for plain integers
        return None
    fails = node.opcode in ("ADD", "SUB", "SOFTMAX", "ABS") or Trait.COMPARES in traits
    return USUAL if fails else _ALL_PLAIN


# TFLite Micro's reference kernels for these honour an int16 zero point.
_MICRO_HONOURS = frozenset({"FULLY_CONNECTED", "ADD", "SUB", "QUANTIZE", "DEQUANTIZE"})


@rule(
    "QL304",
    "error",
    "{n} int16 {tensor has|tensors have} a zero point other than 0",
    withholds="layers",
    circle=False,
)
def int16_zero_point(visit: Visit) -> Iterator[Problem]:
    """An int16 activation has a zero point other than 0.

    The 16-bit kernels are symmetric. LiteRT refuses the model. TFLite Micro refuses some
    operators, and computes wrong numbers in convolutions.

    Fix: quantize int16 activations symmetrically.
    TensorFlow: use OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
    AI Edge Quantizer: use recipe.static_wi8_ai16()
    """
    for tensor in visit.scaled_tensors:
        if tensor.dtype == "int16" and tensor.quantization.zero_point:
            strict = [n for n in visit.graph.neighbours(tensor) if _wants_symmetry(n, tensor)]
            if strict:
                tolerant = all(node.opcode in _MICRO_HONOURS for node in strict)
                found = f"zero point {tensor.quantization.zero_point}"
                cause = Cause("litert", litert_only=True) if tolerant else USUAL
                yield Problem(strict[0], tensor, found, "zero point 0", cause)


def _wants_symmetry(node: Node, tensor: Tensor) -> bool:
    if node.input.dtype != "int16" or tensor is node.weights:
        return False
    if node.opcode == "QUANTIZE":
        return node.output.dtype == "int16"
    return Trait.SYMMETRIC_INT16 in node.row.traits


_DENSE_ZERO_POINT = Cause(
    "dense",
    "{n} dense {layer has|layers have} weights with a zero point, which only some kernels honour",
    "warning",
)


@rule(
    "QL305",
    "error",
    "{n} {layer has|layers have} signed weights with a zero point other than 0",
    withholds="layers",
    circle=False,
)
def weight_zero_point(visit: Visit) -> Iterator[Problem]:
    """Signed weights have a zero point other than 0.

    LiteRT refuses such a CONV_2D. Other layers, and all on TFLite Micro, ignore the zero point and
    compute wrong numbers. A dense layer with one scale is a warning: the reference kernels honour
    its zero point, though the specification forbids it and optimized kernels need not.

    Fix: quantize weights symmetrically, as the TensorFlow converter and the static recipes of AI
      Edge Quantizer do.
    """
    hybrid_products = [node for node in visit.nodes("BATCH_MATMUL") if node.input.dtype in FLOATS]
    for node in (*visit.nodes(Trait.LAYER), *hybrid_products):
        weights = node.weights
        q = weights.quantization
        if (q.min_zero_point or q.max_zero_point) and weights.dtype.startswith("int"):
            integer_dense = node.opcode == "FULLY_CONNECTED" and node.input.dtype not in FLOATS
            honoured = integer_dense and q.count == 1 and weights.dtype == "int8"
            if weights.constant or not honoured:  # computed weights are activations
                found = f"zero point {q.max_zero_point or q.min_zero_point}"
                cause = _DENSE_ZERO_POINT if honoured else USUAL
                yield Problem(node, weights, found, "zero point 0", cause)


@rule(
    "QL306",
    "error",
    "{n} {operator has|operators have} per-channel weights, but a kernel that reads one scale",
    withholds="layers",
    circle=False,
)
def per_channel_unsupported(visit: Visit) -> Iterator[Problem]:
    """Weights are per-channel in an operator whose kernel takes only one scale.

    LiteRT hands such a kernel a scale of 0. PRELU then turns every negative input into 0, and an
    integer BATCH_MATMUL, LSTM or SVDF loses those weights altogether. A uint8 layer with
    per-channel weights is refused.

    Fix: quantize these weights per tensor. Convert a uint8 model again as int8.
    AI Edge Quantizer: q.add_static_config(".*", Op.BATCH_MATMUL, 8, 8, Gran.TENSORWISE)
    """
    for node in visit.nodes("PRELU", "BATCH_MATMUL", Trait.RECURRENT):
        if node.input.dtype in NARROW:
            for weights in node.operands("weights", "kernel"):
                if weights.quantization.count > 1:
                    yield Problem(node, weights, f"{weights.quantization.count} scales", "1 scale")
    for node in visit.nodes(Trait.LAYER):
        if node.input.dtype == "uint8" and (count := node.weights.quantization.count) > 1:
            yield Problem(node, node.weights, f"{count} scales", "1 scale for uint8")
