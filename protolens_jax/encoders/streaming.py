"""A transformer that runs inside each step: no text's windows are cached, and it can be fine-tuned."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Array, Float

from protolens_jax.data.batches import bucket
from protolens_jax.data.devices import Devices
from protolens_jax.data.token_batches import padded_length
from protolens_jax.encoders.base import CuttingEncoder
from protolens_jax.encoders.packing import PAD, Packed, TokenLayout, pack
from protolens_jax.encoders.preprocessing import Preprocessor
from protolens_jax.encoders.rows import Rows, packed_rows
from protolens_jax.encoders.transformer import Transformer, module_of
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tokenizer import Tokens


class Anchors(NamedTuple):
    """K phrases that share a line on each device. Only the shape of `phrases`, [K], is read."""

    lines: Packed
    phrases: Any


class InStep(Transformer):
    """Takes `Packed` texts, `Anchors`, or phrases that a frozen transformer has embedded already."""

    def __call__(self, inputs: Any, *, training: bool = False) -> Float[Array, "B T D"]:  # type: ignore[override]
        if isinstance(inputs, Anchors):
            return super().__call__(inputs.lines).reshape(-1, 1, self.architecture.dim)[: len(inputs.phrases)]
        return super().__call__(inputs) if isinstance(inputs, Packed) else inputs.astype("float32")


@dataclasses.dataclass(frozen=True)
class StreamingEncoder(CuttingEncoder):
    """The windows of `source`, as tokens for its transformer."""

    source: VectorEncoder
    fine_tune: bool = False

    @property
    def dim(self) -> int:
        return self.source.dim

    @property
    def module(self) -> Transformer:
        plain = module_of(self.source.pretrained)
        return InStep(plain.architecture, plain.dtype, rematerialise=self.fine_tune)

    @property
    def params(self) -> Any:
        return self.source.pretrained.params

    @property
    def reads_once(self) -> bool:
        return True

    def cached(self, cache_dir: str, *, progress: bool = False) -> Self:
        return dataclasses.replace(self, source=self.source.cached(cache_dir, progress=progress))

    def read(self, texts: Sequence[str]) -> Rows:
        with self.source.workers(texts) as workers:
            return packed_rows(workers.map(Preprocessor.lay_out, self.source.chunks(texts, "Tokenising")))

    def phrase_tokens(self, phrases: Sequence[str]) -> Rows:
        strings = list(map(self.source.cutter.phrase, phrases))
        tokens = Tokens.of(self.source.pretrained.tokenizer(strings))
        return packed_rows([TokenLayout.of(tokens, np.ones_like(tokens.sizes))] if len(phrases) else [])

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self.phrase_tokens(phrases) if self.fine_tune else self.source.read_phrases(phrases)

    def anchors(self, inputs: Any, devices: Devices) -> Any:
        """Pack the phrases with a share for each device, since a step that fine-tunes encodes them again."""
        if not isinstance(inputs, Packed):
            return super().anchors(inputs, devices)
        n_phrases, length = inputs.tokens.shape
        is_real = inputs.windows.reshape(n_phrases, -1)[:, :length] != PAD
        per_device = -(-n_phrases // devices.count)
        counts = np.diff(np.minimum(np.arange(devices.count + 1) * per_device, n_phrases))
        layout = TokenLayout.of(Tokens(inputs.tokens[is_real], is_real.sum(axis=1)), counts)
        _, capacity, longest = layout.sizes.max(axis=0)
        shape = (devices.count, per_device, int(padded_length(capacity)), int(bucket(longest)))
        lines = pack(layout.tokens, counts, layout.starts, shape)
        return Anchors(devices.split(lines), devices.replicate(np.zeros(n_phrases, np.int8)))

    def trained(self, params: Any) -> Pretrained:
        return self.source.pretrained if params is None else dataclasses.replace(self.source.pretrained, params=params)
