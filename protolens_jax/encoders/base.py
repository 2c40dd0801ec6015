"""What the network asks of an encoder. This imports no JAX."""

import abc
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from protolens_jax.data.splits import Subset
from protolens_jax.encoders.rows import Rows
from protolens_jax.runtime.folder import ENCODER, TOKENIZER
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import tensor_bytes
from protolens_jax.text.chunks import chunks
from protolens_jax.text.cutter import Cutter
from protolens_jax.text.ragged import round_up
from protolens_jax.text.words import Span

if TYPE_CHECKING:
    from protolens_jax.data.devices import Devices


_LARGEST_HALF = 2**15
"""Numbers under this cannot overflow in float16."""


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


def _halve_where_exact(tree: Any) -> Any:
    """Convert arrays to float16 wherever that loses nothing, as for a transformer that was trained in it."""
    if isinstance(tree, dict):
        return {name: _halve_where_exact(part) for name, part in tree.items()}
    if np.abs(tree).max() >= _LARGEST_HALF:
        return tree
    half = np.asarray(tree, np.float16)
    return half if np.array_equal(tree, half) else tree


def stored_encoder(encoder: Pretrained | Encoder) -> Stored:
    if isinstance(encoder, Encoder):
        return encoder.stored()
    files = {ENCODER: tensor_bytes(_halve_where_exact(encoder.params)), TOKENIZER: encoder.tokenizer_json.encode()}
    return Stored({"architecture": encoder.architecture.described(), "prompt": encoder.prompt}, files)


def pretrained_of(model: Model) -> Pretrained | None:
    return model.encoder if isinstance(model.encoder, Pretrained) else getattr(model.encoder, "pretrained", None)


def lazy_rows(encoder: Encoder, texts: Sequence[str], devices: "Devices") -> Rows:
    """Make rows that keep only their sizes.

    Each process measures its own shard, and reads its own part of each batch.
    """
    places = np.arange(round_up(len(texts), devices.processes)) % len(texts)
    shard = Subset(texts, places[devices.rank :: devices.processes])
    sizes = np.concatenate([encoder.read(chunk).sizes for chunk in chunks(shard, 1024, 1_000_000, len)])
    all_sizes = devices.gather(sizes).swapaxes(0, 1).reshape(len(places), -1)[: len(texts)]

    def take(indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        return encoder.read(list(Subset(texts, indices))).take(np.arange(len(indices)), shape)

    return Rows(all_sizes, take)
