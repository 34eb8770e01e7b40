"""The rows of the kernel table that are about TFLite Micro, as constraints."""

from qlint.ir.dtypes import NARROW
from qlint.ir.graph import Node
from qlint.kernels import table, tflm
from qlint.kernels.fact import ABORTS, LITERT, REFUSES, TFLM, Breach, Fact
from qlint.targets.framework.constraints import Reason
from qlint.targets.framework.facts import FromTable
from qlint.targets.framework.table import ConstraintTable

# The usual causes have their own codes, so that each is one finding whatever the operators.
REQUIREMENTS = {
    "hybrid-layer": "a layer with integer weights must have integer activations",
    "uint8-operator": "operators must compute in int8, with uint8 only at the model's edges",
    "float16-tensor": "floats must be stored as float32",
    "operator-types": "the operator must have a kernel for its types",
}
_CODES = {"uint8": "uint8-operator", "float16": "float16-tensor"}


def is_hybrid(node: Node) -> bool:
    return node.input.dtype == "float32" and node.weights.dtype in NARROW


class _ByCause(FromTable):
    def reason(self, node: Node, breach: Breach) -> Reason:
        if self.fact.code != "operator-types":
            return super().reason(node, breach)
        code, culprit = _CODES.get(breach.tensor.dtype, self.fact.code), breach.tensor
        if is_hybrid(node):
            code, culprit = "hybrid-layer", node.weights
        found = f"{breach.found} (it takes {breach.expected})"
        return Reason(code, REQUIREMENTS[code], found, culprit)


def _is_its_own(fact: Fact) -> bool:
    """Where LiteRT fails too, the default rules report wrong numbers and types."""
    refuses = fact.fails.get(TFLM) in (REFUSES, ABORTS) and not fact.only_types
    return refuses or (TFLM in fact.fails and LITERT not in fact.fails)


_SUPPORTED = tflm.OPERATORS.split()
TABLE: ConstraintTable = (
    (_SUPPORTED,),
    *(
        (
            [opcode for opcode in fact.opcodes.split() if opcode in _SUPPORTED],
            _ByCause(fact, fact.fails[TFLM]),
        )
        for fact in (*tflm.KERNELS, *filter(_is_its_own, table.FACTS))
    ),
)
