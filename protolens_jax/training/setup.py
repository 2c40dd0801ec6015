"""All that is decided before the long work starts. The estimator and both commands prepare it here."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.hints import NO_HINTS, Hints, described, named
from protolens_jax.data.labels import weigh_classes
from protolens_jax.data.splits import Examples, Subset, stratified_order
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.building import training_encoder, with_safe_dtype
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.language import language_notices, with_chosen_encoder
from protolens_jax.encoders.own import fitted_encoder
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.extensions import BUILT_IN, Extensions
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.text.copies import text_keys
from protolens_jax.text.windows import Cutter
from protolens_jax.training.carry_over import Inherited, earlier_phrases, typed_rows, with_rehearsal
from protolens_jax.training.estimate import cost_of
from protolens_jax.training.notices import data_notices, leak_notices
from protolens_jax.training.own_parts import check_head, check_network
from protolens_jax.training.sizing import windows_per_text, with_epochs, with_windows
from protolens_jax.training.task import Task, read_rows

_TEACHER_WINDOWS, _HELD_OUT_SHARE = 100_000, 0.2


class Setup(NamedTuple):
    """`config` has no setting left to choose. `pretrained` is None beside an encoder of the user's own.

    `student_only` are the light recipe's further rows, which only its student reads. `typed` phrases, with
    their classes' numbers, become prototypes. With few rows there is no `validation`, and `config` has no epochs.
    """

    config: Config
    pretrained: Pretrained | None
    extensions: Extensions
    train: Examples
    validation: Examples
    student_only: Examples
    classes: np.ndarray
    class_weights: np.ndarray
    targets: Targets
    earlier: Model | None
    notices: list[str]
    typed: Sequence[tuple[str, int]] = ()
    unlabelled: Sequence[str] = ()
    inherited: Inherited = Inherited()

    @property
    def cutter(self) -> Cutter:
        return self.extensions.cutter(self.config)

    def encoder(self, *, progress: bool) -> Encoder:
        if self.pretrained is not None:
            source = VectorEncoder(self.cutter, self.pretrained)
            return training_encoder(self.config, source, self.train.texts, progress=progress)
        if self.earlier is not None:
            return self.earlier.encoder
        return fitted_encoder(self.extensions.encoder, self.cutter, self.train.texts)

    def gigabytes(self, others: int) -> float | None:
        """The disk that training takes, with `others` more texts to score. A user's own encoder gives None."""
        if self.pretrained is None:
            return None
        others = len(self.validation) + others * (self.config.encoder.kind != "light")
        return cost_of(self.config, VectorEncoder(self.cutter, self.pretrained), self.train.texts, others).disk / 1e9


def open_encoder(
    config: Config, texts: Sequence[str], extensions: Extensions
) -> tuple[Config, Pretrained | None, list[str]]:
    """`config` with its transformer named, that transformer, and any notice of the choice."""
    if extensions.encoder is not None:
        return config, None, []
    config, notices = with_chosen_encoder(config, texts)
    return (
        config,
        load_pretrained(config.encoder.name, dtype=config.encoder.dtype, prompt=config.encoder.prompt),
        notices,
    )


def teacher_rows(config: Config, cutter: Cutter, rows: Examples, share: float = 1.0) -> tuple[Examples, Examples]:
    """The rows that the transformer reads, and the rest. Only the light recipe leaves any."""
    if config.encoder.kind != "light":
        return rows, rows.take(np.arange(0))
    size = max(round(share * _TEACHER_WINDOWS / max(windows_per_text(cutter, rows.texts), 1)), 20 * len(rows.classes()))
    order = stratified_order(rows.labels, config.train.seed)
    return rows.take(np.sort(order[:size])), rows.take(np.sort(order[size:]))


def _unseen(texts: Sequence[str], *labelled: Examples) -> Sequence[str]:
    """The different `texts` that are no copies of labelled ones, shuffled."""
    if not len(texts):
        return ()
    keys, firsts = np.unique(text_keys(texts), return_index=True)
    return Subset(texts, firsts[~np.isin(keys, np.concatenate([text_keys(rows.texts) for rows in labelled]))])


def prepare(
    config: Config,
    pretrained: Pretrained | None,
    train: Examples,
    validation: Examples,
    classes: np.ndarray,
    targets: Targets,
    *,
    extensions: Extensions = BUILT_IN,
    class_weight: Any = None,
    earlier: Model | None = None,
    hints: Hints = NO_HINTS,
) -> Setup:
    if targets.several and config.model.head == "tree":
        raise ProtoLensError("model.head=tree needs one label for each text.")
    notices = data_notices(train, validation, classes, known=earlier is not None) if len(train) else []
    typed, unlabelled = described(hints.descriptions, classes), _unseen(hints.unlabelled, train, validation)
    texts = train.texts if len(train) >= len(unlabelled) else unlabelled
    config = with_windows(config, texts, len(classes), targets)
    cutter, student_only = extensions.cutter(config), train.take(np.arange(0))
    if not extensions.bases:  # A run of a retired recipe keeps the rows that it had.
        (train, student_only), (validation, _) = (
            teacher_rows(config, cutter, train),
            teacher_rows(config, cutter, validation, _HELD_OUT_SHARE),
        )
    config = with_epochs(config, cutter, train) if len(validation) else config
    if pretrained is not None:
        notices += language_notices(config.encoder.name, pretrained, texts)
        if earlier is None:
            pretrained, fallbacks = with_safe_dtype(config, VectorEncoder(cutter, pretrained), texts)
            notices += fallbacks
        config = config.updated({"encoder.dtype": pretrained.dtype})
    inherited = Inherited() if earlier is None else Inherited.of(earlier, classes)
    of_classes = not isinstance(targets, Rating)
    if earlier is not None and len(validation):
        notices += leak_notices(earlier.provenance.split, validation)
        train = with_rehearsal(train, earlier, classes) if of_classes else train
    elif earlier is not None and of_classes:  # Its phrases are most of the few rows that it had.
        typed = [*earlier_phrases(earlier, classes, [], typed=True), *typed]
        phrases = earlier_phrases(earlier, classes, train.texts, typed=False)
        train = train.then(typed_rows(phrases, len(classes), targets))
    if of_classes and not len(validation):  # Beside a few rows, even a class's name says something new.
        typed += [name for name in named(classes) if not inherited.bans(name[:1])[0]]
    typed = list(dict.fromkeys(typed))
    train = train.then(typed_rows(typed, len(classes), targets))
    weights = weigh_classes(config.train.class_weight if class_weight is None else class_weight, train.labels, classes)
    return Setup(
        config, pretrained, extensions, train, validation, student_only, classes, weights, targets, earlier, notices,
        typed, unlabelled, inherited,
    )  # fmt: skip


def task_of(setup: Setup, encoder: Encoder, n_prototypes: int, *, verbose: bool = False) -> Task:
    """This reads the texts, which is most of the work."""
    config, extensions, devices = setup.config, setup.extensions, Devices(everywhere=setup.config.distributed.enabled)
    network = extensions.build_network(config.model, n_prototypes, len(setup.classes), encoder, setup.targets)
    if extensions.network or extensions.similarity:
        check_network(network)
    if extensions.head:
        check_head(extensions.head, network, setup.targets)
    train_rows, validation_rows = (read_rows(encoder, part.texts, devices) for part in (setup.train, setup.validation))
    return Task(
        config, encoder, network, devices, setup.class_weights, setup.train, train_rows, setup.validation,
        validation_rows, extensions, setup.targets, verbose,
    )  # fmt: skip
