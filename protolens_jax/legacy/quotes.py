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
    if ">" in shown:
        yield from (marked.span() for marked in _MARKED_LINES.finditer(shown))
    at = 0
    is_attributed = any(word in shown for word in _WROTE)
    while is_attributed:
        found = _ATTRIBUTION.search(shown, at)
        if not found:
            break
        # Where the quote is marked, the reply may go on below it. Otherwise all the rest is quoted.
        if marked := _MARKED_NEXT.match(shown, found.end()):
            at = marked.end()
        else:
            at = found.end() if elements else len(shown)
        yield found.start(), at
    first_word = _A_WORD.search(shown)
    if not (first_word and _SUBJECT.search(shown)):
        return
    for header in _HEADER.finditer(shown):
        is_the_mails_own = header.start() <= first_word.start()
        is_forwarded = _FORWARDED.search(shown[max(header.start() - 100, 0) : header.start()])
        if not is_the_mails_own and not is_forwarded:
            yield header.start(), len(shown)
            return


def quoted_by_rules_4(text: str) -> list[Span]:
    if ">" not in text and ":" not in text and "&gt;" not in text:
        return []
    shown = rendered(text)
    return merged_quotes(shown, _quotes(text, shown))
