"""ProSeNet, as a network of your own: each prototype is a whole training text.

    python train.py --config=configs/quickstart.py:paper --extensions=examples/prosenet.py

It follows "Interpretable and Steerable Sequence Learning via Prototypes" (Ming, Xu, Qu and Ren 2019). Frozen MPNet
takes the place of their LSTM, so embeddings have length one. Their shortening of prototypes by beam search is left out.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from protolens_jax.functional import LossConfig, LossInputs, Term, WindowNetwork, unit

CLUSTERING = 0.01
EVIDENCE = 0.1
DIVERSITY = 0.01
SPARSITY = 1.0
"""These are the paper's weights of its four penalties."""
LEAST_DISTANCE = 1.0
"""Two prototypes that are nearer than this are penalised."""


def squared_distance(cosines: jax.Array) -> jax.Array:
    """Between unit vectors it is 2 - 2 cos. The floor keeps the gradient of its root finite."""
    return jnp.maximum(2.0 - 2.0 * cosines, 1e-6)


class ProSeNet(WindowNetwork):
    defaults: ClassVar[Mapping[str, Any]] = {
        # A text is one window. A longer one is read in pieces of this many words.
        "windows.length": 300,
        "windows.stride": 300,
        "windows.within_sentences": False,
        # Every fourth epoch, each prototype is replaced by the nearest training text, however far that is.
        "align.candidates": "windows",
        "align.top": 1,
        "align.threshold": 10.0,
        "align.every": 4,
        "model.n_prototypes": 200,
        "train.learning_rate": 1e-2,
    }

    def share(self, curve: jax.Array, counts: jax.Array) -> jax.Array:
        """A prototype's score is exp(-squared distance), as a mean over the pieces of a long text."""
        return jnp.exp(-squared_distance(curve)) / jnp.maximum(counts, 1)[:, None, None]

    @nn.nowrap
    def loss_terms(self, inputs: LossInputs, weights: LossConfig) -> dict[str, Term]:
        """The paper's loss adds up over a batch and ours is a mean, so the terms of a whole batch are divided.

        The weights' size is their mean, since their sum would outweigh all else in a batch.
        """
        n_texts = len(inputs.counts)
        to_texts = squared_distance(inputs.output.similarity)
        prototypes = unit(inputs.params["prototypes"])
        between = jnp.sqrt(squared_distance(prototypes @ prototypes.T))
        too_near = jnp.triu(nn.relu(LEAST_DISTANCE - between), 1)
        return {
            "cross_entropy": Term(1.0, inputs.label_losses),
            "clustering": Term(CLUSTERING, to_texts.min(axis=1)),
            "evidence": Term(EVIDENCE, to_texts.min(axis=0).sum() / n_texts),
            "diversity": Term(DIVERSITY, jnp.square(too_near).sum() / n_texts),
            "sparsity": Term(SPARSITY, jnp.abs(inputs.params["head"]["kernel"]).mean() / n_texts),
        }

    @nn.nowrap
    def constrain_head(self, head: dict[str, Any], before: dict[str, Any], signs: jax.Array | None) -> dict[str, Any]:
        """No weight is negative, and there is no bias."""
        return {"kernel": nn.relu(head["kernel"]), "bias": jnp.zeros_like(head["bias"])}


def get_extensions() -> dict[str, Any]:
    return {"network": ProSeNet}
