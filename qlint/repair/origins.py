"""ONE's `ONE_op_table`, which gives the source layers of each operator, by the operator's place.

It is all uint32: the number of entries, and for each a place, a count and that many layers.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from qlint.rewrite.document import Document, changed
from qlint.support.errors import ModelError

_NAME = "ONE_op_table"


def renumber(document: Document, moves: Sequence[tuple[int, int]]) -> None:
    """`moves` has each operator's new place and its old one. ONE merges those of all subgraphs."""
    for entry in document.metadata or ():
        if entry.name == _NAME.encode() and entry.buffer < len(document.buffers):
            buffer = document.buffers[entry.buffer]
            old = _decoded(bytes(b"" if buffer.data is None else buffer.data))
            new = defaultdict(set)
            for place, former in moves:
                if former in old:
                    new[place].update(old[former])
            words = [len(new)]
            for place, layers in sorted(new.items()):
                words += place, len(layers), *sorted(layers)
            data = np.array(words, "<u4").view(np.uint8)
            document.buffers[entry.buffer] = changed(buffer, data=data)


def _decoded(data: bytes) -> dict[int, list[int]]:
    words = np.frombuffer(data, "<u4", len(data) // 4).tolist()
    table: dict[int, list[int]] = {}
    start = 1
    while start + 2 <= len(words):
        end = start + 2 + words[start + 1]
        table[words[start]], start = words[start + 2 : end], end
    if start * 4 != len(data) or words[0] != len(table):
        raise ModelError(f"the metadata {_NAME} is damaged, so qlint cannot renumber its operators")
    return table
