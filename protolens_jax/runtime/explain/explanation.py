"""The explanation of one prediction. It holds plain data, and nothing of the encoder or of other texts."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...text.details import Detail, masked_in_place
from ..records import TOP, Evidence, KeyWord, Question, Reason, Span, by_name
from .catalogue import Catalogue
from .display import explanation_text
from .reasons import Reasons
from .terms import Scoring, Stretches, stretches_of

_LEADING_CLASSES = 3


class Explanation:
    """One prediction. For each class, `baseline` plus the contributions of all `reasons` is the logit.

    `reasons` divide the sum by stretches of text. `evidence` divides it by prototypes, and starts from `bias`.
    `rival` is the class that `label` is compared with: the runner-up, unless another is given.

    Attributes:
        text: The explained text. All offsets are into it.
        label: The predicted class.
        runner_up: The next likeliest class.
        reader: Who read the text: "transformer", "student", "light", or "custom" for an encoder of your own.
        caveat: None, or a warning for the reader if words outside a span can move its figure.
        probabilities: By class, as are `logits` and `bias`.
    """

    of_several = False
    """Whether this is the account of one label among several."""
    scale: Any = None
    """The `Rating` of a model that rates."""

    def __init__(
        self,
        text: str,
        scoring: Scoring,
        catalogue: Catalogue,
        rival: Any = None,
        key_words: Mapping[int, tuple[KeyWord, ...]] | None = None,
        direction: np.ndarray | None = None,
    ) -> None:
        self.text, self.reader, self.caveat = text, catalogue.reader, catalogue.caveat
        self._scoring, self._catalogue, self._key_words = scoring, catalogue, key_words or {}
        self._direction = self._decide(
            catalogue.targets.direction(scoring.logits) if direction is None else direction, rival
        )
        self.logits = self._by_class(scoring.logits)

    def _decide(self, direction: np.ndarray, rival: Any) -> np.ndarray:
        """Set the verdict, and return how much each class's contribution counts in a support."""
        classes = self._catalogue.classes
        self.label: Any = classes[direction.argmax()]
        self.runner_up: Any = classes[direction.argmin()]
        self.rival: Any = rival if rival != self.label and rival in classes else self.runner_up
        if self.rival is self.runner_up:
            return direction
        return np.array([(name == self.label) - (name == self.rival) for name in classes], np.float64)

    @functools.cached_property
    def probabilities(self) -> dict[Any, float]:
        return self._by_class(self._catalogue.targets.probabilities(self._scoring.logits[None])[0])

    @functools.cached_property
    def bias(self) -> dict[Any, float]:
        return self._by_class(self._catalogue.summary.bias)

    @property
    def views(self) -> Sequence["Explanation"]:
        """What a display shows: this explanation or, with several labels, one for each label that matters."""
        return [self]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text, self._scoring, self._catalogue, self.rival, self._key_words)

    def _by_class(self, values: np.ndarray) -> dict[Any, float]:
        return dict(zip(self._catalogue.classes, values.tolist(), strict=True))

    @functools.cached_property
    def baseline(self) -> dict[Any, float]:
        """The logits of a text with no reasons."""
        return self._by_class(self._catalogue.baseline)

    @functools.cached_property
    def _stretches(self) -> Stretches:
        return stretches_of([self._scoring], self._catalogue.head, self._direction[None])[0]

    @functools.cached_property
    def reasons(self) -> Sequence[Reason]:
        """Every stretch of text that counts, once each, with the strongest for or against `label` first."""
        return Reasons(self.text, self._stretches, self._catalogue, self._key_words)

    @functools.cached_property
    def skipped(self) -> list[Span]:
        """What the text quotes of an earlier mail. It was not read, and has no weight."""
        cutter, windows = self._catalogue.cutter, self._scoring.windows
        spans = cutter.quotes(self.text) if cutter else []
        unread = (span for span in spans if not ((windows[:, 0] < span[1]) & (windows[:, 1] > span[0])).any())
        return [Span(start, end, self.text[start:end], 0.0) for start, end in unread]

    def against(self, rival: Any) -> "Explanation":
        """The same explanation, with its label compared with another class."""
        return type(self)(self.text, self._scoring, self._catalogue, rival, self._key_words)

    def masked(self, details: Sequence[Detail]) -> "Explanation":
        """The same explanation, with the same figures, of the text with a mask for each of these personal details."""
        text, moved = masked_in_place(self.text, details, self._scoring.windows)
        scoring = self._scoring._replace(windows=moved(self._scoring.windows))
        new = type(self)(text, scoring, self._catalogue, self.rival)
        for ours, theirs in ((self, new), *zip(self.views, new.views, strict=True)):
            key_words = {
                reason: tuple(
                    KeyWord(start, end, word.text)
                    for word in words
                    for start, end in [moved(np.array([word.start, word.end])).tolist()]
                    if text[start:end] == word.text
                )
                for reason, words in ours._key_words.items()
            }
            theirs._set_key_words(key_words)
        return new

    def _strongest_window(self, reason: int) -> tuple[int, int]:
        start, end = self._scoring.windows[self._stretches.places[reason, 3]].tolist()
        return start, end

    @functools.cached_property
    def _runs(self) -> np.ndarray:
        return self._scoring.runs()

    def _set_key_words(self, key_words: Mapping[int, tuple[KeyWord, ...]]) -> None:
        self._key_words = key_words
        self.__dict__.pop("reasons", None)

    @functools.cached_property
    def _excess(self) -> np.ndarray:
        return self._scoring.scores - self._catalogue.summary.mean_score.astype(np.float64)

    @functools.cached_property
    def _contributions(self) -> np.ndarray:
        return self._catalogue.head.contributions(self._scoring.scores)

    @functools.cached_property
    def _support(self) -> np.ndarray:
        return self._contributions @ self._direction

    @functools.cached_property
    def path(self) -> list[Question]:
        """The questions that a tree head asked, in order. Empty for the linear head."""
        scores = self._scoring.scores
        steps = self._catalogue.head.steps(scores)
        return [Question(self._evidence(at), float(scores[at]), threshold, above) for at, threshold, above in steps]

    @functools.cached_property
    def evidence(self) -> list[Evidence]:
        """Every prototype, with the strongest support for `label` over `runner_up` first."""
        return [self._evidence(index) for index in np.argsort(-self._support, kind="stable").tolist()]

    def top(self, n: int = TOP, *, present: bool = True) -> list[Evidence]:
        """The `n` present (or absent) prototypes that weigh most, for or against. Cheaper than `evidence`."""
        order = np.argsort(-np.abs(self._support), kind="stable")
        chosen = order[((self._excess > 0) == present)[order] & (self._support != 0)[order]][:n]
        return [self._evidence(index) for index in chosen.tolist()]

    def _spans(self, index: int) -> list[Span]:
        """The stretches of text under the prototype's mask, with overlapping ones joined."""
        shares, extents, windows = self._scoring.shares, self._runs, self._scoring.windows
        joined: list[list[int]] = []
        for first, last in sorted(extents[extents[:, 0] == index, 1:].tolist()):
            if joined and windows[first, 0] < windows[joined[-1][1], 1]:
                joined[-1][1] = max(last, joined[-1][1])
            else:
                joined.append([first, last])
        own = shares.prototypes == index
        places, totals = shares.windows[own], np.append(0.0, np.cumsum(shares.fractions[own], dtype=np.float64))
        spans = []
        for first, last in joined:
            start, end = int(windows[first, 0]), int(windows[last, 1])
            share = totals[np.searchsorted(places, last, "right")] - totals[np.searchsorted(places, first)]
            spans.append(Span(start, end, self.text[start:end], float(share / totals[-1]) if len(places) else 1.0))
        return sorted(spans, key=lambda span: -span.weight)

    def _evidence(self, index: int) -> Evidence:
        prototype = self._catalogue.entries[index]
        return Evidence(
            prototype=prototype.id,
            name=prototype.name,
            typed=prototype.typed,
            guessed=prototype.guessed,
            similarity=min(float(self._scoring.similarity[index]), 1.0),
            present=bool(self._excess[index] > 0),
            support=float(self._support[index]),
            contributions=self._by_class(self._contributions[index]),
            spans=self._spans(index),
            examples=prototype.examples,
        )

    def _leading_classes(self) -> list[Any]:
        return sorted(self.logits, key=lambda name: -self.logits[name])[:_LEADING_CLASSES]

    def to_dict(self, *, compact: bool = False) -> dict[str, Any]:
        """Plain JSON values, in which a class that is a key is written as a string.

        The `compact` form has the three likeliest classes and the reasons that count for them, and no `evidence`.
        """
        classes = self._leading_classes() if compact else list(self.logits)
        reasons = [r for r in self.reasons if not compact or any(r.contributions[name] for name in classes)]
        plain = {
            "text": self.text,
            "label": self.label,
            "reader": self.reader,
            **({"caveat": self.caveat} if self.caveat else {}),
            "probabilities": by_name(self.probabilities, classes) if self.probabilities else {},
            "logits": by_name(self.logits, classes),
            "baseline": by_name(self.baseline, classes),
            "reasons": [reason.to_dict(classes) for reason in reasons],
            **({"skipped": [{"start": span.start, "end": span.end} for span in self.skipped]} if self.skipped else {}),
        }
        if compact:
            return plain
        plain |= {"bias": by_name(self.bias), "evidence": [evidence.to_dict() for evidence in self.evidence]}
        return plain | ({"path": [question.to_dict() for question in self.path]} if self._catalogue.head.asks else {})

    def __repr__(self) -> str:
        return f"Explanation(label={self.label!r}, probability={self.probabilities[self.label]:.3f})"

    def __str__(self) -> str:
        return explanation_text(self, colour=False)

    def _repr_html_(self) -> str | None:
        return None if self._catalogue.html is None else self._catalogue.html(self)
