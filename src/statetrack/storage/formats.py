"""What the readers and writers of rows agree on. The versions of stored records are in upgrades.py."""

from ..errors import InputError

CORPUS_FORMAT = 1  # of its rows
PREDICTIONS_FORMAT = 1  # of its lines
MANIFEST = "corpus.json"


def check_format(what: object, found: object, supported: int) -> None:
    if type(found) is not int or found < 1:
        raise InputError(f"{what} has the format version {found!r}, which is not a positive whole number")
    if found > supported:
        raise InputError(f"{what} has format {found}, and this statetrack reads up to {supported}; upgrade statetrack")
