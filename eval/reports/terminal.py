"""Scores as text for a terminal."""

from collections.abc import Sequence
from typing import Any

from ...records import Scores, Test, Verification


def cell_text(cell: object) -> str:
    return f"{cell:.3f}" if isinstance(cell, float) else str(cell)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Returns a Markdown table whose columns line up."""
    cells = [list(map(cell_text, row)) for row in [header, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * (width - 1) + ":" for width in widths])
    return "\n".join("| " + " | ".join(map(str.rjust, row, widths)) + " |" for row in cells)


def _interval(bounds: Sequence[float]) -> str:
    return "{:.3f} to {:.3f}".format(*bounds)


def length_table(tests: Sequence[Test]) -> str:
    if "stream" in tests[0]:
        names = ("excess_log_loss", "chance_excess_log_loss", "reveal_accuracy", "filter_accuracy")
        parts = [
            (test["stream"], f"{test['first']} to {test['length']}", *(test.get(name, "") for name in names))
            for test in tests
        ]
        return table(("stream", "commands", "excess log-loss", "chance", "accuracy", "exact filter"), parts)
    rows = []
    for test in tests:
        baselines = test.get("chance", "none"), test["shortcut_accuracy"]
        rows.append((test["length"], test["traces"], test["reveal_accuracy"], _interval(test["interval"]), *baselines))
    return table(("length", "traces", "blind accuracy", "95% interval", "chance", "shortcut"), rows)


def sweep_table(tests: Sequence[Test]) -> str:
    titles = {"length": "length", "traces": "traces", "reveal_accuracy": "blind accuracy", "interval": "95% interval"}
    titles |= {"answers_in_play": "in play", "choice_accuracy": "by choice", "choice_interval": "its interval"}
    titles |= {"chance": "chance", "shortcut_accuracy": "shortcut"}
    names = [name for name in titles if all(name in test for test in tests)]
    rows = [[dict(test)[name] for name in names] for test in tests]
    cells = [[_interval(cell) if isinstance(cell, list) else cell for cell in row] for row in rows]
    return table([titles[name] for name in names], cells)


def summary(scores: Scores) -> str:
    lines = []
    if "excess_log_loss" in scores:
        guessing = (
            f"; guessing has {scores['chance_excess_log_loss']:.4f}" if "chance_excess_log_loss" in scores else ""
        )
        lines.append(f"excess log-loss  {scores['excess_log_loss']:.4f}  (nats a reveal{guessing})")
    lines.append(f"reveal accuracy  {scores['reveal_accuracy']:.4f}  (95% interval {_interval(scores['interval'])})")
    if "choice_accuracy" in scores:
        bounds = _interval(scores["choice_interval"])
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
    if scores["skipped"]:
        lines.append(f"skipped          {scores['skipped']:,}  (longer than the model's context)")
    if "mixer_checks" in scores:
        lines.append(f"mixer passed     {', '.join(scores['mixer_checks'])}")
    lines += [
        "wrong: {source}, line {line}: {variable} is {expected!r}, but the model says {predicted!r}".format(**wrong)
        for wrong in scores.get("wrong", [])
    ]
    return "\n".join(lines)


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
