"""The lexicon of formats 2 and 3: naive Bayes odds of each window's words, which were added to its embedding."""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from protolens_jax.encoders.base import Encoder, Stored, stored_encoder
from protolens_jax.encoders.cache import within
from protolens_jax.encoders.rows import Rows, combined_rows, vector_rows
from protolens_jax.legacy import LEXICON
from protolens_jax.legacy.cutters import FirstRulesCutter
from protolens_jax.model.base import BaseNetwork
from protolens_jax.model.similarity import unit
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import tensor_bytes
from protolens_jax.text.words import Span, tidy, token_keys, without_surrogates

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
    terms_of_texts = (set().union(*map(_terms, windows)) for windows in _windows(encoder, texts))
    groups = [np.fromiter(of_a_text, np.uint32) for of_a_text in terms_of_texts]
    terms, spread = np.unique(np.concatenate(groups), return_counts=True)
    n_kept = min((spread > 1).sum(), _MAX_CELLS // n_classes)
    commonest = np.argsort(-spread, kind="stable")[:n_kept]
    terms = np.sort(terms[commonest])
    counts = np.zeros((1, len(terms), n_classes), np.uint16)
    for label, group in zip(labels, groups, strict=True):
        places = np.searchsorted(terms, group[within(terms, group)])
        classes = np.flatnonzero(label) if np.ndim(label) else label
        counts[0, places[:, None], classes] += 1
    return Lexicon(terms, counts)


def add_odds(x: Float[Array, "B T D"], odds: Float[Array, "B T C"]) -> Float[Array, "B T D"]:
    """`x` with each class's odds added to one coordinate, which is otherwise near zero in a unit vector."""
    odds = odds[..., : x.shape[-1]]
    return x + jnp.pad(odds, ((0, 0), (0, 0), (0, x.shape[-1] - odds.shape[-1])))


class WithOdds(NamedTuple):
    inputs: Any
    odds: Float[Array, "B T C"]


class LexicalNetwork(BaseNetwork):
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
