"""Find what a reply quotes of an earlier mail, in the styles of Gmail, Outlook and Apple Mail."""

import re
from collections.abc import Iterable, Iterator

from .markup import cited, rendered
from .words import Span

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
    """`text` at the same length, with a paragraph's end in the place of each of these sorted spans."""
    parts, done = [], 0
    for start, end in spans:
        parts += [text[done:start], "\n\n".ljust(end - start)[: end - start]]
        done = end
    return "".join(parts) + text[done:]


def quoted(text: str) -> list[Span]:
    """The quotes in a reply, in order and apart. There are none if nothing else would be left to read.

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
