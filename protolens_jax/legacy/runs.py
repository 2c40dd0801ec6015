"""An unfinished run of a retired recipe gives a model from its best checkpoint."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.data.splits import stratified_sample
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.legacy.lexicon import MAX_TEXTS, LexicalEncoder, count_terms
from protolens_jax.legacy.light import LightEncoder
from protolens_jax.legacy.records import MARKS, with_old_constants
from protolens_jax.runtime.errors import ProtoLensError, give
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.vocabulary import RESERVED, Vocabulary
from protolens_jax.text.words import blank_markup, token_keys
from protolens_jax.training.candidates import masker_of
from protolens_jax.training.finish import calibrated_on, scored, uncalibrated, with_training_usage
from protolens_jax.training.fit import Fitted, restored
from protolens_jax.training.folds import with_folds
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.setup import Setup, task_of
from protolens_jax.training.speed_up import common_words, general_words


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


def from_best_checkpoint(setup: Setup, settings: Mapping[str, Any], monitor: Monitor) -> Fitted:
    masker = masker_of(setup.train)
    if (progress := restored(monitor, masker)) is None:
        raise ProtoLensError("This run has no checkpoint, and its recipe is no longer trained. Pass a new --workdir.")
    give(["This run's recipe is no longer trained, so the model is that of its best checkpoint."])
    encoder: Encoder
    if settings.get("encoder.light_table") and setup.pretrained is not None:
        encoder = _light_encoder(
            setup.train.texts, general_words(setup.pretrained), settings, progress.best.pop("encoder")
        )
    else:
        if "encoder" in progress.best and setup.pretrained is not None:
            tuned = dataclasses.replace(setup.pretrained, params=progress.best.pop("encoder"))
            setup = setup._replace(pretrained=tuned, config=setup.config.updated({"encoder.fine_tune": False}))
        encoder = setup.encoder(progress=monitor.verbose)
    if settings.get("encoder.lexicon"):
        counted = stratified_sample(setup.train, MAX_TEXTS, setup.config.train.seed)
        source = encoder if setup.pretrained is None else VectorEncoder(setup.cutter, setup.pretrained)
        encoder = LexicalEncoder(source, count_terms(source, counted.texts, counted.labels, len(setup.classes)))
    task = task_of(setup, encoder, len(progress.owners), verbose=monitor.verbose)
    progress.best = with_old_constants(progress.best)
    model, (fold,) = uncalibrated(task, progress, setup), with_folds(setup, encoder)[1]
    model, _, logits = calibrated_on([scored(task, progress.best, model, fold)], model, task)
    model = with_training_usage(model, task, progress.best)
    retired = {name: settings.get(name, False) for name in MARKS}
    return Fitted(
        dataclasses.replace(model, settings={**model.settings, **retired}),
        progress,
        logits,
        task,
        masker,
        setup.validation,
    )
