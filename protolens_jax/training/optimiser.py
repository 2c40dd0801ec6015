"""AdamW, a gentler rule for the light encoder's word table, and the two schedules."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import optax

from protolens_jax.config import Config, TrainConfig

_WARM_UP = 0.03
_TABLE_BOOST, _TABLE_DAMPING, _TABLE_MEMORY = 20.0, 10.0, 0.999


def _scale_by_row() -> optax.GradientTransformation:
    """RMSProp with one scale for each row of a word table, damped by the scale of an average row.

    Adam moves a word seen once about as far as a common one, and so learns single texts by heart. Here a
    rare word moves in proportion to its gradient, and the state is one number for each word.
    """

    def init(tables: Any) -> tuple[Any, Any]:
        return jnp.zeros(()), jax.tree.map(lambda table: jnp.zeros_like(table[:, :1]), tables)

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        mass = _TABLE_MEMORY * state[0] + 1.0
        squares = jax.tree.map(
            lambda old, g: _TABLE_MEMORY * old + jnp.square(g).mean(axis=1, keepdims=True), state[1], gradients
        )

        def scaled(gradient: Any, total: Any) -> Any:
            return gradient / (jnp.sqrt(total / mass) + _TABLE_DAMPING * jnp.sqrt(total.mean() / mass) + 1e-12)

        return jax.tree.map(scaled, gradients, squares), (mass, squares)

    return optax.GradientTransformation(init, update)


@functools.lru_cache(maxsize=16)  # The same object again lets a second fit use the steps compiled for the first.
def _optimiser(rate: float, encoder_rate: float, decay: float, light: bool) -> optax.GradientTransformation:
    def group(path: tuple[Any, ...], _: Any) -> str:
        if path[0].key != "encoder":
            return "rest"
        return "table" if light and path[-1].key == "table" else "encoder"

    groups = {
        "rest": optax.adamw(rate, weight_decay=decay),
        "encoder": optax.adamw(encoder_rate, weight_decay=decay),
        "table": optax.chain(_scale_by_row(), optax.scale(-_TABLE_BOOST * rate)),
    }
    return optax.partition(groups, functools.partial(jax.tree.map_with_path, group))


def make_optimiser(config: Config) -> optax.GradientTransformation:
    """The optimiser at its peak learning rates. `rate_factor` scales each of its updates."""
    encoder_rate = config.encoder.learning_rate if config.encoder.fine_tune else config.train.learning_rate
    return _optimiser(
        config.train.learning_rate, encoder_rate, config.train.weight_decay, config.encoder.kind == "light"
    )


def rate_factor(config: TrainConfig, epochs_done: float) -> float:
    """The share of the peak learning rate that applies after this many epochs."""
    if config.schedule == "steps":
        return 0.9 ** (epochs_done // 10)
    done = epochs_done / config.epochs
    return min(done / _WARM_UP, 1.0) * 0.5 * (1.0 + math.cos(math.pi * done))
