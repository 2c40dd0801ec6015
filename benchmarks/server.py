"""The server's throughput, latency and memory, with 16 clients on loopback that each send one text at a time.

python benchmarks/server.py --data DIR --requests 400 yelp=MODEL
python benchmarks/server.py --data DIR --requests 20000 yelp=MODEL_WITH_A_STUDENT
"""

import functools
import http.client
import itertools
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import COMMAND, parser, port_of, print_row, read_split, timed

from protolens_jax import ProtoLensClassifier

CLIENTS, PARTS = 16, 4


def load(port: int, texts: list[str]) -> list[tuple[float, int]]:
    """The seconds and the status of each request."""
    local = threading.local()

    def ask(text: str) -> tuple[float, int]:
        if not hasattr(local, "connection"):
            local.connection = http.client.HTTPConnection("127.0.0.1", port)
        began = time.perf_counter()
        body = json.dumps({"texts": [text]}).encode()
        local.connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
        response = local.connection.getresponse()
        response.read()
        return time.perf_counter() - began, response.status

    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(ask, texts))


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("model", metavar="NAME=MODEL")
    flags.add_argument("--requests", type=int, default=400)
    arguments = flags.parse_args()
    name, folder = arguments.model.split("=")
    test = read_split(arguments.data / name, "test")[0]
    texts = list(itertools.islice(itertools.cycle(test), arguments.requests))
    model = ProtoLensClassifier.load(folder)
    model.predict_proba(texts[:20])
    distinct = texts[: len(test)]
    library = len(distinct) / timed(lambda: model.predict_proba(distinct))[0]
    single_calls = [functools.partial(model.predict_proba, [text]) for text in texts[:50]]
    single = np.median([seconds for seconds, _ in map(timed, single_calls)])

    command = [sys.executable, "-c", COMMAND, "serve", folder, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = port_of(server)
            answers: list[tuple[float, int]] = []
            seconds, memory = 0.0, []
            for part in range(PARTS):
                taken, some = timed(functools.partial(load, port, texts[part::PARTS]))
                seconds += taken
                answers += some
                resident_pages = Path(f"/proc/{server.pid}/statm").read_text().split()[1]
                memory.append(int(resident_pages) * 4096 / 1e6)
        finally:
            server.terminate()
    latencies, statuses = np.array(answers).T
    figures = {
        "library, texts/s": f"{library:,.0f}",
        "one text, ms": f"{1000 * single:.1f}",
        "server, texts/s": f"{len(texts) / seconds:,.0f}",
        "median, ms": f"{1000 * np.median(latencies):.0f}",
        "99%, ms": f"{1000 * np.quantile(latencies, 0.99):.0f}",
        "errors": int((statuses != 200).sum()),
        "MB after each quarter": ", ".join(f"{size:.0f}" for size in memory),
    }
    print_row(list(figures), header=True)
    print_row(list(figures.values()))


if __name__ == "__main__":
    main()
