"""A probe's results as tables, and what they mean in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from ....dataset_scripts.task import SHORT
from ....errors import brief
from ....eval.reports.tables import Table, Text
from ....eval.reports.terminal import interval_text
from ....model_cards.cards import as_text
from ..trial import settings_text
from ..verdict import HELD, MEANINGS, WINDOW, horizon_text
from . import rounds
from .records import Plan, ProbeResults, RungResult
from .rungs import ladder

SKIPPED = "A verdict in brackets was not run: that rung contains a lower one that fails."
SMALL = "A verdict is about the architecture at a small size, trained here, and not about anyone's trained weights."
AGAINST_THEORY = "By theory it must fail on longer or rarer words of {}; `statetrack verify` hunts for one."
HORIZON = f"The horizon is the longest length up to which the best try scored {HELD} or more at every length."


def in_order(results: ProbeResults) -> dict[str, RungResult]:
    return {name: results["rungs"][name] for name in (*ladder(), *results["rungs"]) if name in results["rungs"]}


def verdict_text(result: RungResult | None) -> str:
    if result is None:
        return ""
    return f"({result['verdict']})" if "implied_by" in result else result["verdict"] or "unfinished"


def try_text(plan: Plan) -> str:
    return f"seed {plan['seed']}, rate {plan['learning_rate']:g}, {settings_text(plan['settings'])}".removesuffix(", ")


def rung_table(results: ProbeResults) -> Table:
    """Has a row for each rung, with its best try."""
    header = ["rung", "verdict", f"at {rounds.TARGET}", "95% interval", "data", "chance", f"last {WINDOW} steps"]
    header += ["horizon", "tries", "best try"]
    return Table(header, [_rung_row(name, result) for name, result in in_order(results).items()])


def _rung_row(name: str, result: RungResult) -> list[object]:
    row: list[object] = [Text(name), verdict_text(result)]
    if not result["tries"]:
        return [*row, *[""] * 6, 0, f"skipped: it contains {result['implied_by']}" if "implied_by" in result else ""]
    best = result["tries"][result["best"]]
    data = "test" if best["test"] else "validation"
    if score := result["score"]:
        row += [score["accuracy"], interval_text(score["interval"]), f"{score['traces']:,} {data}", score["chance"]]
    else:
        row += ["none", "", data, ""]
    window = best["evidence"]["window"]
    row += ["" if window is None else window, horizon_text(rounds.TEST_LENGTHS, result["horizon"] or None)]
    return [
        *row,
        len(result["tries"]),
        Text(f"{try_text(best['plan'])}, {best['plan']['form']}, {best['steps']} steps"),
    ]


def verdict_table(probes: Sequence[ProbeResults], rungs: Sequence[str]) -> Table:
    rows = [(Text(each["name"]), *(cell_text(probes[0], each, name) for name in rungs)) for each in probes]
    return Table(("architecture", *(name if name in ladder() else Text(name) for name in rungs)), rows)


def cell_text(own: ProbeResults, results: ProbeResults, rung: str) -> str:
    """Only the user's own probe has run their automaton, so on it the others show what theory predicts."""
    theory = own["rungs"][rung].get("theory") if rung in own["rungs"] else None
    if theory is None:
        return verdict_text(results["rungs"].get(rung))
    if results is own:
        return f"{verdict_text(own['rungs'][rung])}; theory: {theory.get('prediction', 'open')}"
    return f"theory: {theory['architectures'].get(results['name'], 'open')}"


def try_table(results: ProbeResults) -> Table:
    """Has a row for every try."""
    lengths = (SHORT, rounds.TRAINED, rounds.TARGET)
    header = ["rung", "seed", "asked for", "optimizer", "learning rate", "weight decay", "tokens a step", "settings"]
    header += ["steps", "ended", *(f"validation at {length}" for length in lengths), f"test at {rounds.TARGET}"]
    rows = []
    for name, result in in_order(results).items():
        for record in result["tries"]:
            plan = record["plan"]
            scores = [rounds.at(record["validation"], length) for length in lengths]
            scores.append(rounds.at(record["test"], rounds.TARGET))
            row = [Text(name), plan["seed"], plan["form"], plan["optimizer"], f"{plan['learning_rate']:g}"]
            row += [f"{plan['weight_decay']:g}", plan["tokens_per_step"], Text(settings_text(plan["settings"]))]
            row += [record["steps"], record["ended"], *(score["accuracy"] if score else "" for score in scores)]
            rows.append(row)
    return Table(header, rows)


def legend(probes: Sequence[ProbeResults], rungs: Sequence[str]) -> list[str]:
    """Explains the verdicts that those probes have on those rungs."""
    results = [each["rungs"][rung] for each in probes for rung in rungs if rung in each["rungs"]]
    lines = [meaning for verdict, meaning in MEANINGS.items() if any(each["verdict"] == verdict for each in results)]
    return [*lines, SKIPPED] if any("implied_by" in each for each in results) else lines


def notes(results: ProbeResults) -> list[str]:
    """Says what limits this probe's own verdicts."""
    lines = [HORIZON]
    for name, result in in_order(results).items():
        if "theory" in result:
            lines.append(f"In theory, {as_text(name)} {result['theory']['needs']}")
            if result["verdict"] == "tracks" and result["theory"].get("prediction") == "fails":
                lines.append(AGAINST_THEORY.format(as_text(name)))
        if result["verdict"] == "tracks":
            continue
        if "reason" in result:
            lines.append(f"On {as_text(name)} it is undecided: {result['reason']}.")
        for ended, what in (("out of steps", "were still improving at the limit of steps"), ("diverged", "diverged")):
            if count := sum(attempt["ended"] == ended for attempt in result["tries"]):
                lines.append(f"On {as_text(name)}, {count} of {len(result['tries'])} tries {what}.")
    best = [result["tries"][result["best"]] for result in in_order(results).values() if result["tries"]]
    if saved := [record["folder"] for record in best if "folder" in record and record["ended"] != "diverged"]:
        lines.append(f"The best models were saved in {as_text(', '.join(saved))}.")
    if "stock" in results:
        lines += [SMALL, _changes_text(results["stock"]["changes"])]
    if results["mixer_checks"]:
        lines.append(f"The mixer passed: {as_text(', '.join(results['mixer_checks']))}.")
    return lines


def _changes_text(changes: Mapping[str, list[Any]]) -> str:
    listed = ", ".join(f"{name} {brief(old)} → {brief(new)}" for name, (old, new) in changes.items())
    return f"Beside the vocabulary and each try's own settings, the config was changed thus: {as_text(listed)}."
