"""AdamW and its two schedules."""

import functools
import math
from typing import Any

import optax

from protolens_jax.config import Config, TrainConfig

_WARM_UP = 0.03


@functools.lru_cache(maxsize=16)  # The same object again lets a second fit use the steps compiled for the first.
def _adamw(rate: float, encoder_rate: float, decay: float) -> optax.GradientTransformation:
    def groups(params: Any) -> dict[str, str]:
        return {name: "encoder" if name == "encoder" else "rest" for name in params}

    rates = {"encoder": encoder_rate, "rest": rate}
    return optax.partition({group: optax.adamw(rates[group], weight_decay=decay) for group in rates}, groups)


def make_optimiser(config: Config) -> optax.GradientTransformation:
    """AdamW at the peak learning rates. `rate_factor` scales each of its updates."""
    encoder_rate = config.encoder.learning_rate if config.encoder.fine_tune else config.train.learning_rate
    return _adamw(config.train.learning_rate, encoder_rate, config.train.weight_decay)


def rate_factor(config: TrainConfig, epochs_done: float) -> float:
    """The share of the peak learning rate that applies after this many epochs."""
    if config.schedule == "steps":
        return 0.9 ** (epochs_done // 10)
    done = epochs_done / config.epochs
    return min(done / _WARM_UP, 1.0) * 0.5 * (1.0 + math.cos(math.pi * done))
