"""Ctrl-C and SIGTERM, at a moment when stopping is safe."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred() -> Iterator[Callable[[], None]]:
    """A first signal waits for the end of the block, or for a call of what is yielded. A second acts at once."""
    waiting: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {int(number): handler for number in numbers if callable(handler := signal.getsignal(number))}

    def release() -> None:
        if waiting:
            handlers[number := waiting.pop()](number, None)

    def hold(number: int, frame: FrameType | None) -> None:
        release()
        waiting.append(number)

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield release
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        release()
