"""The members of a zip archive. `zipfile` would copy a stored one, so that is read in place."""

import io
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator

from qlint.reader import limits
from qlint.reader.data import Data, pieces
from qlint.support.errors import ModelError

_SIGNATURES = b"PK\x03\x04", b"PK\x05\x06"  # of a member, and of an archive with none
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, lengths of the name and the extra field
_EMPTY_BYTES = 22  # an archive with no members
_ENCRYPTED = 0x1
_OTHER_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "xz"}
_ZIPFILE_ERRORS = zipfile.BadZipFile, NotImplementedError, OSError, ValueError, struct.error
_PIECE_BYTES = 1 << 20

_ENTRY_COST, _BYTE_COST = 2048, 4  # in the units of `limits.Budget`


def _damaged(detail: str) -> ModelError:
    return ModelError(
        f"the zip archive is truncated or damaged: {detail}; copy or download it again"
    )


def _past_zeros(parts: Iterable[bytes | memoryview], size: int) -> bytes:
    """MediaPipe aligns the first member by putting any number of zeros in front of the archive."""
    start = b""
    for part in parts:
        start = (start + part).lstrip(b"\0")
        if len(start) >= size:
            break
    return start[:size]


def is_archive(start: bytes, whole: Iterable[bytes | memoryview]) -> bool:
    """`whole` is gone through only if `start` has too little besides zeros to tell by."""
    size = len(_SIGNATURES[0])
    found = _past_zeros([start], size)
    return (found if len(found) == size else _past_zeros(whole, size)) in _SIGNATURES


def budget_for(archive: Data) -> limits.Budget:
    """For a file with all the archives inside it. One member may expand as far as memory allows."""
    return limits.Budget(len(archive), limits.WORK_BASE + limits.EXPANDED_BYTES * _BYTE_COST)


class _Stream(io.RawIOBase):
    """Lets `zipfile` read data that `BytesIO` would copy."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._position = 0

    def seekable(self) -> bool:
        return True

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
        # Nothing but the directory is read in so large a piece.
        limits.require(len(piece), limits.DIRECTORY_BYTES, "bytes list its members", "archive")
        self._position += len(piece)
        return bytes(piece)


class Entry:
    def __init__(
        self, archive: Data, file: zipfile.ZipFile, info: zipfile.ZipInfo, budget: limits.Budget
    ) -> None:
        self.name = info.filename
        self._archive = archive
        self._file = file
        self._info = info
        self._budget = budget

    def start(self, size: int) -> bytes:
        """The first bytes, without expanding the rest."""
        packed = self._packed()
        if self._info.compress_type == zipfile.ZIP_STORED or not packed:
            return bytes(packed[:size])
        return bytes(self._expanded(size))

    def pieces(self) -> Iterator[bytes | memoryview]:
        """Go through the member in bounded memory."""
        packed = self._packed()
        if self._info.compress_type == zipfile.ZIP_STORED or not packed:
            yield from pieces(packed)
            return
        for piece in self._expanding(self._info.file_size):
            self._budget.spend(len(piece), "compressed members")
            yield piece

    def read(self) -> Data:
        data, info = self._packed(), self._info
        if info.compress_type == zipfile.ZIP_STORED:
            checksum = 0
            for piece in pieces(data):
                checksum = zlib.crc32(piece, checksum)
            if checksum != info.CRC:
                raise _damaged("a member fails its checksum")
        else:
            size = info.file_size
            limits.require_in_memory(size, f"the member expands to {size:,} bytes, which")
            self._budget.spend(size * _BYTE_COST, "compressed members")
            data = self._expanded(size + 1)
        if len(data) != info.file_size:
            raise _damaged("a member does not have the size that is listed for it")
        return data

    def _expanded(self, most: int) -> memoryview:
        data = bytearray()
        for piece in self._expanding(most):
            data += piece
        return memoryview(data).toreadonly()

    def _expanding(self, most: int) -> Iterator[bytes]:
        try:
            with self._file.open(self._info) as member:
                while piece := member.read(min(_PIECE_BYTES, most)):
                    most -= len(piece)
                    yield piece
        except (*_ZIPFILE_ERRORS, EOFError, zlib.error) as error:
            raise _damaged("a member's compressed data is corrupt") from error

    def _packed(self) -> Data:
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
            header = bytes(archive[info.header_offset :][: _LOCAL_HEADER.size])
            signature, *lengths = _LOCAL_HEADER.unpack(header)
            start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
            if signature == b"PK\x03\x04" and start + info.compress_size <= len(archive):
                return archive[start : start + info.compress_size]
        raise _damaged("a member is not where it is listed")


def entries(archive: Data, budget: limits.Budget) -> Iterator[Entry]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd names
            file = zipfile.ZipFile(_Stream(archive))
    except _ZIPFILE_ERRORS as error:
        raise _damaged("its list of members cannot be read") from error
    listed = file.infolist()
    budget.spend(len(listed) * _ENTRY_COST, "lists of members")
    if sum(info.compress_size for info in listed) > len(archive):
        raise _damaged("its members overlap, or are larger than it is")
    # `zipfile` takes the last directory that it finds, which after a cut may be a member's own.
    first = min((info.header_offset for info in listed), default=len(archive) - _EMPTY_BYTES)
    if first < 0 or _past_zeros(pieces(archive[:first]), 1):
        raise _damaged("its list of members is missing")
    return (Entry(archive, file, info, budget) for info in listed)
