"""The default model before its first epoch: real phrases as prototypes, with even weights."""

import itertools

import jax
import numpy as np

from protolens_jax.data.masking import Masker
from protolens_jax.data.splits import Origin
from protolens_jax.heads.linear import even_layer
from protolens_jax.model.network import MIXTURE_MLP_WIDTH, score_constants
from protolens_jax.runtime.space import centred, leanings_of, subjects_of
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.anchors import deal
from protolens_jax.training.candidates import Candidates, phrase_key
from protolens_jax.training.phrases import Grader
from protolens_jax.training.progress import Progress
from protolens_jax.training.sample import Sample, phrase_embeddings
from protolens_jax.training.selection import SOME_LEANING, Pool, covering, pool_of
from protolens_jax.training.setup import Setup
from protolens_jax.training.shortcuts import find_shortcuts
from protolens_jax.training.sizing import check_count
from protolens_jax.training.task import Task

_LIKE_A_REMOVED_ONE = 0.5
"""A phrase is banned if its subject has this cosine with a removed one's, and is nearer to that than to any other."""
_FEWEST_CANDIDATES = 64
"""For a class, however many classes there are."""


def _pinned(setup: Setup, shortcuts: Candidates) -> Candidates:
    """The phrases that are prototypes whatever else is: an earlier model's, typed ones, and then shortcuts."""
    rows = [(prototype.phrase, prototype.owner) for prototype in setup.inherited.prototypes]
    keys = {phrase_key(phrase, setup.cutter) for phrase, _ in rows}
    origins = {at: Origin.TYPED for at, prototype in enumerate(setup.inherited.prototypes) if prototype.typed}
    for at, (phrase, label) in enumerate(
        [*setup.typed, *zip(shortcuts.phrases, shortcuts.labels.tolist(), strict=True)]
    ):
        if (key := phrase_key(phrase, setup.cutter)) not in keys and not setup.inherited.bans([phrase])[0]:
            keys.add(key)
            origins |= {len(rows): Origin.TYPED} if at < len(setup.typed) else {}
            rows.append((phrase, label))
    labels = np.array([label for _, label in rows], np.int64)
    return Candidates([phrase for phrase, _ in rows], labels, len(rows), origins)


def _chosen(
    task: Task, setup: Setup, sample: Sample, space: Params, grader: Grader, pinned: Candidates, stock: list[int]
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
    taken = {phrase_key(phrase, setup.cutter) for phrase in pinned.phrases}

    def allowed(pool: Pool) -> Pool:
        if (removed := setup.inherited.provenance.removed) is None or not pool.phrases:
            return pool
        own = subjects(sample.embeddings[pool.windows])
        gone, kept = ((own @ x.T).max(axis=1, initial=_LIKE_A_REMOVED_ONE) for x in (subjects(removed.vectors), held))
        return pool.take(np.flatnonzero(~removed.within(pool.phrases) & (gone <= kept)))

    points, pools = {}, {}
    for label in np.argsort(having.sum(axis=0), kind="stable").tolist():  # A rare class has first claim on a phrase.
        windows = rng.permutation(np.flatnonzero(having[sample.owners, label]))
        windows = windows[np.argsort(guessed[windows], kind="stable")][: 2 * size]
        leanings = leanings_of(centred(sample.embeddings[windows], space), space)[:, label]
        to_cover = np.argsort(leanings < SOME_LEANING, kind="stable")[: size // 2]
        points[label] = subjects(sample.embeddings[windows[to_cover]]), leanings[to_cover]
        own, most = eligible[windows], max(size // 6, _FEWEST_CANDIDATES)
        pools[label] = allowed(pool_of(grader, setup.cutter, windows[own], leanings[own], most, taken))
    offered = np.concatenate([np.full(len(pool.phrases), label) for label, pool in pools.items()])
    room = setup.inherited.room(task.network.config.n_prototypes, pinned.pinned, n_classes)
    quotas = np.bincount(deal(offered, room, pinned.labels.tolist()), minlength=n_classes)
    phrases, labels, chosen = list(pinned.phrases), pinned.labels.tolist(), list(range(pinned.pinned))
    rows = [-1] * pinned.pinned
    for label, pool in sorted(pools.items()):
        picked = covering(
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
    if not task.is_plain:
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
    """`params` with an earlier model's mixture, and with any parameters that a subclass adds."""
    shapes = [{name: jax.tree.map(np.shape, x) for name, x in tree.items()} for tree in (inherited, params)]
    return params | {
        name: x for name, x in inherited.items() if shapes[0][name] == shapes[1].get(name) and name != "constants"
    }


def first_progress(task: Task, setup: Setup, sample: Sample, space: Params, masker: Masker) -> Progress:
    """It may find fewer prototypes than the task's network has, or in an update more."""
    n_classes, asked, grader = (
        task.network.n_classes,
        task.config.model.n_prototypes,
        Grader(sample, setup.cutter, masker),
    )
    sliding = setup.cutter.stride or setup.cutter.short  # Such windows are no clauses.
    given = (sample.places >= 0) & ~sample.rows.of_origin(Origin.GUESSED)
    found = [] if sliding else find_shortcuts(sample, task.targets.indicators(sample.rows.labels, n_classes), given)
    shortcuts = Candidates([grader.phrase(one.window)[0] for one in found], np.array([one.label for one in found]))
    room = max(asked - n_classes, 0) if asked else len(found)
    pinned = _pinned(setup, shortcuts.take(np.arange(min(room, len(found)))))
    stock = list(itertools.chain.from_iterable(one.copies for one in found[:room]))
    candidates, chosen = task.devices.object_of_the_first(_chosen(task, setup, sample, space, grader, pinned, stock))
    check_count(len(chosen), asked, n_classes)

    task, owners = task.with_prototypes(len(chosen)), candidates.labels[chosen]
    params = _with_inherited(_first_params(task), setup.inherited.params(len(chosen), n_classes))
    even = even_layer(owners, task.train.labels, task.train.row_weights(task.class_weights), n_classes, task.targets)
    params |= task.devices.of_the_first(space) if task.config.model.adapter else {}
    params |= even.as_params() | {"owners": np.sign(even.kernel)}
    vectors = task.embed(params, task.encoder.read_phrases([candidates.phrases[at] for at in chosen]))
    params["prototypes"] = task.as_prototypes(params, vectors, owners, candidates.typed[chosen])
    noted = [
        {"phrase": phrase, "label": setup.classes[one.label].item(), "texts": one.texts, "share": one.share}
        for phrase, one in zip(shortcuts.phrases, found, strict=True)
    ]
    return Progress(candidates, owners, chosen, params, best=params, shortcuts=noted)
