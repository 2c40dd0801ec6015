"""The summary of many texts, as tables."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from protolens_jax.data.splits import Subset
from protolens_jax.encoders.language import MANY_FOREIGN, foreign_share
from protolens_jax.reader.kinds import check_asked_for
from protolens_jax.runtime.errors import ProtoLensError, listing, notify
from protolens_jax.runtime.inputs import as_texts, count_quoting, quote_notices
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.runtime.targets import Rating
from protolens_jax.runtime.visible import one_line
from protolens_jax.summary.answers import answered_rows
from protolens_jax.summary.changes import Changes, find_changes
from protolens_jax.summary.clauses import NONE, ClauseReader
from protolens_jax.summary.costs import read_ratings
from protolens_jax.summary.counting import Findings, MentionCounter, Mentions
from protolens_jax.summary.groups import NO_GROUP, Groups, read_groups
from protolens_jax.summary.key_points import KeyPoints
from protolens_jax.summary.labelling import LabelledClauses, Labeller, ModelLabeller, ReaderLabeller, label_all
from protolens_jax.summary.masked import MaskedTexts
from protolens_jax.summary.ranking import change_columns, cost_columns, describe_key_points, rank_key_points
from protolens_jax.summary.subject_finding import find_subjects
from protolens_jax.summary.subjects import GENERAL, Subjects, read_subjects
from protolens_jax.summary.themes import Themes
from protolens_jax.summary.totals import COLUMNS, too_few_held_out, totals_table

_SAMPLED_TEXTS = 20_000
"""Subjects and key points are found in a sample of at most this many texts, so that memory stays bounded."""
_SAMPLED_CHARACTERS = 8_000_000
"""The sample has at most this much text."""
_MOSTLY_FOREIGN = 0.3
"""With this share of texts that are not in English, the subjects and the mood would be nonsense."""


def summarise(
    texts: Any,
    by: Any = None,
    period: str | None = None,
    subjects: Any = None,
    ratings: Any = None,
    asked_for: str | None = None,
    *,
    verbose: bool = True,
) -> "Summary":
    """What English texts complain of, ask for and praise, with the first to fix first. It needs no labels.

    Args:
        texts: Any sequence of strings.
        by: A group or a date for each, to see what differs or has changed.
        period: "day", "week", "month", "quarter" or "year". None suits it to the range of the dates.
        subjects: A data frame or a file with `subject`, and `words` or `examples`, such as an earlier summary's
            `subjects`. None finds them in the texts.
        ratings: A rating for each, or a blank, to see what each key point costs.
        asked_for: "complaints" or "praise", if the texts answer a question that asked for those. A bare "Management"
            then has that mood, and "Nothing" is a complaint only if praise was asked for.
        verbose: Whether to show progress.
    """
    check_asked_for(asked_for)
    return summarise_with(None, texts, by, period, subjects, ratings, asked_for=asked_for, progress=verbose)


def summarise_with(
    predictor: Predictor | None, texts: Any, by: Any, period: str | None, subjects: Any, ratings: Any, **options: Any
) -> "Summary":
    """Read what Python code gave, all before any long work, and summarise it. `options` are those of `Summary`."""
    texts = as_texts(texts)
    chosen = None if subjects is None else read_subjects(subjects)
    groups = read_groups(by, len(texts), period)
    stars = None if ratings is None else read_ratings(ratings, len(texts))
    return Summary(predictor, texts, groups, chosen, stars, **options)


def _sampled_rows(texts: Sequence[str]) -> np.ndarray:
    order = np.random.default_rng(0).permutation(len(texts))[:_SAMPLED_TEXTS]
    sizes = np.cumsum([len(texts[at]) for at in order.tolist()])
    return order[: max(np.searchsorted(sizes, _SAMPLED_CHARACTERS), 1)]


def _check_language(sample: Sequence[str], *, has_model: bool, has_subjects: bool) -> bool:
    """Say whether the texts are mostly English. Without a model they must be, since the reader knows no other."""
    share, language = foreign_share(sample)
    not_english = f"{share:.0%} of the texts are not in English (most of those look like {language!r})"
    if share >= _MOSTLY_FOREIGN and not has_model:
        raise ProtoLensError(
            f"{not_english}, and a summary with no model reads English alone. Train a model on some labelled "
            "rows, and summarise with that and a table of your own subjects."
        )
    if share >= _MOSTLY_FOREIGN and not has_subjects:
        notify([f"{not_english}, and subjects are found in English alone. Give a table of your own subjects."])
    elif share >= MANY_FOREIGN and not has_model:
        notify([f"{not_english}, and their labels mean little. Translate them, or leave them out."])
    return share < _MOSTLY_FOREIGN


class Summary:
    """What many texts say. A key point is one thing that several of them say, and a theme is a subject and a label.

    For each output and group, `baseline` plus the themes' impacts is the `mean`. The output is the rating, or with two
    classes the second's logit less the first's. Then `baseline` and `mean` are numbers. Otherwise each label's logit is
    an output, they are dicts by label, and a theme moves its own label alone. With no model, a label's output is the
    number of a text's clauses that have it.

    Personal details are masked in all that it takes from the texts.

    Attributes:
        key_points: `key_point`, `name`, `label`, `subject`, `texts` and `share`, with the first to fix first. With
            ratings it has `stars`, `stars_low` and `stars_high`. With groups it has `change`, `significant`, and the
            `group` and `share_before` that those are of.
        subjects: `subject`, `words`, `texts`, `share`, the texts for each label and `examples`, the commonest first.
        themes: `theme`, `subject`, `phrase`, `label`, `texts`, `share`, `impact` and, with groups, `group`. The
            `phrase` is the theme's most typical clause. A clause with no subject is "general".
        overall: `themes` for all the groups together.
        changes: `theme`, `subject`, `phrase`, `label`, `group`, `share`, `share_before` and `significant`, with the
            clearest rise first. `mostly` is the theme's most typical clause in that group.
        emerging: `subject`, `phrase`, `texts` and `share`, of subjects that training or the earlier periods hardly had.
        without_subject: How many texts have no subject.
        unanswered: How many texts are blank or only say "N/A" or the like. No count, share or mean includes them.
        baseline: The output for a text with no reasons.
        mean: The mean output over all the texts, before any clipping of a rating.
    """

    def __init__(
        self,
        predictor: Predictor | None,
        texts: Sequence[str],
        groups: Groups,
        subjects: Subjects | None,
        ratings: np.ndarray | None,
        *,
        progress: bool,
        asked_for: str | None = None,
        rows: Sequence[int] | None = None,
    ) -> None:
        self._model = None if predictor is None else predictor.model
        self.has_model = self._model is not None
        self._given_groups = groups
        self._given_rows = np.arange(len(texts)) if rows is None else np.array(rows)
        self._keep_answers(texts)
        self.ratings = None if ratings is None else ratings[self._answered]
        sampled_rows = _sampled_rows(self.texts)
        self.masked = MaskedTexts(self.texts, sampled_rows.tolist())
        sample = Subset(self.texts, sampled_rows)
        self.is_english = _check_language(sample, has_model=self.has_model, has_subjects=subjects is not None)

        labeller: Labeller = ReaderLabeller(asked_for) if predictor is None else ModelLabeller(predictor)
        self.classes = labeller.classes
        self.moods = labeller.moods
        labelled = self._label(labeller, progress=progress)
        counter = self._find_what_to_count(labeller, labelled.of_texts(sampled_rows), subjects, progress=progress)
        findings = counter.count_all(self.texts, labelled, self.groups.numbers, progress=progress)

        self.by_theme = Themes(counter.subjects, self.classes, findings.themes, self.groups, self.masked)
        self.subjects = self.by_theme.subject_table()
        self.overall, self.themes = self.by_theme.theme_tables(findings.impacts)
        vocabulary = self._model.provenance.vocabulary if self._model else None
        self.emerging = self.by_theme.emerging_table(len(self.compared), vocabulary, sample)
        has_a_subject = findings.themes.items < len(self.subjects)
        self.without_subject = len(self.texts) - len(np.unique(findings.themes.rows[has_a_subject]))

        theme_changes, point_changes = self._test_changes(findings.points, len(counter.key_points.names))
        self.changes = self.by_theme.change_table(theme_changes)
        self._rank_key_points(counter, findings, point_changes)

    def _keep_answers(self, texts: Sequence[str]) -> None:
        self._answered = answered_rows(texts, ask_the_reader=not self.has_model)
        if not len(self._answered):
            raise ProtoLensError("There are no texts to summarise, apart from any that are blank or only say 'N/A'.")
        self.unanswered = len(texts) - len(self._answered)
        self.texts = Subset(texts, self._answered)
        self.row_numbers = self._given_rows[self._answered]
        self.groups = self._given_groups.of_rows(self._answered)
        self.sizes = np.bincount(self.groups.numbers)
        emptied = [name for name in self._given_groups.names if name not in self.groups.names and name != NO_GROUP]
        if emptied:
            notify([f"These groups have no answers, and take no part in the changes: {listing(emptied)}."])

    def _label(self, labeller: Labeller, *, progress: bool) -> LabelledClauses:
        found = label_all(labeller, self.texts, progress=progress)
        notify(quote_notices(labeller.cutter, count_quoting(labeller.cutter, self.texts)))
        if found.replies:
            notify([f"{found.replies:,} text(s) end in what reads as the business's own reply, which is not counted."])
        self._decisions = found.decisions
        self.baseline = labeller.output(labeller.baseline)
        self.mean = labeller.output(found.scores / len(self.texts))
        return found.clauses

    def _find_what_to_count(
        self, labeller: Labeller, sample: LabelledClauses, subjects: Subjects | None, *, progress: bool
    ) -> MentionCounter:
        """Find the key points of the `sample`, and its subjects unless they were given."""
        reader = ClauseReader(is_english=self.is_english)
        clauses = reader.read(self.texts, sample, progress=progress)
        with_points = [label for label, mood in enumerate(labeller.moods) if mood != "neither"]
        key_points = KeyPoints(clauses, with_points, self.masked)
        return MentionCounter(labeller, reader, subjects or find_subjects(clauses, self.masked), key_points)

    def _test_changes(self, points: Mentions, n_points: int) -> tuple[Changes, Changes]:
        """Test the themes and the key points as one family, so that the rate of false discoveries holds for both."""
        point_counts = points.count_by_group(n_points, self.groups.numbers)
        theme_counts = self.by_theme.counts_to_compare()
        compared = slice(len(self.compared))
        counts = np.vstack([theme_counts, point_counts])[:, compared]
        found = find_changes(counts, self.sizes[compared], in_order=self.groups.in_order)
        of_points = found.take(found.themes >= len(theme_counts))
        of_points = of_points._replace(themes=of_points.themes - len(theme_counts))
        return found.take(found.themes < len(theme_counts)), of_points

    def _rank_key_points(self, counter: MentionCounter, findings: Findings, changes: Changes) -> None:
        """Make `key_points`, and give the clauses of each as `points`, whose items are places in that table."""
        found = counter.key_points
        table = describe_key_points(found, findings, counter.labeller, counter.subjects.names, len(self.texts))
        if self.ratings is not None:
            table = table.assign(**cost_columns(findings, len(table), self.ratings))
        if self.groups.names:
            table = table.join(change_columns(changes, len(table), self.compared, in_order=self.groups.in_order))
        order = rank_key_points(table, [self.moods[label] for label in found.labels])
        self.key_points = table.iloc[order].reset_index(drop=True).infer_objects()
        self.key_points.insert(0, "key_point", np.arange(len(order)) + 1)

        places = np.full(len(table), NONE, np.int32)
        places[order] = np.arange(len(order))
        self.points = findings.points._replace(items=places[findings.points.items])

    @property
    def sum_text(self) -> str:
        """What an impact is a part of."""
        if isinstance(self.mean, dict):
            return (
                "An impact is how much a theme adds to the model's score for its own label, on average over all texts."
            )
        is_rating = self._model is not None and isinstance(self._model.targets, Rating)
        output = "rating" if is_rating else "score for {1} over {0}".format(*map(one_line, self.classes))
        return (
            f"An impact is how much a theme moves the model's {output}, on average over all texts. The baseline, "
            f"{self.baseline:.2f}, plus all impacts is the mean, {self.mean:.2f}."
        )

    @property
    def are_general(self) -> pd.Series:
        """Whether each of the `key_points` is one of bare verdicts."""
        return self.key_points.subject == GENERAL

    @property
    def compared(self) -> list[Any]:
        """The groups that take part in `changes`."""
        return [name for name in self.groups.names if name != NO_GROUP]

    @property
    def totals_caveat(self) -> str | None:
        """Why the totals could not be corrected, if they could not."""
        return too_few_held_out(self._model) if self._model else None

    def count_classes(self, groups: Groups) -> pd.DataFrame:
        """Give `totals` for these groups of the texts."""
        return totals_table(self._model, self._decisions, groups) if self._model else pd.DataFrame(columns=COLUMNS)

    @functools.cached_property
    def totals(self) -> pd.DataFrame:
        """How many texts of each group have each of a model's classes. With no model, or a rating, it has no rows.

        `predicted` is the plain count. `estimate` is corrected by the model's held-out errors, and `low` and `high` are
        its 95% interval. `no_match` is the group's texts that match no prototype, which are in neither count.
        """
        notify([self.totals_caveat] if self.totals_caveat else [])
        return self.count_classes(self.groups)

    @functools.cached_property
    def overall_totals(self) -> pd.DataFrame:
        """`totals` for all the groups together."""
        return self.count_classes(read_groups(None, len(self.texts)))

    def _clause_columns(self, mentions: Mentions) -> dict[str, Any]:
        clauses = self.masked.parts(mentions.rows.tolist(), mentions.starts.tolist(), mentions.ends.tolist())
        return {"clause": clauses, "start": mentions.starts, "end": mentions.ends}

    @functools.cached_property
    def key_point_rows(self) -> pd.DataFrame:
        """A row for each text and each of its key points: `row`, `key_point`, `clause`, `start` and `end`."""
        found = self.points.take(np.lexsort((self.points.items, self.points.rows)))
        columns = {"row": self.row_numbers[found.rows], "key_point": found.items + 1}
        return pd.DataFrame(columns | self._clause_columns(found))

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """A row for each text and each subject and label that it raises, with its clearest clause first.

        The columns are `row`, `theme`, `subject`, `phrase`, `label`, `clause`, its `start` and `end` in the
        text as it was given, and any `group`.
        A clause with no clear label has a subject and no theme, and a text with neither has a blank row.
        """
        mentions = self.by_theme.mentions
        found = mentions.take(np.argsort(-mentions.strengths, kind="stable"))
        places = self._answered[found.rows]
        groups = self._given_groups
        named = self.by_theme.naming_columns(found.items, found.labels)
        raised = pd.DataFrame({"row": places} | named | self._clause_columns(found))
        others = pd.DataFrame({"row": np.setdiff1d(np.arange(len(self._given_rows)), places)})
        table = pd.concat([raised, others]).sort_values("row", kind="stable", ignore_index=True)
        if groups.names:
            table["group"] = np.array(groups.names, object)[groups.numbers[table.row]]
        return table.assign(row=self._given_rows[table.row]).astype(dict.fromkeys(["theme", "start", "end"], "Int64"))

    def __repr__(self) -> str:
        return (
            f"<Summary of {len(self.texts):,} texts: {len(self.key_points)} key points, {len(self.subjects)} subjects>"
        )
