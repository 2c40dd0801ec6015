"""A finished model: everything that prediction, explanation and storage need."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.batches import chunks
from protolens_jax.data.labels import LabelMatrix, Labels, has_several, number_labels
from protolens_jax.data.splits import Examples, Subset
from protolens_jax.data.threads import on_all_cores
from protolens_jax.devices import Devices, on_cpu
from protolens_jax.encoders.base import BaseEncoder
from protolens_jax.encoders.student import StudentEncoder, StudentRows
from protolens_jax.encoders.vectors import VectorRows
from protolens_jax.encoders.vocabulary import UNKNOWN
from protolens_jax.errors import ProtoLensError
from protolens_jax.extensions import BUILT_IN, Extensions
from protolens_jax.heads.base import Head, Linear
from protolens_jax.host_scoring import OUTPUTS as HOST_OUTPUTS
from protolens_jax.host_scoring import HostScorer, is_plain
from protolens_jax.model.network import Network, Params, embed, init
from protolens_jax.provenance import Provenance
from protolens_jax.records import Example
from protolens_jax.scoring import Arrays, Scorer, embed_phrases, embed_windows, score
from protolens_jax.targets.base import Targets
from protolens_jax.targets.one_label import ONE_LABEL
from protolens_jax.text.ragged import lengths, split
from protolens_jax.text.words import token_keys

_CHUNK_TEXTS = 8192
_OF_THE_READING = ("offsets", "reader", "unknown")
MOST_UNKNOWN = 0.2
CLOSE_CALL = 0.5
"""In logits. Rounding to int8 moves a margin by less, so a text whose label it could change is read in float32."""


class Student(NamedTuple):
    """It reads first, and passes on a text that it is unsure of or in which it does not know many of the words."""

    encoder: StudentEncoder
    most_doubt: float
    max_loss: float

    def passes_on(self, doubts: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        return (doubts > self.most_doubt) | (unknown > MOST_UNKNOWN)


def doubts_of(targets: Targets, logits: np.ndarray, characters: np.ndarray) -> np.ndarray:
    """More for a short text: the student's errors cancel less there, and it costs the transformer less to read."""
    return (1.0 - targets.likelihood(logits, targets.decide(logits))) / np.maximum(characters, 1) ** 0.25


@dataclasses.dataclass(frozen=True)
class Card:
    """What is known of a prototype besides its parameters. `id` survives edits of the model. `owner` is
    the number of the class that its phrase came from, or was typed for.
    """

    id: int
    owner: int
    examples: tuple[Example, ...]
    usage: float = 0.0
    name: str | None = None
    typed: bool = False
    n_texts: int | None = None
    fixed_weight: float | None = None
    """The weight that the user set, or that a typed phrase was given. Refitting keeps it."""


