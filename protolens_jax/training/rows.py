"""From labels as the user gave them to the rows that a model trains on and is judged on."""

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.classes import find_classes
from protolens_jax.data.hints import Hints, class_name_phrases
from protolens_jax.data.labels import Labels, targets_for
from protolens_jax.data.ratings import as_ratings, scale_of
from protolens_jax.data.splits import Examples, stratified_sample, training_split
from protolens_jax.inference.extensions import Extensions
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.provenance import Split
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.training.recipe import Recipe

_ENOUGH_ROWS = 200
"""With fewer rows, a held-out tenth is too small to judge a model by, and five folds take its place."""
_ENOUGH_FOR_EACH_CLASS = 15
"""The same holds with fewer rows than this for each class."""
_MOST_UNNAMED = 20
"""If more rows than this each have a label of their own that is no word, the wrong column was probably chosen."""


def number_given_labels(
    config: Config, labels: Labels, hints: Hints, earlier: Model | None, *, rating: bool
) -> tuple[Targets, np.ndarray, np.ndarray]:
    """Give the kind of the labels, the classes, and the labels as `Examples` has them."""
    earlier_scale = earlier.targets if earlier is not None and isinstance(earlier.targets, Rating) else None
    if rating or earlier_scale:
        if hints.descriptions or len(hints.unlabelled) or config.model.head != "linear":
            raise ProtoLensError("Ratings take the default recipe and head, and no descriptions or unlabelled rows.")
        ratings = as_ratings(labels)
        scale = scale_of(ratings, earlier_scale)
        return scale, np.array(Rating.SIDES), scale.numbered(ratings)

    targets = targets_for(labels) if earlier is None else earlier.targets.untuned()
    known = [] if earlier is None else earlier.classes.tolist()
    if not labels and hints.descriptions:
        if not len(hints.unlabelled):
            raise ProtoLensError("With no labelled rows, training needs unlabelled ones beside the descriptions.")
        known = list(hints.descriptions)
    classes, numbers = find_classes(labels, known, in_order=targets.as_matrix, separator=config.data.label_separator)
    return targets, classes, numbers


def split_rows(
    recipe: Recipe,
    config: Config,
    rows: Examples,
    classes: np.ndarray,
    extensions: Extensions,
    earlier: Split | None = None,
) -> tuple[Examples, Examples]:
    """Give the training rows and the validation rows. Few rows have none of the second, and five folds instead."""
    n_rows = min(len(rows), config.data.max_train or len(rows))
    are_few = n_rows < max(_ENOUGH_ROWS, _ENOUGH_FOR_EACH_CLASS * len(classes))
    if not (are_few and recipe.can_skip_epochs(config, extensions)):
        return training_split(rows, config.data, config.train.seed, earlier=earlier)

    if rows.weights is not None:
        rows = rows.take(np.flatnonzero(rows.weights))
    # One row for each class will do, unless the labels look like the rows' own numbers or texts.
    are_many_lone_rows = len(rows) == len(classes) and len(rows) > _MOST_UNNAMED
    if are_many_lone_rows and len(class_name_phrases(classes)) < len(classes) / 2:
        raise ProtoLensError(f"Each of the {len(rows):,} texts has a label of its own. Check the label column.")
    return stratified_sample(rows, config.data.max_train, config.train.seed), rows.none()
