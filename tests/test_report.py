"""The report as a browser shows it."""

import dataclasses
import os
import shutil

import numpy as np
import pytest
from selenium import webdriver
from synthetic import planted

from protolens_jax.explain.explanation import Explanations
from protolens_jax.explain.html import Case, report
from protolens_jax.explain.prototypes import prototypes_of
from protolens_jax.explain.terminal import explanation_text, metrics_text, prototypes_text
from protolens_jax.metrics import measure
from protolens_jax.trained import Example

NASTY = '<!-- x <script>document.title="ran"</script><img src=x onerror="document.title=1">&amp;\x1b[31m'
SHOWN = NASTY.replace("\x1b", "\\x1b")


@pytest.fixture(scope="module")
def hostile(light):
    """A model with markup in a label, a name and every prototype, and its explanations and metrics."""
    cards = tuple(
        dataclasses.replace(card, examples=(Example(NASTY, 1.0),) * 2, name=NASTY) for card in light._model.cards
    )
    model = dataclasses.replace(light._model, classes=np.array([NASTY, "good"]), cards=cards)
    explanations = Explanations(model, [f"a filthy broken sink {NASTY}", *planted(2, seed=1)[0]])
    return (
        prototypes_of(model),
        explanations,
        measure(explanations.arrays["logits"], np.array([0, 1, 1]), model.classes),
    )


@pytest.fixture(scope="module")
def page(hostile, tmp_path_factory):
    browser, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (browser and driver):
        assert not os.environ.get("CI"), "CI must install Chromium and ChromeDriver"
        pytest.skip("needs Chromium and ChromeDriver on PATH")
    prototypes, explanations, metrics = hostile
    cases = [Case(explanation, truth) for explanation, truth in zip(explanations, [NASTY, "good", "good"], strict=True)]
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_text(report(prototypes, cases=cases, metrics={"test": metrics}), encoding="utf-8")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    quiet = [
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "disable-quic",
        "no-first-run",
    ]
    for flag in [
        "headless",
        "disable-gpu",
        "window-size=1200,2000",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        *quiet,
    ]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        chrome.get(path.as_uri())
        yield chrome


def select(within, selector):
    return within.find_elements("css selector", selector)


def test_markup_is_shown_and_nothing_runs_or_loads(page):
    assert page.title == "ProtoLens report"
    assert not select(page, "script, img, link, iframe, [src]")
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert (
        "".join(
            piece.get_attribute("textContent")
            for piece in select(select(page, ".pl-text")[0], ":scope > :not(.pl-mark)")
        )
        == f"a filthy broken sink {SHOWN}"
    )
    assert select(page, ".pl-case header strong")[0].text == SHOWN
    assert all(SHOWN in card.text and "usage" in card.text for card in select(page, ".gallery section"))


def test_the_filter_leaves_only_mistakes(page):
    (box,) = select(page, "#mistakes")
    box.click()
    assert [case.is_displayed() for case in select(page, ".pl-case")] == [False, True, False]
    box.click()
    assert all(case.is_displayed() for case in select(page, ".pl-case"))


def test_hovering_links_text_and_prototype_both_ways(page):
    case = select(page, ".pl-case")[2]
    ends = [select(case, "mark.pl-lead1")[0], select(case, ".pl-reason.pl-lead1")[0]]
    for source, target in (ends, ends[::-1]):
        webdriver.ActionChains(page).move_to_element(select(case, "header")[0]).perform()
        assert target.value_of_css_property("outline-style") == "none"
        webdriver.ActionChains(page).move_to_element(source).perform()
        assert target.value_of_css_property("outline-style") == "solid"


def test_it_reads_without_colour_and_the_figures_add_up(page):
    case = select(page, ".pl-case")[2]
    assert select(case, "mark.pl-for")[0].value_of_css_property("border-bottom-style") == "solid"
    assert {mark.text for mark in select(case, ".pl-text .pl-mark")} == {
        mark.text for mark in select(case, ".pl-reason .pl-mark")
    }
    *parts, total = (float(value.text) for value in select(case, ".pl-value"))
    assert sum(parts) == pytest.approx(total, abs=0.05)


def test_notebooks_and_terminals_show_it_literally_too(hostile):
    prototypes, explanations, metrics = hostile
    fragment = explanations[0]._repr_html_()
    assert "<mark" in fragment
    assert not any(markup in fragment for markup in ("<script", "<!--", "<img", "\x1b"))
    printed = explanation_text(explanations[0], colour=False) + prototypes_text(prototypes) + metrics_text(metrics, "")
    assert "\x1b" not in printed
    assert "\\x1b[31m" in printed
