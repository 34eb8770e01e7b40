"""The reader against the generated bindings, and on damaged models."""

import importlib
import random
import re
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from fixtures.builder import Details, Model, Signature
from fixtures.containers import mutations, zip_bundle
from fixtures.net import Net
from qlint.ir.dtypes import INTEGER_RANGE
from qlint.reader import files
from qlint.reader.model import flatbuffer
from qlint.reader.model.decode import read_model
from qlint.reader.model.schemas import CIRCLE, TFLITE
from qlint.support.errors import ModelError
from tests.support.helpers import SAMPLES, need_package

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CIRCLE_VERSIONS = [f"v0_{minor}" for minor in range(4, 11)]
OPTIONS = ("stride_h", "depth_multiplier", "keep_dims", "axis", "beta", "new_shape", "container")


def bindings(name):
    """A function from a class's name to the class, or None, in one set of generated bindings."""
    if name in CIRCLE_VERSIONS:
        package = importlib.import_module(f"circle_schema.{name}.circle")
        return lambda kind: getattr(getattr(package, kind, None), kind, None)
    need_package(name.partition(".")[0])
    module = importlib.import_module(name)
    return lambda kind: getattr(module, kind, None)


def names(enumeration):
    return {code: name for name, code in vars(enumeration).items() if name[0] != "_"}


def text(value):
    return (value or b"").decode(errors="replace")


def items(table, field):
    return [getattr(table, field)(n) for n in range(getattr(table, f"{field}Length")())]


def vector(table, field):
    """As a list. Older schemas lack some fields."""
    values = getattr(table, f"{field}AsNumpy", lambda: 0)()
    return [] if isinstance(values, int) else values.tolist()


def newer(table, field, default=0):
    return getattr(table, field, lambda: default)()


def member(reference, union, kind, table):
    """A union's value as its own class, or None if these bindings have none for it."""
    found = reference(names(reference(union)).get(kind, "NONE")) if table else None
    if found is None:
        return None
    value = found()
    value.Init(table.Bytes, table.Pos)
    return value


def compare(data, reference):
    model, expected = read_model(memoryview(data)), reference("Model").GetRootAs(data)
    assert model.format == {b"TFL3": "tflite", b"CIR0": "circle"}[data[4:8]]
    assert model.size == len(data)
    assert list(model.metadata) == [text(entry.Name()) for entry in items(expected, "Metadata")]
    for ours, theirs in zip(model.signatures, items(expected, "SignatureDefs"), strict=True):
        assert (ours.key, ours.subgraph) == (text(theirs.SignatureKey()), theirs.SubgraphIndex())
        for pairs, field in ((ours.inputs, "Inputs"), (ours.outputs, "Outputs")):
            assert list(pairs) == [(text(e.Name()), e.TensorIndex()) for e in items(theirs, field)]
    context = SimpleNamespace(data=data, model=expected, reference=reference)
    pairs = zip(model.subgraphs, items(expected, "Subgraphs"), strict=True)
    for number, (ours, theirs) in enumerate(pairs):
        assert ours.index == number
        assert [tensor.index for tensor in ours.inputs] == vector(theirs, "Inputs")
        assert [tensor.index for tensor in ours.outputs] == vector(theirs, "Outputs")
        for field, check in (("Tensors", compare_tensor), ("Operators", compare_operator)):
            both = zip(getattr(ours, field.lower()), items(theirs, field), strict=True)
            for index, (item, table) in enumerate(both):
                assert (item.subgraph, item.index) == (number, index)
                check(item, table, context)


def compare_tensor(ours, theirs, context):
    assert ours.name == text(theirs.Name())
    if name := names(context.reference("TensorType")).get(theirs.Type()):
        assert ours.dtype == name.lower()
    assert list(ours.shape) == vector(theirs, "Shape")
    assert list(ours.signature) == vector(theirs, "ShapeSignature")
    assert ours.variable == theirs.IsVariable()
    assert ours.encoded == bool(theirs.Sparsity() or newer(theirs, "CompressionType"))
    compare_quantization(ours.quantization, theirs.Quantization(), context.reference)
    if identifier := newer(theirs, "ExternalBuffer"):
        (place,) = [e for e in items(context.model, "ExternalBuffers") if e.Id() == identifier]
        file = text(context.model.ExternalBufferGroups(place.Group()).Name())
        assert (ours.external, ours.offset, ours.size) == (file, place.Offset(), place.Length())
        return
    buffer = context.model.Buffers(theirs.Buffer())
    stored = buffer.DataAsNumpy().tobytes() if buffer.DataLength() else b""
    if not stored and newer(buffer, "Offset") > 1:
        stored = context.data[buffer.Offset() : buffer.Offset() + buffer.Size()]
    assert context.data[ours.offset : ours.offset + ours.size] == stored
    if ours.storage and ours.dtype not in ("int2", "int4", "uint4"):
        assert stored.startswith(ours.values().tobytes())
        assert len(ours.values()) == ours.elements


