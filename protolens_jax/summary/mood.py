"""The model that tells praise from complaint where there are no labels. It is an ordinary one, kept in the cache.

It trains on made-up clauses alone, so it is the same for all texts, and next month's are judged as this month's were.
"""

import hashlib
import itertools
import shutil
import sys
import warnings
from collections.abc import Callable, Sequence

import filelock

from protolens_jax.config import ENGLISH, Config
from protolens_jax.encoders.cache import cache_folder, writable_folder
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning
from protolens_jax.runtime.model import FORMAT, Model
from protolens_jax.storage.models import load_model, save_model
from protolens_jax.training import made_up
from protolens_jax.training.sizing import windows_per_text

LABELS = {made_up.COMPLAINT: "negative", made_up.PRAISE: "positive", made_up.FACT: "neutral"}
NEUTRAL = LABELS[made_up.FACT]
MOOD_SETTINGS = {"encoder.name": ENGLISH, "encoder.tuned_layers": 0, "windows.length": 12}
_WORTH_A_STUDENT = 120_000
"""Teaching a student takes about as long as reading this many clauses with the transformer."""
_TAUGHT = 60_000
"""The student learns from about this many clauses."""


def _kept(name: str, made_from: Sequence[str], make: Callable[[], Model]) -> Model:
    """The model in the cache that was made from these strings. `make` makes it if it is missing or damaged."""
    digest = hashlib.sha256(ascii([FORMAT, MOOD_SETTINGS, *made_from]).encode()).hexdigest()[:24]
    folder = writable_folder(cache_folder(), "summaries") / f"{name}-{digest}"
    with filelock.FileLock(folder.with_suffix(".lock")):
        try:
            return load_model(folder)
        except ProtoLensError:
            shutil.rmtree(folder, ignore_errors=True)
            save_model(make(), folder)
            return load_model(folder)


def mood_model(texts: Sequence[str], sample: Sequence[str], *, progress: bool) -> tuple[Model, Model]:
    """The model, and what reads the `texts`. For many, that is its student, which learns from their `sample`."""
    frames, facts = made_up.in_frames(made_up.EVERYDAY_THINGS), made_up.plain_facts()
    clauses, labels = [*frames.clauses, *facts], [*map(LABELS.__getitem__, frames.moods), *[NEUTRAL] * len(facts)]

    def trained() -> Model:
        from protolens_jax.training.fit import fit_labelled  # It imports JAX.

        if progress:
            print("Training the model of praise and complaint. This is done only once.", file=sys.stderr)
        return fit_labelled(Config().updated(MOOD_SETTINGS), clauses, labels, verbose=False, notices=False).model

    teacher = _kept("mood", clauses, trained)
    each = windows_per_text(teacher.cutter, sample)
    if each * len(texts) < _WORTH_A_STUDENT:
        return teacher, teacher
    taught = list(itertools.islice(sample, round(_TAUGHT / each)))

    def student() -> Model:
        from protolens_jax.training.speed_up import speed_up

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ProtoLensWarning)
            return speed_up(teacher, taught, None, None, progress=progress)

    # A student needs many different texts to learn from.
    return teacher, _kept("student", [*clauses, *taught], student) if len(set(taught)) > 100 else teacher
