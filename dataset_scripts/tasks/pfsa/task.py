"""The task `pfsa`."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from ....errors import InputError
from ....records import CorpusText
from ...task import Column, PlannedTest
from ...trace import Trace
from ..transcripts.automata import ABSORBING, load_automaton, random_automaton
from ..transcripts.rewriting import TrainedOnTranscripts
from ..transcripts.session import PROBABILISTIC, Transcript
from ..transcripts.task import PAPER, TranscriptTask
from .generator import SWAP_FIELDS, PfsaSettings, pfsa_trace

FULL_SPACING = 8  # in the corpus and in a run's tests
MAX_AUTOMATON_BYTES = 2**16  # as JSON, in a corpus


class PfsaTask(TranscriptTask):
    name = PROBABILISTIC
    Settings = PfsaSettings
    corpus_name = "pfsa-state-tracking"
    recipe = "s3-belief"
    recipe_fields: ClassVar = (*SWAP_FIELDS, "random_spacing", "automaton", "full_spacing")
    probabilistic = True

    def generate(self, settings: PfsaSettings, rng: random.Random) -> Transcript:
        return pfsa_trace(settings, rng.random)

    def trained_on(self, settings: PfsaSettings) -> TrainedOnTranscripts:
        certain = TrainedOnTranscripts(settings.variables, swaps=True, permutations=False, digits=1)
        probabilities = () if settings.automaton else settings.swap_probabilities
        return certain.uncertain(probabilities, not settings.random_start, settings.automaton)

    def for_tests(self, settings: PfsaSettings) -> PfsaSettings:
        return replace(settings, spacing=1, random_spacing=True, full_spacing=None)

    def tests(self, settings: PfsaSettings, lengths: Sequence[int]) -> list[PlannedTest]:
        """Plans random and adversarial streams, with and without full reveals, where those differ and can be made."""
        automaton = settings.automaton
        kinds = ["random", "adversarial"] if automaton or settings.variables > 2 else ["random"]
        tests = []
        for kind in kinds if lengths else ():
            stream = replace(settings, length=lengths[-1], adversarial=kind == "adversarial")
            tests.append(PlannedTest("test_long", stream, kind))
            if not automaton or len(automaton.observations) > 1:
                tests.append(
                    PlannedTest("test_long", replace(stream, full_spacing=FULL_SPACING), f"{kind}, full reveals")
                )
        return tests

    def configs(
        self,
        variables: Sequence[int] = (),
        automaton: str | None = None,
        full_spacing: int = FULL_SPACING,
        **options: Any,
    ) -> list[PfsaSettings]:
        fulls = (None, full_spacing)
        if automaton is not None:
            if variables or options.keys() & set(SWAP_FIELDS):
                raise InputError("an automaton has no variables, swap_probabilities or random_start")
            sampled = PfsaSettings(automaton=load_automaton(automaton), **options)
            return [*(replace(sampled, full_spacing=full) for full in fulls), replace(sampled, adversarial=True)]
        swaps = [PfsaSettings(n, full_spacing=full, **options) for full in fulls for n in variables or (3, 5)]
        others = [
            PfsaSettings(automaton=random_automaton(0), **options),
            PfsaSettings(automaton=ABSORBING, adversarial=True, **options),
            PfsaSettings(adversarial=True, **options),
        ]
        return swaps if variables else swaps + others

    def config_name(self, settings: PfsaSettings) -> str:
        if settings.adversarial:
            name = "adversarial-joint" if settings.automaton else "adversarial-marginal"
        elif settings.automaton:
            name = "automaton"
        else:
            return f"s{settings.variables}-{'full' if settings.full_spacing else 'partial'}"
        return f"{name}-full" if settings.full_spacing else name

    def splits(self, settings: PfsaSettings) -> dict[str, PfsaSettings]:
        tests = {"test": settings, "test_long": replace(settings, length=16 * settings.length)}
        return tests if settings.adversarial else {"train": settings, "validation": settings} | tests

    def columns(self) -> dict[str, Column]:
        exact = {
            "reveal_choices": Column(list[list[str]], "The values that each reveal could have shown"),
            "reveal_probabilities": Column(list[list[float]], "Their exact probabilities"),
        }
        kinds = {"variables": int, "length": int, "spacing": int, "random_spacing": bool, "full_spacing": int}
        kinds |= {"swap_probabilities": list[float], "random_start": bool, "adversarial": bool}
        automaton = Column(str, "JSON: the start distribution, a matrix `[to][from]` for each move, and the labels")
        settings = {name: Column(kind) for name, kind in kinds.items()} | {"automaton": automaton}
        return super().columns() | exact | settings

    def row(self, trace: Trace) -> dict[str, Any]:
        return super().row(trace) | {
            "reveal_choices": [list(each) for each in trace.probabilities],
            "reveal_probabilities": [list(each.values()) for each in trace.probabilities],
        }

    def settings_row(self, settings: PfsaSettings) -> dict[str, Any]:
        row = super().settings_row(settings)
        if settings.automaton is None:
            return row
        if len(settings.automaton.json) > MAX_AUTOMATON_BYTES:
            raise InputError("every row of a corpus carries its automaton, so that must fit in 64 KiB of JSON")
        return row | {"automaton": settings.automaton.json, "variables": None, "swap_probabilities": None}

    def card(self, settings: PfsaSettings) -> CorpusText:
        return CorpusText(
            title="Probabilistic state tracking",
            introduction=(
                "Transcripts of a Python session in which some actions cannot be observed: a swap that happens only by "
                "chance, or the move of a probabilistic automaton `m`. To predict a printed value, a model must keep a "
                "belief over the hidden state. A *partial* reveal prints one variable or observation, and a *full* "
                f"reveal prints them all. {PAPER}"
            ),
            example=self.example(settings),
            limits=(
                "Chance limits accuracy, so report excess log-loss: the KL divergence from the exact distribution to "
                "the model's. Adversarial configs force their outcomes, and are for evaluation only: a model trained "
                "on them would rightly learn the forced outcome. They have few distinct rows."
            ),
        )
