"""What lies between a frozen encoder and the prototypes."""

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from protolens_jax.model.similarity import unit

_HIDDEN = 256
_NOISE = 5.0


def with_noise(x: Float[Array, "B T D"], key: Array, *, dropout: float) -> Float[Array, "B T D"]:
    """Unit vectors, each moved at random by a squared distance of about five times `dropout`.

    Without it the adapter learns the training windows by heart within a few epochs.
    """
    return unit(x + jax.random.normal(key, x.shape) * (_NOISE * dropout / x.shape[-1]) ** 0.5)


class Adapter(nn.Module):
    """x + MLP(x) on unit vectors, one window at a time. It starts as the identity."""

    dropout: float

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], *, training: bool) -> Float[Array, "B T D"]:
        # The MLP works on coordinates near one, the size that initialisers and learning rates expect.
        scale = x.shape[-1] ** 0.5
        hidden = nn.gelu(nn.Dense(_HIDDEN, name="expand")(x * scale))
        hidden = nn.Dropout(self.dropout, broadcast_dims=(1,), deterministic=not training)(hidden)
        return x + nn.Dense(x.shape[-1], kernel_init=nn.initializers.zeros, name="contract")(hidden) / scale
