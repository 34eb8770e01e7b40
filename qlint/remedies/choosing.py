"""Fills in the `<topic>` lines of a help text with what fits a model's converter."""

import re
from collections.abc import Iterator

from qlint.analysis.converter import Converter
from qlint.remedies import table
from qlint.remedies.table import CANNOT, LABELS, OTHERS, QAT, QUANTIZER, TENSORFLOW, TOPICS

_CIRCLE_TOOLS = table.ONE, table.TICO
_TFLITE_TOOLS = TENSORFLOW, QAT, QUANTIZER, table.PT2E
_FRAMEWORKS = {"tensorflow": [table.KERAS], "pytorch": [table.PYTORCH], "jax": []}
_INSTEAD = f"{LABELS[QUANTIZER]}, on the float .tflite"


def fill_in(template: str, converter: Converter | None) -> str:
    """With no converter, for a rule's page: every converter's lines."""
    lines = (
        line
        for written in template.splitlines()
        for topic in [re.fullmatch(r"<([a-z0-9-]+)>", written)]
        for line in (lines_on(topic[1], converter) if topic else [written])
    )
    return "\n".join(lines)


def lines_on(topic: str, converter: Converter | None) -> list[str]:
    if topic == "float-operators":
        return [
            line
            for opcode, (words, inner) in table.FLOAT_OPERATORS.items()
            for line in (f"{opcode}: {words}", *(lines_on(inner, converter) if inner else ()))
        ]
    row = TOPICS[topic]
    if converter and (line := table.QUANTIZER_BY_SCHEME.get((topic, converter.scheme))):
        row = row | {QUANTIZER: line}
    readers = _readers(converter)
    if converter is None or converter.name not in LABELS:
        own = [key for key in row if key in (OTHERS, *readers) and row[key] not in ("", CANNOT)]
        return [_labelled(key, row[key]) for key in own]
    return list(_for_one(row, converter.name, readers))


def has_label(line: str) -> bool:
    """Whether it is one converter's way to do what the line before it says."""
    return line.partition(": ")[0] in (*LABELS.values(), _INSTEAD)


def _readers(converter: Converter | None) -> list[str]:
    """The tools and frameworks that may have made the model."""
    if converter is None:
        return list(LABELS)
    frameworks = _FRAMEWORKS.get(converter.framework or "", [table.KERAS, table.PYTORCH])
    if converter.name == "litert-torch":
        return [QUANTIZER, table.PT2E, *frameworks]
    if converter.name:
        return [converter.name, *frameworks]
    # ONE also converts TFLite models that another tool has quantized.
    return [*_TFLITE_TOOLS, *(_CIRCLE_TOOLS if converter.format == "circle" else ()), *frameworks]


def _for_one(row: dict[str, str], name: str, readers: list[str]) -> Iterator[str]:
    choices = (QAT, TENSORFLOW, OTHERS) if name == QAT else (name, OTHERS)
    key = next(filter(row.__contains__, choices), None)
    if key is not None and (line := row[key]):
        yield f"{_INSTEAD}: {row[QUANTIZER]}" if line == CANNOT else _labelled(key, line)
    yield from (_labelled(key, row[key]) for key in readers if key != name and key in row)


def _labelled(key: str, line: str) -> str:
    return f"{LABELS[key]}: {line}" if key else line
