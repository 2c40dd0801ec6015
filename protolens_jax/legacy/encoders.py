"""The encoders that are no longer trained: the first light encoder, and the lexicon."""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.base import Encoder, Rows, Stored, combined_rows, stored_encoder, vector_rows
from protolens_jax.encoders.cache import within
from protolens_jax.legacy import LEXICON, LIGHT_WORDS
from protolens_jax.legacy.in_numpy import FirstRulesCutter
from protolens_jax.model.network import Network, unit
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import ENCODER
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import Params, json_bytes, tensor_bytes
from protolens_jax.text.ragged import lengths
from protolens_jax.text.vocabulary import PADDING, UNKNOWN, Vocabulary
from protolens_jax.text.words import Span, blank_markup, tidy, token_keys, token_spans, without_surrogates

# The light encoder of formats 1 to 3: a table of words, and one layer over each window of them.


def token_windows(text: str, length: int) -> list[Span]:
    """Offsets of every run of `length` words and marks of punctuation. A shorter text is one window."""
    tokens = token_spans(blank_markup(text))
    lasts = tokens[length - 1 :] or tokens[-1:]
    return [(first[0], last[1]) for first, last in zip(tokens, lasts, strict=False)]


class LightWindows(nn.Module):
    """tanh(b + sum_j table[word_{t+j}] W_j) for each window t of `length` words."""

    words: int
    dim: int
    length: int

    @nn.compact
    def __call__(self, ids: Int[Array, "B L"], *, training: bool = False) -> Float[Array, "B T D"]:
        table = self.param("table", nn.initializers.zeros, (self.words, self.dim))
        kernel = self.param("kernel", nn.initializers.zeros, (self.length, self.dim, self.dim))
        x, count = jnp.asarray(table)[ids] * (ids != PADDING)[..., None], ids.shape[1] - self.length + 1
        windows = jnp.concatenate([x[:, j : j + count] for j in range(self.length)], axis=-1)
        return jnp.tanh(windows @ kernel.reshape(-1, self.dim) + self.param("bias", nn.initializers.zeros, (self.dim,)))


