"""QL30x: the types and zero points that kernels assume of their operands."""

from collections.abc import Iterator

from qlint.ir.dtypes import FLOATS, NARROW
from qlint.ir.edits import bypass, requantize
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import READS_SCALES, Trait
from qlint.kernels import litert, misread, operands
from qlint.kernels.fact import LITERT
from qlint.kernels.survey import Fault
from qlint.rules.framework.rule import USUAL, Cause, Problem, problem_of, rule
from qlint.rules.framework.visit import Visit


@rule(
    "QL301",
    "error",
    "{n} {conversion has|conversions have} input and output types that no kernel converts between",
    withholds="layers",
    repair="removes a conversion from float to float.",
)
def conversion_types(visit: Visit) -> Iterator[Problem]:
    """QUANTIZE or DEQUANTIZE has types that no kernel converts, as when both sides are float.

    LiteRT and TFLite Micro refuse the model. It comes from quantizing a model twice, or from a
    script that changed the type of an input or output and left its conversion in place.

    Fix: remove the conversion, or convert again from the float model.
    """
    facts = litert.CONVERSIONS if visit.model.format == "tflite" else (litert.CONVERTS,)
    for problem in _first_of_each(visit.faults(*facts)):
        node = problem.node
        if node and node.input.dtype == node.output.dtype == "float32":
            yield problem._replace(fix=bypass(visit.graph, node, node.input))
        else:
            yield problem


def _first_of_each(faults: list[Fault]) -> Iterator[Problem]:
    """One wrong type often breaks several rows."""
    firsts: dict[Node, Fault] = {}
    for fault in faults:
        firsts.setdefault(fault.node, fault)
    return map(problem_of, firsts.values())


@rule(
    "QL302",
    "error",
    "{n} {operator mixes|operators mix} types that no kernel takes together",
    withholds="layers",
    circle=False,
)
def operand_types(visit: Visit) -> Iterator[Problem]:
    """An operator's operands have types that do not go together.

    Examples are an int8 layer with float weights or an int16 output, a TRANSPOSE_CONV with int4
    weights, an ADD of int8 and float, and a RESHAPE that changes type. LiteRT refuses these or
    takes the bytes for another type.

    Fix: put a QUANTIZE or DEQUANTIZE between the types, or convert again from the float model,
      with 8-bit weights for these layers.
    """
    return _first_of_each(visit.faults(*litert.MIXTURES))


_ALL_PLAIN = Cause(
    "plain",
    "{n} 8-bit {tensor has|tensors have} no scale, like all the tensors around {it|them}",
    "warning",
)


@rule(
    "QL303",
    "error",
    "{n} integer {tensor has|tensors have} no scale, though a kernel computes with it",
    withholds="layers",
    obscures="what is computed from those scales",
    unprovable=True,
    causes="plain",
)
def missing_parameters(visit: Visit) -> Iterator[Problem]:
    """An integer operand has no scale and zero point.

    LiteRT and TFLite Micro take the scale to be 0. Convolutions then compute wrong numbers
    without a word, and ADD and comparisons abort the process. Raw pixels into a CAST, and indices,
    need none.

    Fix: calibrate on data that reaches this layer, and convert again.
    """
    bare = set(visit.graph.suspect_tensors(lambda it: it.dtype in NARROW and not it.quantized))
    causes: dict[Tensor, Cause] = {}
    for node in visit.nodes(*READS_SCALES, "EMBEDDING_LOOKUP") if bare else ():
        tensors = (*node.data, *node.operands("weights", "kernel"), node.output)
        if cause := _harm_of_no_scale(node, tensors):
            for tensor in filter(bare.__contains__, tensors):
                causes[tensor] = USUAL if causes.get(tensor) is USUAL else cause
    for tensor, cause in causes.items():
        found = f"{tensor.dtype} with no scale"
        yield Problem(None, tensor, found, "a scale and a zero point", cause)


def _harm_of_no_scale(node: Node, tensors: tuple[Tensor, ...]) -> Cause | None:
    traits = node.row.traits
    if node.weights.dtype in NARROW and node.output.dtype in FLOATS:  # dynamic range
        return USUAL
    if node.opcode == "EMBEDDING_LOOKUP":  # which otherwise only copies
        return None
    if (node.opcode, node.input.dtype) == ("ABS", "int16") and not node.input.quantized:
        return None  # the kernel goes by the input, and takes it for plain integers
    if Trait.LAYER in traits or Trait.CONVERTS in traits or any(t.quantized for t in tensors):
        return USUAL
    if node.input.dtype == "int16":  # kernels take it for plain integers
        return None
    fails = node.opcode in ("ADD", "SUB", "SOFTMAX", "ABS") or Trait.COMPARES in traits
    return USUAL if fails else _ALL_PLAIN


_ONLY_LITERT = Cause("litert")


