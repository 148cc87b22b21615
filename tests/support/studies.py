import json

from support.recipes import TINY

TASK = {name: value for name, value in TINY.items() if name != "model"} | {"variables": 3}


def study_file(folder, **changes):
    fields = {"models": {"gru": None}, "tasks": {"s3": TASK}, "report_length": 2}
    (folder / "mine.yaml").write_text(json.dumps(fields | {"seeds": [5, 6], "learning_rates": [0.01]} | changes))
    return folder / "mine.yaml"


def made_up(accuracy=0.5, **fields):
    """What a cell returns."""
    test = {"length": 2, "traces": 7, "reveal_accuracy": accuracy, "interval": [0.2, 0.9], "shortcut_accuracy": 0.3}
    run = {"parameters": 1, "seconds": 1.0, "hardware": "x", "longest": 6, "test_lengths": [2], "spaced_tests": []}
    learnt = {"validation": {"validation": 0.5}, "undertrained": False, "fitted": True, "finished_curriculum": True}
    return run | learnt | {"tests": [test]} | fields


def squeezed(file):
    return " ".join(file.read_text().split())


def table_rows(markdown):
    """Returns what the tables say of each seed, and of its cost."""
    tables = (part.splitlines() for part in markdown.split("\n\n") if part.startswith("|"))
    lines = ([[cell.strip() for cell in line.split("|")[1:-1]] for line in table] for table in tables)
    rows = [dict(zip(header, cells, strict=True)) for header, _, *body in lines for cells in body]
    return [{name: cell for name, cell in row.items() if not name.startswith("mean")} for row in rows]
