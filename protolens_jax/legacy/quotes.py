"""Quoted mail as version 4 of the rules finds it. It also takes forwards, lists with ">" and some prose for quotes.

Stored models depend on every span here, so none may change. A wheel copies this file.
"""

import re
from collections.abc import Iterator

from ..text.markup import cited, rendered
from ..text.quotes import merged_quotes
from ..text.words import Span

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


def quoted_by_rules_4(text: str) -> list[Span]:
    if ">" not in text and ":" not in text and "&gt;" not in text:
        return []
    shown = rendered(text)
    return merged_quotes(shown, _quotes(text, shown))
