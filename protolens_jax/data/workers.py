"""Share work that holds Python's lock among processes.

Each worker has pipes of its own, so its death always ends a read or a write. The pools of `multiprocessing` and loky
share one pipe, and wait for ever for a worker that is killed while it starts or answers.
"""

import collections
import contextlib
import contextvars
import itertools
import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from protolens_jax.runtime.errors import ProtoLensError

Item = TypeVar("Item")
Result = TypeVar("Result")

ITEMS_FOR_EACH = 2
"""A worker has an item in hand and another waiting. No more are read ahead, which bounds the memory."""
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_KEEPING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "32000000", "MALLOC_TRIM_THRESHOLD_": "200000000"}
"""Otherwise glibc gives each item's arrays back to the system, and asks for them again for the next."""
_BROKEN_PIPE = (OSError, EOFError, pickle.UnpicklingError)
_ALLOWED = contextvars.ContextVar("processes_are_allowed", default=False)


@contextlib.contextmanager
def allowing_processes() -> Iterator[None]:
    """Let work start processes within the block. A command does so, and a call from a user's program never does."""
    token = _ALLOWED.set(True)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def processes_are_allowed() -> bool:
    return _ALLOWED.get()


def serve() -> None:
    """Be a worker: read the tools, and then answer each request, until the parent has gone."""
    requests = sys.stdin.buffer
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Whatever is printed must not come between the answers.
    with contextlib.suppress(*_BROKEN_PIPE):
        tools = pickle.load(requests)
        while True:
            method, item = pickle.load(requests)
            answer: tuple[Any, Exception | None]
            try:
                answer = method(tools, item), None
            except Exception as error:  # The parent raises it.
                answer = None, error
            answers.write(pickle.dumps(answer))
            answers.flush()
    os._exit(0)


class _Worker:
    """One process. It finds modules where this one does, and has a session of its own, so Ctrl-C does not reach it."""

    def __init__(self, tools: bytes) -> None:
        path = {"PYTHONPATH": os.pathsep.join(sys.path)}
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | path | _ONE_THREAD | _KEEPING_MEMORY,
            start_new_session=True,
        )
        self._unsent = tools

    def ask(self, method: Callable[[Any, Item], Result], item: Item) -> Result:
        try:
            self._process.stdin.write(self._unsent + pickle.dumps((method, item)))
            self._process.stdin.flush()
            self._unsent = b""
            result: Result
            result, error = pickle.load(self._process.stdout)
        except _BROKEN_PIPE as cause:
            raise ProtoLensError(
                "A worker process ended before its work was done. The system may have stopped it for lack of memory. "
                "Run the command again, with more memory or on fewer cores."
            ) from cause
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError), self._process:  # This closes its pipes, and waits for it.
            pass


def _results(ahead: collections.deque[Future[Result]], later: Iterator[Future[Result]]) -> Iterator[Result]:
    while ahead:
        ahead.extend(itertools.islice(later, 1))
        yield ahead.popleft().result()


class Workers:
    """A pool of `count` processes that each hold a copy of `tools`. With none, the work is done in this process.

    They are started afresh, since JAX does not survive a fork, and do not import the user's script.
    """

    def __init__(self, tools: Any, count: int) -> None:
        self._tools = tools
        self._count = count
        self._idle = queue.SimpleQueue[_Worker]()
        self._started = contextlib.ExitStack()

    def __enter__(self) -> "Workers":
        if self._count:
            self._threads = ThreadPoolExecutor(self._count)  # Each waits for one worker.
            self._started.callback(self._threads.shutdown, cancel_futures=True)
            tools = pickle.dumps(self._tools)
            for _ in range(self._count):
                worker = _Worker(tools)
                self._started.callback(worker.stop)
                self._idle.put(worker)
        return self

    def __exit__(self, *_: object) -> None:
        self._started.close()

    def _ask(self, method: Callable[[Any, Item], Result], item: Item) -> Result:
        worker = self._idle.get()
        try:
            return worker.ask(method, item)
        finally:
            self._idle.put(worker)

    def map(self, method: Callable[[Any, Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`method(tools, item)` for each item, in order. Workers begin at once, and keep a few items ahead."""
        if not self._count:
            return (method(self._tools, item) for item in items)
        submitted = (self._threads.submit(self._ask, method, item) for item in items)
        ahead = collections.deque(itertools.islice(submitted, ITEMS_FOR_EACH * self._count))
        return _results(ahead, submitted)
