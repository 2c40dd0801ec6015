"""The layout of a text: lists and wrapped paragraphs. No character moves, so offsets stay true."""

import itertools
import re
from collections.abc import Iterator, Sequence

from .traits import COMMA, NEEDS_MORE, NEGATION, STOP, traits_of

_LINE_BREAKS = re.compile(r"\n\s*+")
_BLANK_LINE = re.compile(r"(\n[^\S\n]*+\n)")
_DOTS = "\u2022\u2023\u2043\u25aa\u25cf\u25e6\uf0b7"
_DOT = re.compile(f"[{_DOTS}]")
_BULLET = re.compile(r"[-*\u2013\u2014\u00b7]{1,2}(?:[^\S\n]|(?=[^\W\d]))")
_LIST_NUMBER = re.compile(r"(?<!\S)\(?(\d{1,2}|[a-h])[.)](?:[^\S\n]|(?=[A-Z][a-z]))")
_NARROWEST_WRAP = 40
"""Mail programs wrap at 60 to 80 characters, so a line shorter than this was probably ended on purpose."""
_NARROWEST_PROSE = 28
"""Narrower lines that all start with a capital are a list, even if they hold a full stop."""
_INNER_STOP = re.compile(r"[a-z]{3}[.!?] ")
_NEARLY_FULL = 0.85
"""A line is full at this share of the widest one, since a proportional font leaves wrapped text ragged."""
_ARROW_LINES = re.compile(r"(?:^[^\S\n]{0,8}+>[^\n]*+\n?){2,}+", re.MULTILINE)
_ARROWS = re.compile(r"^[^\S\n]*+>[> ]*+", re.MULTILINE)
_ARROW_ALONE = re.compile(r"^[^\S\n]*+>[> ]*+\r?$", re.MULTILINE)


def _without_arrows(lines: re.Match[str]) -> str:
    # A forward also marks its empty lines, and is wrapped like any mail. A list has an item in each line.
    bullet = "" if _ARROW_ALONE.search(lines[0]) else "-"
    return _ARROWS.sub(lambda arrows: bullet.ljust(len(arrows[0])), lines[0])


def with_plain_bullets(text: str) -> str:
    """Replace the ">" that starts each of several lines by a dash, or in a forward by a space. The length stays."""
    return _ARROW_LINES.sub(_without_arrows, text) if ">" in text else text


def _as_spaces_unless_blank_line(gap: re.Match[str]) -> str:
    has_a_blank_line = "\n" in gap[0][1:]
    return gap[0] if has_a_blank_line else " " * len(gap[0])


def unwrapped(text: str) -> str:
    """Replace each line break by spaces, unless it belongs to a blank line. The text keeps its length."""
    return _LINE_BREAKS.sub(_as_spaces_unless_blank_line, text)


def _dangles(line: str) -> bool:
    """Whether the line's last word needs another after it, as "the", "not" and "well-" do."""
    word = line.rsplit(None, 1)[-1][-40:]
    traits = traits_of(word)
    needs_another = traits & (NEEDS_MORE | NEGATION) and not traits & STOP
    return word.endswith("-") or bool(traits & COMMA or needs_another)


def _is_prose(lines: Sequence[str]) -> bool:
    """Whether these lines read as a wrapped paragraph, and not as a list."""
    has_inner_stop = any(map(_INNER_STOP.search, lines))
    if lines[-1][-1] not in ".!?" and not has_inner_stop:
        return False
    if max(map(len, lines)) >= _NARROWEST_PROSE:
        return True
    if not any(line[0].islower() for line in lines):
        return False
    # In a list, every item has a full stop, or none has before the last.
    ends_unevenly = len({line[-1] in ".!?" for line in lines[:-1]}) > 1
    return has_inner_stop or ends_unevenly or not lines[0][0].islower()


def _wraps(lines: Sequence[str]) -> list[bool]:
    """For each line of a paragraph but the last, whether it only ended because the next word did not fit."""
    width = max(map(len, lines))
    pairs = list(itertools.pairwise(lines))
    with_the_next_word = [f"{line} {after.split(maxsplit=1)[0]}" for line, after in pairs]
    full = [len(longer) > _NEARLY_FULL * width for longer in with_the_next_word]
    runs_on = [_dangles(line) and not after[0].isupper() for line, after in pairs]
    if all(full) and (any(runs_on) or _is_prose(lines)):
        return full

    all_capitals = not any(line[0].islower() for line in lines)
    wraps = []
    for line, is_full, goes_on in zip(lines[:-1], full, runs_on, strict=True):
        is_wide = is_full and len(line) >= _NARROWEST_WRAP
        wraps.append(goes_on or (is_wide and (_dangles(line) or not all_capitals)))
    return wraps


def _list_numbers(text: str) -> Iterator[tuple[int, int]]:
    """The numbers or letters of lists that count up from one, and start on a line of their own or after a colon."""
    run: list[re.Match[str]] = []
    for found in _LIST_NUMBER.finditer(text):
        mark = found[1]
        value = int(mark) if mark.isdigit() else ord(mark) - ord("a") + 1
        before = text[max(found.start() - 12, 0) : found.start()].rstrip(" \t")
        if value == 1 and before[-1:] in ("", "\n", ":"):
            yield from (one.span() for one in run if len(run) > 1)
            run = [found]
        elif run and value == len(run) + 1:
            run.append(found)
    yield from (one.span() for one in run if len(run) > 1)


def _may_have_numbers(text: str) -> bool:
    """Look for the marks of a list's first two items. A single character is by far the fastest thing to look for."""
    starts_with_a_dot = "1" in text and "1." in text
    starts_with_a_bracket = ")" in text and ("1)" in text or "a)" in text)
    if not (starts_with_a_dot or starts_with_a_bracket):
        return False
    return not text.isascii() or any(mark in text for mark in ("2.", "2)", "b.", "b)"))


def _with_numbers_as_breaks(text: str) -> str:
    parts, done = [], 0
    for start, end in _list_numbers(text):
        parts += [text[done:start], "\n\n".ljust(end - start)]
        done = end
    return "".join(parts) + text[done:]


def _itemise_paragraph(paragraph: str) -> str:
    if "\n" not in paragraph:
        return paragraph
    raw = paragraph.split("\n")
    filled = [at for at, line in enumerate(raw) if line.strip()]
    if len(filled) < 2:
        return paragraph
    lines = [raw[at].strip() for at in filled]
    bullets = [_BULLET.match(line) for line in lines]
    wraps = _wraps(lines)
    # A wrapped line can start with a dash by chance, but two hardly do.
    listed = sum(map(bool, bullets)) > 1
    breaks = ["\n"] * len(raw)
    for at, bullet, wrapped in zip(filled, bullets, [False, *wraps], strict=True):
        if bullet and (listed or not wrapped):
            raw[at] = raw[at].replace(bullet[0], " " * len(bullet[0]), 1)
        elif wrapped or (listed and raw[at].startswith("  ")):
            breaks[at] = " "
    return "".join(itertools.chain.from_iterable(zip(breaks, raw, strict=True)))[1:]


def itemised(text: str) -> str:
    """Put a line break before each item of a list, and none within a wrapped paragraph.

    Bullets and numbers become spaces, so the text keeps its length.
    """
    if not text.isascii() and any(map(text.__contains__, _DOTS)):
        text = _DOT.sub("\n", re.sub(rf"[{_DOTS}][ \t]", "\n\n", text))
    if _may_have_numbers(text):
        text = _with_numbers_as_breaks(text)
    if "\n" not in text:
        return text
    return "".join(map(_itemise_paragraph, _BLANK_LINE.split(text)))
