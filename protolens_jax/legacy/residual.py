"""The default network of format 3: nearest matches in the space of a residual adapter."""

from typing import ClassVar

from jaxtyping import Array

from protolens_jax.model.adapter import Adapter
from protolens_jax.model.network import Network
from protolens_jax.model.similarity import unit


class ResidualNetwork(Network):
    tied: ClassVar[bool] = False

    def setup_space(self) -> None:
        self.adapter = Adapter(self.config.dropout)

    def place(self, x: Array, *, training: bool) -> Array:
        return unit(self.adapter(unit(x - self.centre), training=False)) if self.config.adapter else x
