"""Read windows with a trained `StudentNetwork`, on the host, with its convolution folded into tables."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config import Config
from protolens_jax.encoders.base import BaseEncoder, Read, Stored
from protolens_jax.encoders.vectors import VectorRows
from protolens_jax.encoders.vocabulary import PADDING, UNKNOWN, Vocabulary
from protolens_jax.errors import ProtoLensError
from protolens_jax.model.inputs import Embedded
from protolens_jax.serialise import json_bytes, read_tensors, tensor_bytes
from protolens_jax.text.ragged import longest_first, runs
from protolens_jax.text.windows import Cutter, Windows
from protolens_jax.text.words import Span

STUDENT_WEIGHTS, STUDENT_WORDS = "student.safetensors", "student_words.json"
_WINDOWS_PER_BLOCK = 512
"""So few that their features stay in a core's own cache."""


class TokenRuns(NamedTuple):
    """Each window is `sizes` of the `ids`, from one of `starts`."""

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


class StudentRows(VectorRows):
    """Unit vectors as coordinates in an orthonormal `basis`, with the windows' `offsets` and each text's share of
    `unknown` words.
    """

    def __init__(self, codes: np.ndarray, basis: np.ndarray, windows: Windows, unknown: np.ndarray) -> None:
        super().__init__(codes, np.arange(len(codes)), np.diff(windows.edges))
        self.basis, self.offsets, self.unknown = basis, windows.offsets, unknown

    def flat(self, first: int, stop: int) -> np.ndarray:
        return self._vectors[self.edges[first] : self.edges[stop]]

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        vectors: Any = super().take(indices, shape) @ self.basis
        return Embedded(vectors)


@dataclasses.dataclass(frozen=True, eq=False)
class StudentEncoder(BaseEncoder):
    """`weights` are a `StudentNetwork`'s, and the `table` of word vectors."""

    vocabulary: Vocabulary
    weights: dict[str, Any]
    cutter: Cutter

    reader = "student"
    chunk_texts, chunk_characters = 8192, 1_000_000
    reads_on_one_core = True

    @classmethod
    def restored(cls, config: Config, read: Read) -> "StudentEncoder":
        words, weights = json.loads(read(STUDENT_WORDS)), read_tensors(read(STUDENT_WEIGHTS))
        return cls(Vocabulary(words), weights, Cutter(config.windows))

    def stored(self) -> Stored:
        return Stored(
            {}, {STUDENT_WEIGHTS: tensor_bytes(self.weights), STUDENT_WORDS: json_bytes(self.vocabulary.words)}
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return StudentEncoder, (self.vocabulary, self.weights, self.cutter)

    @property
    def dim(self) -> int:
        return int(self.weights["basis"]["kernel"].shape[1])

    def title(self, config: Config) -> str:
        return f"a student of {config.encoder.name}"

    def spans(self, text: str) -> list[Span]:
        return self.cutter.spans(text)

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        return self.cutter.offsets(texts)

    @functools.cached_property
    def _tables(self) -> list[np.ndarray]:
        """What each word adds to the features of the token after it, of its own, and of the one before it."""
        table, layer = self.weights["table"].astype(np.float32), self.weights["convolution"]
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
        """Not marks of punctuation, though emoji count."""
        return np.array([False, False, *(word[0].isalnum() or word[0] > "\u2190" for word in self.vocabulary.words)])

    def _pooled(self, ids: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """For windows that come longest first. Each step takes all of them one token further."""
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

    def _rows(self, windows: Windows) -> StudentRows:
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
        return StudentRows(codes, basis, windows, np.where(known, unknown / np.maximum(known + unknown, 1), 1.0))

    def read(self, texts: Sequence[str]) -> StudentRows:
        return self._rows(self.cutter.cut(texts))

    def read_phrases(self, phrases: Sequence[str]) -> StudentRows:
        return self._rows(self.cutter.whole(phrases))

    def check_phrase(self, phrase: str, config: Config) -> None:
        super().check_phrase(phrase, config)
        if self.read_phrases([phrase]).unknown[0]:
            raise ProtoLensError(
                "The student does not know every word of the phrase. Add it to the model with the transformer, "
                "and speed that up again."
            )
