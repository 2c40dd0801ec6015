"""Explanations: what one holds, how many are built from a prediction, and how their key words are found.

An explanation is plain data. It holds nothing of the encoder or of other texts, and so it pickles small.
"""

import dataclasses
import functools
import itertools
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from ..text.clauses import Cutter
from ..text.details import PersonalDetail, masked_in_place
from ..text.ragged import chunks
from .display import explanation_text, listed_reasons
from .errors import ProtoLensError, listing
from .heads import Head, Linear, LinearHead
from .model import Model, StoredPrototype
from .predictor import Predictor
from .reasons import ReasonArrays, TextScores, by_text, reason_arrays
from .records import TOP, Evidence, Example, KeyWord, Question, Reason, Span, by_name
from .targets import OneLabel, Rating, SeveralLabels, Targets, Verdict, log_odds, log_sigmoid

# The explanation of one prediction. It holds plain data, and nothing of the encoder or of other texts.

_LEADING_CLASSES = 3
"""The compact form of an explanation has this many classes. With hundreds, all of them would bury the reasons."""

KeyWords = Mapping[Any, Mapping[int, tuple[KeyWord, ...]]]
"""The key words of each reason, by its rank. They stand under None, or under a label for that label's own reasons."""


@dataclasses.dataclass(frozen=True, eq=False)
class ModelParts:
    """The parts of a model that an explanation needs. All of a model's explanations share one copy.

    `html` draws an explanation in a notebook.
    """

    classes: list[Any]
    reader: str
    prototypes: Sequence[StoredPrototype]
    head: Head
    targets: Targets
    cutter: Cutter
    caveat: str | None
    html: Callable[[Any], str] | None

    @classmethod
    def of(cls, model: Model, reader: str, html: Callable[[Any], str] | None) -> "ModelParts":
        """A model that rates gets one class, "rating", whose logit is the rating before any clipping."""
        classes, head = model.classes.tolist(), model.head
        if isinstance(model.targets, Rating):
            kernel, bias, mean_score = head.summary(len(model.prototypes))
            weights, offset = model.targets.output(len(classes))
            classes = ["rating"]
            head = LinearHead(Linear(kernel @ weights[:, None], bias @ weights[:, None] + offset, mean_score))
        return cls(classes, reader, model.prototypes, head, model.targets, model.cutter, model.caveat, html)

    @functools.cached_property
    def layer(self) -> Linear:
        return self.head.summary(len(self.prototypes))

    @functools.cached_property
    def baseline(self) -> np.ndarray:
        return self.head.effects(np.zeros(len(self.prototypes), np.float32))[0]

    @functools.cached_property
    def reason_fields(self) -> list[dict[str, Any]]:
        """For each prototype, the fields of a `Reason` that is named after it."""
        return [
            vars(Reason(0, 0, "", 0, {}, p.id, p.phrase, 0, (), p.name, p.typed, p.guessed)) for p in self.prototypes
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        """Compress the prototypes, which would otherwise be most of a pickled explanation."""
        shown = [(p.id, p.owner, p.name, p.typed, p.guessed, [x.text for x in p.examples]) for p in self.prototypes]
        cosines = np.array([example.similarity for p in self.prototypes for example in p.examples], np.float32)
        others = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.name != "prototypes"
        }
        return _decompressed, (zlib.compress(json.dumps(shown).encode(), 9), cosines, others)


def _decompressed(shown: bytes, cosines: np.ndarray, others: Mapping[str, Any]) -> ModelParts:
    each = iter(cosines.tolist())
    prototypes = [
        StoredPrototype(
            number, owner, tuple(Example(text, next(each)) for text in texts), name=name, typed=typed, guessed=guessed
        )
        for number, owner, name, typed, guessed, texts in json.loads(zlib.decompress(shown))
    ]
    return ModelParts(prototypes=prototypes, **others)


