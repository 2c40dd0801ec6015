"""The settings that follow the data where the user leaves them at 0: window length, epochs and prototypes."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from protolens_jax.config import MAX_PROTOTYPES, Config
from protolens_jax.data.splits import Examples, Origin, sample_texts
from protolens_jax.encoders.base import Encoder
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.targets import Targets
from protolens_jax.text.clauses import Cutter

_LENGTHS = (5, 12)
"""The least and the most words in a window, where that is chosen from the texts."""
OPINION_LENGTH = 20
"""The opinion reader does better on a clause that is not cut short. Longer windows than this blur their subjects."""
_SHORT_WINDOW = 3
"""With several labels, short texts also get windows of this many words."""
_SHORT_TEXT = 40
"""Texts are short if they have at most this many words on average."""
_REQUEST = 20
"""Texts with at most this many words on average may be requests, which say one thing each."""
_LONGEST_REQUEST = 48
"""A request of up to this many words is read as one window."""
_FEWEST_INTENTS = 4
"""With fewer classes, short texts are more likely opinions, whose clauses may disagree."""
TOO_FEW_PHRASES = "The training texts hold fewer than two distinct phrases. Check the text column."
_WINDOWS_TO_TRAIN_ON = 500_000
"""The paper's network trains on about this many windows over all its epochs."""
_FEWEST_EPOCHS = 3
"""It trains for at least this many, since the prototypes are aligned between them."""
_MOST_EPOCHS = 10
"""It trains for at most this many, with one label for each text."""


def _mean_words(texts: Sequence[str]) -> float:
    return float(np.diff(Cutter().words(list(sample_texts(texts))).texts).mean())


def _length(config: Config, texts: Sequence[str]) -> int:
    """Choose the window length.

    It is no more than the average text's, and shorter ones cost accuracy on short texts.
    """
    if config.windows.stride:
        return max(_LENGTHS[1], config.windows.stride)
    return int(np.clip(round(_mean_words(texts)), *_LENGTHS))


def with_windows(
    config: Config, texts: Sequence[str], n_classes: int, targets: Targets, *, of_moods: bool = False
) -> Config:
    """Choose the windows that suit the texts.

    Short texts of several classes mostly say one thing each, and are best read whole. With several labels, a short text
    has several topics within one clause, and takes short windows too.
    """
    windows, chosen = config.windows, {}
    if config.model.score == "nearest" and not (windows.length or windows.stride or windows.short or windows.whole):
        if of_moods:
            return config.updated({"windows.length": OPINION_LENGTH})
        if targets.several and _mean_words(texts) <= _SHORT_TEXT:
            chosen["windows.short"] = _SHORT_WINDOW
        elif n_classes >= _FEWEST_INTENTS and _mean_words(texts) <= _REQUEST:
            chosen |= {"windows.whole": _LONGEST_REQUEST, "windows.parts": config.model.adapter}
    return config.updated(chosen, {"windows.length": windows.length or _length(config, texts)})


def windows_per_text(cutter: Cutter | Encoder, texts: Sequence[str]) -> float:
    return statistics.mean(map(len, cutter.offsets(sample_texts(texts))))


def with_epochs(config: Config, cutter: Cutter, train: Examples) -> Config:
    """Choose the epochs. The paper's network takes more for less text, for many classes and for several labels."""
    more_windows, more_epochs = (1.5, 4) if train.labels.ndim == 2 else (1, 1)
    most = min(_FEWEST_EPOCHS + len(train.classes()), _MOST_EPOCHS) * more_epochs
    passes = round(more_windows * _WINDOWS_TO_TRAIN_ON / max(len(train) * windows_per_text(cutter, train.texts), 1))
    if config.model.score == "nearest":  # Its class MLP has been trained before these.
        passes = most = 2
    return config.updated({"train.epochs": config.train.epochs or min(max(passes, _FEWEST_EPOCHS), most)})


def prototype_count(config: Config, train: Examples, encoder: Encoder) -> int:
    """Choose K. In the default network each prototype stands for one way of saying a thing, so there can be many."""
    n_classes = len(train.classes())
    if config.model.n_prototypes:
        return config.model.n_prototypes
    if config.model.head == "tree" and config.model.score == "nearest":  # A path can ask about only a few.
        return max(2 * n_classes, 8)
    if config.model.score != "nearest":
        return max(3 * n_classes, int(np.clip(math.isqrt(len(train)), 24, 64)))
    windows = round(windows_per_text(encoder, train.texts) * len(train))
    guessed = train.of_origin(Origin.GUESSED)
    each = (
        6
        if config.train.epochs
        else int(np.clip(math.ceil((~guessed).sum() / n_classes), 6, 16)) + 4 * bool(guessed.any())
    )
    return min(max(each * n_classes, int(np.clip(math.isqrt(windows), 24, 512))), MAX_PROTOTYPES)


def check_count(found: int, asked: int, n_classes: int) -> None:
    """Compare the prototypes that the texts could carry with the number that the user `asked` for, or 0."""
    if found < 2:
        raise ProtoLensError(TOO_FEW_PHRASES)
    if 0 < asked < n_classes:
        notify(
            [
                f"With {asked} prototypes for {n_classes} classes, {n_classes - asked} classes get none and will "
                "rarely be predicted. Ask for more, or leave the number to be chosen."
            ]
        )
    if found < asked:
        notify([f"Using {found} prototypes instead of {asked}: the training texts hold no more distinct phrases."])
