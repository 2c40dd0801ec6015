"""The settings that follow the data where the user leaves them at 0: window length, epochs and prototypes."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from protolens_jax.config import MAX_PROTOTYPES, Config
from protolens_jax.data.splits import Examples, sample_texts
from protolens_jax.encoders.base import BaseEncoder, EncoderKind
from protolens_jax.text.windows import words_of

_LENGTHS = (5, 12)
_SHORT, _SHORT_TEXT = 3, 40


def _length(config: Config, sample: Sequence[str]) -> int:
    """A clause is no longer than the average text. Shorter ones cost several points of accuracy on short texts."""
    if config.windows.stride:
        return max(_LENGTHS[1], config.windows.stride)
    words = statistics.mean(len(words_of(text, rules=config.windows.rules)) for text in sample)
    return int(np.clip(round(words), *_LENGTHS))


def _takes_short_windows(config: Config, train: Examples) -> bool:
    """A short text has several topics within one clause. In a long one, the extra windows would cost too much."""
    windows = config.windows
    if train.labels.ndim == 1 or not config.model.competes or windows.length or windows.stride or windows.short:
        return False
    return (
        statistics.mean(len(words_of(text, rules=windows.rules)) for text in sample_texts(train.texts)) <= _SHORT_TEXT
    )


def sized(config: Config, train: Examples, kind: EncoderKind) -> Config:
    """`config` with the windows and the number of epochs chosen for these training rows."""
    if _takes_short_windows(config, train):
        config = config.updated({"windows.short": _SHORT})
    config = config.updated({"windows.length": config.windows.length or _length(config, sample_texts(train.texts))})
    epochs = config.train.epochs or kind.default_epochs(config, train)
    return config.updated({"train.epochs": epochs})


def windows_per_text(encoder: BaseEncoder, texts: Sequence[str]) -> float:
    return statistics.mean(map(len, encoder.offsets(sample_texts(texts))))


def prototype_count(config: Config, train: Examples, encoder: BaseEncoder) -> int:
    """K. Prototypes that compete each stand for one way of saying a thing, so there can be many more of them."""
    n_classes = len(train.classes())
    if config.model.n_prototypes:
        return config.model.n_prototypes
    if not config.model.competes:
        return max(3 * n_classes, int(np.clip(math.isqrt(len(train)), 24, 64)))
    windows = round(windows_per_text(encoder, train.texts) * len(train))
    for_each_class = int(np.clip(len(train) // (8 * n_classes), 3, 6))
    return min(max(for_each_class * n_classes, int(np.clip(math.isqrt(windows), 24, 512))), MAX_PROTOTYPES)
