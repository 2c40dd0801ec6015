"""What the networks share: their inputs and outputs, and the steps up to the similarity curve."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
from jaxtyping import Array, Float, Int

from protolens_jax.config.settings import LossConfig, ModelConfig
from protolens_jax.model.similarity import unit
from protolens_jax.runtime.tensors import Params

Similarity = Callable[[Float[Array, "B T D"], Float[Array, "K D"]], Float[Array, "B T K"]]
"""Compares unit windows with unit prototypes. Like a cosine, it runs up to one and is highest for equal vectors."""


class Embedded(NamedTuple):
    """Windows that are unit vectors in the prototypes' space already."""

    vectors: Float[Array, "B T D"]


class Mixture(NamedTuple):
    """M Gaussians for each text and prototype. Means and widths are in windows, and weights add up to at most one."""

    weights: Float[Array, "B M K"]
    means: Float[Array, "B M K"]
    widths: Float[Array, "B M K"]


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


CONSTANTS = ("centre", "whitening", "mean_score", "owners", "constants", "reader")
"""Parameters that are never trained."""


class Term(NamedTuple):
    """A term of the loss. Its `value` is one number, or one for each text."""

    weight: float
    value: Float[Array, "*B"]


class LossInputs(NamedTuple):
    """What the loss of one batch is made from.

    Attributes:
        label_losses: The cross-entropy of each text, or its like for other kinds of label.
        output: The forward pass.
        counts: The windows in each text.
        params: The parameters that the pass used.
        phrases: The vector of each prototype's own phrase, or None if the prototypes are free.
        key: The pass's random key, in training.
    """

    label_losses: Float[Array, " B"]
    output: Output
    counts: Int[Array, " B"]
    params: Params
    phrases: Float[Array, "K D"] | None
    key: Array | None


class BaseNetwork(nn.Module):
    """ProtoLens on a padded batch. `Network` and `PaperNetwork` each say how a similarity curve becomes scores.

    Attributes:
        config: The model's settings, with `n_prototypes` given.
        n_classes: C.
        dim: D, the length of an embedding.
        encoder: Maps inputs to window embeddings, [B, T, D], and takes a keyword `training`. Without one, the inputs
            are those embeddings.
        similarity_fn: Takes the place of the cosine: `(windows [B, T, D], prototypes [K, D]) -> [B, T, K]`.
        several_labels: Whether each class is a label of its own.
        rating: Whether the two classes are the sides of a scale.
        defaults: Settings that suit a subclass, by dotted name. They lie over the recipe's, and under the user's.
        ignored_settings: Those that it does not read. A user who sets one is refused.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}
    ignored_settings: ClassVar[tuple[str, ...]] = ()

    config: ModelConfig
    n_classes: int
    dim: int
    encoder: nn.Module | None = None
    similarity_fn: Similarity | None = dataclasses.field(default=None, kw_only=True)
    several_labels: bool = dataclasses.field(default=False, kw_only=True)
    rating: bool = dataclasses.field(default=False, kw_only=True)

    @property
    def width(self) -> int:
        """The length of a vector in the prototypes' space."""
        return self.dim

    def setup(self) -> None:
        n_prototypes = self.config.n_prototypes
        if n_prototypes < 2:
            raise ValueError(f"A Network needs n_prototypes of 2 or more, not {n_prototypes}.")
        if self.config.adapter:
            self.centre = self.param("centre", nn.initializers.zeros, (self.dim,))
            self.setup_space()
        self.prototypes = self.param("prototypes", nn.initializers.normal(self.dim**-0.5), (n_prototypes, self.width))
        self.mean_score = self.param("mean_score", nn.initializers.zeros, (n_prototypes,))
        self.setup_score()

    def embed(self, inputs: Any, *, training: bool = False) -> Float[Array, "B T D"]:
        """Give unit vectors in the prototypes' space, each from its own window alone."""
        embeddings = inputs.astype("float32") if self.encoder is None else self.encoder(inputs, training=training)
        embeddings = unit(embeddings)
        return self.place(embeddings, training=training) if self.config.adapter else embeddings

    def compare(self, windows: Float[Array, "B T D"]) -> Float[Array, "B T K"]:
        """Give the similarity of every window with every prototype."""
        prototypes = unit(self.prototypes)
        if self.similarity_fn is not None:
            return self.similarity_fn(windows, prototypes)
        return windows @ prototypes.T

    def setup_space(self) -> None:
        """Declare the parameters of `place`."""
        raise NotImplementedError

    def place(self, embeddings: Float[Array, "B N D"], *, training: bool) -> Float[Array, "B N D"]:
        """Map an encoder's unit vectors to the prototypes' space. It is not called with `model.adapter=false`."""
        raise NotImplementedError

    def setup_score(self) -> None:
        """Declare the parameters that lead from the curve to the logits. The last layer is called `head`."""
        raise NotImplementedError

    def __call__(self, inputs: Any, counts: Int[Array, " B"], *, training: bool = False) -> Output:
        """Run the forward pass, and sow each window's `shares` of the scores into the collection `inner`."""
        raise NotImplementedError

    def tie_prototypes(self, params: Params, phrases: Float[Array, "K D"]) -> Params:
        """Give the parameters to use when the prototypes' own `phrases` have these vectors."""
        raise NotImplementedError

    def loss_terms(self, inputs: LossInputs, weights: LossConfig) -> dict[str, Term]:
        """Give the terms whose weighted sum is the loss."""
        raise NotImplementedError

    def constrain_head(self, head: Params, before: Params, signs: Float[Array, "K C"] | None) -> Params:
        """Bring a `head` that has just been updated back within its bounds. `before` are all the earlier parameters."""
        raise NotImplementedError
