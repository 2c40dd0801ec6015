"""An explanation as text for a terminal."""

from typing import Any

from ...text.display import one_line, visible
from ..records import Reason
from .summary import Case, Explained, Piece, key_word_parts, label_text, origin, resemblance, summarise

_FOR, _AGAINST, _BOLD = "36", "33", "1"


def _painted(text: str, code: str, colour: bool) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if colour else text


def phrase_text(text: str, shown: Any) -> str:
    """`shown` is the prototype, reason or evidence that has this phrase."""
    name, note = f"{one_line(shown.name)}: " if shown.name else "", f" ({origin(shown)})" * bool(origin(shown))
    return f'{name}"{one_line(text, 120)}"{note}'


def _marked(piece: Piece, colour: bool) -> str:
    """A listed reason as [text](row), and a weaker one as [text]+ or [text]-. Colour stands in for the brackets."""
    text = visible(piece.text)
    if piece.skipped:
        return "{quoted, and not read: " + one_line(text, 60) + "}\n"
    if piece.reason is None:
        return text
    support = piece.reason.support
    if not colour or not support:
        return f"[{text}]" + (f"({piece.mark})" if piece.mark else "+" if support > 0 else "-" if support else "")
    code = _FOR if support > 0 else _AGAINST
    return _painted(text, f"4;{code}", True) + f"({piece.mark})" if piece.mark else _painted(text, code, True)


def _quoted(reason: Reason, colour: bool) -> str:
    parts = [(visible(text), key) for text, key in key_word_parts(reason)]
    line = "".join(text if not key else _painted(text, _BOLD, True) if colour else f"*{text}*" for text, key in parts)
    return '"' + " ".join(line.split()) + '"'


def explanation_text(explanation: Explained, *, colour: bool, truth: Any = None) -> str:
    """A sentence, the text with every reason marked, and the reasons that account for the verdict.

    With several labels, there is one such account for each.
    """
    mistake = [f"  This is a mistake: it is labelled {label_text(truth)}."] * Case(explanation, truth).wrong
    remarks = mistake + ([f"  {explanation.caveat}"] if explanation.caveat else [])
    accounts = [_account(view, colour) for view in explanation.views]
    if not isinstance(explanation.label, list):
        return "\n".join([accounts[0][0], *remarks, *accounts[0][1:]])
    heading = _painted(f"Labels: {label_text(explanation.label)}" if explanation.label else "No label", _BOLD, colour)
    return "\n".join([heading, *remarks, *(f"  {line}" for account in accounts for line in account)])


def _account(explanation: Explained, colour: bool) -> list[str]:
    summary = summarise(explanation)
    marked = "".join(_marked(piece, colour) for piece in summary.pieces)
    lines = [
        f"{_painted(summary.verdict, _BOLD, colour)} {summary.opening}",
        *(f"  | {line}" for line in marked.splitlines()),
        *(["  Path through the tree:"] if explanation.path else []),
    ]
    for step in explanation.path:
        asked = step.evidence
        phrase = phrase_text(asked.examples[0].text, asked)
        lines.append(
            f"    {'yes' if step.above else 'no ':3}  Resembles {phrase} "
            f"enough? (prototype {asked.prototype} scores {step.score:.2f}, and needs over {step.threshold:.2f})"
        )
    lines.append(f"  {summary.legend}:")
    for mark, reason in enumerate(summary.rows, 1):
        lines += [
            f"  {reason.support:+6.2f}  ({mark}) {_quoted(reason, colour)}",
            f"{'':14}{resemblance(reason)} {phrase_text(reason.phrase, reason)} "
            f"(prototype {reason.prototype}, similarity {reason.similarity:.2f})",
        ]
    if summary.unlisted:
        lines.append(
            f"  {summary.rest:+6.2f}  {summary.unlisted} weaker reason{'s' * (summary.unlisted > 1)}, marked above"
        )
    clipped = [f"  {summary.clipped:+6.2f}  clipped to the scale"] * bool(summary.clipped)
    baseline = "baseline, less the threshold" if explanation.of_several else "baseline"
    return [*lines, f"  {summary.baseline:+6.2f}  {baseline}", *clipped, f"  {summary.margin:+6.2f}  total"]
