"""Coverage-guided fuzzing: python -m tests.fuzz TARGET [libFuzzer options]. Needs atheris."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["qlint"]):
    import pkgutil

    import qlint

    for module in pkgutil.walk_packages(qlint.__path__, "qlint."):
        __import__(module.name)

from tests.support.fuzz_targets import TARGETS


def main():
    check, seeds = TARGETS[sys.argv[1]]
    folder = Path(tempfile.mkdtemp(prefix="qlint-fuzz-"))
    for name in ("corpus", "files"):
        (folder / name).mkdir()
    for number, seed in enumerate(seeds()):
        (folder / "corpus" / str(number)).write_bytes(seed)
    options = "-timeout=5", f"-artifact_prefix={folder}/", *sys.argv[2:], str(folder / "corpus")
    atheris.Setup([sys.argv[0], *options], lambda data: check(data, folder / "files"))
    atheris.Fuzz()


main()
