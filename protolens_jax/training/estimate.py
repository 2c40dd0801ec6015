"""Say how long a run will take and how much disk it needs, before it starts."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from protolens_jax.config import Config
from protolens_jax.data.splits import sample_texts
from protolens_jax.encoders.building import streams
from protolens_jax.encoders.cache import EmbeddingCache, cache_folder
from protolens_jax.encoders.reading import keys_of
from protolens_jax.encoders.vectors import VectorEncoder

_START_UP_SECONDS = 50
"""Compiling and choosing candidates, on two CPU cores."""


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


def matmul_flops(dtype: str, size: int = 1024, repeats: int = 5) -> float:
    """The best rate of a square matrix product on one device, in FLOP/s."""
    matrix = jnp.ones((size, size), dtype)
    product = jax.jit(lambda a, b: jnp.dot(a, b, precision="highest", preferred_element_type=jnp.float32))
    seconds = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)


def _duration(seconds: float) -> str:
    return f"{max(seconds / 60, 1):.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


def estimate(config: Config, cost: Cost) -> str:
    on_cpu, dtype = jax.default_backend() == "cpu", "bfloat16" if config.encoder.dtype == "bfloat16" else "float32"
    speed = matmul_flops(dtype, 1024) if on_cpu else matmul_flops(dtype, 4096) * jax.device_count()
    seconds = _START_UP_SECONDS + cost.flops / speed
    return f"Expect roughly {_duration(seconds)} and {max(cost.disk / 1e9, 0.1):.1f} GB of disk."
