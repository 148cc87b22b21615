"""The errors that the command line reports in one line, without a traceback."""

import difflib
from collections.abc import Collection


class StateTrackError(Exception):
    """A cause that the user can act on."""


class InputError(StateTrackError, ValueError):
    """A bad file, folder or setting."""


class NotFinite(StateTrackError):
    """A model gave infinities or NaN."""


def first_line(error: BaseException) -> str:
    """What another library had to say, cut to fit in one of our messages."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def check_names(names: Collection[object], known: Collection[str], kind: str) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1, cutoff=0.8)
            hint = f"did you mean {close[0]}?" if close else f"choose from: {', '.join(known) or 'none'}"
            raise InputError(f"{name!r} is not {kind}; {hint}")
