"""What the network asks of an encoder. This imports no JAX."""

import abc
import dataclasses
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from protolens_jax.data.splits import Subset
from protolens_jax.encoders.preprocessing import Packed, TokenLayout, pack
from protolens_jax.runtime.model import ENCODER, TOKENIZER, Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import tensor_bytes
from protolens_jax.runtime.transformer import Tokens
from protolens_jax.text.clauses import Cutter
from protolens_jax.text.ragged import chunks, round_up, split, spread
from protolens_jax.text.words import Span

if TYPE_CHECKING:
    from protolens_jax.data.devices import Devices


class Rows:
    """Texts that are ready to be put in batches.

    Attributes:
        sizes: Integers, [N, 1 or more]: each text's number of windows, then any other length to pad.
        offsets: Those of all the windows, [W, 2], if reading the texts found them.
    """

    offsets: np.ndarray | None = None

    def __init__(
        self, sizes: np.ndarray, take: Callable[[np.ndarray, tuple[int, ...]], Any], offsets: np.ndarray | None = None
    ) -> None:
        self.sizes, self._take, self.offsets = sizes, take, offsets

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        """The network's inputs for these texts, padded to `shape`: rows, then one length for each size."""
        return self._take(indices, shape)


class Stored(NamedTuple):
    """An encoder's part of a saved model: entries for `model.json`, and files by name."""

    description: dict[str, Any]
    files: dict[str, bytes]


class Encoder(abc.ABC):
    """Turns texts into inputs on the host. `module` turns those into window embeddings on the device."""

    reader: ClassVar[str] = "transformer"
    """What an explanation says that its text was read by."""

    @property
    @abc.abstractmethod
    def dim(self) -> int:
        """The length of an embedding."""

    @property
    def module(self) -> Any:
        """A Flax module that maps inputs to [B, T, dim], or None if the inputs are embeddings already."""
        return None

    @property
    def params(self) -> Any:
        """The parameters of `module`."""
        return None

    @property
    def reads_once(self) -> bool:
        """Whether the `Rows` of all training texts can be kept. Otherwise texts are read again for each batch."""
        return self.module is None

    @abc.abstractmethod
    def spans(self, text: str) -> Sequence[Span]:
        """The offsets of the text's windows, in order."""

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        """The `spans` of each text, [T, 2]."""
        return (np.array(self.spans(text), np.int64).reshape(-1, 2) for text in texts)

    @abc.abstractmethod
    def read(self, texts: Sequence[str]) -> Rows:
        """The windows of `texts`."""

    @abc.abstractmethod
    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        """Each phrase as a single window."""

    def anchors(self, inputs: Any, devices: "Devices") -> Any:
        """The inputs of the prototypes' phrases, on the devices, as a training step takes them."""
        return devices.replicate(devices.from_process_0(inputs))

    def trained(self, params: Any) -> Any:
        """What a finished model keeps of this encoder, given the final parameters of `module`."""
        return self

    def stored(self) -> Stored:
        raise NotImplementedError(f"A finished model does not keep a {type(self).__name__}.")

    def cached(self, cache_dir: str, *, progress: bool = False) -> "Encoder":
        """Give an encoder that remembers its work, for texts that are scored more than once."""
        return self


@dataclasses.dataclass(frozen=True)
class CuttingEncoder(Encoder):
    """An encoder whose windows are those of a `Cutter`."""

    cutter: Cutter

    def spans(self, text: str) -> Sequence[Span]:
        return self.cutter.spans(text)

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        return self.cutter.offsets(texts)


def _halved(tree: Any) -> Any:
    """Convert arrays to float16 wherever that loses nothing, as for a transformer that was trained in it."""
    if isinstance(tree, dict):
        return {name: _halved(part) for name, part in tree.items()}
    return half if np.abs(tree).max() < 2**15 and (tree == (half := np.asarray(tree, np.float16))).all() else tree


def stored_encoder(encoder: Pretrained | Encoder) -> Stored:
    if isinstance(encoder, Encoder):
        return encoder.stored()
    files = {ENCODER: tensor_bytes(_halved(encoder.params)), TOKENIZER: encoder.tokenizer_json.encode()}
    return Stored({"architecture": encoder.architecture.described(), "prompt": encoder.prompt}, files)


