"""Asking the person at the terminal, one question at a time even when several boards connect at once."""

import getpass
import sys
import threading

_TERMINAL = threading.Lock()


def ask(question: str, *, secret: bool) -> str | None:
    """None if nobody is there to answer."""
    if not (sys.stdin and sys.stdin.isatty()):
        return None
    with _TERMINAL:
        try:
            if secret:
                return getpass.getpass(question)
            print(question, end="", file=sys.stderr, flush=True)
            return input()
        except EOFError:
            return None
