"""How soon a report of 5,000 texts is usable in Chromium, and how long a search takes.

python benchmarks/pages.py --data DIR clinc=MODEL
"""

import itertools
import shutil
import tempfile
from pathlib import Path

from harness import cached, parser, read_split, timed
from selenium import webdriver

from protolens_jax import ProtoLensClassifier
from protolens_jax.report.html import report, source_of
from protolens_jax.runtime.display import Case

TEXTS = 5000
SEARCH = """const box = document.querySelector('[data-list=texts] [name=q]'), began = performance.now();
box.value = arguments[0]; box.dispatchEvent(new Event('input', {bubbles: true}));
requestAnimationFrame(() => setTimeout(() => arguments[1](performance.now() - began)));"""


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("run", metavar="NAME=MODEL")
    arguments = flags.parse_args()
    name, saved = arguments.run.split("=")
    model = cached(ProtoLensClassifier.load(saved))
    rows = zip(*read_split(arguments.data / name, "test"), strict=True)
    texts, labels = zip(*itertools.islice(itertools.cycle(rows), TEXTS), strict=True)
    cases = list(map(Case, model.explain(texts), labels))
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-background-networking", "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with tempfile.TemporaryDirectory() as scratch, webdriver.Chrome(options, service) as browser:
        page = Path(scratch, "report.html")
        page.write_text(report(model.prototypes(), source_of(model._model, saved, name, TEXTS), cases=cases), "utf-8")
        seconds = timed(lambda: browser.get(f"{page.as_uri()}#view=texts"))[0]
        assert browser.find_elements("css selector", ".pl-case")
        slowest = max(browser.execute_async_script(SEARCH, words) for words in ("my", "a", "how do i", "zebra", ""))
        print(f"{len(model.classes_)} classes, {page.stat().st_size / 1e6:.0f} MB: usable in {seconds:.2f} s")
        print(f"The slowest of five searches: {slowest:.0f} ms")


if __name__ == "__main__":
    main()
