"""A pretrained transformer with its tokenizer and weights: short strings in, embeddings out."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import ProtoLensError
from .tensors import Params
from .tokenizer import Tokenizer, Tokens
from .transformer import Architecture

if TYPE_CHECKING:
    from .onnx import OnnxEngine


LONGEST_WINDOW = 512
"""A window is cut off after this many tokens, which is all that most encoders were trained on."""


@dataclasses.dataclass(frozen=True, eq=False)
class Pretrained:
    """A transformer with its tokenizer and weights. It embeds each string on its own, after `prompt`.

    `dtype` is that of its matrix products. `revision` is the commit on the hub that the weights came from, if they did.
    """

    architecture: Architecture
    params: Params
    tokenizer_json: str
    dtype: str = "float32"
    prompt: str = ""
    revision: str | None = None

    def __post_init__(self) -> None:
        if self.dtype == "int8" and not self.architecture.has_graph:
            raise ProtoLensError(
                "int8 does not take this family of transformer. The dtypes auto and float32 always work."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Pretrained, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenizer_json, self.prompt, min(self.architecture.max_tokens, LONGEST_WINDOW))

    @functools.cached_property
    def _in_float32(self) -> "Pretrained":
        return dataclasses.replace(self, dtype="float32")

    @property
    def precise(self) -> "Pretrained":
        return self if self.dtype == "float32" else self._in_float32

    @functools.cached_property
    def engine(self) -> "OnnxEngine":
        """The ONNX Runtime session. It has no bfloat16 on a CPU, and uses float32 in its place."""
        from .onnx import OnnxEngine

        return OnnxEngine(self.architecture, self.params, quantised=self.dtype == "int8")

    def encode(self, strings: Sequence[str], engine: Any = None) -> np.ndarray:
        """Embed strings in float32, each distinct one once. Another `engine` must have the methods of `OnnxEngine`."""
        first: dict[str, int] = {}
        order = [first.setdefault(string, len(first)) for string in strings]
        vectors: np.ndarray = (engine or self.engine).encode(Tokens.of(self.tokenizer(list(first))))
        return vectors[order]

    @functools.cached_property
    def weights_digest(self) -> str:
        """A hash of the weights alone, so that it outlasts an upgrade of the tokenizer's library."""
        digest = hashlib.sha256()
        waiting = [self.params]
        while waiting:
            part = waiting.pop()
            if isinstance(part, Mapping):
                waiting += [part[name] for name in sorted(part, reverse=True)]
            else:
                digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()

    @property
    def fingerprint(self) -> str:
        """A hash of everything that affects an embedding."""
        parts = f"{self.weights_digest}{self.architecture}{self.dtype}{self.tokenizer_json}{self.prompt}"
        return hashlib.sha256(parts.encode()).hexdigest()[:24]
