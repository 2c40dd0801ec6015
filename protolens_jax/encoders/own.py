"""A user's own encoder: a `WindowEncoder`, or any object with the members of `Encoder`. This imports no JAX."""

import abc
import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from protolens_jax.config.config import Defaults
from protolens_jax.config.unused import UnusedSettings
from protolens_jax.encoders.base import CuttingEncoder, Encoder, Stored
from protolens_jax.encoders.rows import Rows, vector_rows
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.folder import ENCODER
from protolens_jax.runtime.tensors import Params, tensor_bytes
from protolens_jax.text.chunks import batches
from protolens_jax.text.cutter import Cutter
from protolens_jax.text.words import Span

_STRINGS_PER_CALL = 4096
"""A user's `encode` gets at most this many strings at a time."""
_OF_A_TRANSFORMER = ("encoder.name", "encoder.dtype", "encoder.cache_dir", "encoder.mode", "encoder.tuned_layers")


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
        """Give a vector for each string, [N, dim].

        Each must depend on its own string alone, or the spans mean nothing.
        """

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
class _OwnWindows(CuttingEncoder):
    source: WindowEncoder

    reader = "custom"

    @property
    def dim(self) -> int:
        return int(self.source.dim)

    @property
    def title(self) -> str:
        return type(self.source).__name__

    def read(self, texts: Sequence[str]) -> Rows:
        counts = [np.empty(0, np.intp)]
        offsets = [np.empty((0, 2), np.intp)]
        strings = []
        for windows in map(self.cutter.cut, batches(texts)):
            counts.append(np.diff(windows.edges))
            offsets.append(windows.offsets)
            strings += self.cutter.strings(windows)
        return self._encode_rows(strings, np.concatenate(counts), np.concatenate(offsets))

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self._encode_rows(list(map(self.cutter.phrase, phrases)), np.ones(len(phrases), np.intp))

    def _encode_rows(self, strings: list[str], counts: np.ndarray, offsets: np.ndarray | None = None) -> Rows:
        first: dict[str, int] = {}
        places = np.array([first.setdefault(string, len(first)) for string in strings], np.int64)
        distinct = list(first)
        vectors = np.empty((len(distinct), self.dim), np.float32)
        for start in range(0, len(distinct), _STRINGS_PER_CALL):
            some = distinct[start : start + _STRINGS_PER_CALL]
            found = np.asarray(self.source.encode(some))
            if found.shape != (len(some), self.dim) or not np.isfinite(found).all():
                raise ProtoLensError(
                    f"{self.title}.encode must return finite numbers in a dense array of shape "
                    f"{(len(some), self.dim)}, one row for each string, and it returned shape {found.shape}."
                )
            vectors[start : start + len(some)] = found
        return vector_rows(vectors, counts, places, offsets)

    def stored(self) -> Stored:
        return Stored({}, {ENCODER: tensor_bytes(dict(self.source.state()))})


@dataclasses.dataclass(frozen=True)
class _OwnInputs(Encoder):
    source: Any

    reader = "custom"

    @property
    def dim(self) -> int:
        return int(self.source.dim)

    @property
    def title(self) -> str:
        return type(self.source).__name__

    @property
    def module(self) -> Any:
        return self.source.module

    @property
    def params(self) -> Any:
        return self.source.params

    def spans(self, text: str) -> Sequence[Span]:
        return self.source.spans(text)

    def read(self, texts: Sequence[str]) -> Rows:
        rows = self.source.read(texts)
        return Rows(rows.sizes, rows.take)

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        rows = self.source.read_phrases(phrases)
        return Rows(rows.sizes, rows.take)

    def trained(self, params: Any) -> Encoder:
        return _OwnInputs(self.source.trained(params))

    def stored(self) -> Stored:
        return Stored({}, {ENCODER: tensor_bytes(self.params or {})})


def _prepare_copy(method: str, encoder: WindowEncoder, argument: Any, cutter: Cutter) -> Encoder:
    ready = getattr(copy.deepcopy(encoder), method)(argument)
    if not hasattr(ready, "dim"):
        raise ProtoLensError(f"{type(encoder).__name__}.{method} must return the encoder, with its `dim` set.")
    return _OwnWindows(cutter, ready)


def fitted_encoder(encoder: Any, cutter: Cutter, texts: Sequence[str]) -> Encoder:
    return (
        _prepare_copy("fitted", encoder, texts, cutter) if isinstance(encoder, WindowEncoder) else _OwnInputs(encoder)
    )


def restored_encoder(encoder: Any, cutter: Cutter, state: Params) -> Encoder:
    """Restore a user's `encoder` from its `state`. A saved model holds its arrays, and never its code."""
    if isinstance(encoder, WindowEncoder):
        return _prepare_copy("restored", encoder, state, cutter)
    return _OwnInputs(encoder.trained(state or None))


def is_own_encoder(encoder: Any) -> bool:
    return isinstance(encoder, WindowEncoder) or hasattr(encoder, "read_phrases")


def own_settings(encoder: Any) -> tuple[Defaults, UnusedSettings]:
    """The defaults of a user's encoder, or of None, and the settings that it does not read."""
    if encoder is None:
        return Defaults(), {}
    if isinstance(encoder, WindowEncoder):
        unread = (*_OF_A_TRANSFORMER, "encoder.fine_tune", "encoder.learning_rate")
        return Defaults(encoder.defaults), {"with your own encoder": unread}
    cutting = ("windows.stride", "windows.tight", "windows.short", "windows.whole", "windows.parts", "windows.ignore")
    return Defaults(), {"with your own encoder": (*_OF_A_TRANSFORMER, *cutting)}
