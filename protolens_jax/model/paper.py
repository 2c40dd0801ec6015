"""The model as the paper gives it, from top to bottom.

For each prototype, the windows' similarities form a curve. A Dirichlet process Gaussian mixture (Eq 2-7) finds where
the curve is high, its masks (Eq 8) mark a span, and the span is embedded (Eq 1). The spans' similarities go through
RMSNorm into a linear head. Training minimises Eq 15 and aligns the prototypes with real sentences after each epoch:

    Eq 2, 5  `network.density`, `network.component_widths`    Eq 9-11   `alignment.py`
    Eq 1, 3-8  this file                                      Eq 12-15  `losses.py`
"""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from protolens_jax.model.network import (
    Embedded,
    Mixture,
    Network,
    Output,
    closest_windows,
    component_widths,
    ramp_mask,
    unit,
)

# A cheap stand-in for the paper's training of its whole encoder.

_ADAPTER_WIDTH = 256
"""The width of the adapter's hidden layer."""


class Adapter(nn.Module):
    """A cheap stand-in for training the whole encoder: x + MLP(x), for each window alone. It starts as the identity."""

    dropout: float

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], *, training: bool) -> Float[Array, "B T D"]:
        # The MLP works on coordinates near one, the size that initialisers and learning rates expect.
        scale = x.shape[-1] ** 0.5
        hidden = nn.gelu(nn.Dense(_ADAPTER_WIDTH, name="expand")(x * scale))
        hidden = nn.Dropout(self.dropout, broadcast_dims=(1,), deterministic=not training)(hidden)
        return x + nn.Dense(x.shape[-1], kernel_init=nn.initializers.zeros, name="contract")(hidden) / scale


# Eq 3-7, the paper's DPGMM: an MLP reads a whole similarity curve, and gives a mixture on its peaks or anywhere.

CURVE_POINTS = 16
"""A curve is resampled at this many points, so that the MLP's input has one size for any text."""
_HIDDEN = 32
"""The width of the MLP of Eq 3."""
_NOWHERE = -2.0
"""A value below any cosine, which marks padding."""


def resample(curve: Float[Array, "B T K"], counts: Int[Array, " B"], points: int) -> Float[Array, "B P K"]:
    """Read the first `counts` values of each curve at `points` evenly spaced places, so that padding is never read."""
    places = jnp.linspace(0.0, 1.0, points) * jnp.maximum(counts - 1, 0)[:, None]
    read = jax.vmap(lambda values, at: values[at.astype(jnp.int32)])
    below, above = read(curve, jnp.floor(places)), read(curve, jnp.ceil(places))
    return below + (above - below) * (places % 1.0)[..., None]


def highest_peaks(
    curve: Float[Array, "B T K"], counts: Int[Array, " B"], n: int
) -> tuple[Float[Array, "B M K"], Float[Array, "B M K"], Bool[Array, "B M K"]]:
    """Position and height of the `n` highest local maxima, highest first, and whether each exists.

    Peaks of exactly the same height, as from a repeated window, count once, at the first of them.
    """
    length = curve.shape[1]
    positions = jnp.arange(length, dtype=curve.dtype)[:, None]
    values = jnp.where(positions < counts[:, None, None], curve, _NOWHERE)
    around = jnp.pad(values, ((0, 0), (1, 1), (0, 0)), constant_values=_NOWHERE)
    peaks = jnp.where((values > around[:, :-2]) & (values >= around[:, 2:]), values, _NOWHERE)
    if length % 2 == 0:  # Neighbours cannot both be peaks, so the searches below need only one of each pair.
        even, odd = peaks[:, ::2], peaks[:, 1::2]
        peaks, positions = jnp.maximum(even, odd), positions[::2] + (odd > even)
    heights = [peaks.max(axis=1)]
    for _ in range(n - 1):
        heights.append(jnp.where(peaks < heights[-1][:, None], peaks, _NOWHERE).max(axis=1))
    places = [jnp.where(peaks == height[:, None], positions, length).min(axis=1) for height in heights]
    found = jnp.stack(heights, axis=1) > _NOWHERE
    return jnp.stack(places, axis=1) * found, jnp.stack(heights, axis=1) * found, found


def component_means(logits: Float[Array, "B M K"], counts: Int[Array, " B"]) -> Float[Array, "B M K"]:
    """Eq 4: sigmoid(logits) scaled to the text's positions, 0 to T - 1."""
    return jax.nn.sigmoid(logits) * jnp.maximum(counts - 1, 0)[:, None, None]


def stick_breaking(fractions: Float[Array, "B M K"]) -> Float[Array, "B M K"]:
    """Eq 7: pi_m = nu_m prod_{l<m} (1 - nu_l). The end of the stick stays unused, so the sum is below one."""
    weights, left = [], jnp.ones_like(fractions[:, 0])
    for fraction in jnp.unstack(fractions, axis=1):
        weights.append(fraction * left)
        left = left * (1.0 - fraction)
    return jnp.stack(weights, axis=1)


