"""What a summary leads with, on its page and in the terminal: its key points in sections, and what changed."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from protolens_jax.runtime.visible import one_line

_TITLES = {
    "complaint": "What to fix first",
    "request": "What people ask for",
    "praise": "What they like",
    None: "What the texts say most",
}
FEW_TEXTS = 30
"""Fewer texts than this give no share or order that could be quoted."""
_RARE_SHARE = 0.005
_RARE_TEXTS = 12
"""A key point that is under both of these leads no list, even where nothing is more common."""
_LARGEST = 10
"""This many of the largest key points stay in view, though they may cost little."""
ASSOCIATION = (
    "Stars are the difference in rating that goes with a key point when the others are held equal, with its 95% "
    "interval. This is an association, and no proof that a fix would win them back."
)


class Section(NamedTuple):
    """The key points of one `mood`.

    Attributes:
        points: The rows of `Summary.key_points`, less the general ones, each with its `rank` among them.
        general: Those.
        texts: How many texts have a clause of this mood, and `covered` how many have one of the `points`.
    """

    mood: str | None
    title: str
    points: pd.DataFrame
    general: pd.DataFrame
    texts: int
    covered: int

    @property
    def common(self) -> pd.DataFrame:
        """The `points` that are not too rare to lead with."""
        return self.points[(self.points.share >= _RARE_SHARE) | (self.points.texts >= _RARE_TEXTS)]

    def in_view(self, n: int) -> pd.DataFrame:
        """Give the first `n` of the `common` ones, and any others that are among the largest."""
        common = self.common
        largest = common.texts.nlargest(min(n, _LARGEST))
        return common.loc[common.index[:n].union(largest.index)]

    def folded(self, n: int) -> pd.DataFrame:
        """Give the `points` that are not `in_view`."""
        return self.points.drop(self.in_view(n).index)

    @property
    def general_doing(self) -> str:
        return "ask for something vague" if self.mood == "request" else "give a bare verdict"

    @property
    def why_none_leads(self) -> str:
        if self.points.empty:
            return "nothing in particular was found"
        return f"no key point is common, and the largest is in {self.points.texts.max():,} texts"


def sections_of(summary: Any) -> list[Section]:
    table = summary.key_points
    mentions = summary.by_theme.mentions
    sections = []
    for mood in _TITLES:
        labels = [label for label, own in enumerate(summary.moods) if own == mood]
        if not labels:
            continue
        own = table[table.label.isin([summary.classes[label] for label in labels])]
        is_general = summary.are_general[own.index]
        texts = np.unique(mentions.rows[np.isin(mentions.labels, labels)])
        covered = np.unique(summary.points.rows[np.isin(summary.points.items, own.index[~is_general])])
        title = "What costs most" if mood is None and summary.ratings is not None else _TITLES[mood]
        points = own[~is_general]
        points = points.assign(rank=np.arange(len(points)) + 1)
        sections.append(Section(mood, title, points, own[is_general], len(texts), len(covered)))
    return sections


def changed_points(summary: Any) -> pd.DataFrame:
    """Give the key points that changed by more than chance: the rises first, and the largest of those."""
    table = summary.key_points
    if "significant" not in table:
        return table[:0]
    changed = table[table.significant & ~summary.are_general]
    return changed.iloc[np.lexsort((-changed.change.abs(), changed.change < 0))]


def change_text(point: Any, *, in_order: bool) -> str:
    if not getattr(point, "significant", False):
        return ""
    rise, fall = ("rose in", "fell in") if in_order else ("more in", "less in")
    return f"{rise if point.change > 0 else fall} {one_line(point.group, 24)}"


def signed(value: float, digits: int = 1) -> str:
    """Write a number with its sign, unless it rounds to zero."""
    return f"{value:+.{digits}f}" if round(value, digits) else f"{0:.{digits}f}"


def stars_text(point: Any) -> tuple[str, str]:
    """Give a key point's difference in rating, and its interval."""
    if np.isnan(point.stars):
        return "unknown", ""
    return signed(point.stars), f"{signed(point.stars_low)} to {signed(point.stars_high)}"


def caveats(summary: Any) -> list[str]:
    """Say what a reader must know before quoting any number."""
    n_texts = len(summary.texts)
    said = []
    if n_texts < FEW_TEXTS:
        said.append(f"With only {n_texts} text(s), this is a list of what they say. Its shares and order mean little.")
    if summary.unanswered:
        said.append(f"{summary.unanswered:,} row(s) are blank or only say 'N/A' or the like, and are in no count.")
    if not summary.is_english:
        said.append("Key points are found in English texts alone.")
    return said
