"""Several tables that are used together: the parts of the training rows, or a run's training and test splits."""

import itertools
import operator
from collections.abc import Sequence

from protolens_jax.data.columns import columns_named
from protolens_jax.data.labels import LabelMatrix, check_one_form, distinct_labels, in_one_type, label_key
from protolens_jax.data.spool import TextSpool
from protolens_jax.data.tables import Labelled, Table
from protolens_jax.runtime.errors import ProtoLensError


def check_same_columns(tables: Sequence[Table]) -> None:
    """Refuse tables if one passes over the very column that another takes its texts or its labels from."""
    for role, name_of in (("text", operator.attrgetter("text_name")), ("label", Table.label_name)):
        for one, other in itertools.permutations(tables, 2):
            own = name_of(one)
            theirs = name_of(other)
            if not columns_named([own], [theirs]) and one.has_filled(theirs):
                raise ProtoLensError(
                    f"The {role}s would come from {theirs!r} in {other.path}, but from {own!r} in {one.path}, which "
                    f"has both. Choose one with --{role}-column (data.{role}_column in a config), or rename one."
                )


def _check_same_question(tables: Sequence[Table], parts: Sequence[Labelled]) -> None:
    """Refuse two tables whose columns of labels have neither their name nor any label in common."""
    keys = [set(map(label_key, distinct_labels(part.labels))) for part in parts]
    for (one, own), (other, theirs) in itertools.combinations(zip(tables, keys, strict=True), 2):
        if own and theirs and own.isdisjoint(theirs) and not columns_named([one.label_name()], [other.label_name()]):
            raise ProtoLensError(
                f"The column {one.label_name()!r} of {one.path} and {other.label_name()!r} of {other.path} have no "
                "label in common. If they belong together, give both columns one name."
            )


def join_tables(tables: Sequence[Table], *, needed: bool = True) -> Labelled:
    """The labelled rows of several tables as one. Each keeps the number that it has in its own table."""
    check_same_columns(tables)
    parts = [table.labelled(needed=needed) for table in tables]
    if len(parts) == 1:
        return parts[0]
    _check_same_question(tables, parts)
    if any(isinstance(part.labels, LabelMatrix) for part in parts):
        raise ProtoLensError("Labels as lists of 0 and 1 must come in one table. Join the tables first.")
    texts = TextSpool()
    labels = [label for part in parts for label in part.labels]
    for part in parts:
        for text, row in zip(part.texts, getattr(part.texts, "rows", ()), strict=True):
            texts.append(text, row)
    check_one_form(labels, lambda at: f"row {texts.rows[at]} of one table")
    return Labelled(texts, in_one_type(labels))
