"""What the network asks of an encoder. This imports no JAX."""

import abc
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from protolens_jax.runtime.folder import ENCODER, TOKENIZER
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.serialise import tensor_bytes
from protolens_jax.text.windows import Cutter
from protolens_jax.text.words import Span

if TYPE_CHECKING:
    from protolens_jax.devices import Devices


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
        return devices.replicate(devices.of_the_first(inputs))

    def trained(self, params: Any) -> Any:
        """What a finished model keeps of this encoder, given the final parameters of `module`."""
        return self

    def stored(self) -> Stored:
        raise NotImplementedError(f"A finished model does not keep a {type(self).__name__}.")

    def cached(self, cache_dir: str, *, progress: bool = False) -> "Encoder":
        """One that remembers its work, for texts that are scored more than once."""
        return self


@dataclasses.dataclass(frozen=True)
class CuttingEncoder(Encoder):
    """One whose windows are those of a `Cutter`."""

    cutter: Cutter

    def spans(self, text: str) -> Sequence[Span]:
        return self.cutter.spans(text)

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        return self.cutter.offsets(texts)


LEXICON, LIGHT_WORDS = "lexicon.safetensors", "words.json"
"""The files of retired encoders."""


def _halved(tree: Any) -> Any:
    """In float16 wherever that loses nothing, as for the weights of a transformer that was trained in it."""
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
