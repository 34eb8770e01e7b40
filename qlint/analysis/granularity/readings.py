"""Which operands the verifier looks at, and how it reads them.

`OneReading` is Samsung ONE's way. `Reading` holds every departure that qlint makes from it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import Trait
from qlint.ir.quantization import is_quantized

ONE_OPERATORS = frozenset(
    """ADD ARG_MAX AVERAGE_POOL_2D BATCH_TO_SPACE_ND CAST CONCATENATION CONV_2D DEPTHWISE_CONV_2D
    DEPTH_TO_SPACE DIV ELU FLOOR FLOOR_DIV FULLY_CONNECTED GELU GREATER GREATER_EQUAL INSTANCE_NORM
    LOCAL_RESPONSE_NORMALIZATION LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD MUL NOT_EQUAL ONE_HOT PACK PAD
    PADV2 POW PRELU REDUCE_MAX RELU RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RSQRT SLICE
    SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT STRIDED_SLICE SUM TANH TRANSPOSE
    TRANSPOSE_CONV UNPACK""".split()  # noqa: SIM905
)
INDEX_ARITHMETIC = frozenset({"ADD", "MUL", "CONCATENATION"})


def quantized_for_one(tensor: Tensor) -> bool:
    """ONE's test, which calibration statistics alone also pass."""
    q = tensor.quantization
    return bool((q.min_count and q.max_count) or (q.count and q.zero_point_count))


def grain_of(weights: Tensor, axis: int) -> str:
    """`layer`, `channel`, `block`, or `either` for one scale on one channel."""
    quantization = weights.quantization
    if quantization.count == 1:
        return "either" if weights.shape[axis : axis + 1] in ((1,), ()) else "layer"
    blocks = quantization.blocks
    multi_axis_channels = blocks and blocks.axes is not None and blocks.size == 0
    return "channel" if quantization.count or multi_axis_channels else "block"


class OneReading:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def live(self) -> set[Node]:
        return self.graph.upstream(self.graph.outputs)

    @cached_property
    def used(self) -> set[Tensor]:
        return {tensor for node in self.live for tensor in node.op.inputs} | self.graph.outputs

    def nodes(self) -> Iterable[Node]:
        return (n for n in self.graph.nodes if n.opcode in ONE_OPERATORS and n in self.live)

    def activations(self, node: Node) -> Sequence[Tensor]:
        """The operands that need one scale in every mode."""
        if node.opcode in INDEX_ARITHMETIC and node.output.dtype in ("int32", "int64"):
            return ()
        if node.opcode == "ARG_MAX" or Trait.COMPARES in node.row.traits:
            return node.data
        tensors = [*(tensor for tensor in node.op.outputs if tensor in self.used), *node.data]
        if node.opcode == "CAST":
            return list(filter(self._demands_scale, tensors))
        if node.opcode == "RESHAPE" and not any(map(self._demands_scale, tensors)):
            return ()
        return tensors

    def _demands_scale(self, tensor: Tensor) -> bool:
        return quantized_for_one(tensor) or not self.graph.has_source(tensor)

    def weights(self, node: Node) -> Sequence[Tensor]:
        """The operands that the mode applies to."""
        return node.operands("weights")

    def bias(self, node: Node) -> Tensor:
        return ABSENT if node.bias.computed else node.bias

    def is_stored(self, weights: Tensor) -> bool:
        return not weights.computed

    def is_per_tensor(self, tensor: Tensor) -> bool:
        # ONE makes no node for a tensor that nothing gives values to, and fails whatever reads it.
        q = tensor.quantization
        return q.count == q.zero_point_count == 1 and self.graph.has_source(tensor)

    def is_per_channel(self, tensor: Tensor, axis: int) -> bool:
        q = tensor.quantization
        if not quantized_for_one(tensor) or q.axis != axis or not 0 <= axis < len(tensor.shape):
            return False
        dynamic = tensor.signature[axis : axis + 1] == (-1,)
        return q.count == q.zero_point_count == (0 if dynamic else tensor.shape[axis])


class Reading(OneReading):
    def __init__(self, graph: Graph, withheld: Collection[Tensor | Node] = ()) -> None:
        super().__init__(graph)
        self._withheld = withheld

    def activations(self, node: Node) -> Sequence[Tensor]:
        # Conversions to and from float take scales per channel, and moving values reads no scale.
        traits = node.row.traits
        if Trait.RESCALES not in traits and not self._blends_or_requantizes(node):
            return ()
        tensors = (node.output, *node.data)
        # Computed weights are activations.
        if node.weights is not ABSENT and self.graph.stored(node.weights) is ABSENT:
            tensors += (node.weights,)
        # Float tensors belong to the policy family. Indices, shapes and bools are exempt.
        return [
            tensor for tensor in tensors if tensor.quantization.count != 1 and self._judged(tensor)
        ]

    def weights(self, node: Node) -> Sequence[Tensor]:
        # LiteRT needs one scale for PRELU's slopes, whatever the mode.
        if node.opcode == "PRELU" and self.graph.model.format == "tflite":
            return ()
        stored = map(self.graph.stored, node.operands("weights"))
        return [tensor for tensor in stored if self._judged(tensor)]

    def bias(self, node: Node) -> Tensor:
        bias = node.bias
        scaled = bias.constant and bias.quantization.count and is_quantized(node.weights)
        return bias if scaled and bias not in self._withheld else ABSENT

    def is_stored(self, weights: Tensor) -> bool:
        return True  # `weights` has looked through DEQUANTIZE and DENSIFY already

    def is_per_tensor(self, tensor: Tensor) -> bool:
        return tensor.quantization.count == 1

    def is_per_channel(self, tensor: Tensor, axis: int) -> bool:
        # One channel with one scale satisfies both modes, whatever the axis says.
        quantization = tensor.quantization
        if quantization.count > 1:
            # An axis that the tensor lacks is the parameters family's to report.
            return quantization.axis == axis or quantization.axis not in range(len(tensor.shape))
        grain = grain_of(tensor, axis)
        if grain == "channel" and quantization.blocks:
            return quantization.blocks.axes == (axis,)
        return grain == "either"

    def _blends_or_requantizes(self, node: Node) -> bool:
        traits = node.row.traits
        if node.opcode == "QUANTIZE":
            return is_quantized(node.input)
        return Trait.COMPARES in traits or (
            Trait.SAME_SCALE in traits and Trait.MOVES not in traits
        )

    def _judged(self, tensor: Tensor) -> bool:
        return is_quantized(tensor) and tensor not in self._withheld
