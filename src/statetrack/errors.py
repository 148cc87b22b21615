"""The errors that the command line reports in one line, without a traceback."""


class StateTrackError(Exception):
    """A cause that the user can act on."""


class InputError(StateTrackError, ValueError):
    """A bad file, folder or setting."""


def first_line(error: BaseException) -> str:
    """What another library had to say, cut to fit in one of our messages."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def check_format(what: object, found: object, supported: int) -> None:
    if type(found) is not int or found < 1:
        raise InputError(f"{what} has the format version {found!r}, which is not a positive whole number")
    if found > supported:
        raise InputError(f"{what} has format {found}, and this statetrack reads up to {supported}; upgrade statetrack")
