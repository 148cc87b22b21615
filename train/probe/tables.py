"""A probe's results as tables, and what they mean in words."""

from collections.abc import Sequence

from ...eval.reports.tables import Table, Text
from ...eval.standing import LEARNT
from ...model_cards.cards import as_text
from . import rule
from .ladder import ladder
from .records import Plan, ProbeResults, RungResult
from .subject import setting_text

MEANINGS = {
    "tracks": (
        f"`tracks`: a try that trained on up to {rule.TRAINED} steps scored {rule.HELD} or more at {rule.TARGET}, on "
        "validation data and then on fresh test data."
    ),
    "fails": (
        f"`fails`: it learnt the short case ({LEARNT} at {rule.SHORT} steps), and no try held at {rule.TARGET}. "
        "This is evidence at this budget, and not a proof."
    ),
    "undecided": (
        f"`undecided`: no try learnt even the short case ({LEARNT} at {rule.SHORT} steps), so this says nothing of "
        "what the architecture can track."
    ),
}
SKIPPED = "A verdict in brackets was not run: that rung contains a lower one that fails."
HORIZON = f"The horizon is the longest length up to which the best try scored {rule.HELD} or more at every length."


def in_order(results: ProbeResults) -> dict[str, RungResult]:
    return {name: results["rungs"][name] for name in ladder() if name in results["rungs"]}


def verdict_text(result: RungResult | None) -> str:
    if result is None:
        return ""
    return f"({result['verdict']})" if "implied_by" in result else result["verdict"] or "unfinished"


def try_text(plan: Plan) -> str:
    return ", ".join(filter(None, [f"seed {plan['seed']}", f"rate {plan['learning_rate']:g}", _settings_text(plan)]))


def _settings_text(plan: Plan) -> str:
    return " ".join(f"{name}={setting_text(value)}" for name, value in plan["settings"].items())


def _horizon_text(horizon: int) -> str:
    if not horizon:
        return f"< {rule.SHORT}"
    return f"≥ {horizon}" if horizon == rule.FURTHER_LENGTHS[-1] else str(horizon)


def rung_table(results: ProbeResults) -> Table:
    """Has a row for each rung, with its best try."""
    rows: list[Sequence[object]] = []
    for name, result in in_order(results).items():
        tries = result["tries"]
        if not tries:
            why = f"skipped: it contains {result['implied_by']}" if "implied_by" in result else ""
            rows.append((name, verdict_text(result), "", "", "", "", 0, "", why))
            continue
        best, score = tries[result["best"]], result["score"]
        figures = (score["accuracy"], "{:.3f} to {:.3f}".format(*score["interval"])) if score else ("none", "")
        seeds = sorted({attempt["plan"]["seed"] for attempt in tries})
        rows.append(
            (
                name,
                verdict_text(result),
                *figures,
                "test" if best["test"] else "validation",
                _horizon_text(result["horizon"]),
                len(tries),
                f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else seeds[0],
                Text(f"{try_text(best['plan'])}, {best['plan']['form']}, {best['steps']} steps"),
            )
        )
    header = ("rung", "verdict", f"at {rule.TARGET}", "95% interval", "data", "horizon", "tries", "seeds", "best try")
    return Table(header, rows)


def verdict_table(probes: Sequence[ProbeResults], rungs: Sequence[str]) -> Table:
    rows = [(Text(each["name"]), *(verdict_text(each["rungs"].get(name)) for name in rungs)) for each in probes]
    return Table(("architecture", *rungs), rows)


def try_table(results: ProbeResults) -> Table:
    """Has a row for every try."""
    header = ("rung", "seed", "asked for", "optimizer", "learning rate", "weight decay", "tokens a step", "settings")
    lengths = (rule.SHORT, rule.TRAINED, rule.TARGET)
    rows = []
    for name, result in in_order(results).items():
        for attempt in result["tries"]:
            plan = attempt["plan"]
            scores = [*(rule.at(attempt["validation"], n) for n in lengths), rule.at(attempt["test"], rule.TARGET)]
            training = (
                name,
                plan["seed"],
                plan["form"],
                plan["optimizer"],
                f"{plan['learning_rate']:g}",
                f"{plan['weight_decay']:g}",
                plan["tokens_per_step"],
            )
            outcome = (attempt["steps"], attempt["ended"], *(score["accuracy"] if score else "" for score in scores))
            rows.append((*training, Text(_settings_text(plan)), *outcome))
    scored = (*(f"validation at {length}" for length in lengths), f"test at {rule.TARGET}")
    return Table((*header, "steps", "ended", *scored), rows)


def legend(probes: Sequence[ProbeResults]) -> list[str]:
    """Explains the verdicts that those probes have."""
    results = [result for each in probes for result in each["rungs"].values()]
    lines = [meaning for verdict, meaning in MEANINGS.items() if any(each["verdict"] == verdict for each in results)]
    return [*lines, SKIPPED] if any("implied_by" in each for each in results) else lines


def notes(results: ProbeResults) -> list[str]:
    """Says what limits this probe's own verdicts."""
    lines = [HORIZON]
    for name, result in in_order(results).items():
        if result["verdict"] == "tracks":
            continue
        for ended, what in (("out of steps", "were still improving at the limit of steps"), ("diverged", "diverged")):
            if count := sum(attempt["ended"] == ended for attempt in result["tries"]):
                lines.append(f"On {name}, {count} of {len(result['tries'])} tries {what}.")
    if results["mixer_checks"]:
        lines.append(f"The mixer passed: {as_text(', '.join(results['mixer_checks']))}.")
    return lines
