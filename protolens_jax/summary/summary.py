"""The summary of many texts, as tables."""

import collections
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from protolens_jax.data.splits import Subset
from protolens_jax.encoders.language import MANY_FOREIGN, foreign_share
from protolens_jax.reader.kinds import check_asked_for
from protolens_jax.runtime.errors import ProtoLensError, listing, notify, one_line
from protolens_jax.runtime.inputs import as_texts, count_quoting, quote_notices
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.runtime.provenance import words_of
from protolens_jax.runtime.targets import Rating
from protolens_jax.summary.answers import answered_rows
from protolens_jax.summary.counting import Mentions, changes_of, read_all
from protolens_jax.summary.groups import NO_GROUP, Groups, read_groups
from protolens_jax.summary.labelling import Labeller, ModelLabeller, ReaderLabeller
from protolens_jax.summary.masked import MaskedTexts
from protolens_jax.summary.subjects import GENERAL, Subjects, find_subjects, read_subjects, words_in

_SAMPLED_TEXTS = 20_000
"""Subjects are found in a sample of at most this many texts, so that memory does not grow with the rows."""
_SAMPLED_CHARACTERS = 8_000_000
"""The sample has at most this much text."""
_MOSTLY_FOREIGN = 0.3
"""With this share of texts that are not in English, the subjects and the mood would be nonsense."""
_TYPICAL_AMONG = 25
"""A theme's phrase is chosen among this many of its clearest clauses."""
_TIMES_AS_COMMON = 4
"""An emerging subject is this many times as common as it was."""
_FEWEST_EMERGING = 5
"""It is in at least this many texts."""


def summarise(
    texts: Any,
    by: Any = None,
    period: str | None = None,
    subjects: Any = None,
    *,
    asked_for: str | None = None,
    verbose: bool = True,
) -> "Summary":
    """What English texts talk about, with praise, complaints and requests for each subject. It needs no labels.

    Args:
        texts: Any sequence of strings.
        by: A group or a date for each, to see what differs or has changed.
        period: "day", "week", "month", "quarter" or "year". None suits it to the range of the dates.
        subjects: A data frame or a file with `subject` and `words`, such as an earlier summary's `subjects`.
            None finds them in the texts.
        asked_for: "complaints" or "praise", if the texts answer a question that asked for those. A bare "Management"
            then has that mood, and "Nothing" is a complaint only if praise was asked for.
        verbose: Whether to show progress.
    """
    check_asked_for(asked_for)
    texts, chosen = as_texts(texts), None if subjects is None else read_subjects(subjects)
    return Summary(None, texts, read_groups(by, len(texts), period), chosen, asked_for=asked_for, progress=verbose)


def _sampled_rows(texts: Sequence[str]) -> np.ndarray:
    order = np.random.default_rng(0).permutation(len(texts))[:_SAMPLED_TEXTS]
    sizes = np.cumsum([len(texts[at]) for at in order.tolist()])
    return order[: max(np.searchsorted(sizes, _SAMPLED_CHARACTERS), 1)]


def _check_language(sample: Sequence[str], *, has_model: bool) -> bool:
    """Say whether the texts are mostly English. Without a model they must be, since the reader knows no other."""
    share, language = foreign_share(sample)
    not_english = f"{share:.0%} of the texts are not in English (most of those look like {language!r})"
    if share >= _MOSTLY_FOREIGN and not has_model:
        raise ProtoLensError(
            f"{not_english}, and a summary with no model reads English alone. Train a model on some labelled "
            "rows, and summarise with that and a table of your own subjects."
        )
    if share >= _MOSTLY_FOREIGN:
        notify([f"{not_english}, and subjects are found in English alone. Give a table of your own subjects."])
    elif share >= MANY_FOREIGN and not has_model:
        notify([f"{not_english}, and their labels mean little. Translate them, or leave them out."])
    return share < _MOSTLY_FOREIGN


