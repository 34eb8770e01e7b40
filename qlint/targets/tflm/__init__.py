"""TFLite Micro's reference kernels: what they refuse, and what only they compute wrongly."""

from qlint.ir.ops import COMPILED
from qlint.kernels.fact import TFLM
from qlint.targets.framework.constraints import Outcome
from qlint.targets.framework.remedies import FLEX, TO_INT8, Remedy
from qlint.targets.framework.table import by_operator
from qlint.targets.framework.target import UNSUPPORTED, Target
from qlint.targets.tflm import (
    arena,
    decode,
    kernels,
    loading,
    miscomputed,
    parameters,
    resolver,
    shapes,
)

_REMEDIES = (
    Remedy(
        "a dynamic-range, float16 or uint8 model",
        TO_INT8,
        codes=["hybrid-layer", "hybrid-lstm", "float16-tensor", "uint8-operator"],
    ),
    FLEX,
    Remedy(
        "TILE",
        "resize or concatenate in its place.\n<no-tile>",
        codes=[UNSUPPORTED],
        opcodes=["TILE"],
    ),
    Remedy(
        "SELECT",
        "replace the layer that has it.\n<no-select>",
        codes=[UNSUPPORTED],
        opcodes=["SELECT"],
    ),
    Remedy(
        "an integer EXP, as from softplus",
        "change the activation.",
        codes=["operator-types"],
        opcodes=["EXP"],
    ),
    Remedy(
        "per-channel int4 dense weights",
        "give them one scale.\n<per-tensor-int4>",
        codes=["per-channel-int4"],
    ),
    Remedy(
        "a per-channel weight-only model",
        "convert it to full int8, or give the weights one scale.\n<per-tensor-weight-only>",
        codes=["per-channel-dequantize"],
        when=lambda node, reason, context: reason.tensor.constant,
    ),
    Remedy(
        "a loop",
        "if it is a recurrent layer, have it fused or unrolled.\n<fused-lstm>\n<unroll>",
        codes=[UNSUPPORTED, "flex-operator", "tensor-type", "looping-slice"],
        when=lambda node, reason, context: "WHILE" in context.graph.by_opcode,
    ),
    Remedy(
        "weights outside the flatbuffer",
        "write the model as one file under 2 GB, with no external weights or buffer offsets.",
        codes=["outside-data"],
    ),
    Remedy(
        "stored shapes that are missing or out of date",
        "TFLite Micro does not work shapes out, so give every input a fixed one.\n<fixed-batch>",
        codes=["stale-shape", "image-rank", "reshape-size", "computed-shape"],
    ),
    Remedy(
        "a fused activation on int32",
        "make it an operator of its own, such as a MAXIMUM with 0.",
        codes=["int32-activation"],
    ),
    Remedy(
        "a calibrated output",
        "give it that scale and zero point, and put a QUANTIZE after it.",
        codes=["tanh-output", "int8-softmax-output"],
    ),
    Remedy(
        "many classes",
        "remove the SOFTMAX and use the logits, unless a few classes always stand out.",
        codes=["softmax-classes"],
    ),
    Remedy(
        "SPACE_TO_BATCH_ND from a dilated convolution",
        "pad with a layer of your own, and give the convolution VALID padding on a size that its "
        "dilation divides.",
        codes=["batch-padding"],
    ),
    Remedy(
        "a compiled program",
        "it runs only on its accelerator, through the kernel from that accelerator's maker.",
        when=lambda node, reason, context: node is not None and node.op.custom_code in COMPILED,
    ),
)

TARGETS = (
    Target(
        name="tflm",
        title="TFLite Micro",
        tool="tflite-micro 0.dev20261023 with reference kernels",
        source="tflite-micro 0.dev20261023, reference kernels, release build",
        verified=(
            "The tests run every kernel on the tflite-micro wheel, with each type and rank and on "
            "both sides of each limit, and compare its numbers with LiteRT's. Optimized kernels "
            "such as CMSIS-NN are not covered."
        ),
        failure=Outcome.REFUSED,
        general=(shapes.NO_EMPTY_OUTPUT,),
        operators=by_operator(
            *(m.TABLE for m in (kernels, shapes, parameters, loading, decode, miscomputed))
        ),
        effects=(*loading.EFFECTS, arena.EFFECT, resolver.EFFECT),
        remedies=_REMEDIES,
        runtime=TFLM,
        other_codes=kernels.REQUIREMENTS,
    ),
)
