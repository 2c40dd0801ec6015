"""The paper's recipe, from its settings to its finished head.

Its equations are in `model/paper.py`, in their printed order:

    Eq 1-8      the network     `PaperNetwork.__call__`
    Eq 9-11     the alignment   `align`, which `PaperRecipe.align` applies after each epoch
    Eq 12-15    the losses      `PaperNetwork.loss_terms`
"""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from protolens_jax.config.config import Config, refuse_first_fault
from protolens_jax.data.hints import Hints
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.rows import Rows
from protolens_jax.inference.extensions import Extensions
from protolens_jax.model.default import Network
from protolens_jax.model.paper import PaperNetwork
from protolens_jax.runtime.heads import Head, Linear
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.alignment import align_on_devices
from protolens_jax.training.candidates import assign_candidates
from protolens_jax.training.clustering import start_at_centres, start_from_earlier
from protolens_jax.training.head_task import HeadTask
from protolens_jax.training.linear_heads import fit_cautious_head, fit_linear, recentre_layer
from protolens_jax.training.progress import Progress
from protolens_jax.training.recipe import Alignment, Recipe
from protolens_jax.training.sampled_phrases import sample_phrases
from protolens_jax.training.sizing import check_prototype_count, windows_per_text
from protolens_jax.training.task import HEAD_SAMPLE, Task

PROTOTYPES: Mapping[str, int] = {"imdb": 40, "amazon": 50, "yelp": 50, "hotel": 20, "steam": 100}
"""K for each `data.name`, from the paper's section 4.5. It gives none for Steam, whose validation rows chose."""
_WINDOWS_TO_TRAIN_ON = 500_000
"""With `train.epochs=0`, it trains on about this many windows over all its epochs."""
_FEWEST_EPOCHS = 3
"""It trains for at least this many, since the prototypes are aligned between them."""
_MOST_EPOCHS = 10
"""It trains for at most this many, with one label for each text."""
_FIRST_HEAD_SAMPLE = 4096
"""The first head is fitted to this many rows. It is only a start for training."""


class PaperRecipe(Recipe):
    """Free prototypes that start at the centres of k-means, and are aligned with real sentences after each epoch."""

    name = "paper"
    network = PaperNetwork
    settings: ClassVar[Mapping[str, object]] = {
        "encoder.name": "sentence-transformers/all-mpnet-base-v2",
        "windows.length": 5,
        "windows.stride": 1,
        "windows.within_sentences": False,
        "model.components": 6,
        "model.means": "mlp",
        "model.ramp": 3.0,
        "model.max_width": 1000.0,
        "model.adapter": False,
        "model.score": "rms",
        "model.signed": False,
        "loss.pull": 0.0,
        "align.candidates": "sentences",
        "align.clusters": 50,
        "align.snap": False,
        "train.epochs": 25,
        "train.batch_size": 16,
        "train.learning_rate": 1e-4,
        "train.schedule": "steps",
    }
    ignored_settings = ("encoder.tuned_layers",)

    def start(self, task: Task) -> Progress:
        """Put the prototypes on the candidates nearest to the centres of k-means, under a head that fits them."""
        wanted = task.config.model.n_prototypes or _choose_prototype_count(task.config, task.train)
        phrases = sample_phrases(task, wanted)
        wanted = min(wanted, len(phrases.phrases))
        check_prototype_count(wanted, task.config.model.n_prototypes, len(task.train.classes()))
        if task.earlier is None:
            progress = start_at_centres(task, phrases, wanted)
        else:
            progress = start_from_earlier(task, phrases, wanted, task.earlier)

        sample = task.scored_sample(progress.params, _FIRST_HEAD_SAMPLE)
        head = fit_cautious_head(task.head_task(sample, sample, progress.owners))
        progress.params = progress.best = progress.params | task.devices.from_process_0(head.layer.as_params())
        return progress

    def align(self, task: Task, progress: Progress, params: Params, candidates: Rows) -> Alignment:
        """Eq 9-11: move each prototype towards its nearest candidates. With `align.snap`, it ends on one of them."""
        config = task.config.align
        prototypes = params["prototypes"]
        vectors = task.embed(params, candidates)
        moved = align_on_devices(prototypes, vectors, config) if config.enabled else prototypes
        chosen = assign_candidates(prototypes, progress.owners, vectors, progress.candidates)
        is_due = (progress.epoch + 1) % config.every == 0
        to_train = moved if is_due else prototypes
        return Alignment(chosen, to_train, final=vectors[chosen] if config.snap else moved)

    def finish_head(self, task: Task, params: Params, owners: np.ndarray) -> Head:
        """Keep the head that was trained, unless the prototypes have since been snapped to candidates."""
        if task.config.align.snap:
            return self.fit_linear_head(task.final_head_task(params, owners))
        return recentre_layer(Linear.of(params), task.scored_sample(params, HEAD_SAMPLE).scores)

    def fit_linear_head(self, task: HeadTask) -> Head:
        return fit_linear(task)

    def choose_epochs(self, cutter: Cutter, train: Examples) -> int:
        """Take more epochs for less text, for many classes and for several labels."""
        budget: float = _WINDOWS_TO_TRAIN_ON
        most = min(_FEWEST_EPOCHS + len(train.classes()), _MOST_EPOCHS)
        if train.labels.ndim == 2:
            budget *= 1.5
            most *= 4
        n_windows = max(len(train) * windows_per_text(cutter, train.texts), 1)
        return min(max(round(budget / n_windows), _FEWEST_EPOCHS), most)

    def check_settings(self, config: Config, extensions: Extensions) -> None:
        own_match = getattr(extensions.network, "match", Network.match)
        refuse_first_fault(
            {
                "windows.parts needs model.score=nearest.": config.windows.parts,
                "Your network's `match` runs only with model.score=nearest.": own_match is not Network.match,
            }
        )

    def check_labels(self, targets: Targets, hints: Hints) -> None:
        refuse_first_fault(
            {
                "Ratings take the default recipe.": isinstance(targets, Rating),
                "Descriptions and unlabelled rows need the default recipe.": bool(
                    hints.descriptions or len(hints.unlabelled)
                ),
            }
        )


def _choose_prototype_count(config: Config, train: Examples) -> int:
    """Choose K: the paper's own, or else the root of the number of rows from 24 to 64, and at least three a class."""
    if config.data.name in PROTOTYPES:
        return max(PROTOTYPES[config.data.name], 3 * len(train.classes()))
    by_rows = int(np.clip(math.isqrt(len(train)), 24, 64))
    return max(by_rows, 3 * len(train.classes()))
