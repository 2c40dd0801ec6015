"""A frozen transformer whose window embeddings are made before the network runs."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from protolens_jax.config import Config, WindowConfig
from protolens_jax.encoders.base import WEIGHTS, BaseEncoder, Stored
from protolens_jax.encoders.cache import EmbeddingCache, cache_folder
from protolens_jax.encoders.families.registry import describe_architecture
from protolens_jax.encoders.pretrained import Pretrained
from protolens_jax.serialise import tensor_bytes
from protolens_jax.text.windows import Cutter
from protolens_jax.text.words import Span

TOKENIZER = "tokenizer.json"


class VectorRows:
    """For each text, a run of row numbers into `vectors`."""

    def __init__(self, vectors: np.ndarray, rows: np.ndarray, counts: Sequence[int] | np.ndarray) -> None:
        self.sizes = np.array(counts, np.int64).reshape(-1, 1)
        self._vectors, self._rows = vectors, rows
        self.edges = np.concatenate([[0], np.cumsum(self.sizes)])

    def flat(self, first: int, stop: int) -> np.ndarray:
        """The windows of a run of texts, end to end."""
        return self._vectors[self._rows[self.edges[first] : self.edges[stop]]]

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        batch = np.zeros((*shape, self._vectors.shape[1]), self._vectors.dtype)
        for row, index in enumerate(indices):
            rows = self._rows[self.edges[index] : self.edges[index + 1]]
            batch[row, : len(rows)] = self._vectors[rows]
        return batch


@dataclasses.dataclass(frozen=True)
class VectorEncoder(BaseEncoder):
    """Encodes each window on its own, through `cache` if there is one."""

    pretrained: Pretrained
    windows: WindowConfig
    cache: EmbeddingCache | None = None
    progress: bool = False
    can_teach = True

    @property
    def dim(self) -> int:
        return self.pretrained.architecture.dim

    def spans(self, text: str) -> list[Span]:
        return self.cutter.spans(text)

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        return self.cutter.offsets(texts)

    @property
    def cutter(self) -> Cutter:
        return Cutter(self.windows)

    def read(self, texts: Sequence[str]) -> VectorRows:
        return self._read(self.cutter.strings(texts), len(texts))

    def read_phrases(self, phrases: Sequence[str]) -> VectorRows:
        return self._read(([self.cutter.phrase(phrase)] for phrase in phrases), len(phrases))

    def trained(self, params: Any) -> "VectorEncoder":
        return VectorEncoder(self.pretrained, self.windows)

    def cached(self, config: Config, *, progress: bool = False) -> "VectorEncoder":
        cache = EmbeddingCache(cache_folder(config.encoder.cache_dir), self.pretrained)
        return dataclasses.replace(self, cache=cache, progress=progress)

    def stored(self) -> Stored:
        pretrained = self.pretrained
        description = {"architecture": describe_architecture(pretrained.architecture), "prompt": pretrained.prompt}
        files = {WEIGHTS: tensor_bytes(pretrained.params), TOKENIZER: pretrained.tokenizer_json.encode()}
        return Stored(description, files)

    def _read(self, groups: Iterable[list[str]], total: int) -> VectorRows:
        counts: list[int] = []

        def counted() -> Iterator[list[str]]:
            bar = tqdm(groups, "Encoding", total, unit="text", smoothing=0, delay=2, disable=not self.progress)
            for strings in bar:
                counts.append(len(strings))
                yield strings

        if self.cache is None:
            vectors = self.pretrained.encode([string for strings in counted() for string in strings])
            return VectorRows(vectors, np.arange(len(vectors)), counts)
        rows = self.cache.rows(counted())
        return VectorRows(self.cache.vectors(), rows, counts)
