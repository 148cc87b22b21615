"""Where a probe stands: which try comes next, and each rung's verdict so far."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...errors import InputError
from . import rule
from .ladder import Rung, Subject, plans
from .records import Plan, RungResult, Try

logger = logging.getLogger(__name__)


class Job(NamedTuple):
    rung: str
    number: int  # of the try, from 0


class Climb:
    """Tries may end in any order, but count in the planned one. So the results do not depend on the workers."""

    def __init__(
        self, subject: Subject, rungs: Sequence[Rung], tries: int | None, results: dict[str, RungResult]
    ) -> None:
        """`results` holds what earlier calls found, and is kept up to date."""
        self.rungs, self.results = {rung.name: rung for rung in rungs}, results
        self.plans = {rung.name: plans(subject, rung, tries) for rung in rungs}
        self.started: set[Job] = set()
        self.early: dict[Job, Try] = {}  # they ended before a try that comes first
        for rung in rungs:
            stored = results.setdefault(rung.name, RungResult(verdict=None, course=course_checksum(rung), tries=[]))
            made = [attempt["plan"] for attempt in stored["tries"]]
            if stored["course"] != course_checksum(rung) or made != plans(subject, rung, len(made))[: len(made)]:
                raise InputError(f"the search on {rung.name} has changed since its tries were made")
        self._judge()

    @property
    def finished(self) -> bool:
        return all(self.results[name]["verdict"] for name in self.rungs)

    def plan(self, job: Job) -> Plan:
        return self.plans[job.rung][job.number]

    def remaining(self) -> Iterator[Job]:
        """Yields every try that may yet be needed."""
        for name, planned in self.plans.items():
            if not self.results[name]["verdict"]:
                jobs = (Job(name, number) for number in range(len(self.results[name]["tries"]), len(planned)))
                yield from (job for job in jobs if job not in self.early)

    def start_next(self) -> Job | None:
        """Returns the try that is surest to be needed. A rung waits for those whose failure would imply its own."""
        ready = [job for job in self.remaining() if job not in self.started and not self._waits(job.rung)]
        job = min(ready, key=lambda job: job.number - len(self.results[job.rung]["tries"]), default=None)
        if job:
            self.started.add(job)
        return job

    def record(self, job: Job, attempt: Try) -> None:
        self.early[job] = attempt
        result = self.results[job.rung]
        while not result["verdict"] and (due := Job(job.rung, len(result["tries"]))) in self.early:
            result["tries"].append(self.early.pop(due))
            self._judge()

    def _contained(self, name: str) -> list[str]:
        return [lower for lower in self.rungs[name].contains if lower in self.rungs]

    def _waits(self, name: str) -> bool:
        return not all(self.results[lower]["verdict"] for lower in self._contained(name))

    def _judge(self) -> None:
        for name in self.rungs:  # from the bottom up
            result, skipped_before = self.results[name], self.results[name].pop("implied_by", None)
            result["verdict"] = rule.verdict(result["tries"], len(self.plans[name]))
            failed = [lower for lower in self._contained(name) if self.results[lower]["verdict"] == "fails"]
            if failed and not result["verdict"]:
                result["verdict"], result["implied_by"] = "fails", failed[0]
                if not skipped_before:
                    logger.info("Skipping %s: it contains %s, which fails.", name, failed[0])
            if result["tries"]:
                result["best"] = rule.best_try(result["tries"])
                scores = rule.shown_scores(result["tries"][result["best"]])
                result["horizon"], result["score"] = rule.horizon(scores), rule.at(scores, rule.TARGET)
        for result in self.results.values():  # an earlier call may have skipped a rung for a failure that is undone
            if "implied_by" in result and self.results[result["implied_by"]]["verdict"] != "fails":
                del result["implied_by"]
                result["verdict"] = None


def course_checksum(rung: Rung) -> str:
    """Covers all that decides a rung's tries, but for their plans, which each try records."""
    course = [rung.course.recipe, rung.forms]
    return hashlib.sha256(json.dumps(course, sort_keys=True).encode()).hexdigest()[:16]
