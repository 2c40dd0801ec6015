"""The light kind: a table of words that starts from a transformer's embeddings of them."""

import json
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples, sample_texts
from protolens_jax.encoders.base import WEIGHTS, BaseEncoder, Cost, Read
from protolens_jax.encoders.distil import distil, with_new_words
from protolens_jax.encoders.light import WORDS, LightEncoder
from protolens_jax.encoders.transformer_kind import ENCODING_EFFICIENCY, TransformerKind
from protolens_jax.encoders.vocabulary import Vocabulary
from protolens_jax.serialise import read_tensors

_EPOCHS, _WORDS_TO_TRAIN_ON = (4, 10), 30_000_000
_FLOPS_PER_WINDOW_STEP, _WINDOWS_PER_WORD = 2.2e6, 1.15


def _words(texts: Sequence[str]) -> float:
    return len(texts) * statistics.mean(len(text.split()) for text in sample_texts(texts))


class LightKind(TransformerKind):
    """The transformer is only the teacher here."""

    cheaper = ""

    def build(self, config: Config, texts: Sequence[str]) -> BaseEncoder:
        if self.earlier is not None:
            return with_new_words(self.earlier, texts, config.encoder)
        return distil(texts, self.through_cache(config), config.encoder, config.windows.length, config.train.seed)

    def notices(self, texts: Sequence[str]) -> list[str]:
        """It learns its own words, so it reads any script."""
        return []

    def load(self, description: Mapping[str, Any], read: Read) -> BaseEncoder:
        return LightEncoder(Vocabulary(json.loads(read(WORDS))), read_tensors(read(WEIGHTS)))

    def default_epochs(self, config: Config, train: Examples) -> int:
        return int(np.clip(round(_WORDS_TO_TRAIN_ON / max(_words(train.texts), 1)), *_EPOCHS))

    def cost(self, config: Config, train: Sequence[str], others: int) -> Cost:
        steps = _WINDOWS_PER_WORD * _words(train) * config.train.epochs * _FLOPS_PER_WINDOW_STEP
        if self.earlier is not None:
            return Cost(steps, 0.0)
        teacher, vocabulary = self.pretrained.architecture, config.encoder.light_vocabulary
        distilling = 2 * vocabulary * teacher.flops_per_token / ENCODING_EFFICIENCY
        return Cost(distilling + steps, vocabulary * (2.0 * teacher.dim + 9 * 4 * config.encoder.light_dim))
