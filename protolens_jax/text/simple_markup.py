"""Blank the simple tags, forum codes and entities that are left in a text. `markup.py` reads full HTML."""

import re

_BLOCK_TAGS = "br|p|div|li|ul|ol|hr|tr|h[1-6]|list|quote|blockquote"
_INLINE_TAGS = "a|b|i|u|em|strong|span|font|img|sub|sup|td|table|url|spoiler|strike"
_VALUE = r"""(?>"[^"<>]{0,500}+"(?=[ />])|'[^'<>]{0,500}+'(?=[ />])|[^\s<>]{1,500}+)"""
_ATTRIBUTES = rf"(?: ++[\w-]{{1,30}}+={_VALUE}){{0,10}}+"
APOSTROPHE = "&(?:apos|#0?39|#x27|#8217);"  # Within a word it is not markup: "don&#39;t" must stay a negation.
# Only known tags count, so that "price <a third" or "<nothing>" stays text.
# Each branch starts with a plain character, which lets the search skip ahead.
_MARKUP = re.compile(
    rf"</?(?:({_BLOCK_TAGS})|{_INLINE_TAGS}){_ATTRIBUTES} ?/?>"
    rf"|\[/?(?:({_BLOCK_TAGS})|{_INLINE_TAGS})(?:=[^\s\]]{{1,500}})?\]"
    rf"|&(?!(?<=[a-z]&){APOSTROPHE[1:]}[a-z])(?:amp|quot|lt|gt|nbsp|apos|#\d{{1,6}}|#x[\da-f]{{1,5}});",
    re.IGNORECASE,
)


def blank_markup(text: str) -> str:
    """Put spaces for simple markup, and a line break for a block tag. The text keeps its length."""
    if "<" not in text and "[" not in text and "&" not in text:
        return text
    return _MARKUP.sub(lambda tag: ("\n" if tag.lastindex else " ").ljust(len(tag[0])), text)
