"""What LiteRT checks of every tensor as it loads a model, and what a call must fit."""

from collections.abc import Iterator, Sequence

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Subgraph, Tensor
from qlint.ir.ops import CALLEES
from qlint.kernels.fact import Breach
from qlint.support import wording

# The custom operators that LiteRT's own kernels or XNNPACK run
LITERT_CUSTOM = (
    "AudioSpectrogram",
    "Convolution2DTransposeBias",
    "MaxPoolingWithArgmax2D",
    "MaxUnpooling2D",
    "Mfcc",
    "NumericVerify",
    "TFLite_Detection_PostProcess",
    "aeq.hadamard_rotation",
)


def is_flex(node: Node) -> bool:
    return node.op.custom_code.startswith("Flex")


def has_other_zero_point_count(scaled: Tensor) -> bool:
    return scaled.quantization.zero_point_count != scaled.quantization.count


def has_axis_outside(scaled: Tensor) -> bool:
    axis = scaled.quantization.axis
    return axis < 0 or 0 < len(scaled.shape) <= axis


def has_other_scale_count(scaled: Tensor) -> bool:
    count, axis = scaled.quantization.count, scaled.quantization.axis
    if count < 2:
        return False
    if not scaled.shape:  # which can also mean that it is not known yet, and LiteRT lets that pass
        return scaled.constant
    return 0 <= axis < len(scaled.shape) and scaled.shape[axis] != count


Crossing = tuple[Subgraph, list[tuple[Tensor, Tensor]], list[tuple[Tensor, Tensor]]]


def _ports(inputs: int, outputs: int) -> str:
    return f"{wording.count(inputs, 'input')} and {wording.count(outputs, 'output')}"


def calls(node: Node, subgraphs: Sequence[Subgraph]) -> Iterator[Breach | Crossing]:
    """For each callee: why it does not fit, or the arguments and results, paired with its own."""
    for option in CALLEES[node.opcode]:
        index = node.op.option(option)
        if index not in range(len(subgraphs)):
            yield Breach(ABSENT, f"subgraph {index}", f"a subgraph from 0 to {len(subgraphs) - 1}")
            continue
        callee, arguments = subgraphs[index], node.arguments
        is_condition = option == "cond_subgraph_index"  # it returns only a flag
        counts = len(arguments), 1 if is_condition else len(node.op.outputs)
        if counts != (len(callee.inputs), len(callee.outputs)):
            found = f"subgraph {index} with {_ports(len(callee.inputs), len(callee.outputs))}"
            yield Breach(ABSENT, found, _ports(*counts))
            continue
        results = [] if is_condition else list(zip(node.op.outputs, callee.outputs, strict=True))
        yield callee, list(zip(arguments, callee.inputs, strict=True)), results
