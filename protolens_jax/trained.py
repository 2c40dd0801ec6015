"""A finished model: everything that prediction, explanation and storage need."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.batches import chunks
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import Encoder
from protolens_jax.explain.parts import Example
from protolens_jax.model.network import Network, Params
from protolens_jax.scoring import Arrays, embed_phrases, score

# A chunk's windows are in memory together. As embeddings they are far larger than as word numbers.
_CHUNK_TEXTS = 8192
_CHUNK_CHARACTERS = {"transformer": 400_000, "light": 3_000_000}


@dataclasses.dataclass(frozen=True)
class Card:
    """What is known of a prototype besides its parameters. `id` survives edits of the model. `owner` is
    the number of the class that its phrase came from, or was typed for.
    """

    id: int
    owner: int
    examples: tuple[Example, ...]
    usage: float = 0.0
    name: str | None = None
    typed: bool = False
    n_texts: int | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedModel:
    """`params` lacks the encoder's own, which `encoder` holds. `cards` are in the order of the prototypes."""

    config: Config
    encoder: Encoder
    params: Params
    classes: np.ndarray
    class_weights: np.ndarray
    cards: tuple[Card, ...]
    next_id: int
    """For the next prototype to be added, so that a removed one's id is never used again."""

    @property
    def network(self) -> Network:
        shape = dataclasses.replace(self.config.model, n_prototypes=len(self.cards))
        return Network(shape, len(self.classes), self.encoder.dim, self.encoder.module)

    @functools.cached_property
    def _placed(self) -> tuple[Params, Devices]:
        devices = Devices()
        own = {} if self.encoder.module is None else {"encoder": self.encoder.params}
        return devices.replicate(self.params | own), devices

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return TrainedModel, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def score(self, texts: Sequence[str], *wanted: str) -> Arrays:
        """The named outputs of the forward pass for each text."""
        params, devices = self._placed
        parts = map(self.encoder.read, chunks(texts, _CHUNK_TEXTS, _CHUNK_CHARACTERS[self.config.encoder.kind], len))
        return score(self.network, params, parts, len(texts), wanted, devices)

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        """Each phrase's unit vector in the prototypes' space."""
        params, devices = self._placed
        return embed_phrases(self.network, params, self.encoder.read_phrases(phrases), devices)
