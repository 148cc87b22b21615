"""Records a verdict in the card and the results of a model's folder, and sees that it stays with the model's files."""

from pathlib import Path

from ..errors import InputError
from ..records import Verification
from ..storage.files import read_json, write_json, write_text
from ..storage.model_files import CARD, RESULTS, checksum
from ..storage.text_files import read_text
from .cards import has_verdict, with_verdict

SHOWN = 16  # characters of the checksum, in the card


def takes_verdict(folder: Path) -> bool:
    """Whether it is a run's folder, or has a card that already shows a verdict."""
    return (folder / CARD).is_file() and ((folder / RESULTS).is_file() or has_verdict(read_text(folder / CARD)))


def record_verdict(folder: Path, verification: Verification, verified: str) -> bool:
    """Returns whether it was recorded: `unknown` replaces no firmer verdict on the same files.

    Args:
        folder: one that takes a verdict.
        verification: as `verify_model` gives it.
        verified: the folder's checksum from before the model was loaded.
    """
    if checksum(folder) != verified:
        raise InputError(f"the model in {folder} has changed while it was verified")
    results = read_json(folder / RESULTS) if (folder / RESULTS).is_file() else {}
    older = results.get("verification", {})
    verification = verification | {"checksum": verified}
    if verification["verdict"] == "unknown" and older.get("checksum") == verified and older["verdict"] != "unknown":
        return False
    write_text(folder / CARD, with_verdict(read_text(folder / CARD), verification))
    if results:
        write_json(folder / RESULTS, results | {"verification": verification})
    return True


def require_current_verdict(folder: Path) -> None:
    """Refuses a folder whose card or results have a verdict on other files than its own."""
    card = read_text(folder / CARD) if (folder / CARD).is_file() else ""
    recorded = read_json(folder / RESULTS).get("verification") if (folder / RESULTS).is_file() else None
    if recorded or has_verdict(card):
        now = checksum(folder)
        if (recorded and recorded.get("checksum") != now) or (has_verdict(card) and f"`{now[:SHOWN]}`" not in card):
            raise InputError(f"the model in {folder} has changed since its card got a verdict; verify it again")
