"""The layout of a text: lists, wrapped paragraphs and quoted mail. No character moves, so offsets stay true."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from .markup import cited, rendered
from .traits import COMMA, NEEDS_MORE, NEGATION, STOP, traits_of
from .words import Span

# Tell the line breaks that end an item of a list from those that only wrap a paragraph. No character moves.

_LINE_BREAKS = re.compile(r"\n\s*+")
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


def unwrapped(text: str) -> str:
    """Replace each line break by spaces, unless it belongs to a blank line. The text keeps its length."""
    return _LINE_BREAKS.sub(lambda gap: gap[0] if "\n" in gap[0][1:] else " " * len(gap[0]), text)


def _dangles(line: str) -> bool:
    """Whether the line's last word needs another after it, as "the", "not" and "well-" do."""
    word = line.rsplit(None, 1)[-1][-40:]
    traits = traits_of(word)
    return word.endswith("-") or bool(traits & COMMA or (traits & (NEEDS_MORE | NEGATION) and not traits & STOP))


def _wraps(lines: Sequence[str]) -> list[bool]:
    """For each line of a paragraph but the last, whether it only ended because the next word did not fit."""
    width, pairs = max(map(len, lines)), list(itertools.pairwise(lines))
    full = [len(line) + 1 + len(after.split(None, 1)[0]) > _NEARLY_FULL * width for line, after in pairs]
    runs_on = [_dangles(line) and not after[0].isupper() for line, after in pairs]
    all_capitals = not any(line[0].islower() for line in lines)
    punctuated = lines[-1][-1] in ".!?" or any(map(_INNER_STOP.search, lines))
    # In a list, every item has a full stop, or none has before the last.
    sentences = any(map(_INNER_STOP.search, lines)) or len({line[-1] in ".!?" for line in lines[:-1]}) > 1
    prose = punctuated and (
        width >= _NARROWEST_PROSE or (not all_capitals and (sentences or not lines[0][0].islower()))
    )
    if all(full) and (prose or any(runs_on)):
        return full
    return [
        goes_on or (fills and len(line) >= _NARROWEST_WRAP and (_dangles(line) or not all_capitals))
        for (line, _), fills, goes_on in zip(pairs, full, runs_on, strict=True)
    ]


def _list_numbers(text: str) -> Iterator[tuple[int, int]]:
    """The numbers or letters of lists that count up from one, and start on a line of their own or after a colon."""
    run: list[re.Match[str]] = []
    for found in _LIST_NUMBER.finditer(text):
        value = int(found[1]) if found[1].isdigit() else ord(found[1]) - ord("a") + 1
        before = text[max(found.start() - 12, 0) : found.start()].rstrip(" \t")
        if value == 1 and before[-1:] in ("", "\n", ":"):
            yield from (one.span() for one in run if len(run) > 1)
            run = [found]
        elif run and value == len(run) + 1:
            run.append(found)
    yield from (one.span() for one in run if len(run) > 1)


def _with_numbers_as_breaks(text: str) -> str:
    parts, done = [], 0
    for start, end in _list_numbers(text):
        parts += [text[done:start], "\n\n".ljust(end - start)]
        done = end
    return "".join(parts) + text[done:]


def _paragraph(paragraph: str) -> str:
    raw = paragraph.split("\n")
    filled = [at for at, line in enumerate(raw) if line.strip()]
    if len(filled) < 2:
        return paragraph
    lines = [raw[at].strip() for at in filled]
    bullets, wraps = [_BULLET.match(line) for line in lines], _wraps(lines)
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
    if not text.isascii():
        text = _DOT.sub("\n", re.sub(rf"[{_DOTS}][ \t]", "\n\n", text))
    if "1." in text or "1)" in text or "a)" in text:
        text = _with_numbers_as_breaks(text)
    if "\n" not in text:
        return text
    return "".join(map(_paragraph, re.split(r"(\n[^\S\n]*+\n)", text)))


# Find what a reply quotes of an earlier mail, in the styles of Gmail, Outlook and Apple Mail.

