"""All that is decided before the long work starts. The estimator and both commands prepare it here."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.hints import NO_HINTS, Hints, described, named
from protolens_jax.data.labels import Labels, as_ratings, find_classes, scale_of, targets_for, weigh_classes
from protolens_jax.data.splits import Examples, Subset, stratified_order, stratified_sample, training_split
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.building import training_encoder, with_safe_dtype
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.language import language_notices, with_chosen_encoder
from protolens_jax.encoders.own import fitted_encoder
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.reader.reader import WEIGHTS
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.inputs import count_quoting, quote_notices
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.provenance import Split
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.clauses import Cutter
from protolens_jax.text.words import text_keys
from protolens_jax.training.checks import data_notices, leak_notices
from protolens_jax.training.moods import choose_reader, inherit_reader
from protolens_jax.training.sizing import windows_per_text, with_epochs, with_windows
from protolens_jax.training.warm_start import WarmStart, earlier_phrases, typed_rows, with_rehearsal

# From labels as the user gave them to the rows that a model trains on and is judged on.

_ENOUGH_ROWS = 200
"""With fewer rows, a held-out tenth is too small to judge a model by, and five folds take its place."""
_ENOUGH_FOR_EACH_CLASS = 15
"""The same holds with fewer rows than this for each class."""
_MOST_UNNAMED = 20
"""If more rows than this each have a label of their own that is no word, the wrong column was probably chosen."""


def numbered_labels(
    config: Config, labels: Labels, hints: Hints, earlier: Model | None, *, rating: bool
) -> tuple[Targets, np.ndarray, np.ndarray]:
    """The kind of the labels, the classes, and the labels as `Examples` has them."""
    before = None if earlier is None else earlier.targets
    if rating or isinstance(before, Rating):
        if (
            hints.descriptions
            or len(hints.unlabelled)
            or config.model.score != "nearest"
            or config.model.head != "linear"
        ):
            raise ProtoLensError("Ratings take the default recipe and head, and no descriptions or unlabelled rows.")
        scale = scale_of(ratings := as_ratings(labels), before if isinstance(before, Rating) else None)
        return scale, np.array(Rating.SIDES), scale.numbered(ratings)
    targets, known = (
        (targets_for(labels), []) if earlier is None else (earlier.targets.untuned(), earlier.classes.tolist())
    )
    if not labels and hints.descriptions:
        if not len(hints.unlabelled):
            raise ProtoLensError("With no labelled rows, training needs unlabelled ones beside the descriptions.")
        known = list(hints.descriptions)
    return targets, *find_classes(labels, known, in_order=targets.as_matrix, separator=config.data.label_separator)


def takes_five_folds(config: Config, n_rows: int, n_classes: int, extensions: Extensions) -> bool:
    """Say whether the rows are judged by cross-validation.

    A user who sets the epochs, or changes what they train, always gets validation rows to judge each epoch on.
    """
    model, encoder = config.model, config.encoder
    default = model.score == "nearest" and model.adapter and model.head == "linear" and encoder.kind != "light"
    trained = config.train.epochs or encoder.fine_tune or extensions.names(training=True).keys() - {"encoder"}
    few = min(n_rows, config.data.max_train or n_rows) < max(_ENOUGH_ROWS, _ENOUGH_FOR_EACH_CLASS * n_classes)
    return bool(default and few and not trained)


def split_rows(
    config: Config, rows: Examples, classes: np.ndarray, extensions: Extensions, earlier: Split | None = None
) -> tuple[Examples, Examples]:
    """The training rows, and the validation rows. With five folds there are none of those."""
    if not takes_five_folds(config, len(rows), len(classes), extensions):
        return training_split(rows, config.data, config.train.seed, earlier=earlier)
    rows = rows if rows.weights is None else rows.take(np.flatnonzero(rows.weights))
    # One row for each class will do, unless the labels look like the rows' own numbers or texts.
    if len(rows) == len(classes) > _MOST_UNNAMED and len(named(classes)) < len(classes) / 2:
        raise ProtoLensError(f"Each of the {len(rows):,} texts has a label of its own. Check the label column.")
    return stratified_sample(rows, config.data.max_train, config.train.seed), rows.take(np.arange(0))


# The encoder, the settings and the further rows.

_TEACHER_WINDOWS = 100_000
"""In the light recipe, the transformer reads about this many windows, which takes a few minutes on a CPU."""
_HELD_OUT_SHARE = 0.2
"""It reads this share as many for validation."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Setup:
    """All that is decided before the long work starts.

    Attributes:
        config: No setting in it is left to choose. With five folds it has no epochs, and `validation` is empty.
        pretrained: The transformer, or None beside an encoder of the user's own.
        reader: The network's `params["reader"]`, if the classes are moods. The transformer then has its adapter.
        student_only: The light recipe's further rows, which only its student reads.
        earlier: The model that is being updated, and `inherited` what is taken from it.
        typed: Phrases that become prototypes, each with the number of its class.
    """

    config: Config
    pretrained: Pretrained | None
    reader: Params | None
    extensions: Extensions
    train: Examples
    validation: Examples
    student_only: Examples
    classes: np.ndarray
    class_weights: np.ndarray
    targets: Targets
    earlier: Model | None
    notices: list[str]
    typed: Sequence[tuple[str, int]]
    unlabelled: Sequence[str]
    inherited: WarmStart

    @property
    def cutter(self) -> Cutter:
        return self.extensions.cutter(self.config)

    def make_encoder(self, *, progress: bool) -> Encoder:
        if self.pretrained is not None:
            source = VectorEncoder(self.cutter, self.pretrained)
            return training_encoder(self.config, source, self.train.texts, progress=progress)
        if self.earlier is not None:
            return self.earlier.encoder
        return fitted_encoder(self.extensions.encoder, self.cutter, self.train.texts)


