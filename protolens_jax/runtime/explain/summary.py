"""What a display says about an explanation, whatever its medium."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...text.display import one_line
from ..records import Prototype, Question, Reason, Span
from ..values import is_blank

_FAINT = 0.4
_FEWEST_ROWS, _WORTH_A_ROW = 3, 0.1
_MANY_ROWS, _LARGEST_REST = 6, 0.5
_NARROW = 0.4
"""The margin of 60% to 40%."""
_QUOTED = 100


class Explained(Protocol):
    """What a display reads of an `Explanation`."""

    text: str
    label: Any
    rival: Any
    reader: str
    caveat: str | None
    of_several: bool
    scale: Any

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


class Summary(NamedTuple):
    """The `rows`, `rest` (of `unlisted` weaker reasons) and `baseline` add up to `margin`, over the rival class.

    `verdict` is the label or the rating, `opening` the sentence that follows it, and `legend` says what a sign means.
    A rating is the margin, which then includes what was `clipped`.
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


def listed(explanation: Explained) -> list[Reason]:
    """The strongest reasons, as many as it takes to account for the verdict.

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
    shown = one_line(reason.text, _QUOTED)
    return shown.rstrip(".,;:!? ") or shown


def origin(shown: Any) -> str:
    """Where the phrase of a prototype, a reason or some evidence is from, if not from a labelled row."""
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


def _of_a_rating(explanation: Explained, pieces: list[Piece], rows: list[Reason], rest: float) -> Summary:
    rating, baseline = explanation.label, explanation.baseline["rating"]
    unit, total = "stars" if explanation.scale.high == 5 else "points", baseline + rest + sum(r.support for r in rows)
    opening = "is only the middle of the scale, since nothing here resembles a prototype."
    if rows:
        main = max(rows, key=lambda reason: reason.support * (total - baseline))
        opening = f'mainly because of "{_quoted(main)}" ({main.support:+.1f} {unit}).'
    clipped, unlisted = (rating - total) * (abs(rating - total) > 1e-4), len(explanation.reasons) - len(rows)
    legend = f"What each clause adds, in {unit}"
    return Summary(opening, pieces, rows, unlisted, rest, baseline, rating, f"{rating:.1f} {unit}", legend, clipped)


def summarise(explanation: Explained) -> Summary:
    reasons, rows, label = explanation.reasons, listed(explanation), explanation.label
    pieces = [piece for piece in _pieces(explanation, len(rows)) if piece.text]
    rest = sum(reason.support for reason in reasons[len(rows) :])
    if explanation.scale:
        return _of_a_rating(explanation, pieces, rows, rest)
    baseline = explanation.baseline[label] - explanation.baseline[explanation.rival]
    margin = baseline + rest + sum(reason.support for reason in rows)
    verdict = f"{one_line(label)} ({explanation.probabilities[label]:.1%})"
    legend = f"Evidence for {one_line(label)} (+) or for {one_line(explanation.rival)} (-)"
    opening = _opening(explanation, rows, baseline, margin)
    return Summary(opening, pieces, rows, len(reasons) - len(rows), rest, baseline, margin, verdict, legend)


def influence(prototype: Prototype) -> float:
    """How much a prototype drives its class: its weight times how often it was a reason."""
    often = prototype.usage if prototype.n_texts is None else prototype.n_texts
    return max(prototype.weights[prototype.label], 0.0) * often


def leading(prototypes: list[Prototype], n: int = 8) -> list[Prototype]:
    """The `n` prototypes with the most influence."""
    return sorted(prototypes, key=influence, reverse=True)[:n]
