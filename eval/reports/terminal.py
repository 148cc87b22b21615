"""Scores as text for a terminal."""

from collections.abc import Sequence
from typing import Any

from ...dataset_scripts.task import WINDOW
from ...records import Comparison, Difference, Scores, Test, Verification

BLIND_TITLES = {"length": "length", "traces": "traces", "reveal_accuracy": "blind accuracy", "interval": "95% interval"}
BLIND_TITLES |= {"answers_in_play": "in play", "choice_accuracy": "by choice", "choice_interval": "its interval"}
BLIND_TITLES |= {"chance": "chance", "shortcut_accuracy": "shortcut", "window_accuracy": f"last {WINDOW} steps"}
BLIND_TITLES |= {"wrong": "wrong", "unreadable": "unreadable", "cut_off": "cut off", "tokens_per_reveal": "tokens"}
STREAM_TITLES = {"stream": "stream", "first": "from command", "length": "to", "excess_log_loss": "excess log-loss"}
STREAM_TITLES |= {"chance_excess_log_loss": "chance", "reveal_accuracy": "accuracy", "filter_accuracy": "exact filter"}


def cell_text(cell: object) -> str:
    return f"{cell:.3f}" if isinstance(cell, float) else str(cell)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Returns a Markdown table whose columns line up."""
    cells = [list(map(cell_text, row)) for row in [header, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * (width - 1) + ":" for width in widths])
    return "\n".join("| " + " | ".join(map(str.rjust, row, widths)) + " |" for row in cells)


def interval_text(bounds: Sequence[float]) -> str:
    return "{:.3f} to {:.3f}".format(*bounds)


def length_table(tests: Sequence[Test]) -> str:
    """Has a column for each figure that applies to every test."""
    rows: list[dict[str, Any]] = [dict(test) for test in tests]
    titles = STREAM_TITLES if "stream" in tests[0] else BLIND_TITLES
    for row in rows:
        row |= row.get("outcomes", {})
        if "tokens_per_reveal" in row:
            row["tokens_per_reveal"] = round(row["tokens_per_reveal"])
        row |= {name: interval_text(row[name]) for name in ("interval", "choice_interval") if name in row}
    names = [name for name in titles if all(name in row for row in rows)]
    return table([titles[name] for name in names], [[row[name] for name in names] for row in rows])


def summary(scores: Scores) -> str:
    lines = []
    if "excess_log_loss" in scores:
        guessing = (
            f"; guessing has {scores['chance_excess_log_loss']:.4f}" if "chance_excess_log_loss" in scores else ""
        )
        lines.append(f"excess log-loss  {scores['excess_log_loss']:.4f}  (nats a reveal{guessing})")
    lines.append(
        f"reveal accuracy  {scores['reveal_accuracy']:.4f}  (95% interval {interval_text(scores['interval'])})"
    )
    if "choice_accuracy" in scores:
        bounds = interval_text(scores["choice_interval"])
        lines.append(f"choice accuracy  {scores['choice_accuracy']:.4f}  (among the values in play; {bounds})")
    if "answers_in_play" in scores:
        lines.append(f"answers in play  {scores['answers_in_play']:.4f}  (the share that were a possible value)")
    if "filter_accuracy" in scores:
        lines.append(f"exact filter     {scores['filter_accuracy']:.4f}  (its own accuracy, which is the ceiling)")
    chance = f"{scores['chance']:.4f}" if "chance" in scores else "none  (there is no closed set of values)"
    lines += [
        f"final accuracy   {scores['final_accuracy']:.4f}",
        f"trace accuracy   {scores['trace_accuracy']:.4f}",
        f"chance           {chance}",
        f"shortcut         {scores['shortcut_accuracy']:.4f}  (guessing without state, as from the last seen value)",
        f"reveals          {scores['reveals']:,}",
        f"traces           {scores['traces']:,}",
    ]
    if "outcomes" in scores:
        counts = "{right:,} right, {wrong:,} wrong, {unreadable:,} unreadable, {cut_off:,} cut off"
        lines.append(f"replies          {counts.format(**scores['outcomes'])}")
    if "tokens_per_reveal" in scores:
        ends = {each["commands"]: each for each in (scores["by_position"][0], scores["by_position"][-1])}
        spent = ", ".join("{tokens_per_reveal:.1f} at length {commands}".format(**each) for each in ends.values())
        lines.append(f"tokens a reply   {scores['tokens_per_reveal']:.1f}  ({spent})")
    if scores["skipped"]:
        lines.append(f"skipped          {scores['skipped']:,}  (longer than the model's context)")
    if "mixer_checks" in scores:
        lines.append(f"mixer passed     {', '.join(scores['mixer_checks'])}")
    lines += [
        "wrong: {source}, line {line}: {variable} is {expected!r}, but the model says {predicted!r}".format(**wrong)
        for wrong in scores.get("wrong", [])
    ]
    return "\n".join(lines)


def comparison_text(comparison: Comparison) -> str:
    def row(lengths: object, each: Difference) -> tuple[object, ...]:
        accuracies = each["first_accuracy"], each["second_accuracy"], f"{each['difference']:+.3f}"
        return (
            lengths,
            each["traces"],
            *accuracies,
            interval_text(each["interval"]),
            each["only_first"],
            each["only_second"],
        )

    rows = []
    for each in comparison["by_length"]:
        rows.append(
            row("{shortest} to {length}".format(**each) if each["shortest"] < each["length"] else each["length"], each)
        )
    header = ("length", "traces", "A", "B", "A - B", "95% interval", "only A right", "only B right")
    return table(header, [*rows, row("all", comparison)])


def verdict_text(found: Verification) -> str:
    if found["verdict"] == "proved":
        proof = found["proof"]
        lines = [
            f"proved: the model gets every reveal right in {found['traces']}.",
            f"It can make {proof['predictions']:,} different predictions at a reveal. In each, the right token leads "
            f"by at least {proof['least_margin']:.3g}. This assumes that:",
        ]
        return "\n".join([*lines, *(f"- {assumption}" for assumption in found["assumes"])])
    if found["verdict"] == "refuted":
        mistake = "the answer is {expected!r}, but the model says {predicted!r}".format(**found["wrong"])
        return f"refuted: at the last reveal of this trace, {mistake}.\n\n{str(found['counterexample']).rstrip()}"
    hunted = found["hunted"]
    return (
        f"unknown: the model got all of {hunted['traces']:,} traces right, of lengths up to {hunted['longest']:,} "
        f"({', '.join(hunted['patterns'])}). That proves nothing of other traces.\n"
        f"There is no proof, since {found['no_proof']}."
    )


def belief_lines(reveals: Sequence[dict[str, Any]]) -> str:
    def chances(probabilities: dict[str, float] | None) -> str:
        if probabilities is None:
            return "nothing: the tracker's state has underflowed or overflowed"
        return "   ".join(f"{value}: {p:.6g}" for value, p in probabilities.items())

    return "\n".join(
        f"line {each['line']}: {each['variable']} shows {each['value']}, of   {chances(each['probabilities'])}"
        for each in reveals
    )
