"""What the families share: reading a PyTorch checkpoint's tensors, and refusing a setting."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from protolens_jax.encoders.layers import ACTIVATIONS


class Checkpoint:
    """Float32 tensors by name, without the `prefix` that a task head adds. A missing one raises `KeyError`."""

    def __init__(self, tensors: Mapping[str, Any], prefix: str, layers: int) -> None:
        self._layers = layers
        self._tensors = {
            name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
            for name, tensor in tensors.items()
        }

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(self._tensors[name], np.float32)

    def stacked(self, pattern: str) -> np.ndarray:
        """One tensor of each layer, transposed and stacked for `nn.scan`. `{}` stands for the layer's number."""
        return np.stack([self[pattern.format(layer)].T for layer in range(self._layers)])

    def post_norm_params(self, stack: str, names: Mapping[str, str]) -> dict[str, Any]:
        """The parameters of `Architecture`. `names` give, for each part of our layer, the checkpoint's name."""
        return {
            "tokens": self["embeddings.word_embeddings.weight"],
            "positions": self["embeddings.position_embeddings.weight"],
            "embedding_norm": {"scale": self["embeddings.LayerNorm.weight"], "bias": self["embeddings.LayerNorm.bias"]},
            "layers": {
                ours: {
                    "scale" if ours.endswith("norm") else "kernel": self.stacked(f"{stack}.layer.{{}}.{theirs}.weight"),
                    "bias": self.stacked(f"{stack}.layer.{{}}.{theirs}.bias"),
                }
                for ours, theirs in names.items()
            },
        }


def require(config: Any, **supported: Any) -> None:
    """Refuse a config in which any of these settings has another value. One that it lacks is taken as supported."""
    for name, value in supported.items():
        if getattr(config, name, value) != value:
            raise ValueError(f"its {name}={getattr(config, name)!r} is not supported; only {value!r} is")


def sizes(config: Any, activation: str) -> dict[str, Any]:
    """The fields of `Architecture` that every family's config names alike."""
    if activation not in ACTIVATIONS:
        raise ValueError(f"its activation, {activation}, is not supported")
    require(config, is_decoder=False, add_cross_attention=False, position_embedding_type="absolute")
    return {
        "vocabulary": config.vocab_size,
        "dim": config.hidden_size,
        "layers": config.num_hidden_layers,
        "heads": config.num_attention_heads,
        "positions": config.max_position_embeddings,
        "activation": activation,
    }
