"""A transformer that runs inside each step: nothing is cached, and it can be fine-tuned."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from protolens_jax.data.batches import bucket, round_up
from protolens_jax.encoders.base import BaseEncoder
from protolens_jax.encoders.transformer import Transformer, pack, pack_starts
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.text.words import Span

_ROW_TOKENS = 64
"""Long enough that little is left over at a row's end, and short enough that attention stays cheap."""


class PackedRows:
    """Each text's windows as tokens. Its sizes are the windows, the room they pack into, and the row length."""

    def __init__(self, texts: list[list[list[int]]], shortest_row: int) -> None:
        self._texts = texts
        sizes = []
        for text in texts:
            length = int(bucket(np.array(max([shortest_row, *map(len, text)]))))
            sizes.append((len(text), round_up(max(pack_starts(text, length), default=0) + 1, length), length))
        self.sizes = np.array(sizes, np.int64).reshape(-1, 3)

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        return pack([self._texts[index] for index in indices], shape)


@dataclasses.dataclass(frozen=True)
class StreamingEncoder(BaseEncoder):
    """The windows of `source`, as tokens for its transformer."""

    source: VectorEncoder
    rematerialise: bool = False

    @property
    def dim(self) -> int:
        return self.source.dim

    @property
    def module(self) -> Transformer:
        return self.source.pretrained.module.clone(rematerialise=self.rematerialise)

    @property
    def params(self) -> Any:
        return self.source.pretrained.params

    def spans(self, text: str) -> list[Span]:
        return self.source.spans(text)

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        return self.source.offsets(texts)

    def read(self, texts: Sequence[str]) -> PackedRows:
        groups = list(self.source.cutter.strings(texts))
        tokens = iter(self.source.pretrained.tokenize([string for strings in groups for string in strings]))
        return PackedRows([list(itertools.islice(tokens, len(strings))) for strings in groups], _ROW_TOKENS)

    def read_phrases(self, phrases: Sequence[str]) -> PackedRows:
        tokens = self.source.pretrained.tokenize([self.source.cutter.phrase(phrase) for phrase in phrases])
        return PackedRows([[ids] for ids in tokens], 1)

    def trained(self, params: Any) -> VectorEncoder:
        pretrained = self.source.pretrained
        return VectorEncoder(pretrained if params is None else pretrained.with_params(params), self.source.windows)
