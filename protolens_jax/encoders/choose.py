"""Build the encoder that a configuration asks for, and size up its work."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import Subset
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.cache import EmbeddingCache, cache_folder
from protolens_jax.encoders.distil import distil
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.lexicon import LexicalEncoder
from protolens_jax.encoders.literal import LiteralEncoder
from protolens_jax.encoders.streaming import StreamingEncoder
from protolens_jax.encoders.vectors import VectorEncoder

_SAMPLE = 300


def cached_transformer(config: Config, *, progress: bool) -> VectorEncoder:
    """The transformer that `config` names, with its cache."""
    pretrained = load_pretrained(config.encoder.name, dtype=config.encoder.dtype)
    cache = EmbeddingCache(cache_folder(config.encoder.cache_dir), pretrained)
    return VectorEncoder(pretrained, config.windows, cache, progress)


def with_cache(encoder: Encoder, config: Config, *, progress: bool = False) -> Encoder:
    """A finished model's encoder, made to remember its work, for texts that are scored more than once."""
    if isinstance(encoder, LexicalEncoder):
        return dataclasses.replace(encoder, source=with_cache(encoder.source, config, progress=progress))
    if not isinstance(encoder, VectorEncoder):
        return encoder
    cache = EmbeddingCache(cache_folder(config.encoder.cache_dir), encoder.pretrained)
    return dataclasses.replace(encoder, cache=cache, progress=progress)


def sample_texts(texts: Sequence[str]) -> Sequence[str]:
    """A few texts from all over `texts`, to estimate from."""
    return Subset(texts, np.linspace(0, len(texts) - 1, min(len(texts), _SAMPLE)).astype(int))


def streams(config: Config, transformer: VectorEncoder, texts: Sequence[str]) -> bool:
    """Whether the transformer is to run inside each step."""
    if config.encoder.fine_tune or config.model.span_embedding == "literal" or config.encoder.mode != "auto":
        return config.encoder.mode != "cached"
    windows = np.mean([len(transformer.spans(text)) for text in sample_texts(texts)]) * len(texts)
    return jax.process_count() > 1 or bool(windows * transformer.dim * 2 > config.encoder.max_cache_gb * 1e9)


def training_encoder(config: Config, transformer: VectorEncoder, texts: Sequence[str]) -> Encoder:
    """The encoder to train on `texts` with."""
    if config.encoder.kind == "light":
        return distil(texts, transformer, config.encoder, config.windows.length, config.train.seed)
    if config.model.span_embedding == "literal":
        return LiteralEncoder(transformer)
    if streams(config, transformer, texts):
        return StreamingEncoder(transformer, config.encoder.fine_tune and config.encoder.rematerialise)
    return transformer
