"""Read clauses with the topic reader, in ONNX Runtime."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex
from tqdm import tqdm

from protolens_jax.config.settings import TOPICS
from protolens_jax.encoders.cache import EmbeddingCache, Keyed
from protolens_jax.encoders.preprocessing import keys_of
from protolens_jax.reader.adapter import dequantise_adapter, merge_adapter
from protolens_jax.reader.reader import load_for_onnx
from protolens_jax.reader.tokens import MOST_WORDS, WordTokenizer
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import Params, read_tensors, tensor_bytes
from protolens_jax.text.chunks import chunks
from protolens_jax.text.emoji import EMOJI
from protolens_jax.text.markup import FILL
from protolens_jax.text.ragged import runs
from protolens_jax.text.words import without_surrogates
from protolens_jax.topics.heads import (
    Encoded,
    Reach,
    Role,
    classify,
    clause_features,
    sum_runs,
    topic_vectors,
    word_features,
)

WEIGHTS = Path(__file__).with_name("topics.safetensors")
_CLAUSES_AT_ONCE = 1024
_CHARACTERS_AT_ONCE = 40_000
"""This much text is encoded together, which bounds the memory for its tokens' states."""
_PICTURES = regex.compile(f"{EMOJI}+", regex.V1)


class Topics(NamedTuple):
    """What some clauses are about, in half precision.

    Attributes:
        meanings: A unit vector of all that each says, [clauses, D].
        topics: One of its topic words alone, which leaves most of its mood out.
        reaches: The probability of each `Reach`, [clauses, reaches].
        roles: That of each `Role` for each of its `split_words`, [clauses, MOST_WORDS, roles].
    """

    meanings: np.ndarray
    topics: np.ndarray
    reaches: np.ndarray
    roles: np.ndarray

    def take(self, places: np.ndarray) -> "Topics":
        return Topics(*(column[places] for column in self))


def split_words(clause: str) -> list[str]:
    """Split a clause at its spaces. Emoji show a mood and name no topic, so they are left out."""
    if not clause.isascii():
        clause = _PICTURES.sub(" ", without_surrogates(clause).replace(FILL, ""))
    return clause.split() or ["..."]


def _mean_of_runs(vectors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    weights = np.repeat(1 / sizes, sizes).astype(np.float32)
    return sum_runs(vectors, np.append(0, np.cumsum(sizes)), weights)


class WordEncoder:
    """Gives the states of clauses and of their words."""

    def __init__(self, encoder: Pretrained) -> None:
        self._encoder = encoder
        self._tokenizer = WordTokenizer(encoder.tokenizer)

    def __call__(self, clauses: Sequence[Sequence[str]]) -> Encoded:
        tokens, word_sizes = self._tokenizer(clauses)
        states = np.concatenate(self._encoder.engine.token_states(tokens))
        starts = np.cumsum(tokens.sizes) - tokens.sizes
        of_words, _ = runs(starts + 1, tokens.sizes - 2)
        sizes = np.concatenate(word_sizes)
        embeddings = self._encoder.params["tokens"][tokens.ids[of_words]]
        return Encoded(
            clauses=_mean_of_runs(states, tokens.sizes),
            states=_mean_of_runs(states[of_words], sizes),
            embeddings=_mean_of_runs(embeddings, sizes),
            edges=np.cumsum([0, *map(len, clauses)]),
        )


class TopicReader:
    """Says what each clause is about. It reads a clause alone, and no further than its first `MOST_WORDS` words.

    Args:
        encoder: The transformer that the weights were trained on.
        weights: The `adapter`, and the heads for `roles` and `reaches`.
    """

    def __init__(self, encoder: Pretrained, weights: Params) -> None:
        self._encode_words = WordEncoder(merge_adapter(encoder, dequantise_adapter(weights["adapter"])))
        self._weights = weights
        dim = encoder.architecture.dim
        self._widths = [dim, dim, len(Reach), MOST_WORDS * len(Role)]
        digest = hashlib.sha256(encoder.fingerprint.encode() + tensor_bytes(weights))
        self._fingerprint = f"topics-{digest.hexdigest()[:24]}"

    def _encode(self, clauses: Sequence[str]) -> np.ndarray:
        """Give each clause's `Topics` as one row."""
        encoded = self._encode_words([clause.split(" ") for clause in clauses])
        roles = classify(word_features(encoded), self._weights["roles"])
        reaches = classify(clause_features(encoded, roles), self._weights["reaches"])

        padded = np.zeros((len(clauses), MOST_WORDS, len(Role)), np.float32)
        places, owners = runs(np.zeros(len(clauses), np.intp), np.diff(encoded.edges))
        padded[owners, places] = roles
        meanings = normalised(encoded.clauses)
        topics = topic_vectors(encoded, roles)
        return np.hstack([meanings, topics, reaches, padded.reshape(len(clauses), -1)])

    def _encode_unseen(
        self, parts: Iterator[tuple[np.ndarray, Sequence[str], np.ndarray]], *, progress: bool
    ) -> Iterator[Keyed]:
        for keys, clauses, places in parts:
            # Clauses of one length make full batches.
            sizes = [len(clauses[place]) for place in places]
            order = np.argsort(sizes, kind="stable").tolist()
            with tqdm(desc="Finding topics", total=len(order), unit="clause", delay=2, disable=not progress) as bar:
                for some in chunks(order, _CLAUSES_AT_ONCE, _CHARACTERS_AT_ONCE, sizes.__getitem__):
                    yield keys[some], self._encode([clauses[place] for place in places[some]])
                    bar.update(len(some))

    def read(self, clauses: Sequence[str], cache_root: Path, *, progress: bool = False) -> Topics:
        """Read clauses through the cache at `cache_root`. They must hold no markup."""
        spelled = [" ".join(split_words(clause)[:MOST_WORDS]) for clause in clauses]
        cache = EmbeddingCache(cache_root, self._fingerprint, sum(self._widths))
        rows = cache.rows([(keys_of(spelled), spelled)], functools.partial(self._encode_unseen, progress=progress))
        stored = np.asarray(cache.vectors()[rows])
        meanings, topics, reaches, roles = np.split(stored, np.cumsum(self._widths)[:-1], axis=1)
        return Topics(meanings, topics, reaches, roles.reshape(-1, MOST_WORDS, len(Role)))

    def likeness(self, word: str, other: str) -> float:
        """Give the cosine of two words that each stand alone."""
        first, second = normalised(self._encode_words([[word], [other]]).clauses)
        return float(first @ second)


@functools.cache
def shipped_topic_reader() -> TopicReader:
    return TopicReader(load_for_onnx(TOPICS), read_tensors(WEIGHTS.read_bytes()))
