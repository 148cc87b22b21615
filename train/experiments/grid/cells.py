"""A study's trials: a cell, which is an ordinary run, and the further examination of a cell that was chosen."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import filelock
from transformers import PreTrainedModel

from ....dataset_scripts.conformance import require_sound_task
from ....dataset_scripts.task import SHORT, AnySettings, changed_settings, task_of
from ....errors import InputError
from ....eval.loading import load_model
from ....eval.scoring.lengths import score_lengths
from ....eval.scoring.scores import Asking, own_settings
from ....eval.scoring.tallies import BELIEF_FIGURES
from ....records import Test, TrainedRun
from ....storage.files import LOCK
from ...recipe import Recipe
from ...run_clm import train
from ..exam import Exam, best_guess, known_window, score_of
from ..trial import Trial
from ..verdict import FURTHER, WINDOW, Evidence
from .records import CellRecord, Further
from .study import FurtherTest, Study

TESTS = ("tests", "spaced_tests")
TEST_FIGURES = (
    *("stream", "first", "length", "spacing", "traces", "reveal_accuracy", "interval", "chance", "shortcut_accuracy"),
    *("window_accuracy", "answers_in_play", "choice_accuracy", "choice_interval", *BELIEF_FIGURES),
)
SHORT_TRACES = 300


@dataclass(frozen=True)
class Cell(Trial):
    """Trains and tests, from its checkpoint if it has one."""

    searched: dict[str, Any]

    def run(self, folder: Path, device: str) -> Mapping[str, Any]:
        if folder.is_dir():
            with filelock.FileLock(folder / LOCK):  # a process from an earlier call may still be writing to it
                pass
        precision = self.made_from["mixed_precision"]
        results = train(
            self.recipe,
            folder,
            resume=True,
            num_threads=1,
            device=device,
            mixed_precision=precision,
            trust_remote_code=self.trusts,
        )
        record = _pick(results, tuple(TrainedRun.__annotations__)) | _pick(results["recipe"], ("model", "test_lengths"))
        return record | {kind: [_pick(test, TEST_FIGURES) for test in record[kind]] for kind in TESTS}


@dataclass(frozen=True)
class Examination(Trial):
    """Trains nothing: it gives a finished cell's model the tests of its verdict, and the study's further ones."""

    trained: int  # the longest length in training
    judged_at: int | None
    further: dict[str, FurtherTest]

    def is_in(self, record: CellRecord) -> bool:
        judged = self.judged_at is None or record.get("evidence", {}).get("length") == self.judged_at
        made = {name: each["asked"] for name, each in record.get("further", {}).items()}
        return judged and all(made.get(name) == asdict(test) for name, test in self.further.items())

    def run(self, folder: Path, device: str) -> Mapping[str, Any]:
        found: dict[str, Any] = {}
        if self.judged_at:
            found["evidence"] = self._evidence(folder, device, self.judged_at)
        if self.further:
            found["further"] = {name: self._further(folder, device, test) for name, test in self.further.items()}
        return found

    def _evidence(self, folder: Path, device: str, length: int) -> Evidence:
        model, tokenizer = load_model(folder, trust_remote_code=self.trusts)
        exam = Exam(model.to(device), tokenizer, tested_on(self.recipe, model))
        require_sound_task(task_of(exam.settings).blind(exam.settings, length))
        short = exam.score("verdict", SHORT, SHORT_TRACES)
        return Evidence(
            length=length,
            trained=self.trained,
            pretrained=bool(self.recipe.model_name_or_path),
            short=short["accuracy"] if short else None,
            score=exam.settled_score("verdict", length),
            fresh=True,
            guess=best_guess(exam.settings, length),
            window=exam.window(length),
        )

    def _further(self, folder: Path, device: str, test: FurtherTest) -> Further:
        model, tokenizer = load_model(folder, trust_remote_code=self.trusts)
        if test.model:
            model = type(model).from_pretrained(folder, **test.model)
        settings = changed_settings(tested_on(self.recipe, model), test.task_settings)
        plan = task_of(settings).tests(settings, sorted(test.lengths))
        asking = Asking(choices=test.choices, num_fewshot=test.num_fewshot, chat_template=test.chat_template)
        traces = test.traces or self.recipe.test_traces
        tests = score_lengths(model.to(device), tokenizer, plan, traces, asking, parts=test.lengths).tests
        return Further(asked=asdict(test), tests=[_pick(each, TEST_FIGURES) for each in tests])


def _pick(figures: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return {name: figures[name] for name in names if name in figures}


def judged_length(study: Study, task: str, run: CellRecord) -> int:
    """By default it is the shortest of the tests that is long enough for a verdict, or else the longest."""
    enough = (length for length in run["test_lengths"] if length >= FURTHER * max(run["longest"], WINDOW))
    return (study.verdict_lengths or {}).get(task) or min(enough, default=max(run["test_lengths"]))


def evidence_of(run: CellRecord, length: int, recipe: Mapping[str, Any], pretrained: bool) -> Evidence:
    """Returns what the cell's examination found, or else what its ordinary tests can show."""
    if "evidence" in run and run["evidence"]["length"] == length:
        return run["evidence"]
    tests: dict[int, Test] = {test["length"]: test for test in run["tests"] if "stream" not in test}
    test = tests.get(length)
    guess = max(test.get("chance", 0), test["shortcut_accuracy"]) if test else 0
    window = None
    with suppress(InputError):  # a study can be drawn without the plug-in of its task
        if not (known := Recipe.from_dict(dict(recipe))).stored:
            settings = known.test_settings()
            window = known_window(settings, length)
            if task_of(settings).deciding_window(settings) is not None:
                guess = 1.0
    return Evidence(
        length=length,
        trained=run["longest"],
        pretrained=pretrained,
        short=tests[SHORT]["reveal_accuracy"] if SHORT in tests else None,
        score=score_of(test) if test else None,
        fresh=True,
        guess=guess,
        window=window,
    )


def tested_on(recipe: Recipe, model: PreTrainedModel) -> AnySettings:
    """Returns the settings of the traces in a run's final tests."""
    return own_settings(model) if recipe.stored else recipe.test_settings()