_WROTE = ("wrote", "schrieb", "a écrit", "escribió", "schreef", "ha scritto", "skrev", "escreveu")
_ATTRIBUTION = re.compile(
    r"\b(?:On|Am|Le|El|Op|Il|Den|Em) (?=[\s\S]{0,160}?(?:\d:\d\d|@|\b(?:19|20)\d\d\b|\d/\d\d?/\d))"
    rf"(?:(?!\n\s{{0,4}}\n|\bOn )[\s\S]){{5,300}}?\b(?:{'|'.join(_WROTE)})"
    r"(?:[^:\n]{0,120})?:(?=[^\S\n]{0,400}+(?:[\n>]|\Z))"
)
_FIELD = r"(?:From|Von|De|Van|Da|Fra|Från)"
_DATE = r"(?:Sent|Date|Gesendet|Datum|Envoyé|Enviado(?: el)?|Verzonden|Inviato|Sendt|Skickat|To)"
_HEADER = re.compile(
    r"(?<![-_])(?:-{2,40} ?(?i:original message|ursprüngliche nachricht|message d'origine|mensaje original) ?-{2,40}"
    rf"|(?:_{{5,200}}+\s{{0,400}}+)?\*?\b{_FIELD} ?:[\s\S]{{1,400}}?\b{_DATE} ?:[\s\S]{{1,1200}}?"
    r"\b(?:Subject|Betreff|Objet|Asunto|Onderwerp|Oggetto|Emne|Ämne) ?:)"
)
_SUBJECT = re.compile(r"(?:Subject|Betreff|Objet|Asunto|Onderwerp|Oggetto|Emne|Ämne) ?:|-----")
_FORWARDED = re.compile(r"forwarded message\W{0,80}\Z", re.IGNORECASE)
_MARKED_LINES = re.compile(r"(?:^[^\S\n]{0,8}+>(?![^\s>])[^\n]*+\n?)++", re.MULTILINE)
_MARKED_NEXT = re.compile(r"\s*+(?:[^\S\n]{0,8}+>[^\n]*+\n?)++")
_A_WORD = re.compile(r"\w")


def _quotes(text: str, shown: str) -> Iterator[Span]:
    elements = list(cited(text)) if "<" in text else []
    yield from elements
    yield from (found.span() for found in _MARKED_LINES.finditer(shown if ">" in shown else ""))
    at, attributed = 0, any(word in shown for word in _WROTE)
    while attributed and (found := _ATTRIBUTION.search(shown, at)):
        # Where the quote is marked, the reply may go on below it. Otherwise all the rest is quoted.
        marked = _MARKED_NEXT.match(shown, found.end())
        at = marked.end() if marked else found.end() if elements else len(shown)
        yield found.start(), at
    first_word = _A_WORD.search(shown)
    for found in _HEADER.finditer(shown) if first_word and _SUBJECT.search(shown) else ():
        own = first_word is not None and found.start() <= first_word.start()
        if not own and not _FORWARDED.search(shown[max(found.start() - 100, 0) : found.start()]):
            yield found.start(), len(shown)
            break


def without(text: str, spans: Iterable[Span]) -> str:
    """Blank these sorted spans, and end a paragraph at each. The text keeps its length."""
    parts, done = [], 0
    for start, end in spans:
        parts += [text[done:start], "\n\n".ljust(end - start)[: end - start]]
        done = end
    return "".join(parts) + text[done:]


def quoted(text: str) -> list[Span]:
    """Find what a reply quotes of an earlier mail, in order. Nothing is a quote if nothing else would be left to read.

    A forwarded message is no quote, since it is what the sender wants to have read.
    """
    if ">" not in text and ":" not in text and "&gt;" not in text:
        return []
    shown, spans = rendered(text), list[Span]()
    for start, end in sorted(_quotes(text, shown)):
        if spans and (start <= spans[-1][1] or shown[spans[-1][1] : start].isspace()):
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans if spans and _A_WORD.search(without(shown, spans)) else []
