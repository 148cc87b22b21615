"""The tasks `word_problem` and `automaton`."""

import json
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, cast

from ....errors import InputError
from ....plurals import counted
from ....records import CorpusText
from ...task import Column, Task, generate_trace
from ...tokenizer import word_tokenizer
from ...trace import Trace
from ...trained_on import Rewritten, TrainedOn
from ..automata.automaton import DeterministicAutomaton
from ..automata.files import parse_deterministic
from ..transcripts.automata import Automaton
from ..transcripts.rewriting import TrainedOnTranscripts
from .arithmetic import Arithmetic
from .language import WordLanguage
from .words import (
    AUTOMATON,
    NAME,
    AnyWordSettings,
    AutomatonSettings,
    ProblemName,
    Word,
    WordSettings,
    as_problem,
    draw_word,
    load_problem,
    only_generators,
    word,
)

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

    from ...encoding import Encoded, Encoder

DEFAULT_PROBLEMS = ("S5", "A5", "S4", "S3", "Z60", "D4", "parity", "arithmetic", "brackets")
WORD_COLUMNS = {
    "input": Column(str, "The symbols, with spaces between them"),
    "target": Column(str, "One for each symbol. In arithmetic and in blind splits, only that of the last"),
}
ALIGNED = "Targets are labels, aligned by position. A model that is also shown them needs only a look-up."


@dataclass(frozen=True)
class TrainedOnWords(TrainedOn):
    problem: ProblemName
    generators: bool = False  # of that group, it saw only the generators

    def admit(self, trace: Trace) -> Trace:
        """A file does not name its group, so each word is checked against the model's."""
        if not isinstance(trace, Word):
            raise InputError(f"{trace.where} is a transcript, but the model is for the words of {self.problem}")
        return as_problem(trace, self.problem)

    def rewrite(self, trace: Trace) -> Rewritten:
        unseen = self.generators and not only_generators([trace], self.problem)
        return Rewritten(trace, {}, {"Warning: the model was trained on the generators alone."} if unseen else set())

    def settings(self, automaton: Automaton | None) -> AnyWordSettings:
        if isinstance(self.problem, DeterministicAutomaton):
            return AutomatonSettings(self.problem)
        return WordSettings(self.problem, generators=self.generators)

    def record(self) -> dict[str, Any]:
        if isinstance(self.problem, DeterministicAutomaton):
            text = json.dumps(self.problem.fields(), separators=(",", ":"))  # on one line of the config
            return {"task": AUTOMATON, "name": self.problem.name, "automaton": text}
        no_transcripts = TrainedOnTranscripts(variables=0, swaps=False, permutations=False, digits=0)
        return no_transcripts.record() | {"problem": self.problem, "generators": self.generators}

    @classmethod
    def of_automaton(cls, record: dict[str, Any]) -> "TrainedOnWords":
        return cls(parse_deterministic(str(record.get("automaton")), str(record.get("name"))))

    def purpose(self) -> str:
        kind = "the word problem " if isinstance(self.problem, str) else ""
        return f"predicts the answers of {kind}{self.problem}"

    def limits(self, longest: int) -> list[str]:
        return [
            f"It was trained on words of at most {counted(longest, 'symbol')}. Its scores promise nothing beyond that.",
            "Its prediction after a symbol is the answer so far, and not the next symbol: never feed its output back.",
        ]


