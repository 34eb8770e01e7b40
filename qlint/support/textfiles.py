"""Reads and writes the files around a run: settings, baselines, reports and repaired models."""

import os
import stat
from contextlib import suppress
from typing import Any

from qlint.support.errors import UsageError, reason


def read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {reason(error)}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None


def read_json(path: str) -> Any:
    import json

    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        conflict = "; resolve its merge conflict" if "\n<<<<<<< " in f"\n{text}" else ""
        raise UsageError(f"{path}: this is not valid JSON: {error}{conflict}") from None


def identity(path: str) -> object:
    """Equal for every name of one file, even where the file system ignores letter case."""
    try:
        status = os.stat(path)
    except ValueError:  # a model can give its weights a name that no file can have
        return path
    except OSError:
        return os.path.realpath(path)
    # Some network drives give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def start_of(path: str) -> bytes:
    """Enough of a file to tell what it is; nothing for a stream, which reading would use up."""
    if is_stream(path):
        return b""
    with suppress(OSError), open(path, "rb") as file:
        return file.read(4096)
    return b""


def is_stream(path: str) -> bool:
    """Whether it is a pipe, a device, or a descriptor that the shell may have sent to a log."""
    descriptor = path.startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return descriptor or (os.path.exists(path) and not os.path.isfile(path))


def write_text(path: str, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: str, data: bytes) -> None:
    """Replace a file whole or not at all. A stream is simply written to."""
    try:
        if is_stream(path):
            with open(path, "ab") as stream:
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {reason(error)}") from None


def _replace(path: str, data: bytes) -> None:
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    if os.path.exists(path):
        os.close(os.open(path, os.O_WRONLY))  # replacing would get round a read-only file
    draft = os.path.join(folder, f".qlint-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            file.write(data)
        with suppress(FileNotFoundError):
            os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
