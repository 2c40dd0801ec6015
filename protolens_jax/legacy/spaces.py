"""The spaces in which the default networks of formats 3 and 4 compare windows."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array

from protolens_jax.model.adapter import Adapter
from protolens_jax.model.network import ClassMlp, Network
from protolens_jax.model.similarity import unit


class ResidualNetwork(Network):
    """The default network of format 3, with a residual adapter."""

    tied: ClassVar[bool] = False

    def setup_space(self) -> None:
        self.adapter = Adapter(self.config.dropout)

    def place(self, x: Array, *, training: bool) -> Array:
        return unit(self.adapter(unit(x - self.centre), training=False)) if self.config.adapter else x


class AdditiveNetwork(Network):
    """The default network of format 4, in which a neutral window keeps its subject beside the classes'."""

    @property
    def _subject_width(self) -> int:
        return min(128, max(self.dim - self.n_classes, self.dim // 2, 1))

    @property
    def width(self) -> int:
        return max(self.dim, self._subject_width + self.n_classes) if self.config.adapter else self.dim

    def setup_space(self) -> None:
        self.whitening = self.param("whitening", lambda _: jnp.eye(self.dim, self._subject_width))
        self.leaning = ClassMlp(self.n_classes)

    def place(self, x: Array, *, training: bool) -> Array:
        if not self.config.adapter:
            return x
        x, share = unit(x - self.centre), self.constants["class_share"]
        leaning = jnp.exp(self.leaning(x))
        subject = jnp.sqrt(1.0 - share + share * leaning[..., -1:]) * unit(x @ self.whitening)
        room = jnp.zeros((*x.shape[:-1], self.width - self._subject_width - self.n_classes))
        return jnp.concatenate([subject, jnp.sqrt(share * leaning[..., :-1]), room], axis=-1)
