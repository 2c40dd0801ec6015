"""A transformer with its tokenizer and weights: short strings in, embeddings out."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import tokenizers

from protolens_jax.devices import COMPILER_OPTIONS, Devices
from protolens_jax.encoders.transformer import Architecture, Packed, Transformer, pack

# Each length costs a compilation, so they are close together only where windows are common.
_LENGTHS = (4, 6, 8, 10, 12, 14, 16, 18, 20, 24, 32, 48, 64, 128, 256, 512)
_TOKENS_PER_BATCH = {"cpu": 1024}
_TOKENS_PER_ACCELERATOR_BATCH = 32_768


@functools.partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _embed(module: Transformer, params: Any, inputs: Packed) -> Any:
    with jax.default_matmul_precision("float32"):
        return module.apply({"params": params}, inputs)


class Pretrained:
    """Embeds each string on its own, on all of this process's devices."""

    def __init__(self, architecture: Architecture, params: Any, tokenizer_json: str, *, dtype: str) -> None:
        self.architecture = architecture
        self.module = Transformer(architecture, dtype)
        self.tokenizer_json = tokenizer_json
        self.tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json)
        self.max_tokens = min(architecture.max_tokens, _LENGTHS[-1])
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.max_tokens)
        self._devices = Devices()
        self.params = self._devices.replicate(params)

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = functools.partial(Pretrained, dtype=self.module.dtype)
        return rebuild, (self.architecture, jax.device_get(self.params), self.tokenizer_json)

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
        parts = f"{self.weights_digest}{self.architecture}{self.module.dtype}{self.tokenizer_json}"
        return hashlib.sha256(parts.encode()).hexdigest()[:24]

    def tokenize(self, strings: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.tokenizer.encode_batch_fast(list(strings))]

    def encode(self, strings: Sequence[str], *, steady: bool = False) -> np.ndarray:
        """Float32 embeddings, batched by length, with repeats encoded once.

        With `steady`, a batch's shape depends on nothing but the length of its strings, so that an
        embedding is the same to the last bit whichever strings it came with.
        """
        first: dict[str, int] = {}
        order = [first.setdefault(string, len(first)) for string in strings]
        tokens = self.tokenize(list(first))
        buckets = np.searchsorted(_LENGTHS, [len(ids) for ids in tokens])
        budget = _TOKENS_PER_BATCH.get(jax.default_backend(), _TOKENS_PER_ACCELERATOR_BATCH)
        launched = []
        for bucket in np.unique(buckets):
            members = np.flatnonzero(buckets == bucket)
            length = min(_LENGTHS[bucket], self.max_tokens)
            while len(members):
                few = not steady and len(members) * length < budget // 2
                rows = max((budget // 16 if few else budget) // length, 1) * self._devices.count
                taken, members = members[:rows], members[rows:]
                batch = pack([[tokens[member]] for member in taken], (rows, 1, length, length))
                launched.append((taken, _embed(self.module, self.params, jax.device_put(batch, self._devices.by_row))))
        vectors = np.empty((len(tokens), self.architecture.dim), np.float32)
        for taken, result in launched:
            vectors[taken] = np.asarray(result)[: len(taken), 0]
        return vectors[order]
