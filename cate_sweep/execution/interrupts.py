"""Holding back Ctrl-C and SIGTERM until a moment at which stopping is safe."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred() -> Iterator[Callable[[], None]]:
    """Holds back a first signal until the block ends or calls the yielded function. A second signal acts at once."""
    waiting: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if _may_set_handlers() else ()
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


@contextmanager
def handler_restored(number: signal.Signals) -> Iterator[None]:
    """Puts a signal's handler back after a block that replaces it with `sys.exit(number)`, as `ray.init` does."""
    handler = signal.getsignal(number) if _may_set_handlers() else None
    try:
        yield
    except SystemExit as stop:
        if stop.code != number or not callable(handler):
            raise
        handler(number, None)  # the signal came during the block
    finally:
        if handler is not None:
            signal.signal(number, handler)


@contextmanager
def blocked_in_children(number: signal.Signals) -> Iterator[None]:
    """Processes that start in the block never receive this signal. This process receives it after the block."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [number])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _may_set_handlers() -> bool:
    return threading.current_thread() is threading.main_thread()
