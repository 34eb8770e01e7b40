"""What LiteRT checks of every tensor as it loads a model, and what a call must fit."""

from collections.abc import Iterable, Iterator, Sequence

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Subgraph, Tensor
from qlint.ir.ops import CALLEES
from qlint.kernels.fact import Breach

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


def with_other_zero_point_count(scaled: Iterable[Tensor]) -> list[Tensor]:
    return [t for t in scaled if t.quantization.zero_point_count != t.quantization.count]


def with_axis_outside(scaled: Iterable[Tensor]) -> list[Tensor]:
    return [
        t
        for t in scaled
        if (axis := t.quantization.axis) and (axis < 0 or 0 < len(t.shape) <= axis)
    ]


def with_other_scale_count(scaled: Iterable[Tensor]) -> list[Tensor]:
    return [t for t in scaled if t.quantization.count > 1 and _miscounted(t)]


def _miscounted(tensor: Tensor) -> bool:
    count, axis = tensor.quantization.count, tensor.quantization.axis
    if not tensor.shape:  # which can also mean that it is not known yet, and LiteRT lets that pass
        return tensor.constant
    return 0 <= axis < len(tensor.shape) and tensor.shape[axis] != count


Crossing = tuple[Subgraph, list[tuple[Tensor, Tensor]], list[tuple[Tensor, Tensor]]]


def calls(node: Node, subgraphs: Sequence[Subgraph]) -> Iterator[Breach | Crossing]:
    """For each callee: why it does not fit, or the arguments and results, paired with its own."""
    for option in CALLEES[node.opcode]:
        index = node.op.option(option)
        if index not in range(len(subgraphs)):
            yield Breach(ABSENT, f"subgraph {index}", f"0 to {len(subgraphs) - 1}")
            continue
        callee, arguments = subgraphs[index], node.arguments
        is_condition = option == "cond_subgraph_index"  # it returns only a flag
        counts = len(arguments), 1 if is_condition else len(node.op.outputs)
        if counts != (len(callee.inputs), len(callee.outputs)):
            found = f"subgraph {index}: {len(callee.inputs)} in, {len(callee.outputs)} out"
            yield Breach(ABSENT, found, f"{counts[0]} in, {counts[1]} out")
            continue
        results = [] if is_condition else list(zip(node.op.outputs, callee.outputs, strict=True))
        yield callee, list(zip(arguments, callee.inputs, strict=True)), results
