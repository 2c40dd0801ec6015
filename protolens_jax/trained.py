"""A finished model: everything that prediction, explanation and storage need."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.batches import chunks
from protolens_jax.data.splits import Examples
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import BaseEncoder
from protolens_jax.extensions import BUILT_IN, Extensions
from protolens_jax.heads.base import Head, Linear
from protolens_jax.model.network import Network, Params
from protolens_jax.records import Example
from protolens_jax.scoring import Arrays, Scorer, embed_phrases, embed_windows, score
from protolens_jax.targets.one_label import ONE_LABEL, OneLabel

_CHUNK_TEXTS = 8192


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
    """`params` are the network's, less the encoder's own, which `encoder` holds. `head` turns its scores into logits.

    `cards` are in the order of the prototypes.
    """

    config: Config
    encoder: BaseEncoder
    params: Params
    head: Head
    classes: np.ndarray
    class_weights: np.ndarray
    cards: tuple[Card, ...]
    next_id: int
    """For the next prototype to be added, so that a removed one's id is never used again."""
    extensions: Extensions = BUILT_IN
    targets: OneLabel = ONE_LABEL

    @property
    def network(self) -> Network:
        return self.extensions.build_network(self.config.model, len(self.cards), len(self.classes), self.encoder)

    @property
    def network_params(self) -> Params:
        """All that `network` takes, the encoder's parameters included."""
        return self.params | ({} if self.encoder.module is None else {"encoder": self.encoder.params})

    @property
    def summary(self) -> Linear:
        """The head, or the linear layer that stands for it."""
        return Linear.of(self.params)

    @functools.cached_property
    def _scorer(self) -> Scorer:
        devices = Devices()
        return Scorer(self.network, self.targets, devices.replicate(self.network_params), devices, self.head)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return TrainedModel, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def with_head(self, head: Head) -> "TrainedModel":
        return dataclasses.replace(self, head=head, params=self.params | head.summary(len(self.cards)).as_params())

    def cached(self, *, progress: bool = False) -> "TrainedModel":
        """The same model, through the embedding cache, for texts that are scored more than once."""
        return dataclasses.replace(self, encoder=self.encoder.cached(self.config, progress=progress))

    def score(self, texts: Sequence[str], *wanted: str) -> Arrays:
        """The named outputs of the forward pass for each text."""
        parts = map(self.encoder.read, chunks(texts, _CHUNK_TEXTS, self.encoder.chunk_characters, len))
        return score(self._scorer, parts, len(texts), wanted)

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        return self.score(texts, "logits")["logits"]

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        return self.targets.probabilities(self.logits(texts))

    def measure(self, logits: np.ndarray, examples: Examples) -> dict[str, Any]:
        """The metrics of these logits for `examples`."""
        return self.targets.measure(logits, examples.labels, self.classes)

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        """Each phrase's unit vector in the prototypes' space."""
        return embed_phrases(self._scorer, self.encoder.read_phrases(phrases))

    def embed_windows(self, texts: Sequence[str]) -> list[np.ndarray]:
        """For each text, its windows' unit vectors in the prototypes' space."""
        parts = map(self.encoder.read, chunks(texts, _CHUNK_TEXTS, self.encoder.chunk_characters, len))
        return [vectors for rows in parts for vectors in embed_windows(self._scorer, rows)]
