"""What labelling and survey tools add to their exports: Label Studio, Prodigy and Qualtrics."""

import collections
import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any


def is_label_studio_task(record: Mapping[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)


def chosen_labels(cell: Any) -> list[Any] | None:
    """The labels in Label Studio's `{"choices": [...]}`, as an object or as its JSON. None for any other cell."""
    if isinstance(cell, str) and cell.startswith("{"):
        with contextlib.suppress(ValueError):
            cell = json.loads(cell)
    if not isinstance(cell, dict):
        return None
    if isinstance(cell.get("taxonomy"), list):
        return [" > ".join(map(str, path)) for path in cell["taxonomy"]]
    return cell["choices"] if isinstance(cell.get("choices"), list) else None


def label_studio_record(task: Mapping[str, Any]) -> dict[str, Any]:
    """A task as the tool's own CSV has it, with a column for each question. The only one is called `label`.

    Where annotations differ, one marked as ground truth wins, and then the majority. A tie gives no label.
    """
    kept = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
    votes: dict[str, collections.Counter[tuple[Any, ...]]] = collections.defaultdict(collections.Counter)
    for annotation in [one for one in kept if one.get("ground_truth")] or kept:
        for result in annotation.get("result", ()):
            if (labels := chosen_labels(result.get("value"))) is not None:
                votes[result.get("from_name", "label")][tuple(sorted(labels))] += 1
    answers = {}
    for question, counts in votes.items():
        (best, most), *others = counts.most_common(2)
        tied = any(count == most for _, count in others)
        answers[question] = None if tied else best[0] if len(best) == 1 else {"choices": list(best)}
    only = {"label": next(iter(answers.values()))} if len(answers) == 1 else {}
    return {"id": task.get("id"), **task["data"], **answers, **only}


def verdict_column(names: Sequence[str]) -> int | None:
    """Where Prodigy would say whether a suggested label was accepted."""
    return names.index("answer") if "answer" in names else None


def is_turned_down(verdict: Any) -> bool:
    return verdict in ("reject", "ignore")


def further_header_rows(names: Sequence[Any], rows: Sequence[Sequence[Any]]) -> int:
    """How many of the first two `rows` are Qualtrics's: the questions' wording, and then their import ids."""
    for count, cells in enumerate(rows[:2], 1):
        if any(isinstance(cell, str) and cell.startswith(('{"ImportId":', "{'ImportId':")) for cell in cells):
            return count
    below = set(zip(names, map(str, rows[0]), strict=False)) if rows else set()
    return int(bool(below & {("StartDate", "Start Date"), ("ResponseId", "Response ID")}))
