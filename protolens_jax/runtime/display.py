"""What a display says of an explanation: which reasons it lists, its opening sentence, and its form in a terminal."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .errors import one_line, visible
from .inputs import is_blank
from .records import Prototype, Question, Reason, Span

# What a display says about an explanation, whatever its medium.

_FAINT = 0.4
"""A reason with a lower cosine is said to resemble its phrase only faintly."""
_FEWEST_ROWS = 3
"""This many reasons are listed even if fewer would account for the verdict."""
_WORTH_A_ROW = 0.1
"""That holds only for reasons with this share of the strongest one's support."""
_MANY_ROWS = 6
"""A list of this many reasons counts as long."""
_LARGEST_REST = 0.5
"""The reasons that a short list leaves out may add up to this share of the margin."""
_NARROW = 0.4
"""A smaller margin is called narrow. It is that of 60% to 40%."""
_QUOTED = 100
"""The opening sentence quotes at most this many characters."""


class Explained(Protocol):
    """What a display reads of an `Explanation`."""

    text: str
    label: Any
    rival: Any
    reader: str
    caveat: str | None

    @property
    def of_several(self) -> bool: ...
    @property
    def scale(self) -> Any: ...

    @property
    def probabilities(self) -> dict[Any, float]: ...
    @property
    def views(self) -> Sequence["Explained"]: ...

    @property
    def baseline(self) -> dict[Any, float]: ...

    @property
    def reasons(self) -> Sequence[Reason]: ...

    @property
    def skipped(self) -> list[Span]: ...

    @property
    def path(self) -> list[Question]: ...


class Case(NamedTuple):
    """An explained text, with its true label, its row in a file and that row's other cells where those are known."""

    explanation: Explained
    truth: Any = None
    row: int | None = None
    columns: Mapping[str, Any] | None = None
    masked: bool = False
    """Whether the text's personal details are masked."""

    @property
    def wrong(self) -> bool:
        if self.explanation.scale and self.truth is not None:
            return bool(abs(self.truth - self.explanation.label) > self.explanation.scale.tolerance)
        return self.truth is not None and set(as_list(self.truth)) != set(as_list(self.explanation.label))


def as_list(label: Any) -> list[Any]:
    return list(label) if isinstance(label, list | tuple) else [] if label is None else [label]


def label_text(label: Any) -> str:
    """A label, or a list of them."""
    return ", ".join(map(one_line, as_list(label))) or "no label"


def columns_text(columns: Mapping[str, Any] | None) -> str:
    return ", ".join(
        f"{one_line(name, 30)}: {one_line(cell, 40)}" for name, cell in (columns or {}).items() if not is_blank(cell)
    )


class Piece(NamedTuple):
    """A stretch of text, and the reason that it is, if any. `mark` is that reason's row, from 1, or 0 if unlisted."""

    text: str
    reason: Reason | None = None
    mark: int = 0
    skipped: bool = False
    """Whether it is quoted from an earlier mail, and was not read."""


class Account(NamedTuple):
    """What a display says of an explanation. `rows`, `rest` and `baseline` add up to `margin`, over the rival class.

    `rest` is the support of the `unlisted` weaker reasons. `verdict` is the label or the rating, `opening` the sentence
    after it, and `legend` says what a sign means. For a rating, the margin is the rating, and includes what was
    `clipped`.
    """

    opening: str
    pieces: list[Piece]
    rows: list[Reason]
    unlisted: int
    rest: float
    baseline: float
    margin: float
    verdict: str
    legend: str
    clipped: float = 0.0


def listed_reasons(explanation: Explained) -> list[Reason]:
    """Choose the reasons to list: the strongest, and as many as it takes to account for the verdict.

    With the baseline they give the label, against every class. What is left is less than the strongest of them
    and, unless the list is long already, at most half the margin.
    """
    reasons, classes = explanation.reasons, list(explanation.baseline)
    if not reasons:
        return []
    if explanation.scale:
        strong = [abs(reason.support) >= _WORTH_A_ROW * abs(reasons[0].support) for reason in reasons[:_MANY_ROWS]]
        return list(reasons[: sum(strong)])
    effects = [[reason.contributions[name] for name in classes] for reason in reasons]
    logits = np.cumsum(effects, axis=0) + list(explanation.baseline.values())
    margins = logits[:, classes.index(explanation.label)] - logits[:, classes.index(explanation.rival)]
    strongest = abs(reasons[0].support)
    rests, long = np.abs(margins[-1] - margins), np.arange(len(reasons)) >= _MANY_ROWS - 1
    enough = (rests <= strongest) & (margins >= _LARGEST_REST * margins[-1])
    enough &= long | (rests <= _LARGEST_REST * margins[-1])
    enough &= logits.argmax(axis=1) == classes.index(explanation.label)
    fewest = sum(abs(reason.support) >= _WORTH_A_ROW * strongest for reason in reasons[:_FEWEST_ROWS])
    return list(reasons[: next((n for n in range(fewest, len(reasons)) if enough[n - 1]), len(reasons))])


def resemblance(reason: Reason) -> str:
    return "faintly resembles" if reason.similarity < _FAINT else "resembles"


def key_word_parts(reason: Reason) -> list[tuple[str, bool]]:
    """The reason's text in order, with whether each part is a key word."""
    cuts = sorted(cut - reason.start for word in reason.key_words for cut in (word.start, word.end))
    pairs = itertools.pairwise([0, *cuts, len(reason.text)])
    return [(reason.text[start:end], at % 2 == 1) for at, (start, end) in enumerate(pairs) if end > start]


