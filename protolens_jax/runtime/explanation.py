"""The explanation of one prediction. It is plain data, and holds nothing of the encoder or of other texts."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..text.details import PersonalDetail, masked_in_place
from .errors import ProtoLensError, listing
from .model_parts import ModelParts
from .one_label import OneColumn, YesOrNo
from .reason_list import Reasons
from .reasons import ReasonArrays, TextScores, reason_arrays
from .records import TOP, Evidence, KeyWord, Question, Reason, Span, by_name
from .targets import Rating, SeveralLabels, Verdict, log_odds
from .terminal import explanation_text

_LEADING_CLASSES = 3
"""The compact form of an explanation has this many classes. With hundreds, all of them would bury the reasons."""

KeyWords = Mapping[Any, Mapping[int, tuple[KeyWord, ...]]]
"""The key words of each reason, by its rank. They stand under None, or under a label for that label's own reasons."""


class Explanation:
    """One prediction. For each class, `baseline` plus the contributions of all `reasons` is the logit.

    `reasons` divide the sum by stretches of text. `evidence` divides it by prototypes, and starts from `bias`.

    With several labels, `label` is a list, likeliest first, and `for_label` gives each label's own explanation.
    For a rating, `baseline["rating"]`, each reason's `support` and `clipped` add up to `rating`, which `label` repeats.

    Attributes:
        text: The explained text. All offsets are into it.
        label: The predicted class.
        runner_up: The likeliest class that was not predicted.
        rival: The class that `label` is compared with. It is the runner-up, unless another was asked for.
        reader: What read the text: "transformer", "student", "light", or "custom" for an encoder of your own.
        caveat: None, or a warning if words outside a span can move its figure.
        logits: By class, as are `probabilities`, `baseline` and `bias`.
    """

    def __init__(
        self,
        text: str,
        scoring: TextScores,
        parts: ModelParts,
        verdict: Verdict,
        key_words: KeyWords | None = None,
        stretches: ReasonArrays | None = None,
    ) -> None:
        """Give the `stretches` if they have been found already. That is faster for many texts together."""
        self.text = text
        self.reader = parts.reader
        self.caveat = parts.caveat
        self.label, self.runner_up, self.rival, self._direction = verdict
        self._scoring = scoring
        self._parts = parts
        self._verdict = verdict
        self._key_words = key_words or {}
        self._stretches = stretches or reason_arrays([scoring], parts.head, verdict.direction[None])[0]
        self.logits = self._by_class(scoring.logits)

    def __reduce__(self) -> tuple[Any, ...]:
        return Explanation, (self.text, self._scoring, self._parts, self._verdict, self._key_words)

    def _by_class(self, values: np.ndarray) -> dict[Any, float]:
        return dict(zip(self._parts.classes, values.tolist(), strict=True))

    @functools.cached_property
    def probabilities(self) -> dict[Any, float]:
        """The probability of each class. A rating has none."""
        return {} if self.scale else self._by_class(self._parts.targets.probabilities(self._scoring.logits[None])[0])

    @functools.cached_property
    def baseline(self) -> dict[Any, float]:
        """The logits of a text with no reasons."""
        return self._by_class(self._parts.baseline)

    @functools.cached_property
    def reasons(self) -> Sequence[Reason]:
        """Every stretch of text that counts, once each, with the strongest for or against `label` first."""
        return Reasons(self.text, self._stretches, self._parts, self._key_words.get(None, {}))

    @functools.cached_property
    def skipped(self) -> list[Span]:
        """What the text quotes of an earlier mail. It was not read, and has no weight."""
        starts, ends = self._scoring.windows.T
        skipped = []
        for start, end in self._parts.cutter.quotes(self.text):
            was_read = ((starts < end) & (ends > start)).any()
            if not was_read:
                skipped.append(Span(start, end, self.text[start:end], 0.0))
        return skipped

    @property
    def scale(self) -> Any:
        """The `Rating` of a model that rates, and otherwise None."""
        return self._parts.targets if isinstance(self._parts.targets, Rating) else None

    @property
    def rating(self) -> float | None:
        return self.label if self.scale else None

    @property
    def clipped(self) -> float:
        """What keeping the rating on its scale added to it."""
        return float(self.label - self.logits["rating"]) if self.scale else 0.0

    @functools.cached_property
    def thresholds(self) -> dict[Any, float]:
        """With several labels, the probability at which each is predicted for this text."""
        targets = self._parts.targets
        if not isinstance(targets, SeveralLabels):
            return {}
        return self._by_class(targets.thresholds_for(self._scoring.logits))

    def for_label(self, label: Any) -> "Explanation":
        """Explain one label of several, as a choice between it and "not <label>", whose logit is the threshold's."""
        if not self.thresholds:
            raise ProtoLensError("for_label needs a model with several labels.")
        if label not in self.thresholds:
            raise ProtoLensError(f"There is no label {label!r}. The labels are {listing(self._parts.classes)}.")
        column = self._parts.classes.index(label)
        threshold = float(log_odds(self.thresholds[label]))
        head = OneColumn(self._parts.head, column, threshold)
        parts = dataclasses.replace(self._parts, classes=[label, f"not {label}"], head=head, targets=YesOrNo())
        scoring = self._scoring._replace(logits=np.array([self._scoring.logits[column], threshold]))
        (verdict,) = parts.targets.verdicts(scoring.logits[None], parts.classes, [None])
        return Explanation(self.text, scoring, parts, verdict, {None: self._key_words.get(label, {})})

    @property
    def of_several(self) -> bool:
        """Whether this explanation came from `for_label`."""
        return isinstance(self._parts.targets, YesOrNo)

    @functools.cached_property
    def _label_views(self) -> dict[Any, "Explanation"]:
        if not self.thresholds:
            return {}
        shown = [*self.label, *self.rival] or [self.runner_up]
        return {label: self.for_label(label) for label in shown}

    @property
    def views(self) -> Sequence["Explanation"]:
        """The explanations that a display shows. That is this one alone, unless there are several labels.

        Then there is one for each predicted label and each true one that was missed, or else for the nearest miss.
        """
        return list(self._label_views.values()) or [self]

    @functools.cached_property
    def bias(self) -> dict[Any, float]:
        return self._by_class(self._parts.layer.bias)

    @functools.cached_property
    def _excess(self) -> np.ndarray:
        return self._scoring.scores - self._parts.layer.mean_score.astype(np.float64)

    @functools.cached_property
    def _contributions(self) -> np.ndarray:
        return self._parts.head.contributions(self._scoring.scores)

    @functools.cached_property
    def _support(self) -> np.ndarray:
        return self._contributions @ self._direction

    @functools.cached_property
    def evidence(self) -> list[Evidence]:
        """Every prototype, with the strongest support for `label` over `runner_up` first."""
        return [self._evidence(index) for index in np.argsort(-self._support, kind="stable").tolist()]

    def top(self, n: int = TOP, *, present: bool = True) -> list[Evidence]:
        """The `n` present (or absent) prototypes that weigh most, for or against. Cheaper than `evidence`."""
        order = np.argsort(-np.abs(self._support), kind="stable")
        is_wanted = ((self._excess > 0) == present) & (self._support != 0)
        chosen = order[is_wanted[order]][:n]
        return [self._evidence(index) for index in chosen.tolist()]

    @functools.cached_property
    def path(self) -> list[Question]:
        """The questions that a tree head asked, in order. Empty for the linear head."""
        scores = self._scoring.scores
        steps = self._parts.head.steps(scores)
        return [Question(self._evidence(at), float(scores[at]), threshold, above) for at, threshold, above in steps]

    @functools.cached_property
    def _runs(self) -> np.ndarray:
        return self._scoring.runs()

    def _spans(self, index: int) -> list[Span]:
        """The stretches of text under the prototype's mask, with overlapping ones joined."""
        windows = self._scoring.windows
        joined: list[list[int]] = []
        for first, last in sorted(self._runs[self._runs[:, 0] == index, 1:].tolist()):
            overlaps_the_last = joined and windows[first, 0] < windows[joined[-1][1], 1]
            if overlaps_the_last:
                joined[-1][1] = max(last, joined[-1][1])
            else:
                joined.append([first, last])

        shares = self._scoring.shares
        is_own = shares.prototypes == index
        scored = shares.windows[is_own]
        totals = np.append(0.0, np.cumsum(shares.fractions[is_own], dtype=np.float64))
        spans = []
        for first, last in joined:
            start = int(windows[first, 0])
            end = int(windows[last, 1])
            share = totals[np.searchsorted(scored, last, "right")] - totals[np.searchsorted(scored, first)]
            weight = float(share / totals[-1]) if len(scored) else 1.0
            spans.append(Span(start, end, self.text[start:end], weight))
        return sorted(spans, key=lambda span: -span.weight)

    def _evidence(self, index: int) -> Evidence:
        prototype = self._parts.prototypes[index]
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

    def against(self, rival: Any) -> "Explanation":
        """Compare the label with another class than the runner-up."""
        (verdict,) = self._parts.targets.verdicts(self._scoring.logits[None], self._parts.classes, [rival])
        # The reasons come in another order, so each one's key words must follow it.
        words = {reason.start: reason.key_words for reason in self.reasons}
        new = Explanation(self.text, self._scoring, self._parts, verdict)
        return new.with_key_words({None: {rank: words.get(x.start, ()) for rank, x in enumerate(new.reasons)}})

    def with_key_words(self, key_words: KeyWords) -> "Explanation":
        return Explanation(self.text, self._scoring, self._parts, self._verdict, key_words, self._stretches)

    def masked(self, details: Sequence[PersonalDetail]) -> "Explanation":
        """Mask these personal details in the text. The figures stay those of the original."""
        text, move = masked_in_place(self.text, details, self._scoring.windows)

        def keep_unmasked(words: Sequence[KeyWord]) -> tuple[KeyWord, ...]:
            kept = []
            for word in words:
                start, end = move(np.array([word.start, word.end])).tolist()
                if text[start:end] == word.text:
                    kept.append(KeyWord(start, end, word.text))
            return tuple(kept)

        key_words = {}
        for label, by_rank in self._key_words.items():
            key_words[label] = {rank: keep_unmasked(words) for rank, words in by_rank.items()}
        scoring = self._scoring._replace(windows=move(self._scoring.windows))
        return Explanation(text, scoring, self._parts, self._verdict, key_words)

    def with_label_views(self) -> dict[Any, "Explanation"]:
        """This explanation and those of its labels, by their keys in `KeyWords`."""
        return {None: self, **self._label_views}

    def strongest_window(self, rank: int) -> tuple[int, int]:
        """The offsets of the window that gives a reason most of its support."""
        start, end = self._scoring.windows[self._stretches.places[rank, 3]].tolist()
        return start, end

    def slopes(self) -> np.ndarray:
        """The support that a unit of each prototype's score gives, [K]."""
        return self._parts.layer.kernel @ self._direction

    def leading_classes(self) -> list[Any]:
        """The likeliest classes, after any several labels that were predicted."""
        likeliest = sorted(self.logits, key=lambda name: -self.logits[name])[:_LEADING_CLASSES]
        return list(dict.fromkeys([*self.label, *likeliest])) if self.thresholds else likeliest

    def to_dict(self, *, compact: bool = False) -> dict[str, Any]:
        """Convert to plain JSON values, in which a class that is a key is written as a string.

        The `compact` form has the three likeliest classes and the reasons that count for them, and no `evidence`.
        """
        classes = self.leading_classes() if compact else list(self.logits)
        reasons = list(self.reasons)
        if compact:
            reasons = [reason for reason in reasons if any(reason.contributions[name] for name in classes)]
        plain = {
            "text": self.text,
            "label": self.label,
            "reader": self.reader,
            **({"caveat": self.caveat} if self.caveat else {}),
            "probabilities": by_name(self.probabilities, classes) if self.probabilities else {},
            "logits": by_name(self.logits, classes),
            "baseline": by_name(self.baseline, classes),
            "reasons": [reason.to_dict(classes) for reason in reasons],
        }
        if self.skipped:
            plain["skipped"] = [{"start": span.start, "end": span.end} for span in self.skipped]
        if not compact:
            plain |= {"bias": by_name(self.bias), "evidence": [evidence.to_dict() for evidence in self.evidence]}
        if not compact and self._parts.head.asks:
            plain["path"] = [question.to_dict() for question in self.path]
        if self.scale:
            plain |= {"rating": self.rating, "clipped": self.clipped}
        if self.thresholds:
            plain["thresholds"] = by_name(self.thresholds, classes)
            plain["reasons_by_label"] = {
                str(name): [reason.to_dict([name]) for reason in self._label_views[name].reasons] for name in self.label
            }
        return plain

    def __repr__(self) -> str:
        if self.scale:
            return f"Explanation(rating={self.rating:.2f})"
        if self.thresholds:
            return f"Explanation(label={self.label!r})"
        return f"Explanation(label={self.label!r}, probability={self.probabilities[self.label]:.3f})"

    def __str__(self) -> str:
        return explanation_text(self, colour=False)

    def _repr_html_(self) -> str | None:
        return None if self._parts.html is None else self._parts.html(self)
