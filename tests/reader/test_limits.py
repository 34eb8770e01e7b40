"""Files past a limit, or that claim more than they hold, are refused in little memory."""

import os
import struct
import tracemalloc
from zipfile import ZIP_DEFLATED

import numpy as np
import pytest

from fixtures.builder import Model
from fixtures.containers import c_array, table_writer, zip_bundle
from fixtures.net import Net
from qlint.reader import limits
from qlint.reader.containers.search import members
from qlint.reader.files import load
from qlint.reader.model.decode import read_model
from qlint.support.errors import ModelError
from tests.reader.test_containers import SIZE, relisted, unpacked

MODEL = Net((1, 4)).dense("fc").bytes()
TENSORS, OPERATORS = 0, 3  # slots of a subgraph


def refusal(data):
    """The first error, having checked that it took little more memory than the file."""
    tracemalloc.start()
    try:
        with pytest.raises(ModelError) as caught:
            [read_model(member.read()) for member in members(memoryview(data), "file")]
        assert tracemalloc.get_traced_memory()[1] < 4 * len(data) + (8 << 20)
    finally:
        tracemalloc.stop()
    return str(caught.value)


def repeating(slot, count, fields=lambda writer: {}, subgraphs=1):
    """A model in which one table stands for every tensor or operator."""
    writer = table_writer()

    def repeated(table, times):
        first = writer.builder.Offset() + -writer.builder.Offset() % 4 + 4 - table
        return writer.vector(first + 4 * np.arange(times)[::-1], "u4")

    tensor = writer.tables([writer.table({})])
    graph = writer.table({TENSORS: tensor, slot: repeated(writer.table(fields(writer)), count)})
    root = {2: repeated(graph, subgraphs), 1: writer.tables([writer.table({})])}
    writer.builder.Finish(writer.table(root), b"TFL3")
    return bytes(writer.builder.Output())


def test_sharing_a_table_is_no_fault_in_itself():
    assert len(read_model(memoryview(repeating(TENSORS, 3, subgraphs=2))).tensors) == 6


def shared_scales(writer):
    return {4: writer.table({2: writer.vector(np.ones(50_000), "f4")})}


CLAIMS = {
    "100,001 subgraphs": lambda: repeating(TENSORS, 0, subgraphs=limits.SUBGRAPHS + 1),
    "4,000,000 tensors": lambda: repeating(TENSORS, 2000, subgraphs=2000),
    "1,000,001 operators": lambda: repeating(OPERATORS, limits.OPERATORS + 1),
    "25,000,000 operands": lambda: repeating(
        OPERATORS, 5000, lambda writer: {1: writer.vector(np.zeros(5000), "i4")}
    ),
    "33 dimensions": lambda: repeating(
        TENSORS, 1, lambda writer: {0: writer.vector([1] * 33, "i4")}
    ),
    "65,537 bytes in a name": lambda: repeating(
        TENSORS, 1, lambda writer: {3: writer.string("n" * 65_537)}
    ),
}
SHARING = {
    "tables": lambda: repeating(TENSORS, 1000, subgraphs=1000),
    "scales": lambda: repeating(TENSORS, 5000, shared_scales),
    "names": lambda: repeating(TENSORS, 5000, lambda writer: {3: writer.string("n" * 60_000)}),
    "operands": lambda: repeating(
        OPERATORS, 2000, lambda writer: {1: writer.vector(np.zeros(2000), "i4")}
    ),
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_count_past_its_limit(claim):
    assert claim in refusal(CLAIMS[claim]())


@pytest.mark.parametrize("shared", SHARING)
def test_tables_that_all_point_at_one_thing(shared):
    assert "far more data than the file holds" in refusal(SHARING[shared]())


def test_a_vector_longer_than_the_file():
    data = repeating(TENSORS, 77).replace(struct.pack("<I", 77), struct.pack("<I", 0xFFFFFFFF))
    assert "truncated" in refusal(data)


def test_a_huge_shape_has_no_values():
    model = Model()
    model.main.tensor("w", (2**31 - 1,) * limits.RANK, data=b"abcd")
    assert read_model(memoryview(model.bytes())).tensors[0].values() is None


def test_reading_one_buffer_for_countless_tensors_ends():
    model = Model()
    model.main.constant("w", np.zeros(1 << 20), "int8")
    (tensor,) = read_model(memoryview(model.bytes())).tensors
    with pytest.raises(ModelError, match="far more data"):
        [len(tensor.values()) for _ in range(100)]


def test_an_external_file_is_opened_once_and_their_number_is_limited(monkeypatch):
    model = Model()
    for name in ("a", "./a", "b/../a", "c"):
        model.main.tensor("w", (1,), external=(name, 0, 1))
    opened = []
    read_model(memoryview(model.bytes()), lambda name: opened.append(name) or "missing")
    assert opened == ["a", "c"]
    monkeypatch.setattr(limits, "EXTERNAL_FILES", 1)
    assert "2 weight files" in refusal(model.bytes())


def test_a_member_that_is_listed_as_too_large():
    archive = relisted(zip_bundle({"m": MODEL}, ZIP_DEFLATED), SIZE, limits.EXPANDED_BYTES + 1)
    assert "limit of 1.0 GiB" in refusal(archive)


def test_a_member_expands_no_further_than_it_is_listed():
    archive = zip_bundle({"m": MODEL + bytes(32 << 20)}, ZIP_DEFLATED)
    assert "data is corrupt" in refusal(relisted(archive, SIZE, len(MODEL)))


def test_members_share_one_budget(monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 5 << 20)
    inner = zip_bundle({"m": MODEL + bytes(4 << 20)}, ZIP_DEFLATED)
    found = unpacked(zip_bundle({"a": inner, "b": inner, "c": inner}))
    assert found["b/m"].startswith(MODEL)
    assert "compressed members describe far more data" in found["c/m"]


def test_members_that_overlap():
    archive = zip_bundle({"m": MODEL})
    start, end = archive.index(b"PK\x01\x02"), archive.index(b"PK\x05\x06")
    directory = archive[start:end] * 100
    ending = struct.pack("<4s4xHHIIH", b"PK\x05\x06", 100, 100, len(directory), start, 0)
    assert "overlap" in refusal(archive[:start] + directory + ending)


def test_bundles_nested_too_deeply():
    data = MODEL
    for _ in range(limits.NESTING):
        data = zip_bundle({"a": data})
    assert list(unpacked(data).values()) == [MODEL]
    assert "5 levels of bundles" in refusal(zip_bundle({"a": data}))


def test_too_long_a_list_of_members(monkeypatch):
    monkeypatch.setattr(limits, "DIRECTORY_BYTES", 1000)
    assert "list its members" in refusal(zip_bundle({str(n): b"" for n in range(30)}))


@pytest.mark.parametrize(
    "pack",
    [
        lambda count: zip_bundle([("m", MODEL[:8])] * count),
        lambda count: c_array(MODEL[:24]).encode() * count,
    ],
    ids=["zip", "source"],
)
def test_too_many_models(pack):
    assert "2,001 models or more" in refusal(pack(limits.MEMBERS + 1))


def test_too_long_a_source_an_array_or_a_stream(monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 1000)
    assert "the text comes to more than" in refusal(c_array(MODEL).encode())
    assert "the array comes to more than" in refusal(b"m[] = {28, 0x334c4654%s}" % (b",0" * 300))
    if os.path.exists("/dev/zero"):
        with pytest.raises(ModelError, match="the stream comes to more than"):
            load("/dev/zero")
