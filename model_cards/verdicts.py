"""Records a verdict in the card and the results of a model's folder, and sees that it stays with the model's files."""

from pathlib import Path
from typing import cast

from ..errors import InputError
from ..records import Verification, VerifiedFiles
from ..storage.files import write_json, write_text
from ..storage.model_files import CARD, RESULTS, verified_files
from ..storage.text_files import read_text
from ..storage.upgrades import read_record
from .cards import has_verdict, with_verdict

SHOWN = 16  # characters of a checksum, in the card


def takes_verdict(folder: Path) -> bool:
    """Whether it is a run's folder, or has a card that already shows a verdict."""
    return (folder / CARD).is_file() and ((folder / RESULTS).is_file() or has_verdict(read_text(folder / CARD)))


def is_current(verification: Verification, folder: Path) -> bool:
    """Whether a recorded verdict is about the files that the folder now holds."""
    return verified_files(folder).items() <= verification.items()


def record_verdict(folder: Path, verification: Verification, verified: VerifiedFiles) -> bool:
    """Returns whether it was recorded: `unknown` replaces no firmer verdict on the same files.

    Args:
        folder: one that takes a verdict.
        verification: as `verify_model` gives it.
        verified: the folder's `verified_files` from before the model was loaded.
    """
    if verified_files(folder) != verified:
        raise InputError(f"the model in {folder} has changed while it was verified")
    older = _recorded(folder)
    if verification["verdict"] == "unknown" and older and older["verdict"] != "unknown" and is_current(older, folder):
        return False
    set_verdict(folder, cast(Verification, verification | verified))
    return True


def set_verdict(folder: Path, verification: Verification | None) -> None:
    """None takes the verdict out."""
    if (folder / CARD).is_file():
        write_text(folder / CARD, with_verdict(read_text(folder / CARD), verification))
    if (folder / RESULTS).is_file():
        results = read_record(folder / RESULTS, "run")
        results.pop("verification", None)
        write_json(folder / RESULTS, results | ({"verification": verification} if verification else {}))


def require_current_verdict(folder: Path) -> None:
    """Refuses a folder whose card or results have a verdict on other files than its own."""
    card = read_text(folder / CARD) if (folder / CARD).is_file() else ""
    recorded = _recorded(folder)
    current = not recorded or is_current(recorded, folder)
    if has_verdict(card):
        now = verified_files(folder)
        shown = [now["checksum"]] if recorded else [now["checksum"], now["code_checksum"]]
        current &= all(f"`{checksum[:SHOWN]}`" in card for checksum in shown)
    if not current:
        raise InputError(f"the model in {folder} has changed since its card got a verdict; verify it again")


def _recorded(folder: Path) -> Verification | None:
    return read_record(folder / RESULTS, "run").get("verification") if (folder / RESULTS).is_file() else None
