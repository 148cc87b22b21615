"""The errors that the command line reports in one line, without a traceback."""

import difflib
import reprlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager

MAX_MESSAGE = 2000  # characters


class StateTrackError(Exception):
    """A cause that the user can act on."""


class InputError(StateTrackError, ValueError):
    """A bad file, folder or setting."""


class NotFinite(StateTrackError):
    """A model gave infinities or NaN."""


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Puts the place before the cause of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def first_line(error: object) -> str:
    """Returns what another library had to say, cut to fit in one of our messages."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:MAX_MESSAGE]


def reasons(error: BaseException) -> str:
    """Returns all that an error says, on one line. The Hub's client puts the Hub's reasons after its first."""
    said = getattr(error, "server_message", None) or str(error) or type(error).__name__
    return " ".join(said.split())[:MAX_MESSAGE]


def brief(value: object) -> str:
    """Returns the value's repr, shortened so that a message can quote a value of any size."""
    short = reprlib.Repr()
    short.maxlevel = 2
    short.maxstring = 64
    short.maxother = 120
    return short.repr(value)


def check_names(names: Collection[object], known: Collection[str], kind: str) -> None:
    """Refuses the first name that is not known, and suggests one that is."""
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name)[:100], known, n=1, cutoff=0.8)
            hint = f"did you mean {close[0]}?" if close else f"choose from: {', '.join(known) or 'none'}"
            raise InputError(f"{brief(name)} is not {kind}; {hint}")
