"""ProtoLens as a scikit-learn classifier and regressor."""

import functools
import numbers
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from protolens_jax.config.config import Config
from protolens_jax.config.encoder_flag import encoder_choice, encoder_settings
from protolens_jax.config.settings import MIN_USAGE
from protolens_jax.config.unused import OUTSIDE_A_RUN
from protolens_jax.data.classes import UNSEEN, examples_for, number_labels
from protolens_jax.data.hints import NO_HINTS, Hints, as_hints
from protolens_jax.data.labels import as_labels
from protolens_jax.data.modes import mode_bits_to_clear, restricted_modes
from protolens_jax.data.ratings import as_ratings
from protolens_jax.data.splits import Examples
from protolens_jax.editing import edits
from protolens_jax.editing.changes import Edit, changed_rows, changes_text
from protolens_jax.editing.ignoring import ignore_phrases
from protolens_jax.editing.own_params import adopt_params
from protolens_jax.editing.refit import refit_and_compare
from protolens_jax.editing.update import update
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.building import encoder_of
from protolens_jax.encoders.own import WindowEncoder
from protolens_jax.evaluate.faithfulness import faithfulness, overlap
from protolens_jax.evaluate.marks import marked_spans
from protolens_jax.evaluate.reporting import own_page
from protolens_jax.inference.extensions import Extensions
from protolens_jax.inference.networks import network_of
from protolens_jax.inference.predictors import explainer_of, predictor_of
from protolens_jax.inference.scorers import read_batch
from protolens_jax.model.base import BaseNetwork, Similarity
from protolens_jax.recipes.choosing import RECIPES, configure, settings_to_repeat
from protolens_jax.report.model_text import edit_text
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, listing, notify
from protolens_jax.runtime.explainer import Explainer
from protolens_jax.runtime.explanation import Explanation
from protolens_jax.runtime.heads import Head
from protolens_jax.runtime.inputs import as_column, as_texts, as_weights, count_quoting, quote_notices
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.runtime.records import EmbeddedWindows, Prototype
from protolens_jax.runtime.review import review_columns
from protolens_jax.runtime.targets import Rating
from protolens_jax.storage.models import REPORT, load_model, save_model
from protolens_jax.summary.summary import Summary, summarise_with
from protolens_jax.training.auditing import suspect_labels
from protolens_jax.training.calibration import validation_metrics
from protolens_jax.training.labelled import fit_labelled
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.speed_up import speed_up
from protolens_jax.training.step import ExtraLoss
from protolens_jax.training.suggesting import suggestions

_SETTING_OF = {
    "n_prototypes": "model.n_prototypes",
    "epochs": "train.epochs",
    "learning_rate": "train.learning_rate",
}


