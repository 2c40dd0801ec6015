"""Read texts with the opinion reader, in ONNX Runtime."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from protolens_jax.config.settings import ENGLISH
from protolens_jax.encoders.cache import EmbeddingCache, Keyed
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.precision import fastest_onnx_dtype
from protolens_jax.encoders.preprocessing import keys_of
from protolens_jax.reader.adapter import dequantise_adapter, merge_adapter
from protolens_jax.reader.decoding import OUTPUTS, decode_clauses, find_replies, mood_probabilities
from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.tokens import MOST_WORDS, WordTokenizer, passage_edges
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import Params, read_tensors, tensor_bytes
from protolens_jax.text.cutter import Cutter
from protolens_jax.text.ragged import runs
from protolens_jax.text.words import Words, without_surrogates

WEIGHTS = Path(__file__).with_name("reader.safetensors")
CUTTER = Cutter()
_PASSAGES_AT_ONCE = 1024
"""This many passages are encoded together, which bounds the memory for their tokens' states."""


class Reading(NamedTuple):
    """The clauses of some texts, in order: the text that each is in, its offsets there, [clauses, 2], its `Kind`, and
    the probability of that kind.
    """

    texts: np.ndarray
    offsets: np.ndarray
    kinds: np.ndarray
    probabilities: np.ndarray


class OpinionReader:
    """Says what each clause does. It reads a sentence at once, and a clause is as much of it as does one thing.

    Args:
        encoder: The transformer that the weights were trained on.
        weights: The `adapter` and the `head`.
    """

    def __init__(self, encoder: Pretrained, weights: Params) -> None:
        self._encoder = merge_adapter(encoder, weights["adapter"])
        self._head = {name: array.astype(np.float32) for name, array in weights["head"].items()}
        self._tokenizer = WordTokenizer(encoder.tokenizer)

    @functools.cached_property
    def _fingerprint(self) -> str:
        """A hash of all that a word's logits depend on, besides its passage."""
        digest = hashlib.sha256(self._encoder.fingerprint.encode() + tensor_bytes(self._head))
        return f"reader-{digest.hexdigest()[:24]}"

    def _encode(self, passages: Sequence[str]) -> np.ndarray:
        """Give the logits of each passage's words, padded to [passages, MOST_WORDS * OUTPUTS]."""
        tokens, word_sizes = self._tokenizer([passage.split("\n") for passage in passages])
        rows = np.zeros((len(passages), MOST_WORDS, OUTPUTS), np.float16)
        for row, states, sizes in zip(rows, self._encoder.engine.token_states(tokens), word_sizes, strict=True):
            logits = states[1:-1] @ self._head["kernel"] + self._head["bias"]
            firsts = np.cumsum(sizes) - sizes
            row[: len(sizes)] = np.add.reduceat(logits, firsts) / np.array(sizes)[:, None]
        return rows.reshape(len(passages), -1)

    def _encode_unseen(self, parts: Iterator[tuple[np.ndarray, Sequence[str], np.ndarray]]) -> Iterator[Keyed]:
        for keys, passages, places in parts:
            for start in range(0, len(places), _PASSAGES_AT_ONCE):
                some = slice(start, start + _PASSAGES_AT_ONCE)
                yield keys[some], self._encode([passages[place] for place in places[some]])

    def _word_logits(self, words: Words, edges: np.ndarray, cache_root: Path) -> np.ndarray:
        """Score every word, [words, OUTPUTS]. A passage that the cache holds is not encoded again."""
        spellings = [" ".join(without_surrogates(word).split()) for word in words.spelled(slice(None))]
        passages = ["\n".join(spellings[first:stop]) for first, stop in itertools.pairwise(edges.tolist())]

        cache = EmbeddingCache(cache_root, self._fingerprint, MOST_WORDS * OUTPUTS)
        rows = cache.rows([(keys_of(passages), passages)], self._encode_unseen)
        stored = cache.vectors().reshape(-1, MOST_WORDS, OUTPUTS)
        places, owners = runs(np.zeros_like(rows), np.diff(edges))
        return np.asarray(stored[rows[owners], places], np.float32)

    def moods(self, texts: Sequence[str], cache_root: Path) -> np.ndarray:
        """Give the probability of each of `MOODS` for whole texts, [texts, moods]. Each text must have a word."""
        words = CUTTER.words(texts)
        logits = self._word_logits(words, passage_edges(words), cache_root)
        return mood_probabilities(logits, words.texts)

    def read(self, texts: Sequence[str], cache_root: Path) -> Reading:
        """Read texts through the cache at `cache_root`. What they quote of earlier mails is not read."""
        words = CUTTER.words(texts)
        passages = passage_edges(words)
        logits = self._word_logits(words, passages, cache_root)
        clauses = decode_clauses(logits, passages)

        owners = np.searchsorted(words.texts, clauses.firsts, "right") - 1
        replies = find_replies(logits, words.sentences, words.texts)
        kinds = np.where(clauses.firsts >= replies[owners], Kind.REPLY, clauses.kinds)
        offsets = np.column_stack([words.starts[clauses.firsts], words.ends[clauses.stops - 1]])
        return Reading(owners, offsets - words.text_starts[owners, None], kinds, clauses.probabilities)


def load_for_onnx(name: str) -> Pretrained:
    """Load an encoder as ONNX Runtime runs it fastest. It is downloaded if need be."""
    encoder = load_pretrained(name)
    return dataclasses.replace(encoder, dtype=fastest_onnx_dtype(encoder.architecture))


@functools.cache
def default_encoder() -> Pretrained:
    return load_for_onnx(ENGLISH)


def load_reader(encoder: Pretrained, path: Path) -> OpinionReader:
    """Open weights that `train_reader.py` wrote."""
    stored = read_tensors(path.read_bytes())
    return OpinionReader(encoder, stored | {"adapter": dequantise_adapter(stored["adapter"])})


@functools.cache
def shipped_reader() -> OpinionReader:
    return load_reader(default_encoder(), WEIGHTS)