def compare_quantization(ours, theirs, reference):
    if theirs is None:
        assert (ours.count, ours.blocks, ours.opaque) == (0, None, False)
        return
    details = member(reference, "QuantizationDetails", theirs.DetailsType(), theirs.Details())
    if hasattr(details, "BlockSize"):
        blocks = ours.blocks
        numbers = details.Scales(), details.ZeroPoints(), details.BlockSize()
        assert (blocks.scales, blocks.zero_points, blocks.size) == numbers
        assert list(blocks.shape) == vector(details, "BlockShape")
        assert list(blocks.axes or ()) == vector(details, "QuantizedDimensions")
        return
    scales, zero_points = vector(theirs, "Scale"), vector(theirs, "ZeroPoint")
    assert ours.opaque == (details is not None and not scales)
    np.testing.assert_equal(ours.scales, np.array(scales))
    assert ours.zero_points.tolist() == zero_points
    assert ours.axis == theirs.QuantizedDimension()
    assert (ours.min_count, ours.max_count) == (theirs.MinLength(), theirs.MaxLength())
    for facts, values in (
        ((ours.scale, ours.min_scale, ours.max_scale), scales or [0]),
        ((ours.zero_point, ours.min_zero_point, ours.max_zero_point), zero_points or [0]),
    ):
        np.testing.assert_equal(facts, (values[0], np.min(values), np.max(values)))


def compare_operator(ours, theirs, context):
    reference, code = context.reference, context.model.OperatorCodes(theirs.OpcodeIndex())
    short = code.DeprecatedBuiltinCode()
    number = code.BuiltinCode() if short in (0, 127) else short
    assert ours.opcode == names(reference("BuiltinOperator")).get(number, ours.opcode)
    assert ours.custom_code == text(code.CustomCode())
    for field in ("Inputs", "Outputs", "Intermediates"):
        assert [tensor.index for tensor in getattr(ours, field.lower())] == vector(theirs, field)
    kind = theirs.BuiltinOptionsType()
    if kind > 240:  # Circle's own, which no rule reads
        return
    options = member(reference, "BuiltinOptions", kind, theirs.BuiltinOptions())
    for field in OPTIONS:
        method = field.title().replace("_", "")
        if hasattr(options, f"{method}Length"):
            assert list(ours.option(field, ())) == vector(options, method)
        elif hasattr(options, method):
            value = getattr(options, method)()
            assert ours.option(field, None) == (text(value) if type(value) is bytes else value)
    for field, enumeration in (
        ("Padding", "Padding"),
        ("FusedActivationFunction", "ActivationFunctionType"),
    ):
        if hasattr(options, field):
            name = names(reference(enumeration))[getattr(options, field)()]
            assert ours.option(re.sub(r"\B([A-Z])", r"_\1", field).lower()) == name


def varied(file_format="tflite"):
    """A small model with everything that every version of both schemas can hold."""
    net = Net((1, 2, 2, 2)).conv("conv", 2, 1, padding="VALID", fused_activation_function="RELU6")
    net.flatten("flat").softmax("soft")
    net.format, net.metadata = file_format, ["min_runtime_version"]
    net.operator("conv").inputs[2] = None
    net["input"].signature = (-1, 2, 2, 2)
    net["soft"].minimum, net["soft"].maximum = [0.0], [1.0]
    body = net.subgraph("body")
    state = body.tensor("état", (2,), "int16", scale=[0.5, np.nan], variable=True)
    sparse = body.constant(b"\xff", [1, 2], "int8", sparse=True)
    body.outputs = [body.tensor("", (), "float32")]
    custom = body.op("CUSTOM", [state, sparse], body.outputs)
    custom.custom_code, custom.version, custom.intermediates = "mine", 3, [state]
    body.op("CUMSUM", [state], body.outputs)  # its code does not fit the short field
    net.signatures = [Signature("serve", 0, {"x": 0}, {"y": 5}), Signature("step", 1, {}, {"z": 2})]
    return net


