"""All that sets one pretrained transformer apart from another, besides its weights and its tokenizer."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

ACTIVATION_NAMES = ("gelu", "gelu_new", "relu")
"""The activations that both JAX and ONNX Runtime can run here."""


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The sizes and options of a transformer with BERT's layers, which most families share."""

    vocabulary: int
    dim: int
    layers: int
    heads: int
    hidden: int
    positions: int
    position_offset: int = 0
    relative_buckets: int = 0
    epsilon: float = 1e-12
    activation: str = "gelu"
    pooling: str = "mean"
    normalize: bool = False
    layout: ClassVar[str] = "bert"

    @property
    def max_tokens(self) -> int:
        return self.positions - self.position_offset

    @property
    def flops_per_token(self) -> int:
        """The work of the dense layers, which is nearly all of the work on short windows."""
        return 2 * self.layers * self.dim * (4 * self.dim + 2 * self.hidden)

    @property
    def has_graph(self) -> bool:
        """Whether ONNX Runtime can run it."""
        return self.layout == "bert"

    def described(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"layout": self.layout}


@dataclasses.dataclass(frozen=True)
class ModernArchitecture(Architecture):
    """ModernBERT. A `local` layer sees `reach` tokens each way, and each type of layer has its own rotary base."""

    local: tuple[bool, ...] = ()
    reach: int = 64
    global_theta: float = 160_000.0
    local_theta: float = 10_000.0
    layout: ClassVar[str] = "modernbert"

    def __post_init__(self) -> None:
        object.__setattr__(self, "local", tuple(self.local))  # JSON gives a list, which cannot be hashed.

    @property
    def flops_per_token(self) -> int:
        return 2 * self.layers * self.dim * (4 * self.dim + 3 * self.hidden)


def described_architecture(description: Mapping[str, Any]) -> Architecture:
    fields = dict(description)
    layout = fields.pop("layout", "bert")
    return ModernArchitecture(**fields) if layout == "modernbert" else Architecture(**fields)


def relative_position_buckets(length: int, buckets: int) -> np.ndarray:
    """MPNet's bucket for each query and key: exact when near, logarithmic out to 128 tokens."""
    offset = np.arange(length)[None, :] - np.arange(length)[:, None]
    distance = np.abs(offset)
    half = buckets // 2
    exact = buckets // 4
    octaves = np.log2(np.maximum(distance, exact) / exact) / np.log2(128 / exact)
    far = np.minimum(exact + (octaves * (half - exact)).astype(int), half - 1)
    return (offset > 0) * half + np.where(distance < exact, distance, far)
