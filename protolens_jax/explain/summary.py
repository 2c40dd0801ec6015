"""What a display says about an explanation, whatever its medium."""

import itertools
from typing import NamedTuple

from protolens_jax.explain.explanation import Evidence, Explanation

_ABSENT_SHOWN = 2
_FAINT = 0.4


class Reason(NamedTuple):
    """`mark` ties a present prototype to its highlights. An absent one has 0."""

    mark: int
    evidence: Evidence

    @property
    def wording(self) -> tuple[str, str]:
        """The words before and after the prototype's phrase."""
        if not self.evidence.present:
            return "nothing like", "found"
        return "faintly resembles" if self.evidence.similarity < _FAINT else "resembles", ""


class Piece(NamedTuple):
    """A stretch of text. `leads` are reasons whose heaviest span covers it and `ends` those whose span stops
    here. `marks` are all the reasons that scored it.
    """

    text: str
    leads: list[Reason]
    ends: list[Reason]
    marks: list[int]


class Summary(NamedTuple):
    """The reasons, `others` and `bias` add up to `margin`, the predicted logit less the runner-up's."""

    pieces: list[Piece]
    reasons: list[Reason]
    others: float
    bias: float
    margin: float
    caution: str


def _pieces(text: str, present: list[Reason]) -> list[Piece]:
    cuts = {0, len(text)} | {cut for reason in present for span in reason.evidence.spans for cut in span[:2]}
    pieces = []
    for start, end in itertools.pairwise(sorted(cuts)):
        over = [(r, n, s) for r in present for n, s in enumerate(r.evidence.spans) if s.start <= start and end <= s.end]
        leads = [reason for reason, rank, _ in over if rank == 0]
        ends = [reason for reason, rank, span in over if rank == 0 and span.end == end]
        pieces.append(Piece(text[start:end], leads, ends, [reason.mark for reason, _, _ in over]))
    return pieces


def summarise(explanation: Explanation) -> Summary:
    present = [Reason(mark, evidence) for mark, evidence in enumerate(explanation.top(), 1)]
    reasons = present + [Reason(0, evidence) for evidence in explanation.top(_ABSENT_SHOWN, present=False)]
    first, second = explanation.label, explanation.runner_up
    margin = explanation.logits[first] - explanation.logits[second]
    bias = explanation.bias[first] - explanation.bias[second]
    others = margin - bias - sum(reason.evidence.support for reason in reasons)
    caution = ""
    if not any(reason.evidence.spans for reason in reasons):
        caution = "There are no words to read here, so this is only the model's default answer."
    elif all(reason.evidence.similarity < _FAINT for reason in present):
        caution = "Nothing here is close to a prototype, so treat this prediction with care."
    return Summary(_pieces(explanation.text, present), reasons, others, bias, margin, caution)
