"""A new light encoder, whose words start from a transformer's embeddings of them."""

from collections.abc import Sequence

import numpy as np

from protolens_jax.config import EncoderConfig
from protolens_jax.encoders.light import BIAS_SCALE, LightEncoder
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.encoders.vocabulary import RESERVED, UNKNOWN, Vocabulary, count_tokens
from protolens_jax.text.personal import SEVERAL_TEXTS, Masker, without_addresses

_GENERAL_WORDS = 15_000
_TABLE_SCALE, _KERNEL_NOISE = 0.3, 0.3


def common_words(texts: Sequence[str]) -> list[str]:
    """The tokens that several texts hold, commonest first. Names, addresses and long numbers are not among them."""
    names = Masker.of(texts).names
    counts = count_tokens(map(without_addresses, {hash(text): text for text in texts}.values())).most_common()
    return [word for word, n in counts if n >= SEVERAL_TEXTS and word.partition("'")[0] not in names]


def choose_words(texts: Sequence[str], teacher: VectorEncoder, limit: int) -> list[str]:
    """The texts' common words, and then the teacher's."""
    tokenizer = teacher.pretrained.tokenizer.backend
    pieces = tokenizer.decode_batch([[number] for number in range(min(tokenizer.get_vocab_size(), _GENERAL_WORDS))])
    general = [word for piece in pieces if (word := piece.strip().lower()).isalpha()]
    return list(dict.fromkeys(common_words(texts) + general))[:limit]


def distil(texts: Sequence[str], teacher: VectorEncoder, config: EncoderConfig, length: int, seed: int) -> LightEncoder:
    """A table of the teacher's principal components, under a window layer that starts near their mean."""
    words = choose_words(texts, teacher, config.light_vocabulary)
    vectors = teacher.read_phrases(words).take(np.arange(len(words)), (len(words), 1))[:, 0].astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors -= vectors.mean(axis=0)
    dim = min(config.light_dim, teacher.dim)
    _, directions = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    table = vectors @ directions[:, : -dim - 1 : -1].astype(np.float32)
    table *= _TABLE_SCALE / table.std()
    rng = np.random.default_rng(seed)
    noise = rng.normal(scale=_KERNEL_NOISE / dim**0.5, size=(length, dim, dim))
    weights = {
        "table": np.pad(table, ((RESERVED, 0), (0, 0))),
        "kernel": ((np.eye(dim) + noise) / length**0.5).astype(np.float32),
        "bias": rng.normal(scale=BIAS_SCALE, size=dim).astype(np.float32),
    }
    return LightEncoder(Vocabulary(words), weights, dropout=config.word_dropout)


def with_new_words(encoder: LightEncoder, texts: Sequence[str], config: EncoderConfig) -> LightEncoder:
    """A finished encoder, ready to train on. Each new word starts as the word that it has been counted as so far."""
    known = set(encoder.vocabulary.words)
    words = [word for word in common_words(texts) if word not in known][: config.light_vocabulary]
    rows = [next(iter(encoder.vocabulary.encode(word)), UNKNOWN) for word in words]
    table = np.concatenate([encoder.weights["table"], encoder.weights["table"][rows]])
    vocabulary = Vocabulary([*encoder.vocabulary.words, *words])
    return LightEncoder(vocabulary, encoder.weights | {"table": table}, dropout=config.word_dropout)
