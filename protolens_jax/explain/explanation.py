"""Explanations. They are held as arrays, and become Python objects only when read."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.explain.prototypes import TOP, by_name, prototypes_of
from protolens_jax.metrics import probabilities
from protolens_jax.trained import Example, TrainedModel


class Span(NamedTuple):
    """`text` is the explained text's `[start:end]`. `weight` is its share of what the prototype scored."""

    start: int
    end: int
    text: str
    weight: float


@dataclasses.dataclass(frozen=True)
class Evidence:
    """What one prototype found in one text.

    `spans`, heaviest first, are all that it scored, and `similarity` is their cosine with it. `contributions`
    are measured from its mean score in training, and `present` says that it scored above that mean.
    `support` is its contribution to the predicted class less that to the runner-up.
    """

    prototype: int
    name: str | None
    typed: bool
    similarity: float
    present: bool
    support: float
    contributions: dict[Any, float]
    spans: list[Span]
    examples: tuple[Example, ...]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        return vars(self) | {
            "contributions": by_name(self.contributions),
            "spans": [span._asdict() for span in self.spans],
            "examples": [dict(vars(example)) for example in self.examples],
        }


class Question(NamedTuple):
    """A step through a tree head: was this prototype's `score` above `threshold`?"""

    evidence: Evidence
    score: float
    threshold: float
    above: bool

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, with the prototype's id in place of its evidence."""
        return {
            "prototype": self.evidence.prototype,
            "score": self.score,
            "threshold": self.threshold,
            "above": self.above,
        }


class Explanation:
    """One prediction. For each class, `bias` plus every contribution in `evidence` is the logit."""

    def __init__(self, source: "Explanations", row: int) -> None:
        self._source, self._row = source, row
        self.text = source.texts[row]
        logits, classes = source.arrays["logits"][row], source.classes
        self._first, self._second = np.argsort(-logits, kind="stable")[:2].tolist()
        self.label, self.runner_up = classes[self._first], classes[self._second]
        self.logits: dict[Any, float] = dict(zip(classes, logits.tolist(), strict=True))
        self.probabilities: dict[Any, float] = dict(zip(classes, source.probabilities[row].tolist(), strict=True))
        self.bias: dict[Any, float] = dict(source.bias)
        self._excess = source.arrays["scores"][row] - source.mean_score
        self._contributions = self._along_path() if source.tree else self._excess[:, None] * source.kernel
        self._support = self._contributions[:, self._first] - self._contributions[:, self._second]

    def _steps(self) -> list[tuple[int, int]]:
        """Each node on the way through the tree, with the child that was taken."""
        nodes = self._source.arrays["path"][self._row].tolist() if self._source.tree else []
        return [(node, child) for node, child in itertools.pairwise(nodes) if node != child]

    def _along_path(self) -> np.ndarray:
        """[K, C]: each question's prototype is credited with the change that its answer makes to the logits."""
        tree, contributions = self._source.tree, np.zeros_like(self._source.kernel)
        for node, child in self._steps():
            contributions[tree["prototype"][node]] += tree["logits"][child] - tree["logits"][node]
        return contributions

    @functools.cached_property
    def path(self) -> list[Question]:
        """The questions that a tree head asked, in order. Empty for the linear head."""
        tree, scores = self._source.tree, self._source.arrays["scores"][self._row].tolist()
        return [
            Question(
                self._evidence(index := int(tree["prototype"][node])),
                scores[index],
                float(tree["threshold"][node]),
                bool(child == tree["children"][node, 1]),
            )
            for node, child in self._steps()
        ]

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
    def _windows(self) -> Sequence[tuple[int, int]]:
        return self._source.model.encoder.spans(self.text)

    def _spans(self, index: int) -> list[Span]:
        """The stretches of text under the prototype's mask, with overlapping ones joined."""
        parts = (self._source.arrays[name][self._row, :, index].tolist() for name in ("first", "last", "strength"))
        joined: list[list[Any]] = []
        for first, last, strength in sorted(part for part in zip(*parts, strict=True) if part[2] > 0):
            start, end = self._windows[first][0], self._windows[last][1]
            if joined and start < joined[-1][1]:
                joined[-1][1:] = max(end, joined[-1][1]), joined[-1][2] + strength
            else:
                joined.append([start, end, strength])
        total = sum(weight for _, _, weight in joined)
        joined.sort(key=lambda span: -span[2])
        return [Span(start, end, self.text[start:end], weight / total) for start, end, weight in joined]

    def _evidence(self, index: int) -> Evidence:
        source, excess = self._source, self._excess[index]
        prototype = source.prototypes[index]
        return Evidence(
            prototype=prototype.id,
            name=prototype.name,
            typed=prototype.typed,
            similarity=min(float(source.arrays["similarity"][self._row, index]), 1.0),
            present=bool(excess > 0),
            support=float(self._support[index]),
            contributions=dict(zip(source.classes, self._contributions[index].tolist(), strict=True)),
            spans=self._spans(index),
            examples=prototype.examples,
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, in which a class that is a key is written as a string."""
        return {
            "text": self.text,
            "label": self.label,
            "probabilities": by_name(self.probabilities),
            "logits": by_name(self.logits),
            "bias": by_name(self.bias),
            "evidence": [evidence.to_dict() for evidence in self.evidence],
        } | ({"path": [question.to_dict() for question in self.path]} if self._source.tree else {})

    def __repr__(self) -> str:
        return f"Explanation(label={self.label!r}, probability={self.probabilities[self.label]:.3f})"

    def __str__(self) -> str:
        from protolens_jax.explain.terminal import explanation_text  # The displays import this module.

        return explanation_text(self, colour=False)

    def _repr_html_(self) -> str:
        from protolens_jax.explain.html import explanation_fragment

        return explanation_fragment(self)


class Explanations(Sequence[Explanation]):
    """The explanations of `texts`, from one forward pass."""

    def __init__(self, model: TrainedModel, texts: Sequence[str]) -> None:
        self.model, self.texts = model, texts
        self.tree = model.params.get("tree", {})
        wanted = ("logits", "scores", "similarity", "first", "last", "strength", *(["path"] if self.tree else []))
        self.arrays = model.score(texts, *wanted)
        self.probabilities = probabilities(self.arrays["logits"])
        self.classes, self.prototypes = model.classes.tolist(), prototypes_of(model)
        self.kernel = model.params["head"]["kernel"].astype(np.float64)
        self.mean_score = model.params["mean_score"].astype(np.float64)
        self.bias = dict(zip(self.classes, model.params["head"]["bias"].tolist(), strict=True))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        return [Explanation(self, row) for row in rows] if isinstance(rows, range) else Explanation(self, rows)

    def __repr__(self) -> str:
        return f"<{len(self):,} explanations>"
