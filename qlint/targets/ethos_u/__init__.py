"""Arm's Ethos-U NPUs, as Regor, the compiler core of Vela 5.2.0, treats them."""

from dataclasses import replace

from qlint.targets.ethos_u import effects, failures, reading, u55, u85
from qlint.targets.framework import remedies
from qlint.targets.framework.constraints import Outcome
from qlint.targets.framework.target import Target

_U55 = Target(
    name="ethos-u55",
    title="Arm Ethos-U55",
    source="Vela 5.2.0",
    verified="The tests compile models with that Vela, on both sides of each limit, and compare "
    "the operators that it leaves on the CPU. Nothing was run on hardware, and whether a model "
    "fits in memory is not checked.",
    failure=Outcome.CPU,
    operators=u55.OPERATORS,
    general=u55.GENERAL,
    exempt=u55.EXEMPT,
    effects=[*effects.PLACEMENT, *failures.U55],
    suffixes=("32", "64", "128", "256"),
    compiled_code="ethos-u",
    compiled_for=reading.compiled_for,
    remedies=remedies.ACCELERATOR,
)

TARGETS = [
    _U55,
    replace(_U55, name="ethos-u65", title="Arm Ethos-U65", suffixes=("256", "512")),
    replace(
        _U55,
        name="ethos-u85",
        title="Arm Ethos-U85",
        operators=u85.OPERATORS,
        general=u85.GENERAL,
        exempt=u85.EXEMPT,
        effects=[*effects.PLACEMENT, *failures.U85],
        suffixes=("128", "256", "512", "1024", "2048"),
    ),
]
