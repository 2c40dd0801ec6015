"""A frozen transformer whose window embeddings are made before the network runs."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import joblib
import numpy as np
from tqdm import tqdm

from protolens_jax.config import Config, WindowConfig
from protolens_jax.data.splits import sample_texts
from protolens_jax.data.workers import Workers
from protolens_jax.devices import on_cpu
from protolens_jax.encoders.base import WEIGHTS, BaseEncoder, Stored
from protolens_jax.encoders.cache import EmbeddingCache, Keyed, cache_folder
from protolens_jax.encoders.families.registry import describe_architecture
from protolens_jax.encoders.pretrained import Pretrained
from protolens_jax.encoders.reading import Cut, Reader, in_chunks
from protolens_jax.serialise import tensor_bytes
from protolens_jax.text.windows import Cutter
from protolens_jax.text.words import Span

TOKENIZER = "tokenizer.json"
_WORTH_A_WORKER = 2_000_000
"""Characters, which take about as long to read as a worker takes to start."""
_WORKERS_PER_DEVICE = 12


def worker_count(texts: Sequence[str]) -> int:
    """Processes to cut and tokenise `texts`. On a CPU there are none, since the transformer needs all the cores."""
    if not len(texts) or on_cpu():
        return 0
    characters = len(texts) * np.mean(list(map(len, sample_texts(texts))))
    count = min(joblib.cpu_count() - 1, _WORKERS_PER_DEVICE * jax.local_device_count(), characters // _WORTH_A_WORKER)
    return int(count) if count > 1 else 0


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
        return self._read(Reader.cut, texts)

    def read_phrases(self, phrases: Sequence[str]) -> VectorRows:
        return self._read(Reader.cut_phrases, phrases)

    def trained(self, params: Any) -> "VectorEncoder":
        return VectorEncoder(self.pretrained, self.windows)

    def cached(self, config: Config, *, progress: bool = False) -> "VectorEncoder":
        cache = EmbeddingCache(cache_folder(config.encoder.cache_dir), self.pretrained.fingerprint, self.dim)
        return dataclasses.replace(self, cache=cache, progress=progress)

    def precise(self) -> "VectorEncoder | None":
        narrow = self.pretrained.dtype != "float32" and self.cache is None
        return VectorEncoder(self.pretrained.precise, self.windows) if narrow else None

    def stored(self) -> Stored:
        pretrained = self.pretrained
        architecture = describe_architecture(pretrained.architecture)
        description = {"architecture": architecture, "prompt": pretrained.prompt, "revision": pretrained.revision}
        files = {WEIGHTS: tensor_bytes(pretrained.params), TOKENIZER: pretrained.tokenizer_json.encode()}
        return Stored(description, files)

    def workers(self, texts: Sequence[str]) -> Workers:
        return Workers(Reader(self.cutter, self.pretrained.tokenizer), worker_count(texts))

    def chunks(self, texts: Sequence[str], title: str) -> Iterator[Sequence[str]]:
        """`in_chunks`, behind a progress bar."""
        with tqdm(desc=title, total=len(texts), unit="text", smoothing=0, delay=2, disable=not self.progress) as bar:
            for chunk in in_chunks(texts):
                yield chunk
                bar.update(len(chunk))

    def _read(self, cut: Callable[[Reader, Sequence[str]], Cut], texts: Sequence[str]) -> VectorRows:
        counts: list[int] = []
        with self.workers(texts) as workers:

            def parts() -> Iterator[tuple[np.ndarray, list[str]]]:
                for part in workers.map(cut, self.chunks(texts, "Encoding")):
                    counts.extend(part.counts.tolist())
                    yield part.keys, part.strings

            def encode(unseen: Iterator[tuple[np.ndarray, list[str], np.ndarray]]) -> Iterator[Keyed]:
                named = ((keys, [strings[at] for at in places.tolist()]) for keys, strings, places in unseen)
                return self.pretrained.encode_steadily(workers.map(Reader.tokenise, named))

            if self.cache is None:
                vectors = self.pretrained.encode([string for _, strings in parts() for string in strings])
                return VectorRows(vectors, np.arange(len(vectors)), counts)
            rows = self.cache.rows(parts(), encode)
        return VectorRows(self.cache.vectors(), rows, counts)