def blockwise(file_format="tflite", **details):
    model = Model(file_format)
    scales = model.main.constant("scales", np.ones((2, 2)), "float16")
    model.main.constant("w", np.ones((2, 8)), "int4", details=Details(scales, 4, **details))
    return model


def changed(model, **fields):
    vars(model).update(fields)
    return model


def external(name="weights.bin", offset=2, length=3):
    model = Model()
    model.main.tensor("w", (3,), external=(name, offset, length))
    return model


def read(model):
    return read_model(memoryview(model.bytes()))


LITERT = "ai_edge_litert.schema_py_generated"
BUILT = {
    "litert": (varied, LITERT),
    "tflite": (varied, "tflite"),
    **{version: (partial(varied, "circle"), version) for version in CIRCLE_VERSIONS},
    "behind": (lambda: changed(varied(), weights_behind=True), LITERT),
    "circle behind": (lambda: changed(varied("circle"), weights_behind=True), "v0_7"),
    "short codes": (lambda: changed(Net().conv("c"), short_codes_only=True), "tflite"),
    "blockwise": (blockwise, LITERT),
    "multi-axis": (partial(blockwise, axes=(0, 1), zero_points=0), LITERT),
    "custom details": (partial(blockwise, kind=1), LITERT),
    "circle blockwise": (partial(blockwise, "circle"), "v0_10"),
    "circle mx": (partial(blockwise, "circle", kind=2), "v0_10"),
    "external": (external, LITERT),
}


@pytest.mark.parametrize("case", BUILT)
def test_built_models_read_as_in_the_bindings(case):
    build, reference = BUILT[case]
    compare(build().bytes(), bindings(reference))


@pytest.mark.parametrize(
    ("path", "reference"),
    [
        pytest.param(path, reference, id=f"{path.name}-{reference}")
        for suffix, references in (("tflite", (LITERT, "tflite")), ("circle", CIRCLE_VERSIONS))
        for path in sorted(SAMPLES.glob(f"*.{suffix}"))
        for reference in references
    ],
)
def test_samples_read_as_in_the_bindings(path, reference):
    compare(path.read_bytes(), bindings(reference))


@pytest.mark.parametrize("name", [LITERT, "tflite", *CIRCLE_VERSIONS])
def test_every_operator_and_type_has_the_name_in_the_bindings(name):
    reference = bindings(name)
    opcodes, dtypes = names(reference("BuiltinOperator")), names(reference("TensorType"))
    model = Model("circle" if name in CIRCLE_VERSIONS else "tflite")
    for code in opcodes:
        model.main.op(code, [], [])
    for code in dtypes:
        model.main.tensor("t", (1,), code)
    decoded = read(model)
    assert [operator.opcode for operator in decoded.operators] == list(opcodes.values())
    assert [tensor.dtype.upper() for tensor in decoded.tensors] == list(dtypes.values())


@pytest.mark.parametrize(("schema", "newest"), [(TFLITE, LITERT), (CIRCLE, "v0_10")])
def test_no_name_is_made_up(schema, newest):
    assert schema.opcodes.keys() <= names(bindings(newest)("BuiltinOperator")).keys()
    assert schema.dtypes.keys() <= names(bindings(newest)("TensorType")).keys()


def test_a_newer_operator_or_type_is_read_under_its_number():
    model = Model()
    model.main.op(999, [model.main.tensor("t", (1,), 99, data=b"x")], [])
    (operator,) = read(model).operators
    assert (operator.opcode, operator.inputs[0].dtype) == ("OPERATOR_999", "type_99")
    assert operator.inputs[0].values() is None


def test_circles_own_operator_is_not_add_in_a_file_with_short_codes_only():
    model = Model("circle", short_codes_only=True)
    model.main.op("INSTANCE_NORM", [], [])
    assert read(model).operators[0].opcode == "INSTANCE_NORM"


def test_an_option_of_the_second_union():
    model = Model()
    model.main.op("RELU", [], [])
    model.main.op("STABLEHLO_CONCATENATE", [], [], dimension=3)
    first, second = read(model).operators
    assert (first.option("dimension", None), second.option("dimension")) == (None, 3)


