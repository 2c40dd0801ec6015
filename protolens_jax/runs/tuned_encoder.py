"""Keep a run's tuned layers in its work folder.

Tuning again after an upgrade, or on another CPU, would put another encoder under the run's checkpoints.
"""

from pathlib import Path

import jax
import numpy as np

from protolens_jax.encoders.top_layers import top_layers
from protolens_jax.runtime.tensors import read_tensors
from protolens_jax.training.resuming import save_arrays
from protolens_jax.training.setup import Setup

TUNED = "tuned_layers.safetensors"


def save_tuned_layers(setup: Setup, workdir: Path) -> None:
    """Write the top `encoder.tuned_layers`. There are none if tuning was tried, and did not help."""
    assert setup.pretrained is not None
    layers = top_layers(setup.pretrained, setup.config.encoder.tuned_layers)
    in_half_precision = jax.tree.map(lambda array: array.astype(np.float16), layers)
    save_arrays({str(number): layer for number, layer in enumerate(in_half_precision)}, workdir / TUNED)


def restore_tuned_layers(setup: Setup, workdir: Path) -> Setup | None:
    """Give the setup as tuning left it, or None if the run has not come that far."""
    if setup.pretrained is None or not (workdir / TUNED).exists():
        return None
    stored = read_tensors((workdir / TUNED).read_bytes())
    layers = [stored[str(number)] for number in range(len(stored))]
    return setup.with_tuned_layers(layers)
