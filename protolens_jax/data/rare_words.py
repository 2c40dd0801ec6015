"""Which words are rare enough to tell who wrote a text."""

import collections
import functools
import itertools
import re
from collections.abc import Iterable, Sequence

from protolens_jax.data.splits import Examples, stratified_order
from protolens_jax.text.details import SEVERAL_TEXTS, without_addresses
from protolens_jax.text.markup import FILL, rendered

_WORD = re.compile(r"[^\W\d_]+")
_COMMON_WORDS = 20_000
"""This many of the commonest English words tell nothing of a text that holds one."""
_MOST_TEXTS = 50_000
"""Words are counted in at most this many texts, which bounds the time."""
_MOST_CHARACTERS = 20_000_000
"""They are counted in at most this much text, for the same reason."""


@functools.cache
def common_english_words() -> tuple[str, ...]:
    """The words that are too frequent to tell anything of a text that holds one."""
    import wordfreq

    return tuple(wordfreq.top_n_list("en", _COMMON_WORDS))


class RareWords:
    """Knows which words fewer than `SEVERAL_TEXTS` of these texts hold. Copies of a text count once."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts_with = collections.Counter[str]()
        seen = set[int]()
        size = 0
        for text in itertools.islice(texts, _MOST_TEXTS):
            if hash(text) in seen:
                continue
            seen.add(hash(text))
            size += len(text)
            if size > _MOST_CHARACTERS:
                break
            shown = without_addresses(text) if "@" in text or "://" in text else rendered(text)
            self._texts_with.update({word.lower() for word in _WORD.findall(shown.replace(FILL, ""))})

    def are_in(self, phrase: str) -> bool:
        return any(self._texts_with[word.lower()] < SEVERAL_TEXTS for word in _WORD.findall(phrase))


def count_rare_words(rows: Examples, more_texts: Sequence[str] = ()) -> RareWords:
    return RareWords(itertools.chain(rows.take(stratified_order(rows.labels, 0)).texts, more_texts))
