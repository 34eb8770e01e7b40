"""QL51x: float operators inside a quantized model, and conversions that achieve nothing."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from qlint.analysis.scheme import INTEGER
from qlint.ir.dtypes import FLOATS, NARROW
from qlint.ir.edits import Edit, ExpandFakeQuant, bypass
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import NO_ROW, Trait
from qlint.ir.quantization import parameters, real_range, same_parameters
from qlint.report.findings import Level
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit
from qlint.support.wording import listing

# These handle float tensors without computing in float, or are judged by another rule.
_NOT_COMPUTING = frozenset(
    {"QUANTIZE", "DEQUANTIZE", "CAST", "DENSIFY", "FAKE_QUANT", "SHAPE", "RANK"}
    | {"IF", "WHILE", "STABLEHLO_COMPOSITE"}
)


class _Region(NamedTuple):
    """Float operators that are joined by float tensors."""

    nodes: list[Node]
    enclosed: bool  # quantized values come in, and what goes out is quantized again


def _float_regions(visit: Visit) -> list[_Region]:
    if visit.scheme not in (*INTEGER, "mixed"):
        return []
    graph = visit.graph
    touching = {
        node
        for tensor in graph.suspect_tensors(lambda it: it.dtype in FLOATS and not it.constant)
        if graph.stored(tensor) is ABSENT
        for node in graph.neighbours(tensor)
        if node.row is not NO_ROW
    }
    regions, crossed = [], set[Tensor]()
    while touching:
        members = [touching.pop()]
        for node in members:  # grows as the region is explored
            for tensor in (*node.op.inputs, *node.op.outputs):
                if tensor.dtype in FLOATS and not tensor.constant and tensor not in crossed:
                    crossed.add(tensor)
                    joined = touching.intersection(graph.neighbours(tensor))
                    touching -= joined
                    members += joined
        opcodes = {node.opcode for node in members}
        computing = [n for n in members if _computes(visit, n) and n not in visit.withheld]
        if computing:
            computing.sort(key=lambda node: node.position)
            regions.append(_Region(computing, {"QUANTIZE", "DEQUANTIZE"} <= opcodes))
    return sorted(regions, key=lambda region: region.nodes[0].position)


def _computes(visit: Visit, node: Node) -> bool:
    if node.opcode == "EMBEDDING_LOOKUP" and node.weights.quantized:  # it only dequantizes rows
        return visit.policy.scheme in INTEGER
    return node.opcode not in _NOT_COMPUTING


def _report(visit: Visit, nodes: list[Node], key: str, where: str) -> Iterator[Problem]:
    if not nodes:
        return
    from qlint.remedies.floats import advice  # late: a run with no findings needs none

    asked = visit.policy.scheme
    if asked in INTEGER:
        level: Level = "error"
    elif asked == "mixed" or (not key and all(Trait.MOVES in n.row.traits for n in nodes)):
        level = "note"
    else:
        level = "warning"
    opcodes = listing(sorted({node.opcode for node in nodes}))
    message = f"{{n}} {{operator runs|operators run}} in float {where}: {opcodes}"
    cause = Cause(key, message, level, advice(nodes, visit.scheme, visit.converter, not key))
    expected = visit.scheme if visit.scheme in INTEGER else "integers"
    for node in nodes:
        tensor = next(t for t in (*node.op.outputs, *node.op.inputs) if t.dtype in FLOATS)
        yield Problem(node, tensor, tensor.dtype, expected, cause)


@rule(
    "QL510", "warning", "operators run in float between DEQUANTIZE and QUANTIZE", causes="OPERATOR"
)
def float_island(visit: Visit) -> Iterator[Problem]:
    """Operators inside a quantized model run in float, between a DEQUANTIZE and a QUANTIZE.

    Converters leave an operator with no integer kernel in float and do not say so, even with
    TFLITE_BUILTINS_INT8. It splits an accelerator's work in two, and is slow without an FPU.
    Islands of the same operators are one finding. It is an error under an integer `--scheme`.

    Fix: quantize these operators. A finding has only the advice that fits its own.
    <quantize-operator>
    Some need more than that.
    <float-operators>
    """
    for region in visit.shared(_float_regions):
        if region.enclosed:
            key = "+".join(sorted({node.opcode for node in region.nodes}))
            yield from _report(visit, region.nodes, key, "inside the model")


@rule("QL511", "warning", "operators run in float at the model's edges")
def float_edge(visit: Visit) -> Iterator[Problem]:
    """Operators run in float before the first QUANTIZE, or after the last DEQUANTIZE.

    They run on the CPU, but do not split the quantized part. The conversions of a float input or
    output are not reported; `--io` is for those. It is an error under an integer `--scheme`, and
    otherwise a note if the operators only move values. An EMBEDDING_LOOKUP that gives floats from a
    quantized table is reported only under an integer `--scheme`.

    Fix: quantize these operators, replace them, or move them into the application. A finding has
      advice for each of its operators. For the table of an EMBEDDING_LOOKUP:
    <8-bit-embedding>
    """
    nodes = [
        n for region in visit.shared(_float_regions) if not region.enclosed for n in region.nodes
    ]
    return _report(visit, nodes, "", "at the model's edges")


@rule(
    "QL512",
    "warning",
    "{n} FAKE_QUANT {operator is|operators are} left from training",
    repair="removes one that lies beside a conversion, and keeps its clamping.",
)
def leftover_fake_quant(visit: Visit) -> Iterator[Problem]:
    """A FAKE_QUANT from quantization-aware training is still in the model.

    It computes in float what conversion should have made integer. LiteRT runs it; TFLite Micro and
    accelerators do not.

    Fix: convert again, and tell the converter to quantize.
    <simulated>
    """
    for node in visit.nodes("FAKE_QUANT"):
        yield Problem(node, node.output, fix=_without_fake_quant(visit, node))


def _without_fake_quant(visit: Visit, node: Node) -> Edit | None:
    graph, (low, high) = visit.graph, map(node.op.option, ("min", "max"))
    maker, readers = graph.producers.get(node.input), graph.consumers.get(node.output, ())
    beside = [maker.input] if maker and maker.opcode == "DEQUANTIZE" else []
    if len(readers) == 1 and readers[0].opcode == "QUANTIZE":
        beside.append(readers[0].output)
    ranges = [real_range(t) for t in beside if t.dtype in NARROW and t.quantization.count == 1]
    if not ranges or not low <= 0 <= high or (step := (high - low) / 255) <= 0:
        return None
    if any(low - step <= least and most <= high + step for least, most in ranges):
        return bypass(graph, node, node.input)  # it clamps nothing that the conversion lets by
    is_plain = node.op.option("num_bits") == 8 and not node.op.option("narrow_range")
    return ExpandFakeQuant(node, (step, round(-low / step) - 128)) if is_plain else None


_REQUANTIZES = Cause(
    "requantizes",
    "{n} DEQUANTIZE and QUANTIZE {pair goes|pairs go} through float where one QUANTIZE would do",
    "note",
    "replace each pair with one integer QUANTIZE.",
)
_IDENTITY = Cause(
    "identity",
    "{n} QUANTIZE {operator has|operators have} the same parameters on both sides",
    "note",
    "remove the operator; it only copies.",
)
_SIMULATED = Cause(
    "simulated",
    "{n} QUANTIZE and DEQUANTIZE {pair only simulates|pairs only simulate} quantization; the "
    "layers compute in float",
    help="convert again, and tell the converter to quantize.\n<simulated>",
)
_ROUNDS = Cause(
    "rounds",
    "{n} QUANTIZE and DEQUANTIZE {pair rounds and clamps|pairs round and clamp} float values",
    "note",
    "removing a pair changes the numbers slightly; quantize the operators around it instead.",
)


@rule(
    "QL513",
    "warning",
    "{n} {pair|pairs} of conversions {cancels|cancel} out",
    repair="removes what changes nothing, and makes a DEQUANTIZE and a QUANTIZE one QUANTIZE.",
    causes="requantizes identity simulated rounds",
)
def redundant_conversion(visit: Visit) -> Iterator[Problem]:
    """Values are converted and converted straight back.

    A DEQUANTIZE and a QUANTIZE with equal parameters change nothing, yet cost two passes and split
    an accelerator's work. With other parameters, or in the other order, the pair does change the
    values, and is a note. Such pairs around float layers are what quantization-aware training
    leaves when the converter is not told to quantize.

    Fix: remove the pair, or convert the whole model in one go in place of joining converted parts.
    """
    graph = visit.graph

    @cache
    def has_other_use(tensor: Tensor) -> bool:
        return tensor in graph.outputs or len({n.opcode for n in graph.consumers[tensor]}) > 1

    for node in visit.nodes(Trait.CONVERTS):
        if graph.stored(node.input) is not ABSENT:
            continue  # weights are converted once, at load
        if node.opcode == "QUANTIZE" and _alike(node.input, node.output):
            found, fix = parameters(node.output), bypass(graph, node, node.input)
            yield Problem(node, node.output, found, "no conversion", _IDENTITY, fix=fix)
            continue
        first = graph.producers.get(node.input)
        if not first or Trait.CONVERTS not in first.row.traits or has_other_use(node.input):
            continue
        types = f"{first.input.dtype} to {node.input.dtype} to {node.output.dtype}"
        fix = bypass(graph, node, first.input)
        lossless = node.input.dtype in FLOATS or _same_values(first.input, node.input)
        if _alike(first.input, node.output) and lossless:
            yield Problem(node, node.output, types, "no conversion", USUAL, fix=fix)
        elif node.input.dtype in FLOATS:
            yield Problem(node, node.output, types, "one QUANTIZE", _REQUANTIZES, fix=fix)
        elif first.input.dtype in FLOATS and node.output.dtype in FLOATS:
            cause = _ROUNDS if visit.scheme in (*INTEGER, "mixed") else _SIMULATED
            yield Problem(node, node.output, types, cause=cause)


def _alike(one: Tensor, other: Tensor) -> bool:
    return one.dtype == other.dtype and one.dtype in NARROW and same_parameters(one, other)


def _same_values(one: Tensor, other: Tensor) -> bool:
    """As between int8 and uint8 with equal scales, and zero points 128 apart."""
    narrow = one.dtype in NARROW and other.dtype in NARROW
    return narrow and real_range(one) == real_range(other)
