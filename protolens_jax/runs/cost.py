"""Reckon the work and the disk that a run needs, before it starts. The progress bars say how long it takes."""

from collections.abc import Sequence
from typing import NamedTuple

import jax

from protolens_jax.config.config import Config
from protolens_jax.data.splits import sample_texts
from protolens_jax.encoders.building import streams
from protolens_jax.encoders.cache import EmbeddingCache
from protolens_jax.encoders.cache_location import cache_folder
from protolens_jax.encoders.preprocessing import keys_of
from protolens_jax.encoders.vectors import VectorEncoder

_ENCODING_EFFICIENCY = 0.7
"""The share of peak speed that encoding in float32 reaches. These five figures were fitted to runs on two CPU cores."""
_EIGHT_BIT_EFFICIENCY = 1.4
"""The same for int8, which beats the peak of float32."""
_STREAMING_EFFICIENCY = 0.4
"""The same for a transformer that runs inside each step."""
_FLOPS_PER_WINDOW_STEP = 1.2e7
"""The cost of one window in one training step."""
_FLOPS_OF_A_STUDENT = 2e13
"""The cost of teaching a student."""
_USUAL_PROTOTYPES = 40
"""The number of prototypes to assume before it has been chosen."""


class Cost(NamedTuple):
    """A run's work, as the FLOP that would take as long at the device's peak speed, and its bytes on disk.

    `cached` is the further work that the cache spares it.
    """

    flops: float
    disk: float
    cached: float = 0.0


def cost_of(config: Config, encoder: VectorEncoder, train: Sequence[str], others: int) -> Cost:
    """Estimate the cost of training on `train`, and of scoring `others` more texts."""
    pretrained = encoder.pretrained
    epochs = config.train.epochs
    sample = list(sample_texts(train))
    strings = encoder.cutter.strings(encoder.cutter.cut(sample))
    windows_per_text = len(strings) / len(sample)
    tokens_per_text = sum(map(len, pretrained.tokenizer(strings))) / len(sample)
    flops_per_text = tokens_per_text * pretrained.architecture.flops_per_token
    weight_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(pretrained.params))
    training_flops = windows_per_text * len(train) * epochs * _FLOPS_PER_WINDOW_STEP
    if config.encoder.kind == "light":
        training_flops += _FLOPS_OF_A_STUDENT

    if streams(config, encoder, train):
        passes = epochs * (4 if config.encoder.fine_tune else 1) + 1
        if config.model.span_embedding == "literal":
            passes += 3 * epochs * (config.model.n_prototypes or _USUAL_PROTOTYPES)
        encoding_flops = flops_per_text * (len(train) * passes + others * 2) / _STREAMING_EFFICIENCY
        return Cost(encoding_flops + training_flops, weight_bytes * (9 if config.encoder.fine_tune else 1))

    flops_per_text /= _EIGHT_BIT_EFFICIENCY if pretrained.dtype == "int8" else _ENCODING_EFFICIENCY
    bytes_per_text = windows_per_text * (2 * encoder.dim + 8)
    if config.model.span_embedding == "contextual":  # Each text is also read whole.
        whole_texts = [encoder.cutter.phrase(text) for text in sample]
        whole_tokens = sum(map(len, pretrained.tokenizer(whole_texts))) / len(sample)
        flops_per_text *= 1 + whole_tokens / max(tokens_per_text, 1)
        bytes_per_text *= 2
    cache = EmbeddingCache(cache_folder(config.encoder.cache_dir), pretrained.fingerprint, encoder.dim)
    n_texts = len(train) + others
    n_unseen = n_texts * cache.missing(keys_of(strings)) / max(len(strings), 1)
    return Cost(
        flops=n_unseen * flops_per_text + training_flops,
        disk=weight_bytes + n_unseen * bytes_per_text,
        cached=(n_texts - n_unseen) * flops_per_text,
    )
