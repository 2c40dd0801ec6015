"""Drive a page as a user would."""

import os
import shutil
from importlib.resources import files

import pytest
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

WIDTHS = [1280, 390]
AXE = (files("selenium_axe_python") / "axe-core" / "axe.min.js").read_text(encoding="utf-8")
OVERFLOWING = """return [...document.querySelectorAll('body *:not(svg *, option)')]
    .filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="session")
def chromium():
    binary = shutil.which("chromium") or shutil.which("google-chrome")
    driver = shutil.which("chromedriver")
    assert binary and driver, "The pages need Chromium and ChromeDriver. Run scripts/setup."  # noqa: PT018
    options = webdriver.ChromeOptions()
    options.binary_location = binary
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
        yield chrome


def emulate(page, width=1280, media="", scheme="light"):
    size = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": features})


def opened(page, address, width=1280):
    emulate(page, width)
    page.get("about:blank")
    page.get(address)
    return page


def select(within, selector):
    return within.find_elements("css selector", selector)


def shown(page, selector):
    """The text of each element that can be seen."""
    script = (
        "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.innerText)"
    )
    return page.execute_script(script, selector)


def until(page, condition):
    return WebDriverWait(page, 30, 0.02).until(lambda _: condition())


def follow(page, selector):
    """Press Enter on the first such link that can be seen."""
    next(link for link in select(page, selector) if link.is_displayed()).send_keys(Keys.ENTER)


def tab_to(page, selector):
    for _ in range(100):
        webdriver.ActionChains(page).send_keys(Keys.TAB).perform()
        if page.execute_script("return document.activeElement.matches(arguments[0])", selector):
            return page.switch_to.active_element
    pytest.fail(f"The keyboard does not reach {selector}")


def check_access(page, width):
    """Nothing lies off the page, and axe-core finds no serious fault, in light or dark."""
    assert page.execute_script(OVERFLOWING) == []
    if not page.execute_script("return 'axe' in window"):
        page.execute_script(AXE)
    run = "axe.run({resultTypes: ['violations'], ...arguments[0]}).then(found => arguments[1](found.violations))"
    for scheme, options in (("dark", {"runOnly": ["color-contrast", "link-in-text-block"]}), ("light", {})):
        emulate(page, width, scheme=scheme)
        faults = [x for x in page.execute_async_script(run, options) if x["impact"] in ("serious", "critical")]
        assert [(fault["id"], fault["nodes"][0]["html"]) for fault in faults] == []