@dataclasses.dataclass(frozen=True, eq=False)
class LightEncoder(Encoder):
    """The light encoder of formats 1 to 3: a table of words, and one layer over each window of them."""

    vocabulary: Vocabulary
    weights: Params

    reader, title, retired = "light", "the light encoder", True

    @property
    def dim(self) -> int:
        return int(self.weights["kernel"].shape[-1])

    @property
    def module(self) -> LightWindows:
        return LightWindows(len(self.vocabulary), self.dim, len(self.weights["kernel"]))

    @property
    def params(self) -> Params:
        return self.weights

    def spans(self, text: str) -> list[Span]:
        return token_windows(text, len(self.weights["kernel"]))

    def _rows(self, ids: list[np.ndarray]) -> Rows:
        spare, tokens = len(self.weights["kernel"]) - 1, lengths(ids)

        def take(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
            batch = np.full((shape[0], shape[1] + spare), PADDING, np.int32)
            for row, index in enumerate(indices.tolist()):
                batch[row, : tokens[index]] = ids[index]
            return batch

        return Rows(np.maximum(tokens - spare, tokens > 0)[:, None], take)

    def read(self, texts: Sequence[str]) -> Rows:
        return self._rows(list(map(self.vocabulary.encode, texts)))

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self._rows([self.vocabulary.encode(phrase)[: len(self.weights["kernel"])] for phrase in phrases])

    def stored(self) -> Stored:
        return Stored({}, {ENCODER: tensor_bytes(self.weights), LIGHT_WORDS: json_bytes(self.vocabulary.words)})

    def check_phrase(self, phrase: str) -> None:
        if len(self.spans(phrase)) > 1:
            raise ProtoLensError(f"The phrase is too long: use at most {len(self.weights['kernel'])} words and marks.")
        if (self.vocabulary.encode(phrase) == UNKNOWN).all():
            raise ProtoLensError("This model knows none of the words in the phrase.")


# Naive Bayes odds of each window's words, which were added to its embedding.

MAX_TEXTS = 60_000
"""Terms were counted in at most this many texts, so that a count fits in 16 bits."""
_MAX_CELLS = 2**20
_SMOOTHING = 1.0
_SCALE = 0.1
_READER = FirstRulesCutter(rules=1)
"""This reads a window for the lexicon, whatever cut it. An emoji is a term like any other, and is not spelled out."""


def _hash(string: str) -> int:
    return zlib.crc32(without_surrogates(string).encode())


def _terms(window: str) -> set[int]:
    """The hashes of a window's words and pairs of words."""
    words = token_keys(window)
    return set(map(_hash, [*words, *map(" ".join, itertools.pairwise(words))]))


def _windows(encoder: Encoder, texts: Sequence[str]) -> Iterator[list[str]]:
    for text, offsets in zip(texts, encoder.offsets(texts), strict=True):
        blanked = _READER.without_markup(text)
        yield [tidy(blanked[start:end]) for start, end in offsets.tolist()]


@dataclasses.dataclass(frozen=True, eq=False)
class Lexicon:
    """Naive Bayes counts.

    `terms` are sorted hashes, and `counts`, [folds, terms, classes], the texts that hold each.
    """

    terms: np.ndarray
    counts: np.ndarray

    @functools.cached_property
    def _table(self) -> np.ndarray:
        """Each term's log probability in each class, less the classes' mean."""
        counts = self.counts.sum(axis=0, dtype=np.float32)
        logs = np.log((counts + _SMOOTHING) / (counts + _SMOOTHING).sum(axis=0))
        return (logs - logs.mean(axis=1, keepdims=True)) * (counts.sum(axis=1, keepdims=True) > 1)

    def odds(self, windows: Sequence[str]) -> np.ndarray:
        """[windows, classes], each from that window alone."""
        groups = [sorted(_terms(window)) for window in windows]
        terms = np.fromiter(itertools.chain.from_iterable(groups), np.uint32)
        owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        known = within(self.terms, terms)
        places = np.searchsorted(self.terms, terms[known])
        sums = np.zeros((len(groups), self.counts.shape[2]), np.float32)
        np.add.at(sums, owners[known], self._table[places])
        return _SCALE * np.arcsinh(sums)


def count_terms(encoder: Encoder, texts: Sequence[str], labels: np.ndarray, n_classes: int) -> Lexicon:
    """The lexicon of the commonest terms that two or more of `texts` hold. They are at most `MAX_TEXTS`."""
    groups = [np.fromiter(set().union(*map(_terms, windows)), np.uint32) for windows in _windows(encoder, texts)]
    terms, spread = np.unique(np.concatenate(groups), return_counts=True)
    commonest = np.argsort(-spread, kind="stable")[: min((spread > 1).sum(), _MAX_CELLS // n_classes)]
    terms = np.sort(terms[commonest])
    counts = np.zeros((1, len(terms), n_classes), np.uint16)
    for label, group in zip(labels, groups, strict=True):
        places = np.searchsorted(terms, group[within(terms, group)])
        counts[0, places[:, None], np.flatnonzero(label) if np.ndim(label) else label] += 1
    return Lexicon(terms, counts)


def add_odds(x: Float[Array, "B T D"], odds: Float[Array, "B T C"]) -> Float[Array, "B T D"]:
    """`x` with each class's odds added to one coordinate, which is otherwise near zero in a unit vector."""
    return x + jnp.pad(odds[..., : x.shape[-1]], ((0, 0), (0, 0), (0, max(x.shape[-1] - odds.shape[-1], 0))))


class WithOdds(NamedTuple):
    inputs: Any
    odds: Float[Array, "B T C"]


class LexicalNetwork(Network):
    def embed(self, inputs: Any, *, training: bool = False) -> Array:
        inputs, odds = inputs if isinstance(inputs, WithOdds) else (inputs, jnp.zeros((*inputs.shape[:2], 1)))
        x = unit(inputs.astype("float32") if self.encoder is None else self.encoder(inputs))
        if not self.config.adapter:
            return unit(add_odds(x, odds))
        return unit(self.adapter(add_odds(unit(x - self.centre), odds), training=training))


@dataclasses.dataclass(frozen=True)
class LexicalEncoder(Encoder):
    """The embeddings of `source`, and each window's odds beside them."""

    source: Any
    lexicon: Lexicon

    retired = True

    @property
    def dim(self) -> int:
        return int(self.source.dim)

    @property
    def module(self) -> Any:
        return self.source.module

    @property
    def params(self) -> Any:
        return self.source.params

    @property
    def pretrained(self) -> Pretrained | None:
        return getattr(self.source, "pretrained", None)

    def spans(self, text: str) -> Sequence[Span]:
        return self.source.spans(text)

    def _with_odds(self, rows: Rows, windows: Iterable[list[str]]) -> Rows:
        odds = self.lexicon.odds(list(itertools.chain.from_iterable(windows)))
        return combined_rows(WithOdds, rows, vector_rows(odds, rows.sizes[:, 0]))

    def read(self, texts: Sequence[str]) -> Rows:
        return self._with_odds(self.source.read(texts), _windows(self.source, texts))

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self._with_odds(self.source.read_phrases(phrases), [list(map(_READER.phrase, phrases))])

    def stored(self) -> Stored:
        description, files = stored_encoder(self.pretrained or self.source)
        return Stored(description, files | {LEXICON: tensor_bytes(dataclasses.asdict(self.lexicon))})

    def cached(self, cache_dir: str, *, progress: bool = False) -> "LexicalEncoder":
        return dataclasses.replace(self, source=self.source.cached(cache_dir, progress=progress))
