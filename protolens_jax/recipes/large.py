"""The large recipe, for those who want accuracy first. It is the default one with three changes.

The encoder is four times the size, a window is most of a sentence, and the encoder is adapted to the user's labels.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from protolens_jax.config.config import Config
from protolens_jax.config.settings import LARGE
from protolens_jax.recipes.default import DefaultRecipe
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.targets import Targets
from protolens_jax.training.adapter import adapter_flops, tune_adapter
from protolens_jax.training.replay import refit_reader
from protolens_jax.training.setup import Setup

_LONG_CLAUSE = 40
"""A sentence of up to this many words is cut only where it turns, as at "but". Joining sentences costs accuracy."""


class LargeRecipe(DefaultRecipe):
    """A larger encoder that learns from the labels, on longer windows."""

    name = "large"
    settings: ClassVar[Mapping[str, object]] = {
        "encoder.name": LARGE,
        "encoder.tuned_layers": 8,
        "windows.tight": False,
    }

    def choose_windows(
        self, config: Config, texts: Sequence[str], n_classes: int, targets: Targets, *, of_moods: bool = False
    ) -> Config:
        """Choose as the default does, but with long clauses. Short texts with several labels keep their short ones."""
        chosen = super().choose_windows(config, texts, n_classes, targets, of_moods=of_moods)
        if config.windows.length or chosen.windows.stride or chosen.windows.short:
            return chosen
        return chosen.updated({"windows.length": _LONG_CLAUSE})

    def tune_encoder(self, setup: Setup, *, progress: bool) -> Setup:
        tuned = tune_adapter(setup, progress=progress)
        return setup if tuned is setup else refit_reader(tuned)

    def tuning_flops(self, config: Config, encoder: Pretrained, texts: Sequence[str]) -> float:
        return adapter_flops(config, encoder, texts)
