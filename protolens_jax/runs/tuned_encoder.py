"""Keep a run's tuned layers in its work folder.

Tuning again after an upgrade, or on another CPU, would put another encoder under the run's checkpoints.
"""

import dataclasses
from pathlib import Path

import jax
import numpy as np

from protolens_jax.encoders.top_layers import top_layers
from protolens_jax.runtime.tensors import read_tensors
from protolens_jax.training.resuming import save_arrays
from protolens_jax.training.setup import Setup

TUNED = "tuned_layers.safetensors"


def save_tuned_layers(setup: Setup, workdir: Path) -> None:
    """Write the top `encoder.tuned_layers`, and any reader that goes with them.

    There are no layers if tuning was tried, and did not help.
    """
    assert setup.pretrained is not None
    layers = top_layers(setup.pretrained, setup.config.encoder.tuned_layers)
    in_half_precision = jax.tree.map(lambda array: array.astype(np.float16), layers)
    numbered = {str(number): layer for number, layer in enumerate(in_half_precision)}
    save_arrays({"layers": numbered, "reader": setup.reader or {}}, workdir / TUNED)


def restore_tuned_layers(setup: Setup, workdir: Path) -> Setup | None:
    """Give the setup as tuning left it, or None if the run has not come that far."""
    if setup.pretrained is None or not (workdir / TUNED).exists():
        return None
    stored = read_tensors((workdir / TUNED).read_bytes())
    numbered = stored.get("layers", {})
    layers = [numbered[str(number)] for number in range(len(numbered))]
    return dataclasses.replace(setup.with_tuned_layers(layers), reader=stored.get("reader"))
