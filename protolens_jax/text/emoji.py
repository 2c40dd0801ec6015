"""Spell emoji out, since most tokenizers turn them all into one unknown token."""

import itertools
import unicodedata

import regex

# Latin-1 and the letter-like signs hold the copyright and trade mark signs, which are better left as they are.
_PICTURE = r"[[\p{Extended_Pictographic}\p{Regional_Indicator}\u2605\u2606\u2713\u2717]--[\x00-\u2139]]"
EMOJI = rf"(?:{_PICTURE}[\p{{M}}\p{{Emoji_Modifier}}\u200d]{{0,4}})"
"""A pattern for one picture, with any skin tone and the joiner that ties it to the next."""
_RUN = regex.compile(f"{EMOJI}+", regex.V1)
_PICTURES = regex.compile(_PICTURE, regex.V1)


def _name(picture: str) -> str:
    name = unicodedata.name(picture, picture).lower().replace("regional indicator symbol letter", "flag")
    # In Unicode's names these words describe the glyph, as in "heavy black heart" for a red heart.
    return " ".join(word for word in name.split() if word not in ("heavy", "black", "white", "medium", "sign")) or name


def _spelled(run: regex.Match[str]) -> str:
    groups = ((picture, len(list(copies))) for picture, copies in itertools.groupby(_PICTURES.findall(run[0])))
    return " " + ", ".join(_name(picture) + f" x{count}" * (count > 1) for picture, count in groups) + " "


def spell_emoji(text: str) -> str:
    """`text` with each emoji as its Unicode name, and with a count where one is repeated."""
    return text if text.isascii() else _RUN.sub(_spelled, text)
