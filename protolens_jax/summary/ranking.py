"""The table of key points, with the first to fix first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from protolens_jax.summary.changes import Changes
from protolens_jax.summary.costs import estimate_costs
from protolens_jax.summary.counting import Findings
from protolens_jax.summary.key_points import KeyPoints
from protolens_jax.summary.labelling import MOODS, Labeller
from protolens_jax.summary.subjects import GENERAL

_ITS_SUBJECT = 1 / 3
"""A key point has the subject that most of its clauses have, if that is at least this share."""


def _subjects_of(key_points: KeyPoints, point_subjects: np.ndarray, names: Sequence[str]) -> np.ndarray:
    commonest = point_subjects[:, :-1].argmax(axis=1) if names else np.zeros(len(point_subjects), np.intp)
    counts = point_subjects[:, :-1].max(axis=1, initial=0)
    has_one = (counts > 0) & (counts >= _ITS_SUBJECT * (counts + point_subjects[:, -1]))
    subjects = np.array([*names, None], object)[np.where(has_one, commonest, -1)]
    return np.where(key_points.is_general, GENERAL, subjects)


def describe_key_points(
    key_points: KeyPoints, findings: Findings, labeller: Labeller, subjects: Sequence[str], n_texts: int
) -> pd.DataFrame:
    """Give a row for each key point, in the order of their own numbers."""
    texts = np.bincount(findings.points.items, minlength=len(key_points.names))
    columns = {
        "name": np.array(key_points.names, object),
        "label": np.array(labeller.classes, object)[key_points.labels],
        "subject": _subjects_of(key_points, findings.point_subjects, subjects),
        "texts": texts,
        "share": texts / n_texts,
    }
    return pd.DataFrame(columns)


def cost_columns(findings: Findings, n_points: int, ratings: np.ndarray) -> dict[str, np.ndarray]:
    rows, points, *_ = findings.points
    has_point = sparse.csr_array((np.ones(len(rows), bool), (rows, points)), (len(ratings), n_points))
    return dict(zip(("stars", "stars_low", "stars_high"), estimate_costs(has_point, ratings), strict=True))


def _latest_starts_first(table: pd.DataFrame) -> pd.DataFrame:
    """Of a run of periods in which a key point went the same way significantly, the first is when it changed."""
    table = table.sort_values(["point", "place"])
    way = np.sign(table.change) * table.significant
    starts_a_run = table.significant & (way != way.groupby(table.point).shift())
    return table.assign(starts_a_run=starts_a_run).sort_values(["starts_a_run", "place"], ascending=False)


def change_columns(changes: Changes, n_points: int, groups: Sequence[Any], *, in_order: bool) -> pd.DataFrame:
    """Give each key point one of its `changes`: the clearest that is significant or, over time, else the latest.

    Over time, a later significant change comes before an earlier one, so that what rose and then fell has fallen.
    """
    table = pd.DataFrame(
        {
            "point": changes.themes,
            "place": changes.groups,
            "change": changes.shares - changes.shares_before,
            "significant": changes.significant,
            "share_before": changes.shares_before,
        }
    )
    if in_order:
        table = _latest_starts_first(table)
    else:
        table = table.sort_values("significant", ascending=False, kind="stable")
    table = table.drop_duplicates("point").set_index("point")
    table["group"] = np.array(groups, object)[table.place]
    table = table[["change", "significant", "group", "share_before"]].reindex(range(n_points))
    return table.assign(significant=table.significant.eq(True))


def rank_key_points(table: pd.DataFrame, moods: Sequence[str | None]) -> np.ndarray:
    """Order the key points that some text has. `moods` has the mood of each one's label.

    Complaints come first, and within a mood the bare verdicts come last. The others are ranked by their stars times
    their share, or else by their texts.
    """
    places = np.array([MOODS.index(mood) for mood in moods], np.intp)
    weights = np.zeros(len(table))
    if "stars" in table:
        signs = np.where(places == MOODS.index("praise"), -1, 1)
        weights = (signs * table.stars * table.share).fillna(0).to_numpy()
    is_general = (table.subject == GENERAL).to_numpy()
    order = np.lexsort((-table.texts.to_numpy(), weights, is_general, places))
    return order[table.texts.to_numpy()[order] > 0]
