"""The forward pass: windows, similarity curves, mixtures, spans, scores, logits."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.config import ModelConfig
from protolens_jax.model.adapter import Adapter, WithOdds, add_odds, with_noise
from protolens_jax.model.mixture import Mixture, MixtureNetwork
from protolens_jax.model.nearest import NearestMixture, usual_weight
from protolens_jax.model.similarity import closest_cosines, match_score, rms_norm, unit
from protolens_jax.model.spans import matching_only, span_embedding, window_weights

Params = dict[str, Any]
CONSTANTS = ("centre", "mean_score", "owners")
"""Parameters that are measured on the training data and never trained."""


class Output(NamedTuple):
    logits: Float[Array, "B C"]
    scores: Float[Array, "B K"]
    similarity: Float[Array, "B K"]
    curve: Float[Array, "B T K"]
    mixture: Mixture


class Network(nn.Module):
    """ProtoLens on a padded batch.

    `encoder` maps inputs to window embeddings, [B, T, dim], and takes a keyword `training`.
    Without one, the inputs are those embeddings. For the literal Eq 1, it also maps inputs and a keyword
    `weights`, [B, T, K], to span embeddings, [B, K, dim]. Inputs may come wrapped in `WithOdds`.
    """

    config: ModelConfig
    n_classes: int
    dim: int
    encoder: nn.Module | None = None

    @property
    def trims(self) -> bool:
        """Whether a span sheds the windows beside its peak that add nothing to the score."""
        return self.config.score != "rms" and self.config.means == "peaks"

    def setup(self) -> None:
        config, k = self.config, self.config.n_prototypes
        if k < 2:
            raise ValueError(f"A Network needs n_prototypes of 2 or more, not {k}.")
        if config.adapter:
            self.centre = self.param("centre", nn.initializers.zeros, (self.dim,))
            self.adapter = Adapter(config.dropout)
        self.prototypes = self.param("prototypes", nn.initializers.normal(self.dim**-0.5), (k, self.dim))
        self.mean_score = self.param("mean_score", nn.initializers.zeros, (k,))
        self.mixture: nn.Module
        if config.competes:
            in_turn = jax.nn.one_hot(jnp.arange(k) % self.n_classes, self.n_classes)
            self.owners = self.param("owners", lambda _: in_turn)
            self.mixture = NearestMixture(config.components, config.match_threshold, config.ramp, config.max_width)
            self.head = nn.Dense(self.n_classes, kernel_init=lambda *_: in_turn * usual_weight(self.n_classes))
        else:
            floor = -1.0 if config.score == "rms" else config.match_threshold
            self.mixture = MixtureNetwork(config.components, config.means == "peaks", config.max_width, floor)
            self.head = nn.Dense(self.n_classes)

    def embed(self, inputs: Any, *, training: bool = False) -> Float[Array, "B T D"]:
        """Unit vectors in the prototypes' space, each from its own window alone."""
        inputs, odds = inputs if isinstance(inputs, WithOdds) else (inputs, None)
        x = inputs.astype("float32") if self.encoder is None else self.encoder(inputs, training=training)
        return self._adapted(x, training, odds)

    def _adapted(self, x: Float[Array, "B N D"], training: bool, odds: Array | None = None) -> Float[Array, "B N D"]:
        config = self.config
        x = unit(unit(x) - self.centre) if config.adapter else unit(x)
        if training and config.competes and config.adapter and config.dropout:
            x = with_noise(x, self.make_rng("dropout"), dropout=config.dropout)
        if odds is not None:
            x = add_odds(x, odds)
        if not config.adapter:
            return x if odds is None else unit(x)
        adapted = unit(self.adapter(x, training=training))
        if config.competes:
            self.sow("inner", "drift", 1.0 - (adapted * unit(x)).sum(axis=-1))
        return adapted

    def __call__(self, inputs: Any, counts: Int[Array, " B"], *, training: bool = False) -> Output:
        windows = self.embed(inputs, training=training)
        curve = windows @ unit(self.prototypes).T
        if self.config.competes:
            shares, mixture = self.mixture(curve, counts, jax.lax.stop_gradient(self.owners), training=training)
            scores, similarity = shares.sum(axis=1), closest_cosines(curve, counts)
        else:
            mixture = self.mixture(curve, counts)
            scores, similarity, shares = self._span_scores(inputs, windows, curve, mixture, counts, training)
        self.sow("inner", "shares", shares)
        return Output(self.head(scores - self.mean_score), scores, similarity, curve, mixture)

    def _span_scores(
        self, inputs: Any, windows: Array, curve: Array, mixture: Mixture, counts: Array, training: bool
    ) -> tuple[Float[Array, "B K"], Float[Array, "B K"], Float[Array, "B T K"]]:
        """Scores, cosines and shares where each prototype scores a span of its own, whatever the others match."""
        config = self.config
        weights = window_weights(mixture, counts, curve.shape[1], ramp=config.ramp, cutoff=config.full_cutoff)
        if self.trims:
            weights = matching_only(weights, curve, mixture, threshold=config.match_threshold)
        if config.span_embedding == "literal" and self.encoder is not None:  # Eq 1, as printed
            spans = self._adapted(self.encoder(inputs, weights=weights), training) * (counts > 0)[:, None, None]
        else:
            spans = unit(span_embedding(weights, windows))
        similarity = (spans * unit(self.prototypes)).sum(axis=-1)
        if config.score == "rms":
            scores, parts = rms_norm(similarity), weights * (jnp.abs(curve) + 1e-6)
        else:
            scores = match_score(curve, weights, threshold=config.match_threshold)
            parts = weights * jax.nn.relu(curve - config.match_threshold)
        return scores, similarity, scores[:, None] * parts / jnp.maximum(parts.sum(axis=1, keepdims=True), 1e-30)


def init(network: Network, key: Array, inputs: Any, counts: Int[Array, " B"]) -> Params:
    """Random parameters for `network`, shaped by an example batch."""
    return dict(network.init(key, inputs, counts)["params"])


def apply_with_inner(
    network: Network, params: Params, inputs: Any, counts: Int[Array, " B"], *, key: Array | None = None
) -> tuple[Output, dict[str, Array]]:
    """`apply`, and what it found for each window.

    `shares`, [B, T, K], add up over the windows to the scores. Where prototypes compete behind an adapter,
    `drift`, [B, T], is the cosine distance by which it moved each window.
    """
    rngs = None if key is None else {"dropout": key}
    # Accelerators otherwise round float32 products to fewer bits, and the sum would not be exact.
    with jax.default_matmul_precision("float32"):
        output, sown = network.apply(
            {"params": params}, inputs, counts, training=key is not None, rngs=rngs, mutable="inner"
        )
    return output, {name: values[0] for name, values in sown.get("inner", {}).items()}


def apply(
    network: Network, params: Params, inputs: Any, counts: Int[Array, " B"], *, key: Array | None = None
) -> Output:
    """The forward pass on texts of `counts` windows each. A `key` turns on dropout, noise and soft competition."""
    return apply_with_inner(network, params, inputs, counts, key=key)[0]


def embed(network: Network, params: Params, inputs: Any) -> Float[Array, "B T D"]:
    """The window embeddings that `apply` compares with the prototypes."""
    with jax.default_matmul_precision("float32"):
        windows: Any = network.apply({"params": params}, inputs, method=Network.embed)
    return windows
