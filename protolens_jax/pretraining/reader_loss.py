"""The opinion reader's network and loss in JAX."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from protolens_jax.encoders.packing import PAD, Packed
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.reader.adapter import draw_adapter
from protolens_jax.reader.decoding import CHANGE, OUTPUTS
from protolens_jax.reader.kinds import MOODS
from protolens_jax.runtime.tensors import Params

_HEAD_SCALE = 4.0
"""The encoder's last states are small, so the head's kernel is multiplied by this, and learns that much faster."""
_RARE = -3.0
"""The first bias of every output but the three moods."""
_CHANGES_WEIGHT = 0.3
_IMPOSSIBLE = -1e9


class ReaderBatch(NamedTuple):
    """Rows of tokens, [R, L], each of which holds several sentences.

    Attributes:
        tokens: Their numbers in the vocabulary.
        sentences: The sentence that each is in, or `PAD`.
        parts: The labelled part of a sentence that each is in, or `PAD`.
        changes: 1 in a word that starts a part of another kind, 0 in any other, and `PAD` where it does not matter.
        targets: The distribution of kinds that each one's part should have, [R, L, kinds].
        choices: The kinds from which that was chosen, [R, L, kinds]. The loss ignores the others.
    """

    tokens: Any
    sentences: Any
    parts: Any
    changes: Any
    targets: Any
    choices: Any


def first_weights(encoder: Params, rank: int, rng: np.random.Generator) -> Params:
    """Draw an adapter that changes nothing yet, and a head that looks at nothing yet."""
    adapter = draw_adapter(encoder["layers"], rank, rng)
    kernel = np.zeros((encoder["tokens"].shape[1], OUTPUTS), np.float32)
    bias = np.full(OUTPUTS, _RARE, np.float32)
    bias[list(MOODS)] = 0
    return {"adapter": adapter, "head": {"kernel": kernel, "bias": bias}}


def as_stored(weights: Params) -> Params:
    """Give the weights as `OpinionReader` takes them, in half precision and with the head's scale in its kernel."""
    head = weights["head"] | {"kernel": _HEAD_SCALE * weights["head"]["kernel"]}
    stored: Params = jax.tree.map(lambda array: np.asarray(array, np.float16), weights | {"head": head})
    return stored


def token_states(
    module: Transformer, encoder: Params, adapter: Params, tokens: Any, sentences: Any
) -> Float[Array, "R L D"]:
    layers = {name: own | adapter.get(name, {}) for name, own in encoder["layers"].items()}
    inputs = Packed(tokens, sentences[:, None], None)
    states: Any = module.apply({"params": encoder | {"layers": layers}}, inputs, method="token_states")
    return jnp.asarray(states)


def token_logits(module: Transformer, encoder: Params, weights: Params, batch: ReaderBatch) -> Float[Array, "R L O"]:
    states = token_states(module, encoder, weights["adapter"], batch.tokens, batch.sentences)
    logits: Array = _HEAD_SCALE * states @ weights["head"]["kernel"] + weights["head"]["bias"]
    return logits


def _parts(batch: ReaderBatch) -> tuple[Float[Array, "R L L"], Float[Array, "R L"]]:
    """Say which tokens are of one part, and give each token's share of its part."""
    same_part = (batch.parts[:, :, None] == batch.parts[:, None, :]).astype(jnp.float32)
    return same_part, (batch.parts != PAD) / same_part.sum(axis=2)


def kinds_loss(logits: Float[Array, "R L K"], batch: ReaderBatch) -> Float[Array, ""]:
    """Average the cross-entropy of each part's mean logits."""
    same_part, shares = _parts(batch)
    part_logits = jnp.where(batch.choices, same_part @ logits * shares[..., None], _IMPOSSIBLE)
    loss: Array = (optax.softmax_cross_entropy(part_logits, batch.targets) * shares).sum() / shares.sum()
    return loss


def reader_loss(logits: Float[Array, "R L O"], batch: ReaderBatch) -> Float[Array, ""]:
    """Add the loss on the parts' kinds to that on the places where a sentence changes kind."""
    of_changes = optax.sigmoid_binary_cross_entropy(logits[..., CHANGE], batch.changes == 1) * (batch.changes != PAD)
    n_parts = _parts(batch)[1].sum()
    loss: Array = kinds_loss(logits[..., :CHANGE], batch) + _CHANGES_WEIGHT * of_changes.sum() / n_parts
    return loss
