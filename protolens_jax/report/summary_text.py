"""The top of a `Summary`, for a terminal."""

from typing import Any

from protolens_jax.report.summary_sections import (
    ASSOCIATION,
    Section,
    caveats,
    change_text,
    changed_points,
    sections_of,
    stars_text,
)
from protolens_jax.report.terminal import aligned
from protolens_jax.runtime.visible import one_line

_LEADING = 10
"""This many key points of the first section are shown."""
_FEW = 5
"""So many of any other list are."""
_WIDEST_NAME = 64
_MOST_TOTALS = 12


def _verdicts(section: Section) -> list[str]:
    return [
        f"General: {point.texts:,} text(s) also or only {section.general_doing}, such as {one_line(point.name, 40)!r}"
        for point in section.general.head(1).itertuples()
    ]


def _section(summary: Any, section: Section, n: int) -> list[str]:
    if section.common.empty:
        return [f"{section.title}: {section.why_none_leads}.", *_verdicts(section)]
    rows = []
    for point in section.in_view(n).itertuples():
        cells = {section.title: one_line(point.name, _WIDEST_NAME), "texts": f"{point.texts:,}"}
        cells["share"] = f"{point.share:.1%}"
        if summary.ratings is not None:
            cells["stars"], cells["interval"] = stars_text(point)
        if summary.has_model:
            cells["label"] = one_line(point.label, 24)
        cells[""] = change_text(point, in_order=summary.groups.in_order)
        rows.append(cells)
    header = list(rows[0])
    lines = aligned([header, *(list(row.values()) for row in rows)], left=(0, len(header) - 1))
    return lines + _verdicts(section)


def _changes(summary: Any) -> list[str]:
    title = "What changed" if summary.groups.in_order else "What differs"
    rows = [
        [
            one_line(x.name, _WIDEST_NAME),
            one_line(x.group, 24),
            f"{x.share_before:.1%}",
            f"{x.share_before + x.change:.1%}",
        ]
        for x in changed_points(summary).head(_FEW).itertuples()
    ]
    for x in summary.changes[summary.changes.significant].head(_FEW).itertuples():
        name = f"Subject: {one_line(x.subject, 30)} ({one_line(x.label, 20)})"
        rows.append([name, one_line(x.group, 24), f"{x.share_before:.1%}", f"{x.share:.1%}"])
    if not rows:
        return [f"{title}: nothing, by more than chance would give."]
    return aligned([[title, "in", "before" if summary.groups.in_order else "others", "share"], *rows], left=(0, 1))


def _totals(summary: Any) -> list[str]:
    totals = summary.overall_totals
    rows = []
    largest = totals.nlargest(_MOST_TOTALS, "predicted")
    if len(totals) > _MOST_TOTALS:
        largest = largest[: max((largest.predicted > 0).sum(), 1)]
    for x in largest.itertuples():
        corrected = [] if summary.totals_caveat else [f"{x.estimate:,.0f}", f"{x.low:,.0f} to {x.high:,.0f}"]
        rows.append([one_line(x.label, 40), f"{x.predicted:,}", *corrected])
    header = ["Texts of each class", "predicted", "corrected", "95% interval"][: len(rows[0])]
    lines = aligned([header, *rows])
    if totals.no_match.iloc[0]:
        lines.append(f"{totals.no_match.iloc[0]:,} more text(s) match no prototype.")
    if summary.totals_caveat:
        lines.append(summary.totals_caveat)
    return lines


def _subjects(summary: Any) -> list[str]:
    lines = [f"Of {len(summary.texts):,} texts, {summary.without_subject:,} have no subject."]
    rows = []
    for name, _, texts, share, *counts, _ in summary.subjects.head(_LEADING).itertuples(index=False):
        ranked = sorted(zip(counts, summary.classes, strict=True), key=lambda pair: -pair[0])
        labels = ", ".join(f"{count:,} {one_line(label, 24)}" for count, label in ranked[:3] if count)
        rows.append([one_line(name, 40), f"{texts:,}", f"{share:.1%}", labels])
    if rows:
        lines += aligned([["subject", "texts", "share", "labels"], *rows], left=(0, 3))
    if len(summary.emerging):
        lines.append("New subjects: " + "; ".join(one_line(name, 40) for name in summary.emerging.subject[:_FEW]))
    return lines


def summary_text(summary: Any) -> str:
    sections = sections_of(summary) if summary.is_english else []
    blocks = [_section(summary, section, _FEW if place else _LEADING) for place, section in enumerate(sections)]
    if len(summary.compared) > 1:
        blocks.insert(sum(section.mood != "praise" for section in sections), _changes(summary))
    if len(summary.overall_totals):
        blocks.append(_totals(summary))
    blocks.append(_subjects(summary))
    notes = list(caveats(summary))
    if summary.ratings is not None:
        notes.append(ASSOCIATION)
    blocks.append(notes)
    return "\n\n".join("\n".join(block) for block in blocks if block)