class MixtureNetwork(nn.Module):
    """Eq 3-7: reads each prototype's similarity curve and returns its mixture.

    If `anchored`, the means are the curve's peaks. Those below `floor` get no weight, except the highest.
    """

    components: int
    anchored: bool
    max_width: float
    floor: float = -1.0

    @nn.compact
    def __call__(self, curve: Float[Array, "B T K"], counts: Int[Array, " B"]) -> Mixture:
        # The mixture describes the curve. The curve should not change to be easier to describe.
        curve = jax.lax.stop_gradient(curve)
        features = resample(curve, counts, CURVE_POINTS)
        if self.anchored:
            means, heights, found = highest_peaks(curve, counts, self.components)
            # Gaps between peaks are small numbers that say the most about their weights.
            features = jnp.concatenate([features, heights, 10.0 * (heights[:, :1] - heights) * found], axis=1)
        hidden = features.swapaxes(1, 2)
        for name in ("hidden_1", "hidden_2"):  # Eq 3
            hidden = nn.relu(nn.Dense(_HIDDEN, name=name)(hidden))

        def read_out(name: str, start: Array | float) -> Array:
            layer = nn.Dense(self.components, kernel_init=nn.initializers.normal(0.01), name=name)
            return (layer(hidden) + start).swapaxes(1, 2)

        # The starting values give even weights and, without anchors, means spread over the text.
        order = jnp.arange(self.components)
        fractions = jax.nn.sigmoid(read_out("fractions", -jnp.log(self.components - order - 0.9)))  # Eq 6
        if self.anchored:
            fractions *= found & ((heights > self.floor) | (order == 0)[:, None])
        else:
            means = component_means(read_out("means", jax.scipy.special.logit((order + 0.5) / self.components)), counts)
            fractions *= counts[:, None, None] > 0
        widths = component_widths(read_out("widths", -1.0 if self.anchored else 1.0), max_width=self.max_width)
        return Mixture(stick_breaking(fractions), means, widths)


# Eq 8 and Eq 1: from a mixture to the windows that a prototype scores, and their embedding.


def span_mask(
    positions: Float[Array, " T"], mean: Float[Array, "B K"], width: Float[Array, "B K"], *, ramp: float
) -> Float[Array, "B T K"]:
    """Eq 8 at each of `positions`."""
    return ramp_mask(jnp.abs(mean[:, None] - positions[:, None]), width[:, None], ramp=ramp)


def over_the_heaviest(weights: Float[Array, "B N K"]) -> Float[Array, "B N K"]:
    """Divide by the largest weight. With `max`, the gradient could be 0 / 0 where the compiler rounds two ways."""
    return weights / (jnp.take_along_axis(weights, weights.argmax(axis=1, keepdims=True), axis=1) + 1e-12)


def span_strengths(weights: Float[Array, "B M K"], *, cutoff: float) -> Float[Array, "B M K"]:
    """Each component's weight relative to the heaviest, less `cutoff`.

    A slight component thus counts for exactly nothing, and an explanation can leave it out.
    """
    return jnp.maximum(over_the_heaviest(weights) - cutoff, 0.0)


def window_weights(
    mixture: Mixture, counts: Int[Array, " B"], length: int, *, ramp: float, cutoff: float
) -> Float[Array, "B T K"]:
    """The components' masks, added up by strength. Zero on padding."""
    positions = jnp.arange(length, dtype=mixture.means.dtype)
    strengths = span_strengths(mixture.weights, cutoff=cutoff)
    total = sum(
        strengths[:, m, None] * span_mask(positions, mixture.means[:, m], mixture.widths[:, m], ramp=ramp)
        for m in range(strengths.shape[1])
    )
    return jnp.where(positions[:, None] < counts[:, None, None], total, 0.0)


def span_extents(
    mixture: Mixture, counts: Int[Array, " B"], *, ramp: float
) -> tuple[Int[Array, "B M K"], Int[Array, "B M K"]]:
    """The first and last window at which each component's mask is above zero."""
    reach = mixture.widths + ramp
    first = jnp.maximum(jnp.floor(mixture.means - reach) + 1, 0)
    last = jnp.minimum(jnp.ceil(mixture.means + reach) - 1, counts[:, None, None] - 1)
    return first.astype(jnp.int32), last.astype(jnp.int32)


def live_extents(edges: Sequence[Array], mixture: Mixture, *, cutoff: float) -> Int[Array, "B M K 2"]:
    """Each component's first and last window, or -1 for one that counts for nothing."""
    return jnp.where((span_strengths(mixture.weights, cutoff=cutoff) > 0)[..., None], jnp.stack(edges, axis=-1), -1)


def span_embedding(weights: Float[Array, "B T K"], windows: Float[Array, "B T D"]) -> Float[Array, "B K D"]:
    """Eq 1, as the weighted sum of window embeddings. Only its direction is used, so this is their mean."""
    return jnp.einsum("btk,btd->bkd", weights, windows)


# The network.


class WithContext(NamedTuple):
    """Window embeddings, and for each window the sum of its tokens' states in a pass over the whole text."""

    inputs: Float[Array, "B T D"]
    context: Float[Array, "B T D"]


def rms_norm(similarity: Float[Array, "*B K"]) -> Float[Array, "*B K"]:
    """s / sqrt(mean(s^2)) over the prototypes. It has no gain, which the head would only absorb."""
    return similarity * jax.lax.rsqrt(jnp.square(similarity).mean(axis=-1, keepdims=True) + 1e-6)


class PaperNetwork(Network):
    """The paper's network. A subclass may change `embed`, `compare` or `span_rule`.

    A `similarity_fn` compares both windows and spans. For the literal Eq 1, the `encoder` also maps inputs and a
    keyword `weights`, [B, T, K], to spans, [B, K, D].
    """

    prototypes_are_phrases: ClassVar[bool] = False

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
        """Apply any adapter. The paper trains its whole encoder, and `model.adapter` stands in for that."""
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
        """Give `Prediction.extents`. Under another span rule, spans are the runs of windows with a share."""
        if type(self).span_rule is not PaperNetwork.span_rule:
            return closest_windows(curve, counts)
        return live_extents(span_extents(mixture, counts, ramp=self.config.ramp), mixture, cutoff=self.config.cutoff)
