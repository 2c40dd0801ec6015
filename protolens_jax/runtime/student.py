"""Read windows with a trained `StudentNetwork`, on the host, with its convolution folded into tables."""

import dataclasses
import functools
from typing import Any

import numpy as np

from ..text.ragged import blocks_of_one_size, spread
from ..text.vocabulary import PADDING, RESERVED, UNKNOWN, TokenRuns, Vocabulary
from ..text.windows import Windows
from .arithmetic import normalised
from .targets import Targets

MOST_UNKNOWN = 0.2
"""A student passes a text on if it does not know more than this share of the words."""
_TOKENS_PER_BLOCK = 2048
"""A block is small, so that its features stay in a core's own cache."""
_AN_UNKNOWN = 2**32
"""An unknown word counts as this many known ones, so that one sum counts both."""


def _relu(x: np.ndarray) -> np.ndarray:
    """Apply ReLU in place. NumPy compares with a row of zeros several times as fast as with a single one."""
    return np.maximum(x, np.zeros(x.shape[-1], x.dtype), out=x)


def token_runs(windows: Windows, vocabulary: Vocabulary) -> TokenRuns:
    """Give the tokens of each window. Words that are spelled alike are looked up once."""
    words = windows.words
    examples = np.full(words.kinds.max(initial=0) + 1, -1)
    examples[words.kinds] = np.arange(len(words.kinds))
    is_present = examples >= 0
    examples = examples[is_present]
    distinct = vocabulary.encode_spans(words.joined, words.starts[examples], words.ends[examples])

    kinds = (np.cumsum(is_present) - 1).take(words.kinds)
    sizes = distinct.sizes.take(kinds)
    small_ids = distinct.ids.astype(np.min_scalar_type(len(vocabulary)))  # These stay in a core's own cache.
    ids = small_ids.take(spread(distinct.starts.take(kinds), sizes))
    edges = np.append(0, np.cumsum(sizes))
    starts = edges[windows.firsts]
    return TokenRuns(ids, starts, edges[windows.stops] - starts)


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
        layer = self.weights["convolution"]
        table = self.weights["table"].astype(np.float32)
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
    def _tallies(self) -> np.ndarray:
        """1 for a known word and `_AN_UNKNOWN` for an unknown one. Emoji are words, and punctuation is not."""
        is_a_word = [word[0].isalnum() or word[0] > "\u2190" for word in self.vocabulary.words]
        tallies = np.array([0] * RESERVED + is_a_word, np.int64)
        tallies[UNKNOWN] = _AN_UNKNOWN
        return tallies

    def _pool(self, ids: np.ndarray) -> np.ndarray:
        """Pool the features of windows that have one length, whose `ids` are [tokens, windows]."""
        before, own, after = self._tables
        features = own.take(ids, 0)
        features[1:] += before.take(ids[:-1], 0)
        features[:-1] += after.take(ids[1:], 0)
        rows = _relu(features.reshape(len(ids), -1))
        most = np.maximum.reduce(rows)
        total = np.array([len(ids) ** -0.5] * len(ids), np.float32) @ rows
        return np.concatenate([most.reshape(features.shape[1:]), total.reshape(features.shape[1:])], axis=1)

    def _codes(self, pooled: np.ndarray) -> np.ndarray:
        expand = self.weights["expand"]
        kernel, bias, _ = self._last_layer
        hidden = pooled @ expand["kernel"]
        hidden += expand["bias"]
        codes = _relu(hidden) @ kernel
        codes += bias
        return normalised(codes)

    def read(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """The windows' unit vectors as coordinates in `basis`, and each text's share of unknown words."""
        tokens = token_runs(windows, self.vocabulary)
        codes = np.zeros((len(tokens.sizes), len(self.basis)), np.float32)
        for length, block in blocks_of_one_size(tokens.sizes, _TOKENS_PER_BLOCK):
            ids = tokens.ids.take(tokens.starts[block] + np.arange(length)[:, None])
            codes[block] = self._codes(self._pool(ids.astype(np.intp)))

        so_far = np.append(0, np.cumsum(self._tallies.take(tokens.ids)))
        tallies = so_far[tokens.starts + tokens.sizes] - so_far[tokens.starts]
        codes[tallies % _AN_UNKNOWN == 0] = 0  # A window with no known word matches nothing.

        by_text = np.diff(np.append(0, np.cumsum(tallies))[windows.edges])
        unknown, known = np.divmod(by_text, _AN_UNKNOWN)
        return codes, np.where(known, unknown / np.maximum(known + unknown, 1), 1.0)


def student_uncertainty(targets: Targets, logits: np.ndarray, characters: np.ndarray) -> np.ndarray:
    """Measure how unsure a student is of each text.

    A short text counts as less sure, since errors cancel less there and it costs the transformer less to read.
    """
    return targets.doubt(logits) / np.maximum(characters, 1) ** 0.25
