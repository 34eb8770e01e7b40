"""Gets the bytes of a file, a pipe or a model's external weights."""

import mmap
import os
import stat
from collections.abc import Iterator

from qlint.ir.model import ExternalFault
from qlint.reader import limits
from qlint.support import wording
from qlint.support.errors import ModelError
from qlint.support.textfiles import is_stream

# Smaller files are copied: it costs little, and a copy cannot shrink under the reader.
MAPPED_FROM_BYTES = 16 << 20
STDIN = "-"
RESIDENT_BYTES = 32 << 20  # of a mapped file, while it is scanned


def load(path: str) -> memoryview:
    try:
        with open(0 if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size >= MAPPED_FROM_BYTES:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            parts, size = [], 0  # a pipe comes in many, and joining a file's one copies nothing
            while part := file.read(max(status.st_size, 1 << 16)):
                limits.require_in_memory(size := size + len(part), "the stream")
                parts.append(part)
            return memoryview(b"".join(parts))
    except (OSError, ValueError) as error:
        raise ModelError(_why_unreadable(path, error)) from error


def _why_unreadable(path: str, error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and os.path.islink(path):
        return f"the file is a link to {wording.printable(os.readlink(path))}, which does not exist"
    reason = getattr(error, "strerror", None) or str(error)
    return f"the {'folder' if os.path.isdir(path) else 'file'} cannot be read: {reason.lower()}"


def load_beside(model_path: str, name: str) -> memoryview | ExternalFault:
    """Load a file that a model names. The name is untrusted, so only from the model's folder."""
    if model_path == STDIN or is_stream(model_path) or not os.path.isfile(model_path):
        return "unreachable"
    try:
        folder = os.path.realpath(os.path.dirname(model_path))
        path = os.path.realpath(os.path.join(folder, name))
        inside = os.path.commonpath((folder, path)) == folder
        return load(path) if inside and stat.S_ISREG(os.stat(path).st_mode) else "unreachable"
    except (FileNotFoundError, NotADirectoryError):
        return "missing"
    except (ModelError, OSError, ValueError):
        return "unreachable"


def release(data: memoryview) -> None:
    """Hand back the pages read so far, or scanning a large file would keep all of it."""
    if isinstance(data.obj, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        data.obj.madvise(mmap.MADV_DONTNEED)


def pieces(data: memoryview, size: int = 1 << 20) -> Iterator[memoryview]:
    """Go through data of any length in bounded memory. `size` is a power of two."""
    for start in range(0, len(data), size):
        if start and start % RESIDENT_BYTES == 0:
            release(data)
        yield data[start : start + size]
