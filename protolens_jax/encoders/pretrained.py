"""A transformer with its tokenizer and weights: short strings in, embeddings out."""

import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from protolens_jax.devices import check_not_forked
from protolens_jax.encoders.on_devices import LENGTHS, OnDevices
from protolens_jax.encoders.precision import check_dtype, lacks_bfloat16
from protolens_jax.encoders.tokens import Tokenizer, Tokens
from protolens_jax.encoders.transformer import Architecture, Transformer


class Pretrained:
    """Embeds each string on its own, after `prompt`, on all of this process's devices.

    `dtype` is definite. `revision` is the commit on the hub that the weights came from, if they did.
    """

    def __init__(
        self,
        architecture: Architecture,
        params: Any,
        tokenizer_json: str,
        *,
        dtype: str,
        prompt: str = "",
        revision: str | None = None,
    ) -> None:
        self.architecture, self.dtype, self.prompt, self.revision = architecture, dtype, prompt, revision
        check_dtype(dtype, architecture)
        self.tokenizer_json = tokenizer_json
        self.tokenizer = Tokenizer(tokenizer_json, prompt, min(architecture.max_tokens, LENGTHS[-1]))
        self.params = jax.device_get(params)

    @property
    def module(self) -> Transformer:
        """Inside a training step there is no int8."""
        halved = self.dtype == "bfloat16" and not lacks_bfloat16()
        return Transformer(self.architecture, "bfloat16" if halved else "float32")

    def _maker(self, dtype: str) -> Any:
        return functools.partial(Pretrained, dtype=dtype, prompt=self.prompt, revision=self.revision)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._maker(self.dtype), (self.architecture, self.params, self.tokenizer_json)

    def with_params(self, params: Any) -> "Pretrained":
        return self._maker(self.dtype)(self.architecture, params, self.tokenizer_json)

    def with_dtype(self, dtype: str) -> "Pretrained":
        return self if dtype == self.dtype else self._maker(dtype)(self.architecture, self.params, self.tokenizer_json)

    @functools.cached_property
    def precise(self) -> "Pretrained":
        return self.with_dtype("float32")

    def agreement(self, strings: Sequence[str]) -> float:
        """The mean cosine of centred embeddings with those in float32."""
        ours, precise = self.encode(strings), self.precise.encode(strings)
        ours, precise = (x - precise.mean(axis=0) for x in (ours, precise))
        norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(precise, axis=1)
        return float(((ours * precise).sum(axis=1) / (norms + 1e-12)).mean())

    @functools.cached_property
    def weights_digest(self) -> str:
        """Changes with the weights alone, so it outlasts an upgrade of the tokenizer's library."""
        digest = hashlib.sha256()
        for leaf in jax.tree.leaves(self.params):
            digest.update(np.ascontiguousarray(leaf).data)
        return digest.hexdigest()

    @property
    def fingerprint(self) -> str:
        """Changes with anything that changes an embedding."""
        parts = f"{self.weights_digest}{self.architecture}{self.dtype}{self.tokenizer_json}{self.prompt}"
        return hashlib.sha256(parts.encode()).hexdigest()[:24]

    @functools.cached_property
    def _engine(self) -> Any:
        if self.dtype != "int8":
            return OnDevices(self.module, self.params)
        from protolens_jax.encoders.eight_bit import EightBit

        return EightBit(self.architecture, self.params)

    def encode(self, strings: Sequence[str]) -> np.ndarray:
        """Float32 embeddings, with repeats encoded once."""
        check_not_forked()
        first: dict[str, int] = {}
        order = [first.setdefault(string, len(first)) for string in strings]
        vectors: np.ndarray = self._engine.encode(Tokens.of(self.tokenizer(list(first))))
        return vectors[order]

    def encode_steadily(self, parts: Iterable[tuple[np.ndarray, Tokens]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Half-precision embeddings of named windows, after their names, in any order.

        A batch's shape depends on nothing but the length of its windows, so an embedding is the same to the last bit
        whichever windows it came with.
        """
        check_not_forked()
        return iter(self._engine.encode_steadily(parts))

    def token_states(self, tokens: Tokens) -> list[np.ndarray]:
        """The last layer's state of each token of each string."""
        check_not_forked()
        return list(self._engine.token_states(tokens))
