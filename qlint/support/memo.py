"""Results that are worked out once for an object, and shared by all who ask."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._shared: dict[Callable[..., Any], Any] = {}

    def shared(self, analysis: Callable[[Self], T]) -> T:
        if analysis not in self._shared:
            self._shared[analysis] = analysis(self)
        result: T = self._shared[analysis]
        return result
