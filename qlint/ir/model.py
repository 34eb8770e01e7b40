"""A decoded model. Nothing changes these objects once the reader has returned them.

They compare by identity, so they can be keys. They are not frozen because that would
triple the cost of building a hundred thousand of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Why a tensor's data in another file was not read. LiteRT refuses a model whose file is "missing",
# or too "short" for the tensor. The others say nothing against the model: the file is "unreachable"
# if there is no folder to look in or qlint may not read it, and "packed" data is not plain values.
ExternalFault = Literal["", "missing", "short", "unreachable", "packed"]


class Storage(Protocol):
    """Gives the stored values of constants."""

    def rows(self, tensor: Tensor, width: int) -> Iterator[NDArray[Any]]:
        """Yield the values as matrices `width` wide, a bounded number of rows at a time."""

    def joined(self, tensors: Sequence[Tensor]) -> NDArray[Any]:
        """Return the values of many small tensors of one byte-sized type, end to end."""


class Provenance(Protocol):
    """Reads, when asked, what a file says of how it was made."""

    def description(self) -> str:
        """The start of it. Untrusted text."""

    def metadata(self, name: str) -> bytes:
        """The start of the entry with this name. Empty if there is none."""


@dataclass(slots=True, eq=False, repr=False)
class Blocks:
    """Blockwise or multi-axis quantization, whose scales are the values of another tensor."""

    scales: int  # a tensor index in the same subgraph, not yet checked
    zero_points: int  # likewise; -1 means all zero
    size: int
    shape: tuple[int, ...]  # blockwise only: a block's extents, where the file gives them
    axes: tuple[int, ...] | None  # multi-axis only


@dataclass(slots=True, eq=False, repr=False)
class Quantization:
    """One tensor's parameters, with the facts that rules ask for worked out in advance."""

    count: int = 0  # of scales
    zero_point_count: int = 0
    axis: int = 0
    scale: float = 0.0  # the first
    zero_point: int = 0
    min_scale: float = 0.0  # NaN if any scale is
    max_scale: float = 0.0
    min_zero_point: int = 0
    max_zero_point: int = 0
    min_count: int = 0  # of the calibration statistics `min` and `max`
    max_count: int = 0
    narrowest_statistics: float = 0.0  # the least `max - min`
    scale_start: int = 0
    zero_point_start: int = 0
    # Every scale and zero point of the model, so that one NumPy call can serve many tensors.
    pool: tuple[NDArray[np.float32], NDArray[np.int64]] = (np.empty(0, "f4"), np.empty(0, "i8"))
    blocks: Blocks | None = None
    opaque: bool = False  # it has custom, MX or newer details in place of scales

    @property
    def scales(self) -> NDArray[np.float32]:
        return self.pool[0][self.scale_start : self.scale_start + self.count]

    @property
    def zero_points(self) -> NDArray[np.int64]:
        return self.pool[1][self.zero_point_start : self.zero_point_start + self.zero_point_count]


NO_QUANTIZATION = Quantization()


class Decoding(NamedTuple):
    """How TFLM_DECODE makes a compressed constant, as its header says."""

    method: int  # 0 is by tables of values
    version: int
    table_version: int
    stray_tables: int = 0  # how many tables, if one for each scale would give other values


@dataclass(slots=True, eq=False, repr=False)
class Tensor:
    """A constant or an activation."""

    subgraph: int
    index: int
    names: Callable[[], Sequence[Sequence[str]]]  # of all tensors, by subgraph; decoded on demand
    dtype: str
    shape: tuple[int, ...]
    signature: tuple[int, ...] = ()  # the shape with -1 for dynamic extents, or empty
    quantization: Quantization = NO_QUANTIZATION
    constant: bool = False
    variable: bool = False
    encoded: bool = False  # sparse or compressed, so the bytes are not plain values
    buffer: int = 0  # its index; 0 is the empty one
    offset: int = 0
    size: int = 0  # of the stored data, in bytes
    storage: Storage | None = None  # None unless the values can be read
    external: str | None = None  # the file that holds the data, if not the model's own
    external_fault: ExternalFault = ""
    decoding: Decoding | None = None  # if set, `constant`, `size` and `storage` are as decoded
    # In a large model, one stand-in for all tensors of its type, shape, size and number of scales.
    # Its least and greatest scale and zero point are those of them all. See `Graph.suspects`.
    outline: Tensor | None = None

    @property
    def name(self) -> str:
        return self.names()[self.subgraph][self.index]

    @property
    def computed(self) -> bool:
        """Whether a runtime or a compiler lacks its values when it loads the model."""
        return not self.constant or self.decoding is not None

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def quantized(self) -> bool:
        quantization = self.quantization
        return quantization.count > 0 or quantization.blocks is not None or quantization.opaque

    def values(self) -> NDArray[Any] | None:
        """All the stored values, flat. Scan large weights with `storage.rows` instead."""
        if self.storage is None:
            return None
        return np.concatenate(list(self.storage.rows(self, 1))).ravel()


# Stands for an optional operand that was left out, so that no caller has to test for None.
ABSENT = Tensor(-1, -1, lambda: [[""]], "absent", ())


@dataclass(slots=True, eq=False, repr=False)
class Operator:
    """One operation, with its operands in the order that the file lists them."""

    subgraph: int
    index: int
    opcode: str
    custom_code: str
    version: int
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    intermediates: tuple[Tensor, ...]
    options_type: int
    options_position: int
    read_option: Callable[[int, int, str], Any]

    def option(self, field: str, default: Any = 0) -> Any:
        """A builtin option by its schema name, or `default` if the operator has no such table.

        Activations, paddings and types come back as names, and vectors as tuples.
        """
        value = self.read_option(self.options_type, self.options_position, field)
        return default if value is None else value


@dataclass(slots=True, eq=False, repr=False)
class Subgraph:
    """One function of the model. The first is the main one."""

    index: int
    tensors: tuple[Tensor, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]


@dataclass(slots=True, eq=False, repr=False)
class Signature:
    """A named entry point. Its indices are as stored, and not yet checked."""

    key: str
    subgraph: int
    inputs: tuple[tuple[str, int], ...]
    outputs: tuple[tuple[str, int], ...]


# Each option that is not zero or empty, by name: in words, or as a digest of its bytes.
Options = tuple[tuple[str, str | bytes], ...]


class Contents(NamedTuple):
    """What else a file holds, in a form that is only good for comparing. None is unreadable."""

    digests: dict[Tensor, bytes | None]  # of the tensors that have stored values
    options: list[Options | None]  # in the order of `Model.operators`
    metadata: dict[str, bytes]  # a digest of each entry


@dataclass(slots=True, eq=False, repr=False)
class Model:
    """A whole file, or one member of a container."""

    format: str  # "tflite" or "circle"
    size: int
    buffers_behind: frozenset[int]  # those whose data lies behind the flatbuffer
    subgraphs: tuple[Subgraph, ...]
    tensors: tuple[Tensor, ...]  # of all subgraphs
    operators: tuple[Operator, ...]
    signatures: tuple[Signature, ...]
    metadata: tuple[str, ...]  # the entries' names
    codes: tuple[tuple[str, int], ...]  # each listed opcode and its version, used or not
    read_contents: Callable[[], Contents]  # reads all the weights
    provenance: Provenance
