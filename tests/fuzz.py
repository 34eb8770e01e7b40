"""Coverage-guided fuzzing: python -m tests.fuzz TARGET [libFuzzer options]. Needs atheris."""

import sys
import tempfile
import zipfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["qlint"]):
    import pkgutil

    import qlint

    for module in pkgutil.walk_packages(qlint.__path__, "qlint."):
        __import__(module.name)

from fixtures import containers
from tests.support.faults import FAULTS
from tests.support.mutations import absurd_model, exercise

FOLDER = Path(tempfile.mkdtemp(prefix="qlint-fuzz-"))
MODELS = [fault.twins()[0].bytes() for fault in FAULTS]
FEW = MODELS[:2]


class Dice:
    """Lets the fuzzer's bytes make the choices that `random.Random` makes in the tests."""

    def __init__(self, data):
        self.randint = atheris.FuzzedDataProvider(data).ConsumeIntInRange

    def choice(self, values):
        return values[self.randint(0, len(values) - 1)]


def as_file(name):
    def check(data):
        (FOLDER / name).write_bytes(data)
        return exercise(FOLDER / name, len(data))

    return check


def as_choices(data):
    original, changed = absurd_model(Dice(data))
    return exercise(changed, len(data), against=original)


def bundles():
    members = {f"model{number}.tflite": model for number, model in enumerate(FEW)}
    methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
    archives = [containers.zip_bundle(members, method) for method in methods]
    nested = containers.zip_bundle({"inner.task": archives[0]})
    return [*archives, nested, containers.litertlm(members, block=256)]


def sources():
    arrays = [containers.c_array(model) for model in FEW]
    strings = f"/* x */ const char model[] =\n{containers.c_strings(FEW[0])};"
    decimal = f"std::array<uint8_t, 9> m{{ // y\n{containers.c_values(FEW[0], str)} }};"
    return [text.encode() for text in (*arrays, strings, decimal)]


TARGETS = {
    "flatbuffer": (as_file("model.tflite"), lambda: MODELS),
    "c-array": (as_file("model.cc"), sources),
    "container": (as_file("bundle.task"), bundles),
    "rules": (as_choices, lambda: [bytes([number]) * 64 for number in range(len(FAULTS))]),
}


def main():
    check, seeds = TARGETS[sys.argv[1]]
    corpus = FOLDER / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed)

    def run(data):
        assert check(data) == []

    options = "-timeout=5", f"-artifact_prefix={FOLDER}/", *sys.argv[2:], str(corpus)
    atheris.Setup([sys.argv[0], *options], run)
    atheris.Fuzz()


main()
