"""Tensor element types, by the names that reports use."""

BITS = {
    "bool": 8,
    "int2": 2,
    "int4": 4,
    "uint4": 4,
    "int8": 8,
    "uint8": 8,
    "int16": 16,
    "uint16": 16,
    "int32": 32,
    "uint32": 32,
    "int64": 64,
    "uint64": 64,
    "float8_e4m3fn": 8,
    "float8_e5m2": 8,
    "float16": 16,
    "bfloat16": 16,
    "float32": 32,
    "float64": 64,
    "complex64": 64,
    "complex128": 128,
}

INTEGER_RANGE = {
    name: (0, (1 << bits) - 1) if name[0] == "u" else (-(1 << bits - 1), (1 << bits - 1) - 1)
    for name, bits in BITS.items()
    if "int" in name
}

FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"})

# The integer types that hold quantized values. Wider ones hold biases, indices and shapes.
NARROW = frozenset(name for name in INTEGER_RANGE if BITS[name] <= 16)

# Circle's block formats, whose scales are inside the data.
SELF_SCALED = frozenset({"ggml_q4_0", "ggml_q4_1", "ggml_q8_0", "ggml_q8_1", "mxfp4", "mxint8"})

KNOWN = frozenset({*BITS, *SELF_SCALED, "string", "resource", "variant"})
