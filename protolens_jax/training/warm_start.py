"""Start from an earlier model instead of from nothing, so that its prototypes, ids and edits survive."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from protolens_jax.config import MAX_PROTOTYPES
from protolens_jax.data.labels import number_labels
from protolens_jax.data.splits import Examples, Origin
from protolens_jax.encoders.base import pretrained_of
from protolens_jax.encoders.building import encoder_of
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.networks import network_of, phrase_shape
from protolens_jax.model.network import embed, init, subject_width, without_encoder
from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.model import Model, StoredPrototype
from protolens_jax.runtime.provenance import Provenance
from protolens_jax.runtime.score import normalised
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params

# What an edit or an update needs of a finished model's network.


def resized_params(model: Model, places: Sequence[int], added: int, n_classes: int) -> Params:
    """Keep the parameters of the prototypes at `places`, and make room for `added` more, under a blank head.

    In any array with an axis for the prototypes, a new one starts at the mean. That covers a subclass's own.
    """
    network = network_of(model, encoder_of(model))[0]

    def shapes(k: int) -> Any:
        example = np.zeros((1, 1, network.dim), np.float32), np.ones(1, np.int32)
        return jax.eval_shape(
            functools.partial(init, without_encoder(network, n_prototypes=k)), jax.random.key(0), *example
        )

    def resized(array: np.ndarray, two: Any, three: Any) -> np.ndarray:
        for axis in np.flatnonzero(np.not_equal(two.shape, three.shape)).tolist():
            new = np.repeat(array.mean(axis=axis, keepdims=True), added, axis)
            array = np.concatenate([np.take(array, places, axis), new], axis)
        return array

    zeros = np.zeros((len(places) + added, n_classes), np.float32)
    two, three = shapes(2), shapes(3)
    params: Params = jax.tree.map(resized, {name: model.params[name] for name in two}, two, three)
    return model.params | params | Linear(zeros, zeros[0], zeros[:, 0]).as_params()


def encoded(model: Model, phrases: Sequence[str]) -> np.ndarray:
    """Each phrase's unit vector as the encoder gives it. This outlasts training the adapter."""
    pretrained = pretrained_of(model)
    encoder = encoder_of(model) if pretrained is None else VectorEncoder(model.cutter, pretrained)
    rows = encoder.read_phrases(phrases)
    inputs = rows.take(np.arange(len(phrases)), phrase_shape(rows, len(phrases)))
    if encoder.module is not None:
        inputs = encoder.module.apply({"params": encoder.params}, inputs, training=False)
    return normalised(np.asarray(jax.tree.leaves(inputs)[0], np.float32)[:, 0])


def adapted(model: Model, vectors: np.ndarray) -> np.ndarray:
    """Vectors from `encoded`, in the prototypes' space."""
    network = without_encoder(network_of(model, encoder_of(model))[0])
    return np.asarray(embed(network, model.params, vectors[:, None]))[:, 0]


# What an update inherits.

_MOST_REHEARSED = 2000
"""An absent class gets at most this many rows, since they only repeat a few phrases."""


def with_rehearsal(train: Examples, earlier: Model, classes: np.ndarray) -> Examples:
    """Add the earlier model's phrases as rows of each class that `train` lacks, as often as that class used to
    occur.
    """
    places, present = number_labels(earlier.classes.tolist(), classes), set(train.classes().tolist())
    counts = np.array(earlier.provenance.class_rows or np.ones(len(places)))
    texts: list[str] = []
    labels: list[int] = []
    for owner, place in enumerate(places.tolist()):
        phrases = [e.text for prototype in earlier.prototypes if prototype.owner == owner for e in prototype.examples]
        if place not in present and phrases:
            rows = min(max(round(len(train) * counts[owner] / counts.sum()), len(phrases)), _MOST_REHEARSED)
            texts += itertools.islice(itertools.cycle(phrases), rows)
            labels += [place] * rows
    if not texts:
        return train
    return train.then(typed_rows(list(zip(texts, labels, strict=True)), len(classes), earlier.targets))