@rule(
    "QL304",
    "error",
    "{n} int16 {tensor has|tensors have} a zero point other than 0",
    withholds="layers",
    circle=False,
    causes="litert",
)
def int16_zero_point(visit: Visit) -> Iterator[Problem]:
    """An int16 activation has a zero point other than 0.

    The 16-bit kernels are symmetric. LiteRT refuses the model. TFLite Micro refuses some
    operators, and computes wrong numbers in convolutions.

    Fix: quantize int16 activations symmetrically.
    <int16>
    """
    worst: dict[Tensor, Fault] = {}
    for fault in visit.faults(*operands.INT16_ZERO_POINTS):
        first = worst.get(fault.breach.tensor, fault)
        worst[fault.breach.tensor] = first._replace(runtimes=first.runtimes | fault.runtimes)
    for tensor, fault in worst.items():
        if tensor not in visit.withheld:
            yield problem_of(fault, _ONLY_LITERT if fault.runtimes == {LITERT} else USUAL)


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
    repair="quantizes the weights again, symmetrically.",
    causes="dense",
)
def weight_zero_point(visit: Visit) -> Iterator[Problem]:
    """Signed weights have a zero point other than 0.

    LiteRT refuses such a CONV_2D. Other layers, and all on TFLite Micro, ignore the zero point and
    compute wrong numbers. A dense layer with one scale is a warning: the reference kernels honour
    its zero point, though the specification forbids it and optimized kernels need not.

    Dynamic-range layers, recurrent ones and embeddings too, read even uint8 weights as signed.

    Fix: quantize the weights symmetrically, with zero point 0.
    """
    for fault in visit.faults(*operands.WEIGHT_ZERO_POINTS):
        weights = fault.breach.tensor
        fix = requantize(visit.graph, fault.node, weights.quantization.count > 1)
        yield problem_of(fault)._replace(fix=fix if weights.dtype[0] == "i" else None)
    for node in visit.nodes("FULLY_CONNECTED"):
        weights, zero_point = node.weights, node.weights.quantization.zero_point
        # Computed weights are activations.
        if zero_point and weights.constant and operands.honours_zero_point(node):
            found = f"zero point {zero_point}"
            fix = requantize(visit.graph, node, per_channel=False)
            yield Problem(node, weights, found, "zero point 0", _DENSE_ZERO_POINT, fix=fix)


@rule(
    "QL306",
    "error",
    "{n} {operator has|operators have} per-channel weights, but a kernel that reads one scale",
    withholds="layers",
    circle=False,
    repair="gives the weights of PRELU, BATCH_MATMUL and uint8 layers one scale.",
)
def per_channel_unsupported(visit: Visit) -> Iterator[Problem]:
    """Weights are per-channel in an operator whose kernel takes only one scale.

    LiteRT hands such a kernel a scale of 0. PRELU then turns every negative input into 0, and an
    integer BATCH_MATMUL, or any LSTM, RNN or SVDF, loses those weights altogether. LiteRT refuses
    them in a uint8 layer, an EMBEDDING_LOOKUP with an integer output, and an int16 DEQUANTIZE.

    Fix: give these weights one scale, or make a uint8 model int8. For BATCH_MATMUL:
    <per-tensor-matmul>
    """
    faults = visit.faults(*operands.ONE_SCALE)
    steps = dict.fromkeys(_one_scale_help(fault.node) for fault in faults)
    cause = Cause(help="\n".join(steps))
    for fault in faults:
        fix = requantize(visit.graph, fault.node, per_channel=False)
        yield problem_of(fault, cause)._replace(fix=fix)


def _one_scale_help(node: Node) -> str:
    if node.weights.dtype == "uint8":
        return "give uint8 weights one scale, or convert the model to int8."
    topic = "\n<per-tensor-matmul>" if node.opcode == "BATCH_MATMUL" else ""
    return f"give the weights of {node.opcode} one scale.{topic}"


@rule(
    "QL307",
    "error",
    "{n} {operator has|operators have} a type that LiteRT has no kernel for",
    withholds="layers",
    circle=False,
)
def no_kernel(visit: Visit) -> Iterator[Problem]:
    """LiteRT has no kernel for an operator with this type, such as an int16 HARD_SWISH.

    It refuses the model, at load or at the first run. Quantizers that go by an operator's name, or
    that target another runtime, write such models. `qlint --explain litert` lists each operator's
    types.

    Fix: leave these operators in float, or build them from others.
    <float-fallback>
    """
    for problem in _first_of_each(visit.faults(*litert.KERNELS)):
        yield problem._replace(tensor=ABSENT)  # the operators beside it are still to be judged


@rule(
    "QL308",
    "error",
    "{n} {operator has|operators have} parameters that {its kernel misreads|their kernels misread}",
    withholds="layers",
    circle=False,
    unprovable=True,  # the kernel reads stray memory, so no two runs need agree
)
def misread_parameters(visit: Visit) -> Iterator[Problem]:
    """A kernel takes quantized operands, but ignores or misreads some of their parameters.

    NEG, FLOOR_DIV and FLOOR_MOD compute with the stored integers, ARG_MAX compares them, and
    MATRIX_DIAG fills with stored zeros. A dynamic-range DEPTHWISE_CONV_2D reads a scale for each
    channel, and finds garbage or NaN behind a single one. XNNPACK keeps only 28 bits of the bias of
    a dense layer with int4 weights. LiteRT says nothing of most of these.

    Fix: give these tensors the expected parameters, or leave the operators in float.
    """
    for fault in visit.faults(*misread.MISREAD):
        message = (
            f"{{n}} {{operator computes|operators compute}} wrong numbers: {fault.fact.requirement}"
        )
        depthwise = fault.node.opcode == "DEPTHWISE_CONV_2D"
        help = "give depthwise weights a scale per channel.\n<per-channel>" if depthwise else ""
        yield problem_of(fault, Cause(fault.fact.code, message, help=help))
