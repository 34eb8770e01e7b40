"""Says what a file is when it is not a model, and what to do about it."""

import re

from qlint.reader import suffixes
from qlint.reader.data import Data

START_BYTES = 512
_PLAIN_TEXT = rb"[^\0-\x08\x0e-\x1f]+"
_CONVERT = "convert it to .tflite first"
_UNPACK = "decompress it first"

# Patterns for the start of a file, tried in order. A pointer may stand for any kind of file.
_POINTERS = (
    (
        rb"(\xef\xbb\xbf)?version https://(git-lfs|hawser)\.",
        "a Git LFS pointer",
        "run `git lfs pull`, or check out with `lfs: true`",
    ),
    (rb"(\.\./)*\.git/annex/|/annex/objects/", "a git-annex pointer", "run `git annex get`"),
)
_KINDS = (
    *_POINTERS,
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|!--)",
        "an HTML page",
        "download the raw file, not the page that shows it",
    ),
    (rb"\s*<\?xml", "an XML document", "if it is a server's error message, download it again"),
    (rb"\x89HDF\r\n", "a Keras (HDF5) file", _CONVERT),
    (rb"(?s)PK\x03\x04.{26}(metadata|config)\.json", "a Keras archive", _CONVERT),
    (rb"(?s)PK\x03\x04.{26}[^\0]*data\.pkl|\x80[\x02-\x05]", "a PyTorch or pickle file", _CONVERT),
    (rb"\x1f\x8b", "a gzip archive", _UNPACK),
    (rb"\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d", "a compressed archive", _UNPACK),
    (rb"(?s).{257}ustar", "a tar archive", "unpack it first"),
    (rb"GGUF", "a GGUF file", _CONVERT),
    (rb"(?s).{4}ET\d\d", "an ExecuTorch program", _CONVERT),
    (rb'(?s).{4}\0{4}\{"', "a safetensors file", _CONVERT),
    (rb"\x08\x01\x12", "a TensorFlow SavedModel", _CONVERT),
    (rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]", "an ONNX model", _CONVERT),
    (rb"\s*[\[{]\s*[\"{\[]", "a JSON document", "name the .tflite or .circle file itself"),
    (
        rb"(?s)\xff\xfe.{2,8}\0.{0,6}[TC]\0[FI]\0[LR]\0",
        "a model that was saved as UTF-16 text",
        "PowerShell's `>` does that; copy it again as binary",
    ),
)


def is_pointer(data: bytes | Data) -> bool:
    start = bytes(data[:START_BYTES])
    return any(re.match(pattern, start) for pattern, _, _ in _POINTERS)


def recognise(data: bytes | Data) -> str | None:
    """The sentence for a file of a known kind."""
    start = bytes(data[:START_BYTES])
    for pattern, kind, advice in _KINDS:
        if re.match(pattern, start):
            return f"the file is {kind}, not a TFLite or Circle model; {advice}"
    return None


def should_be_model(name: str, start: bytes) -> bool:
    """Whether it is a fault that a file with this name and these first bytes is no model."""
    if suffixes.among(name, suffixes.LIKELY):
        return not re.fullmatch(_PLAIN_TEXT, start) or bool(recognise(start))
    return suffixes.among(name, suffixes.MODELS)


def describe(data: bytes | Data) -> str:
    if not data:
        return "the file is empty; copy, download or convert it again"
    if sentence := recognise(data):
        return sentence
    if len(data) < 8:
        return f"the file is truncated: {len(data)} bytes cannot hold a model; copy it again"
    return "the file is not a TFLite or Circle model: it lacks the identifier TFL3 or CIR0"
