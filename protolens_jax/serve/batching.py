"""The queue behind the routes. Requests that arrive while the model is busy are answered together."""

import asyncio
import collections
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from protolens_jax.runtime.abandoning import abandoned_when
from protolens_jax.serve.schemas import MAX_TEXTS, MAX_WAITING_CHARACTERS, MAX_WAITING_REQUESTS

Work = Callable[[Sequence[str]], list[Any]]
"""From texts to a result for each."""
_BATCH_CHARACTERS = 200_000
"""Requests are answered together up to this much text, so that none waits long for the others."""


class BusyError(Exception):
    """The queue is full."""


class _Job(NamedTuple):
    work: Work
    texts: Sequence[str]
    characters: int
    results: asyncio.Future[list[Any]]


def _answer(batch: Sequence[_Job]) -> list[Any]:
    """Work on the texts of all these jobs, but only while a client waits for one of them."""
    texts = [text for job in batch for text in job.texts]
    with abandoned_when(lambda: all(job.results.cancelled() for job in batch)):
        return batch[0].work(texts)


class Batcher:
    """Answers together the requests that arrive while the model is busy. No request waits for a batch to fill."""

    def __init__(self) -> None:
        self._waiting: collections.deque[_Job] = collections.deque()
        self._thread = ThreadPoolExecutor(1)
        self._running: asyncio.Task[None] | None = None

    async def submit(self, work: Work, texts: Sequence[str]) -> list[Any]:
        job = _Job(work, texts, sum(map(len, texts)), asyncio.get_running_loop().create_future())
        characters = job.characters + sum(other.characters for other in self._waiting)
        if len(self._waiting) >= MAX_WAITING_REQUESTS or characters > MAX_WAITING_CHARACTERS:
            raise BusyError
        self._waiting.append(job)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._drain())
        try:
            return await job.results
        except asyncio.CancelledError:  # Nobody waits for it any more.
            self._waiting = collections.deque(other for other in self._waiting if other is not job)
            raise

    def _next_batch(self) -> list[_Job]:
        """The oldest job, and as many others of its kind as fit."""
        batch = [self._waiting.popleft()]
        texts = len(batch[0].texts)
        characters = batch[0].characters
        for _ in range(len(self._waiting)):
            job = self._waiting.popleft()
            fits = texts + len(job.texts) <= MAX_TEXTS and characters + job.characters <= _BATCH_CHARACTERS
            if fits and job.work == batch[0].work:
                batch.append(job)
                texts += len(job.texts)
                characters += job.characters
            else:
                self._waiting.append(job)
        return batch

    async def _drain(self) -> None:
        while self._waiting:
            batch = self._next_batch()
            done = asyncio.get_running_loop().run_in_executor(self._thread, _answer, batch)
            await asyncio.wait([done])
            error = done.exception()
            start = 0
            for job in batch:
                if not job.results.done():  # It is cancelled if the server stops waiting for it.
                    if error:
                        job.results.set_exception(error)
                    else:
                        job.results.set_result(done.result()[start : start + len(job.texts)])
                start += len(job.texts)
