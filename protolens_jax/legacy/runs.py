"""Go on with a run that an earlier release began. One of a retired recipe gives the model of its best checkpoint."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.config.config import Config
from protolens_jax.config.values import check_setting, flatten
from protolens_jax.data.datasets import Dataset
from protolens_jax.data.masking import mask
from protolens_jax.data.splits import stratified_sample
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.extensions import Extensions
from protolens_jax.legacy.in_numpy import with_old_runtime
from protolens_jax.legacy.lexicon import MAX_TEXTS, LexicalEncoder, count_terms
from protolens_jax.legacy.light_encoder import LightEncoder
from protolens_jax.legacy.models import with_old_constants, with_old_parts
from protolens_jax.legacy.settings import MARKS, is_retired, is_retired_setting, upgrade_settings
from protolens_jax.recipes.paper import PaperRecipe
from protolens_jax.runs.checkpoints import Checkpoints
from protolens_jax.runs.workdir import FREE_TO_CHANGE, RunRecord, WorkFolder
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.simple_markup import blank_markup
from protolens_jax.text.vocabulary import RESERVED, Vocabulary
from protolens_jax.text.words import token_keys
from protolens_jax.training.finish import finish_model
from protolens_jax.training.fitted import Fitted
from protolens_jax.training.folds import guess_and_fold
from protolens_jax.training.lessons import common_words, general_words
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.setup import Setup
from protolens_jax.training.task import encode_task


def _rebuild_light_encoder(
    texts: Sequence[str], general: list[str], settings: Mapping[str, Any], weights: Params
) -> LightEncoder:
    """A checkpoint does not hold the table's words, so they are chosen again. Those of few texts are then dropped."""
    counts = collections.Counter(
        key for text in texts for chunk in blank_markup(text).split() for key in token_keys(chunk)
    )
    ranked = counts.most_common()
    repeated = [word for word, count in ranked if count > 1]
    words = list(dict.fromkeys([*repeated, *general, *(word for word, _ in ranked)]))
    words = words[: settings["encoder.light_vocabulary"]]
    safe = {*common_words(texts), *general}
    rows = [*range(RESERVED), *(RESERVED + at for at, word in enumerate(words) if word in safe)]
    vocabulary = Vocabulary([word for word in words if word in safe])
    return LightEncoder(vocabulary, weights | {"table": weights["table"][rows]})


def _rebuild_encoder(
    setup: Setup, settings: Mapping[str, Any], trained: Params | None, verbose: bool
) -> tuple[Setup, Encoder]:
    """Make the encoder of a retired recipe, with any weights of its own that were `trained`."""
    encoder: Encoder
    if settings.get("encoder.light_table") and setup.pretrained is not None and trained is not None:
        encoder = _rebuild_light_encoder(setup.train.texts, general_words(setup.pretrained), settings, trained)
    else:
        if trained is not None and setup.pretrained is not None:
            tuned = dataclasses.replace(setup.pretrained, params=trained)
            config = setup.config.updated({"encoder.fine_tune": False})
            setup = dataclasses.replace(setup, pretrained=tuned, config=config)
        encoder = setup.make_encoder(progress=verbose)
    if settings.get("encoder.lexicon"):
        counted = stratified_sample(setup.train, MAX_TEXTS, setup.config.train.seed)
        source = encoder if setup.pretrained is None else VectorEncoder(setup.cutter, setup.pretrained)
        encoder = LexicalEncoder(source, count_terms(source, counted.texts, counted.labels, len(setup.classes)))
    return setup, encoder


def finish_from_best_checkpoint(recipe: Recipe, setup: Setup, settings: Mapping[str, Any], monitor: Monitor) -> Fitted:
    progress = monitor.restore()
    if progress is None:
        raise ProtoLensError("This run has no checkpoint, and its recipe is no longer trained. Pass a new --workdir.")
    notify(["This run's recipe is no longer trained, so the model is that of its best checkpoint."])
    trained = None if setup.pretrained is None else progress.best.pop("encoder", None)
    progress.best = with_old_constants(progress.best)

    setup, encoder = _rebuild_encoder(setup, settings, trained, monitor.verbose)
    _, folds = guess_and_fold(setup, encoder)
    task = encode_task(setup, encoder, recipe.network, verbose=monitor.verbose)
    fitted = finish_model(recipe, task, progress, folds)
    marks = {name: settings.get(name, False) for name in MARKS}
    model = dataclasses.replace(fitted.model, settings={**fitted.model.settings, **marks})
    return fitted._replace(model=with_old_runtime(model))


class _EarlierCheckpoints(Checkpoints):
    def _read_phrases(self, notes: Mapping[str, Any]) -> list[str]:
        """Before work folder format 4, the candidates held personal details."""
        phrases = super()._read_phrases(notes)
        return phrases if notes.get("masked") else [mask(phrase) for phrase in phrases]


class EarlierWorkFolder(WorkFolder):
    """A work folder in one of the formats 1 to 5."""

    record: RunRecord

    def settings(self) -> dict[str, Any]:
        return upgrade_settings(self.record.settings, self.record.format)

    def config_to_resume(
        self, recipe_settings: Mapping[str, Any], preset: Mapping[str, Any], flags: Mapping[str, Any]
    ) -> Config:
        """Give the run's own config. The command may name its settings, retired ones too, but not contradict them."""
        named = {**recipe_settings, **dict(flatten(preset))}
        if self.record.format == 1:  # A recipe then overruled the preset.
            named = {name: value for name, value in named.items() if name.startswith("data.")}
        named |= flags
        named = {
            name: check_setting(name, value) for name, value in named.items() if not is_retired_setting(name, value)
        }
        ran_with = self.settings() | self.record.settings
        if ran_with["encoder.kind"] == "light":  # That recipe overruled the paper's.
            named = {name: value for name, value in named.items() if name in flags or name not in PaperRecipe.settings}
        asked = {name: value for name, value in named.items() if value != "auto" and name not in self.record.sample}
        self.refuse_changes(ran_with, asked)
        return self.config().updated({name: value for name, value in named.items() if name.startswith(FREE_TO_CHANGE)})

    def load_data(self, config: Config, **options: bool) -> Dataset:
        version = self.record.format
        return super().load_data(config, copies_together=version > 1, all_shards=version < 3, repaired=False)

    def split_data(self, recipe: Recipe, config: Config, data: Dataset, extensions: Extensions) -> Dataset:
        """Before format 5, a run took the split of `load_dataset`."""
        return data if self.record.format < 5 else super().split_data(recipe, config, data, extensions)

    def code_fingerprint(self, extensions: Extensions) -> list[str]:
        """Before format 5, it left out the user's source code."""
        if self.record.format < 5:
            return list(extensions.names(training=True).values())
        return super().code_fingerprint(extensions)

    def complete_parts(self, extensions: Extensions) -> Extensions:
        return with_old_parts(extensions, self.settings())

    def open_checkpoints(self) -> Checkpoints:
        return _EarlierCheckpoints(self.path / "checkpoints")

    def train(self, recipe: Recipe, setup: Setup, data: Dataset, monitor: Monitor) -> Fitted:
        if not is_retired(self.settings()):
            return super().train(recipe, setup, data, monitor)
        # The light recipe used to train on all the rows, and not on a sample.
        setup = dataclasses.replace(setup, train=data.train, validation=data.validation)
        return finish_from_best_checkpoint(recipe, setup, self.settings(), monitor)
