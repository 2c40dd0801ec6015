"""Reasons and labels as cells of a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from protolens_jax.config.settings import DataConfig
from protolens_jax.data.labels import NO_SEPARATOR
from protolens_jax.runtime.display import Explained, account_of

REASON_COLUMNS = (
    "text", "predicted_label", "probability", "compared_with", "rank", "reason", "support", "start", "end",
    "key_words", "prototype", "phrase", "similarity",
)  # fmt: skip


def reason_rows(explanation: Explained) -> Iterator[list[Any]]:
    """Rows of `REASON_COLUMNS`. With the weaker reasons and the baseline, a label's supports give its margin."""
    for view in explanation.views:
        summary = account_of(view)
        verdict = [view.text, view.label, None if view.scale else round(view.probabilities[view.label], 6), view.rival]
        for rank, r in enumerate(summary.rows, 1):
            words = ", ".join(word.text for word in r.key_words)
            yield [
                *verdict,
                rank,
                r.text,
                round(r.support, 4),
                r.start,
                r.end,
                words,
                r.prototype,
                r.phrase,
                round(r.similarity, 4),
            ]
        rest = {f"({summary.unlisted} weaker)": summary.rest} if summary.unlisted else {}
        rest |= {"(baseline)": summary.baseline} | ({"(clipped)": summary.clipped} if summary.clipped else {})
        for name, support in rest.items():
            yield [*verdict, None, name, round(support, 4), *[None] * 6]


def label_cell(label: Any, model_data: DataConfig, out: Path | None) -> Any:
    """A label for a table. Several stay a list where the format has lists, and are otherwise joined."""
    if not isinstance(label, list) or (out is not None and out.suffix.lower() in (".jsonl", ".parquet")):
        return label
    separator = model_data.label_separator
    return ("," if separator in ("", NO_SEPARATOR) else separator).join(map(str, label))
