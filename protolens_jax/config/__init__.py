"""Settings, recipes and their checks. Nothing here imports JAX, so `--help` is quick."""

from protolens_jax.config.combined import Config
from protolens_jax.config.idle import configure
from protolens_jax.config.recipes import PAPER, encoder_settings
from protolens_jax.config.sections import (
    MAX_PROTOTYPES,
    MAX_TREE_DEPTH,
    MIN_USAGE,
    SETTINGS,
    AlignConfig,
    DataConfig,
    DistributedConfig,
    EncoderConfig,
    LossConfig,
    ModelConfig,
    TrainConfig,
    WindowConfig,
)

__all__ = [
    "MAX_PROTOTYPES", "MAX_TREE_DEPTH", "MIN_USAGE", "PAPER", "SETTINGS", "AlignConfig", "Config",
    "DataConfig", "DistributedConfig", "EncoderConfig", "LossConfig", "ModelConfig", "TrainConfig", "WindowConfig",
    "configure", "encoder_settings",
]  # fmt: skip
