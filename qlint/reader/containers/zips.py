"""The members of a zip archive, read in place.

`zipfile` reads the directory. It would copy stored members, so the data is read here.
"""

import io
import re
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator

from qlint.reader import limits
from qlint.reader.files import pieces
from qlint.support import wording
from qlint.support.errors import ModelError

# MediaPipe puts zeros in front, to align the first member.
_MOST_PADDING = 28
START = re.compile(rb"\0{0,%d}PK(?:\x03\x04|\x05\x06)" % _MOST_PADDING)

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, lengths of the name and the extra field
_EMPTY_BYTES = 22  # an archive with no members
_ENCRYPTED = 0x1
_OTHER_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "xz"}
_DEFLATED_PIECE_BYTES = 1 << 14  # expands to 16 MiB at most


def _damaged(detail: str) -> ModelError:
    return ModelError(
        f"the zip archive is truncated or damaged: {detail}; copy or download it again"
    )


class Allowance:
    """Bounds the work for one file, with all the archives inside it."""

    def __init__(self, file_size: int) -> None:
        self._most_expanded = limits.EXPANDED_BYTES + limits.EXPANSION * file_size
        self._expanded = self._listed = 0

    def list_members(self, size: int) -> None:
        self._listed += size
        limits.require(self._listed, limits.DIRECTORY_BYTES, "bytes list its members", "archive")

    def expand(self, size: int) -> None:
        limits.require_in_memory(size, f"the member expands to {size:,} bytes, which")
        if self._expanded + size > self._most_expanded:
            raise ModelError(
                "the archive's members together expand past the limit of "
                f"{wording.size(self._most_expanded)}; unpack it and check the models inside"
            )
        self._expanded += size


class _Stream(io.RawIOBase):
    """Lets `zipfile` read a view, which `BytesIO` would copy."""

    def __init__(self, data: memoryview, allowance: Allowance) -> None:
        self._data = data
        self._allowance = allowance
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("before the start")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        piece = self._data[self._position :][: None if size < 0 else size]
        self._allowance.list_members(len(piece))
        self._position += len(piece)
        return bytes(piece)


class Entry:
    def __init__(self, archive: memoryview, info: zipfile.ZipInfo, allowance: Allowance) -> None:
        self.name = info.filename
        self._archive = archive
        self._info = info
        self._allowance = allowance

    def start(self, size: int) -> bytes:
        """The first bytes, without expanding the rest."""
        packed = self._packed()
        if self._info.compress_type == zipfile.ZIP_STORED or not packed:
            return bytes(packed[:size])
        return bytes(_inflate(packed, size))

    def read(self) -> memoryview:
        data, info = self._packed(), self._info
        if info.compress_type != zipfile.ZIP_STORED:
            self._allowance.expand(info.file_size)
            data = memoryview(_inflate(data, info.file_size + 1)).toreadonly()
        if len(data) != info.file_size:
            raise _damaged("a member does not have the size that is listed for it")
        checksum = 0
        for piece in pieces(data):
            checksum = zlib.crc32(piece, checksum)
        if checksum != info.CRC:
            raise _damaged("a member fails its checksum")
        return data

    def _packed(self) -> memoryview:
        info, archive = self._info, self._archive
        if info.flag_bits & _ENCRYPTED:
            raise ModelError("the member is encrypted; unpack the archive with its password first")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            method = _OTHER_METHODS.get(info.compress_type, f"method {info.compress_type}")
            raise ModelError(
                f"the member is compressed with {method}, and qlint reads only stored and "
                "deflated members; unpack the archive first"
            )
        if 0 <= info.header_offset <= len(archive) - _LOCAL_HEADER.size:
            signature, *lengths = _LOCAL_HEADER.unpack_from(archive, info.header_offset)
            start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
            if signature == b"PK\x03\x04" and start + info.compress_size <= len(archive):
                return archive[start : start + info.compress_size]
        raise _damaged("a member is not where it is listed")


def entries(archive: memoryview, allowance: Allowance) -> Iterator[Entry]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd names
            listed = zipfile.ZipFile(_Stream(archive, allowance)).infolist()
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError, struct.error) as error:
        raise _damaged("its list of members cannot be read") from error
    if sum(info.compress_size for info in listed) > len(archive):
        raise _damaged("its members overlap, or are larger than it is")
    # `zipfile` takes the last directory that it finds, which after a cut may be a member's own.
    first = min((info.header_offset for info in listed), default=len(archive) - _EMPTY_BYTES)
    if not 0 <= first <= _MOST_PADDING:
        raise _damaged("its list of members is missing")
    return (Entry(archive, info, allowance) for info in listed)


def _inflate(packed: memoryview, most: int) -> bytearray:
    inflater, data = zlib.decompressobj(-zlib.MAX_WBITS), bytearray()
    try:
        for piece in pieces(packed, _DEFLATED_PIECE_BYTES):
            data += inflater.decompress(piece, most - len(data))
            if inflater.eof or len(data) == most:
                return data
    except zlib.error as error:
        raise _damaged("a member's compressed data is corrupt") from error
    raise _damaged("a member's compressed data is cut off")
