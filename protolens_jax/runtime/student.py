"""Read windows with a trained `StudentNetwork`, on the host, with its convolution folded into tables."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from ..text.clauses import Windows
from ..text.ragged import longest_first, runs
from ..text.vocabulary import PADDING, UNKNOWN, Vocabulary
from .targets import Targets

MOST_UNKNOWN = 0.2
"""A student passes a text on if it does not know more than this share of the words."""
_WINDOWS_PER_BLOCK = 512
"""A block is small, so that its features stay in a core's own cache."""


class TokenRuns(NamedTuple):
    """The tokens of many windows.

    Each window is a run of `ids`, with its start in `starts` and its length in `sizes`.
    """

    ids: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    def among(self, chosen: np.ndarray) -> np.ndarray:
        """How many of each window's tokens are `chosen`, which has an entry for each word of the vocabulary."""
        totals = np.append(0, np.cumsum(chosen.take(self.ids)))
        return totals[self.starts + self.sizes] - totals[self.starts]


def token_runs(windows: Windows, vocabulary: Vocabulary) -> TokenRuns:
    words = windows.words
    example = np.full(words.kinds.max(initial=0) + 1, -1)
    example[words.kinds] = np.arange(len(words.kinds))
    present = example >= 0
    ids, sizes = vocabulary.encode_words(words.spelled(example[present]))
    kinds = (np.cumsum(present) - 1)[words.kinds]
    places, _ = runs((np.cumsum(sizes) - sizes)[kinds], sizes[kinds])
    edges = np.append(0, np.cumsum(sizes[kinds]))
    return TokenRuns(ids[places].astype(np.intp), edges[windows.firsts], edges[windows.stops] - edges[windows.firsts])


@dataclasses.dataclass(frozen=True, eq=False)
class Student:
    """A trained `StudentNetwork`, which runs in NumPy. Its `table` of word vectors is in 8 bits if it has `scales`.

    In front of a transformer, it passes on a text whose uncertainty is over `most_doubt`, or in which it does not know
    many of the words. That threshold is set to lose no more than `max_loss` of accuracy.
    """

    vocabulary: Vocabulary
    weights: dict[str, Any]
    most_doubt: float = 1.0
    max_loss: float = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Student, (self.vocabulary, self.weights, self.most_doubt, self.max_loss)

    def passes_on(self, doubts: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        return (doubts > self.most_doubt) | (unknown > MOST_UNKNOWN)

    @property
    def basis(self) -> np.ndarray:
        return self._last_layer[2]

    @functools.cached_property
    def _tables(self) -> list[np.ndarray]:
        """The convolution as three tables: what a word adds to the next token, to its own, and to the one before."""
        table, layer = self.weights["table"].astype(np.float32), self.weights["convolution"]
        table *= self.weights.get("scales", 1)
        table[PADDING] = 0.0
        before, own, after = (table @ kernel for kernel in np.split(layer["kernel"], 3))
        return [before, own + layer["bias"], after]

    @functools.cached_property
    def _last_layer(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A kernel and a bias that give coordinates in an orthonormal basis, and that basis."""
        basis, change = np.linalg.qr(self.weights["basis"]["kernel"].T)
        return self.weights["contract"]["kernel"] @ change.T, self.weights["contract"]["bias"] @ change.T, basis.T

    @functools.cached_property
    def _known_words(self) -> np.ndarray:
        """Whether each token counts as a known word. Emoji do, and marks of punctuation do not."""
        return np.array([False, False, *(word[0].isalnum() or word[0] > "\u2190" for word in self.vocabulary.words)])

    def _pooled(self, ids: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Pool the features of windows that come longest first. Each step takes all of them one token further."""
        (before, own, after), counts = self._tables, longest_first(sizes)[1]
        most, total, features, more = np.zeros((4, len(starts), own.shape[1]), np.float32)
        floor = np.zeros(own.shape[1], np.float32)
        for step, (count, unfinished) in enumerate(zip(counts, [*counts[1:], 0], strict=False)):
            at, x = starts[:count] + step, features[:count]
            own.take(ids[at], 0, x, "clip")
            if step:
                x += before.take(ids[at - 1], 0, more[:count], "clip")
            x[:unfinished] += after.take(ids[at[:unfinished] + 1], 0, more[:unfinished], "clip")
            np.maximum(most[:count], x, out=most[:count])
            total[:count] += np.maximum(x, floor, out=x)
        return np.hstack([most, total / np.sqrt(np.maximum(sizes, 1), dtype=np.float32)[:, None]])

    def read(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """The windows' unit vectors as coordinates in `basis`, and each text's share of unknown words."""
        tokens, expand, (kernel, bias, basis) = (
            token_runs(windows, self.vocabulary),
            self.weights["expand"],
            self._last_layer,
        )
        order, codes = longest_first(tokens.sizes)[0], np.empty((len(tokens.sizes), len(basis)), np.float32)
        for start in range(0, len(order), _WINDOWS_PER_BLOCK):
            block = order[start : start + _WINDOWS_PER_BLOCK]
            hidden = self._pooled(tokens.ids, tokens.starts[block], tokens.sizes[block]) @ expand["kernel"]
            hidden += expand["bias"]
            codes[block] = np.maximum(hidden, 0.0, out=hidden) @ kernel + bias
        known, unknown = tokens.among(self._known_words), tokens.among(np.arange(len(self.vocabulary)) == UNKNOWN)
        # A window with no word that it knows matches nothing.
        codes *= ((known > 0) / np.sqrt(np.einsum("wd,wd->w", codes, codes) + 1e-12))[:, None]
        known, unknown = (np.diff(np.append(0, np.cumsum(x))[windows.edges]) for x in (known, unknown))
        return codes, np.where(known, unknown / np.maximum(known + unknown, 1), 1.0)


def student_uncertainty(targets: Targets, logits: np.ndarray, characters: np.ndarray) -> np.ndarray:
    """Measure how unsure a student is of each text.

    A short text counts as less sure, since errors cancel less there and it costs the transformer less to read.
    """
    return targets.doubt(logits) / np.maximum(characters, 1) ** 0.25
