"""Makes SIGTERM and SIGHUP do what Ctrl-C does."""

import io
import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


class _Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.signal = number


def interrupting_on_termination() -> AbstractContextManager[None]:
    """Raise a KeyboardInterrupt on SIGTERM or SIGHUP, whose ``signal`` is the number."""
    return _handling_once((signal.SIGTERM, signal.SIGHUP), _interrupt)


@contextmanager
def ending_input_on_signal() -> Iterator[None]:
    """End standard input on SIGINT, SIGTERM or SIGHUP, so that a live run finishes in order."""
    if sys.stdin is not sys.__stdin__ or threading.current_thread() is not threading.main_thread():
        yield  # the command is run from within another program, which feeds it
        return
    signalled, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    earlier = signal.set_wakeup_fd(wakeup)
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_Input(signalled)), "utf-8")
    try:
        with _handling_once((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), lambda _: None):
            yield
    finally:
        sys.stdin = sys.__stdin__
        signal.set_wakeup_fd(earlier)
        os.close(signalled)
        os.close(wakeup)


class _Input(io.RawIOBase):
    """Standard input until a signal. A plain read would sleep on if another thread took that."""

    def __init__(self, signalled: int) -> None:
        self._signalled = signalled

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        ready, _, _ = select.select([0, self._signalled], [], [])
        return 0 if self._signalled in ready else os.readv(0, [buffer])


def _interrupt(number: int) -> None:
    raise _Terminated(number)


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
