"""Read the model-written sentences from which the topic reader learns, and fill their slots."""

import random
import re
from pathlib import Path
from typing import NamedTuple

from protolens_jax.reader.sentences import is_held_out, read_lines
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.visible import one_line
from protolens_jax.topics.heads import Reach, Role
from protolens_jax.topics.reader import split_words

_MARKS = {
    "=": Reach.HEADLINE,
    "%": Reach.JUDGEMENT,
    "~": Reach.DETAIL,
    "<": Reach.BACK,
    "!": Reach.VERDICT,
    "0": Reach.EMPTY,
}
_ROLES = {"*": Role.TOPIC, "^": Role.ASIDE, "_": Role.IDIOM}
"""A word has the role of the sign on each side of it."""
_SIGNS_OF_SLOTS = {"thing": "*", "things": "*", "quality": "*", "place": "*", "venue": "^"}
_SLOT = re.compile(r"\{([a-z]+)\}")
_MARKED_WORD = re.compile(r"([*^_])([^\s*^_]+)\1")
_FILLINGS = 16
"""A sentence with slots is filled this many times."""
_REWORDINGS = 4
"""Any other is used this many times."""
_HELD_OUT_EVERY = 8
_OPENINGS = ("and", "but", "But", "And", "so", "Also,", "although", "because", "Then", "However,", "plus", "though")
"""With one of these before it, a clause can no longer stand alone."""
_SHARE_OPENED = 0.2
_SHARE_UNFINISHED = 0.3


class TopicSentence(NamedTuple):
    words: list[str]
    roles: list[Role]
    reach: Reach


class Point(NamedTuple):
    """Sentences that all say one thing, and the subject that it is about."""

    subject: str
    wordings: list[str]


def read_points(folder: Path) -> list[Point]:
    points = []
    for path in sorted(folder.glob("*.txt")):
        subject = None
        for line in read_lines(path):
            mark, _, text = line.partition(" ")
            if mark == "#":
                subject = text
            elif mark in ("+", "-", "?") and subject and " | " in text:
                points.append(Point(subject, text.split(" | ")))
            else:
                raise ProtoLensError(
                    f"In {path}, {one_line(line, 60)!r} must be # and a subject, or else follow such a line and have "
                    "one of + - ?, a space and wordings with | between them."
                )
    if not points:
        raise ProtoLensError(f"{folder} has no .txt files of points.")
    return points


def _fill(frame: str, fillers: dict[str, list[str]], rng: random.Random) -> str:
    def choose(slot: re.Match[str]) -> str:
        sign = _SIGNS_OF_SLOTS.get(slot[1], "")
        return " ".join(sign + word + sign for word in rng.choice(fillers[slot[1]]).split())

    return _SLOT.sub(choose, frame)


def _reword(text: str, reach: Reach, rng: random.Random) -> tuple[str, Reach]:
    """Now and then, make a sentence look as it would if it had been cut from a longer one."""
    if rng.random() < _SHARE_UNFINISHED:
        text = text.rstrip(".!") + rng.choice(["", ",", "...", "!!"])
    if rng.random() < _SHARE_OPENED:
        return f"{rng.choice(_OPENINGS)} {text}", max(reach, Reach.DETAIL)
    return text, reach


def _parse(text: str, reach: Reach) -> TopicSentence:
    words = []
    roles = []
    for word in split_words(text):
        marked = _MARKED_WORD.search(word)
        words.append(_MARKED_WORD.sub(r"\2", word))
        roles.append(_ROLES[marked[1]] if marked else Role.OTHER)
    return TopicSentence(words, roles, reach)


def read_topic_sentences(folder: Path, *, held_out: bool) -> list[TopicSentence]:
    """Give the sentences for training, or those for validation. No line gives both."""
    fillers = {path.stem: read_lines(path) for path in (folder / "fillers").glob("*.txt")}
    sentences = []
    for path in sorted(folder.glob("*.txt")):
        for line in read_lines(path):
            mark, _, frame = line.partition(" ")
            slots = _SLOT.findall(frame)
            if mark not in _MARKS or not set(slots) <= set(fillers):
                raise ProtoLensError(
                    f"In {path}, {one_line(line, 60)!r} must start with one of {' '.join(_MARKS)}, and have no other "
                    f"slots than {', '.join(fillers)}."
                )
            if is_held_out(line, _HELD_OUT_EVERY) == held_out:
                rng = random.Random(line)
                for _ in range(_FILLINGS if slots else _REWORDINGS):
                    sentences.append(_parse(*_reword(_fill(frame, fillers, rng), _MARKS[mark], rng)))
    if not sentences:
        raise ProtoLensError(f"{folder} has too few sentences.")
    return sentences
