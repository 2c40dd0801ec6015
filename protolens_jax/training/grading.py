"""Grade windows by how well each would read as a prototype's phrase."""

import functools
import re

from protolens_jax.data.masking import find_details
from protolens_jax.data.rare_words import RareWords
from protolens_jax.data.splits import Origin
from protolens_jax.text.cutter import Cutter
from protolens_jax.text.details import masked
from protolens_jax.text.traits import FILLER_WORDS, TURN_WORDS
from protolens_jax.training.windows import WindowSample

MASKED = 1
"""What a personal detail adds to a phrase's grade. The best grade is 0, and each later fault is worse."""
RARE = 2
"""What a rare word adds."""
GUESSED = 3
"""What it adds that the row's label was guessed."""
FRAGMENT = 6
"""What it adds that the phrase is no whole clause."""
WEAK = 12
"""What it adds that the phrase leans only weakly to its class."""

_PAUSE = r"[.!?,;:()\n\u2013\u2014\u2026\u3001\u3002\uff01\uff0c\uff1b\uff1f\u060c\u061f\u0964]|\s-"
_FILLER, _TURN = ("|".join(sorted(words)).replace("'", "['\u2019]") for words in (FILLER_WORDS, TURN_WORDS))
_AFTER_A_PAUSE = re.compile(rf"(?:{_PAUSE})\W*(?:(?:{_FILLER})\s+)*$", re.IGNORECASE)
_ENDS_IN_A_PAUSE = re.compile(rf"(?:{_PAUSE})\W*$")
_BEFORE_A_PAUSE = re.compile(r"[^\S\n]*(?:\n|$)")
_HANGS_ON = re.compile(rf"[\W_]|(?:{_TURN}|who|when|while|if|since|until|where|as|than|to|of)\b", re.IGNORECASE)
"""A clause that starts so needs the one before it."""
_WORD = re.compile(r"[^\W\d_]{2,}|[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_FEWEST_WORDS = 3
"""A shorter phrase says too little to stand for others."""


class Grader:
    """Grades windows by how well each would read as a prototype's phrase."""

    def __init__(self, sample: WindowSample, cutter: Cutter, rare_words: RareWords) -> None:
        self._sample = sample
        self._cutter = cutter
        self._rare_words = rare_words
        self._guessed = sample.rows.of_origin(Origin.GUESSED)
        self._shown = functools.cache(lambda row: cutter.blanked(sample.texts[row]))
        self._details = functools.cache(lambda row: find_details(sample.texts[row]))

    def is_whole(self, window: int) -> bool:
        """Say whether a window runs from pause to pause and says something.

        A sliding window need only say something.
        """
        shown = self._shown(self._sample.owners[window])
        start, end = self._sample.offsets[window].tolist()
        words = shown[start:end]
        content_words = set(_WORD.findall(words.lower())) - FILLER_WORDS
        if len(content_words) < 2 or len(_WORD.findall(words)) < _FEWEST_WORDS:
            return False
        if self._cutter.stride or self._cutter.short:
            return True
        if not shown[:start].strip() and not shown[end:].strip():
            return True
        starts_well = _AFTER_A_PAUSE.search(("\n" + shown[:start])[-80:]) and not _HANGS_ON.match(words)
        ends_well = _ENDS_IN_A_PAUSE.search(words) or _BEFORE_A_PAUSE.match(shown, end)
        return bool(starts_well and ends_well)

    def phrase(self, window: int) -> tuple[str, int]:
        """The window with personal details masked, and what those, rare words or a guess add to its grade."""
        row = self._sample.owners[window]
        start, end = self._sample.offsets[window].tolist()
        text = self._sample.texts[row]
        details = self._details(row)
        phrase = masked(text, details, start, end)
        blanks = (detail._replace(kind="") for detail in details)

        grade = GUESSED if self._guessed[row] else 0
        if self._rare_words.are_in(masked(self._shown(row), blanks, start, end)):
            grade += RARE
        elif phrase != text[start:end]:
            grade += MASKED
        return phrase, grade
