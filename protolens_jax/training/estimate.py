"""Say how long a run will take and how much disk it needs, before it starts."""

import time
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from protolens_jax.config import Config
from protolens_jax.encoders.base import EncoderKind

_START_UP_SECONDS = 50
"""Compiling and choosing candidates, on two CPU cores."""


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


def estimate(config: Config, kind: EncoderKind, train: Sequence[str], others: int) -> str:
    """One sentence on the cost of training on `train` and scoring `others` more texts."""
    if (cost := kind.cost(config, train, others)) is None:
        return "The time and disk that this takes depend on your encoder."
    on_cpu = jax.default_backend() == "cpu"
    halved = config.encoder.dtype == "bfloat16"
    speed = matmul_flops("bfloat16" if halved else "float32", 1024 if on_cpu else 4096) * (
        1 if on_cpu else jax.device_count()
    )
    seconds = _START_UP_SECONDS + cost.flops / speed
    return f"Expect roughly {_duration(seconds)} and {max(cost.disk / 1e9, 0.1):.1f} GB of disk."
