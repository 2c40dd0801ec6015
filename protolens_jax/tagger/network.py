"""The tagger's network, written once for NumPy and for JAX: a vector for each word, then dilated convolutions."""

import enum
from types import ModuleType
from typing import Any, NamedTuple

from protolens_jax.runtime.tensors import Params

DILATIONS = (1, 2, 4, 1)
"""Each layer joins a word with the two that are this far from it, so a tag depends on eight words each way."""
GAP = max(DILATIONS)
"""Texts lie end to end with this many empty places between them, so that none sees another."""


class Tag(enum.IntEnum):
    OTHER = 0
    NAME = 1
    ADDRESS = 2
    PLACEHOLDER = 3
    """The word is part of a text that stands in for an answer, as "N/A" does."""


class Spellings(NamedTuple):
    """How some words are written. The number 0 pads a row.

    Attributes:
        pieces: Each word's pieces in the vocabulary, [words, pieces].
        grams: The hashes of its runs of three letters, [words, grams].
        shapes: Its pattern of capitals and digits, [words].
    """

    pieces: Any
    grams: Any
    shapes: Any


def _mean_vector(table: Any, numbers: Any, xp: ModuleType) -> Any:
    present = (numbers > 0).astype(table.dtype)[..., None]
    return (table[numbers] * present).sum(axis=1) / xp.maximum(present.sum(axis=1), 1)


def _dense(layer: Params, x: Any) -> Any:
    return x @ layer["kernel"] + layer["bias"]


def word_vectors(weights: Params, spellings: Spellings, xp: ModuleType) -> Any:
    """Give each word a vector from its spelling alone, [words, width]."""
    parts = [
        weights["pieces"][spellings.pieces[:, 0]],
        _mean_vector(weights["pieces"], spellings.pieces[:, 1:], xp),
        _mean_vector(weights["grams"], spellings.grams, xp),
        weights["shapes"][spellings.shapes],
    ]
    hidden = xp.maximum(_dense(weights["expand"], xp.concatenate(parts, axis=1)), 0)
    return _dense(weights["contract"], hidden)


def tag_logits(weights: Params, vectors: Any, present: Any, xp: ModuleType) -> Any:
    """Score the tags at each place, [places, tags]. `present`, [places, 1], is 1 for a word and 0 in a gap."""
    x = vectors * present
    for number, reach in enumerate(DILATIONS):
        padded = xp.pad(x, ((reach, reach), (0, 0)))
        around = xp.concatenate([padded[: -2 * reach], x, padded[2 * reach :]], axis=1)
        x = x + xp.maximum(_dense(weights["layers"][str(number)], around), 0) * present
    return _dense(weights["head"], x)
