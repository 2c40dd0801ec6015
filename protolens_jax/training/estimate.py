"""Reckon the work and the disk that a run needs, before it starts. The progress bars say how long it takes."""

from collections.abc import Sequence
from typing import NamedTuple

import jax

from protolens_jax.config import Config
from protolens_jax.data.splits import sample_texts
from protolens_jax.encoders.building import streams
from protolens_jax.encoders.cache import EmbeddingCache, cache_folder
from protolens_jax.encoders.reading import keys_of
from protolens_jax.encoders.vectors import VectorEncoder

# Fitted to runs on two CPU cores: the share of peak speed that each kind of work reaches, and the cost of a step.
_ENCODING_EFFICIENCY, _EIGHT_BIT_EFFICIENCY, _STREAMING_EFFICIENCY = 0.7, 1.4, 0.4
_FLOPS_PER_WINDOW_STEP, _FLOPS_OF_A_STUDENT = 1.2e7, 2e13
_USUAL_PROTOTYPES = 40


class Cost(NamedTuple):
    """A run's work, as the FLOP that would take as long at the device's peak speed, and its bytes on disk.

    `cached` is the further work that the cache spares it.
    """

    flops: float
    disk: float
    cached: float = 0.0


def cost_of(config: Config, encoder: VectorEncoder, train: Sequence[str], others: int) -> Cost:
    """Of training on `train` and scoring `others` more texts."""
    sample, pretrained, epochs = list(sample_texts(train)), encoder.pretrained, config.train.epochs
    strings = encoder.cutter.strings(encoder.cutter.cut(sample))
    windows, tokens = len(strings) / len(sample), sum(map(len, pretrained.tokenizer(strings))) / len(sample)
    per_text = tokens * pretrained.architecture.flops_per_token
    weights = sum(leaf.nbytes for leaf in jax.tree.leaves(pretrained.params))
    steps = windows * len(train) * epochs * _FLOPS_PER_WINDOW_STEP + _FLOPS_OF_A_STUDENT * (
        config.encoder.kind == "light"
    )
    if streams(config, encoder, train):
        passes = epochs * (4 if config.encoder.fine_tune else 1) + 1
        if config.model.span_embedding == "literal":
            passes += 3 * epochs * (config.model.n_prototypes or _USUAL_PROTOTYPES)
        encoding = per_text * (len(train) * passes + others * 2) / _STREAMING_EFFICIENCY
        return Cost(encoding + steps, weights * (9 if config.encoder.fine_tune else 1))
    cache = EmbeddingCache(cache_folder(config.encoder.cache_dir), pretrained.fingerprint, encoder.dim)
    unseen = (len(train) + others) * cache.missing(keys_of(strings)) / max(len(strings), 1)
    each = per_text / (_EIGHT_BIT_EFFICIENCY if pretrained.dtype == "int8" else _ENCODING_EFFICIENCY)
    disk = windows * (2 * encoder.dim + 8)
    if config.model.span_embedding == "contextual":
        whole = sum(map(len, pretrained.tokenizer(list(map(encoder.cutter.phrase, sample))))) / len(sample)
        each, disk = each * (1 + whole / max(tokens, 1)), 2 * disk
    return Cost(unseen * each + steps, weights + unseen * disk, (len(train) + others - unseen) * each)
