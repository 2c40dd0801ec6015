"""Choose the default model's prototypes: whole, readable training phrases that cover the subjects of each class."""

import collections
import functools
import heapq
import itertools
import math
import re
from typing import NamedTuple

import jax
import numpy as np

from protolens_jax.data.masking import find_details
from protolens_jax.data.rare_words import RareWords
from protolens_jax.data.splits import Origin
from protolens_jax.model.network import MIXTURE_MLP_WIDTH, score_constants
from protolens_jax.runtime.score import centred, class_probabilities, subjects_of
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.clauses import Cutter
from protolens_jax.text.details import PersonalDetail, masked
from protolens_jax.text.stock_clauses import letters_of
from protolens_jax.text.traits import FILLER_WORDS, TURN_WORDS
from protolens_jax.text.words import text_keys
from protolens_jax.training.alignment import SAME_SUBJECT, Candidates, allocate_prototypes, phrase_key
from protolens_jax.training.heads import even_layer
from protolens_jax.training.moods import add_flattening
from protolens_jax.training.progress import Progress
from protolens_jax.training.sizing import check_count
from protolens_jax.training.task import Task, WindowSample, phrase_embeddings

# Grade windows by how well each would read as a prototype's phrase.

MASKED = 1
"""What a personal detail adds to a phrase's grade. The best grade is 0, and each later fault is worse."""
RARE = 2
"""What a rare word adds."""
GUESSED = 3
"""What it adds that the row's label was guessed."""
FRAGMENT = 6
"""What it adds that the phrase is no whole clause."""
WEAK = 12
"""What it adds that the phrase leans only weakly to its class."""

