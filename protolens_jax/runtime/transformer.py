"""A transformer's architecture and tokenizer, as plain data."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..text.ragged import lengths, spread

# All that sets one pretrained transformer apart from another, besides its weights.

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
    return (ModernArchitecture if fields.pop("layout", "bert") == "modernbert" else Architecture)(**fields)


def relative_position_buckets(length: int, buckets: int) -> np.ndarray:
    """MPNet's bucket for each query and key: exact when near, logarithmic out to 128 tokens."""
    offset = np.arange(length)[None, :] - np.arange(length)[:, None]
    distance, half, exact = np.abs(offset), buckets // 2, buckets // 4
    octaves = np.log2(np.maximum(distance, exact) / exact) / np.log2(128 / exact)
    far = np.minimum(exact + (octaves * (half - exact)).astype(int), half - 1)
    return (offset > 0) * half + np.where(distance < exact, distance, far)


# Strings as a transformer's tokens.


class Tokens(NamedTuple):
    """The tokens of many strings, end to end, and how many each has."""

    ids: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, strings: Sequence[Sequence[int]]) -> "Tokens":
        return cls(np.fromiter(itertools.chain.from_iterable(strings), np.int32), lengths(strings))

    def take(self, numbers: np.ndarray) -> "Tokens":
        starts, sizes = (np.cumsum(self.sizes) - self.sizes)[numbers], self.sizes[numbers]
        return Tokens(self.ids[spread(starts, sizes)], sizes)

    def then(self, others: "Tokens") -> "Tokens":
        return Tokens(*map(np.concatenate, zip(self, others, strict=True)))


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """Reads each string after `prompt`, up to `max_tokens`."""

    json: str
    prompt: str
    max_tokens: int

    @functools.cached_property
    def backend(self) -> Any:
        import tokenizers  # A student alone does without it.

        backend = tokenizers.Tokenizer.from_str(self.json)
        backend.no_padding()
        backend.enable_truncation(self.max_tokens)
        return backend

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Tokenizer, dataclasses.astuple(self)

    def __call__(self, strings: Sequence[str]) -> list[list[int]]:
        # A batch would start the library's own threads, which ignore OMP_NUM_THREADS and hang after a fork.
        return [self.backend.encode(self.prompt + string).ids for string in strings]
