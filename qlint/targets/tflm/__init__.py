"""TFLite Micro's reference kernels: what they refuse, and what only they compute wrongly."""

from qlint.ir.graph import Node
from qlint.ir.ops import COMPILED
from qlint.targets.framework.constraints import Outcome, Reason
from qlint.targets.framework.remedies import TO_INT8, Remedy, on
from qlint.targets.framework.table import by_operator
from qlint.targets.framework.target import UNSUPPORTED, Placement, Target
from qlint.targets.tflm import kernels, loading, miscomputed, parameters, shapes


def _is_weight_only(node: Node | None, reason: Reason, placement: Placement) -> bool:
    return reason.code == "per-channel-dequantize" and reason.tensor.constant


def _is_program(node: Node | None, reason: Reason, placement: Placement) -> bool:
    return node is not None and node.op.custom_code in COMPILED


def _has_loop(node: Node | None, reason: Reason, placement: Placement) -> bool:
    lacks_kernel = reason.code in (UNSUPPORTED, "flex-operator", "tensor-type")
    return lacks_kernel and "WHILE" in placement.graph.by_opcode


_REMEDIES = (
    Remedy(
        "a hybrid, float16 or uint8 model",
        TO_INT8,
        on("hybrid-layer hybrid-lstm float16-tensor uint8-operator"),
    ),
    Remedy(
        "TILE from Keras 3's UpSampling2D",
        'use tf.image.resize(x, size, "nearest").',
        on(UNSUPPORTED, "TILE"),
    ),
    Remedy(
        "SELECT from Keras 3's Embedding",
        "use tf.gather(table, ids) in a layer of your own.",
        on(UNSUPPORTED, "SELECT"),
    ),
    Remedy(
        "an integer EXP, as from softplus", "change the activation.", on("operator-types", "EXP")
    ),
    Remedy(
        "per-channel int4 dense weights",
        "give them one scale.\n"
        'AI Edge Quantizer: add_static_config(".*", TFLOperationName.FULLY_CONNECTED, 8, 4, '
        "QuantGranularity.TENSORWISE)",
        on("per-channel-int4"),
    ),
    Remedy(
        "a per-channel weight-only model",
        "give the weights one scale, or convert to full int8.\n"
        'AI Edge Quantizer: add_weight_only_config(".*", TFLOperationName.ALL_SUPPORTED, 8, '
        "QuantGranularity.TENSORWISE)",
        _is_weight_only,
    ),
    Remedy(
        "a loop, if it comes from a Keras 3 LSTM",
        "build the model with tf_keras and a fixed batch size, which gives the fused operator.",
        _has_loop,
    ),
    Remedy(
        "a compiled program",
        "it runs only on its accelerator, through the kernel from that accelerator's maker.",
        _is_program,
    ),
)

TARGETS = (
    Target(
        name="tflm",
        title="TFLite Micro",
        source="tflite-micro 0.dev20261023, reference kernels, release build",
        verified=(
            "The tests run every kernel on the tflite-micro wheel, with each type and rank and on "
            "both sides of each limit, and compare its numbers with LiteRT's. Optimized kernels "
            "such as CMSIS-NN, and whether the model fits the arena, are not covered."
        ),
        failure=Outcome.REFUSED,
        general=(shapes.NO_EMPTY_OUTPUT,),
        operators=by_operator(
            *(m.TABLE for m in (kernels, shapes, parameters, loading, miscomputed))
        ),
        effects=loading.EFFECTS,
        remedies=_REMEDIES,
    ),
)
