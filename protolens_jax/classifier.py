"""ProtoLens as a scikit-learn estimator."""

import numbers
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted, check_random_state

from protolens_jax.config import MIN_USAGE, Config, encoder_settings
from protolens_jax.data.splits import Examples
from protolens_jax.data.values import as_labels, as_texts, number_labels
from protolens_jax.encoders.base import Encoder
from protolens_jax.errors import ProtoLensError
from protolens_jax.explain.explaining import explain, prototypes_of
from protolens_jax.explain.explanation import Explanation
from protolens_jax.explain.faithfulness import faithfulness, overlap
from protolens_jax.explain.prototypes import Prototype
from protolens_jax.explain.rationales import marked_spans
from protolens_jax.metrics import probabilities
from protolens_jax.storage import load_model, save_model
from protolens_jax.trained import TrainedModel
from protolens_jax.training import editing
from protolens_jax.training.fit import fit_labelled
from protolens_jax.training.step import ExtraLoss

_SETTING_OF = {
    "n_prototypes": "model.n_prototypes",
    "epochs": "train.epochs",
    "learning_rate": "train.learning_rate",
}


class ProtoLensClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """A text classifier that adds up similarities between short spans and real training phrases.

    `X` is any sequence of strings, and `y` one string, number or boolean for each.

    Args:
        n_prototypes: How many prototypes to learn. None chooses from the number of rows and classes.
        encoder: "light", a transformer's hub name or folder, or an object that follows
            `protolens_jax.functional.Encoder`. None is `intfloat/e5-small-v2`.
        epochs: Passes over the data. None takes the encoder's default.
        learning_rate: The peak learning rate. None takes the encoder's default.
        class_weight: None, "balanced", or a dict from class to weight.
        settings: Any other settings by dotted name, as in `{"windows.length": 8}`.
        extra_loss: A further loss term, `(params, output, batch) -> array`.
        random_state: The seed. The same seed and data give the same model.
        verbose: Whether to show progress on stderr.

    Attributes:
        classes_: The sorted classes, which are the column order everywhere.
        validation_: After `fit`, the metrics on the rows held out to pick the model.
        edit_: On a model that an edit returned, `accuracy_before`, `accuracy_after` and `rows`.
    """

    def __init__(
        self,
        n_prototypes: int | None = None,
        *,
        encoder: str | os.PathLike[str] | Encoder | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        settings: Mapping[str, Any] | None = None,
        extra_loss: ExtraLoss | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.n_prototypes = n_prototypes
        self.encoder = encoder
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.settings = settings
        self.extra_loss = extra_loss
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _config(self) -> Config:
        named = os.fspath(self.encoder) if isinstance(self.encoder, str | os.PathLike) else None
        seed: Any = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        chosen = {setting: value for name, setting in _SETTING_OF.items() if (value := getattr(self, name)) is not None}
        return Config().updated(encoder_settings(named), {"train.seed": seed}, self.settings or {}, chosen)

    def _holding(self, model: TrainedModel) -> Self:
        self._model, self.classes_ = model, model.classes.copy()
        return self

    @property
    def _fitted(self) -> TrainedModel:
        check_is_fitted(self)
        return self._model

    def fit(self, X: Any, y: Any) -> Self:
        """Train on texts `X` with labels `y`. A tenth of the rows is held out to pick the model."""
        config, texts = self._config(), as_texts(X)
        own = None if isinstance(self.encoder, str | os.PathLike) else self.encoder
        if own is not None and not hasattr(own, "read_phrases"):
            raise ProtoLensError(f"encoder must be 'light', a hub name, a folder or an Encoder, not {own!r}.")
        if own is not None and config.model.span_embedding == "literal":
            raise ProtoLensError("model.span_embedding=literal needs a transformer, not an encoder of your own.")
        fitted = fit_labelled(
            config, texts, as_labels(y, len(texts)),
            class_weight=self.class_weight, encoder=own, extra_loss=self.extra_loss, verbose=bool(self.verbose),
        )  # fmt: skip
        self.validation_ = fitted.validation_metrics()
        return self._holding(fitted.model)

    def _logits(self, X: Any) -> np.ndarray:
        return self._fitted.score(as_texts(X), "logits")["logits"]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each text."""
        likeliest = self._logits(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, [texts, classes]."""
        return probabilities(self._logits(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Logits, [texts, classes]. For two classes, as in scikit-learn, the second less the first, [texts]."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        examples = self._examples(X, y)
        return float(
            accuracy_score(examples.labels, self._logits(examples.texts).argmax(axis=1), sample_weight=sample_weight)
        )

    def transform(self, X: Any) -> np.ndarray:
        """The cosine of each prototype with its closest window or span in each text, [texts, prototypes]."""
        return self._fitted.score(as_texts(X), "similarity")["similarity"]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns."""
        return np.array([f"prototype_{card.id}" for card in self._fitted.cards], object)

    def explain(self, X: Any, key_words: bool = False) -> Sequence[Explanation]:
        """An exact account of each prediction. Finding its strongest reasons' `key_words` takes a few times as long."""
        return explain(self._fitted, as_texts(X), key_words=key_words)

    def prototypes(self) -> list[Prototype]:
        """The prototypes, in the order of `transform`'s columns."""
        return prototypes_of(self._fitted)

    def faithfulness(self, X: Any, y: Any = None, *, top: int | None = None, lime_samples: int = 0) -> dict[str, Any]:
        """What deleting and keeping the reasons that a display lists, or the `top` strongest, does beside random spans.

        With `lime_samples` for each text, also beside LIME. `y` is needed only for the prototypes' class purity.
        """
        labels = None if y is None else self._examples(X, y).labels
        return faithfulness(
            self._fitted, as_texts(X), labels, top=top, lime_samples=lime_samples, progress=bool(self.verbose)
        )

    def rationale_overlap(self, X: Any, rationales: Iterable[Any], *, top: int | None = None) -> dict[str, Any]:
        """Precision and recall of those reasons' words. A text's rationales are phrases of it, or `(start, end)`."""
        texts, marks = as_texts(X), list(rationales)
        if len(marks) != len(texts):
            raise ProtoLensError(f"There are {len(texts):,} texts and {len(marks):,} lists of rationales.")
        spans = [marked_spans(text, marks[at], f"Text {at} (from 0)") for at, text in enumerate(texts)]
        return overlap(self._fitted, texts, spans, top=top)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder that works on its own. It may replace a saved model, but nothing else."""
        save_model(self._fitted, Path(folder).expanduser())

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a saved model. Its parameters are those it was trained with, so a clone trains the same way."""
        model = load_model(Path(folder).expanduser())
        config = model.config
        encoder = "light" if config.encoder.kind == "light" else config.encoder.name
        plain = Config().updated(encoder_settings(encoder)).flat()
        settings = {name: value for name, value in config.flat().items() if value != plain[name]}
        chosen = {name: settings.pop(setting, None) for name, setting in _SETTING_OF.items()}
        weights = dict(zip(model.classes.tolist(), model.class_weights.tolist(), strict=True))
        return cls(
            **chosen,
            encoder=encoder,
            class_weight=None if np.allclose(model.class_weights, 1.0) else weights,
            random_state=settings.pop("train.seed", 0),
            settings=settings or None,
        )._holding(model)

    def _examples(self, X: Any, y: Any) -> Examples:
        texts = as_texts(X)
        return Examples(texts, number_labels(as_labels(y, len(texts)), self._fitted.classes))

    def _edited(self, new: TrainedModel, X: Any, y: Any, test: tuple[Any, Any] | None, *, refit: bool = True) -> Self:
        judged = None if test is None else self._examples(*test)
        model, edit = editing.settle(self._fitted, new, self._examples(X, y), judged, refit=refit)
        print(edit, file=sys.stderr)
        edited = self._twin(model)
        edited.edit_ = edit
        return edited

    def _twin(self, model: TrainedModel) -> Self:
        return type(self)(**self.get_params(deep=False))._holding(model)

    def name_prototype(self, prototype: int, name: str, X: Any = None, y: Any = None) -> Self:
        """A new model that shows `name` for this prototype. No prediction changes, as `X` and `y` would show."""
        new = editing.renamed(self._fitted, prototype, name)
        return self._twin(new) if X is None else self._edited(new, X, y, None, refit=False)

    def remove_prototypes(self, ids: Iterable[int], X: Any, y: Any, *, test: tuple[Any, Any] | None = None) -> Self:
        """A new model without these prototypes, and then `refit_head`. The others keep their ids."""
        return self._edited(editing.without(self._fitted, ids), X, y, test)

    def add_prototype(
        self, phrase: str, label: Any, X: Any, y: Any, *, name: str | None = None, test: tuple[Any, Any] | None = None
    ) -> Self:
        """A new model with `phrase` as a prototype of the class `label`, marked as typed, and then `refit_head`."""
        (owner,) = number_labels([label], self._fitted.classes).tolist()
        return self._edited(editing.with_phrase(self._fitted, phrase, owner, name), X, y, test)

    def prune_prototypes(
        self, X: Any, y: Any, *, min_usage: float = MIN_USAGE, test: tuple[Any, Any] | None = None
    ) -> Self:
        """A new model without prototypes whose `usage` is below `min_usage`, and then `refit_head`."""
        return self._edited(editing.pruned(self._fitted, min_usage), X, y, test)

    def refit_head(self, X: Any, y: Any, *, test: tuple[Any, Any] | None = None) -> Self:
        """A new model with the same prototypes and a head fitted to `X` and `y`.

        It prints the accuracy before and after, on `test` (texts, labels) or else on a held-out part of `X`.
        """
        return self._edited(self._fitted, X, y, test)
