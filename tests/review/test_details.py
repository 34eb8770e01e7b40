"""`--against` on stored values, scales, options and wiring: "no change" only where it is true."""

import copy
import json
import random
import tracemalloc

import numpy as np
import pytest

import qlint
from fixtures.builder import Details, Signature
from fixtures.net import Net
from qlint.reader.model import digests, option_tables
from qlint.reader.model.bindings import enumeration
from tests.review.test_against import network
from tests.support.compression import behind_decode
from tests.support.helpers import ROOT, command, lint, need_package


def compared(new, old):
    new, old = (it if isinstance(it, bytes) else it.bytes() for it in (new, old))
    found = qlint.lint(new, against=old, config=False).models[0].comparison.changes
    return [(change.kind, change.name or change.port, change.part) for change in found]


def edited(build, edit):
    old = build()
    new = copy.deepcopy(old)
    edit(new)
    return compared(new, old)


def nudge(tensor):
    tensor.data = np.array(tensor.data)
    tensor.data.flat[-1] = tensor.data.flat[-1] == 0


def varied():
    net = Net().conv("a").conv("b", fused_activation_function="RELU")
    offset = net.main.constant("offset", [1, 2, 3, 4], "int8", scale=0.01)
    net.rescale("ADD", "add", offset).rescale("SUB", "sub", net["a"])
    net.copy("PAD", "pad", [[0, 0], [1, 0], [0, 0], [0, 0]], shape=(1, 9, 8, 4))
    net.copy("RESHAPE", "flat", shape=(1, 288), new_shape=[1, 288])
    return net.dense("fc").softmax("out")


def option(layer, **options):
    return lambda net: net.operator(layer).options.update(options)


def rescale(name, factor=1.5):
    return lambda net: setattr(net[name], "scale", net[name].scale * np.float32(factor))


@pytest.mark.parametrize(
    ("edit", "change"),
    [
        (lambda net: nudge(net["b/weights"]), ("weight-values", "b", "input 1")),
        (lambda net: nudge(net["fc/bias"]), ("bias-values", "fc", "input 2")),
        (lambda net: nudge(net["offset"]), ("constant-values", "add", "input 1")),
        (lambda net: net["pad/1"].data[1].sort(), ("constant-values", "pad", "input 1")),
        (lambda net: net.operator("b").inputs.pop(), ("bias-values", "b", "input 2")),
        (rescale("b/weights", [1, 1, 1, 1.5]), ("parameters", "b", "input 1")),
        (lambda net: net["b/weights"].zero_point.put(3, 1), ("parameters", "b", "input 1")),
        (lambda net: setattr(net["b/weights"], "axis", 3), ("parameters", "b", "input 1")),
        (rescale("b", 1 + 2**-22), ("parameters", "b", "output 0")),
        (lambda net: setattr(net["offset"], "zero_point", 1), ("parameters", "add", "input 1")),
        (lambda net: setattr(net["b"], "shape", (1, 4, 16, 4)), ("shape", "b", "output 0")),
        (lambda net: setattr(net["b"], "variable", True), ("wiring", "b", "output 0")),
        (option("a", dilation_w_factor=2), ("options", "a", "dilation_w_factor")),
        (option("a", padding="VALID"), ("options", "a", "padding")),
        (
            option("b", fused_activation_function="NONE"),
            ("options", "b", "fused_activation_function"),
        ),
        (option("out", beta=0.5), ("options", "out", "beta")),
        (option("flat", new_shape=[-1, 288]), ("options", "flat", "new_shape")),
        (lambda net: setattr(net.operator("a"), "version", 3), ("options", "a", "version")),
        (
            lambda net: net.operator("sub").inputs.__setitem__(1, net["b"]),
            ("wiring", "sub", "input 1"),
        ),
        (lambda net: net.metadata.append("labels"), ("metadata", None, "labels")),
        (lambda net: net.subgraph("spare"), ("subgraphs", None, None)),
        (
            lambda net: net.signatures.append(Signature("run", 0, {"x": 0}, {})),
            ("signature", None, "run"),
        ),
    ],
)
def test_one_edit_is_one_change(edit, change):
    assert edited(varied, edit) == [change]


def test_what_computes_nothing_is_no_change():
    def edit(net):
        net.weights_behind = True
        net.metadata.append("min_runtime_version")
        net.main.tensors.reverse()
        net["b/weights"].name = "renamed"
        net.operator("a").options["dilation_w_factor"] = 1
        net.main.constant("unused", [1])

    assert edited(varied, edit) == []


