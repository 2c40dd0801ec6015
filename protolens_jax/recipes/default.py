"""The default recipe, from its settings to its finished head. `model/default.py` says how its network differs.

Nearly all that it learns is in its start: a class MLP, and real phrases as prototypes. The epochs then train only the
mixture and the weights, unless the user brings something else to train.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import jax
import numpy as np

from protolens_jax.config.config import Config, refuse_first_fault
from protolens_jax.config.settings import MAX_PROTOTYPES
from protolens_jax.data.hints import Hints
from protolens_jax.data.splits import Examples, Origin
from protolens_jax.encoders.rows import Rows, some_rows
from protolens_jax.inference.extensions import Extensions
from protolens_jax.model.default import Network
from protolens_jax.model.nearest import MIXTURE_MLP_WIDTH, score_constants
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.heads import CompetingHead, Head, Linear
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.space import Space
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.cutter import Cutter
from protolens_jax.training import class_mlp, moods
from protolens_jax.training.alignment import realign_phrases
from protolens_jax.training.epoch_plans import EpochPlanner, plan_all_rows, plan_some_short_rows
from protolens_jax.training.folds import Fold
from protolens_jax.training.head_task import HeadTask
from protolens_jax.training.linear_heads import even_layer, fit_competing
from protolens_jax.training.phrases import choose_phrases
from protolens_jax.training.progress import Progress
from protolens_jax.training.recipe import Alignment, Recipe
from protolens_jax.training.setup import Setup
from protolens_jax.training.sizing import TOO_FEW_PHRASES, check_prototype_count, mean_words, windows_per_text
from protolens_jax.training.task import Task
from protolens_jax.training.tuning import tune_top_layers

_SHORT_WINDOW = 3
"""With several labels, short texts also get windows of this many words."""
_SHORT_TEXT = 40
"""Texts are short if they have at most this many words on average."""
_REQUEST = 20
"""Texts with at most this many words on average may be requests, which say one thing each."""
_LONGEST_REQUEST = 48
"""A request of up to this many words is read as one window."""
_FEWEST_INTENTS = 4
"""Requests have at least this many classes. With fewer, a text that is read whole seldom shows both its sides."""
_EPOCHS = 2
"""The prototypes are aligned between the two."""


class DefaultRecipe(Recipe):
    """Prototypes that are real phrases, and compete for each window."""

    name = "default"
    network = Network
    ignored_settings = ("align.candidates", "align.clusters", "align.per_cluster", "align.snap", "align.every")
    # Where the class MLP goes on learning, it has been trained already, and gets worse at the full rate.
    relative_rates: ClassVar[Mapping[str, float]] = {"leaning": 0.25}

    def start(self, task: Task) -> Progress:
        """Train the class MLP, choose the phrases, and give each the same weight."""
        if not len(task.windows.embeddings):
            raise ProtoLensError(TOO_FEW_PHRASES)
        space = class_mlp.first_space(task)
        space["leaning"] = class_mlp.train_class_mlp(task, space)

        wanted = task.config.model.n_prototypes or _choose_prototype_count(task)
        candidates, chosen, shortcuts = choose_phrases(task, space, wanted)
        check_prototype_count(len(chosen), task.config.model.n_prototypes, len(task.classes))
        owners = candidates.labels[chosen]

        params = _first_params(task, len(chosen))
        if task.config.model.adapter:
            space = moods.add_flattening(space) if self._has_fixed_vectors(task) else space
            params |= task.devices.from_process_0(space)
        row_weights = task.train.row_weights(task.class_weights)
        head = even_layer(owners, task.train.labels, row_weights, len(task.classes), task.targets)
        params |= head.as_params() | {"owners": np.sign(head.kernel)}

        phrases = task.encoder.read_phrases([candidates.phrases[place] for place in chosen])
        params["prototypes"] = self.embed_prototypes(task, params, phrases, owners, candidates.typed[chosen])
        return Progress(candidates, owners, chosen, params, best=params, shortcuts=shortcuts)

    def fixed_parameters(self, task: Task) -> tuple[str, ...]:
        return ("leaning", "prototypes") if self._freezes_class_mlp(task) else ()

    def plan_epochs(self, task: Task) -> EpochPlanner:
        """Take only a few rows where just the mixture and the weights are trained. More move those no further."""
        if self._freezes_class_mlp(task) and task.runs_in_numpy:
            return plan_some_short_rows(task)
        return plan_all_rows(task)

    def embed_prototypes(
        self, task: Task, params: Params, phrases: Rows, owners: np.ndarray, typed: np.ndarray
    ) -> np.ndarray:
        one_label_each = task.targets.several and self._has_fixed_vectors(task)
        return Space().as_prototypes(task.embed(params, phrases), owners, typed, params, one_label_each=one_label_each)

    def align(self, task: Task, progress: Progress, params: Params, candidates: Rows) -> Alignment:
        """Move each prototype to another phrase by Eq 9-11. The weights must follow, so not after the last epoch."""
        labels = progress.candidates.labels
        typed = progress.candidates.typed
        chosen = progress.chosen
        prototypes = self.embed_prototypes(task, params, some_rows(candidates, chosen), labels[chosen], typed[chosen])
        is_last_epoch = progress.epoch + 1 >= task.config.train.epochs
        if is_last_epoch or not task.config.align.enabled:
            return Alignment(chosen, to_train=prototypes, final=prototypes)

        vectors = self.embed_prototypes(task, params, candidates, labels, typed)
        subjects = Space().subjects(vectors, params)
        moved = realign_phrases(chosen, vectors, subjects, progress.candidates, task.config.align)
        moved = task.devices.from_process_0(moved)
        return Alignment(moved, to_train=vectors[moved], final=prototypes)

    def finish_head(self, task: Task, params: Params, owners: np.ndarray) -> Head:
        """Keep the weights as they are. If refitted on rows that the class MLP has learned, they would be too sure."""
        return CompetingHead(Linear.of(params))

    def fit_linear_head(self, task: HeadTask) -> Head:
        return fit_competing(task)

    def params_without(self, fold: Fold, task: Task, progress: Progress, model: Model) -> Params:
        """For one of five folds, train a class MLP without its rows, and blank the prototypes that came from them."""
        if fold.held is task.validation:
            return progress.best
        leaning = class_mlp.train_class_mlp(task, class_mlp.first_space(task), fold=fold)
        params = self._replace_class_mlp(task, progress.best, leaning, model)
        rows = progress.candidates.rows[progress.chosen]
        is_kept = (rows < 0) | (fold.weights[rows] > 0)
        return params | {"prototypes": params["prototypes"] * is_kept[:, None]}

    def learn_held_out_rows(self, task: Task, model: Model) -> Model:
        """Train the class MLP on all the rows. The model keeps the one that was scored, so that edits can be judged."""
        config = task.config
        has_the_usual_head = config.model.head == "linear" and task.extensions.head is None
        can_replace_the_mlp = task.runs_in_numpy and self._freezes_class_mlp(task) and config.model.adapter
        judges_a_student_later = config.encoder.kind == "light"
        if not (len(task.validation) and has_the_usual_head and can_replace_the_mlp) or judges_a_student_later:
            return model
        leaning = class_mlp.train_class_mlp(task, class_mlp.first_space(task), with_validation=True)
        params = self._replace_class_mlp(task, model.params, leaning, model)
        provenance = dataclasses.replace(model.provenance, validated=model.params["leaning"])
        return dataclasses.replace(model, params=params, provenance=provenance)

    def _replace_class_mlp(self, task: Task, params: Params, leaning: Params, model: Model) -> Params:
        """Put another class MLP into `params`, and move each prototype to where that MLP puts its phrase."""
        params = params | {"leaning": leaning}
        phrases = task.encoder.read_phrases([prototype.phrase for prototype in model.prototypes])
        return params | {"prototypes": self.embed_prototypes(task, params, phrases, model.owners, model.typed)}

    def can_skip_epochs(self, config: Config, extensions: Extensions) -> bool:
        """A user who sets the epochs, or changes what they train, always gets them."""
        is_plain = config.model.adapter and config.model.head == "linear" and config.encoder.kind != "light"
        has_own_parts = bool(extensions.names(training=True).keys() - {"encoder"})
        asks_for_epochs = config.train.epochs or config.encoder.fine_tune
        return is_plain and not (asks_for_epochs or has_own_parts or self._adds_to_the_loss(config))

    def choose_reader(
        self, config: Config, encoder: Pretrained, weights: Path, rows: Examples, targets: Targets, n_classes: int
    ) -> tuple[Pretrained, Params | None]:
        """Start from the opinion reader if the classes are moods."""
        return moods.choose_reader(config, encoder, weights, rows, targets, n_classes)

    def choose_windows(
        self, config: Config, texts: Sequence[str], n_classes: int, targets: Targets, *, of_moods: bool = False
    ) -> Config:
        """Suit the windows to the texts, unless the user has set any.

        Short texts of several classes mostly say one thing each, and are best read whole. With several labels, a short
        text has several topics within one clause, and takes short windows too.
        """
        windows = config.windows
        if not (windows.length or windows.stride or windows.short or windows.whole):
            if of_moods:
                config = config.updated({"windows.length": moods.OPINION_LENGTH})
            elif targets.several and mean_words(texts) <= _SHORT_TEXT:
                config = config.updated({"windows.short": _SHORT_WINDOW})
            elif n_classes >= _FEWEST_INTENTS and mean_words(texts) <= _REQUEST:
                config = config.updated({"windows.whole": _LONGEST_REQUEST, "windows.parts": config.model.adapter})
        return super().choose_windows(config, texts, n_classes, targets)

    def choose_epochs(self, cutter: Cutter, train: Examples) -> int:
        return _EPOCHS

    def tune_encoder(self, setup: Setup, *, progress: bool) -> Setup:
        """Tune the top layers on short requests, where that is affordable and wins."""
        return tune_top_layers(setup, progress=progress)

    def check_settings(self, config: Config, extensions: Extensions) -> None:
        model = config.model
        refuse_first_fault(
            {
                "model.means=mlp and model.signed=false are the paper's, and need model.score=rms.": (
                    model.means != "peaks" or not model.signed
                ),
                f"model.span_embedding={model.span_embedding} needs model.score=rms.": model.span_embedding != "mean",
                "windows.parts needs model.adapter=true.": config.windows.parts and not model.adapter,
                "A PaperNetwork or a WindowNetwork needs the paper's recipe, or model.score=rms.": (
                    not issubclass(extensions.network or Network, Network)
                ),
            }
        )

    def check_labels(self, targets: Targets, hints: Hints) -> None:
        """It learns from every kind."""

    def _adds_to_the_loss(self, config: Config) -> bool:
        """A term of weight zero is only logged, and leaves the training as it was."""
        return any(term.weight for term in self.own_terms(config))

    def _freezes_class_mlp(self, task: Task) -> bool:
        """The class MLP goes on learning only beside a further loss, a user's network or a fine-tuned encoder."""
        has_further_loss = task.extensions.extra_loss or self._adds_to_the_loss(task.config)
        return not (has_further_loss or task.extensions.changes_the_network or task.config.encoder.fine_tune)

    def _has_fixed_vectors(self, task: Task) -> bool:
        """Say whether the vectors are those of today's network, and no step embeds the prototypes' phrases again."""
        return self._freezes_class_mlp(task) and type(task.network) is Network


