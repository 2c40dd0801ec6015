"""What a person sees of HTML, at the same length as its source, so that offsets still point into the original."""

import collections
import html
import re
from collections.abc import Iterator

FILL = "\U000e01ef"
"""This character pads a decoded entity to the length of its source.

It is a variation selector, so it belongs to the word before it. It is removed before a text is encoded.
"""

_UNSEEN = frozenset("head style script title template xml svg".split())  # noqa: SIM905
_BLOCKS = (
    "html|body|br|p|div|li|ul|ol|dl|dt|dd|hr|tr|h[1-6]|blockquote|table|thead|tbody|tfoot|caption|center|section|"
    "article|header|footer|main|nav|aside|pre|address|figure|figcaption|form|fieldset|legend|details|summary|option"
)
_INLINE = (
    "a|b|i|u|s|q|em|strong|span|font|img|sub|sup|td|th|strike|small|big|code|tt|kbd|mark|abbr|cite|del|ins|label|time|"
    "meta|link|base|col|colgroup|wbr|nobr|button|input|select|textarea|picture|source|video|audio|iframe|object|map|"
    r"area|noscript|bdi|bdo|(?:[ovwxm]|st\d):\w{1,40}"
)
TAG_FLAGS = (
    "hidden|nowrap|noshade|checked|disabled|selected|open|download|alt|class|style|itemscope|async|defer|data-[\\w-]+"
)
_BOOLEANS = (
    "allowfullscreen|autofocus|autoplay|controls|default|formnovalidate|inert|ismap|loop|multiple|muted|novalidate|"
    "playsinline|readonly|required|reversed"
)
# Each part of a tag can match in one way only, so a tag that fails at its end is not tried again in other ways.
TAG_VALUE = r"""\s*+=\s*+(?>"[^"]*+"(?=[\s/>])|'[^']*+'(?=[\s/>])|[^\s<>]++)"""
TAG_NAMES = rf"(?P<block>{_BLOCKS})|{_INLINE}|{'|'.join(sorted(_UNSEEN))}"
NOT_A_TAG = r"(?P<comment>!--(?!>))|(?P<declaration>(?:!doctype|\?xml|!\[(?:if|endif))[^<>]*+>)"
_ANY_FLAG = r"""\s++[^\s"'<>/=]{1,80}+"""
_HAS_A_VALUE = rf"(?=(?:{_ANY_FLAG}){{1,16}}+\s*+=)"
# A tag has a known name and known flags, or else an attribute with a value. So "price <a third", "<nothing>" and
# "<ann@example.org>" stay text.
_PIECE = re.compile(
    rf"<(?:{NOT_A_TAG}|(?P<closing>/?)(?P<name>{TAG_NAMES}|(?<=/)[a-z][\w:-]{{0,40}}+|[a-z][\w:-]{{0,40}}+{_HAS_A_VALUE})"
    rf"(?P<attributes>{_HAS_A_VALUE}(?:{_ANY_FLAG}(?:{TAG_VALUE})?+){{1,200}}+"
    rf"|(?:\s++(?:{TAG_FLAGS}|{_BOOLEANS})(?=[\s/>])){{0,16}}+)\s*+/?>)",
    re.IGNORECASE,
)
_CITES = re.compile(r"""\stype=["']?cite|gmail_quote|yahoo_quoted""", re.IGNORECASE)
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden|mso-hide\s*:\s*all|\shidden(?![\w-])", re.IGNORECASE)
_STYLE = re.compile(r"""\sstyle\s*+=\s*+("[^"]*+"|'[^']*+'|\S+)|=\s*+(?:"[^"]*+"|'[^']*+')""", re.IGNORECASE)
_ENTITY = re.compile(r"&(?:[a-zA-Z][a-zA-Z\d]{1,9}|#\d{1,7}|#[xX][\da-fA-F]{1,6});")
_NO_INK = "\u200b\u200c\u200d\ufeff\u00ad\u034f"
_INK = re.compile(rf"[^\s{_NO_INK}]")


def _hides(attributes: str) -> bool:
    declared = _STYLE.sub(lambda value: re.sub(r"(?<=:)\s+", "", value[1] or "="), attributes)
    return bool(_HIDING.search(declared))


def _find_unseen(text: str, pieces: re.Pattern[str]) -> Iterator[tuple[int, int, bool]]:
    """Find the tags, comments and elements that show nothing, and say whether each ends a paragraph. They may overlap.

    A comment or an element that is never closed hides nothing, so no text is lost to a stray tag.
    """
    opened: dict[str, list[int | None]] = collections.defaultdict(list)
    last_comment_end = text.rfind("-->")
    at = 0
    while piece := pieces.search(text, at):
        start, at = piece.span()
        name = (piece["name"] or "").lower()
        if piece["comment"]:
            if at > last_comment_end:
                continue
            at = text.index("-->", at) + 3
        elif name and not piece["closing"]:
            is_hidden = name in _UNSEEN or _hides(piece["attributes"])
            opened[name].append(start if is_hidden else None)
        elif name and opened[name]:
            hidden_from = opened[name].pop()
            if hidden_from is not None:
                start = hidden_from
        yield start, at, bool(piece["block"])


def has_blocks(text: str) -> bool:
    """Whether tags lay the text out, so that a line break in its source is only a space."""
    return "<" in text and any(piece["block"] for piece in _PIECE.finditer(text))


def cited(text: str) -> Iterator[tuple[int, int]]:
    """Find the outermost `blockquote` elements in which a mail program quotes an earlier mail."""
    start, depth = 0, 0
    for piece in _PIECE.finditer(text):
        if (piece["name"] or "").lower() != "blockquote":
            continue
        if depth:
            depth += -1 if piece["closing"] else 1
            if not depth:
                yield start, piece.end()
        elif not piece["closing"] and _CITES.search(piece["attributes"]):
            start = piece.start()
            depth = 1
    if depth:
        yield start, len(text)


def _decode_entity(entity: re.Match[str]) -> str:
    source = entity[0]
    shown = html.unescape(source)
    if len(shown) != 1:
        return source
    if shown.isspace() or shown in _NO_INK:
        return " " * len(source)
    return shown.ljust(len(source), FILL)


def rendered(text: str, pieces: re.Pattern[str] = _PIECE) -> str:
    """Put spaces for all that a browser would not show and a line break for each block, and decode the entities."""
    if "<" in text:
        parts, done = [], 0
        for start, end, breaks in sorted(_find_unseen(text, pieces)):
            if end > done:
                parts += [text[done:start], ("\n" if breaks else " ").ljust(end - max(start, done))]
                done = end
        text = "".join(parts) + text[done:]
    return _ENTITY.sub(_decode_entity, text) if "&" in text else text


def shows_nothing(text: str) -> bool:
    """Whether a browser would show nothing of it, as of the "<p></p>" that a form saves for an empty box."""
    return not _INK.search(rendered(text))