def test_options_are_given_in_words():
    new = varied()
    new.operator("b").options.update(fused_activation_function="NONE", padding="VALID")
    new.operator("out").options["beta"] = 0.1
    changes = lint(new, against=varied().bytes()).comparison.changes
    assert {(it.before, it.after) for it in changes} == {
        ("RELU", "NONE"),
        ("SAME", "VALID"),
        ("1.0", "0.1"),
    }


def test_every_table_of_options_can_be_described():
    tables = [*enumeration("BuiltinOptions").values(), *enumeration("BuiltinOptions2").values()]
    kinds = {field.kind for it in tables if it != "NONE" for field in option_tables._fields(it)}
    assert kinds == {"u1", "i1", "i4", "u4", "i8", "f4", "text", "bytes", "[i4", "[i8", "[f4"}


def twins(opcode="RELU"):
    net = Net(dtype="float32")
    net.main.outputs = []
    for name, source in (("p", net["input"]), ("q", net.main.input("y", (1, 8, 8, 4), "float32"))):
        net.main.outputs.append(net.like(name, source))
        net.main.op(opcode, [source], net.main.outputs[-1:])
    return net


def test_inputs_or_outputs_that_are_wired_crosswise():
    def cross_inputs(net):
        first, second = net.main.operators
        first.inputs, second.inputs = second.inputs, first.inputs

    assert {kind for kind, *_ in edited(twins, cross_inputs)} == {"wiring"}
    assert {kind for kind, *_ in edited(twins, lambda n: n.main.inputs.reverse())} == {"io-order"}
    assert edited(twins, lambda net: net.main.operators.reverse()) == [("order", "p", None)]


def test_the_ends_of_a_called_subgraph():
    def build():
        net = twins()
        net.subgraphs.append(twins().main)
        return net

    assert edited(build, lambda net: net.subgraphs[1].outputs.reverse()) == [
        ("wiring", "subgraph 1 output 0", None),
        ("wiring", "subgraph 1 output 1", None),
    ]


def test_layers_that_moved_to_another_subgraph():
    def build():
        net = twins()
        for number in (1, 2):
            setup = net.subgraph(f"setup{number}")
            handle = setup.tensor(f"handle{number}", (), "resource")
            setup.op("VAR_HANDLE", [], [handle])
            setup.op("ASSIGN_VARIABLE", [handle, setup.constant("start", [number], "float32")], [])
        net.main.op("CALL_ONCE", [], [], init_subgraph_index=1)
        return net

    def swap(net):
        net.subgraphs[1], net.subgraphs[2] = net.subgraphs[2], net.subgraphs[1]

    assert ("order", "handle1", None) in edited(build, swap)


def test_another_custom_operator():
    old, new = twins("CUSTOM"), twins("CUSTOM")
    old.operator("p").custom_code, new.operator("p").custom_code = "one", "other"
    assert compared(new, old) == [("operator", "p", None)]


def weight_only():
    net = Net((1, 4), "float32").dense("fc", weight_dtype="int8")
    stored = net["fc/weights"]
    real = net.operator("fc").inputs[1] = net.main.tensor("real", stored.shape, "float32")
    net.main.op("DEQUANTIZE", [stored], [real])
    net.main.operators.reverse()
    return net


def test_a_constant_behind_a_dequantize_is_its_layers():
    assert edited(weight_only, lambda net: nudge(net["fc/weights"])) == [
        ("weight-values", "fc", "input 1")
    ]
    assert edited(weight_only, rescale("fc/weights")) == [("parameters", "fc", "input 1")]


def test_a_layer_that_runs_before_its_weights_are_dequantized():
    assert ("wiring", "fc", "input 1") in edited(weight_only, lambda n: n.main.operators.reverse())


@pytest.mark.parametrize(
    ("opcode", "position"), [("GATHER", 0), ("EMBEDDING_LOOKUP", 1), ("LSTM", 7)]
)
def test_tables_and_matrices_are_weights(opcode, position):
    def build():
        net = Net((1, 4), "float32")
        inputs = [net["input"]] * max(2, position + 1)
        inputs[position] = net.main.constant("matrix", np.eye(4), "float32")
        return net.then(opcode, inputs, net.like("layer", net["input"]))

    assert edited(build, lambda net: nudge(net["matrix"])) == [
        ("weight-values", "layer", f"input {position}")
    ]


