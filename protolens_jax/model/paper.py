"""The model as the paper gives it, from top to bottom.

For each prototype, the windows' similarities form a curve. A Dirichlet process Gaussian mixture (Eq 2-7) finds where
the curve is high, its masks (Eq 8) mark a span, and the span is embedded (Eq 1). The spans' similarities go through
RMSNorm into a linear head. Training minimises Eq 15 and aligns the prototypes with real sentences after each epoch:

    Eq 9-11  `alignment.align`           Eq 12  `losses.nll_loss`        Eq 13  `losses.gmm_loss`
    Eq 14    `losses.diversity_loss`     Eq 15  `losses.paper_loss`
"""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.model.adapter import Adapter
from protolens_jax.model.dpgmm import MixtureNetwork
from protolens_jax.model.inputs import Embedded, WithContext
from protolens_jax.model.mixture import Mixture
from protolens_jax.model.network import Network, Output
from protolens_jax.model.similarity import closest_windows, unit
from protolens_jax.model.spans import live_extents, span_embedding, span_extents, window_weights


def rms_norm(similarity: Float[Array, "*B K"]) -> Float[Array, "*B K"]:
    """s / sqrt(mean(s^2)) over the prototypes. It has no gain, which the head would only absorb."""
    return similarity * jax.lax.rsqrt(jnp.square(similarity).mean(axis=-1, keepdims=True) + 1e-6)


class PaperNetwork(Network):
    """A subclass may change `embed`, `compare` or `span_rule`. A `similarity_fn` compares both windows and spans.

    For the literal Eq 1, the `encoder` also maps inputs and a keyword `weights`, [B, T, K], to spans, [B, K, D].
    """

    tied: ClassVar[bool] = False

    def setup_space(self) -> None:
        self.adapter = Adapter(self.config.dropout)

    def setup_score(self) -> None:
        self.mixture = MixtureNetwork(self.config.components, self.config.means == "peaks", self.config.max_width)
        self.head = nn.Dense(self.n_classes)

    def __call__(self, inputs: Any, counts: Int[Array, " B"], *, training: bool = False) -> Output:
        windows = inputs.vectors if isinstance(inputs, Embedded) else self.embed(inputs, training=training)
        curve = self.compare(windows)
        mixture = self.mixture(curve, counts)  # Eq 2-7
        weights = self.span_rule(curve, mixture, counts)  # Eq 8
        similarity = self.compare_spans(self.embed_spans(inputs, windows, weights, counts, training))  # Eq 1
        scores, parts = self.score(similarity, curve, weights)
        self.sow("inner", "shares", scores[:, None] * parts / jnp.maximum(parts.sum(axis=1, keepdims=True), 1e-30))
        self.sow("inner", "extents", self.extents(curve, mixture, counts))
        return Output(self.head(scores - self.mean_score), scores, similarity, curve, mixture)

    def embed(self, inputs: Any, *, training: bool = False) -> Float[Array, "B T D"]:
        return super().embed(inputs.inputs if isinstance(inputs, WithContext) else inputs, training=training)

    def place(self, x: Float[Array, "B N D"], *, training: bool) -> Float[Array, "B N D"]:
        """The paper trains its whole encoder. `model.adapter` is the cheap stand-in for a frozen one."""
        return unit(self.adapter(unit(x - self.centre), training=training)) if self.config.adapter else x

    def span_rule(
        self, curve: Float[Array, "B T K"], mixture: Mixture, counts: Int[Array, " B"]
    ) -> Float[Array, "B T K"]:
        """Eq 8: each window's weight in each prototype's span. It is never negative, and zero on padding."""
        return window_weights(mixture, counts, curve.shape[1], ramp=self.config.ramp, cutoff=self.config.cutoff)

    def embed_spans(
        self, inputs: Any, windows: Array, weights: Array, counts: Array, training: bool
    ) -> Float[Array, "B K D"]:
        """Eq 1, in the form that `model.span_embedding` names."""
        if self.config.span_embedding == "literal" and self.encoder is not None:
            spans = self.encoder(inputs, weights=weights)
        elif isinstance(inputs, WithContext):
            spans = span_embedding(weights, inputs.context.astype("float32"))
        else:
            return unit(span_embedding(weights, windows))
        return self.place(unit(spans), training=training) * (counts > 0)[:, None, None]

    def compare_spans(self, spans: Float[Array, "B K D"]) -> Float[Array, "B K"]:
        """Each prototype's similarity with its own span, and zero if it has none."""
        if self.similarity_fn is None:
            return (spans * unit(self.prototypes)).sum(axis=-1)
        return jnp.diagonal(self.similarity_fn(spans, unit(self.prototypes)), axis1=1, axis2=2) * spans.any(axis=-1)

    def score(
        self, similarity: Float[Array, "B K"], curve: Array, weights: Array
    ) -> tuple[Array, Float[Array, "B T K"]]:
        """The scores, and the proportions in which an explanation divides each among its span's windows."""
        return rms_norm(similarity), weights * (jnp.abs(curve) + 1e-6)

    def extents(self, curve: Array, mixture: Mixture, counts: Array) -> Array:
        """For `Prediction.extents`. Under another span rule, spans are the runs of windows with a share."""
        if type(self).span_rule is not PaperNetwork.span_rule:
            return closest_windows(curve, counts)
        return live_extents(span_extents(mixture, counts, ramp=self.config.ramp), mixture, cutoff=self.config.cutoff)
