"""Opens a file, a pipe or a model's external weights."""

import os
import stat

from qlint.ir.model import ExternalFault
from qlint.reader import limits
from qlint.reader.data import Data, Extent, open_file, version_of
from qlint.support import wording
from qlint.support.errors import ModelError, reason
from qlint.support.textfiles import is_stream

STDIN = "-"
SMALL_BYTES = 1 << 16  # reading so little costs less than opening the file again

_PIECE_BYTES = 1 << 16


def load(path: str) -> Data:
    """A pipe or a small file is read now, and another file when its bytes are needed."""
    try:
        source = 0 if path == STDIN else path
        with open_file(source) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size > SMALL_BYTES:
                return Extent(source, version_of(status), range(file.tell(), status.st_size))
            data = bytearray()
            while part := file.read(_PIECE_BYTES):
                data += part
                limits.require_in_memory(len(data), "the stream")
            return memoryview(data).toreadonly()
    except (OSError, ValueError) as error:
        raise ModelError(_why_unreadable(path, error)) from error


def _why_unreadable(path: str, error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and os.path.islink(path):
        return f"the file is a link to {wording.printable(os.readlink(path))}, which does not exist"
    return f"the {'folder' if os.path.isdir(path) else 'file'} cannot be read: {reason(error)}"


def load_beside(model_path: str, name: str) -> Data | ExternalFault:
    """Load a file that a model names. The name is untrusted, so only from the model's folder."""
    if model_path == STDIN or is_stream(model_path) or not os.path.isfile(model_path):
        return "unreachable"
    try:
        folder = os.path.realpath(os.path.dirname(model_path))
        path = os.path.join(folder, name)
        # On Windows, even to resolve another machine's path would log on to that machine.
        if os.path.splitdrive(path)[0].lower() != os.path.splitdrive(folder)[0].lower():
            return "unreachable"
        path = os.path.realpath(path)
        inside = os.path.commonpath((folder, path)) == folder
        return load(path) if inside and stat.S_ISREG(os.stat(path).st_mode) else "unreachable"
    except (FileNotFoundError, NotADirectoryError):
        return "missing"
    except (ModelError, OSError, ValueError):
        return "unreachable"
