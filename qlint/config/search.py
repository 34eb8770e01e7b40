"""Finds the settings nearest to a folder."""

import os

from qlint.config.file import OWN_NAMES, SHARED_NAME, SettingsFile, read_found
from qlint.support.patterns import relative

_NAMES = (*OWN_NAMES, SHARED_NAME)  # in order of precedence, and in any letter case


class SettingsSearch:
    """Looks into each folder once."""

    def __init__(self) -> None:
        self._nearest: dict[str, SettingsFile | None] = {}

    def nearest(self, folder: str) -> SettingsFile | None:
        """In the folder or above it, going by its path as written and not by where links lead."""
        folder, passed = os.path.abspath(folder), []
        while folder not in self._nearest:
            passed.append(folder)
            file, parent = read_found(_candidates(folder)), os.path.dirname(folder)
            if file or parent == folder:
                self._nearest[folder] = file
            else:
                folder = parent
        self._nearest.update(dict.fromkeys(passed, self._nearest[folder]))
        return self._nearest[folder]


def _candidates(folder: str) -> list[str]:
    try:
        names = [name for name in os.listdir(folder) if name.lower() in _NAMES]
    except OSError:  # a folder may let us open its files and not list them
        names = list(_NAMES)
    names.sort(key=lambda name: (_NAMES.index(name.lower()), name not in _NAMES, name))
    paths = (os.path.join(folder, name) for name in names)
    return [relative(path, os.curdir) for path in paths if os.path.isfile(path) or _is_lost(path)]


def _is_lost(path: str) -> bool:
    """A link to settings that are gone must stop the run, which would otherwise have no policy."""
    own = os.path.basename(path).lower() in OWN_NAMES
    return own and os.path.islink(path) and not os.path.exists(path)
