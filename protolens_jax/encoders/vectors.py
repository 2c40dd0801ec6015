"""A frozen transformer whose window embeddings are made before the network runs."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from protolens_jax.data.devices import on_cpu
from protolens_jax.data.splits import sample_texts
from protolens_jax.data.workers import Workers, processes_are_allowed
from protolens_jax.encoders.base import CuttingEncoder
from protolens_jax.encoders.cache import EmbeddingCache, Keyed
from protolens_jax.encoders.cache_location import cache_folder
from protolens_jax.encoders.engines import engine_of
from protolens_jax.encoders.preprocessing import Cut, Preprocessor, in_chunks, keys_of
from protolens_jax.encoders.rows import Rows, vector_rows
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.threads import allowed_cores

_WORTH_A_WORKER = 2_000_000
"""Reading this many characters takes about as long as starting a worker."""
_WORKERS_PER_DEVICE = 12
"""A bound on the workers for each accelerator. It has not been measured on one."""


def worker_count(texts: Sequence[str]) -> int:
    """Choose how many processes cut and tokenise.

    On a CPU there are none, since the transformer needs all the cores.
    """
    if not (len(texts) and processes_are_allowed()) or on_cpu():
        return 0
    characters = len(texts) * np.mean(list(map(len, sample_texts(texts))))
    count = min(allowed_cores() - 1, _WORKERS_PER_DEVICE * jax.local_device_count(), characters // _WORTH_A_WORKER)
    return int(count) if count > 1 else 0


@dataclasses.dataclass(frozen=True)
class VectorEncoder(CuttingEncoder):
    """Encodes each window on its own, through `cache` if there is one."""

    pretrained: Pretrained
    cache: EmbeddingCache | None = None
    progress: bool = False

    @property
    def dim(self) -> int:
        return self.pretrained.architecture.dim

    def read(self, texts: Sequence[str]) -> Rows:
        return self._read(Preprocessor.cut, texts)

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self._read(Preprocessor.cut_phrases, phrases)

    def encode(self, strings: Sequence[str]) -> np.ndarray:
        """An embedding for each of the strings that a `Cutter` gave."""
        with self.workers(strings) as workers:
            parts = ((keys_of(chunk), chunk) for chunk in self.chunks(strings, "Encoding"))
            vectors, places = self._vectors(parts, workers)
        return vectors if places is None else vectors[places]

    def trained(self, params: Any) -> Pretrained:
        return self.pretrained

    def cached(self, cache_dir: str, *, progress: bool = False) -> "VectorEncoder":
        cache = EmbeddingCache(cache_folder(cache_dir), self.pretrained.fingerprint, self.dim)
        return dataclasses.replace(self, cache=cache, progress=progress)

    def workers(self, texts: Sequence[str]) -> Workers:
        return Workers(Preprocessor(self.cutter, self.pretrained.tokenizer), worker_count(texts))

    def chunks(self, texts: Sequence[str], title: str) -> Iterator[Sequence[str]]:
        """Split texts as `in_chunks` does, under a progress bar."""
        with tqdm(desc=title, total=len(texts), unit="text", smoothing=0, delay=2, disable=not self.progress) as bar:
            for chunk in in_chunks(texts):
                yield chunk
                bar.update(len(chunk))

    def _vectors(
        self, parts: Iterable[tuple[np.ndarray, Sequence[str]]], workers: Workers
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Embed strings, which come with their keys.

        If the embeddings are not in order, give each string's place too.
        """
        engine = engine_of(self.pretrained)
        if self.cache is None:
            strings = [string for _, part in parts for string in part]
            return self.pretrained.encode(strings, engine), None

        def encode(unseen: Iterator[tuple[np.ndarray, Sequence[str], np.ndarray]]) -> Iterator[Keyed]:
            named = ((keys, [strings[at] for at in places.tolist()]) for keys, strings, places in unseen)
            return engine.encode_reproducibly(workers.map(Preprocessor.tokenise, named))

        places = self.cache.rows(parts, encode)
        return self.cache.vectors(), places

    def _read(self, cut: Callable[[Preprocessor, Sequence[str]], Cut], texts: Sequence[str]) -> Rows:
        counts = [np.empty(0, np.intp)]
        offsets = [np.empty((0, 2), np.int32)]
        with self.workers(texts) as workers:

            def parts() -> Iterator[tuple[np.ndarray, list[str]]]:
                for part in workers.map(cut, self.chunks(texts, "Encoding")):
                    counts.append(part.counts)
                    offsets.append(part.offsets)
                    yield part.keys, part.strings

            vectors, places = self._vectors(parts(), workers)
        return vector_rows(vectors, np.concatenate(counts), places, np.concatenate(offsets))
