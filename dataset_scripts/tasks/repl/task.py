"""The task `repl`."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from ....records import CorpusText
from ...task import Column
from ..transcripts.rewriting import TrainedOnTranscripts
from ..transcripts.session import CERTAIN, Transcript
from ..transcripts.task import PAPER, TranscriptTask
from .generator import TraceSettings, permutation_trace
from .language import TranscriptLanguage


class ReplTask(TranscriptTask):
    name = CERTAIN
    Settings = TraceSettings
    corpus_name = "repl-state-tracking"
    recipe = "s5-swaps"
    recipe_fields: ClassVar = ("variables", "commands", "digits", "repeats", "random_spacing", "moved", "period")
    size_samples = 1

    def generate(self, settings: TraceSettings, rng: random.Random) -> Transcript:
        return permutation_trace(settings, rng.random)

    def trained_on(self, settings: TraceSettings) -> TrainedOnTranscripts:
        swaps = settings.commands == "swaps" or settings.variables == 2
        return TrainedOnTranscripts(settings.variables, swaps, not swaps, settings.digits, settings.repeats)

    def for_tests(self, settings: TraceSettings) -> Any:
        return self.trained_on(settings).settings(None)

    def validation_sets(self, settings: TraceSettings) -> dict[str, TraceSettings]:
        return super().validation_sets(replace(settings, period=None))

    def language(self, settings: TraceSettings) -> TranscriptLanguage:
        return TranscriptLanguage(settings)

    def configs(
        self, variables: Sequence[int] = (5, 3), commands: Sequence[Any] = ("swaps", "permutations"), **options: Any
    ) -> list[TraceSettings]:
        return [TraceSettings(n, kind, **options) for n in variables for kind in commands]

    def config_name(self, settings: TraceSettings) -> str:
        return f"s{settings.variables}-{settings.commands}"

    def splits(self, settings: TraceSettings) -> dict[str, TraceSettings]:
        """The blind splits are those to report, so neither `moved` nor `period` may make them easier."""
        plain = super().splits(replace(settings, moved=None, period=None))
        return super().splits(settings) | {name: each for name, each in plain.items() if name.startswith("test_blind")}

    def columns(self) -> dict[str, Column]:
        kinds = {"variables": int, "commands": str, "length": int, "spacing": int, "random_spacing": bool}
        kinds |= {"digits": int, "repeats": bool, "moved": int, "period": int}
        return super().columns() | {name: Column(kind) for name, kind in kinds.items()}

    def card(self, settings: TraceSettings) -> CorpusText:
        return CorpusText(
            title="REPL state tracking",
            introduction=(
                "Permutation composition, written as transcripts of a Python session. Variables are set, permuted and "
                "now and then printed. To predict a printed value, a model must have tracked every command before it. "
                f"CPython, given a transcript's statements, prints exactly its output lines. {PAPER}"
            ),
            example=self.example(settings),
            limits="Earlier reveals leak state, so a model can score well without tracking. Report the blind splits.",
        )
