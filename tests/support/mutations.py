"""Makes well-formed files that describe absurd models, to reach the rules behind the reader."""

import warnings

import numpy as np

import qlint
from fixtures.builder import Details, Signature
from fixtures.writer import stored_bytes
from qlint.emit import FORMATS
from qlint.ir.dtypes import BITS
from qlint.ir.ops import ROWS
from qlint.kernels.releases import RELEASES
from qlint.reader.model.schemas import TFLITE
from qlint.targets import all_targets
from tests.support.faults import FAULTS

OPCODES = [*sorted(set(ROWS) & set(TFLITE.opcodes.values())), "CUSTOM", "STABLEHLO_ADD", 300]
DTYPES = [*["int8", "int16", "uint8", "float32", "int32"] * 3, *range(23), 77]
EXTENTS = (0, 1, 1, 2, 3, 4, 4, 8, 600, -1, 70_000, 2**31 - 1)
SCALES = (0, -1, 1e-45, 1e-20, 1e-9, 1 / 256, 0.02, 6 / 255, 1, 40, 1e20, 3e38, np.inf, np.nan)
INTEGERS = (0, 0, 1, 2, 3, -1, -2, 127, -128, 255, 2**31 - 1, -(2**31))


def several(dice, values, most=5):
    return [dice.choice(values) for _ in range(dice.randint(0, most))]


def freeze(tensor):
    """Keep a constant's bytes as they are while its type or shape changes."""
    if tensor.data is not None:
        tensor.data = stored_bytes(tensor)


def _refill(dice, tensor):
    size = int(np.prod(tensor.shape, dtype=np.float64).clip(0, 4096))
    if tensor.dtype in BITS and "float" not in tensor.dtype:
        values = np.resize(several(dice, INTEGERS) or [0], size)
        tensor.data = values.astype(f"i{min(max(BITS[tensor.dtype] // 8, 1), 8)}").tobytes()
    else:
        tensor.data = bytes([dice.choice((0, 60, 127, 255))]) * size * 4


def _scale(dice, tensor):
    count = dice.choice((1, 1, 1, 0, 2, *(n for n in tensor.shape if 0 < n < 1000)))
    tensor.scale = np.resize(several(dice, SCALES) or [0.02], count)
    tensor.zero_point = np.resize(several(dice, (*INTEGERS, 2**63 - 1, -(2**63))) or [0], count)


def _blocks(dice, tensor):
    scales, zero_points, size = (dice.choice((-2, -1, 0, 1, 2, 3, 4, 32)) for _ in range(3))
    axes = dice.choice((None, tuple(several(dice, (-1, 0, 1, 3)))))
    tensor.details = Details(scales, size, zero_points, axes, dice.choice((1, 2, 2, 3, 9)))


TENSOR_CHANGES = [
    _refill,
    _scale,
    _scale,
    _blocks,
    lambda dice, t: setattr(t, "dtype", dice.choice(DTYPES)),
    lambda dice, t: setattr(t, "shape", tuple(several(dice, EXTENTS, 6))),
    lambda dice, t: setattr(t, "shape", tuple(dice.choice((n, n, *EXTENTS)) for n in t.shape)),
    lambda dice, t: setattr(t, "signature", tuple(several(dice, EXTENTS))),
    lambda dice, t: setattr(t, "axis", dice.choice((-1, 0, 1, 2, 3, 9))),
    lambda dice, t: setattr(t, "zero_point", several(dice, INTEGERS)),
    lambda dice, t: setattr(t, "data", None),
    lambda dice, t: setattr(t, "name", dice.choice(("", ";", "/", "a;b/Relu", b"\xff"))),
    lambda dice, t: setattr(t, dice.choice(("variable", "sparse")), True),
    lambda dice, t: vars(t).update(scale=None, zero_point=None),
    lambda dice, t: vars(t).update(minimum=several(dice, SCALES), maximum=several(dice, SCALES)),
]


def _change_operator(dice, model, graph):
    operator, operands = dice.choice(graph.operators), [*graph.tensors, None]
    kind = dice.randint(0, 5)
    if kind <= 1:
        operator.opcode, operator.options = dice.choice(OPCODES), {}
        if row := ROWS.get(operator.opcode):
            inputs = [*operator.inputs, *(dice.choice(operands) for _ in row.roles)]
            operator.inputs = inputs[: len(row.roles)]
    elif kind == 2:
        side = dice.choice((operator.inputs, operator.inputs, operator.outputs, graph.outputs))
        place = dice.randint(0, len(side))
        side[place : place + dice.randint(0, 1)] = several(dice, operands, 1)
    elif kind == 3:
        for field, value in operator.options.items():
            if type(value) in (int, float) and dice.randint(0, 1):
                operator.options[field] = dice.choice(INTEGERS if type(value) is int else SCALES)
    elif kind == 4:
        graph.op(dice.choice(OPCODES), several(dice, operands), [dice.choice(operands)])
    else:
        index = abs(dice.choice(INTEGERS))
        model.signatures.append(Signature("s", dice.randint(0, 3), {"x": index}, {"y": 1}))


def absurd_model(dice, most_changes=6):
    """One of the fault catalogue's models and its bytes after a few more random changes."""
    model = dice.choice(FAULTS).twins()[dice.randint(0, 1)]
    original = model.bytes()
    model.format = dice.choice(("tflite", "tflite", "tflite", "circle"))
    for _ in range(dice.randint(1, most_changes)):
        graph = dice.choice(model.subgraphs)
        if dice.randint(0, 2):
            tensor = dice.choice(graph.tensors)
            freeze(tensor)
            dice.choice(TENSOR_CHANGES)(dice, tensor)
        else:
            _change_operator(dice, model, graph)
    return original, model.bytes()


POLICIES = [
    {},
    {"granularity": "channel", "scheme": "int8", "io": "int8"},
    {"granularity": "layer", "strict": True},
    {"granularity": "channel", "strict": True},
    {"granularity": "block", "max_arena": 4096},
]


def exercise(data, choice, against=None):
    """Run every rule and target, a release, the views and a report. Returns internal errors."""
    options = POLICIES[choice % len(POLICIES)]
    with warnings.catch_warnings(action="error"):
        targets = [*all_targets(), RELEASES[choice % len(RELEASES)].name]
        report = qlint.lint(
            data, config=False, target=targets, layers=True, against=against, **options
        )
        qlint.render(report, FORMATS[choice % len(FORMATS)], verbose=True)
    return [model.error for model in report.models if "internal error" in (model.error or "")]
