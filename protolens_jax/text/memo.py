"""Work each short string out once."""

from collections.abc import Callable
from typing import AnyStr, TypeVar

_ENTRIES, _LONGEST_KEY = 200_000, 40

Value = TypeVar("Value")


class Memo(dict[AnyStr, Value]):
    """Remembers what `compute` gave for short keys, up to a fixed number of them."""

    def __init__(self, compute: Callable[[AnyStr], Value]) -> None:
        self._compute: Callable[[AnyStr], Value] = compute

    def __missing__(self, key: AnyStr) -> Value:
        value = self._compute(key)
        if len(self) >= _ENTRIES:
            self.clear()
        if len(key) <= _LONGEST_KEY:
            self[key] = value
        return value
