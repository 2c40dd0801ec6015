"""A `Summary` as a page."""

import collections
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from protolens_jax.report import summary_sections
from protolens_jax.report.html import PageSource
from protolens_jax.report.rendering import render
from protolens_jax.report.summary_sections import FEW_TEXTS, Section, changed_points, sections_of
from protolens_jax.runtime.visible import one_line
from protolens_jax.text.details import masked_in_place

_TEXT_CHARACTERS = 9_000_000
"""The page holds at most this much text, so that it can be mailed and opens quickly."""
_BESIDE_A_TEXT = 150
"""About what a text's clauses add to the page, in characters."""
_LISTED = 100
"""A section lists about this many key points."""
_CHANGES_LISTED = 12
_CHARTS = 6
_FEWEST_PERIODS = 3
"""Two periods are two numbers, and need no chart."""
_SIDE_BY_SIDE = 3
"""Where a model has more classes than this, they are topics, and each lists its own subjects."""


class Chart(NamedTuple):
    """A key `point`'s share in each of the periods at these `places`, which have enough texts to show one."""

    point: Any
    places: list[int]
    shares: list[float]


def _shown_rows(summary: Any, points: Any) -> np.ndarray:
    """As many texts as fit, taken in turn from each theme and from each of the key `points`, in each group."""
    themes = summary.by_theme.mentions
    rows = np.concatenate([points.rows, themes.rows])
    items = np.concatenate([-1 - points.items, themes.items * (len(summary.classes) + 1) + themes.labels])
    cells = items.astype(np.int64) * len(summary.sizes) + summary.groups.numbers[rows]
    turns = pd.Series(cells).groupby(cells).cumcount().to_numpy()
    in_turn = np.append(rows[np.argsort(turns, kind="stable")], np.arange(len(summary.texts)))
    wanted = pd.unique(in_turn)[: _TEXT_CHARACTERS // _BESIDE_A_TEXT]
    sizes = np.cumsum([len(summary.texts[row]) + _BESIDE_A_TEXT for row in wanted.tolist()])
    return np.sort(wanted[: max(np.searchsorted(sizes, _TEXT_CHARACTERS), 1)])


def _clauses_in(mentions: Any, row: int) -> np.ndarray:
    """Give the item, label, start and end of each of a text's mentions, with the clearest first."""
    first, stop = np.searchsorted(mentions.rows, np.array([row, row + 1], mentions.rows.dtype))
    own = mentions.take(np.arange(first, stop))
    return np.asarray(np.column_stack([own.items, own.labels, own.starts, own.ends])[np.argsort(-own.strengths)])


def _texts(summary: Any, points: Any) -> list[list[Any]]:
    """Give each text's row number, group, rating and masked words, and the clauses of its key points and its themes."""
    rows = _shown_rows(summary, points).tolist()
    texts = []
    for row, details in zip(rows, summary.masked.details(rows), strict=True):
        of_points = _clauses_in(points, row)
        clauses = np.vstack([of_points, _clauses_in(summary.by_theme.mentions, row)])
        text, move = masked_in_place(summary.texts[row], details, clauses[:, 2:])
        clauses[:, 2:] = move(clauses[:, 2:])
        is_rated = summary.ratings is not None and not np.isnan(summary.ratings[row])
        place = [int(summary.row_numbers[row]), int(summary.groups.numbers[row])]
        rating = f"{summary.ratings[row]:g}" if is_rated else ""
        shown = text.encode("utf-8", "replace").decode()
        of_points, of_themes = np.split(clauses, [len(of_points)])
        texts.append([*place, rating, shown, of_points.tolist(), of_themes.tolist()])
    return texts


def _filled_cells(counts: np.ndarray) -> list[list[int]]:
    """List the indices of each count that is not zero, and then that count."""
    cells = np.argwhere(counts)
    return list(np.column_stack([cells, counts[tuple(cells.T)]]).tolist())


def _charts(summary: Any, changed: pd.DataFrame, counts: np.ndarray) -> list[Chart]:
    places = np.flatnonzero(summary.sizes[: len(summary.compared)] >= FEW_TEXTS)
    if not summary.groups.in_order or len(places) < _FEWEST_PERIODS:
        return []
    shares = counts[:, places] / summary.sizes[places]
    drawn = [point for point in changed.itertuples() if summary.compared.index(point.group) in places]
    return [Chart(point, places.tolist(), shares[point.Index].tolist()) for point in drawn[:_CHARTS]]


def _with_places(summary: Any, table: pd.DataFrame) -> list[dict[str, Any]]:
    """Give each row the `place` of its theme's subject, and the `side` of its label."""
    places, sides = np.divmod(table.theme.to_numpy(int), len(summary.classes))
    return list(table.assign(place=places, side=sides).to_dict("records"))


def _subjects_view(summary: Any) -> dict[str, Any]:
    by_theme = summary.by_theme
    themes = _with_places(summary, summary.overall[summary.overall.texts > 0])
    of_subject = collections.defaultdict[int, dict[int, Any]](dict)
    for theme in themes:
        of_subject[theme["place"]][theme["side"]] = theme
    totals = by_theme.subject_counts.sum(axis=1)
    general = len(by_theme.order)
    subjects = [
        {"place": at, "name": by_theme.names[at], "texts": totals[at], "themes": of_subject[at]}
        for at in [*by_theme.order.tolist(), general]
    ]
    # Complaints stand beside praise and requests, and what is neutral comes last.
    sides = sorted(range(len(summary.classes)), key=lambda side: summary.moods[side] == "neither")
    side_by_side = len(summary.classes) <= _SIDE_BY_SIDE or not summary.has_model
    return {
        "subjects": subjects,
        "themes": themes,
        "sides": sides if side_by_side else [],
        "largest": max((theme["share"] for theme in themes if theme["place"] < general), default=1),
        "emerging": summary.emerging.to_dict("records"),
    }


def _listed_points(sections: list[Section], changed: pd.DataFrame) -> list[int]:
    """Give the places in `Summary.key_points` of those that the page lists."""
    tables = [changed]
    for section in sections:
        tables += [section.points.head(_LISTED), section.in_view(_LISTED), section.general]
    return sorted({place for table in tables for place in table.index})


def summary_page(summary: Any, source: PageSource) -> str:
    sections = sections_of(summary) if summary.is_english else []
    all_changed = changed_points(summary)
    changed = all_changed.head(_CHANGES_LISTED)
    listed = _listed_points(sections, changed)
    points = summary.points.take(np.isin(summary.points.items, listed))
    point_counts = points.count_by_group(len(summary.key_points), summary.groups.numbers)
    data = {
        "texts": _texts(summary, points),
        "sizes": summary.sizes.tolist(),
        "pointCounts": _filled_cells(point_counts),
        "themeCounts": _filled_cells(summary.by_theme.counts),
        "subjectCounts": _filled_cells(summary.by_theme.subject_counts),
        "points": {place: one_line(summary.key_points.name[place]) for place in listed},
        "subjects": [one_line(name, 120) for name in summary.by_theme.names],
        "labels": [*map(one_line, summary.classes), "no clear label"],
        "groups": list(map(one_line, summary.groups.names)),
    }
    return render(
        "summary.html",
        "page.js",
        "summary.js",
        summary=summary,
        source=source,
        data=data,
        wording=summary_sections,
        sections=sections,
        listed=listed,
        changed=changed,
        n_changed=len(all_changed),
        changed_themes=_with_places(summary, summary.changes[summary.changes.significant]),
        point_counts=point_counts,
        charts=_charts(summary, changed, point_counts),
        **_subjects_view(summary),
    )
