"""Grade windows by how well each would read as a prototype's phrase."""

import functools
import re

from protolens_jax.data.masking import Masker
from protolens_jax.data.splits import Origin
from protolens_jax.text.details import Detail, masked
from protolens_jax.text.traits import FILLER_WORDS, TURN_WORDS
from protolens_jax.text.windows import Cutter
from protolens_jax.training.sample import Sample

MASKED, RARE, GUESSED, FRAGMENT, WEAK = 1, 2, 3, 6, 12
"""What each fault adds to a grade. The best is 0."""

_PAUSE = r"[.!?,;:()\n\u2013\u2014\u2026\u3001\u3002\uff01\uff0c\uff1b\uff1f\u060c\u061f\u0964]|\s-"
_FILLER, _TURN = ("|".join(sorted(words)).replace("'", "['\u2019]") for words in (FILLER_WORDS, TURN_WORDS))
_AFTER_A_PAUSE = re.compile(rf"(?:{_PAUSE})\W*(?:(?:{_FILLER})\s+)*$", re.IGNORECASE)
_ENDS_IN_A_PAUSE, _BEFORE_A_PAUSE = re.compile(rf"(?:{_PAUSE})\W*$"), re.compile(r"[^\S\n]*(?:\n|$)")
_HANGS_ON = re.compile(rf"[\W_]|(?:{_TURN}|who|when|while|if|since|until|where|as|than|to|of)\b", re.IGNORECASE)
"""A clause that starts so needs the one before it."""
_WORD = re.compile(r"[^\W\d_]{2,}|[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_FEWEST_WORDS = 3


class Grader:
    def __init__(self, sample: Sample, cutter: Cutter, masker: Masker) -> None:
        self._sample, self._cutter, self._masker = sample, cutter, masker
        self._guessed = sample.rows.of_origin(Origin.GUESSED)
        self._shown = functools.cache(lambda row: cutter.blanked(sample.texts[row]))
        self._details = functools.cache(lambda row: masker.details(sample.texts[row]))

    def is_whole(self, window: int) -> bool:
        """Whether it runs from pause to pause and says something. Windows that slide need only do the second."""
        shown, (start, end) = self._shown(self._sample.owners[window]), self._sample.offsets[window].tolist()
        words = shown[start:end]
        if len(set(_WORD.findall(words.lower())) - FILLER_WORDS) < 2 or len(_WORD.findall(words)) < _FEWEST_WORDS:
            return False
        if self._cutter.stride or self._cutter.short:
            return True
        if not shown[:start].strip() and not shown[end:].strip():
            return True
        return bool(
            _AFTER_A_PAUSE.search(("\n" + shown[:start])[-80:])
            and (_ENDS_IN_A_PAUSE.search(words) or _BEFORE_A_PAUSE.match(shown, end))
            and not _HANGS_ON.match(words)
        )

    def phrase(self, window: int) -> tuple[str, int]:
        """The window with personal details masked, and what those, rare words or a guess add to its grade."""
        row, (start, end) = self._sample.owners[window], self._sample.offsets[window].tolist()
        text, details = self._sample.texts[row], self._details(row)
        phrase, rest = masked(text, details, start, end), (Detail(a, b, "") for a, b, _ in details)
        rare = self._masker.has_rare_words(masked(self._shown(row), rest, start, end))
        return phrase, (RARE if rare else MASKED * (phrase != text[start:end])) + GUESSED * int(self._guessed[row])
