"""An explanation as text for a terminal."""

from typing import Any

from .display import Case, Explained, Piece, account_of, key_word_parts, label_text, origin, resemblance
from .records import Question, Reason
from .visible import one_line, visible

_FOR = "36"
"""The terminal's code for cyan."""
_AGAINST = "33"
"""The code for yellow."""
_UNDERLINED = "4"
"""The code for underlining."""
_BOLD = "1"
"""The code for bold."""


def _paint(text: str, code: str, colour: bool = True) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if colour else text


def phrase_text(text: str, shown: Any) -> str:
    """Quote a phrase, with the name and origin of the prototype, reason or evidence that is `shown`."""
    name = f"{one_line(shown.name)}: " if shown.name else ""
    note = f" ({origin(shown)})" if origin(shown) else ""
    return f'{name}"{one_line(text, 120)}"{note}'


def _mark(piece: Piece, colour: bool) -> str:
    """Mark a listed reason as [text](row), and a weaker one as [text]+ or [text]-. Colour replaces the brackets."""
    text = visible(piece.text)
    if piece.skipped:
        return "{quoted, and not read: " + one_line(text, 60) + "}\n"
    if piece.reason is None:
        return text
    support = piece.reason.support
    row = f"({piece.mark})" if piece.mark else ""
    if not support:
        return f"[{text}]{row}"
    if not colour:
        sign = "+" if support > 0 else "-"
        return f"[{text}]{row or sign}"
    code = _FOR if support > 0 else _AGAINST
    return _paint(text, f"{_UNDERLINED};{code}" if row else code) + row


def _quote_with_key_words(reason: Reason, colour: bool) -> str:
    line = ""
    for text, is_key in key_word_parts(reason):
        shown = visible(text)
        if is_key:
            shown = _paint(shown, _BOLD) if colour else f"*{shown}*"
        line += shown
    return '"' + " ".join(line.split()) + '"'


def explanation_text(explanation: Explained, *, colour: bool, truth: Any = None) -> str:
    """Write an explanation for a terminal: a verdict, the text with its reasons marked, and the main reasons.

    With several labels, there is one such account for each.
    """
    remarks = []
    if Case(explanation, truth).wrong:
        remarks.append(f"  This is a mistake: it is labelled {label_text(truth)}.")
    if explanation.caveat:
        remarks.append(f"  {explanation.caveat}")
    accounts = [_account_lines(view, colour) for view in explanation.views]
    if not isinstance(explanation.label, list):
        verdict, *details = accounts[0]
        return "\n".join([verdict, *remarks, *details])
    heading = f"Labels: {label_text(explanation.label)}" if explanation.label else "No label"
    details = [f"  {line}" for account in accounts for line in account]
    return "\n".join([_paint(heading, _BOLD, colour), *remarks, *details])


def _question_line(step: Question) -> str:
    asked = step.evidence
    answer = "yes" if step.above else "no "
    return (
        f"    {answer}  Resembles {phrase_text(asked.examples[0].text, asked)} "
        f"enough? (prototype {asked.prototype} scores {step.score:.2f}, and needs over {step.threshold:.2f})"
    )


def _account_lines(explanation: Explained, colour: bool) -> list[str]:
    account = account_of(explanation)
    marked = "".join(_mark(piece, colour) for piece in account.pieces)
    lines = [f"{_paint(account.verdict, _BOLD, colour)} {account.opening}"]
    lines += [f"  | {line}" for line in marked.splitlines()]
    if explanation.path:
        lines.append("  Path through the tree:")
        lines += map(_question_line, explanation.path)

    lines.append(f"  {account.legend}:")
    for mark, reason in enumerate(account.rows, 1):
        lines.append(f"  {reason.support:+6.2f}  ({mark}) {_quote_with_key_words(reason, colour)}")
        lines.append(
            f"{'':14}{resemblance(reason)} {phrase_text(reason.phrase, reason)} "
            f"(prototype {reason.prototype}, similarity {reason.similarity:.2f})"
        )
    if account.unlisted:
        noun = "reasons" if account.unlisted > 1 else "reason"
        lines.append(f"  {account.rest:+6.2f}  {account.unlisted} weaker {noun}, marked above")
    baseline = "baseline, less the threshold" if explanation.of_several else "baseline"
    lines.append(f"  {account.baseline:+6.2f}  {baseline}")
    if account.clipped:
        lines.append(f"  {account.clipped:+6.2f}  clipped to the scale")
    lines.append(f"  {account.margin:+6.2f}  total")
    return lines
