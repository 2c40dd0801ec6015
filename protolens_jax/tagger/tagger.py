"""Tag texts with the trained network, in NumPy."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from protolens_jax.runtime.tensors import Params, read_tensors
from protolens_jax.tagger.network import DILATIONS, Tag, tag_logits, word_vectors
from protolens_jax.tagger.spelling import Places, Speller, lay_end_to_end
from protolens_jax.text.chunks import batches
from protolens_jax.text.details import PersonalDetail

WEIGHTS = Path(__file__).with_name("tagger.safetensors")
_MASKED_FROM = 0.3
"""A word is masked if it is this likely to be personal. A name that shows is worse than a word that is hidden."""
_MASKED_BESIDE = 0.2
"""So is a word beside it that is this likely, such as the other half of a name."""
_PLACEHOLDER_FROM = 0.9
"""To leave out an answer is worse than to count a placeholder."""
_BLOCK = 2048
"""This many places go through the layers together, so that they stay in a core's own cache."""
_REACH = sum(DILATIONS)


def _in_float32(stored: Params) -> Params:
    return {name: _in_float32(x) if isinstance(x, dict) else x.astype(np.float32) for name, x in stored.items()}


def _as_details(text: str, offsets: np.ndarray, probabilities: np.ndarray) -> Iterator[PersonalDetail]:
    """Make a detail of each run of these words that are of one kind. It starts and ends with a letter or a digit."""
    words = [
        PersonalDetail(start, end, "name" if own[Tag.NAME] > own[Tag.ADDRESS] else "address")
        for (start, end), own in zip(offsets.tolist(), probabilities, strict=True)
        if text[start].isalnum()
    ]
    for kind, run in itertools.groupby(words, lambda word: word.kind):
        of_one_kind = list(run)
        yield PersonalDetail(of_one_kind[0].start, of_one_kind[-1].end, kind)


class Tagger:
    """Finds names, addresses and placeholders in what texts show, after any markup has been blanked.

    Args:
        stored: The `vocabulary` as lines of UTF-8, and the `network`, whose pieces are whole multiples of `step`.
    """

    def __init__(self, stored: Params) -> None:
        self._speller = Speller(stored["vocabulary"].tobytes().decode().split("\n"))
        self._weights = _in_float32(stored["network"])
        self._weights["pieces"] *= stored["step"]

    def _probabilities(self, places: Places) -> np.ndarray:
        """Give the probability of each tag at each place. In a gap, all are zero."""
        vectors = word_vectors(self._weights, self._speller.spell(places.distinct), np)
        present = (places.words > 0).astype(np.float32)[:, None]
        logits = np.empty((len(present), len(Tag)), np.float32)
        for start in range(0, len(present), _BLOCK):
            before = min(start, _REACH)
            around = slice(start - before, start + _BLOCK + _REACH)
            found = tag_logits(self._weights, vectors[places.words[around]], present[around], np)
            logits[start : start + _BLOCK] = found[before : before + _BLOCK]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(present * odds / odds.sum(axis=1, keepdims=True))

    def _details_in(self, texts: Sequence[str]) -> list[list[PersonalDetail]]:
        places = lay_end_to_end(texts)
        probabilities = self._probabilities(places)
        personal = probabilities[:, Tag.NAME] + probabilities[:, Tag.ADDRESS]
        edges = np.flatnonzero(np.diff(personal >= _MASKED_BESIDE, prepend=False))

        details: list[list[PersonalDetail]] = [[] for _ in texts]
        for first, stop in edges.reshape(-1, 2).tolist():
            if personal[first:stop].max() >= _MASKED_FROM:
                text = places.texts[first]
                details[text] += _as_details(texts[text], places.offsets[first:stop], probabilities[first:stop])
        return details

    def find_details(self, texts: Sequence[str]) -> Iterator[list[PersonalDetail]]:
        """Find each text's names and addresses, in order."""
        for some in batches(texts):
            yield from self._details_in(some)

    def are_placeholders(self, texts: Sequence[str]) -> np.ndarray:
        """Say of each text whether it only stands in for an answer, which is so if its words do on average."""
        verdicts = [np.empty(0, bool)]
        for some in batches(texts):
            places = lay_end_to_end(some)
            totals = np.bincount(places.texts, self._probabilities(places)[:, Tag.PLACEHOLDER])
            verdicts.append(totals > _PLACEHOLDER_FROM * np.bincount(places.texts, places.words > 0))
        return np.concatenate(verdicts)


@functools.cache
def shipped_tagger() -> Tagger:
    return Tagger(read_tensors(WEIGHTS.read_bytes()))
