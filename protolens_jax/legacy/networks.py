"""The networks of earlier formats, in JAX."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.model.adapter import Adapter
from protolens_jax.model.base import Mixture
from protolens_jax.model.default import Network
from protolens_jax.model.paper import MixtureNetwork, PaperNetwork, live_extents, span_extents
from protolens_jax.model.similarity import unit
from protolens_jax.model.space import ClassMlp


def matching_only(
    weights: Float[Array, "B T K"], curve: Float[Array, "B T K"], mixture: Mixture, *, threshold: float
) -> Float[Array, "B T K"]:
    """`weights` without the windows that do not match. The highest peak stays, so a span is never empty."""
    highest = jnp.arange(curve.shape[1])[:, None] == mixture.means[:, :1]
    return jnp.where((curve > threshold) | highest, weights, 0.0)


def trim_edge(
    edge: Int[Array, "B M K"], curve: Float[Array, "B T K"], mixture: Mixture, *, threshold: float
) -> Int[Array, "B M K"]:
    """An edge from `span_extents`, one window nearer its peak if `matching_only` leaves that window out."""
    unmatched = jnp.take_along_axis(curve, edge, axis=1, mode="clip") <= threshold
    return edge + unmatched * jnp.sign(mixture.means.astype(edge.dtype) - edge)


class MatchesNetwork(PaperNetwork):
    """The `matches` score: the paper's mixture, with a score that counts the windows that match."""

    def setup_score(self) -> None:
        config = self.config
        self.mixture = MixtureNetwork(
            config.components, config.means == "peaks", config.max_width, config.match_threshold
        )
        self.head = nn.Dense(self.n_classes)

    def span_rule(self, curve: Array, mixture: Mixture, counts: Array) -> Array:
        weights = super().span_rule(curve, mixture, counts)
        if self.config.means != "peaks":
            return weights
        return matching_only(weights, curve, mixture, threshold=self.config.match_threshold)

    def compare_spans(self, spans: Array) -> Array:
        return (spans * unit(self.prototypes)).sum(axis=-1)

    def score(self, similarity: Array, curve: Array, weights: Array) -> tuple[Array, Array]:
        parts = weights * jax.nn.relu(curve - self.config.match_threshold)
        return 2.0 * jnp.log1p(parts.sum(axis=1)), parts

    def extents(self, curve: Array, mixture: Mixture, counts: Array) -> Array:
        config = self.config
        edges = list(span_extents(mixture, counts, ramp=config.ramp))
        if config.means == "peaks":
            edges = [trim_edge(edge, curve, mixture, threshold=config.match_threshold) for edge in edges]
        return live_extents(edges, mixture, cutoff=config.cutoff)


class ResidualNetwork(Network):
    """The default network of format 3, with a residual adapter."""

    @property
    def width(self) -> int:
        return self.dim

    def setup_space(self) -> None:
        self.adapter = Adapter(self.config.dropout)

    def place(self, x: Array, *, training: bool) -> Array:
        return unit(self.adapter(unit(x - self.centre), training=False))


class AdditiveNetwork(Network):
    """The default network of format 4, in which a neutral window keeps its subject beside the classes'."""

    @property
    def _subject_width(self) -> int:
        return min(128, max(self.dim - self.n_classes, self.dim // 2, 1))

    @property
    def width(self) -> int:
        return max(self.dim, self._subject_width + self.n_classes) if self.config.adapter else self.dim

    def setup_space(self) -> None:
        self.whitening = self.param("whitening", lambda _: jnp.eye(self.dim, self._subject_width))
        self.leaning = ClassMlp(self.n_classes)

    def place(self, x: Array, *, training: bool) -> Array:
        x = unit(x - self.centre)
        share = self.constants["class_share"]
        leaning = jnp.exp(self.leaning(x))
        subject = jnp.sqrt(1.0 - share + share * leaning[..., -1:]) * unit(x @ self.whitening)
        room = jnp.zeros((*x.shape[:-1], self.width - self._subject_width - self.n_classes))
        return jnp.concatenate([subject, jnp.sqrt(share * leaning[..., :-1]), room], axis=-1)
