"""ProtoLens as a scikit-learn classifier."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from protolens_jax.data.hints import as_hints
from protolens_jax.data.labels import UNSEEN, as_labels
from protolens_jax.editing.audit import audit
from protolens_jax.editing.suggest import suggest
from protolens_jax.estimator import ProtoLens
from protolens_jax.evaluate.faithfulness import faithfulness
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, listing
from protolens_jax.runtime.values import as_texts, as_weights


class ProtoLensClassifier(ClassifierMixin, ProtoLens):
    """A text classifier that adds up similarities between short spans and real training phrases.

    `X` is any sequence of strings, and `y` one label for each, a list of labels for each, or a 0/1 matrix.

    Args:
        n_prototypes: How many prototypes to learn. None chooses from the number of rows and classes.
        recipe: "paper" trains the model as the paper gives it. None is the default model.
        encoder: "light" for a small student alone, a transformer's hub name or folder, or a `WindowEncoder` or
            `Encoder` of your own. None is `intfloat/e5-small-v2`, or a multilingual one if the texts need it.
        epochs: Passes over the data. None takes the recipe's default.
        learning_rate: The peak learning rate. None takes the recipe's default.
        class_weight: None, "balanced", or a dict from class to weight.
        settings: Any other settings by dotted name, as in `{"windows.length": 8}`.
        extra_loss: A further loss term, `(params, output, batch) -> array`.
        random_state: The seed. The same seed and data give the same model.
        verbose: Whether to show progress on stderr.
        similarity: A function in place of the cosine, `(windows [B, T, D], prototypes [K, D]) -> [B, T, K]`.
        network: A subclass of `protolens_jax.functional.Network`.
        head: A subclass of `protolens_jax.functional.Head`, which replaces the linear head after training.

    Attributes:
        classes_: The sorted classes, which are the column order everywhere.
        validation_: After `fit`, the metrics on rows that it had not learned yet.
        edit_: On a model that an edit returned, `accuracy_before`, `accuracy_after`, `rows` and `changed`.
        network_: The fitted Flax module, for `protolens_jax.functional.apply`.
        params_: Its parameters.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None, descriptions: Any = None
    ) -> Self:
        """Train from nothing, on every row. It is scored on a tenth that it learns last, or by cross-validation.

        Args:
            X: Any sequence of strings.
            y: One string, number or boolean for each. For several labels, a list for each, or a 0/1 matrix.
            sample_weight: How much each row counts.
            unlabelled: More texts, whose labels it may guess and learn from.
            descriptions: For any class, a sentence or a list of them. With these and `unlabelled`, `X` may be empty.

        Raises:
            ProtoLensError: For bad data or settings, before any long work.
        """
        return self._fit(X, y, sample_weight, hints=as_hints(unlabelled, descriptions))

    def suggest(self, X: Any, n: int = 20) -> pd.DataFrame:
        """The `n` texts to label next: unsure ones, unlike each other and unlike those that are labelled.

        Returns:
            For each, its position as `row`, its `text`, the `suggested` label, and `why` it was chosen.
        """
        return pd.DataFrame(suggest(self._predictor, as_texts(X), n, progress=bool(self.verbose)))

    def audit(self, X: Any, y: Any) -> pd.DataFrame:
        """The rows whose label is probably wrong. It trains three models with these parameters, and needs no `fit`.

        Args:
            X: The texts.
            y: Their labels.

        Returns:
            Every row, most doubtful first: its position as `row`, its `label`, the `suggested` one, a `score` from
            0 to 1, its `text`, and the `reasons` for the suggestion.
        """
        config, texts = self._config(), as_texts(X)
        doubts = audit(
            config, texts, as_labels(y, len(texts)), verbose=bool(self.verbose), extensions=self._extensions()
        )
        return pd.DataFrame(doubts)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each text. With several labels, lists or a 0/1 matrix, as `fit` was given."""
        model = self._fitted
        return model.targets.answers(self._predictor.logits(as_texts(X)), model.classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, [texts, classes]."""
        return self._fitted.targets.probabilities(self._predictor.logits(as_texts(X)))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logs of `predict_proba`, which stay finite where a probability is rounded to zero."""
        return self._fitted.targets.log_probabilities(self._predictor.logits(as_texts(X)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Logits, [texts, classes]. For two classes, as in scikit-learn, the second less the first, [texts]."""
        logits = self._predictor.logits(as_texts(X))
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 and not self._fitted.targets.several else logits

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of texts whose labels are all right. A label that the model never saw counts as a mistake."""
        model, examples = self._fitted, self._examples(X, y, allow_unseen=True)
        if not len(examples):
            raise ProtoLensError("There are no texts to score.")
        if len(examples) > 1 and (examples.labels == UNSEEN).all():
            message = f"None of these labels is one of the model's classes, {listing(model.classes.tolist())}."
            warnings.warn(message, ProtoLensWarning, stacklevel=2)
        weights = as_weights(sample_weight, len(examples))
        return float(
            np.average(model.targets.correct(self._predictor.logits(examples.texts), examples.labels), weights=weights)
        )

    def faithfulness(self, X: Any, y: Any = None, *, top: int | None = None, lime_samples: int = 0) -> dict[str, Any]:
        """What deleting and keeping the reasons that a display lists, or the `top` strongest, does beside random spans.

        Args:
            X: The texts.
            y: Their labels, which are needed only for the prototypes' class purity.
            top: Take this many reasons of each text, and not those that a display lists.
            lime_samples: Also compare with LIME, with this many samples for each text.

        Returns:
            Plain JSON values, as docs/steering.md defines them.
        """
        labels = None if y is None else self._examples(X, y).labels
        return faithfulness(
            self._predictor, as_texts(X), labels, top=top, lime_samples=lime_samples, progress=bool(self.verbose)
        )
