"""Several tables that are used together: the parts of the training rows, or a run's training and test splits."""

import itertools
import operator
from collections.abc import Sequence

from protolens_jax.data.header import columns_named
from protolens_jax.data.labels import LabelMatrix, check_one_form, in_one_type
from protolens_jax.data.splits import TextSpool
from protolens_jax.data.tables import Labelled, Table
from protolens_jax.runtime.errors import ProtoLensError


def check_same_columns(tables: Sequence[Table]) -> None:
    """Refuse tables if one passes over the very column that another takes its texts or its labels from."""
    for role, name_of in (("text", operator.attrgetter("text_name")), ("label", Table.label_name)):
        for one, other in itertools.permutations(tables, 2):
            own, theirs = name_of(one), name_of(other)
            if not columns_named([own], [theirs]) and one.has_filled(theirs):
                raise ProtoLensError(
                    f"The {role}s would come from {theirs!r} in {other.path}, but from {own!r} in {one.path}, which "
                    f"has both. Choose one with --{role}-column (data.{role}_column in a config), or rename one."
                )


def joined(parts: Sequence[Labelled]) -> Labelled:
    """The rows of several tables as one. Each keeps the number that it has in its own table."""
    if len(parts) == 1:
        return parts[0]
    if any(isinstance(part.labels, LabelMatrix) for part in parts):
        raise ProtoLensError("Labels as lists of 0 and 1 must come in one table. Join the tables first.")
    texts, labels = TextSpool(), [label for part in parts for label in part.labels]
    for part in parts:
        for text, row in zip(part.texts, getattr(part.texts, "rows", ()), strict=True):
            texts.append(text, row)
    check_one_form(labels, lambda at: f"row {texts.rows[at]} of one table")
    return Labelled(texts, in_one_type(labels))
