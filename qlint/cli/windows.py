"""What shells and terminals do for a command on other systems, and leave to it on Windows."""

import errno
import os
import sys
from typing import TextIO

IS_WINDOWS = sys.platform == "win32"

_VIRTUAL_TERMINAL_PROCESSING = 4


def expanded(paths: list[str]) -> list[str]:
    """A pattern that matches nothing is kept, to be reported as missing."""
    if not IS_WINDOWS:
        return paths
    from glob import glob

    found = []
    for path in paths:
        matches = [] if os.path.lexists(path) else glob(os.path.expanduser(path), recursive=True)
        found += sorted(matches) or [path]
    return found


def is_closed_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError) or (IS_WINDOWS and error.errno == errno.EINVAL)


def enable_color(terminal: TextIO) -> bool:
    """False for a console that cannot show it, and for NUL, which passes for a terminal."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        kernel, mode = ctypes.WinDLL("kernel32"), ctypes.c_ulong()
        console = ctypes.c_void_p(msvcrt.get_osfhandle(terminal.fileno()))
        known = kernel.GetConsoleMode(console, ctypes.byref(mode))
        wanted = mode.value | _VIRTUAL_TERMINAL_PROCESSING
        return bool(known and kernel.SetConsoleMode(console, wanted))
    return True
