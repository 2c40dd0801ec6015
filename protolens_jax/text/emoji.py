"""Find emoji and spell them out, since most tokenizers turn them all into one unknown token."""

import itertools
import unicodedata

import regex

# Latin-1 and the letter-like signs hold the copyright and trade mark signs, which are better left as they are.
_PICTURE = r"[[\u213a-\U0010ffff]&&[\p{Extended_Pictographic}\p{Regional_Indicator}\u2605\u2606\u2713\u2717]]"
EMOJI = rf"(?:{_PICTURE}[\p{{M}}\p{{Emoji_Modifier}}\u200d]{{0,4}})"
"""A pattern for one picture, with any skin tone and the joiner that ties it to the next."""
_RUN = regex.compile(f"{EMOJI}+", regex.V1)
_PICTURES = regex.compile(_PICTURE, regex.V1)


def _name(picture: str) -> str:
    name = unicodedata.name(picture, picture).lower().replace("regional indicator symbol letter", "flag")
    # In Unicode's names these words describe the glyph, as in "heavy black heart" for a red heart.
    return " ".join(word for word in name.split() if word not in ("heavy", "black", "white", "medium", "sign")) or name


def _spell_run(run: regex.Match[str]) -> str:
    names = []
    for picture, copies in itertools.groupby(_PICTURES.findall(run[0])):
        count = len(list(copies))
        names.append(f"{_name(picture)} x{count}" if count > 1 else _name(picture))
    return " " + ", ".join(names) + " "


def spell_emoji(text: str) -> str:
    """Replace each emoji by its Unicode name."""
    return text if text.isascii() else _RUN.sub(_spell_run, text)
