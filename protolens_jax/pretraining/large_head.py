"""Fit the head that reads a window's kind from the large recipe's encoder.

That encoder has no adapter of ours, since the large recipe tunes one on the user's own labels.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from protolens_jax.pretraining.reader_examples import target_of
from protolens_jax.pretraining.validation import f1_by_source
from protolens_jax.reader.kinds import MOODS, Kind
from protolens_jax.reader.sentences import Sentence
from protolens_jax.reader.windows import WindowReader
from protolens_jax.runtime.moods import reader_verdicts
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.training.reader_head import as_windows, encode_windows, fit_head


def fit_large_reader(
    encoder: Pretrained, groups: Sequence[tuple[Sequence[Sentence], float]], cache: Path
) -> WindowReader:
    """Fit a head to the frozen `encoder`, on `groups` of sentences that each have a weight in all."""
    of_groups = [as_windows(sentences) for sentences, _ in groups]
    windows = [window for group in of_groups for window in group]
    vectors = encode_windows(encoder, windows, cache)
    targets = np.array([target_of(window.parts[0]) for window in windows])
    counts = np.array([len(group) for group in of_groups])
    weights = np.repeat(np.array([weight for _, weight in groups]) / counts, counts).astype(np.float32)

    blank = {"kernel": np.zeros((vectors.shape[1], len(Kind)), np.float32), "bias": np.zeros(len(Kind), np.float32)}
    head = fit_head(blank, vectors, targets, weights)
    # The moods' mean vectors differ along two axes, which are no part of a subject.
    means = targets[:, MOODS].T @ vectors / targets[:, MOODS].sum(axis=0)[:, None]
    mood_axes, _ = np.linalg.qr((means[1:] - means[0]).T)
    return WindowReader(encoder, head, np.ascontiguousarray(mood_axes, np.float32))


def validate_window_reader(reader: WindowReader, held_out: Sequence[Sentence], cache: Path) -> dict[str, float]:
    """Give each source's macro F1 on windows."""
    windows = as_windows(held_out)
    given = reader_verdicts(encode_windows(reader.encoder, windows, cache), reader.head).argmax(axis=1)
    return f1_by_source(zip(windows, given.tolist(), strict=True))
