"""A changed network: a Gaussian kernel in place of the cosine, and a learned scale for each dimension.

python train.py --config=configs/quickstart.py --extensions=examples/own_network.py
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from protolens_jax.functional import Network, unit


def gaussian(windows: jax.Array, prototypes: jax.Array) -> jax.Array:
    """Between unit vectors, the squared distance is 2 - 2 cos."""
    return jnp.exp(2.0 * (windows @ prototypes.T) - 2.0)


class Rescaled(Network):
    def setup(self) -> None:
        super().setup()
        self.scale = self.param("scale", nn.initializers.ones, (self.dim,))

    def embed(self, inputs: Any, *, training: bool = False) -> jax.Array:
        return unit(super().embed(inputs, training=training) * self.scale)


def get_extensions() -> dict[str, Any]:
    return {"network": Rescaled, "similarity": gaussian}