def pretrained_of(model: Model) -> Pretrained | None:
    return model.encoder if isinstance(model.encoder, Pretrained) else getattr(model.encoder, "pretrained", None)


# The ways of making `Rows`. This imports no JAX.

_IN_MEMORY = 2**26
"""Tokenised texts move to a temporary file beyond this many bytes."""


def vector_rows(
    vectors: np.ndarray, counts: np.ndarray, places: np.ndarray | None = None, offsets: np.ndarray | None = None
) -> Rows:
    """Texts with these `counts` of windows, whose embeddings lie at `places` in `vectors`, or else in order."""
    edges = np.append(0, np.cumsum(counts, dtype=np.int64))

    def take(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        batch = np.zeros((*shape[:2], vectors.shape[1]), vectors.dtype)
        for row, index in enumerate(indices):
            own = slice(edges[index], edges[index + 1])
            batch[row, : own.stop - own.start] = vectors[own if places is None else places[own]]
        return batch

    return Rows(np.diff(edges)[:, None], take, offsets)


def combined_rows(combine: Callable[..., Any], *parts: Rows) -> Rows:
    """The same texts in several forms, whose batches are the arguments of `combine`."""
    return Rows(parts[0].sizes, lambda *which: combine(*(part.take(*which) for part in parts)), parts[0].offsets)


def some_rows(rows: Rows, chosen: np.ndarray) -> Rows:
    counts = rows.sizes[:, 0]
    offsets = (
        None if rows.offsets is None else rows.offsets[spread((np.cumsum(counts) - counts)[chosen], counts[chosen])]
    )
    return Rows(rows.sizes[chosen], lambda indices, shape: rows.take(chosen[indices], shape), offsets)


def lazy_rows(encoder: Encoder, texts: Sequence[str], devices: "Devices") -> Rows:
    """Make rows that keep only their sizes.

    Each process measures its own shard, and reads its own part of each batch.
    """
    places = np.arange(round_up(len(texts), devices.processes)) % len(texts)
    shard = Subset(texts, places[devices.rank :: devices.processes])
    sizes = np.concatenate([encoder.read(chunk).sizes for chunk in chunks(shard, 1024, 1_000_000, len)])
    return Rows(
        devices.gather(sizes).swapaxes(0, 1).reshape(len(places), -1)[: len(texts)],
        lambda indices, shape: encoder.read(list(Subset(texts, indices))).take(np.arange(len(indices)), shape),
    )


def packed_rows(parts: Iterable[TokenLayout]) -> Rows:
    """Texts that are tokenised and laid out once. When they are many, they wait in a temporary file."""
    file, lock = tempfile.SpooledTemporaryFile(_IN_MEMORY), threading.Lock()  # noqa: SIM115
    each_size, each_end = [np.empty((0, 3), np.int64)], [np.zeros(1, np.int64)]
    for tokens, starts, part_sizes in parts:
        windows = np.append(0, np.cumsum(part_sizes[:, 0]))
        edges = np.append(0, np.cumsum(tokens.sizes))[windows]
        fields = split(tokens.sizes, windows), split(starts, windows), split(tokens.ids, edges)
        file.write(np.concatenate([x for text in zip(*fields, strict=True) for x in text], dtype=np.int32).tobytes())
        each_size.append(part_sizes)
        each_end.append(each_end[-1][-1] + 4 * (2 * windows + edges)[1:])
    sizes, ends = np.concatenate(each_size), np.concatenate(each_end)

    def text(index: int) -> list[np.ndarray]:
        """Its windows' sizes and starts, and their tokens."""
        with lock:
            file.seek(ends[index])
            values = np.frombuffer(file.read(ends[index + 1] - ends[index]), np.int32)
        return np.split(values, [sizes[index, 0], 2 * sizes[index, 0]])

    def take(indices: np.ndarray, shape: tuple[int, ...]) -> Packed:
        own, starts, ids = map(
            np.concatenate, zip([np.empty(0, np.int32)] * 3, *map(text, indices.tolist()), strict=True)
        )
        return pack(Tokens(ids, own), sizes[indices, 0], starts, shape)

    weakref.finalize(take, file.close)
    return Rows(sizes, take)
