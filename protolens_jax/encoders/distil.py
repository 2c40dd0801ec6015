"""A new light encoder, whose words start from a transformer's embeddings of them."""

from collections.abc import Iterable

import numpy as np

from protolens_jax.config import EncoderConfig
from protolens_jax.encoders.light import BIAS_SCALE, LightEncoder
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.encoders.vocabulary import RESERVED, UNKNOWN, Vocabulary, count_tokens

_GENERAL_WORDS = 15_000
_TABLE_SCALE, _KERNEL_NOISE = 0.3, 0.3


def choose_words(texts: Iterable[str], teacher: VectorEncoder, limit: int) -> list[str]:
    """Words that the texts repeat, then the teacher's commonest, then words that the texts use once."""
    counts = count_tokens(texts).most_common()
    tokenizer = teacher.pretrained.tokenizer.backend
    pieces = tokenizer.decode_batch([[number] for number in range(min(tokenizer.get_vocab_size(), _GENERAL_WORDS))])
    general = [word for piece in pieces if (word := piece.strip().lower()).isalpha()]
    repeated = [word for word, count in counts if count > 1]
    return list(dict.fromkeys(repeated + general + [word for word, _ in counts]))[:limit]


def distil(texts: Iterable[str], teacher: VectorEncoder, config: EncoderConfig, length: int, seed: int) -> LightEncoder:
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


def with_new_words(encoder: LightEncoder, texts: Iterable[str], config: EncoderConfig) -> LightEncoder:
    """A finished encoder, ready to train on. Each new word starts as the word that it has been counted as so far."""
    known = set(encoder.vocabulary.words)
    words = [word for word, _ in count_tokens(texts).most_common() if word not in known][: config.light_vocabulary]
    rows = [next(iter(encoder.vocabulary.encode(word)), UNKNOWN) for word in words]
    table = np.concatenate([encoder.weights["table"], encoder.weights["table"][rows]])
    vocabulary = Vocabulary([*encoder.vocabulary.words, *words])
    return LightEncoder(vocabulary, encoder.weights | {"table": table}, dropout=config.word_dropout)
