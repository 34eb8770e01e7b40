"""The form in which a target's constraints are written down."""

from collections.abc import Collection, Sequence

from qlint.targets.framework.constraints import Constraint

Opcodes = str | Collection[str]  # a string holds names separated by spaces

# Each row gives some operators, and constraints that they all have. Rows add up.
Table = Sequence[tuple[Opcodes, *tuple[Constraint, ...]]]


def names(opcodes: Opcodes) -> Collection[str]:
    return opcodes.split() if isinstance(opcodes, str) else opcodes


def by_operator(*tables: Table, only: Collection[str] = ()) -> dict[str, list[Constraint]]:
    """`only` lists the supported operators, where these are not simply the ones in the rows."""
    operators: dict[str, list[Constraint]] = {opcode: [] for opcode in only}
    for table in tables:
        for opcodes, *constraints in table:
            for opcode in names(opcodes):
                if not only or opcode in only:
                    operators.setdefault(opcode, []).extend(constraints)
    return operators
