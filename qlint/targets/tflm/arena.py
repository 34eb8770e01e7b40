"""Works out the arena from the planned buffers and from what the interpreter keeps."""

from collections.abc import Iterator, Sequence

from qlint.ir.graph import Graph
from qlint.ir.model import Model, Tensor
from qlint.report.arena import Arena, Held, Peak
from qlint.support import wording
from qlint.targets.framework.target import Effect, Placement
from qlint.targets.tflm import allocations
from qlint.targets.tflm.allocations import BOARD, DESKTOP, aligned, tensor_bytes
from qlint.targets.tflm.loading import has_dynamic_inputs
from qlint.targets.tflm.planner import (
    Buffer,
    TangledCallsError,
    Timeline,
    live_bytes,
    planned_bytes,
)

_OFFLINE_PLAN = "OfflineMemoryAllocation"
_PADDING = 64  # between the interpreter's structures, which is not followed to the byte


def _planned_tensors(graph: Graph) -> dict[Tensor, int]:
    model = graph.model
    handles = {node.output for node in graph.select("VAR_HANDLE")}  # they point at its state
    return {
        tensor: aligned(size)
        for tensor in model.tensors
        if not (tensor.variable or tensor in handles or _is_in_file(tensor, model))
        and (size := tensor_bytes(tensor))
    }


def _is_in_file(tensor: Tensor, model: Model) -> bool:
    elsewhere = tensor.decoding or tensor.external or tensor.buffer in model.buffers_behind
    return tensor.size > 0 and not elsewhere


def _omitted(graph: Graph) -> Iterator[str]:
    custom = (node for node in graph.select("CUSTOM") if not allocations.is_known(node))
    if kernels := dict.fromkeys(node.op.custom_code[:40] for node in custom):
        yield f"what the kernel takes for {wording.listing(kernels, most=4)}"
    if has_dynamic_inputs(graph):
        yield "any growth of the dynamic extents from their stored sizes"


def _peak(
    graph: Graph, timeline: Timeline, buffers: Sequence[Buffer], live: Sequence[int]
) -> Peak | None:
    if not timeline.running:
        return None
    step = max(timeline.running, key=live.__getitem__)
    op = timeline.running[step]
    held = [
        Held(tensor.subgraph, tensor.index, tensor.name, size, graph.short_name(tensor.name))
        if tensor
        else Held(op.subgraph, None, "scratch", size, "scratch")
        for size, first, last, tensor in buffers
        if size and first <= step <= last
    ]
    held.sort(key=lambda it: -it.bytes)
    layer = op.outputs[0].name if op.outputs else ""
    return Peak(op.subgraph, op.index, op.opcode, layer, live[step], tuple(held))


def _arena(graph: Graph) -> Arena:
    timeline = Timeline(graph.model)
    scratch = {node.op: sizes for node in graph.nodes if (sizes := allocations.scratch(node))}
    buffers = timeline.buffers(_planned_tensors(graph), scratch)
    live, omitted = live_bytes(buffers, timeline.step), list(_omitted(graph))
    planned = planned_bytes(buffers)
    if planned is None:
        omitted.append("the gaps between buffers, since so many are in use together")
    activations = max(live) if planned is None else planned
    requests = sum(map(len, scratch.values()))
    board, desktop = (allocations.persistent(graph, it, requests) for it in (BOARD, DESKTOP))
    rising = sorted(timeline.running, key=live.__getitem__)  # an operator may run at several steps
    at_operators = {((op := timeline.running[n]).subgraph, op.index): live[n] for n in rising}
    busiest = max(activations, allocations.loading(graph, len(buffers), requests))
    return Arena(
        activations,
        activations + desktop,
        activations + board,
        aligned(busiest + desktop + _PADDING),
        _peak(graph, timeline, buffers, live),
        tuple(omitted),
        at_operators,
    )


def _measure(placement: Placement) -> None:
    if placement.verdict == "refused":
        return
    if _OFFLINE_PLAN in placement.graph.model.metadata:
        placement.no_arena = "the model has a memory plan of its own, which qlint does not read"
    else:
        try:
            placement.arena = _arena(placement.graph)
        except TangledCallsError:
            placement.no_arena = "its subgraphs call each other too often to follow"
    if placement.no_arena:
        placement.remarks.append(f"the arena is unknown, since {placement.no_arena}")


EFFECT = Effect(
    "The verdict gives the arena that the model needs, which `--max-arena` holds to a budget.",
    _measure,
)