@pytest.mark.parametrize("dtype", ["int2", "int4", "uint4", "int8", "int16"])
def test_packed_values(dtype):
    low, high = INTEGER_RANGE[dtype]
    model = Model()
    model.main.constant("w", [low, high, 0, 1, high], dtype)
    assert read(model).tensors[0].values().tolist() == [low, high, 0, 1, high]


def test_the_low_half_of_a_byte_comes_first():
    model = Model()
    model.main.tensor("w", (2,), "int4", data=b"\xf1")
    assert read(model).tensors[0].values().tolist() == [1, -1]


def test_what_is_constant():
    model = read(varied())
    constants = [tensor.name for tensor in model.tensors if tensor.constant]
    assert constants == ["conv/weights", "conv/bias", "flat/1", "\ufffd"]
    assert model.tensors[-2].values() is None  # sparse
    assert not model.buffers_behind
    assert read(changed(varied(), weights_behind=True)).buffers_behind


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    """Makes any bytes a file that is read as a large one is, a page at a time."""
    monkeypatch.setattr(files, "SMALL_BYTES", 0)
    monkeypatch.setattr(flatbuffer, "WHOLE_BELOW_BYTES", 0)
    monkeypatch.setattr(flatbuffer, "WHOLE_BELOW_BYTES_PER_TABLE", 0)

    def save(data):
        (tmp_path / "file").write_bytes(b"odd" + data)
        return files.load(str(tmp_path / "file"))[3:]

    return save


def outcome(data):
    try:
        return contents(data)
    except ModelError as error:
        return str(error)


@pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_a_file_reads_by_pages_as_it_does_whole(on_disk, path):
    assert contents(on_disk(path.read_bytes())) == contents(path.read_bytes())


def test_names_and_damage_read_by_pages_as_they_do_whole(on_disk):
    net = varied()
    for length in range(200, 330, 3):
        net.main.tensor("".join(map(str, range(length)))[:length], (1,))
    net.main.op("VAR_HANDLE", [], [], container="c" * 999)
    whole = net.bytes()
    cuts = [whole[:size] for size in range(len(whole), 8, -97)]
    for data in (*cuts, *mutations(whole, 100, random.Random(0))):
        assert outcome(on_disk(data)) == outcome(data)


def contents(data):
    """All that the reader gives, as text."""
    model = read_model(memoryview(data) if isinstance(data, bytes) else data)
    tensors = [
        (
            (t.name, t.dtype, t.shape, t.signature, t.constant, t.variable, t.encoded),
            (t.quantization.scales, t.quantization.zero_points, t.quantization.axis),
            t.storage and t.values(),
        )
        for t in model.tensors
    ]
    operators = [
        (
            (op.opcode, op.custom_code),
            [tensor.index for tensor in op.inputs + op.outputs + op.intermediates],
            [op.option(field) for field in (*OPTIONS, "padding", "fused_activation_function")],
        )
        for op in model.operators
    ]
    signatures = [(s.key, s.subgraph, s.inputs, s.outputs) for s in model.signatures]
    return repr((tensors, operators, signatures, model.metadata))


def test_an_appended_zip_changes_nothing():
    data = varied().bytes()
    assert contents(data + zip_bundle({"labels.txt": b"cat"})) == contents(data)


@pytest.mark.parametrize("behind", [False, True])
def test_every_truncation_is_refused_or_loses_nothing(behind):
    data = changed(varied(), weights_behind=behind).bytes()
    whole = contents(data)
    for size in range(1, len(data)):
        found = outcome(data[:size])
        assert found == whole or "truncated" in found, size


@pytest.mark.parametrize("case", ["litert", "circle behind", "multi-axis", "external"])
def test_changed_bytes_give_a_model_or_a_sentence(case):
    accepted = 0
    for data in mutations(BUILT[case][0]().bytes(), 400, random.Random(case)):
        with suppress(ModelError):
            accepted += bool(contents(data))
    assert 0 < accepted < 400


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda model: model.subgraphs.clear(), "no subgraph"),
        (lambda model: model.main.op("RELU", [7], []), "uses tensor 7, which it lacks"),
        (lambda model: model.main.outputs.append(-2), "uses tensor -2"),
        (
            lambda model: model.main.constant("w", [1], external=("w.bin", 0, 4)),
            "both inside and outside",
        ),
    ],
)
def test_damage_is_named(spoil, words):
    model = Model()
    spoil(model)
    with pytest.raises(ModelError, match=words):
        read(model)
