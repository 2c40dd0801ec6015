"""Key points, their order, their costs and their page. A model wrote the texts."""

import itertools

import numpy as np
import pandas as pd
import pytest
from browsing import WIDTHS, check_access, follow, opened, select, shown, until
from scipy import sparse
from synthetic import write_csv

from protolens_jax import ProtoLensError, ProtoLensWarning, summarise
from protolens_jax.cli.main import main
from protolens_jax.report.summary_sections import Section
from protolens_jax.summary.changes import find_changes
from protolens_jax.summary.closeness import _least_closeness
from protolens_jax.summary.costs import estimate_costs, read_ratings
from protolens_jax.summary.naming import _tidy
from protolens_jax.summary.ranking import change_columns

WORDINGS = {
    "ads": ["There are far too many adverts.", "The ads never stop.", "I am sick of the pop-up ads."],
    "crashes": [
        "The app crashes all the time.",
        "It keeps crashing on my phone.",
        "Constant crashes make it unusable.",
    ],
    "login": ["I cannot log in.", "It will not let me sign in.", "Logging in always fails."],
    "dark": ["Please add a dark mode.", "I would love a dark theme."],
    "easy": ["It is very easy to use.", "The app is simple and intuitive."],
    "verdict": ["Worst app ever.", "I do not recommend it.", "Never again."],
    "junk": ["😡😡😡", "XXXX XXXX XXXX."],
}
COSTS = {"ads": -0.5, "crashes": -2.0, "login": -1.0}
MONTHS = ["2025-01-10", "2025-02-10", "2025-03-10"]


