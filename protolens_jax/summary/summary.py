"""The summary of many texts, as tables."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.heads import LinearHead
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.runtime.targets import Rating
from protolens_jax.summary.changes import changes_of
from protolens_jax.summary.groups import NO_GROUP, Groups
from protolens_jax.summary.reading import Mentions, read_all
from protolens_jax.text.details import find_details, masked
from protolens_jax.text.display import one_line
from protolens_jax.themes import themes_of


class Summary:
    """What a model finds in many texts. For each output and group, `baseline` plus the impacts is the `mean`.

    The output is the rating, or with two classes the second's logit less the first's. Then `baseline` and `mean` are
    numbers. Otherwise each label's logit is an output, they are dicts by label, and a theme moves its own label alone.

    Attributes:
        themes: `theme`, `phrase`, `label`, `texts`, `share`, `impact`, `subject` and, with groups, `group`. A theme
            has one label, and those of one `subject` come together, the most raised first.
        overall: `themes` for all the groups together.
        changes: `theme`, `phrase`, `group`, `share`, `share_before`, `significant` and `label`, clearest first.
            `mostly` is the phrase of the theme's prototype that moved most.
        emerging: `phrase`, `texts` and `share`, for subjects that no prototype covers.
        baseline: The output for a text with no reasons.
        mean: The mean output over all the texts, before any clipping of a rating.
    """

    def __init__(
        self,
        predictor: Predictor,
        texts: Sequence[str],
        groups: Groups,
        *,
        progress: bool,
        rows: Sequence[int] | None = None,
    ) -> None:
        model = predictor.model
        if model.settings["model.score"] != "nearest" or not isinstance(model.head, LinearHead):
            raise ProtoLensError("A summary needs the default network and head, in which a clause has one prototype.")
        if not len(texts):
            raise ProtoLensError("There are no texts to summarise.")
        self._texts, self._numbers = texts, np.arange(len(texts)) if rows is None else np.array(rows)
        self.groups, self.sizes, (self._themes, of_prototypes) = groups, np.bincount(groups.numbers), themes_of(model)
        self.findings = found = read_all(predictor, texts, of_prototypes, groups.numbers, progress=progress)

        direction, (baseline, effects) = (
            model.targets.output(len(model.classes)),
            model.head.effects(np.ones(len(of_prototypes))),
        )
        slopes = effects[np.arange(len(effects)), model.owners] if direction is None else effects @ direction[0]
        self._totals = np.zeros((len(self._themes), len(self.sizes)))
        np.add.at(self._totals, of_prototypes, (found.scores * slopes).T)
        self.counts = np.zeros(self._totals.shape, np.int64)
        np.add.at(self.counts, (found.mentions.themes, groups.numbers[found.mentions.rows]), 1)

        def as_output(logits: np.ndarray) -> Any:
            if direction is None:
                return dict(zip(model.classes.tolist(), logits.tolist(), strict=True))
            return float(logits @ direction[0] + direction[1])

        self.baseline, self.mean = as_output(baseline), as_output(found.outputs.sum(axis=0) / len(texts))
        self.is_rating, self.classes = isinstance(model.targets, Rating), model.classes.tolist()
        self.overall = self._table(self.counts.sum(axis=1), self._totals.sum(axis=1), len(texts))
        raised = self.overall.groupby("subject").texts.transform("sum")
        self.order = np.lexsort((-self.overall.texts, self.overall.subject, -raised))
        each = [
            self._table(self.counts[:, at], self._totals[:, at], self.sizes[at]).iloc[self.order].assign(group=name)
            for at, name in enumerate(groups.names)
        ]
        self.overall = self.overall.iloc[self.order].reset_index(drop=True)
        self.themes = pd.concat(each, ignore_index=True) if each else self.overall
        phrases = [prototype.name or prototype.phrase for prototype in model.prototypes]
        self.changes, self.emerging = self._changes(of_prototypes, phrases), self._emerging()

    @property
    def sum_text(self) -> str:
        """What an impact is a part of."""
        if isinstance(self.mean, dict):
            return "An impact is a theme's part of the mean logit of its own label."
        output = "rating" if self.is_rating else "log odds of {1} against {0}".format(*map(one_line, self.classes))
        return f"The baseline, {self.baseline:.2f}, plus all impacts is the mean {output}, {self.mean:.2f}."

    def _named(self, themes: np.ndarray) -> dict[str, Any]:
        return {
            name: np.array([getattr(one, name) for one in self._themes], object)[themes]
            for name in ("theme", "phrase", "label")
        }

    def _table(self, counts: np.ndarray, totals: np.ndarray, size: int) -> pd.DataFrame:
        figures = {"texts": counts, "share": counts / size, "impact": totals / size}
        subjects = [one.subject for one in self._themes]
        return pd.DataFrame(self._named(np.arange(len(counts))) | figures | {"subject": subjects}).infer_objects()

    @property
    def compared(self) -> list[Any]:
        """The groups that take part in `changes`."""
        return [name for name in self.groups.names if name != NO_GROUP]

    def _changes(self, of_prototypes: np.ndarray, phrases: list[str]) -> pd.DataFrame:
        names = self.compared
        found = changes_of(self.counts[:, : len(names)], self.sizes[: len(names)], in_order=self.groups.in_order)
        named = self._named(found.themes)
        columns = {
            "group": [names[at] for at in found.groups],
            "share": found.shares,
            "share_before": found.shares_before,
        }
        scores = self.findings.scores
        excess = scores / self.sizes[:, None] - scores.sum(axis=0) / self.sizes.sum()
        moves = excess[found.groups] * np.sign(found.shares - found.shares_before)[:, None]
        mostly = np.where(found.themes[:, None] == of_prototypes, moves, -np.inf).argmax(axis=1)
        last = {"significant": found.significant, "label": named.pop("label"), "mostly": [phrases[at] for at in mostly]}
        return pd.DataFrame(named | columns | last).infer_objects()

    def clauses(self, mentions: Mentions, places: np.ndarray, *, masking: bool = False) -> list[str]:
        rows = zip(*(x[places].tolist() for x in (mentions.rows, mentions.starts, mentions.ends)), strict=True)
        details = functools.cache(lambda row: find_details(self._texts[row]) if masking else [])
        return [masked(self._texts[row], details(row), start, end) for row, start, end in rows]

    def row_numbers(self, places: np.ndarray) -> np.ndarray:
        return self._numbers[places]

    def _emerging(self) -> pd.DataFrame:
        found = self.findings.emerging
        subjects, counts = np.unique(found.themes, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        self.emerging_subjects = subjects[order]
        clearest = np.array(
            [np.where(found.themes == one, found.strengths, 0).argmax() for one in subjects[order]], np.intp
        )
        return pd.DataFrame(
            {
                "phrase": self.clauses(found, clearest, masking=True),
                "texts": counts[order],
                "share": counts[order] / len(self._texts),
            }
        )

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """A row for each text and theme, the clearest first:
        `row`, `theme`, `phrase`, `label`, the clearest `clause`, its `start` and
        `end`, and any `group`. An emerging subject has a phrase and no theme, and a text with neither has a blank row.
        """
        parts, (themes, emerging, *_) = [], self.findings
        phrases = dict(zip(self.emerging_subjects.tolist(), self.emerging.phrase, strict=True))
        for found, named in (
            (themes, self._named(themes.themes)),
            (emerging, {"phrase": [phrases[x] for x in emerging.themes.tolist()]}),
        ):
            clauses = {
                "clause": self.clauses(found, np.arange(len(found.rows))),
                "start": found.starts,
                "end": found.ends,
            }
            parts.append(pd.DataFrame({"row": found.rows} | named | clauses).iloc[np.argsort(-found.strengths)])
        parts.append(
            pd.DataFrame({"row": np.setdiff1d(np.arange(len(self._texts)), np.append(themes.rows, emerging.rows))})
        )
        table = pd.concat(parts).sort_values("row", kind="stable", ignore_index=True)
        if self.groups.names:
            table["group"] = np.array(self.groups.names, object)[self.groups.numbers[table.row]]
        return table.assign(row=self._numbers[table.row]).astype(dict.fromkeys(["theme", "start", "end"], "Int64"))

    def __repr__(self) -> str:
        return f"<Summary of {len(self._texts):,} texts in {len(self._themes)} themes>"