def open_encoder(
    config: Config, texts: Sequence[str], extensions: Extensions
) -> tuple[Config, Pretrained | None, list[str]]:
    """Choose and load the transformer. Give the config that names it, the transformer, and any notice of the choice."""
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
    reader_weights: Path | None = WEIGHTS,
) -> Setup:
    """Check the rows, add those that are typed or inherited, and choose every setting that was left to the data.

    With no `reader_weights`, the opinion reader is not considered.
    """
    if targets.several and config.model.head == "tree":
        raise ProtoLensError("model.head=tree needs one label for each text.")
    notices = data_notices(train, validation, classes, known=earlier is not None) if len(train) else []
    typed, unlabelled = described(hints.descriptions, classes), _unseen(hints.unlabelled, train, validation)
    texts = train.texts if len(train) >= len(unlabelled) else unlabelled
    reader = None
    if pretrained is not None and earlier is not None:
        reader = inherit_reader(config, pretrained, earlier, train, classes)
    elif pretrained is not None and reader_weights is not None:
        labelled = train.then(typed_rows(typed, len(classes), targets))
        pretrained, reader = choose_reader(config, pretrained, reader_weights, labelled, targets, len(classes))
    config = with_windows(config, texts, len(classes), targets, of_moods=reader is not None)
    cutter = extensions.cutter(config)
    notices += quote_notices(cutter, count_quoting(cutter, itertools.chain(train.texts, validation.texts, unlabelled)))
    train, student_only = teacher_rows(config, cutter, train)
    validation, _ = teacher_rows(config, cutter, validation, _HELD_OUT_SHARE)
    config = with_epochs(config, cutter, train) if len(validation) else config
    if pretrained is not None:
        notices += language_notices(config.encoder.name, pretrained, texts)
        if earlier is None:
            pretrained, fallbacks = with_safe_dtype(config, VectorEncoder(cutter, pretrained), texts)
            notices += fallbacks
        config = config.updated({"encoder.dtype": pretrained.dtype})
    inherited = WarmStart() if earlier is None else WarmStart.of(earlier, classes)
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
        config=config,
        pretrained=pretrained,
        reader=reader,
        extensions=extensions,
        train=train,
        validation=validation,
        student_only=student_only,
        classes=classes,
        class_weights=weights,
        targets=targets,
        earlier=earlier,
        notices=notices,
        typed=typed,
        unlabelled=unlabelled,
        inherited=inherited,
    )