def test_the_scales_of_blocks():
    def build():
        net = Net((1, 32), "float32").dense("fc", weight_dtype="int4")
        scales = net.main.constant("scales", np.ones((4, 1)), "float16")
        weights = net["fc/weights"]
        weights.scale, weights.zero_point, weights.details = None, None, Details(scales, 32)
        return net

    assert edited(build, lambda net: nudge(net["scales"])) == [("parameters", "fc", "input 1")]


def test_compressed_constants_are_compared_as_decoded():
    old, new = (Net((1, 4)).dense("fc", per_channel=False) for _ in "ab")
    packed = behind_decode(old, "fc/weights")
    assert {kind for kind, *_ in compared(packed, old)} == {"added", "wiring"}
    nudge(new["fc/weights"])
    assert compared(behind_decode(new, "fc/weights"), packed) == [
        ("weight-values", "fc", "input 1")
    ]


def test_compressed_constants_that_cannot_be_decoded_are_compared_as_stored():
    def build():
        net = behind_decode(Net((1, 4)).dense("fc", per_channel=False), "fc/weights")
        net["tables"].data[0] = 9  # a method that qlint does not know
        return net

    assert edited(build, lambda net: nudge(net["indices"])) == [("weight-values", "fc", "input 1")]


def rewritten(net, edit):
    need_package("ai_edge_litert")
    from qlint.rewrite import document

    model = document.unpack(net.bytes())
    edit(model.subgraphs[0], document.schema)
    return document.pack(model)


def test_custom_options_which_hold_a_compiled_program():
    def compiled(program):
        def edit(graph, schema):
            graph.operators[0].customOptions = np.frombuffer(program, np.uint8)

        return rewritten(twins("CUSTOM"), edit)

    assert compared(compiled(b"one"), compiled(b"two")) == [("options", "p", "custom_options")]


def test_the_places_of_sparse_values():
    def sparse(indices):
        def edit(graph, schema):
            axis, axis.arrayIndices = schema.DimensionMetadataT(), schema.Uint16VectorT()
            axis.arrayIndicesType, axis.arrayIndices.values = 2, indices
            weights = graph.tensors[graph.operators[0].inputs[1]]
            weights.sparsity = schema.SparsityParametersT()
            weights.sparsity.dimMetadata = [axis]

        return rewritten(Net((1, 4), "float32").dense("fc"), edit)

    assert compared(sparse([0, 1]), sparse([0, 2])) == [("weight-values", "fc", "input 1")]
    assert compared(sparse([0, 1]) + b"\0", sparse([0, 1])) == []


def test_options_newer_than_the_schema_are_not_passed_over():
    def edit(graph, schema):
        graph.operators[0].builtinOptions2Type = schema.BuiltinOptions2.StablehloCaseOptions
        graph.operators[0].builtinOptions2 = schema.StablehloCaseOptionsT()
        graph.operators[0].builtinOptions2.branchSubgraphIndices = [1]

    model = rewritten(twins(), edit)
    assert compared(model + b"\0", model) == [("unread", "p", "options")]


def test_circles_own_options_are_those_of_its_schema():
    need_package("circle_schema")
    from qlint.rewrite.document import generated

    names = {code: name for name, code in vars(generated("BuiltinOptions", True)).items()}
    for code, fields in option_tables.CIRCLE_TABLES.items():
        listed = [name.lower() for name in vars(generated(f"{names[code]}T", True)())]
        assert listed == [field.name.replace("_", "") for field in fields]


@pytest.mark.parametrize("packing", [(), ("tiled",)], ids=["plain", "packed"])
def test_external_weights(tmp_path, packing):
    net = Net((1, 4)).dense("fc")
    net["fc/weights"].data, net["fc/weights"].external = None, ("w.bin", 0, 16, *packing)
    for folder in "ab":
        (tmp_path / folder).mkdir()
        net.save(tmp_path / folder / "m.tflite")
        (tmp_path / folder / "w.bin").write_bytes(b"\x7f" * 16)

    def report():
        return qlint.lint(tmp_path / "a/m.tflite", against=tmp_path / "b/m.tflite", config=False)

    assert "no change;" in qlint.render(report())
    (tmp_path / "b/w.bin").write_bytes(b"\x7f" * 15 + b"\x01")
    assert [it.kind for it in report().models[0].comparison.changes] == ["weight-values"]
    (tmp_path / "b/w.bin").unlink()
    assert "no change" not in qlint.render(report())
    assert any("the values could not be compared" in gap for gap in report().gaps)


