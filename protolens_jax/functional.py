"""The model as pure functions for `jax.jit`, `jax.vmap` and `jax.grad`, and its parts. See docs/python.md."""

from protolens_jax.config.settings import LossConfig, ModelConfig
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.own import WindowEncoder
from protolens_jax.encoders.rows import Rows
from protolens_jax.model.base import LossInputs, Mixture, Output, Term
from protolens_jax.model.default import Network
from protolens_jax.model.forward import apply, embed, init
from protolens_jax.model.losses import cross_entropy_loss
from protolens_jax.model.nearest import Matched
from protolens_jax.model.paper import PaperNetwork, align, diversity_loss, gmm_loss, nll_loss, pull_loss
from protolens_jax.model.similarity import unit
from protolens_jax.model.windows import WindowNetwork
from protolens_jax.runtime.heads import Head
from protolens_jax.training.head_task import HeadTask
from protolens_jax.training.step import Batch, Objective, TrainState, init_state, total_loss, train_step

__all__ = [
    "Batch", "Encoder", "Head", "HeadTask", "LossConfig", "LossInputs", "Matched", "Mixture", "ModelConfig", "Network",
    "Objective", "Output", "PaperNetwork", "Rows", "Term", "TrainState", "WindowEncoder", "WindowNetwork", "align",
    "apply", "cross_entropy_loss", "diversity_loss", "embed", "gmm_loss", "init", "init_state", "nll_loss", "pull_loss",
    "total_loss", "train_step", "unit",
]  # fmt: skip
