"""A transformer with its tokenizer and weights: short strings in, embeddings out."""

import bisect
import collections
import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import tokenizers

from protolens_jax.devices import COMPILER_OPTIONS, Devices, check_not_forked
from protolens_jax.encoders.precision import check_dtype, chosen_dtype
from protolens_jax.encoders.transformer import Architecture, Packed, Transformer, pack

# Each length costs a compilation, so they are close together only where windows are common.
_LENGTHS = (4, 6, 8, 10, 12, 14, 16, 18, 20, 24, 32, 48, 64, 128, 256, 512)
_TOKENS_PER_BATCH = {"cpu": 1024}
_TOKENS_PER_ACCELERATOR_BATCH = 32_768
_SHARED_LENGTH, _SHARED_SLOTS = 32, 8


def _layout(sizes: Sequence[int], limit: int, *, share: bool) -> dict[tuple[int, int], list[list[int]]]:
    """Rows of string numbers, by the tokens and the strings that a row has room for.

    With `share`, short strings fill rows together, longest first. That leaves little padding and one shape.
    """
    rows: dict[tuple[int, int], list[list[int]]] = collections.defaultdict(list)
    waiting: list[list[int]] = [[] for _ in range(_SHARED_LENGTH + 1)]
    for number, size in enumerate(sizes):
        if share and size <= _SHARED_LENGTH:
            waiting[max(size, _SHARED_LENGTH // _SHARED_SLOTS)].append(number)
        else:
            rows[min(_LENGTHS[bisect.bisect_left(_LENGTHS, size)], limit), 1].append([number])
    while any(waiting):
        row, room = [], _SHARED_LENGTH
        for size in range(_SHARED_LENGTH, 0, -1):
            while waiting[size] and size <= room:
                row.append(waiting[size].pop())
                room -= size
        rows[_SHARED_LENGTH, _SHARED_SLOTS].append(row)
    return rows


@functools.partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _embed(module: Transformer, params: Any, inputs: Packed) -> Any:
    with jax.default_matmul_precision("float32"):
        return module.apply({"params": params}, inputs)


class Pretrained:
    """Embeds each string on its own, after `prompt`, on all of this process's devices."""

    def __init__(
        self, architecture: Architecture, params: Any, tokenizer_json: str, *, dtype: str, prompt: str = ""
    ) -> None:
        self.architecture, self.prompt = architecture, prompt
        check_dtype(dtype, architecture)
        self._asked = dtype
        self.tokenizer_json = tokenizer_json
        self.tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json)
        self.max_tokens = min(architecture.max_tokens, _LENGTHS[-1])
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.max_tokens)
        self.params = jax.device_get(params)

    @functools.cached_property
    def dtype(self) -> str:
        return chosen_dtype(self._asked, self.architecture)

    @property
    def module(self) -> Transformer:
        """Inside a training step there is no int8."""
        return Transformer(self.architecture, "float32" if self.dtype == "int8" else self.dtype)

    @functools.cached_property
    def _placed(self) -> tuple[Devices, Any]:
        devices = Devices()
        return devices, devices.replicate(self.params)

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = functools.partial(Pretrained, dtype=self._asked, prompt=self.prompt)
        return rebuild, (self.architecture, self.params, self.tokenizer_json)

    def with_params(self, params: Any) -> "Pretrained":
        return Pretrained(self.architecture, params, self.tokenizer_json, dtype=self._asked, prompt=self.prompt)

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

    def tokenize(self, strings: Sequence[str]) -> list[list[int]]:
        return [
            encoding.ids for encoding in self.tokenizer.encode_batch_fast([self.prompt + string for string in strings])
        ]

    def encode(self, strings: Sequence[str], *, steady: bool = False) -> np.ndarray:
        """Float32 embeddings, with repeats encoded once.

        With `steady`, a batch's shape depends on nothing but the length of its strings, so that an
        embedding is the same to the last bit whichever strings it came with.
        """
        check_not_forked()
        first: dict[str, int] = {}
        order = [first.setdefault(string, len(first)) for string in strings]
        tokens = self.tokenize(list(first))
        return (self._eight_bit.encode(tokens) if self.dtype == "int8" else self._on_devices(tokens, steady))[order]

    @functools.cached_property
    def _eight_bit(self) -> Any:
        from protolens_jax.encoders.eight_bit import EightBit

        return EightBit(self.architecture, self.params)

    def _on_devices(self, tokens: list[list[int]], steady: bool) -> np.ndarray:
        budget = _TOKENS_PER_BATCH.get(jax.default_backend(), _TOKENS_PER_ACCELERATOR_BATCH)
        (devices, params), launched = self._placed, []
        for (length, slots), group in _layout([len(ids) for ids in tokens], self.max_tokens, share=not steady).items():
            done = 0
            while done < len(group):
                few = not steady and (len(group) - done) * length < budget // 2
                rows = max((budget // 16 if few else budget) // length, 1) * devices.count
                taken, done = group[done : done + rows], done + rows
                batch = pack([[tokens[member] for member in row] for row in taken], (rows, slots, length, length))
                launched.append((taken, _embed(self.module, params, jax.device_put(batch, devices.by_row))))
        vectors = np.empty((len(tokens), self.architecture.dim), np.float32)
        for taken, result in launched:
            for row, found in zip(taken, np.asarray(result), strict=False):
                vectors[row] = found[: len(row)]
        return vectors
