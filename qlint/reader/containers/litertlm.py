"""The models in a LiteRT-LM file: a flatbuffer that lists sections, and then the sections."""

from collections.abc import Iterator

from qlint.reader import limits
from qlint.reader.containers.member import Member, failing, giving
from qlint.reader.data import Data
from qlint.reader.model.flatbuffer import Flatbuffer
from qlint.support.errors import ModelError

MAGIC = b"LITERTLM"

_MAJOR_VERSION = 1
_VERSION_BYTES, _HEADER_END_BYTES, _HEADER_START = slice(8, 12), slice(24, 32), 32
_SECTION_TABLE, _SECTIONS = 1, 0
_ITEMS, _BEGIN, _END, _DATA_TYPE = range(4)
_KEY, _VALUE_TYPE, _VALUE = range(3)
_MODEL_SECTION, _STRING_VALUE = 3, 9
_DAMAGED = "the LiteRT-LM file is truncated or damaged: {}; copy or download it again"


def sections(data: Data) -> Iterator[Member]:
    """Yield each model under its `model_type`."""
    start = bytes(data[:_HEADER_START])
    header_end = int.from_bytes(start[_HEADER_END_BYTES], "little")
    if not _HEADER_START < header_end <= len(data):
        raise ModelError(_DAMAGED.format("its header is incomplete"))
    if (version := int.from_bytes(start[_VERSION_BYTES], "little")) != _MAJOR_VERSION:
        raise ModelError(
            f"the LiteRT-LM file has format version {version}, and qlint reads {_MAJOR_VERSION}; "
            "unpack it and check the models inside"
        )
    try:
        listed = _model_sections(data[_HEADER_START:header_end])
    except ModelError as error:
        raise ModelError(_DAMAGED.format("its list of sections cannot be read")) from error
    if sum(end - begin for _, begin, end in listed if 0 <= begin <= end <= len(data)) > len(data):
        raise ModelError(_DAMAGED.format("its sections overlap"))
    for name, begin, end in listed:
        if header_end <= begin <= end <= len(data):
            yield Member(name, None, giving(data[begin:end]))
        else:
            detail = f"this section lies outside its {len(data):,} bytes"
            yield Member(name, None, failing(_DAMAGED.format(detail)))


def _model_sections(header: Data) -> list[tuple[str, int, int]]:
    table = Flatbuffer(header).root().table(_SECTION_TABLE)
    every, _ = table.children(_SECTIONS, limits.TENSORS, "sections")
    models = every.only(every.scalar(_DATA_TYPE, "u1") == _MODEL_SECTION)
    items, layout = models.children(_ITEMS, limits.TENSORS, "items")
    textual = items.scalar(_VALUE_TYPE, "u1") == _STRING_VALUE
    texts = items.only(textual)
    names = ["model"] * len(models)
    for owner, key, value in zip(
        layout.owners()[textual], texts.strings(_KEY), texts.table(_VALUE).strings(0), strict=True
    ):
        if key == "model_type" and value:
            names[owner] = value
    begins, ends = (models.scalar(slot, "i8").tolist() for slot in (_BEGIN, _END))
    return list(zip(names, begins, ends, strict=True))
