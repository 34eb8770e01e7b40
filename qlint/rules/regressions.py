"""QL52x: what got worse since the model that `--against` names. `qlint.review.compare` finds it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qlint.analysis.scheme import INTEGER
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Operator
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit

if TYPE_CHECKING:
    from qlint.changes import Change

_PLACES = {
    "cpu": "{n} {operator has|operators have} left @ for the CPU",
    "refused": "@ now refuses {n} {operator|operators} that it ran before",
    "wrong": "{n} {operator now computes|operators now compute} wrong numbers on @",
}


def _worse(visit: Visit, kind: str) -> list[Change]:
    return [change for change in visit.changes if change.kind == kind and change.effect == "worse"]


def _problem(visit: Visit, change: Change, cause: Cause = USUAL) -> Problem:
    node, tensor = None, ABSENT
    if change.subgraph is not None:
        subgraph = visit.model.subgraphs[change.subgraph]
        if change.operator is not None:
            node = visit.shared(_nodes)[subgraph.operators[change.operator]]
        if change.tensor is not None:
            tensor = subgraph.tensors[change.tensor]
    port = [("port", change.port)] if change.port and change.kind != "io-order" else []
    details = *port, ("was", change.before), ("now", change.after)
    return Problem(node, tensor, change.after, f"{change.before}, as before", cause, 0, details)


def _nodes(visit: Visit) -> dict[Operator, Node]:
    return {node.op: node for node in visit.graph.nodes}


def _problems(visit: Visit, kind: str) -> Iterator[Problem]:
    return (_problem(visit, change) for change in _worse(visit, kind))


def _scheme_explains_layers(visit: Visit) -> bool:
    """Whether the whole model left integer arithmetic, or one float scheme for another."""
    changed = any(change.kind == "scheme" for change in visit.changes)
    return changed and visit.scheme not in (*INTEGER, "mixed")


@rule("QL520", "warning", "the quantization scheme has changed", needs=["against"])
def scheme_regressed(visit: Visit) -> Iterator[Problem]:
    """With `--against`: the model is less quantized than before, or has other integer types.

    From least to most, the schemes are float, float16, weight-only, dynamic-range, mixed, uint8,
    int8 or int16, and precompiled. A step down needs more memory or kernels that the device may
    lack. A move between int8 and int16 trades accuracy for memory, and is reported too. A move to
    the scheme that `--scheme` asks for is not.

    Fix: convert with the settings that made the old model. If the change is meant, say so with
      --scheme.
    """
    # Where a few float layers made the model mixed, those layers are the finding.
    if visit.scheme != "mixed" or not _worse(visit, "arithmetic"):
        yield from _problems(visit, "scheme")


@rule(
    "QL521",
    "warning",
    "{n} {layer has|layers have} coarser weight scales than before",
    needs=["against"],
)
def granularity_regressed(visit: Visit) -> Iterator[Problem]:
    """With `--against`: weights have fewer scales than before.

    Going from blocks to larger blocks, to a scale per channel, or to one for the tensor costs
    accuracy, and no runtime complains. A move to what `--granularity` asks for is not reported,
    and a move away from it always is.

    Fix: convert with the settings and the converter version that made the old model. For a scale
      per channel:
    <per-channel>
    """
    return _problems(visit, "granularity")


@rule(
    "QL522",
    "warning",
    "{n} {operator was|operators were} quantized before and now {is|are} not",
    needs=["against"],
)
def became_float(visit: Visit) -> Iterator[Problem]:
    """With `--against`: an operator that was quantized now computes in float.

    A converter leaves an operator in float without a word when it has no integer kernel for it.
    The operator is slower, needs conversions on both sides, and cannot run on an integer
    accelerator. `hybrid` means quantized weights with float activations.

    Fix: undo the change to these layers, or convert with the settings and the converter version
      that made the old model.
    """
    if not _scheme_explains_layers(visit):
        yield from _problems(visit, "arithmetic")


@rule(
    "QL523",
    "warning",
    "operators have left a target",
    needs=["against"],
    causes="cpu refused wrong",
)
def left_target(visit: Visit) -> Iterator[Problem]:
    """With `--against` and `--target`: an operator that the target ran before, it no longer does.

    The operator now falls back to the CPU, is refused, or computes wrong numbers. One that left
    because it became float is reported for that alone.

    Fix: undo the change to these layers. The target's own finding on each says what it objects to.
    """
    if _scheme_explains_layers(visit) and _worse(visit, "scheme"):
        return
    floats = {(change.subgraph, change.operator) for change in _worse(visit, "arithmetic")}
    for change in _worse(visit, "placement"):
        if (change.subgraph, change.operator) not in floats:
            message = _PLACES[change.after].replace("@", change.target or "")
            yield _problem(visit, change, Cause(change.after, message, target=change.target))


@rule(
    "QL524",
    "warning",
    "{n} {input or output has|inputs or outputs have} another type",
    needs=["against"],
)
def io_type_changed(visit: Visit) -> Iterator[Problem]:
    """With `--against`: an input or output has another type than before.

    An application that fills or reads the buffer as the old type gets wrong numbers, or overruns
    the buffer.

    Fix: change the application with the model, or convert with the old types.
    """
    return _problems(visit, "io-type")


@rule(
    "QL525", "warning", "{n} {input or output has|inputs or outputs have} moved", needs=["against"]
)
def io_order_changed(visit: Visit) -> Iterator[Problem]:
    """With `--against`: inputs or outputs are in another order than before.

    Firmware addresses them by position, as in `interpreter.output(1)`, and converters do not keep
    the order of the source model.

    Fix: change the positions in the application, or look tensors up through the signature.
    """
    return _problems(visit, "io-order")


@rule(
    "QL526",
    "warning",
    "{n} {input or output has|inputs or outputs have} another shape",
    needs=["against"],
)
def io_shape_changed(visit: Visit) -> Iterator[Problem]:
    """With `--against`: an input or output has another shape than before.

    Firmware often has the sizes in its buffers and loops. A dynamic extent is shown as -1.

    Fix: change the application with the model, or export with the old shapes.
    """
    return _problems(visit, "io-shape")


@rule(
    "QL527",
    "warning",
    "{n} {input or output has|inputs or outputs have} another scale or zero point",
    needs=["against"],
)
def io_parameters_changed(visit: Visit) -> Iterator[Problem]:
    """With `--against`: an input or output has another scale or zero point than before.

    Calibration moves them. Firmware that has the old values as constants, or a threshold worked
    out from them, then computes wrong numbers.

    Fix: update the constants in the application. If it reads the parameters from the model at run
      time, add --ignore io-parameters-changed.
    """
    return _problems(visit, "io-parameters")


@rule(
    "QL528",
    "warning",
    "{n} {input or output was|inputs or outputs were} added or removed",
    needs=["against"],
)
def io_count_changed(visit: Visit) -> Iterator[Problem]:
    """With `--against`: the model has more or fewer inputs or outputs than before.

    The application leaves a new input unfilled or reads an output that is gone, and the positions
    of the later ones shift.

    Fix: change the application with the model, or export with the old inputs and outputs.
    """
    return _problems(visit, "io-count")
