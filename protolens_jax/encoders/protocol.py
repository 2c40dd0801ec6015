"""The least that the forward pass asks of an encoder. Both protocols are public."""

from collections.abc import Sequence
from typing import Any, Protocol

import flax.linen as nn
import numpy as np

from protolens_jax.text.words import Span


class Rows(Protocol):
    """Texts that are ready to be put in batches."""

    @property
    def sizes(self) -> np.ndarray:
        """Integers, [N, 1 or more]: each text's number of windows, then any other length to pad."""

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        """The network's inputs for these texts, padded to `shape`: rows, then one length for each size."""


class Encoder(Protocol):
    """Turns texts into inputs on the host. `module` turns those into window embeddings on the device."""

    @property
    def dim(self) -> int:
        """The length of an embedding."""

    @property
    def module(self) -> nn.Module | None:
        """Maps inputs to [B, T, dim], or None if the inputs are embeddings already."""

    @property
    def params(self) -> Any:
        """The parameters of `module`."""

    def spans(self, text: str) -> Sequence[Span]:
        """The offsets of the text's windows, in order."""

    def read(self, texts: Sequence[str]) -> Rows:
        """The windows of `texts`."""

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        """Each phrase as a single window."""

    def trained(self, params: Any) -> "Encoder":
        """The encoder that a finished model uses, given the final parameters of `module`."""
