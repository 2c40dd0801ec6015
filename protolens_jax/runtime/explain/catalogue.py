"""The little that explanations need to know of their model. They share one copy, and it pickles small."""

import dataclasses
import functools
import json
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ...text.windows import Cutter
from ..heads import Head, Linear
from ..records import Example, Reason
from ..targets import ONE_LABEL, Targets


@dataclasses.dataclass(frozen=True)
class Entry:
    """How a prototype is shown."""

    id: int
    name: str | None
    typed: bool
    examples: tuple[Example, ...]
    guessed: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    classes: list[Any]
    reader: str
    entries: list[Entry]
    head: Head
    targets: Targets = ONE_LABEL
    caveat: str | None = None
    html: Callable[[Any], str] | None = None
    cutter: Cutter | None = None

    @functools.cached_property
    def summary(self) -> Linear:
        return self.head.summary(len(self.entries))

    @functools.cached_property
    def baseline(self) -> np.ndarray:
        return self.head.effects(np.zeros(len(self.entries), np.float32))[0]

    @functools.cached_property
    def reason_fields(self) -> list[dict[str, Any]]:
        """For each prototype, the fields of a `Reason` that is named after it."""
        reasons = (
            Reason(0, 0, "", 0, {}, e.id, e.examples[0].text, 0, (), e.name, e.typed, e.guessed) for e in self.entries
        )
        return list(map(vars, reasons))

    def __reduce__(self) -> tuple[Any, ...]:
        described = [(e.id, e.name, e.typed, e.guessed, [example.text for example in e.examples]) for e in self.entries]
        cosines = np.array([example.similarity for entry in self.entries for example in entry.examples], np.float32)
        packed = zlib.compress(json.dumps(described).encode(), 9)
        rest = self.head, self.targets, self.caveat, self.html, self.cutter
        return _unpacked, (self.classes, self.reader, packed, cosines, *rest)


def _unpacked(classes: list[Any], reader: str, described: bytes, cosines: np.ndarray, *rest: Any) -> Catalogue:
    each = iter(cosines.tolist())
    entries = [
        Entry(number, name, typed, tuple(Example(text, next(each)) for text in texts), guessed)
        for number, name, typed, guessed, texts in json.loads(zlib.decompress(described))
    ]
    return Catalogue(classes, reader, entries, *rest)
