"""The default model before its first step: a trained leaning, and real phrases as prototypes."""

import jax
import numpy as np

from protolens_jax.data.labels import number_labels
from protolens_jax.data.masking import Masker
from protolens_jax.data.splits import Origin
from protolens_jax.heads.linear import even_layer
from protolens_jax.model.leaning import subject_width
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.space import centred, leanings_of, subjects_of
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.anchors import deal
from protolens_jax.training.candidates import Candidates, phrase_key
from protolens_jax.training.carry_over import room_for_more
from protolens_jax.training.leaning import subject_axes, trained_leaning
from protolens_jax.training.phrases import Grader
from protolens_jax.training.progress import Progress
from protolens_jax.training.reshaping import resized_params
from protolens_jax.training.sample import Sample, phrase_embeddings, sample_of
from protolens_jax.training.selection import SOME_LEANING, covering, pool_of
from protolens_jax.training.setup import Setup
from protolens_jax.training.shortcuts import find_shortcuts
from protolens_jax.training.sizing import TOO_FEW_PHRASES, check_count
from protolens_jax.training.task import Task

_LIKE_A_REMOVED_ONE = 0.5
_BLOCK = 50_000


def _earlier_space(earlier: Model | None, classes: np.ndarray) -> Params:
    """An earlier model's subjects and leaning, as they were before it learned from its held-out rows."""
    if earlier is None or "leaning" not in earlier.params:
        return {}
    params, places = earlier.params, [*number_labels(earlier.classes.tolist(), classes), len(classes)]
    leaning = earlier.provenance.validated or params["leaning"]
    layer = {name: np.repeat(x.mean(-1, keepdims=True), len(classes) + 1, -1) for name, x in leaning["classes"].items()}
    for name, x in leaning["classes"].items():
        layer[name][..., places] = x
    whitening = params["whitening"][:, : subject_width(len(params["centre"]), len(classes))]
    return {"centre": params["centre"], "whitening": whitening, "leaning": leaning | {"classes": layer}}


def _pinned(setup: Setup, found: Candidates) -> Candidates:
    """The phrases that are prototypes whatever else is: an earlier model's, typed ones, and then these others."""
    earlier, rows, origins = setup.earlier, list[tuple[str, int]](), dict[int, Origin]()
    if earlier is not None:
        places = number_labels(earlier.classes.tolist(), setup.classes)
        rows = [(prototype.phrase, places[prototype.owner]) for prototype in earlier.prototypes]
    keys = {phrase_key(phrase, setup.cutter) for phrase, _ in rows}
    removed = None if earlier is None else earlier.provenance.removed
    for at, (phrase, label) in enumerate([*setup.typed, *zip(found.phrases, found.labels.tolist(), strict=True)]):
        if (key := phrase_key(phrase, setup.cutter)) not in keys and not (removed and removed.within([phrase])[0]):
            keys.add(key)
            origins |= {len(rows): Origin.TYPED} if at < len(setup.typed) else {}
            rows.append((phrase, label))
    return Candidates(
        [phrase for phrase, _ in rows], np.array([label for _, label in rows], np.int64), len(rows), origins
    )


