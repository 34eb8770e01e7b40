"""Writes a model again with nothing lost, or refuses to."""

import io
import zipfile
import zlib
from math import gcd

import numpy as np

from qlint.reader import limits
from qlint.rewrite.document import ALIGNMENT, Document, pack
from qlint.rewrite.tables import place, stored_tables
from qlint.support.errors import ModelError

_WIDEST_ALIGNMENT = 1 << 14
_FLATBUFFER_BYTES = (1 << 31) - (1 << 26)  # with room for the tables
_ARCHIVE_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError
_ARCHIVE_END, _ARCHIVE_END_BYTES = b"PK\x05\x06", 22  # the record before a zip's comment


class Original:
    """What a file has that its generated objects do not hold."""

    def __init__(self, data: bytes, document: Document) -> None:
        """`document` is fresh from `unpack`."""
        self._data, self._end = data, 0
        for table in stored_tables(data, document):
            if table.newer:
                raise ModelError(
                    f"the file has {table.name} fields newer than qlint's schema, which would be "
                    "lost; upgrade qlint"
                )
            self._end = max(self._end, table.end)
        places = (place(b.data, data) for b in document.buffers if np.size(b.data) > 1)
        self._alignment = max(gcd(_WIDEST_ALIGNMENT, *places), ALIGNMENT)

    def rewritten(self, document: Document) -> bytes:
        inside = sum(np.size(buffer.data) for buffer in document.buffers if not buffer.offset)
        if inside > _FLATBUFFER_BYTES:
            raise ModelError("the weights do not fit into a flatbuffer, which holds at most 2 GiB")
        file = io.BytesIO(pack(document, alignment=self._alignment))
        file.seek(0, io.SEEK_END)
        try:
            self._copy_tail(file)
        except _ARCHIVE_ERRORS as error:
            raise ModelError(
                f"the zip archive behind the model cannot be copied: {error}"
            ) from None
        return file.getvalue()

    def _copy_tail(self, file: io.BytesIO) -> None:
        """TFLite's metadata keeps labels in a zip behind the model, whose offsets must change."""
        data, rest = self._data, self._end
        record = data.rfind(_ARCHIVE_END, rest)
        if record >= 0 and zipfile.is_zipfile(source := io.BytesIO(data)):
            with zipfile.ZipFile(source) as old:
                size = sum(member.file_size for member in old.infolist())
                limits.require(size, limits.EXPANDED_BYTES, "bytes in the zip archive behind it")
                start = min((member.header_offset for member in old.infolist()), default=record)
                file.write(_unless_padding(data[rest:start]))
                with zipfile.ZipFile(file, "w") as new:
                    new.comment = old.comment
                    for member in old.infolist():
                        new.writestr(member, old.read(member))
                rest = record + _ARCHIVE_END_BYTES + len(old.comment)
        file.write(_unless_padding(data[rest:]))


def _unless_padding(data: bytes) -> bytes:
    return data if data.strip(b"\0") else b""
