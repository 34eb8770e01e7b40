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
EXPANDED_BYTES = 1 << 30  # what is held in memory: a pipe, a C array, a compressed member

MEMBERS = 2_000  # models in one file
NESTING = 4  # bundles inside one another
DIRECTORY_BYTES = 16 << 20  # the lists of members of a zip archive and of those inside it
EXPANSION = 8  # all compressed members may expand to this times the file, plus EXPANDED_BYTES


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
