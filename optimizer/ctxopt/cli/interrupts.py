"""Ctrl-C and SIGTERM, from the moment that the program starts."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

MESSAGE = "Interrupted. Replies already received are stored: the same command resumes."
EXIT_CODE = 130


def install() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _as_ctrl_c)


@contextmanager
def left_to_asyncio() -> Iterator[None]:
    """`asyncio.run` turns Ctrl-C into a clean cancellation only if it finds Python's own handler."""
    if ours := signal.getsignal(signal.SIGINT) is _interrupt:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGINT, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """A library that is interrupted as it loads may print the exception, or raise another in its place."""
    while frame:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            os.write(2, f"{MESSAGE}\n".encode())
            os._exit(EXIT_CODE)  # nothing is bought or written during an import
        frame = frame.f_back
    raise KeyboardInterrupt


def _as_ctrl_c(number: int, frame: FrameType | None) -> None:
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(number, frame)