class WordsTask(Task):
    """A task whose traces are words, with the answers as labels at their symbols."""

    has_own_tokenizer = True
    size_samples = 1

    def generate(self, settings: AnyWordSettings, rng: random.Random) -> Word:
        return word(*draw_word(settings, rng.random), settings.problem)

    def encoded(self, settings: AnyWordSettings, rng: random.Random, encode: "Encoder") -> "Encoded":
        return encode.aligned(*draw_word(settings, rng.random))

    def tokenizer(self, settings: AnyWordSettings, level: str) -> "PreTrainedTokenizerFast":
        problem = load_problem(settings.problem)
        return word_tokenizer(list(dict.fromkeys([*problem.symbols, *problem.answers])))

    def trained_on(self, settings: AnyWordSettings) -> TrainedOnWords:
        return TrainedOnWords(settings.problem, settings.generators and only_generators([], settings.problem))

    def for_tests(self, settings: AnyWordSettings) -> AnyWordSettings:
        return self.trained_on(settings).settings(None)

    def window_accuracy(self, settings: AnyWordSettings, steps: int) -> float | None:
        problem = load_problem(settings.problem, settings.generators)
        return None if isinstance(problem, Arithmetic) else problem.window_accuracy(settings.length, steps)

    def language(self, settings: AnyWordSettings) -> WordLanguage | None:
        problem = load_problem(settings.problem, settings.generators)
        return None if isinstance(problem, Arithmetic) else WordLanguage(settings.problem, problem, settings.generators)

    def row(self, trace: Trace) -> dict[str, Any]:
        return {"input": trace.text, "target": " ".join(trace.values)}

    def example(self, settings: AnyWordSettings) -> str:
        trace = generate_trace(replace(settings, length=5))
        return f"input   {trace.text}\ntarget  {' '.join(trace.values)}"


class WordProblemTask(WordsTask):
    name = NAME
    Settings = WordSettings
    corpus_name = "word-problems"
    recipe = "s3-words"
    recipe_fields: ClassVar = ("problem", "generators")

    def configs(self, problem: Sequence[str] = DEFAULT_PROBLEMS, **options: Any) -> list[WordSettings]:
        return [WordSettings(each, **options) for each in problem]

    def config_name(self, settings: WordSettings) -> str:
        name = settings.problem.lower()
        return f"{name}-generators" if settings.generators else name

    def columns(self) -> dict[str, Column]:
        kinds = {"problem": str, "length": int, "spacing": int, "generators": bool}
        return WORD_COLUMNS | {name: Column(kind) for name, kind in kinds.items()}

    def card(self, settings: WordSettings) -> CorpusText:
        return CorpusText(
            title="Word problems",
            introduction=(
                "Read group elements, and after each give their running product; or read an expression, and give its "
                "value modulo 5. Elements are permutations, numbered in lexicographic order. `(a·b)[i] = a[b[i]]`, and "
                "the running product is the left operand. Parity is the group Z2. Expressions mean what Python means."
            ),
            example=self.example(settings),
            limits=ALIGNED,
        )


class AutomatonTask(WordsTask):
    name = AUTOMATON
    Settings = AutomatonSettings
    corpus_name = "automaton-words"
    recipe = "automaton"
    recipe_fields: ClassVar = ("automaton",)

    def deciding_window(self, settings: AutomatonSettings) -> int | None:
        return settings.problem.window

    def config_name(self, settings: AutomatonSettings) -> str:
        return re.sub(r"[^\w-]+", "_", settings.problem.name)[:100]

    def columns(self) -> dict[str, Column]:
        automaton = Column(str, "The SHA-256 of its minimal form")
        return WORD_COLUMNS | {"automaton": automaton, "length": Column(int), "spacing": Column(int)}

    def row(self, trace: Trace) -> dict[str, Any]:
        """The third field tells a reader that these are symbols, whatever they look like."""
        return super().row(trace) | {"automaton": cast(Any, trace).problem.checksum}

    def settings_row(self, settings: AutomatonSettings) -> dict[str, Any]:
        return super().settings_row(settings) | {"automaton": settings.automaton and settings.automaton.checksum}

    def card(self, settings: AutomatonSettings) -> CorpusText:
        return CorpusText(
            title=self.config_name(settings),
            introduction=(
                "Read the symbols of a finite automaton, and after each give its answer. Most words are drawn so that "
                "their last answer depends on their first half, where the automaton allows that."
            ),
            example=self.example(settings),
            limits=ALIGNED,
        )
