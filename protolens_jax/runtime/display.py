"""What a display says of an explanation, whatever its medium: which reasons it lists, and its opening sentence."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .inputs import is_blank
from .records import Prototype, Question, Reason, Span
from .visible import one_line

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
    if isinstance(label, list | tuple):
        return list(label)
    return [] if label is None else [label]


def are_the_same_labels(one: Any, other: Any) -> bool:
    """Compare two answers, each a label or a list of them in any order."""
    return set(as_list(one)) == set(as_list(other))


def label_text(label: Any) -> str:
    """A label, or a list of them."""
    return ", ".join(map(one_line, as_list(label))) or "no label"


def columns_text(columns: Mapping[str, Any] | None) -> str:
    filled = {name: cell for name, cell in (columns or {}).items() if not is_blank(cell)}
    return ", ".join(f"{one_line(name, 30)}: {one_line(cell, 40)}" for name, cell in filled.items())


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
    reasons = explanation.reasons
    if not reasons:
        return []
    strongest = abs(reasons[0].support)

    def count_strong(limit: int) -> int:
        return sum(abs(reason.support) >= _WORTH_A_ROW * strongest for reason in reasons[:limit])

    if explanation.scale:
        return list(reasons[: count_strong(_MANY_ROWS)])

    # Row n of these arrays is what the baseline and the first n + 1 reasons give.
    classes = list(explanation.baseline)
    label = classes.index(explanation.label)
    effects = [[reason.contributions[name] for name in classes] for reason in reasons]
    logits = np.cumsum(effects, axis=0) + list(explanation.baseline.values())
    margins = logits[:, label] - logits[:, classes.index(explanation.rival)]
    rests = np.abs(margins[-1] - margins)

    is_long = np.arange(len(reasons)) >= _MANY_ROWS - 1
    is_enough = logits.argmax(axis=1) == label
    is_enough &= (rests <= strongest) & (margins >= _LARGEST_REST * margins[-1])
    is_enough &= is_long | (rests <= _LARGEST_REST * margins[-1])
    for count in range(count_strong(_FEWEST_ROWS), len(reasons)):
        if is_enough[count - 1]:
            return list(reasons[:count])
    return list(reasons)


def resemblance(reason: Reason) -> str:
    return "faintly resembles" if reason.similarity < _FAINT else "resembles"


def key_word_parts(reason: Reason) -> list[tuple[str, bool]]:
    """The reason's text in order, with whether each part is a key word."""
    cuts = sorted(cut - reason.start for word in reason.key_words for cut in (word.start, word.end))
    pairs = itertools.pairwise([0, *cuts, len(reason.text)])
    return [(reason.text[start:end], at % 2 == 1) for at, (start, end) in enumerate(pairs) if end > start]


def _split_into_pieces(explanation: Explained, rows: int) -> Iterator[Piece]:
    marked = []
    for rank, reason in enumerate(explanation.reasons, 1):
        mark = rank if rank <= rows else 0
        marked.append((reason.start, Piece(reason.text, reason, mark)))
    marked += [(span.start, Piece(span.text, skipped=True)) for span in explanation.skipped]
    done = 0
    for start, piece in sorted(marked, key=lambda pair: pair[0]):
        if start >= done:  # A reason that joins the clauses on both sides of a quote holds it.
            yield Piece(explanation.text[done:start])
            yield piece
            done = start + len(piece.text)
    yield Piece(explanation.text[done:])


def _quote(reason: Reason) -> str:
    return one_line(reason.text.rstrip(".,;:!? ") or reason.text, _QUOTED)


def origin(shown: Any) -> str:
    """Say where the phrase of a prototype, a reason or some evidence is from, unless it is from a labelled row."""
    if shown.typed:
        return "typed"
    return "from a guessed row" if shown.guessed else ""


def _write_opening(explanation: Explained, rows: Sequence[Reason], baseline: float, margin: float) -> str:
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
    narrowly = "narrowly " if margin < _NARROW else ""
    verdict = f"{narrowly}applies" if explanation.of_several else f"is {narrowly}the answer"
    return f'{verdict}, mainly because of "{_quote(best)}"{care}.'


def _account_of_a_rating(explanation: Explained, pieces: list[Piece], rows: list[Reason], rest: float) -> Account:
    rating = explanation.label
    baseline = explanation.baseline["rating"]
    total = baseline + rest + sum(reason.support for reason in rows)
    unit = "stars" if explanation.scale.high == 5 else "points"
    opening = "is only the middle of the scale, since nothing here resembles a prototype."
    if rows:
        main = max(rows, key=lambda reason: reason.support * (total - baseline))
        opening = f'mainly because of "{_quote(main)}" ({main.support:+.1f} {unit}).'
    return Account(
        opening=opening,
        pieces=pieces,
        rows=rows,
        unlisted=len(explanation.reasons) - len(rows),
        rest=rest,
        baseline=baseline,
        margin=rating,
        verdict=f"{rating:.1f} {unit}",
        legend=f"What each clause adds, in {unit}",
        clipped=rating - total if abs(rating - total) > 1e-4 else 0.0,
    )


def account_of(explanation: Explained) -> Account:
    reasons = explanation.reasons
    label = explanation.label
    rows = listed_reasons(explanation)
    pieces = [piece for piece in _split_into_pieces(explanation, len(rows)) if piece.text]
    rest = sum(reason.support for reason in reasons[len(rows) :])
    if explanation.scale:
        return _account_of_a_rating(explanation, pieces, rows, rest)
    baseline = explanation.baseline[label] - explanation.baseline[explanation.rival]
    margin = baseline + rest + sum(reason.support for reason in rows)
    verdict = f"{one_line(label)} ({explanation.probabilities[label]:.1%})"
    legend = f"Evidence for {one_line(label)} (+) or for {one_line(explanation.rival)} (-)"
    opening = _write_opening(explanation, rows, baseline, margin)
    return Account(opening, pieces, rows, len(reasons) - len(rows), rest, baseline, margin, verdict, legend)


def influence(prototype: Prototype) -> float:
    """How much a prototype drives its class: its weight times how often it was a reason."""
    often = prototype.usage if prototype.n_texts is None else prototype.n_texts
    return max(prototype.weights[prototype.label], 0.0) * often


def leading(prototypes: list[Prototype], n: int = 8) -> list[Prototype]:
    """The `n` prototypes with the most influence."""
    return sorted(prototypes, key=influence, reverse=True)[:n]
