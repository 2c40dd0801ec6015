"""A `Summary` as a page."""

import itertools
from typing import Any

import numpy as np

from protolens_jax.report.html import Source
from protolens_jax.report.templating import filled
from protolens_jax.text.display import one_line

_CLAUSE_BYTES, _BYTES_BESIDE_A_CLAUSE = 3_500_000, 20
_PLOTS = 6


def _clauses(summary: Any) -> tuple[list[list[Any]], np.ndarray]:
    """As many as fit, taken from each theme and group in turn, and how many each really has.

    Emerging subjects are numbered after the themes.
    """
    themes, new = summary.findings.mentions, summary.findings.emerging
    numbers = np.zeros(new.themes.max(initial=0) + 1, np.int32)
    numbers[summary.emerging_subjects] = len(summary.counts) + np.arange(len(summary.emerging))
    found = type(themes)(*map(np.concatenate, zip(themes, new._replace(themes=numbers[new.themes]), strict=True)))
    groups, shape = (
        summary.groups.numbers[found.rows],
        (len(summary.counts) + len(summary.emerging), len(summary.sizes)),
    )
    cells = np.ravel_multi_index((found.themes, groups), shape)
    order = np.lexsort((-found.strengths, cells))
    order = order[np.argsort(np.arange(len(order)) - np.searchsorted(cells[order], cells[order]), kind="stable")]
    order = order[: _CLAUSE_BYTES // _BYTES_BESIDE_A_CLAUSE // 2]
    texts = [one_line(text, 300) for text in summary.clauses(found, order, masking=True)]
    kept = np.searchsorted(np.cumsum([len(text.encode()) + _BYTES_BESIDE_A_CLAUSE for text in texts]), _CLAUSE_BYTES)
    columns = (x.tolist() for x in (summary.row_numbers(found.rows[order]), found.themes[order], groups[order]))
    rows = list(map(list, zip(*columns, texts, strict=True)))[:kept]
    return rows, np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def summary_page(summary: Any, source: Source) -> str:
    themes = summary.overall.assign(place=summary.order).to_dict("records")
    by_id, changes = {theme["theme"]: theme for theme in themes}, summary.changes.to_dict("records")
    significant, groups = [change for change in changes if change["significant"]], summary.compared
    plots = [
        by_id[theme]
        | {
            "shares": (summary.counts[by_id[theme]["place"]] / summary.sizes)[: len(groups)].tolist(),
            "significant": [change["group"] for change in significant if change["theme"] == theme],
        }
        for theme in list(dict.fromkeys(change["theme"] for change in changes))[:_PLOTS]
    ]
    emerging, (clauses, counts) = summary.emerging.to_dict("records"), _clauses(summary)
    phrases = [one["phrase"] for one in [*sorted(themes, key=lambda theme: theme["place"]), *emerging]]
    two_sided = not isinstance(summary.mean, dict)
    subjects = [
        sorted(own, key=lambda theme: two_sided and summary.classes.index(theme["label"]))
        for _, own in itertools.groupby(themes, lambda theme: theme["subject"])
    ]
    data = {"clauses": clauses, "counts": counts.tolist(), "phrases": [one_line(phrase, 120) for phrase in phrases]}
    return filled(
        "summary.html", "page.js", "summary.js", summary=summary, source=source, subjects=subjects, two_sided=two_sided,
        largest=summary.overall.share.max(), groups=groups, significant=significant, plots=plots,
        places={theme["theme"]: theme["place"] for theme in themes},
        emerging=[one | {"place": place} for place, one in enumerate(emerging, len(themes))],
        data=data | {"groups": list(map(one_line, summary.groups.names))},
    )  # fmt: skip
