"""Stop long work that nobody waits for. A thread cannot be stopped from outside, so the work asks between batches."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

_IS_ABANDONED = contextvars.ContextVar[Callable[[], bool]]("is_abandoned", default=lambda: False)


class AbandonedError(Exception):
    """The work was given up, since its result is no longer wanted."""


@contextlib.contextmanager
def abandoned_when(condition: Callable[[], bool]) -> Iterator[None]:
    """Make this thread's work within the block raise `AbandonedError` soon after `condition` holds."""
    token = _IS_ABANDONED.set(condition)
    try:
        yield
    finally:
        _IS_ABANDONED.reset(token)


def stop_if_abandoned() -> None:
    if _IS_ABANDONED.get()():
        raise AbandonedError
