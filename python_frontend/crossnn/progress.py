"""What crossnn says while it works. It all goes to the `crossnn` logger, which the command line shows."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("crossnn")

_QUIET_SECONDS = 1.0


def notice(message: str) -> None:
    """Reports a fallback or an assumption."""
    log.warning(message)


@contextmanager
def stage(activity: str) -> Iterator[None]:
    """Names what is going on, once it has taken long enough for a user to wonder."""
    timer = threading.Timer(_QUIET_SECONDS, log.info, ["%s...", activity])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
