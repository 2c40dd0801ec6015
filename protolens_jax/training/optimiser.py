"""AdamW, with its own rates for the encoder and for some parts of the network, and the two schedules."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import optax

from protolens_jax.config.config import Config
from protolens_jax.config.settings import TrainConfig
from protolens_jax.runtime.targets import Targets

_WARM_UP = 0.03
"""The learning rate rises over this share of the steps, while Adam's estimates settle."""


@functools.lru_cache(maxsize=16)  # The same object again lets a second fit use the steps compiled for the first.
def _build_optimiser(
    rate: float, encoder_rate: float, decay: float, head_rate: float, relative_rates: tuple[tuple[str, float], ...]
) -> optax.GradientTransformation:
    groups = {"rest": optax.adamw(rate, weight_decay=decay), "encoder": optax.adamw(encoder_rate, weight_decay=decay)}
    if head_rate != 1:
        groups["head"] = optax.adam(rate * head_rate)
    for part, relative_rate in relative_rates:
        groups[part] = optax.adamw(rate * relative_rate, weight_decay=decay)

    def group_of(path: tuple[Any, ...], _: Any) -> str:
        return str(path[0].key) if path[0].key in groups else "rest"

    return optax.partition(groups, functools.partial(jax.tree.map_with_path, group_of))


def make_optimiser(
    config: Config, targets: Targets, relative_rates: Mapping[str, float]
) -> optax.GradientTransformation:
    """The optimiser at its peak learning rates. `rate_factor` scales each of its updates."""
    rate = config.train.learning_rate
    encoder_rate = config.encoder.learning_rate if config.encoder.fine_tune else rate
    return _build_optimiser(
        rate, encoder_rate, config.train.weight_decay, targets.head_rate, tuple(relative_rates.items())
    )


def rate_factor(config: TrainConfig, epochs_done: float) -> float:
    """The share of the peak learning rate that applies after this many epochs."""
    if config.schedule == "steps":
        return 0.9 ** (epochs_done // 10)
    return cosine_rate(epochs_done / config.epochs)


def cosine_rate(done: float) -> float:
    """A warm-up and a cosine decay, once this share of the steps is `done`."""
    return min(done / _WARM_UP, 1.0) * 0.5 * (1.0 + math.cos(math.pi * done))
