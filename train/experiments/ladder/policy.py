"""Where a probe stands: which try comes next, and each rung's verdict so far."""

import logging
import math
import statistics
from collections.abc import Sequence
from typing import Any

from ....errors import InputError, StateTrackError
from ....storage.files import write_json
from ...folder.fingerprint import fingerprint, first_change
from ...loop.steps import PASS_COST
from ..store import Store
from ..trial import Record
from ..verdict import Judgement, horizon, is_ruled_out, judge
from . import rounds
from .records import Plan, ProbeResults, RungResult, TryRecord
from .rungs import Rung, Subject, ladder, plans, recipe_of
from .tables import try_text
from .tries import Try, shown_scores

logger = logging.getLogger(__name__)
RESULTS = "probe.json"
TRIES = "tries"  # the folder of their models and logs


class Ladder:
    """The probe's policy. Tries may end in any order but count in the planned one, so no result depends on timing.

    It keeps `results` up to date. Rungs that those hold from an earlier call are judged again, but not climbed.
    """

    def __init__(
        self,
        subject: Subject,
        rungs: Sequence[Rung],
        tries: int | None,
        results: ProbeResults,
        store: Store,
        workers: int = 1,
    ) -> None:
        self.results = results
        self.store = store
        self.workers = workers
        self.climbed = [rung.name for rung in rungs]
        known = {name: rung for name, rung in ladder().items() if name in results["rungs"] or name in self.climbed}
        self.rungs = known | {rung.name: rung for rung in rungs}
        self.tries = {name: self._planned(subject, rung, tries) for name, rung in self.rungs.items()}
        for name, planned in self.tries.items():
            for trial, record in zip(planned, self._reported(name), strict=False):
                store.keep(trial.key, record)
        self._judge()

    def _reported(self, name: str) -> list[TryRecord]:
        return self.results["rungs"][name]["tries"] if name in self.results["rungs"] else []

    def _planned(self, subject: Subject, rung: Rung, tries: int | None) -> list[Try]:
        """Returns the rung's tries, those that were made before among them. Refuses any that were made otherwise."""
        before = self.results["rungs"].get(rung.name)
        made = [record["plan"] for record in self._reported(rung.name)]
        planned = max(plans(subject, rung, tries), plans(subject, rung, len(made) or 1)[: len(made)], key=len)
        if before and rung.name not in self.climbed and before["verdict"] in ("fails", "undecided"):
            planned = planned if "implied_by" in before else planned[: len(made)]
        recipes = [recipe_of(subject, rung, plan, plan["first_steps"]) for plan in planned]
        made_from = fingerprint(recipes[0], subject.plugins) | {"mixed_precision": subject.mixed_precision}
        if before and (changed := first_change(before["made_from"], made_from)):
            raise InputError(f"{changed} has changed since the probe in {self.store.root} began")
        if before and (before["course"] != rung.checksum or made != planned[: len(made)]):
            raise InputError(f"the search on {rung.name} has changed since its tries were made")
        trusts = subject.trust_remote_code
        return [
            Try(recipe, made_from, f"{TRIES}/{rung.name}/{number + 1}", plan, rung.name, number, trusts=trusts)
            for number, (plan, recipe) in enumerate(zip(planned, recipes, strict=True))
        ]

    def wanted(self) -> list[Try]:
        """A rung waits for those whose failure would imply its own. Each rung's next try comes before any later one."""
        results = self.results["rungs"]
        ready = [
            trial for trial in self._remaining() if all(results[name]["verdict"] for name in self._within(trial.rung))
        ]
        return sorted(ready, key=lambda trial: trial.number - len(results[trial.rung]["tries"]))

    def ended(self, trial: Any, record: Any) -> None:
        if record["status"] != "finished":
            raise StateTrackError(f"a try on {trial.rung} failed: {record['error']}")
        self._judge()
        write_json(self.store.root / RESULTS, self.results)
        place = f"{trial.rung}, try {trial.number + 1} of {len(self.tries[trial.rung])} ({try_text(trial.plan)})"
        accuracy = rounds.accuracy_at(shown_scores(record), rounds.TARGET)
        outcome = judge(trial.evidence(record)).verdict if record["test"] else record["ended"]
        found = f"{accuracy:.3f} at {rounds.TARGET} after {record['steps']:,} steps, {outcome}"
        logger.info("%s: %s.%s", place, found, self._estimate())

    def _remaining(self) -> list[Try]:
        """Returns every try that may yet be needed."""
        unsettled = (name for name in self.climbed if not self.results["rungs"][name]["verdict"])
        return [trial for name in unsettled for trial in self.tries[name] if not self._is_finished(trial)]

    def _is_finished(self, trial: Try) -> bool:
        record: Record = self.store.get(trial.key)
        return record["status"] == "finished"

    def _within(self, name: str) -> list[str]:
        return [
            lower for lower in self.rungs[name].contains if lower in self.climbed and not self.rungs[lower].automaton
        ]

    def _judge(self) -> None:
        results = self.results["rungs"]
        for name, rung in self.rungs.items():  # from the bottom up
            before = results[name].get("implied_by") if name in results else None
            results[name] = result = self._own_result(rung)
            lower = self._within(name) if name in self.climbed else [before] if before else []
            failed = [each for each in lower if results[each]["verdict"] == "fails"]
            if failed and not result["verdict"]:
                result["verdict"] = "fails"
                result["implied_by"] = failed[0]
                if not before:
                    logger.info("Skipping %s: it contains %s, which fails.", name, failed[0])

    def _own_result(self, rung: Rung) -> RungResult:
        """Counts its tries in order, up to the first that tracks or that has not ended."""
        planned = self.tries[rung.name]
        result = RungResult(verdict=None, course=rung.checksum, made_from=planned[0].made_from, tries=[])
        if rung.theory:
            result["theory"] = rung.theory
        judgements: list[Judgement] = []
        for trial in planned:
            if not self._is_finished(trial) or Judgement("tracks") in judgements:
                break
            record = self.store.get(trial.key)
            record["evidence"] = trial.evidence(record)
            result["tries"].append(record)
            judgements.append(judge(record["evidence"]))
        if not judgements:
            return result
        result["best"] = max(range(len(judgements)), key=lambda index: _merit(result["tries"][index]))
        best = result["tries"][result["best"]]
        accuracies = {score["length"]: score["accuracy"] for score in shown_scores(best)}
        result["score"] = best["evidence"]["score"]
        result["horizon"] = horizon(rounds.TEST_LENGTHS, accuracies) or 0
        verdict, reason = judgements[result["best"]]
        if verdict == "tracks" or len(judgements) == len(planned):
            result["verdict"] = verdict
            if reason:
                result["reason"] = reason
        return result

    def _estimate(self) -> str:
        """Supposes that every remaining try is needed, and stalls in its second round, as most that fail do."""
        made = [record for result in self.results["rungs"].values() for record in result["tries"] if record["steps"]]
        paces = [record["seconds"] / (record["steps"] * _step_cost(record["plan"])) for record in made]
        tokens = sum(2 * trial.plan["first_steps"] * _step_cost(trial.plan) for trial in self._remaining())
        if not paces or not tokens:
            return ""
        minutes = math.ceil(statistics.median(paces) * tokens / self.workers / 60)
        return f" About {minutes} min left, if every try is needed."


def _merit(record: TryRecord) -> tuple[bool, bool, bool, float]:
    """The best try speaks for its rung. One that may yet track comes before any that fails, which it would overturn."""
    score = record["evidence"]["score"]
    verdict = judge(record["evidence"]).verdict
    may_track = score is not None and not is_ruled_out(score)
    return verdict == "tracks", may_track, verdict == "fails", rounds.reach(record["validation"])


def _step_cost(plan: Plan) -> int:
    return plan["tokens_per_step"] + PASS_COST
