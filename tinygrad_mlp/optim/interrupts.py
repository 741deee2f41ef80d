"""Keeping Ctrl-C out of the middle of an update."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


class Interrupts:
    """What has been held back."""

    def __init__(self, is_held: bool) -> None:
        self._is_held, self._is_pending = is_held, False

    def raise_if_pending(self) -> None:
        if self._is_pending:
            raise KeyboardInterrupt

    def note(self, *_: object) -> None:
        self.raise_if_pending()
        self._is_pending = True

    @contextlib.contextmanager
    def let_through(self) -> Iterator[None]:
        """Ctrl-C acts at once inside this block."""
        self.handle_with(signal.default_int_handler)
        try:
            self.raise_if_pending()
            yield
        finally:
            self.handle_with(self.note)

    def handle_with(self, handler: Callable[..., object]) -> None:
        if self._is_held:
            signal.signal(signal.SIGINT, handler)


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[Interrupts]:
    """Hold Ctrl-C back until the block ends or asks for it. A second Ctrl-C acts at once."""
    interrupts = Interrupts(
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    interrupts.handle_with(interrupts.note)
    try:
        yield interrupts
    finally:
        interrupts.handle_with(signal.default_int_handler)
    interrupts.raise_if_pending()
