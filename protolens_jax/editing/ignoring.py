"""Make a model skip boilerplate from now on. Training on afterwards lets it learn what the boilerplate hid."""

import dataclasses
from collections.abc import Sequence

from protolens_jax.editing.edits import keep_prototypes, mask_typed
from protolens_jax.encoders.building import encoder_of
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.inputs import as_column
from protolens_jax.runtime.model import Model
from protolens_jax.text.chunks import batches
from protolens_jax.text.stock_clauses import any_of, letters_of


def _split_into_clauses(model: Model, phrase: str) -> list[str]:
    """Split a phrase into its sentences, as an encoder reads them."""
    shown = mask_typed(phrase)
    cutter = model.cutter
    if not letters_of(shown):
        raise ProtoLensError(f"The phrase {phrase!r} has no words.")
    return [cutter.phrase(shown[start:end]) for start, end in cutter.sentence_spans(shown)]


def ignore_phrases(model: Model, phrases: Sequence[str] | None, texts: Sequence[str]) -> Model:
    """Make a model skip these `phrases`, or with None its shortcuts, and drop their prototypes.

    `update` must follow.
    """
    if model.encoder is not None and not hasattr(encoder_of(model), "cutter"):
        raise ProtoLensError("This model's encoder cuts its own windows, so it cannot be told to ignore one.")
    if phrases is None:
        clauses = [model.cutter.phrase(shortcut["phrase"]) for shortcut in model.provenance.shortcuts]
        if not clauses:
            raise ProtoLensError("Training found no boilerplate that gives a label away. Name the phrases to ignore.")
    else:
        clauses = [clause for phrase in as_column(phrases, "phrases") for clause in _split_into_clauses(model, phrase)]
        for clause in clauses:
            alone = dataclasses.replace(model.cutter, ignore=clause)
            if not any(alone.ignores_some(some) for some in batches(texts, 100_000)):
                raise ProtoLensError(
                    f"No text has {clause!r} as a whole clause or sentence. Give it as an explanation shows it."
                )
    lines = "\n".join(dict.fromkeys([*model.cutter.ignore.splitlines(), *clauses]))
    gone = [bool(any_of(lines).fullmatch(model.cutter.phrase(one.phrase))) for one in model.prototypes]
    kept = [place for place, matches in enumerate(gone) if not matches]
    if len(kept) < 2:
        raise ProtoLensError("Nearly every prototype is such a phrase. Train a new model with windows.ignore set.")
    provenance = model.provenance.with_edit("ignore", phrases=clauses, prototypes=sum(gone))
    return dataclasses.replace(
        keep_prototypes(model, kept),
        settings={**model.settings, "windows.ignore": lines},
        cutter=dataclasses.replace(model.cutter, ignore=lines),
        provenance=provenance,
    )
