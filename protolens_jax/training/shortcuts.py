"""Find boilerplate that gives a label away: a header, a footer or a scraper's tail."""

import collections
import math
from typing import NamedTuple

import numpy as np

from protolens_jax.text.boilerplate import letters_of
from protolens_jax.text.copies import text_keys
from protolens_jax.training.sample import Sample

_FEWEST_TEXTS, _SHARE_OF_A_CLASS = 10, 0.05
_PURITY, _IN_PLACE, _BY_CHANCE = 0.97, 0.9, 1e-4
_MOST = 200


class Shortcut(NamedTuple):
    """A `window` that is it, all its `copies`, the class, the `texts` that hold it, and their `share` in the class."""

    window: int
    copies: list[int]
    label: int
    texts: int
    share: float


def find_shortcuts(sample: Sample, labels: np.ndarray, given: np.ndarray) -> list[Shortcut]:
    """Clauses that many different texts of one class hold in the same place, and hardly any other text does.

    `labels` are booleans, [N, C], and only the `given` rows count. Places count from a text's start or from its end.
    """
    copies, owners = collections.defaultdict(list), sample.owners
    distinct = np.isin(np.arange(len(labels)), np.unique(text_keys(sample.texts), return_index=True)[1])
    for window in np.flatnonzero((given & distinct & (sample.counts > 1))[owners]).tolist():
        copies[letters_of(sample.string(window))].append(window)
    stops, found = np.cumsum(sample.counts), []
    for letters, windows in copies.items():
        if not letters or len(windows) < _FEWEST_TEXTS:
            continue
        rows = np.unique(owners[windows])
        label = int((shares := labels[rows].mean(axis=0)).argmax())
        to_the_end = stops[owners[windows]] - windows
        in_place = max(np.bincount(x).max() for x in (to_the_end, sample.counts[owners[windows]] - to_the_end))
        if (
            len(rows) >= max(_FEWEST_TEXTS, _SHARE_OF_A_CLASS * labels[:, label].sum())
            and shares[label] >= _PURITY
            and in_place >= _IN_PLACE * len(rows)
            and len(rows) * math.log(labels[:, label].mean()) < math.log(_BY_CHANCE)
        ):
            own = next(window for window in windows if labels[owners[window], label])
            found.append(Shortcut(own, windows, label, len(rows), float(shares[label])))
    return sorted(found, key=lambda shortcut: -shortcut.texts)[:_MOST]
