"""A PyTorch checkpoint's tensors, read in the layout that our transformer has."""

from collections.abc import Mapping
from typing import Any

import numpy as np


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
