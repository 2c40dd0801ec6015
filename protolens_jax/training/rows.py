"""From labels as the user gave them to the rows that a model trains on and is judged on."""

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.hints import Hints, named
from protolens_jax.data.labels import Labels, find_classes, targets_for
from protolens_jax.data.ratings import as_ratings, scale_of
from protolens_jax.data.splits import Examples, stratified_sample, training_split
from protolens_jax.extensions import Extensions
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.provenance import Split
from protolens_jax.runtime.targets import Rating, Targets

_ENOUGH_ROWS = 200
_ENOUGH_FOR_EACH_CLASS = 15
"""With fewer rows than either, a held-out tenth is too small to judge a model by, and five folds take its place."""
_MOST_UNNAMED = 20


def numbered(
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
    """A user who sets the epochs, or changes what they train, gets validation rows to judge each epoch on."""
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
