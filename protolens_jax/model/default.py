"""The default network: `embed`, `compare`, `match`, and a linear head on the sum of the shares.

It departs from the paper's in four ways:

    Eq 1      A span is not embedded again. Each window is compared alone, in the space of `space.py`.
    Eq 3-8    The mixture's components stand on the matches, and break the stick together. See `nearest.py`.
    RMSNorm   There is none, so a prototype that matches nothing scores zero.
    Eq 14     A prototype is its phrase's own vector, with one positive weight for its own class.
"""

import math
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.config.settings import LossConfig
from protolens_jax.model.base import BaseNetwork, Embedded, LossInputs, Output, Term
from protolens_jax.model.nearest import Matched, NearestMixture, best_match, score_constants
from protolens_jax.model.paper import diversity_loss, sampled_gmm_loss
from protolens_jax.model.similarity import closest_cosines, unit
from protolens_jax.model.space import (
    ClassMlp,
    guide_log_leaning,
    join_subject_and_leaning,
    reader_verdicts,
    subject_width,
)
from protolens_jax.runtime.tensors import Params

MIN_WEIGHT = 0.1
"""The least weight of a prototype. One at zero would take windows from the others and count for nothing."""


def usual_weight(n_classes: int, *, several_labels: bool = False) -> float:
    """Give the weight that each prototype starts with. It takes more evidence to single out one class among many."""
    return 1.0 if several_labels else math.log2(max(n_classes, 2)) ** 0.25


class Network(BaseNetwork):
    """The default network. `BaseNetwork` describes the arguments.

    A subclass may change `embed`, `compare` or `match`, and add parameters in `setup`. Its explanations stay exact.
    """

    ignored_settings: ClassVar[tuple[str, ...]] = ("model.cutoff", "loss.pull", "loss.diversity")

    @property
    def width(self) -> int:
        """The length of a vector in the prototypes' space. It is `dim`, unless the classes need more room."""
        if not self.config.adapter:
            return self.dim
        return max(self.dim, 2 * subject_width(self.dim, self.n_classes) + self.n_classes)

    def setup_space(self) -> None:
        self.whitening = self.param("whitening", lambda _: jnp.eye(self.dim, subject_width(self.dim, self.n_classes)))
        self.leaning = ClassMlp(self.n_classes)

    def setup_score(self) -> None:
        config = self.config
        if config.score != "nearest":
            raise ValueError(f"The score {config.score} needs a PaperNetwork.")
        classes_in_turn = jax.nn.one_hot(jnp.arange(config.n_prototypes) % self.n_classes, self.n_classes)
        weight = usual_weight(self.n_classes, several_labels=self.several_labels)
        self.constants = self.param("constants", lambda _: score_constants())
        self.owners = self.param("owners", lambda _: classes_in_turn)
        self.mixture: nn.Module = NearestMixture(
            config.components, config.match_threshold, config.ramp, config.max_width, self.rating
        )
        self.head = nn.Dense(self.n_classes, kernel_init=lambda *_: classes_in_turn * weight)

    def __call__(self, inputs: Any, counts: Int[Array, " B"], *, training: bool = False) -> Output:
        windows = inputs.vectors if isinstance(inputs, Embedded) else self.embed(inputs, training=training)
        curve = self.compare(windows)
        shares, mixture = self.match(curve, counts, training=training)
        self.sow("inner", "shares", shares)
        scores = shares.sum(axis=1)
        logits = self.head(scores - self.mean_score)
        return Output(logits, scores, closest_cosines(curve, counts), curve, mixture)

    def place(self, embeddings: Float[Array, "B N D"], *, training: bool) -> Float[Array, "B N D"]:
        centred = unit(embeddings - self.centre)
        subject = unit(centred @ self.whitening)
        log_leaning = self.leaning(centred)
        if self.has_variable("params", "reader"):
            reader: Params = self.get_variable("params", "reader")
            log_leaning = guide_log_leaning(log_leaning, reader_verdicts(embeddings, reader), reader)
        return join_subject_and_leaning(subject, log_leaning, self.constants["class_share"], self.width)

    def match(self, curve: Float[Array, "B T K"], counts: Int[Array, " B"], *, training: bool = False) -> Matched:
        """Give each window's share in each prototype's score. It is zero on padding."""
        owners = jax.lax.stop_gradient(self.owners)
        if self.several_labels:
            gain = self.constants["best_match_gain"]
            return best_match(curve, counts, owners, gain, threshold=self.config.match_threshold, soft=training)
        matched: Matched = self.mixture(curve, counts, owners, self.constants, training=training)
        return matched

    @nn.nowrap
    def tie_prototypes(self, params: Params, phrases: Float[Array, "K D"]) -> Params:
        """Make each prototype its phrase's own vector."""
        return params | {"prototypes": phrases}

    @nn.nowrap
    def loss_terms(self, inputs: LossInputs, weights: LossConfig) -> dict[str, Term]:
        """Eq 15. Phrases were chosen to differ, and Eq 14 could only make them lean less, so they are spared it."""
        diversity = diversity_loss(inputs.params["prototypes"]) if inputs.phrases is None else jnp.zeros(())
        return {
            "cross_entropy": Term(1.0, inputs.label_losses),
            "gmm": Term(weights.gmm, sampled_gmm_loss(inputs, weights)),
            "diversity": Term(weights.diversity, diversity),
        }

    @nn.nowrap
    def constrain_head(self, head: Params, before: Params, signs: Float[Array, "K C"] | None) -> Params:
        """Keep one positive weight for each prototype.

        Among rival classes the bias stays their prior, so that an absence is never evidence.
        """
        kernel = before["owners"] * jnp.maximum(head["kernel"], MIN_WEIGHT)
        bias = head["bias"] if self.several_labels else before["head"]["bias"]
        return {"kernel": kernel, "bias": bias}