def _choose_prototype_count(task: Task) -> int:
    """Choose K. Each prototype stands for one way of saying a thing, so there can be many."""
    train = task.train
    n_classes = len(train.classes())
    if task.config.model.head == "tree":  # A path can ask about only a few.
        return max(2 * n_classes, 8)

    per_class = 6
    if not len(task.validation):  # Among few rows, nearly every one says its thing in another way.
        is_guessed = train.of_origin(Origin.GUESSED)
        per_class = int(np.clip(math.ceil((~is_guessed).sum() / n_classes), 6, 16))
        per_class += 4 if is_guessed.any() else 0
    n_windows = round(windows_per_text(task.encoder, train.texts) * len(train))
    by_windows = int(np.clip(math.isqrt(n_windows), 24, 512))
    return min(max(per_class * n_classes, by_windows), MAX_PROTOTYPES)


def _first_params(task: Task, n_prototypes: int) -> Params:
    """Draw random parameters. An update keeps its earlier model's mixture, and any that a subclass adds."""
    params = _draw_in_numpy(task, n_prototypes) if task.runs_in_numpy else task.first_params(n_prototypes)
    for name, earlier in task.inherited.params(n_prototypes, len(task.classes)).items():
        fits = name in params and jax.tree.map(np.shape, earlier) == jax.tree.map(np.shape, params[name])
        if fits and name != "constants":
            params[name] = earlier
    return params


def _draw_in_numpy(task: Task, n_prototypes: int) -> Params:
    """Draw the parameters that `start` does not set. This saves compiling the network's initialisers."""
    params = {"prototypes": np.zeros((n_prototypes, task.network.width), np.float32), "constants": score_constants()}
    if task.targets.several:
        return params
    rng = np.random.default_rng(task.config.train.seed)

    def draw_layer(n_inputs: int, n_outputs: int, deviation: float) -> Params:
        kernel = rng.normal(0, deviation, (n_inputs, n_outputs))
        return {"kernel": kernel.astype(np.float32), "bias": np.zeros(n_outputs, np.float32)}

    width = MIXTURE_MLP_WIDTH
    params["mixture"] = {
        "hidden_1": draw_layer(3, width, 3**-0.5),
        "hidden_2": draw_layer(width, width, width**-0.5),
        "fractions": draw_layer(width, 1, 0.01),
        "widths": draw_layer(width, 1, 0.01),
    }
    return params