@pytest.mark.parametrize("files", [("m.cc", "m.tflite"), ("m.tflite", "m.cc")])
def test_a_stale_c_array(tmp_path, files):
    net = varied()
    values = ", ".join(map(hex, net.bytes()))
    (tmp_path / "m.cc").write_text(f"const unsigned char g_model[] = {{{values}}};")
    net.save(tmp_path / "m.tflite")
    assert "no change;" in command(files[0], "--against", files[1], cwd=tmp_path).stdout
    nudge(net["b/weights"])
    net.save(tmp_path / "m.tflite")
    done = command(files[0], "--against", files[1], cwd=tmp_path)
    assert (done.returncode, "  changed  weights  op 1 b\n" in done.stdout) == (0, True)


def test_a_retraining_is_one_row_and_no_finding():
    report = qlint.lint(network(seed=1).bytes(), against=network().bytes(), config=False)
    assert report.findings == []
    assert qlint.render(report).split("\n\n")[1].splitlines()[2:] == [
        "  changed  weights, biases, scales  all 3 layers with weights"
    ]
    assert qlint.render(report, verbose=True).count("weights (input 1)") == 3


def test_every_format_leads_from_a_count_to_its_layers():
    names = [f"layer{number}" for number in range(12)]
    new = network(names)
    for name in names[2:]:
        nudge(new[f"{name}/bias"])
    report = qlint.lint(new.bytes(), against=network(names).bytes(), config=False)
    assert "10 layers: layer2, layer3, " in qlint.render(report)
    assert "(--verbose lists every layer)" in qlint.render(report)
    for text in (qlint.render(report, verbose=True), qlint.render(report, "markdown")):
        assert [name for n, name in enumerate(names) if f"op {n} {name}" in text] == names[2:]
    changes = json.loads(qlint.render(report, "json"))["models"][0]["comparison"]["changes"]
    assert [(it["kind"], it["name"]) for it in changes] == [("bias-values", n) for n in names[2:]]


def test_large_weights_are_read_in_pieces_and_shared_ones_once(tmp_path, monkeypatch):
    net = Net((1, 4096), "float32").dense("first", 4096)
    weights = net["first/weights"]
    for number in range(40):
        net.rescale("FULLY_CONNECTED", f"tied{number}", weights, net["first/bias"])
    net.weights_behind = True
    old = net.save(tmp_path / "old.tflite")
    nudge(weights)
    new = net.save(tmp_path / "new.tflite")
    read, pieces = [], digests.pieces
    monkeypatch.setattr(digests, "pieces", lambda data: read.append(len(data)) or pieces(data))
    tracemalloc.start()
    changes = qlint.lint(new, against=old, config=False).models[0].comparison.changes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [change.kind for change in changes] == ["weight-values"] * 41
    assert (read, peak < 16 << 20) == ([64 << 20] * 2, True)


def test_a_flipped_bit_is_no_change_only_where_nothing_is_computed_from_it():
    need_package("ai_edge_litert")
    from qlint.rewrite.document import unpack

    def essence(table):
        """All that LiteRT's own bindings read, but for names and notes."""
        if isinstance(table, list):
            return list(map(essence, table))
        if isinstance(table, np.ndarray):
            return table.tobytes()
        if not hasattr(table, "__dict__"):
            return table
        idle = "name", "hasRank", "min", "max", "buffer"
        return {key: essence(value) for key, value in vars(table).items() if key not in idle}

    def computation(data):
        model = unpack(data)
        buffers = [model.buffers[tensor.buffer].data for tensor in model.subgraphs[0].tensors]
        return essence(model.subgraphs), [essence(data) or b"" for data in buffers]

    data, chance, quiet = (ROOT / "fixtures/digits/int8.tflite").read_bytes(), random.Random(0), 0
    for _ in range(250):
        flipped = bytearray(data)
        flipped[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        (model,) = qlint.lint(bytes(flipped), against=data, config=False).models
        assert not (model.error or "").startswith("internal")
        if model.comparison and not model.comparison.changes:
            quiet += 1
            assert computation(bytes(flipped)) == computation(data)
    assert quiet > 10