_PAUSE = r"[.!?,;:()\n\u2013\u2014\u2026\u3001\u3002\uff01\uff0c\uff1b\uff1f\u060c\u061f\u0964]|\s-"
_FILLER, _TURN = ("|".join(sorted(words)).replace("'", "['\u2019]") for words in (FILLER_WORDS, TURN_WORDS))
_AFTER_A_PAUSE = re.compile(rf"(?:{_PAUSE})\W*(?:(?:{_FILLER})\s+)*$", re.IGNORECASE)
_ENDS_IN_A_PAUSE = re.compile(rf"(?:{_PAUSE})\W*$")
_BEFORE_A_PAUSE = re.compile(r"[^\S\n]*(?:\n|$)")
_HANGS_ON = re.compile(rf"[\W_]|(?:{_TURN}|who|when|while|if|since|until|where|as|than|to|of)\b", re.IGNORECASE)
"""A clause that starts so needs the one before it."""
_WORD = re.compile(r"[^\W\d_]{2,}|[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_FEWEST_WORDS = 3
"""A shorter phrase says too little to stand for others."""


class Grader:
    """Grades windows by how well each would read as a prototype's phrase."""

    def __init__(self, sample: WindowSample, cutter: Cutter, rare_words: RareWords) -> None:
        self._sample, self._cutter, self._rare_words = sample, cutter, rare_words
        self._guessed = sample.rows.of_origin(Origin.GUESSED)
        self._shown = functools.cache(lambda row: cutter.blanked(sample.texts[row]))
        self._details = functools.cache(lambda row: find_details(sample.texts[row]))

    def is_whole(self, window: int) -> bool:
        """Say whether a window runs from pause to pause and says something.

        A sliding window need only say something.
        """
        shown, (start, end) = self._shown(self._sample.owners[window]), self._sample.offsets[window].tolist()
        words = shown[start:end]
        if len(set(_WORD.findall(words.lower())) - FILLER_WORDS) < 2 or len(_WORD.findall(words)) < _FEWEST_WORDS:
            return False
        if self._cutter.stride or self._cutter.short:
            return True
        if not shown[:start].strip() and not shown[end:].strip():
            return True
        return bool(
            _AFTER_A_PAUSE.search(("\n" + shown[:start])[-80:])
            and (_ENDS_IN_A_PAUSE.search(words) or _BEFORE_A_PAUSE.match(shown, end))
            and not _HANGS_ON.match(words)
        )

    def phrase(self, window: int) -> tuple[str, int]:
        """The window with personal details masked, and what those, rare words or a guess add to its grade."""
        row, (start, end) = self._sample.owners[window], self._sample.offsets[window].tolist()
        text, details = self._sample.texts[row], self._details(row)
        phrase, rest = masked(text, details, start, end), (PersonalDetail(a, b, "") for a, b, _ in details)
        rare = self._rare_words.are_in(masked(self._shown(row), rest, start, end))
        return phrase, (RARE if rare else MASKED * (phrase != text[start:end])) + GUESSED * int(self._guessed[row])


# Choose each class's prototypes: whole phrases that between them cover the subjects of the windows that lean to it.

SOME_LEANING = 0.05
"""A window needs to be covered by a prototype if it leans to the class by this much."""
_CLEAR_LEANING = 0.9
"""A phrase that leans less is partly a mention, and would match other mentions of its subject."""
_UNRELATED = 0.25
"""A phrase starts to cover a window at this cosine of their subjects."""
_COVERED = 0.6
"""It covers the window in full at this one."""
_FEWEST_PROTOTYPES = 3
"""Fragments are allowed where a class would otherwise have fewer prototypes than this."""


class CandidatePool(NamedTuple):
    """Distinct `phrases` of one class, with the `windows` that they are from and their `grades`."""

    phrases: list[str]
    windows: np.ndarray
    grades: np.ndarray

    def take(self, places: np.ndarray) -> "CandidatePool":
        return CandidatePool([self.phrases[at] for at in places], self.windows[places], self.grades[places])


def candidate_pool(
    grader: Grader, cutter: Cutter, windows: np.ndarray, leanings: np.ndarray, size: int, taken: set[str]
) -> CandidatePool:
    """Take up to `size` of the shuffled `windows`, the likeliest to read well first.

    Their keys are added to `taken`.
    """
    clear, rows, others = leanings >= _CLEAR_LEANING, list[tuple[str, int, int]](), []

    def add(window: int, grade: int) -> None:
        phrase, more = grader.phrase(window)
        if (key := phrase_key(phrase, cutter)) not in taken:
            taken.add(key)
            rows.append((phrase, window, grade + more))

    for window in windows[clear].tolist():
        if len(rows) >= size:
            break
        add(window, 0) if grader.is_whole(window) else others.append(window)
    weak = windows[~clear][np.argsort(-leanings[~clear], kind="stable")].tolist()
    for window, grade in [*((window, FRAGMENT) for window in others), *((window, WEAK) for window in weak)]:
        if len(rows) >= size // 4:
            break
        add(window, grade + FRAGMENT * (grade == WEAK and not grader.is_whole(window)))
    return CandidatePool([row[0] for row in rows], *(np.array([row[at] for row in rows], np.intp) for at in (1, 2)))


def greedy_cover(
    points: np.ndarray,
    leanings: np.ndarray,
    options: np.ndarray,
    grades: np.ndarray,
    held: np.ndarray,
    n: int,
    *,
    exactly: bool,
) -> list[int]:
    """Choose up to `n` of the `options` by greedy facility location, so that they and `held` cover the `points`.

    All three are subject vectors. Better grades go first. Unless there must be `exactly` so many, none says the same as
    another, and there are fragments only where a class would otherwise have very few.
    """
    weights = np.sqrt(leanings * (leanings >= min(SOME_LEANING, leanings.max(initial=0))))
    cover = (points @ held.T).clip(_UNRELATED, _COVERED).max(axis=1, initial=_UNRELATED)
    repeats, chosen = (options @ held.T).max(axis=1, initial=-1.0), list[int]()
    for distinct, grade in [(apart, grade) for apart in (True, False)[: 1 + exactly] for grade in np.unique(grades)]:
        wanted = n if exactly or grade < FRAGMENT else min(n, max(_FEWEST_PROTOTYPES, (n + len(held)) // 3) - len(held))
        if len(chosen) >= wanted:
            continue
        members = np.setdiff1d(np.flatnonzero(grades == grade), chosen)
        covers = (options[members] @ points.T).clip(_UNRELATED, _COVERED)
        # A gain can only fall as others are chosen, so one that is worked out again and still leads is the best.
        waiting = [(-np.inf, place) for place in range(len(members))]
        while waiting and len(chosen) < wanted:
            place = heapq.heappop(waiting)[1]
            if distinct and repeats[members[place]] >= SAME_SUBJECT:
                continue
            entry = (-float(np.maximum(covers[place] - cover, 0) @ weights), place)
            if waiting and entry > waiting[0]:
                heapq.heappush(waiting, entry)
                continue
            chosen.append(int(members[place]))
            cover, repeats = np.maximum(cover, covers[place]), np.maximum(repeats, options @ options[chosen[-1]])
    return chosen


# Find boilerplate that gives a label away: a header, a footer or a scraper's tail.

_FEWEST_TEXTS = 10
"""Boilerplate is in at least this many texts."""
_SHARE_OF_A_CLASS = 0.05
"""It is in at least this share of its class's texts."""
_PURITY = 0.97
"""At least this share of the texts that hold it have that class."""
_IN_PLACE = 0.9
"""This share of them hold it in the same place, which tells it from a common opinion."""
_BY_CHANCE = 1e-4
"""The probability that so many texts share a class by chance must be under this."""
_MOST_SHORTCUTS = 200
"""At most this many are kept, since each becomes a prototype."""


class Shortcut(NamedTuple):
    """Boilerplate that gives a label away: one `window` of it, its `copies`, and the `texts` that hold it.

    `share` is the share of those that have the class `label`.
    """

    window: int
    copies: list[int]
    label: int
    texts: int
    share: float


def find_shortcuts(sample: WindowSample, labels: np.ndarray, given: np.ndarray) -> list[Shortcut]:
    """Clauses that many different texts of one class hold in the same place, and hardly any other text does.

    `labels` are booleans, [N, C], and only the `given` rows count. Places count from a text's start or from its end.
    """
    copies, owners = collections.defaultdict(list), sample.owners
    distinct = np.isin(np.arange(len(labels)), np.unique(text_keys(sample.texts), return_index=True)[1])
    for window in np.flatnonzero((given & distinct & (sample.counts > 1))[owners]).tolist():
        copies[letters_of(sample.string(window))].append(window)
    stops, found = np.cumsum(sample.counts), []
    for letters, windows in copies.items():
        if not letters or len(windows) < _FEWEST_TEXTS:
            continue
        rows = np.unique(owners[windows])
        label = int((shares := labels[rows].mean(axis=0)).argmax())
        to_the_end = stops[owners[windows]] - windows
        in_place = max(np.bincount(x).max() for x in (to_the_end, sample.counts[owners[windows]] - to_the_end))
        if (
            len(rows) >= max(_FEWEST_TEXTS, _SHARE_OF_A_CLASS * labels[:, label].sum())
            and shares[label] >= _PURITY
            and in_place >= _IN_PLACE * len(rows)
            and len(rows) * math.log(labels[:, label].mean()) < math.log(_BY_CHANCE)
        ):
            own = next(window for window in windows if labels[owners[window], label])
            found.append(Shortcut(own, windows, label, len(rows), float(shares[label])))
    return sorted(found, key=lambda shortcut: -shortcut.texts)[:_MOST_SHORTCUTS]


# The default model before its first epoch: real phrases as prototypes, with even weights.

_LIKE_A_REMOVED_ONE = 0.5
"""A phrase is banned if its subject has this cosine with a removed one's, and is nearer to that than to any other."""
_FEWEST_CANDIDATES = 64
"""Each class gets at least this many candidates, however many classes there are."""


def _pinned(task: Task, shortcuts: Candidates) -> Candidates:
    """The phrases that are prototypes whatever else is: an earlier model's, typed ones, and then shortcuts."""
    rows = [(prototype.phrase, prototype.owner) for prototype in task.inherited.prototypes]
    keys = {phrase_key(phrase, task.cutter) for phrase, _ in rows}
    origins = {at: Origin.TYPED for at, prototype in enumerate(task.inherited.prototypes) if prototype.typed}
    for at, (phrase, label) in enumerate(
        [*task.typed, *zip(shortcuts.phrases, shortcuts.labels.tolist(), strict=True)]
    ):
        if (key := phrase_key(phrase, task.cutter)) not in keys and not task.inherited.bans([phrase])[0]:
            keys.add(key)
            origins |= {len(rows): Origin.TYPED} if at < len(task.typed) else {}
            rows.append((phrase, label))
    labels = np.array([label for _, label in rows], np.int64)
    return Candidates([phrase for phrase, _ in rows], labels, len(rows), origins)


def _chosen(
    task: Task, sample: WindowSample, space: Params, grader: Grader, pinned: Candidates, stock: list[int]
) -> tuple[Candidates, np.ndarray]:
    """The candidates, and the places of the prototypes among them. The `stock` windows are copies of shortcuts."""
    config, n_classes, rng = task.config, task.network.n_classes, np.random.default_rng(task.config.train.seed)
    having = task.targets.indicators(sample.rows.labels, n_classes) & (sample.places >= 0)[:, None]
    size = max(config.align.sample // n_classes, _FEWEST_CANDIDATES)
    typed, guessed = (sample.rows.of_origin(origin)[sample.owners] for origin in (Origin.TYPED, Origin.GUESSED))
    origins, eligible = dict(pinned.origins), ~typed
    eligible[stock] = False

    def subjects(embeddings: np.ndarray) -> np.ndarray:
        return subjects_of(centred(embeddings, space), space)

    held = subjects(phrase_embeddings(task, pinned.phrases))
    taken = {phrase_key(phrase, task.cutter) for phrase in pinned.phrases}

    def allowed(pool: CandidatePool) -> CandidatePool:
        if (removed := task.inherited.provenance.removed) is None or not pool.phrases:
            return pool
        own = subjects(sample.embeddings[pool.windows])
        gone, kept = ((own @ x.T).max(axis=1, initial=_LIKE_A_REMOVED_ONE) for x in (subjects(removed.vectors), held))
        return pool.take(np.flatnonzero(~removed.within(pool.phrases) & (gone <= kept)))

    points, pools = {}, {}
    for label in np.argsort(having.sum(axis=0), kind="stable").tolist():  # A rare class has first claim on a phrase.
        windows = rng.permutation(np.flatnonzero(having[sample.owners, label]))
        windows = windows[np.argsort(guessed[windows], kind="stable")][: 2 * size]
        leanings = class_probabilities(sample.embeddings[windows], space)[:, label]
        to_cover = np.argsort(leanings < SOME_LEANING, kind="stable")[: size // 2]
        points[label] = subjects(sample.embeddings[windows[to_cover]]), leanings[to_cover]
        own, most = eligible[windows], max(size // 6, _FEWEST_CANDIDATES)
        pools[label] = allowed(candidate_pool(grader, task.cutter, windows[own], leanings[own], most, taken))
    offered = np.concatenate([np.full(len(pool.phrases), label) for label, pool in pools.items()])
    room = task.inherited.room(task.network.config.n_prototypes, pinned.pinned, n_classes)
    quotas = np.bincount(allocate_prototypes(offered, room, pinned.labels.tolist()), minlength=n_classes)
    phrases, labels, chosen = list(pinned.phrases), pinned.labels.tolist(), list(range(pinned.pinned))
    rows = [-1] * pinned.pinned
    for label, pool in sorted(pools.items()):
        picked = greedy_cover(
            *points[label], subjects(sample.embeddings[pool.windows]), pool.grades, held[pinned.labels == label],
            quotas[label], exactly=bool(config.model.n_prototypes),
        )  # fmt: skip
        kept = [*picked, *np.setdiff1d(np.flatnonzero(pool.grades == 0), picked).tolist()]
        chosen += range(len(phrases), len(phrases) + len(picked))
        origins |= {len(phrases) + place: Origin.GUESSED for place, at in enumerate(kept) if guessed[pool.windows[at]]}
        phrases += [pool.phrases[at] for at in kept]
        labels += [label] * len(kept)
        rows += sample.places[sample.owners[pool.windows[kept]]].tolist()
    candidates = Candidates(phrases, np.array(labels, np.int64), pinned.pinned, origins, np.array(rows, np.intp))
    return candidates, np.array(chosen, np.int64)


def _first_params(task: Task) -> Params:
    """Random parameters. Those of the default network are drawn in NumPy, which saves compiling its initialisers."""
    if not task.is_default_network:
        return task.first_params()
    rng, width = np.random.default_rng(task.config.train.seed), MIXTURE_MLP_WIDTH
    layers = {
        "hidden_1": rng.normal(0, 3**-0.5, (3, width)),
        "hidden_2": rng.normal(0, width**-0.5, (width, width)),
        "fractions": rng.normal(0, 0.01, (width, 1)),
        "widths": rng.normal(0, 0.01, (width, 1)),
    }
    mixture = {name: {"kernel": x.astype("f4"), "bias": np.zeros(x.shape[1], "f4")} for name, x in layers.items()}
    prototypes = np.zeros((task.network.config.n_prototypes, task.network.width), np.float32)
    return {"prototypes": prototypes, "constants": score_constants()} | (
        {} if task.targets.several else {"mixture": mixture}
    )


def _with_inherited(params: Params, inherited: Params) -> Params:
    """Copy an earlier model's mixture into `params`, with any parameters that a subclass adds."""
    shapes = [{name: jax.tree.map(np.shape, x) for name, x in tree.items()} for tree in (inherited, params)]
    return params | {
        name: x for name, x in inherited.items() if shapes[0][name] == shapes[1].get(name) and name != "constants"
    }


def default_start(task: Task, sample: WindowSample, space: Params, rare_words: RareWords) -> Progress:
    """Make the default model before its first epoch: real phrases as prototypes, with even weights.

    It may find fewer prototypes than the task's network has, or in an update more.
    """
    n_classes, asked, grader = (
        task.network.n_classes,
        task.config.model.n_prototypes,
        Grader(sample, task.cutter, rare_words),
    )
    sliding = task.cutter.stride or task.cutter.short  # Such windows are no clauses.
    given = (sample.places >= 0) & ~sample.rows.of_origin(Origin.GUESSED)
    found = [] if sliding else find_shortcuts(sample, task.targets.indicators(sample.rows.labels, n_classes), given)
    shortcuts = Candidates([grader.phrase(one.window)[0] for one in found], np.array([one.label for one in found]))
    room = max(asked - n_classes, 0) if asked else len(found)
    pinned = _pinned(task, shortcuts.take(np.arange(min(room, len(found)))))
    stock = list(itertools.chain.from_iterable(one.copies for one in found[:room]))
    candidates, chosen = task.devices.object_from_process_0(_chosen(task, sample, space, grader, pinned, stock))
    check_count(len(chosen), asked, n_classes)

    task, owners = task.with_prototypes(len(chosen)), candidates.labels[chosen]
    params = _with_inherited(_first_params(task), task.inherited.params(len(chosen), n_classes))
    even = even_layer(owners, task.train.labels, task.train.row_weights(task.class_weights), n_classes, task.targets)
    if task.has_fixed_vectors:
        space = add_flattening(space)
    params |= task.devices.from_process_0(space) if task.config.model.adapter else {}
    params |= even.as_params() | {"owners": np.sign(even.kernel)}
    vectors = task.embed(params, task.encoder.read_phrases([candidates.phrases[at] for at in chosen]))
    params["prototypes"] = task.as_prototypes(params, vectors, owners, candidates.typed[chosen])
    noted = [
        {"phrase": phrase, "label": task.classes[one.label].item(), "texts": one.texts, "share": one.share}
        for phrase, one in zip(shortcuts.phrases, found, strict=True)
    ]
    return Progress(candidates, owners, chosen, params, best=params, shortcuts=noted)