@dataclasses.dataclass(frozen=True, eq=False)
class TrainedModel:
    """`params` are the network's, less the encoder's own, which `encoder` holds. `head` turns its scores into logits.

    `cards` are in the order of the prototypes.
    """

    config: Config
    encoder: BaseEncoder
    params: Params
    head: Head
    classes: np.ndarray
    class_weights: np.ndarray
    cards: tuple[Card, ...]
    next_id: int
    """For the next prototype to be added, so that a removed one's id is never used again."""
    extensions: Extensions = BUILT_IN
    targets: Targets = ONE_LABEL
    provenance: Provenance = dataclasses.field(default_factory=Provenance)
    student: Student | None = None
    """In front of a transformer. A student on its own is the `encoder`."""
    close_call: float = CLOSE_CALL

    @property
    def network(self) -> Network:
        return self.extensions.build_network(
            self.config.model, len(self.cards), len(self.classes), self.encoder, self.targets
        )

    @property
    def network_params(self) -> Params:
        """All that `network` takes, the encoder's parameters included."""
        return self.params | ({} if self.encoder.module is None else {"encoder": self.encoder.params})

    @property
    def summary(self) -> Linear:
        """The head, or the linear layer that stands for it."""
        return Linear.of(self.params)

    @functools.cached_property
    def _scorer(self) -> Scorer:
        devices = Devices()
        return Scorer(self.network, self.targets, devices.replicate(self.network_params), devices, self.head)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return TrainedModel, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def with_head(self, head: Head) -> "TrainedModel":
        return dataclasses.replace(self, head=head, params=self.params | head.summary(len(self.cards)).as_params())

    def resized_params(self, places: Sequence[int], added: int, n_classes: int) -> Params:
        """`params` for the prototypes at `places`, then `added` more, under a blank head.

        In any array with an axis for the prototypes, a new one starts at the mean. That covers a subclass's own.
        """

        def shapes(k: int) -> Any:
            bare = dataclasses.replace(self.network, encoder=None, parent=None)
            bare = dataclasses.replace(bare, config=dataclasses.replace(bare.config, n_prototypes=k))
            example = np.zeros((1, 1, bare.dim), np.float32), np.ones(1, np.int32)
            return jax.eval_shape(functools.partial(init, bare), jax.random.key(0), *example)

        def resized(array: np.ndarray, two: Any, three: Any) -> np.ndarray:
            for axis in np.flatnonzero(np.not_equal(two.shape, three.shape)).tolist():
                new = np.repeat(array.mean(axis=axis, keepdims=True), added, axis)
                array = np.concatenate([np.take(array, places, axis), new], axis)
            return array

        zeros = np.zeros((len(places) + added, n_classes), np.float32)
        params: Params = jax.tree.map(resized, self.params, shapes(2), shapes(3))
        return params | Linear(zeros, zeros[0], zeros[:, 0]).as_params()

    def cached(self, *, progress: bool = False) -> "TrainedModel":
        """The same model, through the embedding cache, for texts that are scored more than once."""
        return dataclasses.replace(self, encoder=self.encoder.cached(self.config, progress=progress))

    @functools.cached_property
    def _host_scorer(self) -> HostScorer | None:
        return HostScorer(self.network, self.params, self.head) if is_plain(self.network) else None

    def _score_chunk(self, wanted: Sequence[str], texts: Sequence[str]) -> Arrays:
        rows, outputs = self.encoder.read(texts), [name for name in wanted if name not in _OF_THE_READING]
        by_student = isinstance(rows, StudentRows)
        fits = isinstance(rows, VectorRows) and HOST_OUTPUTS.issuperset(outputs) and self._host_scorer
        if fits and (by_student or on_cpu()):
            results = fits.score(rows, outputs)  # type: ignore[arg-type]
        else:
            results = score(self._scorer, [rows], len(texts), outputs)
        if "offsets" in wanted:
            offsets = split(rows.offsets, rows.edges) if isinstance(rows, StudentRows) else self.encoder.offsets(texts)
            results["offsets"] = np.fromiter(offsets, object, len(texts))
        unknown = rows.unknown if isinstance(rows, StudentRows) else np.zeros(len(texts))
        results |= {"reader": np.full(len(texts), self.encoder.reader, object), "unknown": unknown}
        return {name: results[name] for name in wanted}

    @functools.cached_property
    def _precise(self) -> "TrainedModel | None":
        encoder = self.encoder.precise() if self.close_call else None
        return None if encoder is None else dataclasses.replace(self, encoder=encoder)

    def _score_all(self, texts: Sequence[str], wanted: Sequence[str]) -> Arrays:
        if self._precise is None:
            return self._score_once(texts, wanted)
        results = self._score_once(texts, list(dict.fromkeys([*wanted, "logits"])))
        if len(close := np.flatnonzero(self.targets.margins(results["logits"]) < self.close_call)):
            for name, values in self._precise._score_once(Subset(texts, close), wanted).items():
                results[name][close] = values
        return {name: results[name] for name in wanted}

    def _score_once(self, texts: Sequence[str], wanted: Sequence[str]) -> Arrays:
        work, size = functools.partial(self._score_chunk, wanted), self.encoder.chunk_characters
        if self.encoder.reads_on_one_core:
            parts = on_all_cores(work, texts, _CHUNK_TEXTS, size)
        else:
            parts = list(map(work, chunks(texts, _CHUNK_TEXTS, size, len)))
        parts = parts or [work([])]
        return {name: np.concatenate([part.pop(name) for part in parts]) for name in wanted}

    @functools.cached_property
    def student_alone(self) -> "TrainedModel":
        """The model without its transformer. A typed phrase lies where the student puts it, if it knows the words."""
        if self.student is None:
            return self
        alone = dataclasses.replace(self, encoder=self.student.encoder, student=None)
        prototypes = self.params["prototypes"].copy()
        if typed := [place for place, card in enumerate(self.cards) if card.typed]:
            rows = self.student.encoder.read_phrases([self.cards[place].examples[0].text for place in typed])
            known = rows.unknown == 0
            prototypes[np.array(typed)[known]] = (rows.flat(0, len(typed)) @ rows.basis)[known]
        return dataclasses.replace(alone, params=self.params | {"prototypes": prototypes})

    @functools.cached_property
    def _typed_and_unknown(self) -> list[str]:
        """Words of typed phrases that the student cannot read. A text that holds one goes to the transformer."""
        words = {word for card in self.cards if card.typed for word in token_keys(card.examples[0].text)}
        return [word for word in words if self.student and UNKNOWN in self.student.encoder.vocabulary.encode(word)]

    def read_by(self, reader: str) -> "TrainedModel":
        """The model in which this one of its readers reads every text."""
        return (
            self
            if self.student is None
            else self.student_alone
            if reader == StudentEncoder.reader
            else self.without_student
        )

    @functools.cached_property
    def without_student(self) -> "TrainedModel":
        return dataclasses.replace(self, student=None)

    def score(self, texts: Sequence[str], *wanted: str) -> Arrays:
        """The named outputs of the forward pass for each text, or its windows' `offsets`, or its `reader`."""
        if self.student is None:
            return self._score_all(texts, list(dict.fromkeys(wanted)))
        results = self.student_alone.score(texts, "logits", "unknown", *wanted)
        unsure = self.student.passes_on(doubts_of(self.targets, results["logits"], lengths(texts)), results["unknown"])
        for word in self._typed_and_unknown:
            unsure |= np.array([word in text.lower() for text in texts], bool)
        passed = np.flatnonzero(unsure)
        if len(passed):
            for name, values in self._score_all(Subset(texts, passed), list(dict.fromkeys(wanted))).items():
                results[name][passed] = values
        return {name: results[name] for name in wanted}

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        return self.score(texts, "logits")["logits"]

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        return self.targets.probabilities(self.logits(texts))

    def measure(self, logits: np.ndarray, examples: Examples) -> dict[str, Any]:
        """The metrics of these logits for `examples`."""
        return self.targets.measure(logits, examples.labels, self.classes)

    @property
    def edited(self) -> bool:
        marked = any(card.name or card.typed for card in self.cards)  # Formats 1 and 2 do not list their edits.
        return bool(self.provenance.edits) or marked or self.next_id > len(self.cards)

    def info(self) -> dict[str, Any]:
        """What it is, and its `Provenance`, as plain JSON values."""
        pretrained = getattr(getattr(self.encoder, "source", self.encoder), "pretrained", None)
        return {
            "encoder": self.encoder.title(self.config),
            "student": self.student_alone.encoder.reader == StudentEncoder.reader,
            **({"revision": pretrained.revision, "dtype": pretrained.dtype} if pretrained else {}),
            "classes": self.classes.tolist(),
            "several_labels": self.targets.several,
            "prototypes": len(self.cards),
            **json.loads(json.dumps(self.provenance.described())),
        }

    def examples(self, texts: Sequence[str], labels: Labels, **options: bool) -> Examples:
        """Labelled texts for this model. The `options` are those of `number_labels`."""
        self.check_form(labels)
        return Examples(texts, number_labels(labels, self.classes, **options))

    def check_form(self, labels: Labels) -> None:
        if (isinstance(labels, LabelMatrix) or labels) and has_several(labels) != self.targets.several:
            forms = ("one label", "a list of labels")
            how = " (in a table, with --label-separator)" * self.targets.several
            raise ProtoLensError(
                f"The model takes {forms[self.targets.several]} for each text, and the data has "
                f"{forms[not self.targets.several]}. Give the labels in the model's form{how}, or train a new model."
            )

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        """Each phrase's unit vector in the prototypes' space."""
        return embed_phrases(self._scorer, self.encoder.read_phrases(phrases))

    def encoded(self, phrases: Sequence[str]) -> np.ndarray:
        """Each phrase's unit vector as the encoder gives it. Unlike `embed`, this outlasts training the adapter."""
        shape = dataclasses.replace(self.config.model, adapter=False)
        bare = BUILT_IN.build_network(shape, len(self.cards), len(self.classes), self.encoder, self.targets)
        return embed_phrases(self._scorer._replace(network=bare), self.encoder.unwrapped().read_phrases(phrases))

    def adapted(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors from `encoded`, in the prototypes' space."""
        bare = dataclasses.replace(self.network, encoder=None, parent=None)
        return np.asarray(embed(bare, self.params, vectors[:, None]))[:, 0]

    def embed_windows(self, texts: Sequence[str]) -> list[np.ndarray]:
        """For each text, its windows' unit vectors in the prototypes' space."""
        parts = map(self.encoder.read, chunks(texts, _CHUNK_TEXTS, self.encoder.chunk_characters, len))
        return [vectors for rows in parts for vectors in embed_windows(self._scorer, rows)]