def typed_rows(phrases: Sequence[tuple[str, int]], n_classes: int, targets: Targets) -> Examples:
    """Phrases, each with the number of its class, as rows to train on."""
    numbers = np.array([number for _, number in phrases], np.int64)
    labels = np.eye(n_classes, dtype=bool)[numbers] if targets.several else numbers
    return Examples([phrase for phrase, _ in phrases], labels, origins=np.full(len(phrases), Origin.TYPED, np.int8))


def earlier_phrases(earlier: Model, classes: np.ndarray, texts: Sequence[str], *, typed: bool) -> list[tuple[str, int]]:
    """The model's `typed` phrases, or else those of labelled rows which `texts` lack, with their classes' numbers."""
    places, joined = number_labels(earlier.classes.tolist(), classes).tolist(), "\0".join(texts)
    return [
        (one.phrase, places[one.owner])
        for one in earlier.prototypes
        if one.typed == typed and not one.guessed and max(re.split(r"\[\w+\]", one.phrase), key=len) not in joined
    ]


@dataclasses.dataclass(frozen=True)
class WarmStart:
    """What an update takes from its earlier model. A first training has the defaults, so no stage asks which it is.

    Attributes:
        prototypes: Its prototypes, which are pinned. Their `owner` is a number among the new classes.
        space: The subjects' axes and the class MLP to start from.
        provenance: Its record, whose removed phrases are banned.
        next_id: The id of the first new prototype.
        n_classes: How many classes the earlier model had.
        params: Gives its other parameters for so many prototypes and classes.
    """

    prototypes: tuple[StoredPrototype, ...] = ()
    space: Params = dataclasses.field(default_factory=dict)
    provenance: Provenance = dataclasses.field(default_factory=Provenance)
    next_id: int = 0
    n_classes: int = 0
    params: Callable[[int, int], Params] = lambda n_prototypes, n_classes: {}

    @classmethod
    def of(cls, earlier: Model, classes: np.ndarray) -> "WarmStart":
        places, held = number_labels(earlier.classes.tolist(), classes).tolist(), len(earlier.prototypes)
        prototypes = tuple(dataclasses.replace(one, owner=places[one.owner]) for one in earlier.prototypes)

        def params(n_prototypes: int, n_classes: int) -> Params:
            return resized_params(earlier, range(held), n_prototypes - held, n_classes)

        space = _space(earlier, places, len(classes)) if "leaning" in earlier.params else {}
        return cls(prototypes, space, earlier.provenance, earlier.next_id, len(earlier.classes), params)

    def bans(self, phrases: Sequence[str]) -> np.ndarray:
        """Whether each phrase holds one that was removed."""
        removed = self.provenance.removed
        return np.zeros(len(phrases), bool) if removed is None else removed.within(phrases)

    def room(self, wanted: int, held: int, n_classes: int) -> int:
        """The prototypes that may be added to those `held`. A new class gets as many as an earlier one has."""
        each = max(len(self.prototypes) // self.n_classes, 1) if self.n_classes else 0
        return max(min(max(wanted - held, each * (n_classes - self.n_classes)), MAX_PROTOTYPES - held), 0)

    def with_ids(self, prototypes: Sequence[StoredPrototype]) -> tuple[StoredPrototype, ...]:
        """`prototypes` with the earlier model's ids, names and typed phrases, and with new ids for the rest."""
        kept = (
            dataclasses.replace(old, examples=prototype.examples[: 1 if old.typed else None])
            for old, prototype in zip(self.prototypes, prototypes, strict=False)
        )
        others = enumerate(prototypes[len(self.prototypes) :], self.next_id)
        return (*kept, *(dataclasses.replace(prototype, id=number) for number, prototype in others))


def _space(earlier: Model, places: list[int], n_classes: int) -> Params:
    """Take the earlier model's subject axes, and its class MLP as that was before it learned the validation rows."""
    params, leaning = earlier.params, earlier.provenance.validated or earlier.params["leaning"]
    layer = {name: np.repeat(x.mean(-1, keepdims=True), n_classes + 1, -1) for name, x in leaning["classes"].items()}
    for name, x in leaning["classes"].items():
        layer[name][..., [*places, n_classes]] = x
    whitening = params["whitening"][:, : subject_width(len(params["centre"]), n_classes)]
    return {"centre": params["centre"], "whitening": whitening, "leaning": leaning | {"classes": layer}}