class ProtoLens(TransformerMixin, BaseEstimator):
    """What the classifier and the regressor share. `ProtoLensClassifier` describes the parameters."""

    _rates: ClassVar[bool] = False

    def __init__(
        self,
        n_prototypes: int | None = None,
        *,
        recipe: str | None = None,
        encoder: str | os.PathLike[str] | WindowEncoder | Encoder | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        settings: Mapping[str, Any] | None = None,
        extra_loss: ExtraLoss | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
        similarity: Similarity | None = None,
        network: type[BaseNetwork] | None = None,
        head: type[Head] | None = None,
    ) -> None:
        self.n_prototypes = n_prototypes
        self.recipe = recipe
        self.encoder = encoder
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.settings = settings
        self.extra_loss = extra_loss
        self.random_state = random_state
        self.verbose = verbose
        self.similarity = similarity
        self.network = network
        self.head = head

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _extensions(self) -> Extensions:
        own = None if isinstance(self.encoder, str | os.PathLike) else self.encoder
        return Extensions(own, self.network, self.similarity, self.head, self.extra_loss)

    def _configure(self) -> tuple[Recipe, Config]:
        named = os.fspath(self.encoder) if isinstance(self.encoder, str | os.PathLike) else None
        seed: Any = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        given = {setting: getattr(self, name) for name, setting in _SETTING_OF.items()}
        chosen = {setting: value for setting, value in given.items() if value is not None}
        layers = (encoder_settings(named), {"train.seed": seed}, self.settings or {}, chosen)
        return configure(self.recipe, *layers, extensions=self._extensions(), unused=[OUTSIDE_A_RUN])

    def _hold(self, model: Model, report: str | None = None, source: Path | None = None) -> Self:
        """Make `model` the fitted one. Any `report` came with it, from the folder `source`."""
        self._model = model
        self._report = report
        self._source = source
        self.n_prototypes_ = len(model.prototypes)
        if not self._rates:
            self.classes_ = model.classes.copy()
        self.__dict__.pop("_explainer", None)
        return self

    @functools.cached_property
    def _explainer(self) -> Explainer:
        return explainer_of(predictor_of(self._fitted))

    @property
    def _predictor(self) -> Predictor:
        return self._explainer.predictor

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_explainer"}

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    def _texts_to_score(self, X: Any) -> list[str]:
        """Check the texts, with a notice if a part of some will not be read."""
        texts = as_texts(X)
        cutter = self._fitted.cutter
        notify(quote_notices(cutter, count_quoting(cutter, texts)))
        return texts

    def _fit(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> Self:
        """Train a new model. The `options` go to `fit_labelled`."""
        recipe, config = self._configure()
        texts = as_texts(X)
        labels = as_labels(y, len(texts))
        weights = as_weights(sample_weight, len(texts))
        if hasattr(self, "_model") and self._model.edited:
            message = "fit trains from nothing, so this model's edits are lost. To keep them, use update."
            warnings.warn(message, ProtoLensWarning, stacklevel=3)
        fitted = fit_labelled(
            recipe, config, texts, labels, class_weight=self.class_weight, weights=weights,
            extensions=self._extensions(), verbose=bool(self.verbose), **options,
        )  # fmt: skip
        self.__dict__.pop("edit_", None)
        return self._hold(fitted.model)

    def update(
        self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None, descriptions: Any = None
    ) -> Self:
        """Train further on these rows, and return the result as a new model. It prints what changed.

        Every prototype keeps its id, phrase and name, set weights stay, and removed prototypes do not come back.

        Args:
            X: The texts. Give the old rows too if you have them, or the model drifts towards the new ones.
            y: Their labels, which may include new classes.
            sample_weight: How much each row counts.
            unlabelled: As for the classifier's `fit`.
            descriptions: Likewise.

        Returns:
            The new model. This one is unchanged.
        """
        return self._update_from(self._fitted, as_texts(X), y, sample_weight, as_hints(unlabelled, descriptions))

    def ignore(self, phrases: Sequence[str] | None, X: Any, y: Any) -> Self:
        """Make a new model that never reads these phrases, and train it further. A later `fit` skips them too.

        Args:
            phrases: Whole clauses or sentences, or None for the boilerplate in `info()["shortcuts"]`.
            X: The texts, as for `update`.
            y: Their labels.
        """
        texts = as_texts(X)
        new = self._update_from(ignore_phrases(self._fitted, phrases, texts), texts, y, None, NO_HINTS)
        new.edit_.changed = changed_rows(self._fitted, new._model, new._examples(texts, y))
        print(changes_text(new.edit_.changed), file=sys.stderr)
        return new.set_params(settings={**(self.settings or {}), "windows.ignore": new._model.cutter.ignore})

    def _update_from(self, model: Model, texts: Sequence[str], y: Any, sample_weight: Any, hints: Hints) -> Self:
        fitted = update(
            model, texts, as_labels(y, len(texts)), verbose=bool(self.verbose), class_weight=self.class_weight,
            weights=as_weights(sample_weight, len(texts)), extra_loss=self.extra_loss, before=self._fitted, hints=hints,
        )  # fmt: skip
        return self._twin_after_edit(fitted.model)

    def _twin_after_edit(self, model: Model) -> Self:
        """Hold `model` in a new estimator, and print what its last edit changed."""
        new = self._twin(model)
        changes = model.provenance.edits[-1]
        new.edit_ = Edit(*(changes[name] for name in Edit._fields))
        print(edit_text(changes), file=sys.stderr)
        return new

    def speed_up(self, X: Any, max_loss: float | None = 0.003, *, y: Any = None) -> Self:
        """A new model in which a small, fast student reads texts, with the same clauses, prototypes and head.

        Args:
            X: Texts like those that it will see. A tenth, and at most 2,000, is held out to judge the student.
            max_loss: The accuracy that may be lost. The student passes the texts that it is least sure of to the
                transformer until it expects to lose no more. With None it passes on nothing, and the new model
                holds no transformer.
            y: Their labels, if you have them. The student then also learns from texts beyond the sample that the
                transformer reads.

        Returns:
            The new model, whose `info()` has the student's figures as its last edit. This one is unchanged.
        """
        texts = as_texts(X)
        labels = None if y is None else self._examples(texts, y).labels
        model = speed_up(self._fitted, texts, labels, max_loss, progress=bool(self.verbose))
        print(edit_text(model.provenance.edits[-1]), file=sys.stderr)
        return self._twin(model)

    def assess(self, X: Any, accuracy: float | None = None) -> pd.DataFrame:
        """Which predictions a person should see.

        Args:
            X: The texts.
            accuracy: What the predictions that need no review should reach, such as 0.98, judged by the held-out
                rows. With None, a confidence under 0.8 needs review. An unfamiliar text always does.

        Returns:
            For each text its `label`, the `confidence` that this is right, its `familiarity` from 0 to 1, which is
            mostly how close its windows are to prototypes, and `needs_review`. A regressor gives a `rating` and the
            last two, and takes no `accuracy`.
        """
        columns = review_columns(self._fitted, self._texts_to_score(X), self._predictor, accuracy)
        return pd.DataFrame(columns, X.index if isinstance(X, pd.Series | pd.DataFrame) else None)

    def summarise(
        self, X: Any, by: Any = None, period: str | None = None, subjects: Any = None, ratings: Any = None
    ) -> Summary:
        """The texts' key points under this model's labels, its totals, and impacts that add up to its mean output.

        Args:
            X: The texts.
            by: A group or a date for each, to see what differs or has changed.
            period: "day", "week", "month", "quarter" or "year". None suits it to the range of the dates.
            subjects: A data frame or a file with `subject`, and `words` or `examples`. None finds them in the texts.
            ratings: A rating for each, or a blank, to see what each key point costs.
        """
        return summarise_with(self._predictor, X, by, period, subjects, ratings, progress=bool(self.verbose))

    def info(self) -> dict[str, Any]:
        """The model's encoder, classes, date, version, rows, held-out scores and edits, as plain JSON values."""
        return self._fitted.info()

    def transform(self, X: Any) -> np.ndarray:
        """The cosine of each prototype with its closest window or span in each text, [texts, prototypes]."""
        return np.concatenate([found.similarity for found in self._predictor.each(as_texts(X), detail=True)])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns."""
        return np.array([f"prototype_{prototype.id}" for prototype in self._fitted.prototypes], object)

    @property
    def validation_(self) -> dict[str, Any]:
        return validation_metrics(self._fitted)

    @property
    def network_(self) -> BaseNetwork:
        return network_of(self._fitted, encoder_of(self._fitted))[0]

    @property
    def params_(self) -> dict[str, Any]:
        return jax.tree.map(np.array, network_of(self._fitted, encoder_of(self._fitted))[1])

    def network_inputs(self, X: Any) -> tuple[Any, np.ndarray]:
        """The texts as one padded batch for `functional.apply(network_, params_, inputs, counts)`.

        Args:
            X: The texts. All are padded to the longest, so give a batch at a time.

        Returns:
            The inputs, which for the default encoder are embeddings, [B, T, D], and each text's windows, [B].
        """
        rows = encoder_of(self._fitted).read(as_texts(X))
        shape = (len(rows.sizes), *rows.sizes.max(axis=0, initial=1).tolist())
        return read_batch(rows, shape, np.arange(shape[0]), shape[0])

    def with_params(self, params: dict[str, Any], X: Any, y: Any, *, validation: tuple[Any, Any]) -> Self:
        """A new model with parameters from your own loop, and with this one's encoder, windows and classes.

        Each prototype gets the nearest phrase of its class, and in the default network moves onto it. The head is
        calibrated. It prints the accuracy before and after those two steps.

        Args:
            params: All the parameters of `network_`, or of that network with another number of prototypes.
            X: The texts that they were trained on, which supply the phrases.
            y: Their labels.
            validation: Texts and labels that neither your loop nor `fit` was given, to calibrate and score it on.

        Returns:
            The new model, with those figures in `edit_`. It has none of this one's edits, and this one is unchanged.
        """
        rows = self._examples(X, y)
        model = adopt_params(self._fitted, params, rows, self._examples(*validation), verbose=bool(self.verbose))
        new = self._twin_after_edit(model)
        return new.set_params(n_prototypes=new.n_prototypes_)

    def embed_windows(self, X: Any) -> list[EmbeddedWindows]:
        """Each text's windows, in the space of `params_["prototypes"]`.

        Args:
            X: The texts.

        Returns:
            For each text, the windows' `offsets` into it, [T, 2], and their unit `vectors`, [T, D].
        """
        return self._predictor.embed_windows(as_texts(X))

    def explain(self, X: Any, key_words: bool = False) -> Sequence[Explanation]:
        """An exact account of each prediction.

        Args:
            X: The texts.
            key_words: Also find the words that the strongest reasons depend on, which takes a few times as long.

        Returns:
            An `Explanation` for each text, which is built when it is read.
        """
        return self._explainer(as_texts(X), key_words=key_words)

    def prototypes(self) -> list[Prototype]:
        """The prototypes, in the order of `transform`'s columns."""
        return self._fitted.public_prototypes()

    def rationale_overlap(self, X: Any, rationales: Iterable[Any], *, top: int | None = None) -> dict[str, Any]:
        """How far the reasons' words are those that someone marked.

        Args:
            X: The texts.
            rationales: For each text, a list of its phrases or of `(start, end)` offsets.
            top: As for `faithfulness`.

        Returns:
            `precision`, `recall` and `f1` over words, and the precision that `chance` would give.
        """
        texts = as_texts(X)
        marks = list(rationales)
        if len(marks) != len(texts):
            raise ProtoLensError(f"There are {len(texts):,} texts and {len(marks):,} lists of rationales.")
        spans = [marked_spans(text, marks[at], f"Text {at} (from 0)") for at, text in enumerate(texts)]
        return overlap(self._predictor, texts, spans, top=top)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder that works on its own, with a report. It may replace a saved model, but nothing else."""
        model = self._fitted
        target = Path(folder).expanduser()
        with restricted_modes(mode_bits_to_clear(filter(None, [self._source]), target)):
            save_model(model, target, report=self._report or own_page(model, target.name))

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        *,
        encoder: WindowEncoder | Encoder | None = None,
        similarity: Similarity | None = None,
        network: type[BaseNetwork] | None = None,
        head: type[Head] | None = None,
        dtype: str | None = None,
    ) -> Self:
        """Open a saved model.

        Args:
            folder: What `save` or `protolens train` wrote, or a run's `model` folder.
            encoder: A saved model holds no code, so give the encoder of your own that it was trained with, if any.
            similarity: Likewise.
            network: Likewise.
            head: Likewise.
            dtype: The transformer's precision, in place of the `encoder.dtype` that it was trained with: "auto" for
                the fastest on this machine, or "float32" for the same probabilities on every machine.

        Returns:
            A fitted estimator. Its parameters are those it was trained with, so a clone trains the same way.

        Raises:
            ProtoLensError: If a file is missing or damaged, or the code is not what the model was trained with.
        """
        source = Path(folder).expanduser()
        model = load_model(source, Extensions(encoder, network, similarity, head), dtype)
        is_a_rating = isinstance(model.targets, Rating)
        if is_a_rating != cls._rates:
            right_class = "ProtoLensRegressor" if is_a_rating else "ProtoLensClassifier"
            raise ProtoLensError(f"Open {source} with {right_class}.load.")
        report = (source / REPORT).read_text("utf-8", "replace") if (source / REPORT).is_file() else None
        choice = encoder_choice(model.settings) if encoder is None else None
        settings = settings_to_repeat(model, encoder_settings(choice))
        recipe = model.provenance.recipe
        chosen = {name: settings.pop(setting, None) for name, setting in _SETTING_OF.items()}
        weights = dict(zip(model.classes.tolist(), model.class_weights.tolist(), strict=True))
        return cls(
            **chosen,
            recipe=recipe if recipe in RECIPES and recipe != "default" else None,
            encoder=choice or encoder,
            similarity=similarity,
            network=network,
            head=head,
            class_weight=None if np.allclose(model.class_weights, 1.0) else weights,
            random_state=settings.pop("train.seed", 0),
            settings=settings or None,
        )._hold(model, report, source.resolve())

    def _examples(self, X: Any, y: Any, **options: bool) -> Examples:
        texts = as_texts(X)
        return examples_for(self._fitted, texts, as_labels(y, len(texts)), **options)

    def _measure_edit(self, new: Model, X: Any, y: Any, test: tuple[Any, Any] | None, *, refit: bool = True) -> Self:
        judged = None if test is None else self._examples(*test)
        model, edit, _ = refit_and_compare(self._fitted, new, self._examples(X, y), judged, refit=refit)
        print(edit, file=sys.stderr)
        edited = self._twin(model)
        edited.edit_ = edit
        return edited

    def _twin(self, model: Model) -> Self:
        return type(self)(**self.get_params(deep=False))._hold(model, source=self._source)

    def name_prototype(self, prototype: int, name: str, X: Any = None, y: Any = None) -> Self:
        """A new model that shows `name` for this prototype. No prediction changes, as `X` and `y` would show."""
        new = edits.rename_prototype(self._fitted, prototype, name)
        return self._twin(new) if X is None else self._measure_edit(new, X, y, None, refit=False)

    def set_weight(self, prototype: int, weight: float, X: Any = None, y: Any = None) -> Self:
        """A new model with this `weight` for the prototype, which later edits keep. `X` and `y` show what it does."""
        new = edits.set_weight(self._fitted, prototype, weight)
        return self._twin(new) if X is None else self._measure_edit(new, X, y, None, refit=False)

    def remove_prototypes(self, ids: Iterable[int], X: Any, y: Any, *, test: tuple[Any, Any] | None = None) -> Self:
        """A new model without the prototypes with these `ids`. The others keep theirs.

        `X`, `y` and `test` are as for `refit_head`.
        """
        return self._measure_edit(edits.remove_prototypes(self._fitted, ids), X, y, test)

    def add_prototype(
        self, phrase: str, label: Any, X: Any, y: Any, *, name: str | None = None, test: tuple[Any, Any] | None = None
    ) -> Self:
        """A new model with `phrase` as a prototype of the class `label`, marked as typed and shown with any `name`.

        Its weight is fixed high enough to decide a text that holds it, and `set_weight` changes that.
        `X`, `y` and `test` are as for `refit_head`.
        """
        (owner,) = number_labels([label], self._fitted.classes).tolist()
        return self._measure_edit(edits.add_prototype(self._fitted, phrase, owner, name), X, y, test)

    def prune_prototypes(
        self, X: Any, y: Any, *, min_usage: float = MIN_USAGE, test: tuple[Any, Any] | None = None
    ) -> Self:
        """A new model without the prototypes whose `usage` is below `min_usage`. Each class keeps at least one.

        `X`, `y` and `test` are as for `refit_head`.
        """
        return self._measure_edit(edits.prune_prototypes(self._fitted, min_usage), X, y, test)

    def refit_head(self, X: Any, y: Any, *, test: tuple[Any, Any] | None = None) -> Self:
        """A new model with the same prototypes and a new head. It prints the accuracy before and after.

        Args:
            X: Texts to fit the head to, usually those that the model was trained on.
            y: Their labels.
            test: Texts and labels to measure the accuracy on. Without it, a part of `X` is held out.

        Returns:
            The new model, with those figures in `edit_`. This one is unchanged.
        """
        return self._measure_edit(edits.note_refit(self._fitted), X, y, test)


class ProtoLensClassifier(ClassifierMixin, ProtoLens):
    """A text classifier that adds up similarities between short spans and real training phrases.

    `X` is any sequence of strings, and `y` one label for each, a list of labels for each, or a 0/1 matrix.

    Args:
        n_prototypes: How many prototypes to learn. None chooses from the number of rows and classes.
        recipe: "large" puts accuracy first, and "paper" is the model as the paper gives it. None is the default.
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
        validation_: The metrics on held-out rows, from before it learned them. They are saved with the model.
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
        """Train a new model on every row. It is scored on a tenth before it learns those, or by cross-validation.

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
        return pd.DataFrame(suggestions(self._predictor, as_texts(X), n, progress=bool(self.verbose)))

    def audit(self, X: Any, y: Any) -> pd.DataFrame:
        """The rows whose label is probably wrong. It trains three models with these parameters, and needs no `fit`.

        Args:
            X: The texts.
            y: Their labels.

        Returns:
            Every row, most doubtful first: its position as `row`, its `label`, the `suggested` one, a `score` from
            0 to 1, its `text`, and the `reasons` for the suggestion.
        """
        recipe, config = self._configure()
        texts = as_texts(X)
        labels = as_labels(y, len(texts))
        doubts = suspect_labels(
            recipe, config, texts, labels, verbose=bool(self.verbose), extensions=self._extensions()
        )
        return pd.DataFrame(doubts)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each text. With several labels, lists or a 0/1 matrix, as `fit` was given."""
        model = self._fitted
        return model.targets.answers(self._predictor.logits(self._texts_to_score(X)), model.classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, [texts, classes]."""
        return self._fitted.targets.probabilities(self._predictor.logits(self._texts_to_score(X)))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logs of `predict_proba`, which stay finite where a probability is rounded to zero."""
        return self._fitted.targets.log_probabilities(self._predictor.logits(self._texts_to_score(X)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Logits, [texts, classes]. For two classes, as in scikit-learn, the second less the first, [texts]."""
        logits = self._predictor.logits(self._texts_to_score(X))
        is_binary = logits.shape[1] == 2 and not self._fitted.targets.several
        return logits[:, 1] - logits[:, 0] if is_binary else logits

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of texts whose labels are all right. A label that the model never saw counts as a mistake."""
        model = self._fitted
        examples = self._examples(X, y, allow_unseen=True)
        if not len(examples):
            raise ProtoLensError("There are no texts to score.")
        if len(examples) > 1 and (examples.labels == UNSEEN).all():
            message = f"None of these labels is one of the model's classes, {listing(model.classes.tolist())}."
            warnings.warn(message, ProtoLensWarning, stacklevel=2)
        weights = as_weights(sample_weight, len(examples))
        correct = model.targets.correct(self._predictor.logits(examples.texts), examples.labels)
        return float(np.average(correct, weights=weights))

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


class ProtoLensRegressor(RegressorMixin, ProtoLens):
    """Rates a text. The baseline plus the reasons is the rating, which is then clipped to the scale of training.

    It has the parameters of `ProtoLensClassifier`. Each prototype is of the class "lower" or "higher".
    """

    _rates = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from nothing.

        Args:
            X: Any sequence of strings.
            y: A number for each, or text such as "4 stars", "4,5" or "4/5".
            sample_weight: How much each row counts.
        """
        return self._fit(X, y, sample_weight, rating=True)

    def predict(self, X: Any) -> np.ndarray:
        """Each text's rating."""
        model = self._fitted
        return np.array(model.targets.answers(self._predictor.logits(self._texts_to_score(X)), model.classes))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared."""
        scale: Any = self._fitted.targets
        return float(super().score(X, as_ratings(as_column(y, "ratings"), scale), sample_weight))
