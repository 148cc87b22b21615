"""Records a verdict in the card and the results of a model's folder."""

from pathlib import Path

from ..files import read_json, write_json, write_text
from ..model_files import CARD, RESULTS, checksum
from ..records import Verification
from ..text_files import read_text
from .cards import with_verdict


def record_verdict(folder: Path, verification: Verification) -> bool:
    """Returns whether it was recorded. Only a run's folder takes one, and `unknown` replaces no firmer verdict."""
    if not ((folder / CARD).is_file() and (folder / RESULTS).is_file()):
        return False
    results, verification = read_json(folder / RESULTS), verification | {"checksum": checksum(folder)}
    older = results.get("verification", {})
    still_holds = older.get("checksum") == verification["checksum"] and older["verdict"] != "unknown"
    if verification["verdict"] == "unknown" and still_holds:
        return False
    write_text(folder / CARD, with_verdict(read_text(folder / CARD), verification))
    write_json(folder / RESULTS, results | {"verification": verification})
    return True
