"""The loss on the labels, which is the first term of Eq 15, for each kind of label."""

import optax
from jaxtyping import Array, Float, Int

from protolens_jax.runtime.targets import Rating, Targets


def cross_entropy_loss(logits: Float[Array, "B C"], labels: Int[Array, " B"]) -> Float[Array, " B"]:
    """The first term of Eq 15.

    Args:
        logits: [B, C].
        labels: The number of each text's class, [B].

    Returns:
        The loss of each text, [B].
    """
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def label_loss(logits: Float[Array, "B C"], labels: Array, targets: Targets) -> Float[Array, " B"]:
    """`cross_entropy_loss`, a rating's error or, for `labels` of [B, C], the sum of the binary cross-entropies."""
    if isinstance(targets, Rating):
        return targets.loss(logits, labels)
    if labels.ndim == 1:
        return cross_entropy_loss(logits, labels)
    return optax.sigmoid_binary_cross_entropy(logits, labels).sum(axis=-1)
