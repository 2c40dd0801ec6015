"""Find what a reply quotes of an earlier mail.

A quote is not read, so a wrong guess loses the writer's own words. Only what a mail program has itself introduced as
the mail that is answered counts as one. Lines that start with ">" may be a list, and a block of headers may start a
forward or the text's own mail, so neither is enough alone.
"""

import re
from collections.abc import Iterable, Iterator

from .markup import cited, rendered
from .words import Span

_WROTE = ("wrote", "a écrit", "escribió", "ha scritto", "escreveu")
_WROTE_BEFORE_THE_NAME = ("schrieb", "schreef", "skrev")
_VERBS = "|".join(_WROTE)
_VERBS_BEFORE_THE_NAME = "|".join(_WROTE_BEFORE_THE_NAME)
_OPENER = r"\b(?:On|Am|Le|El|Op|Il|Den|Em) "
_ATTRIBUTION = re.compile(
    rf"{_OPENER}(?:(?!\n\s{{0,4}}\n|{_OPENER}|[a-z][.!?]\s++[A-Z][a-z])[\s\S]){{5,300}}?"
    rf"\b(?:(?:{_VERBS}) ?|(?:{_VERBS_BEFORE_THE_NAME})[^:\n]{{0,120}}):(?=[^\S\n]{{0,400}}+(?:[\n>]|\Z))"
)
"""A line such as "On Tue, 1 Oct 2024 at 09:14, Desk <desk@example.org> wrote:", or a sentence of the same form."""
_DATED = re.compile(r"\w+ (?:\w+\.?,? ){0,3}\d[\s\S]{0,30}?(?:\b(?:19|20)\d\d\b|[/.-]\d\d?[/.-]\d\d)")
_NAMED = re.compile(rf"\d(?: [AaPp][Mm])?,? (?:(?:[A-Z]\S+\s){{1,6}}(?:{_VERBS})|(?:{_VERBS_BEFORE_THE_NAME}) [A-Z])")
"""Nothing but a name stands between the date or the time and the verb."""
_SENDER = re.compile(r"<[^<>@]{1,80}@[^<>]{1,200}>")

_SUBJECT = ("Subject", "Betreff", "Objet", "Asunto", "Onderwerp", "Oggetto", "Emne", "Ämne")
_OUTLOOK_HEADER = re.compile(
    r"(?<![-_])(?:-{2,40}+[^\n-]{5,40}+-{2,40}+|_{5,200}+)\s{0,400}+"
    r"\*?\b(?:From|Von|De|Van|Da|Fra|Från) ?:[\s\S]{1,400}?"
    r"\b(?:Sent|Gesendet|Envoyé|Enviado(?: el)?|Verzonden|Inviato|Sendt|Skickat) ?:[\s\S]{1,1200}?"
    rf"\b(?:{'|'.join(_SUBJECT)}) ?:"
)
_OF_A_REPLY = re.compile(r"\W{0,80}(?:re|aw|sv|antw|r) ?:", re.IGNORECASE)
_FORWARDING = re.compile(r"\b(?:forward(?:ed|ing)|fwd?)\b", re.IGNORECASE)
_SIGNS = (*_WROTE, *_WROTE_BEFORE_THE_NAME, *_SUBJECT)
"""A text with none of these words quotes nothing."""

_MARKED_LINES = re.compile(r"(?:^[^\S\n]{0,8}+>[^\n]*+\n?)++", re.MULTILINE)
_MARKED_NEXT = re.compile(r"\s*+(?:[^\S\n]{0,8}+>[^\n]*+\n?)++")
_A_WORD = re.compile(r"\w")


def _attributed(text: str, shown: str) -> Iterator[Span]:
    """Find the quotes that an attribution introduces, as in Gmail, Apple Mail and Thunderbird.

    Where the quote is marked, the reply may go on below it or between its parts. Otherwise all the rest is quoted.
    """
    elements = list(cited(text)) if "<" in text else []
    for line in _ATTRIBUTION.finditer(shown):
        marked_next = _MARKED_NEXT.match(shown, line.end())
        is_marked = marked_next or (elements and elements[-1][1] > line.end())
        has_address = _SENDER.search(line[0])
        has_date = _DATED.match(line[0])
        if is_marked and (has_address or (has_date and _NAMED.search(line[0]))):
            yield line.start(), (marked_next or line).end()
            for lines in _MARKED_LINES.finditer(shown, line.end()):
                before = shown[max(lines.start() - 8, 0) : lines.start()]
                if not before.rstrip().endswith(":"):  # A colon introduces the writer's own list.
                    yield lines.span()
            yield from (element for element in elements if element[1] > line.start())
            return
        if has_address and has_date:
            yield line.start(), len(shown)
            return


def _under_outlooks_header(shown: str) -> Iterator[Span]:
    """Find the earlier mails of a thread in Outlook, which writes the same header over a quote and over a forward.

    So the header counts only if a rule divides it from words of the writer's own, and its subject shows an exchange of
    replies.
    """
    header = _OUTLOOK_HEADER.search(shown)
    if header is None or not _OF_A_REPLY.match(shown, header.end()):
        return
    if _A_WORD.search(shown, 0, header.start()) and not _FORWARDING.search(shown, 0, header.end()):
        yield header.start(), len(shown)


def without(text: str, spans: Iterable[Span]) -> str:
    """Blank these sorted spans, and end a paragraph at each. The text keeps its length."""
    parts, done = [], 0
    for start, end in spans:
        parts += [text[done:start], "\n\n".ljust(end - start)[: end - start]]
        done = end
    return "".join(parts) + text[done:]


def _touches(shown: str, quote: Span, next_start: int) -> bool:
    _, end = quote
    return next_start <= end or shown[end:next_start].isspace()


def merged_quotes(shown: str, found: Iterable[Span]) -> list[Span]:
    """Sort the quotes, and join those that touch. Nothing is a quote if nothing else would be left to read."""
    spans: list[Span] = []
    for start, end in sorted(found):
        if spans and _touches(shown, spans[-1], start):
            last_start, last_end = spans[-1]
            spans[-1] = last_start, max(end, last_end)
        else:
            spans.append((start, end))
    return spans if spans and _A_WORD.search(without(shown, spans)) else []


def _may_quote(text: str) -> bool:
    """Look first for what is fastest to find: an address, a marked line or a tag, an entity, or a header's colons."""
    has_marks = ":" in text and ("@" in text or ">" in text or "&" in text or text.count(":") >= 3)
    return has_marks and any(sign in text for sign in _SIGNS)


def quoted(text: str) -> list[Span]:
    """Find what a reply quotes of an earlier mail, in order."""
    if not _may_quote(text):
        return []
    shown = rendered(text)
    return merged_quotes(shown, [*_attributed(text, shown), *_under_outlooks_header(shown)])
