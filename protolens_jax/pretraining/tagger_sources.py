"""Gather the tagger's frames from the model-written sentences and from public texts."""

import itertools
import json
import random
import re
from collections.abc import Sequence
from pathlib import Path

from protolens_jax.data.files import write_text
from protolens_jax.pretraining.fillers import vary_spelling
from protolens_jax.pretraining.name_teacher import frames_by_teacher
from protolens_jax.pretraining.sources import read_public_texts
from protolens_jax.pretraining.tagger_examples import Frames
from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.sentences import Sentence, is_held_out, read_lines
from protolens_jax.text.cutter import Cutter

_LONGEST_ANSWER = 4
"""Up to this many words serve as a short answer that is no placeholder."""
_SHORT_REPEATS = 3
_TITLE_REPEATS = 8
"""Any word after a title is a name, which takes many examples to learn."""
_JUMBLED = 30_000
_COMPOUNDS = 0.15
_PEOPLE = re.compile(
    r"\b(?:s?he|him|(?:the|our|my) (?:waiter|waitress|server|manager|driver|nurse|agent|doctor|friend|wife|husband))\b"
    r"(?!['\u2019])",
    re.IGNORECASE,
)
_THINGS = re.compile(
    r"\b(?:it|this (?:place|hotel|restaurant|company|store|shop|bank))\b(?!['\u2019])|(?<=\bthe )[a-z]{4,}\b",
    re.IGNORECASE,
)
"""Words that stand where a person's or a thing's name could. A slot in their place makes a further frame."""


def read_texts_without_names(data: Path) -> list[str]:
    """Read the public texts whose publishers took the names out. GoEmotions marks where each stood."""
    comments = read_public_texts(data, "go_emotions/train.jsonl.gz")
    questions = read_public_texts(data, "banking77/train.csv.gz")
    complaints = read_public_texts(data, "cfpb/all.csv.gz")
    sentences = [text[start:end] for text in complaints for start, end in Cutter().sentence_spans(text)]
    return [text.replace("[NAME]", "{name}") for text in comments if "[RELIGION]" not in text] + questions + sentences


def _taught_frames(public: Sequence[Sentence], kept: Path) -> list[str]:
    """Have the teacher find the names, unless an earlier run has `kept` what it found."""
    if not kept.exists():
        write_text(kept, json.dumps(list(frames_by_teacher([sentence.text for sentence in public]))))
    return list(json.loads(kept.read_bytes()))


def _with_slots(sentences: Sequence[str], stand_ins: re.Pattern[str], slots: list[str]) -> list[str]:
    """Make a frame for each of the `stand_ins` in each sentence, with the `slots` in turn."""
    in_turn = itertools.cycle(slots)
    return [
        sentence[: found.start()] + next(in_turn) + sentence[found.end() :]
        for sentence in sentences
        for found in stand_ins.finditer(sentence)
    ]


def _new_word(words: Sequence[str], rng: random.Random) -> str:
    """Draw one of the words, a new spelling or a compound."""
    word = vary_spelling(rng.choice(words), rng.choice(words), rng)
    is_a_compound = word.isalpha() and rng.random() < _COMPOUNDS
    return word + rng.choice(words).lower() if is_a_compound else word


def _jumble_other_languages(lines: Sequence[str]) -> list[str]:
    """Make frames of these lines' words and of new spellings. Otherwise any unknown word would look like a name."""
    rng = random.Random(0)
    words = [word for line in lines for word in line.split()[1:] if "{" not in word]
    frames = []
    for _ in range(_JUMBLED):
        drawn = [_new_word(words, rng) for _ in range(rng.randint(4, 18))]
        place = rng.randint(1, len(drawn))
        slots_and_words = ["{name}", "{name}", "{place}", *rng.choices(words, k=3)]
        drawn.insert(place, rng.choice(slots_and_words))

        place = rng.randint(1, len(drawn))
        number = rng.randrange(10 ** rng.randint(1, 4))
        drawn.insert(place, rng.choice([str(number), "-", "", ""]))
        frame = " ".join(drawn)
        frames.append(frame[0].upper() + frame[1:])
    return frames


def _short_answers(sentences: Sequence[str], placeholders: Sequence[str]) -> list[str]:
    """Take the short sentences, a few words from each longer one, and every single word."""
    rng = random.Random(0)
    short = []
    fragments = []
    for words in map(str.split, sentences):
        if len(words) <= _LONGEST_ANSWER:
            short.append(" ".join(words))
        else:
            start = rng.randrange(len(words) - 1)
            fragments.append(" ".join(words[start : start + rng.randint(2, _LONGEST_ANSWER)]))
    single = sorted({word for text in sentences for word in text.split() if word.isalpha() and word.islower()})
    also_placeholders = {text.lower().rstrip(".") for text in placeholders}
    answers = [*short * _SHORT_REPEATS, *fragments, *single]
    return [answer for answer in answers if answer.lower().rstrip(".") not in also_placeholders]


def _read_frames(path: Path) -> list[str]:
    return [line.replace("\\n", "\n") for line in read_lines(path)]


def gather_frames(
    sentences: Path, written: Sequence[Sentence], public: Sequence[Sentence], without_names: list[str], kept: Path
) -> Frames:
    paths = sorted((sentences / "names").glob("*.txt"))
    for_the_tagger = [frame for path in paths for frame in _read_frames(path)]
    foreign = _read_frames(sentences / "names" / "other-languages.txt")
    placeholders = [sentence.text for sentence in written if sentence.parts[0].kind == Kind.PLACEHOLDER]
    opinions = [sentence.text for sentence in written if sentence.parts[0].kind != Kind.PLACEHOLDER]
    others = list(dict.fromkeys([*opinions, *without_names, *_taught_frames(public, kept)]))
    plain = [frame for frame in others if "{name}" not in frame]

    return Frames(
        written=for_the_tagger + [frame for frame in for_the_tagger if "{surname}" in frame] * _TITLE_REPEATS,
        named=[frame for frame in others if "{name}" in frame],
        people=_with_slots(plain, _PEOPLE, ["{name}"]),
        things=_with_slots(plain, _THINGS, ["{dish}", "{product}", "{dish}", "{firm}", "{place}", "{word}"]),
        foreign=_jumble_other_languages([line for line in foreign if not is_held_out(line)]),
        plain=plain,
        answers=_short_answers(opinions + for_the_tagger, placeholders),
        placeholders=placeholders,
    )


def split_frames(frames: Frames) -> tuple[Frames, Frames]:
    """Give the frames for training, and those for validation."""
    training = [list(itertools.filterfalse(is_held_out, of_a_kind)) for of_a_kind in frames]
    validation = [list(filter(is_held_out, of_a_kind)) for of_a_kind in frames]
    return Frames(*training), Frames(*validation)
