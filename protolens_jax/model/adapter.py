"""A cheap stand-in for training the whole encoder."""

import flax.linen as nn
from jaxtyping import Array, Float

_ADAPTER_WIDTH = 256
"""The width of the adapter's hidden layer."""


class Adapter(nn.Module):
    """x + MLP(x), for each window alone. It starts as the identity."""

    dropout: float

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], *, training: bool) -> Float[Array, "B T D"]:
        # The MLP works on coordinates near one, the size that initialisers and learning rates expect.
        scale = x.shape[-1] ** 0.5
        hidden = nn.gelu(nn.Dense(_ADAPTER_WIDTH, name="expand")(x * scale))
        hidden = nn.Dropout(self.dropout, broadcast_dims=(1,), deterministic=not training)(hidden)
        return x + nn.Dense(x.shape[-1], kernel_init=nn.initializers.zeros, name="contract")(hidden) / scale
