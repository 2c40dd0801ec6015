"""What a recipe is: its settings, its network, its start, its losses and its alignment. `recipes/` has the recipes.

Training asks a recipe and never tests which one it has. The methods stand in the order in which they are called. Those
that are not abstract have a default, which for an optional stage is to do nothing.
"""

import abc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.hints import Hints
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.rows import Rows
from protolens_jax.inference.extensions import Extensions
from protolens_jax.model.base import BaseNetwork
from protolens_jax.runtime.heads import Head
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.epoch_plans import EpochPlanner, plan_all_rows
from protolens_jax.training.folds import Fold
from protolens_jax.training.head_task import HeadTask
from protolens_jax.training.progress import Progress
from protolens_jax.training.setup import Setup
from protolens_jax.training.sizing import choose_window_length
from protolens_jax.training.step import OwnTerm
from protolens_jax.training.task import Task


class Alignment(NamedTuple):
    """Where the prototypes stand after an epoch.

    Attributes:
        chosen: The candidate that each prototype is tied to from now on.
        to_train: The prototypes that the next epoch starts from, [K, D].
        final: Those that the model would have if training ended here.
    """

    chosen: np.ndarray
    to_train: np.ndarray
    final: np.ndarray


class Recipe(abc.ABC):
    """One way to train a model. It keeps no state.

    Attributes:
        name: As in `recipe="paper"`, `--recipe paper` and `--config=configs/yelp.py:paper`.
        settings: Its changes to the settings' defaults, which lie over its parent's. The user's own lie over both.
        network: The one that `model.score` names in `model/networks.py`. `own_terms` add to its `loss_terms`.
        ignored_settings: Those that its stages do not read, beside its network's own. A user who sets one is refused.
        also_reads: Settings that its network ignores and it does not, such as the weight of one of its `own_terms`.
        relative_rates: The learning rate of any part of the network that has its own, over the usual rate.
    """

    name: ClassVar[str]
    settings: ClassVar[Mapping[str, object]] = {}
    network: ClassVar[type[BaseNetwork]]
    ignored_settings: ClassVar[tuple[str, ...]] = ()
    also_reads: ClassVar[tuple[str, ...]] = ()
    relative_rates: ClassVar[Mapping[str, float]] = {}

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            raise TypeError(f"The recipe {cls.__name__} needs a `name` of its own, or it would replace its parent.")
        inherited = getattr(super(cls, cls), "settings", {})
        cls.settings = {**inherited, **cls.settings}

    @abc.abstractmethod
    def check_settings(self, config: Config, extensions: Extensions) -> None:
        """Refuse settings, or parts of the user's own, that it cannot train with."""

    @abc.abstractmethod
    def check_labels(self, targets: Targets, hints: Hints) -> None:
        """Refuse a kind of label, or of hint, that it cannot learn from."""

    def own_terms(self, config: Config) -> tuple[OwnTerm, ...]:
        """Give any terms that it adds to its network's `loss_terms`."""
        return ()

    def can_skip_epochs(self, config: Config, extensions: Extensions) -> bool:
        """Say whether its start is a whole model. Few rows then get no epochs, and five folds to judge them."""
        return False

    def choose_reader(
        self, config: Config, encoder: Pretrained, weights: Path, rows: Examples, targets: Targets, n_classes: int
    ) -> tuple[Pretrained, Params | None]:
        """Give the transformer to train on and, if that is the opinion reader with these `weights`, its parameters."""
        return encoder, None

    def choose_windows(
        self, config: Config, texts: Sequence[str], n_classes: int, targets: Targets, *, of_moods: bool = False
    ) -> Config:
        """Fill in the `windows.*` settings that the user left to the data."""
        return config.updated({"windows.length": config.windows.length or choose_window_length(config, texts)})

    @abc.abstractmethod
    def choose_epochs(self, cutter: Cutter, train: Examples) -> int:
        """Choose the number of epochs, where the user has not."""

    def tune_encoder(self, setup: Setup, *, progress: bool) -> Setup:
        """Change the transformer's top layers before the texts are encoded, through `Setup.with_tuned_layers`."""
        return setup

    def tuning_flops(self, config: Config, encoder: Pretrained, texts: Sequence[str]) -> float:
        """Estimate the work of `tune_encoder` on a CPU, if it can take more than a few minutes."""
        return 0.0

    @abc.abstractmethod
    def start(self, task: Task) -> Progress:
        """Make the model before its first epoch: its candidates, its prototypes and all its parameters."""

    def fixed_parameters(self, task: Task) -> tuple[str, ...]:
        """Name the parameters that its start has settled, and that no step changes."""
        return ()

    def plan_epochs(self, task: Task) -> EpochPlanner:
        """Choose the rows and the batches of each epoch."""
        return plan_all_rows(task)

    def embed_prototypes(
        self, task: Task, params: Params, phrases: Rows, owners: np.ndarray, typed: np.ndarray
    ) -> np.ndarray:
        """Give the prototype that would stand exactly for each phrase, whose class is in `owners`."""
        return task.embed(params, phrases)

    @abc.abstractmethod
    def align(self, task: Task, progress: Progress, params: Params, candidates: Rows) -> Alignment:
        """Eq 9-11, after an epoch that ended with `params`. `candidates` are the rows of `progress.candidates`."""

    @abc.abstractmethod
    def finish_head(self, task: Task, params: Params, owners: np.ndarray) -> Head:
        """Make the finished model's linear head from the best epoch's `params`."""

    @abc.abstractmethod
    def fit_linear_head(self, task: HeadTask) -> Head:
        """Fit its kind of linear head anew, as after an edit."""

    def params_without(self, fold: Fold, task: Task, progress: Progress, model: Model) -> Params:
        """Give the parameters of a model that has not learned a fold's rows. No epoch learns the validation rows."""
        return progress.best

    def learn_held_out_rows(self, task: Task, model: Model) -> Model:
        """Let a model that has been scored on the validation rows learn from them too."""
        return model