@dataclasses.dataclass(frozen=True, eq=False)
class _OneColumn(Head):
    """A head with two outputs: one label's logit, and the constant logit of that label's `threshold`."""

    head: Head
    column: int
    threshold: float

    def _beside(self, values: np.ndarray, constant: float) -> np.ndarray:
        return np.stack([values[..., self.column], np.full(values.shape[:-1], constant)], axis=-1)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self._beside(self.head.logits(scores), self.threshold)

    def effects(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        baseline, effects = self.head.effects(scores)
        return self._beside(baseline, self.threshold), self._beside(effects, 0.0)

    def effects_at(self, scores: np.ndarray, texts: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
        return self._beside(self.head.effects_at(scores, texts, prototypes), 0.0)

    def summary(self, n_prototypes: int) -> Linear:
        kernel, bias, mean_score = self.head.summary(n_prototypes)
        return Linear(self._beside(kernel, 0.0), self._beside(bias, self.threshold), mean_score)

    def contributions(self, scores: np.ndarray) -> np.ndarray:
        return self._beside(self.head.contributions(scores), 0.0)


class _YesOrNo(OneLabel):
    """The choice between one label of several and its absence."""

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return log_sigmoid(logits[:, :1] * [1, -1])


class Reasons(Sequence[Reason]):
    """A list of reasons that are built only when they are read. A long text has dozens, and most callers want a few."""

    def __init__(
        self, text: str, stretches: ReasonArrays, parts: ModelParts, key_words: Mapping[int, tuple[KeyWord, ...]]
    ) -> None:
        self._text, self._stretches, self._parts, self._key_words = text, stretches, parts, key_words

    def _made(self, part: slice) -> list[Reason]:
        whole, classes, shown, reasons = self._text, self._parts.classes, self._parts.reason_fields, []
        rows = zip(self._stretches.places[part].tolist(), self._stretches.figures[part].tolist(), strict=True)
        for (start, end, prototype, _, _), (support, cosine, *effects) in rows:
            if len(text := whole[start:end].strip()) < end - start:  # Where windows overlap, a cut can lie in a space.
                start = whole.index(text, start)
            fields = shown[prototype].copy()
            fields["start"], fields["end"], fields["text"] = start, start + len(text), text
            fields["support"], fields["similarity"] = support, cosine
            fields["contributions"] = dict(zip(classes, effects, strict=True))
            # A frozen dataclass's own constructor would take longer than the student takes to read the clause.
            object.__setattr__(reason := object.__new__(Reason), "__dict__", fields)
            reasons.append(reason)
        for at, reason in zip(range(len(self))[part] if self._key_words else (), reasons, strict=False):
            vars(reason)["key_words"] = self._key_words.get(at, ())
        return reasons

    @functools.cached_property
    def _all(self) -> list[Reason]:
        return self._made(slice(None))

    def __len__(self) -> int:
        return len(self._stretches.places)

    def __getitem__(self, index: Any) -> Any:
        return self._made(index) if isinstance(index, slice) and "_all" not in vars(self) else self._all[index]

    def __iter__(self) -> Iterator[Reason]:
        return iter(self._all)

    def __eq__(self, other: object) -> bool:
        return self._all == (other._all if isinstance(other, Reasons) else other)

    def __add__(self, other: Sequence[Reason]) -> list[Reason]:
        return [*self, *other]

    def __radd__(self, other: Sequence[Reason]) -> list[Reason]:
        return [*other, *self]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._all,)

    def __repr__(self) -> str:
        return repr(self._all)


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
        self.text, self.reader, self.caveat = text, parts.reader, parts.caveat
        self.label, self.runner_up, self.rival, self._direction = verdict
        self._scoring, self._parts, self._verdict, self._key_words = scoring, parts, verdict, key_words or {}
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
        quotes, windows = self._parts.cutter.quotes(self.text), self._scoring.windows
        unread = ((start, end) for start, end in quotes if not ((windows[:, 0] < end) & (windows[:, 1] > start)).any())
        return [Span(start, end, self.text[start:end], 0.0) for start, end in unread]

    # A rating.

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

    # Several labels.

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
        column, threshold = self._parts.classes.index(label), float(log_odds(self.thresholds[label]))
        head = _OneColumn(self._parts.head, column, threshold)
        parts = dataclasses.replace(self._parts, classes=[label, f"not {label}"], head=head, targets=_YesOrNo())
        scoring = self._scoring._replace(logits=np.array([self._scoring.logits[column], threshold]))
        (verdict,) = parts.targets.verdicts(scoring.logits[None], parts.classes, [None])
        return Explanation(self.text, scoring, parts, verdict, {None: self._key_words.get(label, {})})

    @property
    def of_several(self) -> bool:
        """Whether this explanation came from `for_label`."""
        return isinstance(self._parts.targets, _YesOrNo)

    @functools.cached_property
    def _label_views(self) -> dict[Any, "Explanation"]:
        shown = ([*self.label, *self.rival] or [self.runner_up]) if self.thresholds else []
        return {label: self.for_label(label) for label in shown}

    @property
    def views(self) -> Sequence["Explanation"]:
        """The explanations that a display shows. That is this one alone, unless there are several labels.

        Then there is one for each predicted label and each true one that was missed, or else for the nearest miss.
        """
        return list(self._label_views.values()) or [self]

    # The sum by prototypes.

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
        chosen = order[((self._excess > 0) == present)[order] & (self._support != 0)[order]][:n]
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

    # Changed copies.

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
        text, moved = masked_in_place(self.text, details, self._scoring.windows)

        def unmasked(words: Sequence[KeyWord]) -> tuple[KeyWord, ...]:
            found = (KeyWord._make([*moved(np.array([word.start, word.end])).tolist(), word.text]) for word in words)
            return tuple(word for word in found if text[word.start : word.end] == word.text)

        key_words = {
            label: {rank: unmasked(words) for rank, words in own.items()} for label, own in self._key_words.items()
        }
        scoring = self._scoring._replace(windows=moved(self._scoring.windows))
        return Explanation(text, scoring, self._parts, self._verdict, key_words)

    # What the search for key words needs.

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

    # Output.

    def leading_classes(self) -> list[Any]:
        """The likeliest classes, after any several labels that were predicted."""
        likeliest = sorted(self.logits, key=lambda name: -self.logits[name])[:_LEADING_CLASSES]
        return list(dict.fromkeys([*self.label, *likeliest])) if self.thresholds else likeliest

    def to_dict(self, *, compact: bool = False) -> dict[str, Any]:
        """Convert to plain JSON values, in which a class that is a key is written as a string.

        The `compact` form has the three likeliest classes and the reasons that count for them, and no `evidence`.
        """
        classes = self.leading_classes() if compact else list(self.logits)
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


# Run a model over texts and explain each.

_TEXTS_PER_BLOCK = 256
"""Explanations are built this many at a time, which spreads NumPy's overhead."""
_TERMS_PER_BLOCK = 500_000
"""A block has at most this many pairs of a match and a class, which bounds its memory."""


class Explainer:
    """Explains texts with one model. Keep it for the next call, since making one takes longer than explaining.

    `html` draws an explanation in a notebook.
    """

    def __init__(self, predictor: Predictor, html: Callable[[Any], str] | None = None) -> None:
        self.predictor = predictor
        self.parts = {reader: ModelParts.of(predictor.model, reader, html) for reader in (predictor.reader, "student")}

    def __call__(
        self, texts: Sequence[str], *, key_words: bool = False, rivals: Sequence[Any] | None = None
    ) -> Sequence[Explanation]:
        explanations = Explanations(self, texts, rivals)
        return with_key_words(self.predictor, explanations) if key_words else explanations


class Explanations(Sequence[Explanation]):
    """The explanations of `texts`. They are held as one `prediction`, and become objects when read.

    `rivals` name a class to compare each prediction with, such as the true one.
    """

    def __init__(self, explainer: Explainer, texts: Sequence[str], rivals: Sequence[Any] | None = None) -> None:
        self._model, self._parts = explainer.predictor.model, explainer.parts
        self._texts, self._rivals = texts, rivals
        self.prediction = explainer.predictor.predict(texts, detail=True)

    def __len__(self) -> int:
        return len(self._texts)

    def _block(self, rows: Sequence[int]) -> list[Explanation]:
        """Explain these rows together, which is far faster than one at a time."""
        found = self.prediction.take(np.array(rows))
        parts = [self._parts[reader] for reader in found.readers]
        head, classes = parts[0].head, parts[0].classes
        if isinstance(self._model.targets, Rating):  # Its explanations are in the rating's own units.
            found = found._replace(logits=head.logits(found.scores))
        rivals = [None if self._rivals is None else self._rivals[row] for row in rows]
        verdicts, scorings = self._model.targets.verdicts(found.logits, classes, rivals), by_text(found)
        stretches = reason_arrays(scorings, head, np.stack([verdict.direction for verdict in verdicts]))
        return [
            Explanation(self._texts[row], scorings[at], parts[at], verdicts[at], stretches=stretches[at])
            for at, row in enumerate(rows)
        ]

    @functools.cached_property
    def _sizes(self) -> list[int]:
        return list(np.bincount(self.prediction.matches.texts, minlength=len(self)).tolist())

    def _each(self, rows: range) -> Iterator[Explanation]:
        for block in chunks(
            rows, _TEXTS_PER_BLOCK, _TERMS_PER_BLOCK // len(self._model.classes), self._sizes.__getitem__
        ):
            yield from self._block(block)

    def __iter__(self) -> Iterator[Explanation]:
        return self._each(range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        return list(self._each(rows)) if isinstance(rows, range) else self._block([rows])[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<{len(self):,} explanations>"


# Find the words that a reason depends on: leave each out, read the rest again, and see how far its support falls.

_MOST_REASONS = 20
"""Key words are found for at most this many reasons of a text, since each word costs one encoding."""
_MOST_WORDS_TRIED = 32
"""For the same reason, at most this many words of a window are left out in turn."""
_MOST_KEY_WORDS = 3
"""With more key words than this, none would stand out."""
_SHARE_OF_THE_FIRST = 0.5
"""A further key word must matter by this share of what the first one does."""
_TEXTS_PER_PASS = 256
"""The shortened windows of this many texts are in memory together."""
_WITHOUT_PUNCTUATION = regex.compile(r"[^\p{P}\s](?:\S*[^\p{P}\s])?")
# Leaving one of these out breaks the grammar, which moves an embedding without telling a reader anything.
_GLUE = regex.compile(
    "an?|the|i|we|it|its|they|he|she|me|us|my|our|their|his|her|this|that|these|those|there|is|are|was|were|am|be|been|"
    r"and|or|but|of|to|in|on|at|for|with|as|by|so|has|have|had|do|does|did|(?:i|it|that|we|they)['\u2019]\w+",
    regex.IGNORECASE,
)


class _Trial(NamedTuple):
    """A reason's strongest window, whole and then without each of `words`."""

    reason: int
    words: list[KeyWord]
    strings: list[str]


def _trials(explanation: Explanation, cutter: Cutter) -> Iterator[_Trial]:
    text, count = (
        explanation.text,
        min(max(sum(len(listed_reasons(view)) for view in explanation.views), TOP), _MOST_REASONS),
    )
    for number, reason in enumerate(explanation.reasons[:count]):
        start, end = explanation.strongest_window(number)
        spans = cutter.word_spans(text[start:end])
        cores = (core for a, b in spans for core in _WITHOUT_PUNCTUATION.finditer(text, start + a, start + b))
        words = [KeyWord(core.start(), core.end(), core[0]) for core in cores if not _GLUE.fullmatch(core[0])]
        if reason.support and (words := words[:_MOST_WORDS_TRIED]):
            shorter = (text[start : word.start] + text[word.end : end].lstrip() for word in words)
            yield _Trial(number, words, [text[start:end], *shorter])


def _key_words(explanation: Explanation, trial: _Trial, margins: np.ndarray) -> tuple[KeyWord, ...]:
    falls = (margins[0] - margins[1:]) * np.sign(explanation.reasons[trial.reason].support)
    order = np.argsort(-falls, kind="stable")[:_MOST_KEY_WORDS]
    least = max(_SHARE_OF_THE_FIRST * falls[order[0]], 0.0)
    return tuple(trial.words[at] for at in order if falls[at] > least)


def _with_key_words(predictor: Predictor, explanations: Sequence[Explanation]) -> Iterator[Explanation]:
    """Read all the shortened windows of these explanations in one pass."""
    cutter = predictor.model.cutter
    trials = {view: list(_trials(view, cutter)) for one in explanations for view in one.with_label_views().values()}
    strings = list(dict.fromkeys(string for trial in itertools.chain(*trials.values()) for string in trial.strings))
    scores = predictor.scores(strings)
    rows = {string: row for row, string in enumerate(strings)}

    def key_words_of(view: Explanation) -> dict[int, tuple[KeyWord, ...]]:
        slopes = view.slopes()
        margins = (scores[[rows[string] for string in trial.strings]] @ slopes for trial in trials[view])
        return {trial.reason: _key_words(view, trial, own) for trial, own in zip(trials[view], margins, strict=True)}

    for one in explanations:
        yield one.with_key_words({label: key_words_of(view) for label, view in one.with_label_views().items()})


def with_key_words(predictor: Predictor, explanations: Iterable[Explanation]) -> list[Explanation]:
    """Add key words to the reasons that a display lists, and to the first five at least."""
    given, done = list(explanations), dict[Explanation, Explanation]()
    for reader in {one.reader for one in given}:
        own = [one for one in given if one.reader == reader]
        for start in range(0, len(own), _TEXTS_PER_PASS):
            some = own[start : start + _TEXTS_PER_PASS]
            done.update(zip(some, _with_key_words(predictor.by(reader), some), strict=True))
    return [done[one] for one in given]
