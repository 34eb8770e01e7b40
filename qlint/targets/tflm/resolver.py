"""The methods of `MicroMutableOpResolver` that register a model's kernels."""

from qlint.ir.graph import Node
from qlint.ir.ops import SEQUENCE_LSTM, TFLM_DECODE
from qlint.targets.framework.target import UNSUPPORTED, Effect, Placement
from qlint.targets.tflm.allocations import kernel_name
from qlint.targets.tflm.loading import SHIPPED_CUSTOM

# The others are named after their operator.
_IRREGULAR = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    SEQUENCE_LSTM: "UnidirectionalSequenceLSTM",
    TFLM_DECODE: "Decode",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
    "ethos-u": "EthosU",
}


def _literal(text: str) -> str:
    """A C++ string. An octal escape ends after three digits, and "??/" may be a trigraph."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(escaped)}"'


def _call(node: Node) -> tuple[str, str]:
    """A method and its arguments."""
    name = kernel_name(node)
    if node.opcode == "CUSTOM" and name not in (*SHIPPED_CUSTOM, "ethos-u"):
        return "AddCustom", f"{_literal(node.op.custom_code)}, &your_registration"
    regular = name.title().replace("_", "") if name.isupper() else name.removeprefix("Signal")
    return f"Add{_IRREGULAR.get(name, regular)}", ""


def _register(placement: Placement) -> None:
    reasons = (reason for reasons in placement.reasons.values() for reason in reasons)
    if placement.refusals or any(reason.code == UNSUPPORTED for reason in reasons):
        return
    kinds = {(node.opcode, node.op.custom_code): node for node in placement.graph.nodes}
    placement.registrations = sorted(set(map(_call, kinds.values())))


EFFECT = Effect(
    "The verdict names the kernels to register, and `--verbose` gives the lines to paste.",
    _register,
)
