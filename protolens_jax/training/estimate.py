"""Say how long a run will take and how much disk it needs, before it starts."""

import time
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from protolens_jax.config import Config
from protolens_jax.encoders.choose import sample_texts, streams
from protolens_jax.encoders.vectors import VectorEncoder

# Fitted to runs on two CPU cores: the share of peak speed that each kind of work reaches, and the fixed
# cost of compiling and of choosing candidates.
_ENCODER_EFFICIENCY, _STREAMING_EFFICIENCY = 0.7, 0.4
_FLOPS_PER_WINDOW_STEP = {"transformer": 1.2e7, "light": 2.2e6}
_START_UP_SECONDS = 50
_USUAL_PROTOTYPES = 40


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


def estimate(config: Config, transformer: VectorEncoder, train: Sequence[str], others: int) -> str:
    """One sentence on the cost of training on `train` and scoring `others` more texts."""
    sample, architecture = sample_texts(train), transformer.pretrained.architecture
    on_cpu = jax.default_backend() == "cpu"
    speed = matmul_flops(config.encoder.dtype, 1024 if on_cpu else 4096) * (1 if on_cpu else jax.device_count())
    weights = sum(leaf.nbytes for leaf in jax.tree.leaves(transformer.pretrained.params))
    if config.encoder.kind == "light":
        windows = 1.15 * sum(len(text.split()) for text in sample) / len(sample)
        words = config.encoder.light_vocabulary
        encoding = 2 * words * architecture.flops_per_token / _ENCODER_EFFICIENCY
        disk = words * (2.0 * transformer.dim + 9 * 4 * config.encoder.light_dim)
    else:
        strings = [string for text in sample for string in transformer.strings(text)]
        windows = len(strings) / len(sample)
        per_text = sum(map(len, transformer.pretrained.tokenize(strings))) / len(sample) * architecture.flops_per_token
        if streams(config, transformer, train):
            passes = config.train.epochs * (4 if config.encoder.fine_tune else 1) + 1
            if config.model.span_embedding == "literal":
                passes += 3 * config.train.epochs * (config.model.n_prototypes or _USUAL_PROTOTYPES)
            encoding = per_text * (len(train) * passes + others * 2) / _STREAMING_EFFICIENCY
            disk = weights * (9 if config.encoder.fine_tune else 1)
        else:
            unseen = transformer.cache.missing(strings) / max(len(strings), 1) if transformer.cache else 1.0
            encoding = unseen * per_text * (len(train) + others) / _ENCODER_EFFICIENCY
            disk = weights + unseen * windows * (len(train) + others) * (2 * transformer.dim + 8)
    steps = windows * len(train) * config.train.epochs * _FLOPS_PER_WINDOW_STEP[config.encoder.kind]
    total = _START_UP_SECONDS + (encoding + steps) / speed
    return f"Expect roughly {_duration(total)} and {max(disk / 1e9, 0.1):.1f} GB of disk."
