"""The default network's space: what a window is about, beside the class that it points to.

    subject = unit(whitened embedding)                      measured once, and never trained
    leaning = softmax(MLP(embedding))                       over the classes and one neutral
    vector  = [sqrt(1 - b sum(leaning)) subject, sqrt(b leaning)]

Two windows that lean the same way have a cosine of b, plus 1 - b times that of their subjects. Training can change
how far a window leans, and so whether it matches, but not which of a class's phrases it is most like.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from protolens_jax.runtime.space import LEANING_SHARE
from protolens_jax.runtime.tensors import Params

_HIDDEN, _SUBJECT = 256, 128
FEW_CLASSES = 5
_NOISE, _NOISE_FOR_MANY = 3.5, 9.0
"""Times the dropout, the squared length of the noise. Without it the MLP learns the training windows by heart."""


def subject_width(dim: int, n_classes: int) -> int:
    return min(_SUBJECT, max(dim - n_classes, dim // 2, 1))


class Leaning(nn.Module):
    """From centred unit embeddings to log probabilities. The last is that of leaning to no class."""

    n_classes: int
    dropout: float

    @nn.compact
    def __call__(self, x: Float[Array, "*B D"], *, training: bool) -> Float[Array, "*B C+1"]:
        if training and self.dropout:
            reach = (
                3 * (_NOISE if self.n_classes <= FEW_CLASSES else _NOISE_FOR_MANY) * self.dropout / x.shape[-1]
            ) ** 0.5
            x += jax.random.uniform(self.make_rng("dropout"), x.shape, minval=-reach, maxval=reach)
        # The MLP works on coordinates near one, the size that initialisers and learning rates expect.
        hidden = nn.gelu(nn.Dense(_HIDDEN, name="hidden")(x * x.shape[-1] ** 0.5))
        logits = nn.Dense(self.n_classes + 1, kernel_init=nn.initializers.zeros, name="classes")(hidden)
        return nn.log_softmax(logits)


class Neutral(NamedTuple):
    """Centred embeddings of `windows` that only say who someone is, and orthonormal `axes` on which people differ."""

    windows: Float[Array, "N D"]
    axes: Float[Array, "D R"]

    def blinded(self, leaning: Params) -> Params:
        """The parameters of a `Leaning` that cannot see along the axes."""
        hidden = leaning["hidden"]
        return leaning | {
            "hidden": hidden | {"kernel": hidden["kernel"] - self.axes @ (self.axes.T @ hidden["kernel"])}
        }


def side_by_side(subject: Float[Array, "*B S"], leaning: Float[Array, "*B C+1"], width: int) -> Float[Array, "*B W"]:
    """Unit vectors, padded with zeros to `width`. The neutral share goes to the subject, so it matches nothing."""
    kept = jnp.sqrt(1.0 - LEANING_SHARE + LEANING_SHARE * jnp.exp(leaning[..., -1:]))
    room = jnp.zeros((*subject.shape[:-1], width - subject.shape[-1] - leaning.shape[-1] + 1))
    return jnp.concatenate([kept * subject, LEANING_SHARE**0.5 * jnp.exp(0.5 * leaning[..., :-1]), room], axis=-1)
