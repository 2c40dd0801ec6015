"""The default network, and the pure functions that run any network. `paper.py` has the paper's."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.config import ModelConfig
from protolens_jax.model.best_match import best_match
from protolens_jax.model.inputs import Embedded
from protolens_jax.model.leaning import Leaning, side_by_side, subject_width
from protolens_jax.model.mixture import Mixture
from protolens_jax.model.nearest import Matched, NearestMixture, usual_weight
from protolens_jax.model.similarity import closest_cosines, unit
from protolens_jax.runtime.tensors import Params

CONSTANTS = ("centre", "whitening", "mean_score", "owners")
"""Parameters that are measured on the training data and never trained."""


Similarity = Callable[[Float[Array, "B T D"], Float[Array, "K D"]], Float[Array, "B T K"]]
"""Compares unit windows with unit prototypes. Like a cosine, it runs up to one and is highest for equal vectors."""


class Output(NamedTuple):
    """The result of a forward pass.

    Attributes:
        logits: The linear head's answer.
        scores: What the head weighs: how strongly each prototype is present in each text.
        similarity: Each prototype's cosine with its closest window or, in a `PaperNetwork`, its span.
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
            are those embeddings.
        similarity_fn: Takes the place of the cosine: `(windows [B, T, D], prototypes [K, D]) -> [B, T, K]`.
        several_labels: Whether each class is a label of its own, scored by its best match.
        rating: Whether the two classes are the sides of a scale, on which a text's matches are averaged.
    """

    config: ModelConfig
    n_classes: int
    dim: int
    encoder: nn.Module | None = None
    similarity_fn: Similarity | None = dataclasses.field(default=None, kw_only=True)
    several_labels: bool = dataclasses.field(default=False, kw_only=True)
    rating: bool = dataclasses.field(default=False, kw_only=True)

    tied: ClassVar[bool] = True
    """Whether a prototype is always its phrase's own vector. Otherwise it is trained, and only pulled towards that."""

    @property
    def width(self) -> int:
        """The length of a vector in the prototypes' space. It is `dim`, unless the classes need more room."""
        needed = subject_width(self.dim, self.n_classes) + self.n_classes
        return max(self.dim, needed) if self.tied and self.config.adapter else self.dim

    def setup(self) -> None:
        config, k = self.config, self.config.n_prototypes
        if k < 2:
            raise ValueError(f"A Network needs n_prototypes of 2 or more, not {k}.")
        if config.adapter:
            self.centre = self.param("centre", nn.initializers.zeros, (self.dim,))
            self.setup_space()
        self.prototypes = self.param("prototypes", nn.initializers.normal(self.dim**-0.5), (k, self.width))
        self.mean_score = self.param("mean_score", nn.initializers.zeros, (k,))
        self.setup_score()

    def setup_space(self) -> None:
        self.whitening = self.param("whitening", lambda _: jnp.eye(self.dim, subject_width(self.dim, self.n_classes)))
        self.leaning = Leaning(self.n_classes, self.config.dropout)

    def setup_score(self) -> None:
        config, usual = self.config, usual_weight(self.n_classes, several_labels=self.several_labels)
        if config.score != "nearest":
            raise ValueError(f"The score {config.score} needs a PaperNetwork.")
        in_turn = jax.nn.one_hot(jnp.arange(config.n_prototypes) % self.n_classes, self.n_classes)
        self.owners = self.param("owners", lambda _: in_turn)
        self.mixture: nn.Module = NearestMixture(
            config.components, config.match_threshold, config.ramp, config.max_width, self.rating
        )
        self.head = nn.Dense(self.n_classes, kernel_init=lambda *_: in_turn * usual)

    def embed(self, inputs: Any, *, training: bool = False) -> Float[Array, "B T D"]:
        """Unit vectors in the prototypes' space, each from its own window alone."""
        x = inputs.astype("float32") if self.encoder is None else self.encoder(inputs, training=training)
        return self.place(unit(x), training=training)

    def place(self, x: Float[Array, "B N D"], *, training: bool) -> Float[Array, "B N D"]:
        """From an encoder's unit vectors to the prototypes' space."""
        if not self.config.adapter:
            return x
        x = unit(x - self.centre)
        return side_by_side(unit(x @ self.whitening), self.leaning(x, training=training), self.width)

    def compare(self, windows: Float[Array, "B T D"]) -> Float[Array, "B T K"]:
        """The similarity of every window with every prototype."""
        prototypes = unit(self.prototypes)
        return windows @ prototypes.T if self.similarity_fn is None else self.similarity_fn(windows, prototypes)

    def match(self, curve: Float[Array, "B T K"], counts: Int[Array, " B"], *, training: bool = False) -> Matched:
        """Each window's share in each prototype's score. It is zero on padding."""
        owners = jax.lax.stop_gradient(self.owners)
        if self.several_labels:
            return best_match(curve, counts, owners, threshold=self.config.match_threshold, soft=training)
        matched: Matched = self.mixture(curve, counts, owners, training=training)
        return matched

    def __call__(self, inputs: Any, counts: Int[Array, " B"], *, training: bool = False) -> Output:
        windows = inputs.vectors if isinstance(inputs, Embedded) else self.embed(inputs, training=training)
        curve = self.compare(windows)
        shares, mixture = self.match(curve, counts, training=training)
        self.sow("inner", "shares", shares)
        scores = shares.sum(axis=1)
        return Output(self.head(scores - self.mean_score), scores, closest_cosines(curve, counts), curve, mixture)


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


def apply_with_inner(
    network: Network, params: Params, inputs: Any, counts: Int[Array, " B"], *, key: Array | None = None
) -> tuple[Output, dict[str, Array]]:
    """`apply`, and what it found for each window.

    `shares`, [B, T, K], add up over the windows to the scores. A `PaperNetwork` gives `extents` too.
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
        windows: Any = network.apply({"params": params}, inputs, method="embed")
    return windows


def without_encoder(network: Network, **changes: Any) -> Network:
    """The same network on embeddings, with these `changes` to its config."""
    return network.clone(encoder=None, config=dataclasses.replace(network.config, **changes))