def reviews():
    """The ads are the commonest complaint, the crashes cost most, and trouble with logging in starts in March."""
    rng = np.random.default_rng(0)
    rows = []
    for number in range(300):
        month = MONTHS[number // 100]
        chances = {"ads": 0.4, "crashes": 0.25, "login": 0.3 * (month == MONTHS[2]), "dark": 0.1, "verdict": 0.6}
        kinds = [kind for kind in WORDINGS if rng.random() < chances.get(kind, 0.2)]
        text = " ".join(["I installed it last week.", *(rng.choice(WORDINGS[kind]) for kind in kinds)])
        rows.append((number, text, month, round(5 + sum(COSTS.get(kind, 0) for kind in kinds) - rng.random(), 1)))
    return pd.DataFrame(rows, columns=["id", "text", "date", "stars"])


REVIEWS = reviews()


def rows_with(kind):
    return [row for row, text in enumerate(REVIEWS.text) if any(wording in text for wording in WORDINGS[kind])]


def kinds_of(names):
    return [next(kind for kind, wordings in WORDINGS.items() if name in wordings) for name in names]


@pytest.fixture(scope="module")
def rated():
    return summarise(REVIEWS.text, REVIEWS.date, "month", None, REVIEWS.stars, verbose=False)


def test_each_key_point_is_a_real_clause_with_all_the_texts_that_say_so():
    summary = summarise(REVIEWS.text, verbose=False)
    points, members = summary.key_points, summary.key_point_rows
    assert list(points) == ["key_point", "name", "label", "subject", "texts", "share"]
    assert kinds_of(points.name) == ["ads", "crashes", "login", "verdict", "dark", "easy"]
    assert points.label.tolist() == ["negative"] * 4 + ["request", "positive"]
    assert (points.subject == "general").tolist() == [False, False, False, True, False, False]
    for point, kind in zip(points.itertuples(), kinds_of(points.name), strict=True):
        assert members.row[members.key_point == point.key_point].tolist() == rows_with(kind)
        assert point.texts == len(rows_with(kind))
        assert point.share == point.texts / len(REVIEWS)
    for member in members.itertuples():
        assert REVIEWS.text[member.row][member.start : member.end] == member.clause


def test_more_is_asked_of_a_clause_where_its_key_point_is_large_or_the_name_claims_much():
    closeness = np.linspace(0.4, 1, 100)
    of_a_small_one = _least_closeness(closeness[:4], claims=0, large=30)
    of_a_plain_name = _least_closeness(closeness, claims=0, large=30)
    of_a_narrow_name = _least_closeness(closeness, claims=1.5, large=30)
    assert of_a_small_one < closeness.min() < of_a_plain_name < of_a_narrow_name < closeness.max()


def section_with(texts, of):
    points = pd.DataFrame({"texts": texts, "share": np.array(texts) / of})
    return Section("complaint", "", points, points[:0], sum(texts), sum(texts))


def test_a_large_key_point_stays_in_view_though_it_costs_little_and_a_rare_one_never_leads():
    section = section_with([40, 5, 30, 25, 300], of=8000)
    assert section.in_view(2).texts.tolist() == [40, 30, 300]
    assert section.folded(2).texts.tolist() == [5, 25]
    assert section_with([6, 4], of=8000).in_view(8).empty
    assert section_with([6, 4], of=300).in_view(8).texts.tolist() == [6, 4]


def test_with_ratings_the_dearest_comes_first(rated):
    points = rated.key_points.set_axis(kinds_of(rated.key_points.name))
    assert points.index[:3].tolist() == ["crashes", "ads", "login"]
    for kind, cost in COSTS.items():
        assert points.stars[kind] == pytest.approx(cost, abs=0.15)
        assert points.stars_low[kind] < points.stars[kind] < points.stars_high[kind] < 0


def test_only_the_new_complaint_has_changed(rated):
    (changed,) = rated.key_points[rated.key_points.significant].itertuples()
    assert (kinds_of([changed.name]), changed.group, changed.share_before) == (["login"], "2025-03", 0)
    assert changed.change == len(rows_with("login")) / 100


@pytest.mark.parametrize(
    ("counts", "group", "rose"),
    [
        ([0, 0, 60, 60, 60], 2, True),
        ([0, 0, 90, 90, 0], 4, False),
        ([0, 100, 0, 0, 150], 4, True),
        ([20, 21, 19, 20, 22], 4, True),
    ],
)
def test_a_key_point_has_the_start_of_its_latest_change(counts, group, rose):
    changes = find_changes(np.array([counts]), np.full(5, 200), in_order=True)
    (found,) = change_columns(changes, 1, range(5), in_order=True).itertuples()
    assert (found.group, found.change > 0, found.significant) == (group, rose, counts[0] == 0)


def test_a_cost_holds_the_others_equal_and_its_interval_holds_the_truth():
    rng = np.random.default_rng(0)
    truth = np.array([-1.0, 0.0, 0.5])
    held = []
    for _ in range(200):
        first = rng.random(150) < 0.3
        has = np.column_stack([first, rng.random(150) < 0.1 + 0.7 * first, rng.random(150) < 0.1])
        costs = estimate_costs(sparse.csr_array(has), 4 + has @ truth + rng.normal(0, 0.7, 150))
        held.append((costs.low < truth) & (truth < costs.high))
    assert np.mean(held, axis=0) == pytest.approx(0.95, abs=0.04)


def test_a_cost_with_nothing_to_compare_is_unknown():
    has = sparse.csr_array(np.array([[1, 1, 0], [1, 0, 0], [1, 0, 0], [1, 0, 1]] * 3, bool))
    assert np.isnan(estimate_costs(has, np.array([1, 4, 5, np.nan] * 3)).stars).tolist() == [True, False, True]
    assert np.isnan(estimate_costs(has, np.full(12, 5.0)).stars).all()


def test_ratings_are_read_as_training_reads_them():
    with pytest.warns(ProtoLensWarning, match="3 text"):
        found = read_ratings(["4 stars", "Rated 2 out of 5", "★★★", "3,5", None, " ", "null"], 7)
    np.testing.assert_array_equal(found, [4, 2, 3, 3.5, np.nan, np.nan, np.nan])


@pytest.mark.parametrize(
    ("ratings", "message"), [([1], "2 texts but 1"), ([1, "good"], "not ratings: 'good'"), ([None, ""], "are blank")]
)
def test_bad_ratings_are_refused_before_any_work(ratings, message):
    with pytest.raises(ProtoLensError, match=message):
        summarise(["a text", "another"], ratings=ratings)


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        (["--stars=score"], 1, "Choose one with --stars"),
        (["--stars=text"], 1, "another than that of the texts"),
        (["--stars=rating"], 1, "--na-labels missing"),
        (["--stars=rating", "--na-labels=missing"], 0, "2 text(s) have no rating"),
    ],
)
def test_the_command_reads_a_column_of_stars(flags, status, said, tmp_path, capsys):
    rows = zip(REVIEWS.text, ["5 stars", "", "N/A", "1/5"], strict=False)
    assert main(["summary", str(write_csv(tmp_path / "t.csv", rows, ("text", "Rating"))), *flags]) == status
    assert said in capsys.readouterr().err


def test_among_few_texts_two_points_stay_apart_and_two_wordings_are_one():
    texts = ["Lovely design.", "Easy to use.", "It keeps crashing.", "Constant crashes."]
    assert summarise(texts, verbose=False).key_points.texts.tolist() == [2, 1, 1]


@pytest.mark.parametrize(
    ("clause", "name"),
    [
        ("and the room was cold,", "the room was cold"),
        ("- But it crashed.", "it crashed."),
        ("-Bad controls", "Bad controls"),
        ("-5 degrees in the room.", "-5 degrees in the room."),
        ("< 5 minutes of battery", "< 5 minutes of battery"),
        ("So much noise.", "So much noise."),
    ],
)
def test_a_name_loses_its_ties_and_keeps_its_meaning(clause, name):
    assert _tidy(clause) == name


