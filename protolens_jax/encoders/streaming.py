"""A transformer that runs inside each step: no text's windows are cached, and it can be fine-tuned."""

import dataclasses
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from protolens_jax.data.batches import bucket
from protolens_jax.data.token_batches import rung
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import BaseEncoder
from protolens_jax.encoders.packing import PAD, Packed, pack
from protolens_jax.encoders.protocol import Rows
from protolens_jax.encoders.reading import LaidOut, Reader
from protolens_jax.encoders.tokens import Tokens
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.text.ragged import split
from protolens_jax.text.words import Span

_IN_MEMORY = 2**26


class PackedRows:
    """Texts that are tokenised and laid out once. When they are many, they wait in a temporary file."""

    def __init__(self, parts: Iterable[LaidOut]) -> None:
        self._file, self._lock = tempfile.SpooledTemporaryFile(_IN_MEMORY), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        sizes, ends = [np.empty((0, 3), np.int64)], [np.zeros(1, np.int64)]
        for tokens, starts, part_sizes in parts:
            windows = np.append(0, np.cumsum(part_sizes[:, 0]))
            edges = np.append(0, np.cumsum(tokens.sizes))[windows]
            fields = split(tokens.sizes, windows), split(starts, windows), split(tokens.ids, edges)
            values = np.concatenate([x for text in zip(*fields, strict=True) for x in text], dtype=np.int32)
            self._file.write(values.tobytes())
            sizes.append(part_sizes)
            ends.append(ends[-1][-1] + 4 * (2 * windows + edges)[1:])
        self.sizes, self._ends = np.concatenate(sizes), np.concatenate(ends)

    def _text(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its windows' sizes and starts, and their tokens."""
        with self._lock:
            self._file.seek(self._ends[index])
            values = np.frombuffer(self._file.read(self._ends[index + 1] - self._ends[index]), np.int32)
        count = self.sizes[index, 0]
        return values[:count], values[count : 2 * count], values[2 * count :]

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        texts = [(np.empty(0, np.int32),) * 3, *map(self._text, indices.tolist())]
        sizes, starts, ids = map(np.concatenate, zip(*texts, strict=True))
        return pack(Tokens(ids, sizes), self.sizes[indices, 0], starts, shape)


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
class StreamingEncoder(BaseEncoder):
    """The windows of `source`, as tokens for its transformer."""

    source: VectorEncoder
    fine_tune: bool = False
    rematerialise: bool = False

    @property
    def dim(self) -> int:
        return self.source.dim

    @property
    def module(self) -> Transformer:
        plain = self.source.pretrained.module
        return InStep(plain.architecture, plain.dtype, self.fine_tune and self.rematerialise)

    @property
    def params(self) -> Any:
        return self.source.pretrained.params

    @property
    def reads_once(self) -> bool:
        return True

    def spans(self, text: str) -> list[Span]:
        return self.source.spans(text)

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        return self.source.offsets(texts)

    def read(self, texts: Sequence[str]) -> PackedRows:
        with self.source.workers(texts) as workers:
            return PackedRows(workers.map(Reader.lay_out, self.source.chunks(texts, "Tokenising")))

    def phrase_tokens(self, phrases: Sequence[str]) -> PackedRows:
        tokens = Tokens.of(self.source.pretrained.tokenizer(list(map(self.source.cutter.phrase, phrases))))
        return PackedRows([LaidOut.of(tokens, np.ones_like(tokens.sizes))] if len(phrases) else [])

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self.phrase_tokens(phrases) if self.fine_tune else self.source.read_phrases(phrases)

    def anchors(self, inputs: Any, devices: Devices) -> Any:
        """A step that fine-tunes encodes them again, so they are packed, and each device takes a share."""
        if not isinstance(inputs, Packed):
            return super().anchors(inputs, devices)
        real = inputs.windows.reshape(len(inputs.tokens), -1)[:, : inputs.tokens.shape[1]] != PAD
        each = -(-len(real) // devices.count)
        counts = np.diff(np.minimum(np.arange(devices.count + 1) * each, len(real)))
        tokens, starts, sizes = LaidOut.of(Tokens(inputs.tokens[real], real.sum(axis=1)), counts)
        _, capacity, longest = sizes.max(axis=0)
        lines = pack(tokens, counts, starts, (devices.count, each, int(rung(capacity)), int(bucket(longest))))
        return Anchors(devices.split(lines), devices.replicate(np.zeros(len(real), np.int8)))

    def trained(self, params: Any) -> VectorEncoder:
        pretrained = self.source.pretrained
        return VectorEncoder(pretrained if params is None else pretrained.with_params(params), self.source.windows)
