"""The light kind: a table of words that starts from a transformer's embeddings of them."""

import json
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import sample_texts
from protolens_jax.encoders.base import WEIGHTS, BaseEncoder, Cost, Read
from protolens_jax.encoders.distil import distil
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

    def build(self, config: Config, texts: Sequence[str]) -> BaseEncoder:
        return distil(texts, self.through_cache(config), config.encoder, config.windows.length, config.train.seed)

    def load(self, description: Mapping[str, Any], read: Read) -> BaseEncoder:
        return LightEncoder(Vocabulary(json.loads(read(WORDS))), read_tensors(read(WEIGHTS)))

    def default_epochs(self, config: Config, texts: Sequence[str], n_classes: int) -> int:
        return int(np.clip(round(_WORDS_TO_TRAIN_ON / max(_words(texts), 1)), *_EPOCHS))

    def cost(self, config: Config, train: Sequence[str], others: int) -> Cost:
        teacher, vocabulary = self.pretrained.architecture, config.encoder.light_vocabulary
        distilling = 2 * vocabulary * teacher.flops_per_token / ENCODING_EFFICIENCY
        steps = _WINDOWS_PER_WORD * _words(train) * config.train.epochs * _FLOPS_PER_WINDOW_STEP
        return Cost(distilling + steps, vocabulary * (2.0 * teacher.dim + 9 * 4 * config.encoder.light_dim))
