"""The forward pass: windows, similarity curves, mixtures, spans, scores, logits."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
from jaxtyping import Array, Float, Int

from protolens_jax.config import ModelConfig
from protolens_jax.model.adapter import Adapter, WithOdds, add_odds
from protolens_jax.model.mixture import Mixture, MixtureNetwork
from protolens_jax.model.similarity import match_score, rms_norm, unit
from protolens_jax.model.spans import matching_only, span_embedding, window_weights

Params = dict[str, Any]
CONSTANTS = ("centre", "mean_score")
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
        return self.config.score == "matches" and self.config.means == "peaks"

    def setup(self) -> None:
        config = self.config
        if config.n_prototypes < 2:
            raise ValueError(f"A Network needs n_prototypes of 2 or more, not {config.n_prototypes}.")
        if config.adapter:
            self.centre = self.param("centre", nn.initializers.zeros, (self.dim,))
            self.adapter = Adapter(config.dropout)
        self.prototypes = self.param(
            "prototypes", nn.initializers.normal(self.dim**-0.5), (config.n_prototypes, self.dim)
        )
        floor = config.match_threshold if config.score == "matches" else -1.0
        self.mixture = MixtureNetwork(config.components, config.means == "peaks", config.max_width, floor)
        self.mean_score = self.param("mean_score", nn.initializers.zeros, (config.n_prototypes,))
        self.head = nn.Dense(self.n_classes)

    def embed(self, inputs: Any, *, training: bool = False) -> Float[Array, "B T D"]:
        """Unit vectors in the prototypes' space, each from its own window alone."""
        inputs, odds = inputs if isinstance(inputs, WithOdds) else (inputs, None)
        x = inputs.astype("float32") if self.encoder is None else self.encoder(inputs, training=training)
        return self._adapted(x, training, odds)

    def _adapted(self, x: Float[Array, "B N D"], training: bool, odds: Array | None = None) -> Float[Array, "B N D"]:
        x = unit(unit(x) - self.centre) if self.config.adapter else unit(x)
        if odds is not None:
            x = add_odds(x, odds)
        if self.config.adapter:
            return unit(self.adapter(x, training=training))
        return x if odds is None else unit(x)

    def __call__(self, inputs: Any, counts: Int[Array, " B"], *, training: bool = False) -> Output:
        windows, prototypes = self.embed(inputs, training=training), unit(self.prototypes)
        curve = windows @ prototypes.T
        mixture = self.mixture(curve, counts)
        ramp, cutoff = self.config.ramp, self.config.full_cutoff
        weights = window_weights(mixture, counts, curve.shape[1], ramp=ramp, cutoff=cutoff)
        if self.trims:
            weights = matching_only(weights, curve, mixture, threshold=self.config.match_threshold)
        if self.config.span_embedding == "literal" and self.encoder is not None:  # Eq 1, as printed
            spans = self._adapted(self.encoder(inputs, weights=weights), training) * (counts > 0)[:, None, None]
        else:
            spans = unit(span_embedding(weights, windows))
        similarity = (spans * prototypes).sum(axis=-1)
        if self.config.score == "rms":
            scores = rms_norm(similarity)
        else:
            scores = match_score(curve, weights, threshold=self.config.match_threshold)
        return Output(self.head(scores - self.mean_score), scores, similarity, curve, mixture)


def init(network: Network, key: Array, inputs: Any, counts: Int[Array, " B"]) -> Params:
    """Random parameters for `network`, shaped by an example batch."""
    return dict(network.init(key, inputs, counts)["params"])


def apply(
    network: Network, params: Params, inputs: Any, counts: Int[Array, " B"], *, key: Array | None = None
) -> Output:
    """The forward pass on texts of `counts` windows each. A `key` turns dropout on."""
    rngs = None if key is None else {"dropout": key}
    # Accelerators otherwise round float32 products to fewer bits, and the sum would not be exact.
    with jax.default_matmul_precision("float32"):
        output: Any = network.apply({"params": params}, inputs, counts, training=key is not None, rngs=rngs)
    return output


def embed(network: Network, params: Params, inputs: Any) -> Float[Array, "B T D"]:
    """The window embeddings that `apply` compares with the prototypes."""
    with jax.default_matmul_precision("float32"):
        windows: Any = network.apply({"params": params}, inputs, method=Network.embed)
    return windows
