"""What the model says to a batch of texts, as plain values."""

from collections.abc import Sequence
from typing import Any

from protolens_jax.data.values import is_blank
from protolens_jax.evaluate.triage import FAMILIARITY_OUTPUTS, assess, familiarities, review_bar
from protolens_jax.explain.explaining import explain, prototypes_of
from protolens_jax.explain.explanation import Explanation
from protolens_jax.trained import TrainedModel


class Answers:
    def __init__(self, model: TrainedModel) -> None:
        self._model, self._bar = model, review_bar(model, None)

    def predictions(self, texts: Sequence[str]) -> list[dict[str, Any]]:
        model, targets, names = self._model, self._model.targets, list(map(str, self._model.classes.tolist()))
        outputs = model.score(texts, "logits", "reader", *FAMILIARITY_OUTPUTS)
        logits = outputs["logits"]
        review = assess(model, logits, familiarities(model, texts, outputs), self._bar)
        columns = {
            "label": targets.named(targets.decide(logits), model.classes),
            "reader": outputs["reader"],
            "probabilities": [dict(zip(names, row, strict=True)) for row in targets.probabilities(logits).tolist()],
            **{name: values.tolist() for name, values in review._asdict().items()},
        }
        blank = dict.fromkeys(columns) | {"probabilities": {}, "needs_review": True}
        rows = zip(texts, zip(*columns.values(), strict=True), strict=True)
        return [blank if is_blank(text) else dict(zip(columns, row, strict=True)) for text, row in rows]

    def explanations(self, texts: Sequence[str], key_words: bool = False) -> list[dict[str, Any]]:
        blank: dict[str, Any] = {
            "label": None,
            "reader": None,
            "probabilities": {},
            "logits": {},
            "baseline": {},
            "reasons": [],
        }
        found = explain(self._model, texts, key_words=key_words)
        return [{"text": one.text} | blank if is_blank(one.text) else one.to_dict(compact=True) for one in found]

    def with_key_words(self, texts: Sequence[str]) -> list[dict[str, Any]]:
        return self.explanations(texts, key_words=True)

    def for_display(self, texts: Sequence[str]) -> list[tuple[Explanation, bool]]:
        """Each explanation, and whether its text is unfamiliar."""
        model = self._model
        unfamiliar = familiarities(model, texts, model.score(texts, *FAMILIARITY_OUTPUTS)) < self._bar.familiarity
        return list(zip(explain(model, texts, key_words=True), unfamiliar.tolist(), strict=True))

    def prototypes(self) -> list[dict[str, Any]]:
        return [
            p.to_dict() | {"text": p.text, "weights": {str(name): x for name, x in p.weights.items() if x}}
            for p in prototypes_of(self._model)
        ]

    def warm_up(self) -> None:
        """Compile what ordinary requests need. The student passes the last text on, so both readers run."""
        phrases = [card.examples[0].text for card in self._model.cards]
        texts = [phrases[0], ". ".join(phrases[:24]), "qzxv wkjq vxqz"]
        for some in (texts[:1], texts[1:2], texts * 8):
            self.predictions(some)
            self.for_display(some)
