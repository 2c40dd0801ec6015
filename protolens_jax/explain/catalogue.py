"""The little that explanations need to know of their model. They share one copy, and it pickles small."""

import dataclasses
import json
import zlib
from typing import Any

import numpy as np

from protolens_jax.explain.parts import Example


@dataclasses.dataclass(frozen=True)
class Entry:
    """How a prototype is shown."""

    id: int
    name: str | None
    typed: bool
    examples: tuple[Example, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    """`kernel`, [K, C], `bias` and `mean_score` are the head's. `tree` is empty unless the head is one."""

    classes: list[Any]
    reader: str
    entries: list[Entry]
    kernel: np.ndarray
    bias: np.ndarray
    mean_score: np.ndarray
    tree: dict[str, np.ndarray]

    def path(self, scores: np.ndarray) -> list[int]:
        """The nodes of the tree that these scores lead through, from the root to a leaf."""
        tree, nodes = self.tree, [0]
        while True:
            node = nodes[-1]
            child = int(tree["children"][node, int(scores[tree["prototype"][node]] > tree["threshold"][node])])
            if child == node:
                return nodes
            nodes.append(child)

    def effects(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits of a text that matches nothing, [C], and what each prototype's score adds to them, [K, C].

        Under a tree, the scores are put in one at a time, in the order in which its questions ask for them.
        """
        kernel = self.kernel.astype(np.float64)
        if not self.tree:
            return self.bias - self.mean_score @ kernel, scores[:, None] * kernel
        logits, some, effects = self.tree["logits"].astype(np.float64), np.zeros_like(scores), np.zeros_like(kernel)
        baseline = reached = logits[self.path(some)[-1]]
        for asked in self.tree["prototype"][self.path(scores)[:-1]]:
            some[asked] = scores[asked]
            before, reached = reached, logits[self.path(some)[-1]]
            effects[asked] += reached - before
        return baseline, effects

    def __reduce__(self) -> tuple[Any, ...]:
        cards = [(e.id, e.name, e.typed, [example.text for example in e.examples]) for e in self.entries]
        cosines = np.array([example.similarity for entry in self.entries for example in entry.examples], np.float32)
        kernel = zlib.compress(self.kernel.astype("<f4").tobytes(), 9)
        packed = (zlib.compress(json.dumps(cards).encode(), 9), cosines, kernel)
        return _unpacked, (self.classes, self.reader, *packed, self.bias, self.mean_score, self.tree)


def _unpacked(
    classes: list[Any], reader: str, cards: bytes, cosines: np.ndarray, kernel: bytes, *rest: Any
) -> Catalogue:
    each = iter(cosines.tolist())
    entries = [
        Entry(number, name, typed, tuple(Example(text, next(each)) for text in texts))
        for number, name, typed, texts in json.loads(zlib.decompress(cards))
    ]
    weights = np.frombuffer(zlib.decompress(kernel), "<f4").reshape(len(entries), len(classes))
    return Catalogue(classes, reader, entries, weights, *rest)
