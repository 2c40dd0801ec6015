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


def _verdict_lines(section: Section) -> list[str]:
    return [
        f"General: {point.texts:,} text(s) also or only {section.general_doing}, such as {one_line(point.name, 40)!r}"
        for point in section.general.head(1).itertuples()
    ]


def _section_lines(summary: Any, section: Section, n: int) -> list[str]:
    if section.common.empty:
        return [f"{section.title}: {section.why_none_leads}.", *_verdict_lines(section)]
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
    body = [list(row.values()) for row in rows]
    lines = aligned([header, *body], left=(0, len(header) - 1))
    return lines + _verdict_lines(section)


def _change_lines(summary: Any) -> list[str]:
    title = "What changed" if summary.groups.in_order else "What differs"
    rows = []
    for point in changed_points(summary).head(_FEW).itertuples():
        name = one_line(point.name, _WIDEST_NAME)
        share = point.share_before + point.change
        rows.append([name, one_line(point.group, 24), f"{point.share_before:.1%}", f"{share:.1%}"])
    for theme in summary.changes[summary.changes.significant].head(_FEW).itertuples():
        name = f"Subject: {one_line(theme.subject, 30)} ({one_line(theme.label, 20)})"
        rows.append([name, one_line(theme.group, 24), f"{theme.share_before:.1%}", f"{theme.share:.1%}"])
    if not rows:
        return [f"{title}: nothing, by more than chance would give."]
    header = [title, "in", "before" if summary.groups.in_order else "others", "share"]
    return aligned([header, *rows], left=(0, 1))


def _total_lines(summary: Any) -> list[str]:
    totals = summary.overall_totals
    rows = []
    largest = totals.nlargest(_MOST_TOTALS, "predicted")
    if len(totals) > _MOST_TOTALS:
        largest = largest[: max((largest.predicted > 0).sum(), 1)]
    for total in largest.itertuples():
        cells = [one_line(total.label, 40), f"{total.predicted:,}"]
        if not summary.totals_caveat:
            cells += [f"{total.estimate:,.0f}", f"{total.low:,.0f} to {total.high:,.0f}"]
        rows.append(cells)
    header = ["Texts of each class", "predicted", "corrected", "95% interval"][: len(rows[0])]
    lines = aligned([header, *rows])
    if totals.no_match.iloc[0]:
        lines.append(f"{totals.no_match.iloc[0]:,} more text(s) match no prototype.")
    if summary.totals_caveat:
        lines.append(summary.totals_caveat)
    return lines


def _subject_lines(summary: Any) -> list[str]:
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
    blocks = [_section_lines(summary, section, _FEW if place else _LEADING) for place, section in enumerate(sections)]
    if len(summary.compared) > 1:
        blocks.insert(sum(section.mood != "praise" for section in sections), _change_lines(summary))
    if len(summary.overall_totals):
        blocks.append(_total_lines(summary))
    blocks.append(_subject_lines(summary))
    notes = list(caveats(summary))
    if summary.ratings is not None:
        notes.append(ASSOCIATION)
    blocks.append(notes)
    return "\n\n".join("\n".join(block) for block in blocks if block)