def _pieces(explanation: Explained, rows: int) -> Iterator[Piece]:
    ranked = enumerate(explanation.reasons, 1)
    marked = [(reason.start, Piece(reason.text, reason, rank * (rank <= rows))) for rank, reason in ranked]
    marked += [(span.start, Piece(span.text, skipped=True)) for span in explanation.skipped]
    done = 0
    for start, piece in sorted(marked, key=lambda pair: pair[0]):
        if start >= done:  # A reason that joins the clauses on both sides of a quote holds it.
            yield Piece(explanation.text[done:start])
            yield piece
            done = start + len(piece.text)
    yield Piece(explanation.text[done:])


def _quoted(reason: Reason) -> str:
    return one_line(reason.text.rstrip(".,;:!? ") or reason.text, _QUOTED)


def origin(shown: Any) -> str:
    """Say where the phrase of a prototype, a reason or some evidence is from, unless it is from a labelled row."""
    return "typed" if shown.typed else "from a guessed row" if shown.guessed else ""


def _opening(explanation: Explained, rows: Sequence[Reason], baseline: float, margin: float) -> str:
    if explanation.of_several and explanation.label != next(iter(explanation.baseline)):
        return "since its evidence stays under the threshold." if rows else "since nothing here speaks for it."
    if not explanation.text.strip():
        return "is only the model's default answer, since there are no words to read here."
    if not rows:
        return "is only the model's default answer, since nothing here resembles a prototype."
    best = max(rows, key=lambda reason: reason.support)
    if best.support <= max(baseline, 0.0):
        return "is the answer mainly because the model starts out leaning that way."
    care = ", but nothing here is close to a prototype" if all(reason.similarity < _FAINT for reason in rows) else ""
    narrowly = "narrowly " * (margin < _NARROW)
    verdict = f"{narrowly}applies" if explanation.of_several else f"is {narrowly}the answer"
    return f'{verdict}, mainly because of "{_quoted(best)}"{care}.'


def _of_a_rating(explanation: Explained, pieces: list[Piece], rows: list[Reason], rest: float) -> Account:
    rating, baseline = explanation.label, explanation.baseline["rating"]
    unit, total = "stars" if explanation.scale.high == 5 else "points", baseline + rest + sum(r.support for r in rows)
    opening = "is only the middle of the scale, since nothing here resembles a prototype."
    if rows:
        main = max(rows, key=lambda reason: reason.support * (total - baseline))
        opening = f'mainly because of "{_quoted(main)}" ({main.support:+.1f} {unit}).'
    clipped, unlisted = (rating - total) * (abs(rating - total) > 1e-4), len(explanation.reasons) - len(rows)
    legend = f"What each clause adds, in {unit}"
    return Account(opening, pieces, rows, unlisted, rest, baseline, rating, f"{rating:.1f} {unit}", legend, clipped)


def account_of(explanation: Explained) -> Account:
    reasons, rows, label = explanation.reasons, listed_reasons(explanation), explanation.label
    pieces = [piece for piece in _pieces(explanation, len(rows)) if piece.text]
    rest = sum(reason.support for reason in reasons[len(rows) :])
    if explanation.scale:
        return _of_a_rating(explanation, pieces, rows, rest)
    baseline = explanation.baseline[label] - explanation.baseline[explanation.rival]
    margin = baseline + rest + sum(reason.support for reason in rows)
    verdict = f"{one_line(label)} ({explanation.probabilities[label]:.1%})"
    legend = f"Evidence for {one_line(label)} (+) or for {one_line(explanation.rival)} (-)"
    opening = _opening(explanation, rows, baseline, margin)
    return Account(opening, pieces, rows, len(reasons) - len(rows), rest, baseline, margin, verdict, legend)


def influence(prototype: Prototype) -> float:
    """How much a prototype drives its class: its weight times how often it was a reason."""
    often = prototype.usage if prototype.n_texts is None else prototype.n_texts
    return max(prototype.weights[prototype.label], 0.0) * often


def leading(prototypes: list[Prototype], n: int = 8) -> list[Prototype]:
    """The `n` prototypes with the most influence."""
    return sorted(prototypes, key=influence, reverse=True)[:n]


# An explanation as text for a terminal.

_FOR = "36"
"""The terminal's code for cyan."""
_AGAINST = "33"
"""The code for yellow."""
_BOLD = "1"
"""The code for bold."""


def _painted(text: str, code: str, colour: bool) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if colour else text


def phrase_text(text: str, shown: Any) -> str:
    """Quote a phrase, with the name and origin of the prototype, reason or evidence that is `shown`."""
    name, note = f"{one_line(shown.name)}: " if shown.name else "", f" ({origin(shown)})" * bool(origin(shown))
    return f'{name}"{one_line(text, 120)}"{note}'


def _marked(piece: Piece, colour: bool) -> str:
    """Mark a listed reason as [text](row), and a weaker one as [text]+ or [text]-. Colour replaces the brackets."""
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


def _quoted_with_key_words(reason: Reason, colour: bool) -> str:
    parts = [(visible(text), key) for text, key in key_word_parts(reason)]
    line = "".join(text if not key else _painted(text, _BOLD, True) if colour else f"*{text}*" for text, key in parts)
    return '"' + " ".join(line.split()) + '"'


def explanation_text(explanation: Explained, *, colour: bool, truth: Any = None) -> str:
    """Write an explanation for a terminal: a verdict, the text with its reasons marked, and the main reasons.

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
    summary = account_of(explanation)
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
            f"  {reason.support:+6.2f}  ({mark}) {_quoted_with_key_words(reason, colour)}",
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
