"""XNNPACK, LiteRT's default accelerator for the CPU. LiteRT's own kernels run what it leaves."""

from qlint.ir.graph import Node
from qlint.kernels.fact import XNNPACK
from qlint.kernels.releases import NEWEST
from qlint.targets.framework import delegates
from qlint.targets.framework.constraints import Outcome, Reason
from qlint.targets.framework.context import Context
from qlint.targets.framework.remedies import ALREADY_COMPILED, TO_INT8, Remedy
from qlint.targets.framework.table import by_operator
from qlint.targets.framework.target import Cost, Effect, Placement, Target
from qlint.targets.framework.verdict import percent
from qlint.targets.xnnpack.operators import TABLE, unpacked

# Shares of the multiply-accumulates: of all that is left, and of one cause, that are a warning
_COSTLY, _COSTLY_PART = 0.1, 0.01

_FOR_LEFT = Reason(
    "weights-for-left-operator",
    "it unpacks weights only if it takes every operator that reads them",
    "a reader that is left",
)
_UNUSED_HANDLE = Reason(
    "variable-left", "it takes a variable only if it takes a read or a write of it", "neither"
)


def _unpack(placement: Placement) -> None:
    graph, known = placement.graph, placement.shared(unpacked)
    nodes = [graph.producers[tensor] for tensor in known]
    for node in nodes:
        if node not in placement.malformed:
            placement.reasons.pop(node, None)
    left = [
        node
        for node in nodes
        if any(
            reader.output not in known and not placement.accepts(reader)
            for reader in graph.consumers.get(node.output, ())
        )
    ]
    for node in left:
        placement.reject(node, _FOR_LEFT)


def _handles(placement: Placement) -> None:
    for node in placement.graph.select("VAR_HANDLE"):
        if not any(map(placement.accepts, placement.graph.consumers.get(node.output, ()))):
            placement.reject(node, _UNUSED_HANDLE)


def _total_macs(context: Context) -> int:
    return sum(max(node.macs, 0) for node in context.graph.nodes)


def _cost(code: str, nodes: list[Node], placement: Placement) -> Cost:
    def share(nodes: list[Node]) -> float:
        macs = sum(max(node.macs, 0) for node in nodes)
        return macs and macs / placement.shared(_total_macs)

    own = share(nodes)
    if not own:
        return Cost(True, "this seldom matters: these do none of the multiply-accumulates.")
    slight = own < _COSTLY_PART or (own < _COSTLY and share(list(placement.reasons)) < _COSTLY)
    return Cost(slight, f"these do {percent(own)} of the multiply-accumulates, on slower kernels.")


_EFFECTS = (
    Effect(
        f"`{_FOR_LEFT.code}`: {_FOR_LEFT.requirement}. That is all that it asks of an operator "
        "that unpacks a sparse, float16 or int8 constant.",
        _unpack,
        ["DENSIFY", "DEQUANTIZE"],
    ),
    Effect(f"`{_UNUSED_HANDLE.code}`: {_UNUSED_HANDLE.requirement}.", _handles, ["VAR_HANDLE"]),
    delegates.kernel_failures(
        "The model is refused if XNNPACK claims an operator and then fails on it, or leaves one "
        "that LiteRT's own kernels do not take. The page of `litert` lists both.",
        lambda fact: delegates.stops(fact, XNNPACK),
    ),
)

_REMEDIES = (
    ALREADY_COMPILED,
    Remedy(
        "int16 activations",
        "a 16x8 MobileNet ran 14 times slower than its int8 version on x86-64. Stay in float, or "
        + TO_INT8,
        codes=["activation-type"],
        when=lambda node, reason, context: reason.found == "int16",
    ),
    Remedy(
        "int4 convolutions",
        "give them 8-bit weights. XNNPACK takes int4 only in FULLY_CONNECTED.",
        codes=["weight-type", "depthwise-weight-type"],
        when=lambda node, reason, context: reason.tensor.dtype == "int4",
    ),
    Remedy(
        "dynamic-range depthwise layers",
        f"leave their weights in float, or {TO_INT8}",
        codes=["depthwise-weight-type"],
        when=lambda node, reason, context: reason.found == "int8 for float32",
    ),
    Remedy(
        "a fused recurrent layer",
        "unroll it into dense layers.\n<unroll>",
        opcodes=["UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"],
    ),
    Remedy(
        "an int8 product of two activations",
        "leave BATCH_MATMUL in float, or quantize its second input symmetrically.",
        codes=["weight-zero-point"],
        opcodes=["BATCH_MATMUL"],
    ),
)

TARGETS = (
    Target(
        name="xnnpack",
        title="XNNPACK, LiteRT's default accelerator for the CPU",
        source=f"{NEWEST.wheel} on x86-64, as the Interpreter applies it",
        tool=f"{NEWEST.title} on x86-64",
        verified=(
            "The tests read the execution plan after XNNPACK has claimed its operators. Builds for "
            "Android and iOS were not checked."
        ),
        failure=Outcome.CPU,
        operators=by_operator(TABLE),
        effects=_EFFECTS,
        remedies=_REMEDIES,
        repeats=delegates.KERNEL_CODES,
        fallback="LiteRT's own kernels",
        cost=_cost,
    ),
)
