"""Digests of parts of files, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import sha256
from typing import TYPE_CHECKING

from qlint.reader.data import Data, Span, joined, pieces
from qlint.reader.limits import Budget

if TYPE_CHECKING:
    from qlint.support.ragged import Indices

_BATCH_BYTES = 1 << 20


def digest(parts: Iterable[bytes | memoryview]) -> bytes:
    state = sha256()
    for part in parts:
        state.update(part)
    return state.digest()


class Digests:
    """Each span is read once. The allowance is their own, so rules keep all of the file's."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._budget = Budget(len(data))
        self._known: dict[Span, bytes] = {}

    def of(self, spans: list[Span]) -> list[bytes]:
        known = self._known
        wanted = sorted(set(spans).difference(known))
        self._budget.spend(sum([stop - start for start, stop in wanted]), "tensors")
        batch: list[Span] = []
        size = 0
        for span in wanted:
            if (length := span[1] - span[0]) > _BATCH_BYTES:
                known[span] = digest(pieces(self._data[span[0] : span[1]]))
                continue
            batch.append(span)
            if (size := size + length) >= _BATCH_BYTES:
                self._read(batch)
                batch, size = [], 0
        self._read(batch)
        return [known[span] for span in spans]

    def of_vectors(self, starts: Indices, lengths: Indices) -> list[bytes]:
        """An empty vector has an empty digest."""
        found, rows = [b""] * len(starts), lengths.nonzero()[0]
        spans = zip(starts[rows].tolist(), (starts + lengths)[rows].tolist(), strict=True)
        for row, value in zip(rows.tolist(), self.of(list(spans)), strict=True):
            found[row] = value
        return found

    def _read(self, batch: list[Span]) -> None:
        data, end = memoryview(joined(self._data, batch)), 0
        for span in batch:
            start, end = end, end + span[1] - span[0]
            self._known[span] = sha256(data[start:end]).digest()
