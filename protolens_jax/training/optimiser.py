"""AdamW, with its own rates for the encoder, the leaning and the head, and the two schedules."""

import functools
import math
from typing import Any

import jax
import optax

from protolens_jax.config import Config, TrainConfig
from protolens_jax.runtime.targets import Targets

_WARM_UP = 0.03
_LEANING_RATE = 0.25
"""Over the others'. The leaning has been trained already, and at the full rate it gets worse."""


@functools.lru_cache(maxsize=16)  # The same object again lets a second fit use the steps compiled for the first.
def _optimiser(
    rate: float, encoder_rate: float, decay: float, head_rate: float, leaning: bool
) -> optax.GradientTransformation:
    special = {} if head_rate == 1 else {"head": optax.adam(rate * head_rate)}
    special |= {"leaning": optax.adamw(rate * _LEANING_RATE, weight_decay=decay)} if leaning else {}

    def group(path: tuple[Any, ...], _: Any) -> str:
        return str(path[0].key) if path[0].key in ("encoder", *special) else "rest"

    groups = {"rest": optax.adamw(rate, weight_decay=decay), "encoder": optax.adamw(encoder_rate, weight_decay=decay)}
    return optax.partition(groups | special, functools.partial(jax.tree.map_with_path, group))


def make_optimiser(config: Config, targets: Targets) -> optax.GradientTransformation:
    """The optimiser at its peak learning rates. `rate_factor` scales each of its updates."""
    encoder_rate = config.encoder.learning_rate if config.encoder.fine_tune else config.train.learning_rate
    return _optimiser(
        config.train.learning_rate,
        encoder_rate,
        config.train.weight_decay,
        targets.head_rate,
        config.model.score == "nearest",
    )


def rate_factor(config: TrainConfig, epochs_done: float) -> float:
    """The share of the peak learning rate that applies after this many epochs."""
    if config.schedule == "steps":
        return 0.9 ** (epochs_done // 10)
    return cosine_rate(epochs_done / config.epochs)


def cosine_rate(done: float) -> float:
    """A warm-up and a cosine decay, once this share of the steps is `done`."""
    return min(done / _WARM_UP, 1.0) * 0.5 * (1.0 + math.cos(math.pi * done))
