"""A user's own encoder: a `WindowEncoder`, or an object that follows the lower-level `Encoder` protocol."""

import abc
import copy
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import flax.linen as nn
import numpy as np

from protolens_jax.config import Config
from protolens_jax.config.idle import Idle
from protolens_jax.config.recipes import Recipe
from protolens_jax.encoders.base import WEIGHTS, BaseEncoder, EncoderKind, Read, Stored
from protolens_jax.encoders.protocol import Rows
from protolens_jax.encoders.vectors import VectorRows
from protolens_jax.errors import ProtoLensError
from protolens_jax.serialise import read_tensors, tensor_bytes
from protolens_jax.text.windows import Cutter
from protolens_jax.text.words import Span

_STRINGS_PER_CALL = 4096
_OF_A_TRANSFORMER = (
    "encoder.name", "encoder.dtype", "encoder.cache_dir", "encoder.mode", "encoder.max_cache_gb",
    "encoder.rematerialise", "encoder.light_dim", "encoder.light_vocabulary", "encoder.word_dropout",
)  # fmt: skip


class WindowEncoder(abc.ABC):
    """An encoder of your own: strings in, vectors out. ProtoLens cuts the windows, batches them and saves the result.

    Attributes:
        dim: The length of an embedding. It may be set in `fitted` and `restored`.
        defaults: Settings that suit this encoder, by dotted name. The user's own lie over them.
    """

    dim: int
    defaults: ClassVar[Mapping[str, Any]] = {}

    @abc.abstractmethod
    def encode(self, strings: Sequence[str]) -> np.ndarray:
        """[N, dim]. Each row must depend on its own string alone, or the spans mean nothing."""

    def fitted(self, texts: Sequence[str]) -> Self:
        """The encoder to use, after seeing the training texts. It is called on a copy, and may change that.

        A resumed run calls it again, so seed anything random.
        """
        return self

    def state(self) -> Mapping[str, np.ndarray]:
        """What `fitted` learned, as arrays of numbers to save with the model."""
        return {}

    def restored(self, state: Mapping[str, np.ndarray]) -> Self:
        """The fitted encoder again, from what `state` gave. It is called on a copy, and may change that."""
        return self


@dataclasses.dataclass(frozen=True)
class _Own(BaseEncoder):
    source: Any
    reader = "custom"

    @property
    def dim(self) -> int:
        return int(self.source.dim)

    def title(self, config: Config) -> str:
        return type(self.source).__name__


@dataclasses.dataclass(frozen=True)
class _OwnWindows(_Own):
    cutter: Cutter

    def spans(self, text: str) -> Sequence[Span]:
        return self.cutter.spans(text)

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        return self.cutter.offsets(texts)

    def read(self, texts: Sequence[str]) -> Rows:
        return self._read(list(self.cutter.strings(texts)))

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self._read([[self.cutter.phrase(phrase)] for phrase in phrases])

    def _read(self, groups: list[list[str]]) -> Rows:
        first: dict[str, int] = {}
        rows = np.array([first.setdefault(string, len(first)) for strings in groups for string in strings], np.int64)
        vectors, distinct = np.empty((len(first), self.dim), np.float32), list(first)
        for start in range(0, len(distinct), _STRINGS_PER_CALL):
            strings = distinct[start : start + _STRINGS_PER_CALL]
            found = np.asarray(self.source.encode(strings))
            if found.shape != (len(strings), self.dim) or not np.isfinite(found).all():
                raise ProtoLensError(
                    f"{type(self.source).__name__}.encode must return finite numbers in a dense array of shape "
                    f"{(len(strings), self.dim)}, one row for each string, and it returned shape {found.shape}."
                )
            vectors[start : start + len(strings)] = found
        return VectorRows(vectors, rows, [len(strings) for strings in groups])

    def stored(self) -> Stored:
        return Stored({}, {WEIGHTS: tensor_bytes(dict(self.source.state()))})


@dataclasses.dataclass(frozen=True)
class _OwnInputs(_Own):
    @property
    def module(self) -> nn.Module | None:
        return self.source.module

    @property
    def params(self) -> Any:
        return self.source.params

    def spans(self, text: str) -> Sequence[Span]:
        return self.source.spans(text)

    def read(self, texts: Sequence[str]) -> Rows:
        return self.source.read(texts)

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self.source.read_phrases(phrases)

    def trained(self, params: Any) -> BaseEncoder:
        return _OwnInputs(self.source.trained(params))

    def trains(self, config: Config) -> bool:
        return config.encoder.fine_tune or config.encoder.kind == "light"

    def stored(self) -> Stored:
        return Stored({}, {WEIGHTS: tensor_bytes(self.params or {})})


class OwnKind(EncoderKind):
    """A saved model holds the encoder's arrays and never its code, so loading takes the encoder again."""

    def __init__(self, config: Config, encoder: Any) -> None:
        super().__init__(config)
        self._encoder = encoder

    def fingerprint(self) -> str:
        return type(self._encoder).__name__

    def build(self, config: Config, texts: Sequence[str]) -> BaseEncoder:
        if isinstance(self.earlier, BaseEncoder):
            return self.earlier
        if not isinstance(self._encoder, WindowEncoder):
            return _OwnInputs(self._encoder)
        return self._windows(copy.deepcopy(self._encoder).fitted(texts), "fitted", config)

    def load(self, description: Mapping[str, Any], read: Read) -> BaseEncoder:
        state = read_tensors(read(WEIGHTS))
        if not isinstance(self._encoder, WindowEncoder):
            return _OwnInputs(self._encoder.trained(state or None))
        return self._windows(copy.deepcopy(self._encoder).restored(state), "restored", self.config)

    def _windows(self, encoder: Any, method: str, config: Config) -> BaseEncoder:
        if not hasattr(encoder, "dim"):
            raise ProtoLensError(f"{self.fingerprint()}.{method} must return the encoder, with its `dim` set.")
        return _OwnWindows(encoder, Cutter(config.windows))


def is_own_encoder(encoder: Any) -> bool:
    return isinstance(encoder, WindowEncoder) or hasattr(encoder, "read_phrases")


def own_settings(encoder: Any) -> tuple[Recipe, Idle]:
    """The defaults of a user's encoder, or of None, and the settings that it does not read."""
    if encoder is None:
        return Recipe(), {}
    if isinstance(encoder, WindowEncoder):
        unread = (*_OF_A_TRANSFORMER, "encoder.fine_tune", "encoder.learning_rate")
        return Recipe(encoder.defaults), {"with your own encoder": unread}
    return Recipe(), {"with your own encoder": (*_OF_A_TRANSFORMER, "windows.stride", "windows.tight", "windows.short")}
