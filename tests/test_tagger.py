"""Which words the tagger takes for names and addresses. A model wrote the texts, and made the people up."""

import pytest

from protolens_jax.data.masking import find_all_details, find_details, mask
from protolens_jax.summary.answers import answered_rows
from protolens_jax.summary.masked import MaskedTexts
from protolens_jax.tagger import tagger
from protolens_jax.text.details import PersonalDetail
from protolens_jax.training.lessons import common_words


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Dear Yevgenia, my parcel is late.", "Dear [name], my parcel is late."),
        ("Oluwadamilare at reception sorted it out.", "[name] at reception sorted it out."),
        ("Sent by Tamsin Orrow", "Sent by [name]"),
        ("John Smith never called, nor did Anjali.", "[name] never called, nor did [name]."),
        ("i spoke to deborah twice about it", "i spoke to [name] twice about it"),
        ("says Mrs O'Dunmarrow, and mr ashgrove", "says Mrs [name], and mr [name]"),
        ("It broke.\nRegards,\nJo van der Ash", "It broke.\nRegards,\n[name]"),
        ("<p>Ask for <b>Ren&eacute;e</b> at the bar</p>", "<p>Ask for <b>[name]</b> at the bar</p>"),
        ("Ask for Sean O&#39;Brien at the desk.", "Ask for [name] at the desk."),
        ("Ask for _Sarah Johnson_ at the desk.", "Ask for _[name]_ at the desk."),
        ("The keys are with Miss Plain.", "The keys are with Miss [name]."),
        ("Der Karton von Frau Ashgrove ist leer", "Der Karton von Frau [name] ist leer"),
        ("I live at 12 High Street, SW1A 1AA", "I live at [address]"),
        ("It went to 908 W. 14th St instead.", "It went to [address] instead."),
        ("they left it outside 63 larkfield crescent again", "they left it outside [address] again"),
        ("Call Margaret Okafor, 6 Larch Road.", "Call [name], [address]."),
    ],
)
def test_people_and_addresses_are_masked(text, shown):
    assert mask(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "We ordered Khachapuri and Lamb Kleftiko.",
        "The train to San Sebastian was late.",
        "Why is Deezer so slow, Google?",
        "a new card in Georgia under the Fair Credit Reporting Act",
        "It has no Bill Pay, unlike KeyBank.\nThanks, Amazon",
        "Tracking for my Visa card has not moved since Monday",
        "Will they mark it as paid in May?",
        "It is a 10 minute drive to the 3rd floor car park.",
        "Vi bestilte rommet i fjor, og frokosten var dessverre både kjedelig og altfor kostbar.",
        "",
    ],
)
def test_dishes_products_firms_and_places_stay(text):
    assert mask(text) == text


def test_a_text_is_tagged_alike_whatever_stands_beside_it(monkeypatch):
    texts = [
        "Thank you, Dr",
        "Lovely room.",
        "",
        "Our waiter Ignatius was kind. " * 9,
        "We waited for 12",
        "Long way round",
    ]
    alone = [find_details(text) for text in texts]
    monkeypatch.setattr(tagger, "_BLOCK", 7)
    assert list(find_all_details(texts)) == alone
    assert [len(details) for details in alone] == [0, 0, 0, 9, 0, 0]


def test_a_summary_masks_a_rare_name_in_every_spelling_and_leaves_a_common_word():
    texts = ["I spoke to Mrs Okönkwo.", "the okönkwo account", "OK&Ouml;NKWO ROOM", "Mr Price left.", "Price is \ud83d"]
    shown = ["I spoke to Mrs [name].", "the [name] account", "[name] ROOM", "Mr [name] left.", "Price is  "]
    assert MaskedTexts(texts, range(5)).wholes(range(5)) == shown


@pytest.mark.parametrize(("name", "elsewhere"), [("Νίκος", "ΝΊΚΟΣ"), ("İlkay", "İlkay"), ("Weißkopf", "WEISSKOPF")])
def test_a_recurring_name_is_masked_however_its_letters_change_case(name, elsewhere, monkeypatch):
    tagged = [[PersonalDetail(0, len(name), "name")], []]
    monkeypatch.setattr("protolens_jax.summary.masked.find_all_details", lambda texts: tagged[: len(list(texts))])
    texts = [f"{name} helped.", f"{elsewhere}'s advice"]
    assert MaskedTexts(texts, range(2)).wholes(range(2)) == ["[name] helped.", "[name]'s advice"]


def test_a_students_words_hold_no_name_and_no_possessive_of_one():
    words = common_words([f"On day {n} I spoke to Mrs Okonkwo. Mrs Okonkwo's reply was late." for n in range(4)])
    assert "reply" in words
    assert [word for word in words if "okonkwo" in word] == []


def test_scores_and_faces_are_answers():
    assert answered_rows(["0", "-1", "*****", ":(", "<3", "n/a"]).tolist() == [0, 1, 2, 3, 4]
