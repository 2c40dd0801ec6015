"""The forward pass: windows, similarity curves, mixtures, spans, scores, logits."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.config import ModelConfig
from protolens_jax.model.adapter import Adapter, add_odds, with_noise
from protolens_jax.model.best_match import best_match
from protolens_jax.model.inputs import Embedded, WithContext, WithOdds
from protolens_jax.model.mixture import Mixture
from protolens_jax.model.nearest import Matched, NearestMixture, usual_weight
from protolens_jax.model.released import scores as released
from protolens_jax.model.released.peaks import MixtureNetwork
from protolens_jax.model.released.spans import span_embedding
from protolens_jax.model.similarity import closest_cosines, unit

Params = dict[str, Any]
CONSTANTS = ("centre", "mean_score", "owners")
"""Parameters that are measured on the training data and never trained."""


Similarity = Callable[[Float[Array, "B T D"], Float[Array, "K D"]], Float[Array, "B T K"]]
"""Compares unit windows with unit prototypes. Like a cosine, it runs up to one and is highest for equal vectors."""


class Output(NamedTuple):
    """The result of a forward pass.

    Attributes:
        logits: The linear head's answer.
        scores: What the head weighs: how strongly each prototype is present in each text.
        similarity: Each prototype's cosine with its closest window or, where prototypes do not compete, its span.
        curve: The similarity of every window with every prototype.
        mixture: Where in the text each prototype's matches lie.
    """

    logits: Float[Array, "B C"]
    scores: Float[Array, "B K"]
    similarity: Float[Array, "B K"]
    curve: Float[Array, "B T K"]
    mixture: Mixture


class Network(nn.Module):
    """ProtoLens on a padded batch: `embed`, `compare`, `match`, and a linear head on the sum of the shares.

    A subclass may change any of those three steps, and add parameters in `setup`. Its explanations stay exact.

    Attributes:
        config: The model's settings, with `n_prototypes` given.
        n_classes: C.
        dim: D, the length of an embedding.
        encoder: Maps inputs to window embeddings, [B, T, D], and takes a keyword `training`. Without one, the inputs
            are those embeddings. For the literal Eq 1, it also maps inputs and a keyword `weights`, [B, T, K], to
            span embeddings, [B, K, D].
        similarity_fn: Takes the place of the cosine: `(windows [B, T, D], prototypes [K, D]) -> [B, T, K]`.
        several_labels: Whether each class is a label of its own, scored by its best match.
    """

    config: ModelConfig
    n_classes: int
    dim: int
    encoder: nn.Module | None = None
    similarity_fn: Similarity | None = dataclasses.field(default=None, kw_only=True)
    several_labels: bool = dataclasses.field(default=False, kw_only=True)

    @property
    def trims(self) -> bool:
        """Whether a span sheds the windows beside its peak that add nothing, where prototypes do not compete."""
        return released.trims(self.config)

    def setup(self) -> None:
        config, k = self.config, self.config.n_prototypes
        if k < 2:
            raise ValueError(f"A Network needs n_prototypes of 2 or more, not {k}.")
        if self.similarity_fn is not None and config.score == "rms":
            raise ValueError("model.score=rms scores a span's cosine, so it cannot take another similarity.")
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
            self.head = nn.Dense(
                self.n_classes,
                kernel_init=lambda *_: in_turn * usual_weight(self.n_classes, several_labels=self.several_labels),
            )
        else:
            floor = -1.0 if config.score == "rms" else config.match_threshold
            self.mixture = MixtureNetwork(config.components, config.means == "peaks", config.max_width, floor)
            self.head = nn.Dense(self.n_classes)

    def embed(self, inputs: Any, *, training: bool = False) -> Float[Array, "B T D"]:
        """Unit vectors in the prototypes' space, each from its own window alone."""
        inputs = inputs.inputs if isinstance(inputs, WithContext) else inputs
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

    def compare(self, windows: Float[Array, "B T D"]) -> Float[Array, "B T K"]:
        """The similarity of every window with every prototype."""
        prototypes = unit(self.prototypes)
        return windows @ prototypes.T if self.similarity_fn is None else self.similarity_fn(windows, prototypes)

    def match(self, curve: Float[Array, "B T K"], counts: Int[Array, " B"], *, training: bool = False) -> Matched:
        """Each window's share in each prototype's score, where prototypes compete. It is zero on padding."""
        owners = jax.lax.stop_gradient(self.owners)
        if self.several_labels:
            return best_match(curve, counts, owners, threshold=self.config.match_threshold, soft=training)
        matched: Matched = self.mixture(curve, counts, owners, training=training)
        return matched

    def __call__(self, inputs: Any, counts: Int[Array, " B"], *, training: bool = False) -> Output:
        windows = inputs.vectors if isinstance(inputs, Embedded) else self.embed(inputs, training=training)
        curve = self.compare(windows)
        if self.config.competes:
            shares, mixture = self.match(curve, counts, training=training)
            scores, similarity = shares.sum(axis=1), closest_cosines(curve, counts)
        else:
            mixture = self.mixture(curve, counts)
            span_cosines = functools.partial(self._span_cosines, inputs, windows, counts, training)
            scores, similarity, shares = released.span_scores(self.config, curve, mixture, counts, span_cosines)
        self.sow("inner", "shares", shares)
        return Output(self.head(scores - self.mean_score), scores, similarity, curve, mixture)

    def _span_cosines(self, inputs: Any, windows: Array, counts: Array, training: bool, weights: Array) -> Array:
        """Eq 1: each prototype's cosine with the span that `weights`, [B, T, K], mark out."""
        if self.config.span_embedding == "literal" and self.encoder is not None:
            spans = self._adapted(self.encoder(inputs, weights=weights), training) * (counts > 0)[:, None, None]
        elif isinstance(inputs, WithContext):
            spans = span_embedding(weights, inputs.context.astype("float32"))
            spans = self._adapted(spans, training) * (counts > 0)[:, None, None]
        else:
            spans = unit(span_embedding(weights, windows))
        return (spans * unit(self.prototypes)).sum(axis=-1)


