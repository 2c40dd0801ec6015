"""Train with the pure functions alone, on random windows of which one gives the class away."""

import jax
import jax.numpy as jnp
import optax

from protolens_jax import functional as pl

init = jax.jit(pl.init, static_argnums=0)
embed = jax.jit(pl.embed, static_argnums=0)


def train(steps: int = 100) -> list[float]:
    """The cross-entropy at each step."""
    key = jax.random.key(0)
    labels = jnp.arange(64) % 2
    windows = jax.random.normal(key, (64, 10, 16)).at[:, 3].add(8 * jax.nn.one_hot(labels, 16))
    batch = pl.Batch(inputs=windows, counts=jnp.full(64, 10), labels=labels, weights=jnp.ones(64))

    network = pl.Network(pl.ModelConfig(n_prototypes=4), n_classes=2, dim=16)
    objective = pl.Objective(network)
    optimizer = optax.adam(1e-2)
    params = init(network, key, batch.inputs, batch.counts)
    state = pl.init_state(params, optimizer, key)
    losses = []
    for step in range(steps):
        state, terms = pl.train_step(objective, optimizer, state, batch)
        losses.append(float(terms["cross_entropy"]))
        if step == steps // 2:
            candidates = embed(network, state.params | state.frozen, windows).reshape(-1, 16)
            aligned = pl.align(state.params["prototypes"], candidates, top=3, threshold=0.5, sharpness=10.0)
            state = state._replace(params=state.params | {"prototypes": aligned})
    return losses


if __name__ == "__main__":
    print(train()[::10])
