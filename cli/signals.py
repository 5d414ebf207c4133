"""Makes SIGTERM and SIGHUP do what Ctrl-C does."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


class _Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.signal = number


def interrupting_on_termination() -> AbstractContextManager[None]:
    """Raise a KeyboardInterrupt on SIGTERM or SIGHUP, whose ``signal`` is the number."""
    return _handling_once((signal.SIGTERM, signal.SIGHUP), _interrupt)


def ending_input_on_signal() -> AbstractContextManager[None]:
    """End standard input on SIGINT, SIGTERM or SIGHUP, so that a live run finishes in order."""
    return _handling_once((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), _end_input)


def _interrupt(number: int) -> None:
    raise _Terminated(number)


def _end_input(_: int) -> None:
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), sys.stdin.fileno())


@contextmanager
def _handling_once(numbers: tuple[int, ...], act: Callable[[int], None]) -> Iterator[None]:
    """Shells and ``timeout`` send their signals twice, so only Ctrl-C cuts the clean-up short."""
    acted = False

    def handle(number: int, _: object) -> None:
        nonlocal acted
        if not acted:
            acted = True
            act(number)
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    heeded = [n for n in numbers if signal.getsignal(n) != signal.SIG_IGN]  # as nohup asks
    earlier = {number: signal.signal(number, handle) for number in heeded}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
