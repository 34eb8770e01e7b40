"""Edits that add or remove a QUANTIZE or a DEQUANTIZE."""

from typing import Any

import numpy as np

from qlint.ir.dtypes import FLOATS, INTEGER_RANGE
from qlint.ir.edits import Bypass, Convert, ConvertPort, ExpandFakeQuant, Parameters
from qlint.ir.model import Tensor
from qlint.ir.ops import Trait
from qlint.ir.quantization import real_range, same_parameters, scale_and_zero_point
from qlint.measure.constants import dequantized
from qlint.repair.editor import Editor
from qlint.rewrite.document import is_circle, schema


def convert(editor: Editor, edit: Convert) -> str:
    node, tensor, (scale, zero_point) = edit
    wanted = scale_and_zero_point(scale, zero_point)
    if tensor.constant:
        steps = np.rint(dequantized(editor.graph, node, tensor) / scale) + zero_point
        table = editor.own_constant(node, tensor)
        editor.store(table, tensor.dtype, np.clip(steps, *INTEGER_RANGE[tensor.dtype]))
        editor.set_parameters(table, scale, zero_point)
        return f"quantized its constant input again, with {wanted}"
    inner = editor.new_tensor(tensor, f"_{node.op.index}", tensor.dtype, edit.parameters)
    if tensor in node.op.outputs:
        editor.rewire(node, "outputs", tensor, inner)
        editor.put_after(node, editor.conversion(tensor.subgraph, inner, tensor.index))
        return f"gave the output {wanted}, and put a QUANTIZE after it"
    editor.rewire(node, "inputs", tensor, inner)
    editor.put_before(node, editor.conversion(tensor.subgraph, tensor.index, inner))
    return f"put a QUANTIZE before it, which gives its input {wanted}"


def bypass(editor: Editor, edit: Bypass) -> str:
    node, source, graph = edit.node, edit.source, editor.graph
    result = node.output
    editor.remove(node)
    if source is not node.input and len(graph.consumers[node.input]) == 1:
        editor.remove(graph.producers[node.input])
    alike = source.dtype == result.dtype and (
        source.dtype in FLOATS or same_parameters(source, result)
    )
    if not alike:
        steps = _steps(editor, source, (source.index, result.index))
        for step in steps:
            editor.put_after(node, step)
        through = "one QUANTIZE" if len(steps) == 1 else "two QUANTIZEs, by way of int8"
        return f"replaced both conversions with {through}"
    for reader in graph.consumers.get(result, ()):
        editor.rewire(reader, "inputs", result, source.index)
    if result in graph.outputs:
        editor.replace_port(result, False, source.index)
    return "removed the conversion" if source is node.input else "removed both conversions"


def expand_fake_quant(editor: Editor, edit: ExpandFakeQuant) -> str:
    node, subgraph = edit.node, edit.node.op.subgraph
    rounded = editor.new_tensor(node.output, "_int8", "int8", edit.parameters)
    editor.remove(node)
    editor.put_after(node, editor.conversion(subgraph, node.input.index, rounded))
    editor.put_after(node, editor.conversion(subgraph, rounded, node.output.index))
    return "replaced it with a QUANTIZE and a DEQUANTIZE"


def convert_port(editor: Editor, edit: ConvertPort) -> str:
    port, is_input, inner, dtype = edit
    graph, new = editor.graph, inner.index
    if inner is not port:
        for node in graph.neighbours(port):
            if Trait.CONVERTS in node.row.traits:
                editor.remove(node)
    if dtype != inner.dtype:
        new = editor.new_tensor(inner, f"_{inner.dtype}", dtype, _covering(inner, dtype))
        ends = (new, inner.index) if is_input else (inner.index, new)
        for step in _steps(editor, inner, ends):
            editor.put_at_edge(port.subgraph, is_input, step)
    editor.replace_port(port, is_input, new)
    words = f"made the {'input' if is_input else 'output'} {dtype}"
    parameters = _covering(inner, dtype)
    return f"{words}, with {scale_and_zero_point(*parameters)}" if parameters else words


def _steps(editor: Editor, like: Tensor, ends: tuple[int, int]) -> list[Any]:
    """The conversions between two tensors. LiteRT gets from int16 to uint8 only through int8."""
    source, result = (editor.document.subgraphs[like.subgraph].tensors[end] for end in ends)
    narrows = (source.type, result.type) == (schema.TensorType.INT16, schema.TensorType.UINT8)
    if not narrows or is_circle(editor.document):
        return [editor.conversion(like.subgraph, *ends)]
    given = result.quantization
    middle = editor.new_tensor(like, "_int8", "int8", (given.scale[0], given.zeroPoint[0] - 128))
    return [editor.conversion(like.subgraph, *it) for it in ((ends[0], middle), (middle, ends[1]))]


def _covering(tensor: Tensor, dtype: str) -> Parameters | None:
    """The parameters with which another type spans a tensor's range."""
    if dtype in FLOATS:
        return None
    given, (low, high) = tensor.quantization, INTEGER_RANGE[dtype]
    if high - low == np.ptp(own := INTEGER_RANGE[tensor.dtype]):
        return given.scale, given.zero_point + low - own[0]
    least, most = real_range(tensor)
    if dtype == "int16":
        return max(-least, most) / high, 0
    scale = (most - least) / (high - low)
    return scale, round(low - least / scale)
