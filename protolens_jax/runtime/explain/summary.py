"""What a display says about an explanation, whatever its medium."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...text.display import one_line
from ..records import Prototype, Question, Reason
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

    @property
    def probabilities(self) -> dict[Any, float]: ...
    @property
    def views(self) -> Sequence["Explained"]: ...

    @property
    def baseline(self) -> dict[Any, float]: ...

    @property
    def reasons(self) -> Sequence[Reason]: ...

    @property
    def path(self) -> list[Question]: ...


class Case(NamedTuple):
    """An explained text, with its true label, its row in a file and that row's other cells where those are known."""

    explanation: Explained
    truth: Any = None
    row: int | None = None
    columns: Mapping[str, Any] | None = None

    @property
    def wrong(self) -> bool:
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


class Summary(NamedTuple):
    """The `rows`, `rest` (of `unlisted` weaker reasons) and `baseline` add up to `margin`, over the rival class.

    `opening` is the sentence that follows the label.
    """

    opening: str
    pieces: list[Piece]
    rows: list[Reason]
    unlisted: int
    rest: float
    baseline: float
    margin: float


def listed(explanation: Explained) -> list[Reason]:
    """The strongest reasons, as many as it takes to account for the verdict.

    With the baseline they give the label, against every class. What is left is less than the strongest of them
    and, unless the list is long already, at most half the margin.
    """
    reasons, classes = explanation.reasons, list(explanation.baseline)
    if not reasons:
        return []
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


def _pieces(text: str, reasons: Sequence[Reason], rows: int) -> Iterator[Piece]:
    done = 0
    for rank, reason in sorted(enumerate(reasons, 1), key=lambda ranked: ranked[1].start):
        yield Piece(text[done : reason.start])
        yield Piece(reason.text, reason, rank * (rank <= rows))
        done = reason.end
    yield Piece(text[done:])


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
    return f'{verdict}, mainly because of "{one_line(best.text, _QUOTED).rstrip(".,;:!? ")}"{care}.'


def summarise(explanation: Explained) -> Summary:
    reasons, rows = explanation.reasons, listed(explanation)
    baseline = explanation.baseline[explanation.label] - explanation.baseline[explanation.rival]
    rest = sum(reason.support for reason in reasons[len(rows) :])
    margin = baseline + rest + sum(reason.support for reason in rows)
    pieces = [piece for piece in _pieces(explanation.text, reasons, len(rows)) if piece.text]
    return Summary(
        _opening(explanation, rows, baseline, margin), pieces, rows, len(reasons) - len(rows), rest, baseline, margin
    )


def influence(prototype: Prototype) -> float:
    """How much a prototype drives its class: its weight times how often it was a reason."""
    often = prototype.usage if prototype.n_texts is None else prototype.n_texts
    return max(prototype.weights[prototype.label], 0.0) * often


def leading(prototypes: list[Prototype], n: int = 8) -> list[Prototype]:
    """The `n` prototypes with the most influence."""
    return sorted(prototypes, key=influence, reverse=True)[:n]
