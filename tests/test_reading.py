"""Texts are read as people write them: lists, wrapped lines, run-on sentences, replies and tags."""

import textwrap
import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from synthetic import PHRASES, write_csv

from protolens_jax import ProtoLensWarning
from protolens_jax.cli.main import main
from protolens_jax.data.masking import find_details
from protolens_jax.legacy.cutters import cutter_of
from protolens_jax.text.cutter import Cutter

ITEMS = ["Slow wifi", "Noisy street", "The breakfast was delicious", "Great location"]
PROSE = (
    "We booked two nights in London for the wedding of Anna and Tom. The room was not what we had been promised - it "
    "had no window, and I asked for room 12. Nobody called back until Friday."
)
GMAIL = "On Tue, 1 Oct 2024 at 09:14, Front Desk <desk@example.org> wrote:"
OUTLOOK = "From: Front Desk <desk@example.org>\nSent: Tuesday, October 1, 2024 9:14 AM\nTo: Guest\nSubject: RE: Stay"
REPLIES = [
    "{reply}\n\n" + GMAIL + "\n> {quote}\n>\n>> {quote}",
    "{reply}\n\n" + GMAIL.replace("<", "<\n") + "\n\n{quote}",
    GMAIL + "\n> {quote}\n\n{reply}",
    "{reply} " + GMAIL + " > {quote}",
    "On 01/10/2024 09:14, Front Desk wrote:\n> {quote}\n\n{reply}\n\n> {quote}",
    "{reply}\n\nOn Oct 1, 2024, at 09:14, Front Desk wrote:\n\n> {quote}",
    "{reply}\r\n\r\n-----Original Message-----\r\n" + OUTLOOK + "\r\n\r\n{quote}",
    "{reply}\n\n________________________________\n" + OUTLOOK + "\n\n{quote}",
    "{reply}\n\nAm 01.10.2024 um 09:14 schrieb Empfang <desk@example.org>:\n> {quote}",
    '<div>{reply}</div><div class="gmail_quote">' + GMAIL + '<br><blockquote type="cite">{quote}</blockquote></div>',
]


def read(text, **changes):
    return Cutter(**changes).strings_of([text])


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "form", ["- {1}", "* {1}", "\u2022 {1}", "{0}. {1}", "{0}) {1}", "{1}", "  -{1}", "{1},", "> {1}"]
)
def test_each_item_of_a_list_is_a_clause(form, ending):
    assert (
        read(ending.join(form.format(*item) for item in enumerate(ITEMS, 1))) == read(". ".join(ITEMS) + ".") == ITEMS
    )


def test_lists_in_lower_case_within_a_line_and_with_wrapped_items():
    assert read("slow wifi\nnoisy street\nrude staff") == ["slow wifi", "noisy street", "rude staff"]
    assert read("Bad: 1) slow wifi 2) noisy street") == ["Bad", "slow wifi", "noisy street"]
    assert read("- Breakfast came\n  cold twice\n- Slow wifi") == ["Breakfast came cold twice", "Slow wifi"]


@given(st.integers(30, 90), st.sampled_from(["\n", "\r\n"]))
def test_a_wrapped_mail_reads_as_if_unwrapped(width, ending):
    assert read(ending.join(["Hello,", "", *textwrap.wrap(PROSE, width)])) == read(f"Hello,\n\n{PROSE}")


def test_a_full_stop_with_no_space_divides_but_not_within_an_address():
    assert read("it was dirty.the bed was fine.i left") == ["it was dirty", "the bed was fine", "i left"]
    for whole in (
        "Booked on example.co.uk",
        "See report.pdf or v2.1",
        "Left at 5 p.m. today",
        "Seen e.g. in the U.S. too",
    ):
        assert read(whole) == [whole]


@pytest.mark.parametrize("form", REPLIES)
def test_a_reply_is_read_without_what_it_quotes(form):
    assert read(form.format(reply="All is well now.", quote="The sink was filthy.")) == ["All is well now"]


@pytest.mark.parametrize(
    "text",
    [
        f"{GMAIL}\n> The sink was filthy.",
        f"{OUTLOOK}\n\nThe sink was filthy.",
        f"See below.\n\n---------- Forwarded message ---------\n{OUTLOOK}\n\nThe sink was filthy.",
        "On Monday the manager wrote: nothing can be done. The sink was filthy.",
        "A fine trip.\nOn the second day of 2024 at 8:15 our son wrote in his diary:\nThe sink was filthy.",
        "A fine trip.\nOn 2 May 2024, at 8:15, our son wrote:\nThe sink was filthy.",
        "A fine trip.\nOn 2 May 2024 I mailed desk@example.org and wrote:\nThe sink was filthy.",
        "I flew From: Oslo To: Rome. Subject: my room. The sink was filthy.",
        "FYI\n\n-----Original Message-----\n" + OUTLOOK.replace("RE: ", "") + "\n\nThe sink was filthy.",
        "FYI\n\n-----Original Message-----\n" + OUTLOOK.replace("RE: ", "FW: ") + "\n\nThe sink was filthy.",
        f"Forwarding a guest's answer.\n\n{OUTLOOK}\n\nThe sink was filthy.",
        "Case 12\nFrom: jo@example.org\nDate: 2 May 2024\nSubject: Re: Stay\n\nThe sink was filthy.",
        "FYI\n\nBegin forwarded message:\n\n> From: jo@example.org\n> Subject: Stay\n>\n> The sink was\n> filthy.",
        '<p>FYI</p><blockquote type="cite">Begin forwarded message:<br>The sink was filthy.</blockquote>',
        f"Case 12\n{OUTLOOK}\n\nThe sink was filthy.",
        "Fine. On 2 May 2024 we left early, and in the guest book my wife wrote:\n> The sink was filthy.",
        "Fine.\nOn 2 May 2024 I wrote:\n> The sink was filthy.",
        "The bad parts:\n> Slow wifi\n> The sink was filthy",
        "> 40 minutes to check in\nThe sink was filthy.",
    ],
)
def test_what_is_no_reply_is_read_whole(text):
    assert read(text)[-1].endswith("The sink was filthy")
    assert Cutter().quotes(text) == []


