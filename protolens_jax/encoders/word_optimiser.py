"""A gentler optimiser than Adam for a table of word vectors."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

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


def table_optimiser(rate: float) -> optax.GradientTransformation:
    return optax.chain(_scale_by_row(), optax.scale(-_TABLE_BOOST * rate))
