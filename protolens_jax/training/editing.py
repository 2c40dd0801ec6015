"""Change a finished model's prototypes, refit its head, and measure what that did."""

import dataclasses
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from protolens_jax.data.splits import Examples, stratified_sample, training_split
from protolens_jax.encoders.choose import with_cache
from protolens_jax.encoders.lexicon import for_training_texts
from protolens_jax.encoders.light import LightEncoder
from protolens_jax.encoders.vocabulary import UNKNOWN
from protolens_jax.errors import ProtoLensError, ProtoLensWarning, listing
from protolens_jax.explain.parts import Example
from protolens_jax.text.words import blank_markup, word_spans
from protolens_jax.trained import Card, TrainedModel
from protolens_jax.training.fit import HEAD_SAMPLE
from protolens_jax.training.head import Scored, refit_head, signs_of
from protolens_jax.training.tree import fit_tree
from protolens_jax.training.usage import USAGE_OUTPUTS, with_usage


class Edit(NamedTuple):
    """The accuracy of a model and of its edited copy, on the same `rows`, which the head was not fitted to."""

    accuracy_before: float
    accuracy_after: float
    rows: int

    def __str__(self) -> str:
        change = f"{self.accuracy_before:.4f} before, {self.accuracy_after:.4f} after"
        return f"Accuracy on {self.rows:,} held-out rows: {change}"


def _places(model: TrainedModel, ids: Iterable[int]) -> list[int]:
    known, ids = [card.id for card in model.cards], list(ids)
    if unknown := [number for number in ids if number not in known]:
        raise ProtoLensError(f"There is no prototype {listing(unknown)}. The ids are {listing(known, 100)}.")
    return [known.index(number) for number in ids]


def renamed(model: TrainedModel, prototype: int, name: str) -> TrainedModel:
    """An empty `name` takes the name away."""
    cards, (place,) = list(model.cards), _places(model, [prototype])
    cards[place] = dataclasses.replace(cards[place], name=name.strip() or None)
    return dataclasses.replace(model, cards=tuple(cards))


def _with_prototypes(model: TrainedModel, cards: list[Card], vectors: np.ndarray) -> TrainedModel:
    """These prototypes under a blank head, which `settle` fills in."""
    head = {"kernel": np.zeros((len(cards), len(model.classes)), np.float32), "bias": model.params["head"]["bias"]}
    params = model.params | {"prototypes": vectors, "head": head, "mean_score": np.zeros(len(cards), np.float32)}
    params.pop("tree", None)
    if model.config.model.competes:
        params["owners"] = np.eye(len(model.classes), dtype=np.float32)[[card.owner for card in cards]]
    return dataclasses.replace(model, params=params, cards=tuple(cards), next_id=max(model.next_id, cards[-1].id + 1))


def without(model: TrainedModel, ids: Iterable[int]) -> TrainedModel:
    gone = set(_places(model, ids))
    kept = [place for place in range(len(model.cards)) if place not in gone]
    if len(kept) < 2:
        raise ProtoLensError(f"A model needs at least two prototypes, and this would leave {len(kept)}.")
    return _with_prototypes(model, [model.cards[place] for place in kept], model.params["prototypes"][kept])


def pruned(model: TrainedModel, min_usage: float) -> TrainedModel:
    """Without prototypes used in less than `min_usage` of the texts. Each class keeps its most used one."""
    if not 0 <= min_usage <= 1:
        raise ProtoLensError(f"The least usage is a share from 0 to 1, not {min_usage}.")
    mainstays = {card.owner: card.id for card in sorted(model.cards, key=lambda card: card.usage)}.values()
    return without(model, [card.id for card in model.cards if card.usage < min_usage and card.id not in mainstays])


def with_phrase(model: TrainedModel, phrase: str, owner: int, name: str | None) -> TrainedModel:
    """With one more prototype, which is the embedding of `phrase` and speaks for class number `owner`."""
    words = len(word_spans(blank_markup(phrase)))
    if not words:
        raise ProtoLensError("The phrase has no words.")
    light, length = model.config.encoder.kind == "light", model.config.windows.length
    if len(model.encoder.spans(phrase)) > 1 if light else words > 4 * length:
        limit = f"{length} words and marks of punctuation" if light else f"{4 * length} words"
        raise ProtoLensError(f"The phrase is too long: this model compares short windows, so use at most {limit}.")
    if isinstance(model.encoder, LightEncoder) and (model.encoder.vocabulary.encode(phrase) == UNKNOWN).all():
        raise ProtoLensError("This model knows none of the words in the phrase.")
    if same := [
        card.id for card in model.cards if card.examples[0].text.casefold().split() == phrase.casefold().split()
    ]:
        raise ProtoLensError(f"Prototype {same[0]} is that phrase already.")
    card = Card(model.next_id, owner, (Example(phrase, 1.0),), name=name, typed=True)
    return _with_prototypes(
        model, [*model.cards, card], np.concatenate([model.params["prototypes"], model.embed([phrase])])
    )


def _remembering(model: TrainedModel) -> TrainedModel:
    return dataclasses.replace(model, encoder=with_cache(model.encoder, model.config, progress=True))


def _accuracy(model: TrainedModel, examples: Examples) -> float:
    return float(
        (_remembering(model).score(examples.texts, "logits")["logits"].argmax(axis=1) == examples.labels).mean()
    )


def settle(
    old: TrainedModel, new: TrainedModel, data: Examples, test: Examples | None, *, refit: bool = True
) -> tuple[TrainedModel, Edit]:
    """Refit `new`'s head on `data`, and compare it with `old` on `test` or else on rows held out of `data`.

    The rows are held out as in training. Given the training table, they are rows that `old` never trained on.
    """
    config = old.config
    if 0 < config.data.max_train < len(data):
        message = f"Using {config.data.max_train:,} of the {len(data):,} rows, as in training (data.max_train)."
        warnings.warn(message, ProtoLensWarning, stacklevel=4)
    train, validation = training_split(data, config.data, config.train.seed)
    if refit:
        if absent := np.delete(old.classes, np.unique(train.labels)).tolist():
            raise ProtoLensError(f"Refitting needs rows of every class, and there are none of {listing(absent)}.")
        scorer = _remembering(new)
        unseen = dataclasses.replace(scorer, encoder=for_training_texts(scorer.encoder))
        sample = stratified_sample(train, HEAD_SAMPLE, config.train.seed)
        fitting = Scored(unseen.score(sample.texts, "scores")["scores"], sample.labels)
        checking = Scored(scorer.score(validation.texts, "scores")["scores"], validation.labels)
        owners = np.array([card.owner for card in new.cards])
        if config.model.head == "tree":
            signs = signs_of(owners, len(new.classes), config.model)
            params = new.params | fit_tree(fitting, checking, new.class_weights, signs, depth=config.model.tree_depth)
        else:
            same = [card.id for card in old.cards] == [card.id for card in new.cards]
            rival = old.params if same else None
            params = new.params | refit_head(fitting, checking, new.class_weights, owners, config.model, rival)
        outputs = dataclasses.replace(unseen, params=params).score(sample.texts, *USAGE_OUTPUTS)
        new = dataclasses.replace(new, params=params, cards=with_usage(new.cards, params, outputs))
    judged = test or validation
    return new, Edit(_accuracy(old, judged), _accuracy(new, judged), len(judged))