def _chosen(
    task: Task, setup: Setup, sample: Sample, space: Params, grader: Grader, pinned: Candidates, stock: list[int]
) -> tuple[Candidates, np.ndarray]:
    """The candidates, and the places of the prototypes among them. The `stock` windows are copies of shortcuts."""
    config, n_classes, rng = task.config, task.network.n_classes, np.random.default_rng(task.config.train.seed)
    blocks = (sample.embeddings[start : start + _BLOCK] for start in range(0, len(sample.embeddings), _BLOCK))
    leanings = np.concatenate([leanings_of(centred(block, space), space).astype(np.float16) for block in blocks])
    having, size = task.targets.indicators(sample.rows.labels, n_classes), max(config.align.sample // n_classes, 64)

    typed, guessed = (sample.rows.of_origin(origin)[sample.owners] for origin in (Origin.TYPED, Origin.GUESSED))
    origins, eligible = dict(pinned.origins), ~typed
    eligible[stock] = False

    def subjects(embeddings: np.ndarray) -> np.ndarray:
        return subjects_of(centred(embeddings, space), space)

    held, taken = (
        subjects(phrase_embeddings(task, pinned.phrases)),
        {phrase_key(x, setup.cutter) for x in pinned.phrases},
    )
    removed, points, pools = None if setup.earlier is None else setup.earlier.provenance.removed, {}, {}
    for label in np.argsort(having.sum(axis=0), kind="stable").tolist():  # A rare class has first claim on a phrase.
        windows = rng.permutation(np.flatnonzero(having[sample.owners, label]))
        windows = windows[np.argsort(guessed[windows], kind="stable")]
        own = leanings[windows, label].astype(np.float32)
        points[label] = windows[np.argsort(own < SOME_LEANING, kind="stable")[: 4 * size // 5]]
        pool = pool_of(
            grader, setup.cutter, windows[eligible[windows]], own[eligible[windows]], max(size // 4, 64), taken
        )
        if removed is not None and pool.phrases:
            own = subjects(sample.embeddings[pool.windows])
            gone, kept = (
                (own @ x.T).max(axis=1, initial=_LIKE_A_REMOVED_ONE) for x in (subjects(removed.vectors), held)
            )
            pool = pool.take(np.flatnonzero(~removed.within(pool.phrases) & (gone <= kept)))
        pools[label] = pool
    offered = np.concatenate([np.full(len(pool.phrases), label) for label, pool in pools.items()])
    room = room_for_more(task.network.config.n_prototypes, pinned.pinned, setup.earlier, n_classes)
    quotas = np.bincount(deal(offered, room, pinned.labels.tolist()), minlength=n_classes)
    phrases, labels, chosen = list(pinned.phrases), pinned.labels.tolist(), list(range(pinned.pinned))
    for label, pool in sorted(pools.items()):
        picked = covering(
            subjects(sample.embeddings[points[label]]), leanings[points[label], label].astype(np.float32),
            subjects(sample.embeddings[pool.windows]), pool.grades, held[pinned.labels == label], quotas[label],
            exactly=bool(config.model.n_prototypes),
        )  # fmt: skip
        kept = [*picked, *np.setdiff1d(np.flatnonzero(pool.grades == 0), picked).tolist()]
        chosen += range(len(phrases), len(phrases) + len(picked))
        origins |= {len(phrases) + place: Origin.GUESSED for place, at in enumerate(kept) if guessed[pool.windows[at]]}
        phrases += [pool.phrases[at] for at in kept]
        labels += [label] * len(kept)
    return Candidates(phrases, np.array(labels, np.int64), pinned.pinned, origins), np.array(chosen, np.int64)


def _carried_params(earlier: Model, params: Params, k: int, n_classes: int) -> Params:
    """Those of the mixture, and any that a subclass adds."""
    old = resized_params(earlier, range(len(earlier.prototypes)), k - len(earlier.prototypes), n_classes)
    shapes = [{name: jax.tree.map(np.shape, x) for name, x in tree.items()} for tree in (old, params)]
    return {name: x for name, x in old.items() if shapes[0][name] == shapes[1].get(name)}


def start(task: Task, setup: Setup, masker: Masker) -> Progress:
    """It may find fewer prototypes than the task's network has, or for an earlier model more."""
    sample, n_classes = sample_of(task), task.network.n_classes
    if not len(sample.embeddings):
        raise ProtoLensError(TOO_FEW_PHRASES)
    space = _earlier_space(setup.earlier, setup.classes) or subject_axes(sample.embeddings, n_classes)
    space["leaning"] = trained_leaning(task, sample, space)
    space = task.devices.of_the_first(space)

    grader = Grader(sample, setup.cutter, masker)
    sliding = setup.cutter.stride or setup.cutter.short  # Such windows are no clauses.
    found = [] if sliding else find_shortcuts(sample, task.targets.indicators(sample.rows.labels, n_classes))
    shortcuts = Candidates([grader.phrase(one.window)[0] for one in found], np.array([one.label for one in found]))
    room = max(task.network.config.n_prototypes - n_classes, 0) if task.config.model.n_prototypes else len(found)
    pinned = _pinned(setup, shortcuts.take(np.arange(min(room, len(found)))))
    stock = [window for one in found[:room] for window in one.copies]
    candidates, chosen = task.devices.object_of_the_first(_chosen(task, setup, sample, space, grader, pinned, stock))
    check_count(len(chosen), task.config.model.n_prototypes, n_classes)

    task, owners = task.with_prototypes(len(chosen)), candidates.labels[chosen]
    params = task.first_params()
    if setup.earlier is not None:
        params |= _carried_params(setup.earlier, params, len(chosen), n_classes)
    even = even_layer(owners, task.train.labels, task.train.row_weights(task.class_weights), n_classes, task.targets)
    params |= (space if task.config.model.adapter else {}) | even.as_params() | {"owners": np.sign(even.kernel)}
    params["prototypes"] = task.embed(params, task.encoder.read_phrases([candidates.phrases[at] for at in chosen]))
    noted = [
        {"phrase": phrase, "label": setup.classes[one.label].item(), "texts": one.texts, "share": one.share}
        for phrase, one in zip(shortcuts.phrases, found, strict=True)
    ]
    return Progress(candidates, owners, chosen, params, best=params, shortcuts=noted)
