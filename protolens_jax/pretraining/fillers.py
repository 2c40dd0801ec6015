"""Draw names, addresses and the things that look like them, to fill the slots of the tagger's sentences."""

import random
import re
from pathlib import Path

from faker import Faker

from protolens_jax.reader.sentences import is_held_out, read_lines

_ENGLISH_SPEAKING = ("en_US", "en_GB", "en_IE", "en_NZ", "en_IN")
_EUROPEAN = ("de_DE", "fr_FR", "es_ES", "it_IT", "nl_NL", "sv_SE", "no_NO")
_OTHER_NAMES = ("es_MX", "pt_BR", "da_DK", "fi_FI", "pl_PL", "cs_CZ", "ro_RO", "hu_HU", "tr_TR", "id_ID", "ru_RU")
_ROMANISED = ("ja_JP", "zh_CN")
_DRAWS = 1500
"""This many names and addresses are drawn for each of Faker's locales."""
_WRITTEN_SHARE = 0.35
"""This share of the names and addresses are model-written, and the rest are Faker's."""
_SPLICED_SHARE = 0.25
"""This share of the names and things get a new spelling, so that the tagger cannot learn them all by heart."""
_SWAPPED_SHARE = 0.04
"""This share of the names are some thing's, so that the words around a name can overrule its spelling."""
_THINGS = ("dish", "product", "firm", "place")
_NAME_FORMS = (
    *["{first}"] * 9,
    *["{first} {last}"] * 7,
    "{last}",
    "{first} {initial}",
    "{first} {initial}. {last}",
    "{initial}. {last}",
    "{first} {middle} {last}",
    "{first} {other}-{last}",
)


def _draw_from_faker(locales: tuple[str, ...], method: str) -> list[str]:
    drawn = []
    for seed, locale in enumerate(locales):
        faker = Faker(locale)
        faker.seed_instance(seed)
        drawn += [getattr(faker, method)().replace("\n", ", ").strip() for _ in range(_DRAWS)]
    return drawn


def vary_spelling(filler: str, other: str, rng: random.Random) -> str:
    """Sometimes join the start of a filler to the end of another."""
    if rng.random() >= _SPLICED_SHARE:
        return filler
    ending = other.split()[-1].lower()
    return filler[: rng.randint(3, 5)].rstrip() + ending[len(ending) // 2 :]


def _faker_fillers() -> dict[str, list[str]]:
    named_in = (*["en_US"] * 6, *_ENGLISH_SPEAKING, *_EUROPEAN, *_OTHER_NAMES)
    housed_in = ("en_AU", "en_CA", *_ENGLISH_SPEAKING, *_EUROPEAN)
    return {
        "first": _draw_from_faker(named_in, "first_name") + _draw_from_faker(_ROMANISED, "first_romanized_name"),
        "last": _draw_from_faker(named_in, "last_name") + _draw_from_faker(_ROMANISED, "last_romanized_name"),
        "address": _draw_from_faker(housed_in, "street_address"),
    }


class Fillers:
    """Draws a filler for a slot. Those for validation, which are `held_out`, are real and never fill a training
    sentence.
    """

    def __init__(self, sentences: Path, *, held_out: bool) -> None:
        def own_share(fillers: list[str]) -> list[str]:
            return [filler for filler in fillers if is_held_out(filler) == held_out]

        self._held_out = held_out
        paths = sorted((sentences / "names" / "fillers").glob("*.txt"))
        self._written = {path.stem: own_share(read_lines(path)) for path in paths}
        self._faker = {slot: own_share(fillers) for slot, fillers in _faker_fillers().items()}
        if not held_out:
            self._drop_things_with_full_names()

    def _drop_things_with_full_names(self) -> None:
        """A firm may be called "John Lewis", but to learn that is to leave every John Lewis unmasked."""
        firsts = {*self._written["first"], *self._faker["first"]}
        lasts = {*self._written["last"], *self._faker["last"]}

        def is_a_full_name(thing: str) -> bool:
            words = thing.split()
            return len(words) > 1 and words[0] in firsts and words[1] in lasts

        for slot in _THINGS:
            self._written[slot] = [thing for thing in self._written[slot] if not is_a_full_name(thing)]

    def _personal(self, slot: str, rng: random.Random) -> str:
        source = self._written if rng.random() < _WRITTEN_SHARE else self._faker
        return rng.choice(source[slot])

    def _one_name(self, slot: str, rng: random.Random) -> str:
        if not self._held_out and rng.random() < _SWAPPED_SHARE:
            return rng.choice(self._written[rng.choice(_THINGS)]).split()[0].title()
        return self._varied(self._personal(slot, rng), self._personal(slot, rng), rng)

    def _varied(self, filler: str, other: str, rng: random.Random) -> str:
        return filler if self._held_out else vary_spelling(filler, other, rng)

    def _name(self, rng: random.Random) -> str:
        firsts = {part: self._one_name("first", rng) for part in ("first", "middle")}
        lasts = {part: self._one_name("last", rng) for part in ("last", "other")}
        return rng.choice(_NAME_FORMS).format(**firsts, **lasts, initial=firsts["middle"][0])

    def _address(self, rng: random.Random) -> str:
        def another_number(number: re.Match[str]) -> str:
            return str(rng.randrange(1, 10 ** rng.randint(1, max(len(number[0]), 2))))

        return re.sub(r"\b\d+\b", another_number, self._personal("address", rng))

    def draw(self, slot: str, rng: random.Random) -> str:
        match slot:
            case "name":
                return self._name(rng)
            case "first" | "last":
                return self._one_name(slot, rng)
            case "surname":
                return rng.choice(self._written[slot]) if rng.random() < 0.5 else self._one_name("last", rng)
            case "address":
                return self._address(rng)
            case _:
                return self._varied(rng.choice(self._written[slot]), rng.choice(self._written[slot]), rng)
