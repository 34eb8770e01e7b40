"""The tables that twins are put together from.

The search for blame makes a hundred twins that differ in a few operators. A table keeps its index
from one to the next, so that it is packed only once.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from qlint.kernels.releases import versions
from qlint.measure.loaded import Loaded
from qlint.rewrite.document import Builder, Reused, changed, schema

Make = Callable[[], Any]  # a table


class Parts:
    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._builder = Builder()
        document, model = loaded.document, loaded.graph.model
        # A version only decides whether LiteRT loads the model, and a twin must load.
        self._codes = [
            changed(code, version=known[-1]) if (known := versions(opcode)) else code
            for code, (opcode, _) in zip(document.operatorCodes or (), model.codes, strict=True)
        ]
        self._added_codes: dict[str, int] = {}
        self._buffers = Places(schema.BufferT())
        self.buffer(None)
        self._operators: dict[Hashable, Reused] = {}
        self.tensors = [Places(Reused(schema.TensorT([]))) for _ in model.subgraphs]

    def buffer(self, data: Any) -> int:
        return self._buffers.shared(id(data), lambda: schema.BufferT(data))

    def code(self, opcode: str) -> int:
        if opcode not in self._added_codes:
            number = getattr(schema.BuiltinOperator, opcode)
            self._added_codes[opcode] = len(self._codes)
            self._codes.append(schema.OperatorCodeT(number, None, 2, number))
        return self._added_codes[opcode]

    def operator(self, key: Hashable, make: Make) -> Reused:
        if key not in self._operators:
            self._operators[key] = Reused(make())
        return self._operators[key]

    def model(self, subgraphs: list[Any]) -> bytes:
        """It gets the data of only those buffers that were asked for since the last one."""
        document = changed(
            self._loaded.document,
            subgraphs=subgraphs,
            buffers=self._buffers.take(),
            operatorCodes=self._codes,
            metadata=None,
            metadataBuffer=None,
        )
        return self._loaded.runnable(document, self._builder)


class Places:
    """A list in which each table has a lasting index. Those that a twin does not use are blank."""

    def __init__(self, blank: Any) -> None:
        self._blank = blank
        self._known: dict[Hashable, tuple[int, Any]] = {}
        self._used: dict[int, Any] = {}
        self._repeats = Counter[Hashable]()

    def shared(self, key: Hashable, make: Make) -> int:
        if key not in self._known:
            self._known[key] = len(self._known), make()
        index, table = self._known[key]
        self._used[index] = table
        return index

    def fresh(self, key: Hashable, make: Make) -> int:
        """An index that this twin has not had yet."""
        self._repeats[key] += 1
        return self.shared((key, self._repeats[key]), lambda: Reused(make()))

    def take(self) -> list[Any]:
        """One twin's list. The next starts blank."""
        tables = [self._used.get(index, self._blank) for index in range(len(self._known))]
        self._used.clear()
        self._repeats.clear()
        return tables
