"""Work each short string out once."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import AnyStr, TypeVar

_ENTRIES = 200_000
"""A memo is cleared when it has this many entries, which bounds its memory."""
_LONGEST_KEY = 40
"""A longer string seldom comes again, so it is not remembered."""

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


class BatchMemo:
    """A `Memo` for a function that is faster on many keys at once. No value may be empty."""

    def __init__(self, compute: Callable[[Sequence[bytes]], Sequence[bytes]]) -> None:
        self._compute = compute
        self._known: dict[bytes, bytes] = {}

    def look_up(self, keys: Sequence[bytes]) -> list[bytes]:
        values = list(map(self._known.get, keys, itertools.repeat(b"")))
        missing = list(itertools.compress(range(len(keys)), map(operator.not_, values)))
        if not missing:
            return values
        if len(self._known) >= _ENTRIES:
            self._known.clear()
        computed = self._compute([keys[place] for place in missing])
        for place, value in zip(missing, computed, strict=True):
            values[place] = value
            if len(keys[place]) <= _LONGEST_KEY:
                self._known[keys[place]] = value
        return values