def init(network: Network, key: Array, inputs: Any, counts: Int[Array, " B"]) -> Params:
    """Random parameters for `network`.

    Args:
        network: The model's shape.
        key: A JAX random key.
        inputs: An example batch: window embeddings, [B, T, D], or the inputs of `network.encoder`.
        counts: The windows in each text, [B].

    Returns:
        A dict of arrays, with `prototypes` [K, D] and `head` among them.
    """
    return dict(network.init(key, inputs, counts)["params"])


def fitting(network: Network, params: Params) -> Network:
    """`network`, with the score `matches` if `params` are from a release in which that was the default."""
    if "owners" in params or not network.config.competes:
        return network
    return network.clone(config=dataclasses.replace(network.config, score="matches"))


def apply_with_inner(
    network: Network, params: Params, inputs: Any, counts: Int[Array, " B"], *, key: Array | None = None
) -> tuple[Output, dict[str, Array]]:
    """`apply`, and what it found for each window.

    `shares`, [B, T, K], add up over the windows to the scores. Where prototypes compete behind an adapter,
    `drift`, [B, T], is the cosine distance by which it moved each window.
    """
    network = fitting(network, params)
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
    """The forward pass.

    Args:
        network: The model's shape. It is static under `jit`.
        params: From `init`, or a fitted model's `params_`.
        inputs: Window embeddings, [B, T, D], or the inputs of `network.encoder`.
        counts: The windows in each text, [B]. The rest of a row is padding, and changes nothing.
        key: Turns on dropout, noise and the soft choice of the nearest prototype, as in training.

    Returns:
        The logits, [B, C], and the steps that led to them.
    """
    return apply_with_inner(network, params, inputs, counts, key=key)[0]


def embed(network: Network, params: Params, inputs: Any) -> Float[Array, "B T D"]:
    """The windows as `apply` compares them with the prototypes.

    Args:
        network: The model's shape.
        params: Its parameters.
        inputs: As for `apply`.

    Returns:
        Unit vectors, [B, T, D]. Those at padded places mean nothing.
    """
    if isinstance(inputs, Embedded):
        return inputs.vectors
    with jax.default_matmul_precision("float32"):
        windows: Any = fitting(network, params).apply({"params": params}, inputs, method="embed")
    return windows
