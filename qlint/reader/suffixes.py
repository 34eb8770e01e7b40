"""What a file's name promises. What the file is, only its bytes decide."""

# It is a fault if one of these holds no model.
MODELS = (".tflite", ".circle", ".task", ".litertlm")
# Likewise, unless it is plain text or an archive: `Dockerfile.lite` is no broken model.
LIKELY = (".lite", ".tfl")
# Most are something else, so only the first bytes of one can show that it is a model.
BINARY = (".bin",)
SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".ino")
SEARCHED = (*MODELS, *LIKELY, *BINARY, *SOURCES, ".zip")


def among(name: str, suffixes: tuple[str, ...]) -> bool:
    return name.lower().endswith(suffixes)


def is_side_file(name: str) -> bool:
    """macOS's attributes and Emacs's locks are named after the real file."""
    return name.rpartition("/")[2].startswith(("._", ".#"))
