"""What the model says to a batch of texts, as plain values."""

from collections.abc import Sequence
from typing import Any

from protolens_jax.inference.predictors import explainer_of, predictor_of
from protolens_jax.runtime.explainer import Explanations
from protolens_jax.runtime.explanation import Explanation
from protolens_jax.runtime.inputs import is_blank
from protolens_jax.runtime.key_words import with_key_words
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.review import WHY, assess, concerns, review_thresholds
from protolens_jax.runtime.targets import Rating


class Answers:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._thresholds = review_thresholds(model, None)
        self._explainer = explainer_of(predictor_of(model))

    def predictions(self, texts: Sequence[str]) -> list[dict[str, Any]]:
        model = self._model
        targets = model.targets
        names = list(map(str, model.classes.tolist()))
        found = self._explainer.predictor.predict(texts)
        logits = found.logits
        review = assess(self._explainer.predictor, texts, found, self._thresholds)
        columns = {
            "label": targets.named(targets.decide(logits), model.classes),
            "reader": found.readers,
            "probabilities": [dict(zip(names, row, strict=True)) for row in targets.probabilities(logits).tolist()],
            **{name: values.tolist() for name, values in review._asdict().items()},
        }
        if isinstance(targets, Rating):
            columns |= {"probabilities": [{}] * len(texts), "confidence": [None] * len(texts)}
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
        found = self._explainer(texts, key_words=key_words)
        return [{"text": one.text} | blank if is_blank(one.text) else one.to_dict(compact=True) for one in found]

    def with_key_words(self, texts: Sequence[str]) -> list[dict[str, Any]]:
        return self.explanations(texts, key_words=True)

    def for_display(self, texts: Sequence[str]) -> list[tuple[Explanation, list[str]]]:
        """Each explanation, and why its text needs review, if it does."""
        found = Explanations(self._explainer, texts)
        _, causes = concerns(self._explainer.predictor, texts, found.prediction, self._thresholds)
        why = [[WHY[cause] for cause, flags in causes.items() if flags[at]] for at in range(len(texts))]
        return list(zip(with_key_words(self._explainer.predictor, found), why, strict=True))

    def prototypes(self) -> list[dict[str, Any]]:
        return [
            p.to_dict() | {"text": p.text, "weights": {str(name): x for name, x in p.weights.items() if x}}
            for p in self._model.public_prototypes()
        ]

    def warm_up(self) -> None:
        """Build or compile what ordinary requests need. The student passes the last text on, so both readers run."""
        phrases = [prototype.phrase for prototype in self._model.prototypes]
        texts = [phrases[0], ". ".join(phrases[:24]), "qzxv wkjq vxqz"]
        for some in (texts[:1], texts[1:2], texts * 8):
            self.predictions(some)
            self.for_display(some)
