"""Holds the release targets to the real old wheels. It is too slow for the test suite.

    python -m tests.old_releases FOLDER [RELEASE...]

FOLDER has a virtual environment for each release, named as its target: see docs/runtimes.md.
Each model of `tests.kernels.probes` that the newest LiteRT runs, and that qlint finds no error in,
runs there too. It must be refused, come out wrong or come out the same, as the target says.
"""

import sys
from pathlib import Path

from qlint.kernels.fact import ABORTS, REFUSES, RUNS, WRONG
from qlint.kernels.releases import RELEASES, versions
from qlint.targets.framework.constraints import Outcome
from tests.kernels.observe import observed, result, samples, version_faults
from tests.kernels.probes import probes
from tests.support.helpers import found
from tests.support.specimens import placed

# What the table leaves out: see docs/runtimes.md
LEFT_OUT = {("tflite-2.4", "AVERAGE_POOL_2D uint8"), ("litert-1.0", "large int4 weights")}


def working_probes():
    for name, model in probes():
        # These take a type that they lack for float32, so their result is left to chance.
        if not found(model, "error") and not (name.startswith("MATRIX") and "bool" in name):
            values = samples(model)
            if not isinstance(right := result("xnnpack", model, values), str):
                yield name, model, values, right


def disagreements(release, python, cases):
    yield from version_faults(lambda opcode: versions(opcode, release), python=python)
    for name, model, values, right in cases:
        outcomes = placed(model, release.name).outcomes
        said = REFUSES if Outcome.REFUSED in outcomes else WRONG if outcomes else RUNS
        seen = observed("xnnpack", model, values, right, python=python, seconds=10)
        if (release.name, name) in LEFT_OUT:
            continue
        if said != seen and (seen != ABORTS or said == RUNS):
            yield f"{name}: qlint says {said}, the wheel {seen}"


def main(folder, *names):
    cases, failed = list(working_probes()), False
    for release in RELEASES[:-1]:
        if not names or release.name in names:
            wrong = list(disagreements(release, Path(folder, release.name, "bin/python"), cases))
            print(f"{release.name}: {len(wrong)} disagreements in {len(cases)} models", flush=True)
            print("".join(f"  {line}\n" for line in wrong), end="", flush=True)
            failed |= bool(wrong)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
