"""What the recipes measure of the texts to choose the windows, the epochs and the number of prototypes."""

import statistics
from collections.abc import Sequence

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.splits import sample_texts
from protolens_jax.encoders.base import Encoder
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.text.cutter import Cutter

_LENGTHS = (5, 12)
"""The least and the most words in a window, where that is chosen from the texts."""
TOO_FEW_PHRASES = "The training texts hold fewer than two distinct phrases. Check the text column."


def mean_words(texts: Sequence[str]) -> float:
    """Estimate the words in a text."""
    words = Cutter().words(list(sample_texts(texts)))
    return float(np.diff(words.texts).mean())


def choose_window_length(config: Config, texts: Sequence[str]) -> int:
    """Choose the window length.

    It is no more than the average text's, and shorter ones cost accuracy on short texts.
    """
    if config.windows.stride:
        return max(_LENGTHS[1], config.windows.stride)
    return int(np.clip(round(mean_words(texts)), *_LENGTHS))


def windows_per_text(cutter: Cutter | Encoder, texts: Sequence[str]) -> float:
    return statistics.mean(map(len, cutter.offsets(sample_texts(texts))))


def check_prototype_count(found: int, asked: int, n_classes: int) -> None:
    """Compare the prototypes that the texts could carry with the number that the user `asked` for, or 0."""
    if found < 2:
        raise ProtoLensError(TOO_FEW_PHRASES)
    if 0 < asked < n_classes:
        notice = (
            f"With {asked} prototypes for {n_classes} classes, {n_classes - asked} classes get none and will "
            "rarely be predicted. Ask for more, or leave the number to be chosen."
        )
        notify([notice])
    if found < asked:
        notify([f"Using {found} prototypes instead of {asked}: the training texts hold no more distinct phrases."])