@pytest.mark.parametrize(
    ("own", "quote"),
    [
        (
            "Salut,\nLe lit est dur\n",
            "Le mar. 1 oct. 2024 à 09:14, Hall <a@example.org> a écrit :\n> Tout va bien ?",
        ),
        ("Hallo,\nAm Montag war es laut.\n", "Am 01.10.2024 um 09:14 schrieb Empfang:\n> Alles gut?"),
    ],
)
def test_a_quote_starts_at_its_attribution_and_ends_before_the_writers_own_list(own, quote):
    assert Cutter().quotes(f"{own}{quote}\n\nFaults:\n> Slow wifi\n> Noise") == [(len(own), len(own + quote) + 1)]


def test_the_explanation_shows_the_quote_that_it_skipped(transformer):
    mail = REPLIES[0].format(reply=PHRASES["good"], quote=PHRASES["bad"])
    with pytest.warns(ProtoLensWarning, match=r"^In 1 text.* quoted mail .* shows that part\.$"):
        assert_allclose(*transformer.predict_proba([mail, PHRASES["good"]]), atol=1e-5)
    with pytest.warns(ProtoLensWarning, match="quoted mail"):
        assert_allclose(*transformer.assess([mail, PHRASES["good"]]).familiarity, atol=1e-4)
    explanation = transformer.explain([mail])[0]
    assert [span.text for span in explanation.skipped] == [mail[mail.index("On Tue") :]]
    assert explanation.to_dict()["skipped"] == [{"start": mail.index("On Tue"), "end": len(mail)}]
    assert "quoted, and not read: On Tue" in str(explanation)
    assert "Quoted, and not read" in explanation._repr_html_()


@pytest.mark.parametrize("command", ["predict", "summary", "eval"])
def test_a_command_counts_the_texts_with_a_skipped_part(command, saved, tmp_path, capsys):
    mails = [form.format(reply=PHRASES["good"], quote=PHRASES["bad"]) for form in [*REPLIES[:2], "{reply}"]]
    assert main([command, str(saved), str(write_csv(tmp_path / "t.csv", [(mail, "good") for mail in mails]))]) == 0
    assert "Notice: In 2 text(s), a part is taken for quoted mail" in capsys.readouterr().err


def test_no_cut_drops_who_did_it_or_a_negation():
    assert read("We were rude to the staff, and they were kind") == ["We were rude to the staff", "they were kind"]
    windows = read("Hello, I do not want to cancel my card", short=3)
    assert "not want to cancel my card" in windows
    assert all("not" in window for window in windows if "cancel" in window)


@pytest.mark.parametrize(
    "tag", ["<iframe allowfullscreen>", "<video controls>", '<input name="a" required>', "<x-y @click='go' lazy></x-y>"]
)
def test_a_tag_with_a_bare_flag_is_not_read(tag):
    assert read(f"Lovely {tag} room") == ["Lovely room"]


@pytest.mark.parametrize(
    ("ignored", "copy", "other"),
    [
        ("Order [number]", "ORDER #AB-7654321.", "Order arrived with a filthy broken sink."),
        ("Thanks, [name]", "thanks Jo Ashgrove", "Thanks for nothing."),
        ("Thanks, [name]", "Thanks, Ann.", "THANKS FOR NOTHING"),
        ("Write to [email]", "Write to a@example.org", "Write to the manager"),
    ],
)
def test_a_mask_stands_only_for_its_own_kind(ignored, copy, other):
    assert (read(copy, ignore=ignored), read(other, ignore=ignored)) == ([], read(other))


PIECES = [
    *(
        "<a",
        "<p ",
        ' a="1"',
        " a='",
        ' a="',
        " data-a",
        " hidden",
        ">",
        "</a>",
        "<!--",
        "<style>",
        "&amp",
        "[url=",
        " ",
    ),
    *(
        "\n",
        "\n> ",
        "- ",
        "1. ",
        "\u2022",
        "On 1:11 ",
        "wrote",
        "From: ",
        "To: ",
        "Subject:",
        "_",
        "-",
        "a",
        "A",
        "Aa ",
    ),
    *("1", ".", "@", "www.", "Mr ", "not ", "Thanks ", "😭", "'", "\t", ","),
]
FIVE_MASKS = "Thanks [name] [number] on [email] [name] at [address] ok"


@settings(max_examples=40)
@given(st.sampled_from(PIECES), st.lists(st.sampled_from(PIECES), min_size=1, max_size=3), st.sampled_from([3, 4, 5]))
@example("<a", [' a="1"'], 3)
@example("<a", [' a="1"'], 4)
@example("wrote", ["On 1:11 "], 5)
@example("Subject:", ["From: ", "Sent: "], 5)
@example("wrote", ["On 1:11 ", "wrote", ":\n"], 5)
@example("Thanks ", ["Aa ", "1", " "], 4)
def test_the_work_grows_in_step_with_the_text(start, repeated, rules):
    """Eight times the text would take 64 times as long, or for ever, if a pattern tried things twice."""

    def work(size):
        text, began = start + "".join(repeated) * (size // len("".join(repeated))) + " loop>", time.thread_time()
        cutter_of({"rules": rules, "ignore": FIVE_MASKS, "short": 3}).strings_of([text])
        find_details(text)
        return time.thread_time() - began

    work(100)
    assert work(16_000) < 24 * work(2000) + 0.2
