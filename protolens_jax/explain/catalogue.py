"""The little that explanations need to know of their model. They share one copy, and it pickles small."""

import dataclasses
import functools
import json
import zlib
from typing import Any

import numpy as np

from protolens_jax.heads.base import Head, Linear
from protolens_jax.records import Example, Reason
from protolens_jax.targets.base import Targets
from protolens_jax.targets.one_label import ONE_LABEL


@dataclasses.dataclass(frozen=True)
class Entry:
    """How a prototype is shown."""

    id: int
    name: str | None
    typed: bool
    examples: tuple[Example, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    classes: list[Any]
    reader: str
    entries: list[Entry]
    head: Head
    targets: Targets = ONE_LABEL
    caveat: str | None = None

    @functools.cached_property
    def summary(self) -> Linear:
        return self.head.summary(len(self.entries))

    @functools.cached_property
    def baseline(self) -> np.ndarray:
        return self.head.effects(np.zeros(len(self.entries), np.float32))[0]

    @functools.cached_property
    def reason_fields(self) -> list[dict[str, Any]]:
        """For each prototype, the fields of a `Reason` that is named after it."""
        reasons = (Reason(0, 0, "", 0, {}, e.id, e.examples[0].text, 0, (), e.name, e.typed) for e in self.entries)
        return list(map(vars, reasons))

    def __reduce__(self) -> tuple[Any, ...]:
        cards = [(e.id, e.name, e.typed, [example.text for example in e.examples]) for e in self.entries]
        cosines = np.array([example.similarity for entry in self.entries for example in entry.examples], np.float32)
        packed = zlib.compress(json.dumps(cards).encode(), 9)
        return _unpacked, (self.classes, self.reader, packed, cosines, self.head, self.targets, self.caveat)


def _unpacked(classes: list[Any], reader: str, cards: bytes, cosines: np.ndarray, *rest: Any) -> Catalogue:
    each = iter(cosines.tolist())
    entries = [
        Entry(number, name, typed, tuple(Example(text, next(each)) for text in texts))
        for number, name, typed, texts in json.loads(zlib.decompress(cards))
    ]
    return Catalogue(classes, reader, entries, *rest)
