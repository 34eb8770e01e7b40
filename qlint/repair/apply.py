"""Carries out one round of edits on a model."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from qlint.ir import edits
from qlint.ir.edits import Edit
from qlint.ir.graph import Graph
from qlint.measure.reference import Reference
from qlint.repair import conversions, weights
from qlint.repair.editor import Editor
from qlint.rewrite.document import Document
from qlint.support.errors import ModelError

# These list where each tensor lies, or how it is packed, by its index.
_TENSOR_PLANS = ("OfflineMemoryAllocation", "COMPRESSION_METADATA")
# These go by the operators' places, or by how long each tensor is in use.
_OPERATOR_PLANS = (
    "OfflineMemoryAllocation",
    "ONE_execution_plan_table",
    "model_control_dependencies",
)


def apply(
    document: Document, graph: Graph, wanted: Sequence[Edit], reference: Reference | None
) -> list[str | None]:
    """For each edit, what was done; None if it must wait for the next round, or cannot be done."""
    editor = Editor(document, graph)
    doers = _DOERS.copy()
    doers[edits.Requantize] = partial(weights.requantize, reference=reference)
    touched: set[object] = set()
    done: list[str | None] = []
    for edit in wanted:
        parts = set(_parts(edit, graph))
        done.append(doers[type(edit)](editor, edit) if touched.isdisjoint(parts) else None)
        touched |= parts if done[-1] else set()
    editor.finish()
    tensors = sum(len(subgraph.tensors or ()) for subgraph in document.subgraphs)
    for happened, plans, words in (
        (tensors > len(graph.model.tensors), _TENSOR_PLANS, "add tensors"),
        (editor.moves_operators, _OPERATOR_PLANS, "add or remove operators"),
    ):
        if happened and (plan := next((p for p in plans if p in graph.model.metadata), None)):
            raise ModelError(
                f"the repair would {words}, and the metadata {plan} would then be wrong; repair "
                "the model before that is added"
            )
    return done


def _parts(edit: Edit, graph: Graph) -> Iterable[object]:
    """What an edit changes. Two that share any of it would each work from a stale view."""
    if isinstance(edit, edits.SetAxis | edits.SetParameters):
        return edit.tensor, *graph.neighbours(edit.tensor)
    if isinstance(edit, edits.ConvertPort):
        return *graph.neighbours(edit.port), *graph.neighbours(edit.inner), edit.port
    if isinstance(edit, edits.Bypass):
        node = edit.node
        new_port = [edit.source] if node.output in graph.outputs else []
        return *graph.neighbours(node.output), graph.producers.get(node.input, node), *new_port
    if isinstance(edit, edits.Requantize):
        stored = graph.stored(edit.node.weights)
        return (edit.node,) if stored is edit.node.weights else (stored,)
    if isinstance(edit, edits.RescaleBias | edits.Convert | edits.ExpandFakeQuant):
        return (edit.node,)
    if isinstance(edit, edits.SetVersion):
        return (edit.node or "unused codes",)
    return (edit,)


def _set_axis(editor: Editor, edit: edits.SetAxis) -> str:
    editor.tensor(edit.tensor).quantization.quantizedDimension = edit.axis
    return f"set quantized_dimension to {edit.axis}"


def _set_parameters(editor: Editor, edit: edits.SetParameters) -> str:
    tensor, scale, zero_point = edit
    given = tensor.quantization
    scales, axis = (given.scales, given.axis) if scale is None else (scale, 0)
    editor.set_parameters(editor.tensor(tensor), scales, zero_point, axis)
    return (
        "wrote a zero point for each scale"
        if scale is None
        else "gave the tensor the scale and zero point of the operator's other side"
    )


def _point_signature(editor: Editor, edit: edits.PointSignature) -> str:
    signature = editor.document.signatureDefs[edit.signature]
    entries = signature.inputs if edit.is_input else signature.outputs
    entries[edit.entry].tensorIndex = edit.tensor.index
    return f"pointed the signature at tensor {edit.tensor.index}"


def _set_version(editor: Editor, edit: edits.SetVersion) -> str:
    if edit.node is None:
        return "removed unused entries from the list of operator types"  # as every round does
    editor.operator(edit.node).opcodeIndex = editor.code(edit.node.opcode, edit.version)
    return f"set the operator's version to {edit.version}"


def _bring_inside(editor: Editor, edit: edits.BringInside) -> str:
    for buffer in editor.document.buffers:
        buffer.offset = 0
    return "moved the weights from behind the flatbuffer into it"


_DOERS: dict[type, Callable[[Editor, Any], str | None]] = {
    edits.SetAxis: _set_axis,
    edits.SetParameters: _set_parameters,
    edits.RescaleBias: weights.rescale_bias,
    edits.Convert: conversions.convert,
    edits.Bypass: conversions.bypass,
    edits.ExpandFakeQuant: conversions.expand_fake_quant,
    edits.ConvertPort: conversions.convert_port,
    edits.PointSignature: _point_signature,
    edits.SetVersion: _set_version,
    edits.BringInside: _bring_inside,
}
