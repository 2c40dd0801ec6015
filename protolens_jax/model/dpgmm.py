"""Eq 3-7, the paper's DPGMM: an MLP reads a whole similarity curve, and gives a mixture on its peaks or anywhere."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from protolens_jax.model.mixture import Mixture, component_widths

CURVE_POINTS = 16
_HIDDEN = 32
_NOWHERE = -2.0


def resample(curve: Float[Array, "B T K"], counts: Int[Array, " B"], points: int) -> Float[Array, "B P K"]:
    """The first `counts` values of each curve at `points` evenly spaced places, so padding is never read."""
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