def test_a_short_request_is_no_placeholder():
    summary = summarise(["Please add a gym.", "N/A", "Please remove the gym."], verbose=False)
    assert summary.unanswered == 1
    assert set(summary.key_points.label) == {"request"}


def test_the_terminal_counts_bare_verdicts(tmp_path, capsys):
    rows = enumerate(WORDINGS["verdict"] * 4)
    assert main(["summary", str(write_csv(tmp_path / "t.csv", rows, ("id", "text")))]) == 0
    assert "General: 12 text(s)" in capsys.readouterr().out


def test_ten_texts_give_a_short_summary_that_says_so(tmp_path, capsys):
    texts = list(itertools.chain(*WORDINGS.values()))[::2]
    texts.append("I installed it last week.")
    table = write_csv(
        tmp_path / "t.csv", zip(texts, itertools.cycle("125"), itertools.cycle(MONTHS)), ("text", "n", "at")
    )
    assert main(["summary", str(table), "--stars=n", "--by=month", f"--out={tmp_path / 's.html'}"]) == 0
    printed = capsys.readouterr().out
    assert "With only" in printed
    assert len(printed.splitlines()) < 30
    assert "<figure" not in (tmp_path / "s.html").read_text()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("key-points")
    REVIEWS.to_csv(folder / "reviews.csv", index=False)
    assert (
        main(["summary", str(folder / "reviews.csv"), "--stars=stars", "--by=month", f"--out={folder / 's.html'}"]) == 0
    )
    return folder


def test_the_terminal_and_the_workbook_lead_with_the_same_list(written, rated, capsys):
    assert main(["summary", str(written / "reviews.csv"), "--stars=stars", f"--out={written / 's.xlsx'}"]) == 0
    header, *lines = capsys.readouterr().out.splitlines()
    assert header.startswith("What to fix first")
    assert [line.split("  ")[0] for line in lines[:3]] == rated.key_points.name[:3].tolist()
    assert pd.read_excel(written / "s.xlsx").name.tolist() == rated.key_points.name.tolist()


@pytest.mark.parametrize("width", WIDTHS)
def test_the_page_opens_on_what_to_fix_first_and_leads_to_each_text(written, rated, chromium, width):
    page = opened(chromium, (written / "s.html").as_uri(), width)
    assert shown(page, "h2") == ["What to fix first", "What people ask for", "What changed", "What they like"]
    assert shown(page, "#complaint a.point") == rated.key_points.name[:3].tolist()
    assert (shown(page, ".tag"), len(select(page, "figure"))) == (["rose in 2025-03"], 1)
    assert "association" in shown(page, "#complaint")[0]
    assert f"{len(rows_with('login'))} of 100" in shown(page, "#changed-points")[0]
    check_access(page, width)

    follow(page, "#complaint a.point")
    assert shown(page, "#chosen") == [rated.key_points.name[0]]
    assert shown(page, ".count")[0].endswith(f" of {len(rows_with('crashes'))} texts.")
    assert set(shown(page, ".phrase")) == set(WORDINGS["crashes"])
    select(page, ".clause summary")[0].click()
    assert shown(page, ".whole") == [REVIEWS.text[rows_with("crashes")[0]]]
    check_access(page, width)


def test_a_search_finds_each_text_once_whatever_its_clauses_count_for(written, chromium):
    page = opened(chromium, (written / "s.html").as_uri() + "#view=texts")
    for query, n_texts in (('"last week"', 300), ("pop-up", REVIEWS.text.str.contains("pop-up").sum())):
        select(page, "[type=search]")[0].clear()
        select(page, "[type=search]")[0].send_keys(query)
        assert shown(page, ".count")[0].endswith(f" of {n_texts} texts.")
        assert all(query.strip('"') in phrase for phrase in shown(page, ".phrase"))


def test_back_returns_to_the_same_place(written, chromium):
    page = opened(chromium, (written / "s.html").as_uri())
    select(page, "#groups summary")[0].click()
    link = select(page, "#groups a")[-1]
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", link)
    on_the_summary = page.execute_script("return scrollY")
    link.click()
    select(page, ".clause summary")[40].click()
    select(page, "[rel=next]")[0].click()
    assert shown(page, ".whole") == []

    page.back()
    until(page, lambda: len(shown(page, ".whole")) == 1)
    assert page.execute_script("return scrollY") > 0
    page.back()
    until(page, link.is_displayed)
    assert page.execute_script("return scrollY") == on_the_summary > 0


def test_a_complaint_that_always_refers_back_is_named_with_what_it_refers_to():
    texts = ["We had the soup. It was disgusting.", "I ordered the soup. It was awful.", "The staff were lovely."]
    first = summarise(texts, verbose=False).key_points.iloc[0]
    assert (first["name"], first.texts) in {(text, 2) for text in texts[:2]}
