"""The sizes past which a file is refused. All are far above any real model's."""

from qlint.support import wording
from qlint.support.errors import ModelError

SUBGRAPHS = 100_000
OPERATORS = 1_000_000
TENSORS = 2_000_000
OPERANDS = 8_000_000  # the inputs of all operators together; likewise outputs
EXTERNAL_FILES = 10_000
RANK = 32
NAME_BYTES = 1 << 16
EXPANDED_BYTES = 1 << 30  # what is held in memory: a pipe, a C source, a compressed member

MEMBERS = 2_000  # models in one file
NESTING = 4  # bundles inside one another
DIRECTORY_BYTES = 16 << 20  # a zip archive's list of members

# Tables may share vectors, tensors may share data, and archives may be compressed, so a small file
# can describe endless work. It is paid for out of a budget that grows with the file.
WORK_PER_BYTE = 32
WORK_BASE = 16 << 20


class Budget:
    """The work that one file may cause. The unit is the reading of one byte of weights."""

    def __init__(self, size: int, base: int = WORK_BASE) -> None:
        self._left = base
        self.add_file(size)

    def add_file(self, size: int) -> None:
        self._left += WORK_PER_BYTE * size

    def spend(self, cost: int, what: str) -> None:
        if cost > self._left:
            raise ModelError(
                f"the file is damaged or too repetitive: its {what} describe far more data than "
                "the file holds"
            )
        self._left -= cost


def require(count: int, limit: int, what: str, subject: str = "model") -> None:
    if count > limit:
        raise ModelError(
            f"the {subject} is damaged or too large: {count:,} {what} (limit {limit:,})"
        )


def require_in_memory(size: int, what: str) -> None:
    if size > EXPANDED_BYTES:
        raise ModelError(
            f"{what} comes to more than the limit of {wording.size(EXPANDED_BYTES)} in memory; "
            "save the model as a file of its own and check that"
        )
