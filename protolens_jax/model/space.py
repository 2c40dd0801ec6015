"""The space in which the default network compares windows with prototypes.

A window's embedding gives two things: what the window is about, and which class it points to.

    subject = unit(whitened embedding)          measured once, and never trained
    leaning = softmax(MLP(embedding))           over the classes and one neutral, guided by any opinion reader
    vector  = [sqrt((1 - b) (1 - neutral)) subject, sqrt(neutral) subject, sqrt(b leaning)]

The cosine with a phrase that leans wholly to class c is then about sqrt(leaning[c]) (b + (1 - b) cos(subjects)). The
two are multiplied, so a mere mention of a phrase's subject does not match it. `runtime/space.py` is this in NumPy.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from protolens_jax.runtime.moods import guide_leaning
from protolens_jax.runtime.tensors import Params

CLASS_MLP_WIDTH = 256
"""The width of the class MLP's one hidden layer."""
_SUBJECT_AXES = 128
"""A subject has at most this many principal axes, so that two fit in the default encoder's 384 numbers."""


def subject_width(dim: int, n_classes: int) -> int:
    """The axes of a subject. Where they can, two subjects and the classes fit in the length of an embedding."""
    return min(_SUBJECT_AXES, max((dim - n_classes) // 2, dim // 4, 1))


class ClassMlp(nn.Module):
    """Maps a centred unit embedding to log probabilities: one for each class, and a last one for being neutral."""

    n_classes: int

    @nn.compact
    def __call__(self, x: Float[Array, "*B D"]) -> Float[Array, "*B C+1"]:
        # The MLP works on coordinates near one, the size that initialisers and learning rates expect.
        hidden = nn.gelu(nn.Dense(CLASS_MLP_WIDTH, name="hidden")(x * x.shape[-1] ** 0.5))
        logits = nn.Dense(self.n_classes + 1, kernel_init=nn.initializers.zeros, name="classes")(hidden)
        return nn.log_softmax(logits)


def reader_verdicts(embeddings: Float[Array, "*B D"], reader: Params) -> Float[Array, "*B kinds"]:
    """The opinion reader's probability of each kind of clause, for unit embeddings."""
    return nn.softmax(embeddings @ reader["kernel"] + reader["bias"])


def guide_log_leaning(
    log_leaning: Float[Array, "*B C+1"], verdicts: Float[Array, "*B kinds"], reader: Params
) -> Float[Array, "*B C+1"]:
    """Apply `guide_leaning` to the class MLP's log probabilities."""
    return jnp.log(guide_leaning(jnp.exp(log_leaning), verdicts, reader))


def join_subject_and_leaning(
    subject: Float[Array, "*B S"], log_leaning: Float[Array, "*B C+1"], class_share: Array, width: int
) -> Float[Array, "*B W"]:
    """Build the unit vectors of the formula at the top of this file, padded with zeros to `width`."""
    log_classes = log_leaning[..., :-1]
    log_neutral = log_leaning[..., -1:]
    log_not_neutral = jax.nn.logsumexp(log_classes, axis=-1, keepdims=True)
    parts = [
        jnp.sqrt(1.0 - class_share) * jnp.exp(0.5 * log_not_neutral) * subject,
        jnp.exp(0.5 * log_neutral) * subject,
        jnp.sqrt(class_share) * jnp.exp(0.5 * log_classes),
    ]
    n_zeros = width - sum(part.shape[-1] for part in parts)
    zeros = jnp.zeros((*subject.shape[:-1], n_zeros))
    return jnp.concatenate([*parts, zeros], axis=-1)
