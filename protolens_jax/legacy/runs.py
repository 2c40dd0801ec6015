"""Go on with a run that an earlier release began. One of a retired recipe gives the model of its best checkpoint."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from protolens_jax.config import PAPER, Config, Recipe, checked, flatten
from protolens_jax.data.datasets import Dataset
from protolens_jax.data.splits import stratified_sample
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.legacy.encoders import MAX_TEXTS, LexicalEncoder, LightEncoder, count_terms
from protolens_jax.legacy.in_numpy import with_old_runtime
from protolens_jax.legacy.records import MARKS, is_retired_setting, with_old_constants
from protolens_jax.runs.workdir import FORMAT, FREE_TO_CHANGE, config_of, read_record, refuse_changes, stored_settings
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.vocabulary import RESERVED, Vocabulary
from protolens_jax.text.words import blank_markup, token_keys
from protolens_jax.training.finish import calibrated_on, scored, uncalibrated, with_training_usage
from protolens_jax.training.fit import Fitted
from protolens_jax.training.folds import with_guesses_and_folds
from protolens_jax.training.lessons import common_words, general_words
from protolens_jax.training.progress import Monitor
from protolens_jax.training.setup import Setup
from protolens_jax.training.task import task_of


def _light_encoder(
    texts: Sequence[str], general: list[str], settings: Mapping[str, Any], weights: Params
) -> LightEncoder:
    """A checkpoint does not hold the table's words, so they are chosen again. Those of few texts are then dropped."""
    counts = collections.Counter(
        key for text in texts for chunk in blank_markup(text).split() for key in token_keys(chunk)
    )
    ranked = counts.most_common()
    words = list(dict.fromkeys([*(word for word, n in ranked if n > 1), *general, *(word for word, _ in ranked)]))
    words, safe = words[: settings["encoder.light_vocabulary"]], {*common_words(texts), *general}
    rows = [*range(RESERVED), *(RESERVED + at for at, word in enumerate(words) if word in safe)]
    return LightEncoder(
        Vocabulary([word for word in words if word in safe]), weights | {"table": weights["table"][rows]}
    )


def from_best_checkpoint(setup: Setup, data: Dataset, settings: Mapping[str, Any], monitor: Monitor) -> Fitted:
    # The light recipe used to train on all the rows, and not on a sample.
    setup = dataclasses.replace(setup, train=data.train, validation=data.validation)
    if (progress := monitor.restore()) is None:
        raise ProtoLensError("This run has no checkpoint, and its recipe is no longer trained. Pass a new --workdir.")
    notify(["This run's recipe is no longer trained, so the model is that of its best checkpoint."])
    encoder: Encoder
    if settings.get("encoder.light_table") and setup.pretrained is not None:
        encoder = _light_encoder(
            setup.train.texts, general_words(setup.pretrained), settings, progress.best.pop("encoder")
        )
    else:
        if "encoder" in progress.best and setup.pretrained is not None:
            tuned = dataclasses.replace(setup.pretrained, params=progress.best.pop("encoder"))
            setup = dataclasses.replace(
                setup, pretrained=tuned, config=setup.config.updated({"encoder.fine_tune": False})
            )
        encoder = setup.make_encoder(progress=monitor.verbose)
    if settings.get("encoder.lexicon"):
        counted = stratified_sample(setup.train, MAX_TEXTS, setup.config.train.seed)
        source = encoder if setup.pretrained is None else VectorEncoder(setup.cutter, setup.pretrained)
        encoder = LexicalEncoder(source, count_terms(source, counted.texts, counted.labels, len(setup.classes)))
    task = task_of(setup, encoder, len(progress.owners), verbose=monitor.verbose)
    progress.best = with_old_constants(progress.best)
    model, (fold,) = uncalibrated(task, progress), with_guesses_and_folds(setup, encoder)[1]
    model, _, logits = calibrated_on([scored(task, progress.best, model, fold)], model, task)
    model = with_training_usage(model, task, progress.best)
    retired = {name: settings.get(name, False) for name in MARKS}
    return Fitted(
        with_old_runtime(dataclasses.replace(model, settings={**model.settings, **retired})),
        progress,
        logits,
        task,
        setup.validation,
    )


def earlier_config(workdir: Path, preset: Sequence[Mapping[str, Any]], flags: Mapping[str, Any]) -> Config | None:
    """Give the config of a run that an earlier release began, or None if `workdir` holds no such run.

    The command may name them again, retired ones included, but may not contradict them.
    """
    if not (workdir / "config.json").is_file() or (record := read_record(workdir / "config.json")).format == FORMAT:
        return None
    named = {
        name: value
        for layer in sorted(preset, key=lambda x: not isinstance(x, Recipe))
        for name, value in flatten(layer)
    }
    if record.format == 1:  # A recipe then overruled the preset.
        named = {name: value for name, value in named.items() if name.startswith("data.")}
    named = {
        name: checked(name, value)
        for name, value in (named | dict(flags)).items()
        if not is_retired_setting(name, value)
    }
    ran_with = stored_settings(workdir) | record.settings
    if ran_with["encoder.kind"] == "light":  # That recipe overruled the paper's.
        named = {name: value for name, value in named.items() if name in flags or name not in PAPER}
    asked = {name: value for name, value in named.items() if value != "auto" and name not in record.sample}
    refuse_changes(workdir, ran_with, asked)
    return config_of(workdir).updated({name: value for name, value in named.items() if name.startswith(FREE_TO_CHANGE)})
