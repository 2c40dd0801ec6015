"""The model as pure functions for `jax.jit`, `jax.vmap` and `jax.grad`, and its parts. See docs/python.md."""

from protolens_jax.config import LossConfig, ModelConfig
from protolens_jax.encoders.base import Encoder, Rows
from protolens_jax.encoders.own import WindowEncoder
from protolens_jax.model.alignment import align
from protolens_jax.model.losses import cross_entropy_loss, diversity_loss, gmm_loss, nll_loss, pull_loss
from protolens_jax.model.network import Matched, Mixture, Network, Output, apply, embed, init
from protolens_jax.model.paper import PaperNetwork
from protolens_jax.runtime.heads import Head
from protolens_jax.training.heads import HeadTask
from protolens_jax.training.step import Batch, Objective, TrainState, init_state, total_loss, train_step

__all__ = [
    "Batch", "Encoder", "Head", "HeadTask", "LossConfig", "Matched", "Mixture", "ModelConfig", "Network", "Objective",
    "Output", "PaperNetwork", "Rows", "TrainState", "WindowEncoder", "align", "apply", "cross_entropy_loss",
    "diversity_loss", "embed", "gmm_loss", "init", "init_state", "nll_loss", "pull_loss",
    "total_loss", "train_step",
]  # fmt: skip
