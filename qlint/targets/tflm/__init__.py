"""TFLite Micro's reference kernels: what they refuse, and what only they compute wrongly."""

from qlint.ir.ops import COMPILED
from qlint.kernels.fact import TFLM
from qlint.targets.framework.constraints import Outcome
from qlint.targets.framework.remedies import TO_INT8, Remedy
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
        "a hybrid, float16 or uint8 model",
        TO_INT8,
        codes=["hybrid-layer", "hybrid-lstm", "float16-tensor", "uint8-operator"],
    ),
    Remedy(
        "TILE from Keras 3's UpSampling2D",
        'use tf.image.resize(x, size, "nearest").',
        codes=[UNSUPPORTED],
        opcodes=["TILE"],
    ),
    Remedy(
        "SELECT from Keras 3's Embedding",
        "use tf.gather(table, ids) in a layer of your own.",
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
        "give them one scale.\n"
        'AI Edge Quantizer: add_static_config(".*", TFLOperationName.FULLY_CONNECTED, 8, 4, '
        "QuantGranularity.TENSORWISE)",
        codes=["per-channel-int4"],
    ),
    Remedy(
        "a per-channel weight-only model",
        "give the weights one scale, or convert to full int8.\n"
        'AI Edge Quantizer: add_weight_only_config(".*", TFLOperationName.ALL_SUPPORTED, 8, '
        "QuantGranularity.TENSORWISE)",
        codes=["per-channel-dequantize"],
        when=lambda node, reason, context: reason.tensor.constant,
    ),
    Remedy(
        "a loop, if it comes from a Keras 3 LSTM",
        "build the model with tf_keras and a fixed batch size, which gives the fused operator.",
        codes=[UNSUPPORTED, "flex-operator", "tensor-type"],
        when=lambda node, reason, context: "WHILE" in context.graph.by_opcode,
    ),
    Remedy(
        "a loop with SLICEs, as from a Keras 3 GRU",
        "build the layer with unroll=True, or use tf_keras's LSTM, which gives the fused operator.",
        codes=["looping-slice"],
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
    ),
)
