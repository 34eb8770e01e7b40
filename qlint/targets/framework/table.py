"""The form in which a target's constraints are written down."""

from collections.abc import Collection, Sequence

from qlint.targets.framework.constraints import Constraint

Opcodes = str | Collection[str]  # a string holds names separated by spaces

# Each row gives some operators, and constraints that they all have. Rows add up, and one
# without constraints only says that its operators are supported.
ConstraintTable = Sequence[tuple[Opcodes, *tuple[Constraint, ...]]]


def names(opcodes: Opcodes) -> Collection[str]:
    return opcodes.split() if isinstance(opcodes, str) else opcodes


def by_operator(*tables: ConstraintTable) -> dict[str, list[Constraint]]:
    operators: dict[str, list[Constraint]] = {}
    for table in tables:
        for opcodes, *constraints in table:
            for opcode in names(opcodes):
                operators.setdefault(opcode, []).extend(constraints)
    return operators
