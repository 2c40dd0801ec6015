"""Naive Bayes odds of each window's words, which tell a frozen encoder what words mean in this task.

A training text's own label is in the counts, so its odds would look far surer than a new text's. Counts are
therefore kept in folds, and a training text is read without its own fold.
"""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import flax.linen as nn
import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples, stratified_sample
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import BaseEncoder, Read, Stored
from protolens_jax.encoders.cache import within
from protolens_jax.encoders.protocol import Rows
from protolens_jax.encoders.vectors import VectorRows
from protolens_jax.model.inputs import WithOdds
from protolens_jax.serialise import read_tensors, tensor_bytes
from protolens_jax.text.windows import phrase_string, span_strings
from protolens_jax.text.words import Span, token_keys, without_surrogates

MAX_TEXTS = 60_000
"""So that a count fits in 16 bits."""
LEXICON = "lexicon.safetensors"
_FOLDS = 10
_MAX_CELLS = 2**20
_SMOOTHING = 1.0
_SCALE = 0.1
_RULES = 1
"""Of reading a window, whatever cut it. An emoji is a term like any other, so it needs no spelling out."""


def _hash(string: str) -> int:
    return zlib.crc32(without_surrogates(string).encode())


def _fold(text: str, folds: int) -> int:
    return _hash(text) % folds


def _terms(window: str) -> set[int]:
    """The hashes of a window's words and pairs of words."""
    words = token_keys(window)
    return set(map(_hash, [*words, *map(" ".join, itertools.pairwise(words))]))


def _windows(encoder: BaseEncoder, texts: Sequence[str]) -> Iterator[list[str]]:
    pairs = zip(texts, encoder.offsets(texts), strict=True)
    return (span_strings(text, offsets.tolist(), rules=_RULES) for text, offsets in pairs)


@dataclasses.dataclass(frozen=True, eq=False)
class Lexicon:
    """`terms` are sorted hashes. `counts`, [folds, terms, classes], are the training texts that hold each."""

    terms: np.ndarray
    counts: np.ndarray

    @functools.cached_property
    def _tables(self) -> np.ndarray:
        """Each term's log probability in each class less the classes' mean: without each fold, then with all."""
        total = self.counts.sum(axis=0, dtype=np.float32)
        counts = np.concatenate([total - self.counts, total[None]])
        smoothed = counts + _SMOOTHING
        logs = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
        return (logs - logs.mean(axis=2, keepdims=True)) * (counts.sum(axis=2, keepdims=True) > 1)

    def odds(self, windows: Sequence[str], without: int | None = None) -> np.ndarray:
        """[windows, classes], each from that window alone. `without` is a fold to leave out."""
        groups = [sorted(_terms(window)) for window in windows]
        terms = np.fromiter(itertools.chain.from_iterable(groups), np.uint32)
        owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        known = within(self.terms, terms)
        places = np.searchsorted(self.terms, terms[known])
        sums = np.zeros((len(groups), self.counts.shape[2]), np.float32)
        np.add.at(sums, owners[known], self._tables[-1 if without is None else without, places])
        return _SCALE * np.arcsinh(sums)


def count_terms(encoder: BaseEncoder, texts: Sequence[str], labels: np.ndarray, n_classes: int) -> Lexicon:
    """The lexicon of the commonest terms that two or more of `texts` hold. They are at most `MAX_TEXTS`."""
    groups = [np.fromiter(set().union(*map(_terms, windows)), np.uint32) for windows in _windows(encoder, texts)]
    terms, spread = np.unique(np.concatenate(groups), return_counts=True)
    commonest = np.argsort(-spread, kind="stable")[: min((spread > 1).sum(), _MAX_CELLS // n_classes)]
    terms = np.sort(terms[commonest])
    counts = np.zeros((_FOLDS, len(terms), n_classes), np.uint16)
    for text, label, group in zip(texts, labels, groups, strict=True):
        places = np.searchsorted(terms, group[within(terms, group)])
        counts[_fold(text, _FOLDS), places[:, None], np.flatnonzero(label) if np.ndim(label) else label] += 1
    return Lexicon(terms, counts)


class _RowsWithOdds:
    def __init__(self, rows: Rows, odds: list[np.ndarray], n_classes: int) -> None:
        flat = np.concatenate([np.empty((0, n_classes), np.float32), *odds])
        self._rows, self._odds = rows, VectorRows(flat, np.arange(len(flat)), [len(part) for part in odds])
        self.sizes = rows.sizes

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        return WithOdds(self._rows.take(indices, shape), self._odds.take(indices, shape[:2]))  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class LexicalEncoder(BaseEncoder):
    """The inputs of `source`, and each window's odds beside them. With `held_out`, without the text's own fold."""

    source: BaseEncoder
    lexicon: Lexicon
    held_out: bool = False

    @property
    def dim(self) -> int:
        return self.source.dim

    @property
    def module(self) -> nn.Module | None:
        return self.source.module

    @property
    def params(self) -> Any:
        return self.source.params

    @property
    def reads_once(self) -> bool:
        return self.source.reads_once

    def spans(self, text: str) -> Sequence[Span]:
        return self.source.spans(text)

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        return self.source.offsets(texts)

    def read(self, texts: Sequence[str]) -> Rows:
        folds = self.lexicon.counts.shape[0]
        odds = list(
            map(self.lexicon.odds, _windows(self, texts), (_fold(t, folds) if self.held_out else None for t in texts))
        )
        return _RowsWithOdds(self.source.read(texts), odds, self.lexicon.counts.shape[2])

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        odds = self.lexicon.odds([phrase_string(phrase, rules=_RULES) for phrase in phrases])
        return _RowsWithOdds(self.source.read_phrases(phrases), list(odds[:, None]), odds.shape[1])

    def anchors(self, inputs: Any, devices: Devices) -> Any:
        return WithOdds(self.source.anchors(inputs.inputs, devices), devices.replicate(inputs.odds))

    def trained(self, params: Any) -> "LexicalEncoder":
        return LexicalEncoder(self.source.trained(params), self.lexicon)

    def stored(self) -> Stored:
        description, files = self.source.stored()
        return Stored(description, files | {LEXICON: tensor_bytes(dataclasses.asdict(self.lexicon))})

    def title(self, config: Config) -> str:
        return self.source.title(config)

    def cached(self, config: Config, *, progress: bool = False) -> "LexicalEncoder":
        return dataclasses.replace(self, source=self.source.cached(config, progress=progress))

    def for_training_texts(self) -> "LexicalEncoder":
        return dataclasses.replace(self, held_out=True)

    def unwrapped(self) -> BaseEncoder:
        return self.source


def takes_lexicon(config: Config) -> bool:
    """The light encoder learns its own words, and the other forms of Eq 1 embed spans that are not windows."""
    return config.encoder.lexicon and config.encoder.kind != "light" and config.model.span_embedding == "mean"


def with_lexicon(encoder: BaseEncoder, config: Config, train: Examples, n_classes: int) -> BaseEncoder:
    """`encoder`, with the odds of the training texts' words if `config` asks for them."""
    if not takes_lexicon(config):
        return encoder
    counted = stratified_sample(train, MAX_TEXTS, config.train.seed)
    return LexicalEncoder(encoder, count_terms(encoder, counted.texts, counted.labels, n_classes))


def with_stored_lexicon(encoder: BaseEncoder, config: Config, read: Read) -> BaseEncoder:
    return LexicalEncoder(encoder, Lexicon(**read_tensors(read(LEXICON)))) if takes_lexicon(config) else encoder
