"""Interrupts a call that does not return."""

import ctypes
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


class OutOfTime(BaseException):
    """Not an `Exception`, so that the code which it interrupts does not catch it by accident."""


def time_limit(seconds: float) -> AbstractContextManager[None]:
    """Raises `OutOfTime` in the block. Compiled code notices once it returns to Python."""
    has_alarm = hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()
    return _by_alarm(seconds) if has_alarm else _by_timer(seconds)


@contextmanager
def _by_alarm(seconds: float) -> Iterator[None]:
    """This also ends a sleep or a wait."""

    def interrupt(*_: object) -> None:
        raise OutOfTime

    handler = signal.signal(signal.SIGALRM, interrupt)
    earlier = signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *earlier)
        signal.signal(signal.SIGALRM, handler)


@contextmanager
def _by_timer(seconds: float) -> Iterator[None]:
    """For Windows and for Dask's threads, which get no signals."""
    arguments = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(OutOfTime)
    timer = threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, arguments)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