def _rose_sharply(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whether each subject became several times as common in some period, by more than chance would give."""
    found = changes_of(counts, sizes, in_order=True)
    rose = found.significant & (found.shares >= _TIMES_AS_COMMON * found.shares_before)
    return np.isin(np.arange(len(counts)), found.themes[rose])


class Summary:
    """What many texts say. A theme is a subject and a label, and a clause with no subject is "general".

    For each output and group, `baseline` plus the impacts is the `mean`. The output is the rating, or with two classes
    the second's logit less the first's. Then `baseline` and `mean` are numbers. Otherwise each label's logit is an
    output, they are dicts by label, and a theme moves its own label alone. With no model, a label's output is the
    number of a text's clauses that have it.

    Personal details are masked in all that it takes from the texts.

    Attributes:
        subjects: `subject`, `words`, `texts`, `share` and the texts for each label, the commonest first.
        themes: `theme`, `subject`, `phrase`, `label`, `texts`, `share`, `impact` and, with groups, `group`. The
            `phrase` is the theme's most typical clause.
        overall: `themes` for all the groups together.
        changes: `theme`, `subject`, `phrase`, `label`, `group`, `share`, `share_before` and `significant`, with the
            clearest rise first. `mostly` is the theme's most typical clause in that group.
        emerging: `subject`, `phrase`, `texts` and `share`, of subjects that training or the earlier periods hardly had.
        without_subject: How many texts name no subject.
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
        *,
        progress: bool,
        asked_for: str | None = None,
        rows: Sequence[int] | None = None,
    ) -> None:
        self._answered = answered_rows(texts)
        if not len(self._answered):
            raise ProtoLensError("There are no texts to summarise, apart from any that are blank or only say 'N/A'.")
        self._given_groups = groups
        self._given_rows = np.arange(len(texts)) if rows is None else np.array(rows)
        self.unanswered = len(texts) - len(self._answered)
        texts = Subset(texts, self._answered)
        groups = groups.of_rows(self._answered)
        emptied = [name for name in self._given_groups.names if name not in groups.names and name != NO_GROUP]
        if emptied:
            notify([f"These groups have no answers, and take no part in the changes: {listing(emptied)}."])

        self.has_model = predictor is not None
        self.is_rating = predictor is not None and isinstance(predictor.model.targets, Rating)
        self.texts = texts
        sampled_rows = _sampled_rows(texts)
        self.masked = MaskedTexts(texts, sampled_rows.tolist())
        self.row_numbers = self._given_rows[self._answered]
        self.groups = groups
        self.sizes = np.bincount(groups.numbers)
        labeller: Labeller = ReaderLabeller(asked_for) if predictor is None else ModelLabeller(predictor)
        self.classes = labeller.classes
        self._subjects = self._choose_subjects(subjects, labeller, sampled_rows)
        self.names = [*self._subjects.names, GENERAL]

        found = read_all(labeller, texts, self._subjects, groups.numbers, progress=progress)
        notify(quote_notices(labeller.cutter, count_quoting(labeller.cutter, texts)))
        if found.replies:
            notify([f"{found.replies:,} text(s) end in what reads as the business's own reply, which is not counted."])
        self.mentions = found.mentions
        self.baseline = labeller.output(labeller.baseline)
        self.mean = labeller.output(found.scores / len(texts))
        self._count()
        self.subjects = self._subject_table()
        self.overall, self.themes = self._theme_tables(found.impacts)
        self.changes = self._changes()
        self.emerging = self._emerging(predictor.model.provenance.vocabulary if predictor else None)

    def _choose_subjects(self, given: Subjects | None, labeller: Labeller, sampled_rows: np.ndarray) -> Subjects:
        """Take the `given` subjects, or else find those that the texts name."""
        if given is not None and self.has_model:
            return given
        is_english = _check_language(Subset(self.texts, sampled_rows), has_model=self.has_model)
        if given is not None:
            return given
        if not is_english:
            return Subjects({})
        # A subject is named by words of the texts, so those must be masked too.
        return find_subjects(self.masked.wholes(sampled_rows.tolist()), labeller.embed_words)

    def _count(self) -> None:
        """Count the texts, as `counts`, [subjects, labels, groups], and `subject_counts`, [subjects, groups]."""
        rows, subjects, labels, *_ = self.mentions
        self.counts = np.zeros((len(self.names), len(self.classes) + 1, len(self.sizes)), np.int64)
        np.add.at(self.counts, (subjects, labels, self.groups.numbers[rows]), 1)
        first = np.diff([rows, subjects], prepend=-1).any(axis=0)
        self.subject_counts = np.zeros((len(self.names), len(self.sizes)), np.int64)
        np.add.at(self.subject_counts, (subjects[first], self.groups.numbers[rows[first]]), 1)
        self.without_subject = len(self.texts) - len(np.unique(rows[subjects < len(self.names) - 1]))
        self._by_subject = np.lexsort((-self.mentions.strengths, subjects))
        self._edges = np.searchsorted(subjects[self._by_subject], np.arange(len(self.names) + 1))

    @property
    def sum_text(self) -> str:
        """What an impact is a part of."""
        if isinstance(self.mean, dict):
            return "An impact is how much a theme adds, on average, to the model's score for its own label."
        output = "rating" if self.is_rating else "score for {1} over {0}".format(*map(one_line, self.classes))
        return f"The baseline, {self.baseline:.2f}, plus all impacts is the model's mean {output}, {self.mean:.2f}."

    @property
    def compared(self) -> list[Any]:
        """The groups that take part in `changes`."""
        return [name for name in self.groups.names if name != NO_GROUP]

    def clauses(self, mentions: Mentions) -> list[str]:
        return self.masked.parts(mentions.rows.tolist(), mentions.starts.tolist(), mentions.ends.tolist())

    def _typical(self, subject: int, label: int | None = None, group: int | None = None) -> str:
        """Of the clearest clauses, the one that shares most of its words with the others."""
        own = self._by_subject[self._edges[subject] : self._edges[subject + 1]]
        own = own if label is None else own[self.mentions.labels[own] == label]
        own = own if group is None else own[self.groups.numbers[self.mentions.rows[own]] == group]
        clauses = self.clauses(self.mentions.take(own[:_TYPICAL_AMONG]))
        words = [set(words_in(clause)) for clause in clauses]
        uses = collections.Counter(word for some in words for word in some)
        shared = [sum(uses[word] - 1 for word in some) / (len(some) + 3) for some in words]
        return clauses[np.argmax(shared)] if clauses else ""

    def _subject_table(self) -> pd.DataFrame:
        texts, words = self.subject_counts[:-1].sum(axis=1), list(map(", ".join, self._subjects.words.values()))
        columns = {"subject": self.names[:-1], "words": words, "texts": texts, "share": texts / len(self.texts)}
        for label, counts in zip(self.classes, self.counts[:-1].sum(axis=2).T, strict=False):
            columns[f"{label} (label)" if label in columns else label] = counts
        self.order = np.argsort(-texts, kind="stable")
        return pd.DataFrame(columns).iloc[self.order].reset_index(drop=True)

    def _named(self, subjects: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        """The columns that say which theme each row is of. A row with no clear label has none."""
        themes, clear = subjects * len(self.classes) + labels, labels < len(self.classes)
        return {
            "theme": pd.Series(themes, dtype="Int64").where(clear).array,
            "subject": np.array(self.names, object)[subjects],
            "phrase": self._phrases[subjects, labels],
            "label": np.array([*self.classes, None], object)[labels],
        }

    def _theme_tables(self, impacts: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
        order, counts = np.append(self.order, len(self.order)), self.counts[:, :-1]
        places, labels = np.nonzero(counts[order].any(axis=2) | impacts[order].any(axis=2))
        subjects, self._phrases = order[places], np.full(self.counts.shape[:2], None, object)
        self._phrases[subjects, labels] = list(map(self._typical, subjects.tolist(), labels.tolist()))
        named, counts, impacts = self._named(subjects, labels), counts[subjects, labels], impacts[subjects, labels]

        def table(texts: np.ndarray, totals: np.ndarray, size: int) -> pd.DataFrame:
            figures = {"texts": texts, "share": texts / size, "impact": totals / size}
            return pd.DataFrame(named | figures).astype({"theme": int}).infer_objects()

        overall = table(counts.sum(axis=1), impacts.sum(axis=1), len(self.texts))
        each = [
            table(counts[:, at], impacts[:, at], self.sizes[at]).assign(group=name)
            for at, name in enumerate(self.groups.names)
        ]
        return overall, pd.concat(each, ignore_index=True) if each else overall

    def _changes(self) -> pd.DataFrame:
        names = self.compared
        counts = self.counts[:-1, :-1, : len(names)].reshape(len(self.order) * len(self.classes), len(names))
        found = changes_of(counts, self.sizes[: len(names)], in_order=self.groups.in_order)
        subjects, labels = np.divmod(found.themes, len(self.classes))
        named, mostly = self._named(subjects, labels), self._phrases[subjects, labels]
        for at in np.flatnonzero(found.significant):
            mostly[at] = self._typical(subjects[at], labels[at], found.groups[at]) or mostly[at]
        columns = {
            "group": [names[at] for at in found.groups],
            "share": found.shares,
            "share_before": found.shares_before,
            "significant": found.significant,
            "mostly": mostly,
        }
        return pd.DataFrame(named | columns).astype({"theme": int}).infer_objects()

    def _emerging(self, vocabulary: Any) -> pd.DataFrame:
        """Find the subjects that are new. `vocabulary` has the words of the model's training texts."""
        texts, new = self.subject_counts[:-1].sum(axis=1), np.zeros(len(self.order), bool)
        if self.groups.in_order:
            periods = len(self.compared)
            new |= _rose_sharply(self.subject_counts[:-1, :periods], self.sizes[:periods])
        if vocabulary is not None and vocabulary.usual is not None:
            before, rows = np.zeros(len(new)), vocabulary.texts_with([])[1]
            for at, words in enumerate(self._subjects.words.values()):
                # A run of words was in no more training texts than its rarest word was.
                known = [vocabulary.texts_with(sorted(own))[0].min() for word in words if (own := words_of(word))]
                before[at] = min(sum(known), rows) if known else rows
            new |= _rose_sharply(np.column_stack([before, texts]), np.array([rows, len(self.texts)]))
        chosen = self.order[(new & (texts >= _FEWEST_EMERGING))[self.order]]
        named = {"subject": [self.names[at] for at in chosen], "phrase": list(map(self._typical, chosen))}
        return pd.DataFrame(named | {"texts": texts[chosen], "share": texts[chosen] / len(self.texts)})

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        """A row for each text and each subject and label that it raises, with its clearest clause first.

        The columns are `row`, `theme`, `subject`, `phrase`, `label`, `clause`, its `start` and `end` in the
        text as it was given, and any `group`.
        A clause with no clear label has a subject and no theme, and a text with neither has a blank row.
        """
        found = self.mentions.take(np.argsort(-self.mentions.strengths, kind="stable"))
        places = self._answered[found.rows]
        groups = self._given_groups
        clauses = {"clause": self.clauses(found), "start": found.starts, "end": found.ends}
        raised = pd.DataFrame({"row": places} | self._named(found.subjects, found.labels) | clauses)
        others = pd.DataFrame({"row": np.setdiff1d(np.arange(len(self._given_rows)), places)})
        table = pd.concat([raised, others]).sort_values("row", kind="stable", ignore_index=True)
        if groups.names:
            table["group"] = np.array(groups.names, object)[groups.numbers[table.row]]
        return table.assign(row=self._given_rows[table.row]).astype(dict.fromkeys(["theme", "start", "end"], "Int64"))

    def __repr__(self) -> str:
        return f"<Summary of {len(self.texts):,} texts in {len(self.subjects)} subjects>"
