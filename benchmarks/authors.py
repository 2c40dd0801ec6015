"""Two ways in which the code of the paper's authors differs from `paper`, and for which there is no setting.

python train.py ... --config.loss.gmm=0 --extensions benchmarks/authors.py
"""

from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp

from protolens_jax import functional as pl
from protolens_jax.model.losses import EPSILON
from protolens_jax.model.mixture import density
from protolens_jax.model.released import scores


class WithoutRMSNorm(pl.Network):
    """A prototype's score is its span's cosine as it is."""

    def __call__(self, *args: Any, **options: Any) -> pl.Output:
        with mock.patch.object(scores, "rms_norm", lambda similarity: similarity):
            return super().__call__(*args, **options)


def towards_top_windows(params: Any, output: pl.Output, batch: pl.Batch) -> jax.Array:
    """Eq 13 with its weight, where Eq 12 observes the M most similar windows. It takes the place of `loss.gmm`."""
    weights, positions = pl.LossConfig(), jnp.arange(output.curve.shape[1], dtype=jnp.float32)
    real = positions[:, None] < batch.counts[:, None, None]
    curve = jnp.where(real, jax.lax.stop_gradient(output.curve), -2.0)
    least = jax.lax.top_k(curve.swapaxes(1, 2), output.mixture.weights.shape[1])[0][:, None, :, -1]
    top = real & (curve >= least)
    costs = -jnp.log(density(output.mixture, positions) + EPSILON)
    nll = (top * costs).sum(axis=1) / jnp.maximum(top.sum(axis=1), 1)
    return weights.gmm * (nll + weights.sparsity * output.mixture.weights.sum(axis=1)).mean(axis=-1)


PARTS: dict[str, dict[str, Any]] = {
    "no RMSNorm": {"network": WithoutRMSNorm},
    "top windows": {"extra_loss": towards_top_windows},
}


def get_extensions() -> dict[str, Any]:
    return {role: part for parts in PARTS.values() for role, part in parts.items()}
