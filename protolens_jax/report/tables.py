"""Reasons and labels as cells of a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from protolens_jax.config.settings import DataConfig
from protolens_jax.data.labels import NO_SEPARATOR
from protolens_jax.runtime.display import Account, Explained, account_of
from protolens_jax.runtime.records import Reason

REASON_COLUMNS = (
    "text", "predicted_label", "probability", "compared_with", "rank", "reason", "support", "start", "end",
    "key_words", "prototype", "phrase", "similarity",
)  # fmt: skip


def _reason_cells(reason: Reason) -> list[Any]:
    key_words = ", ".join(word.text for word in reason.key_words)
    span = [reason.text, round(reason.support, 4), reason.start, reason.end, key_words]
    match = [reason.prototype, reason.phrase, round(reason.similarity, 4)]
    return span + match


def _rest_of_the_margin(account: Account) -> Iterator[tuple[str, float]]:
    """Yield the name and the support of each part of a margin that is no listed reason."""
    if account.unlisted:
        yield f"({account.unlisted} weaker)", account.rest
    yield "(baseline)", account.baseline
    if account.clipped:
        yield "(clipped)", account.clipped


def reason_rows(explanation: Explained) -> Iterator[list[Any]]:
    """Yield rows of `REASON_COLUMNS`. With the weaker reasons and the baseline, a label's supports give its margin."""
    for view in explanation.views:
        account = account_of(view)
        probability = None if view.scale else round(view.probabilities[view.label], 6)
        verdict = [view.text, view.label, probability, view.rival]
        for rank, reason in enumerate(account.rows, 1):
            yield [*verdict, rank, *_reason_cells(reason)]
        for name, support in _rest_of_the_margin(account):
            row = [*verdict, None, name, round(support, 4)]
            yield row + [None] * (len(REASON_COLUMNS) - len(row))


def label_cell(label: Any, model_data: DataConfig, out: Path | None) -> Any:
    """A label for a table. Several stay a list where the format has lists, and are otherwise joined."""
    if not isinstance(label, list) or (out is not None and out.suffix.lower() in (".jsonl", ".parquet")):
        return label
    separator = model_data.label_separator
    return ("," if separator in ("", NO_SEPARATOR) else separator).join(map(str, label))
