"""ProtoryNet, as a network of your own: an LSTM reads the trail of each sentence's nearest prototype.

    python train.py --config=configs/quickstart.py:paper --extensions=examples/protorynet.py

It follows "ProtoryNet - Interpretable Text Classification Via Prototype Trajectories" (Hong, Wang and Baek 2023), for
two classes. Frozen MPNet takes the place of their sentence encoder, and the prototypes are not pruned.

An explanation must be a sum, so each sentence is credited with the change that it makes to the LSTM's logit. Those
changes add up to the last logit, which is the paper's answer. A sentence's figure thus depends on those before it.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from protolens_jax import ProtoLensError
from protolens_jax.functional import LossConfig, LossInputs, Term, WindowNetwork, unit

DIVERSITY = 0.1
PROTOTYPICALITY = 1e-4
"""These are the paper's weights of its two penalties."""
LEAST_DISTANCE = 1.0
"""The two nearest prototypes are pushed to about this far apart."""
SPREAD = 10.0
"""A sentence's proximity to a prototype is exp(-distance / SPREAD)."""
UNITS = 128
"""The width of each of the two LSTMs."""


def distance(cosines: jax.Array) -> jax.Array:
    """Between unit vectors its square is 2 - 2 cos. The floor keeps the gradient finite."""
    return jnp.sqrt(jnp.maximum(2.0 - 2.0 * cosines, 1e-6))


class ProtoryNet(WindowNetwork):
    defaults: ClassVar[Mapping[str, Any]] = {
        # A sentence is one window, unless it has more words than this.
        "windows.length": 100,
        "windows.stride": 100,
        "windows.within_sentences": True,
        # Every tenth epoch, each prototype is replaced by the nearest training sentence, however far that is.
        "align.candidates": "windows",
        "align.top": 1,
        "align.threshold": 10.0,
        "align.every": 10,
        "model.n_prototypes": 200,
        "train.learning_rate": 1e-4,
    }

    def setup(self) -> None:
        if self.n_classes != 2 or self.several_labels:
            raise ProtoLensError("ProtoryNet takes two classes, and one label for each text.")
        super().setup()
        self.lower = nn.RNN(nn.OptimizedLSTMCell(UNITS))
        self.upper = nn.RNN(nn.OptimizedLSTMCell(UNITS))
        self.verdict = nn.Dense(1, use_bias=False)

    def share(self, curve: jax.Array, counts: jax.Array) -> jax.Array:
        is_nearest = jax.nn.one_hot(curve.argmax(axis=2), curve.shape[2])
        trajectory = is_nearest * jnp.exp(-distance(curve) / SPREAD)
        states: Any = self.lower(trajectory)
        states = self.upper(states)
        logit_so_far = self.verdict(states)
        return is_nearest * jnp.diff(logit_so_far, axis=1, prepend=0.0)

    @nn.nowrap
    def loss_terms(self, inputs: LossInputs, weights: LossConfig) -> dict[str, Term]:
        right_probability = jnp.exp(-inputs.label_losses)
        curve = inputs.output.curve
        is_sentence = jnp.arange(curve.shape[1]) < inputs.counts[:, None]
        to_nearest = distance(curve.max(axis=2))
        prototypes = unit(inputs.params["prototypes"])
        highest_cosine = (prototypes @ prototypes.T - 2.0 * jnp.eye(len(prototypes))).max()
        return {
            "squared_error": Term(1.0, jnp.square(1.0 - right_probability)),
            "diversity": Term(DIVERSITY, nn.sigmoid(LEAST_DISTANCE - distance(highest_cosine))),
            "prototypicality": Term(PROTOTYPICALITY, (to_nearest * is_sentence).sum() / is_sentence.sum().clip(1)),
        }

    @nn.nowrap
    def constrain_head(self, head: dict[str, Any], before: dict[str, Any], signs: jax.Array | None) -> dict[str, Any]:
        """The head only adds the shares up, so that the two classes' logits differ by the LSTM's and a bias."""
        return head | {"kernel": jnp.broadcast_to(jnp.array([-0.5, 0.5]), head["kernel"].shape)}


def get_extensions() -> dict[str, Any]:
    return {"network": ProtoryNet}
