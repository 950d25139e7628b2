"""How the library's errors and progress reach Python."""

import sys
from collections.abc import Callable


class Error(Exception):
    """A refusal or a failure. `kind` is such as "Invalid", "NotFound", "Memory", "Network" or "Device"."""

    def __init__(self, message: str, kind: str = "Other") -> None:
        super().__init__(message)
        self.kind = kind


def _print(what: str, done: int, total: int) -> None:
    line = f"{what}: {done} of {total}" if total else what
    print(f"\r{line:<79}", end="" if done < total else "\n", file=sys.stderr, flush=True)


_shown: Callable[[str, int, int], object] | None = _print


def show_progress(show: Callable[[str, int, int], object] | None = _print) -> None:
    """From now on, long calls tell `show` what they do, how much is done, and the total, which is 0 for a note.

    The default writes to standard error, and None shows nothing.
    """
    global _shown
    _shown = show


def tell(what: str, done: int, total: int) -> None:
    if _shown is not None:
        _shown(what, done, total)
