"""The task `word_problem`."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from ....errors import InputError
from ....plurals import counted
from ....records import CorpusText
from ...task import Column, Task, generate_trace
from ...tokenizer import word_tokenizer
from ...trace import Trace
from ...trained_on import Rewritten, TrainedOn
from ..transcripts.automata import Automaton
from ..transcripts.rewriting import TrainedOnTranscripts
from .arithmetic import Arithmetic
from .language import WordLanguage
from .words import NAME, Word, WordSettings, as_problem, generate_word, load_problem, only_generators

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

WINDOW_WORDS = 1000
DEFAULT_PROBLEMS = ("S5", "A5", "S4", "S3", "Z60", "D4", "parity", "arithmetic", "brackets")


@dataclass(frozen=True)
class TrainedOnWords(TrainedOn):
    problem: str
    generators: bool  # of that group, it saw only the generators

    def admit(self, trace: Trace) -> Trace:
        """A file does not name its group, so each word is checked against the model's."""
        if not isinstance(trace, Word):
            raise InputError(f"{trace.where} is a transcript, but the model is for the word problem {self.problem}")
        return as_problem(trace, self.problem)

    def rewrite(self, trace: Trace) -> Rewritten:
        unseen = self.generators and not only_generators([trace], self.problem)
        return Rewritten(trace, {}, {"Warning: the model was trained on the generators alone."} if unseen else set())

    def settings(self, automaton: Automaton | None) -> WordSettings:
        return WordSettings(self.problem, generators=self.generators)

    def record(self) -> dict[str, Any]:
        no_transcripts = TrainedOnTranscripts(variables=0, swaps=False, permutations=False, digits=0)
        return no_transcripts.record() | {"problem": self.problem, "generators": self.generators}

    def purpose(self) -> str:
        return f"predicts the answers of the word problem {self.problem}"

    def limits(self, longest: int) -> list[str]:
        return [
            f"It was trained on words of at most {counted(longest, 'symbol')}. Its scores promise nothing beyond that.",
            "Its prediction after a symbol is the answer so far, and not the next symbol: never feed its output back.",
        ]


class WordProblemTask(Task):
    name = NAME
    Settings = WordSettings
    corpus_name = "word-problems"
    recipe = "s3-words"
    recipe_fields: ClassVar = ("problem", "generators")
    has_own_tokenizer = True
    size_samples = 1

    def generate(self, settings: WordSettings, rng: random.Random) -> Word:
        return generate_word(settings, rng.random)

    def tokenizer(self, settings: WordSettings, level: str) -> "PreTrainedTokenizerFast":
        return word_tokenizer(load_problem(settings.problem).symbols)

    def trained_on(self, settings: WordSettings) -> TrainedOnWords:
        return TrainedOnWords(settings.problem, settings.generators and only_generators([], settings.problem))

    def for_tests(self, settings: WordSettings) -> WordSettings:
        return self.trained_on(settings).settings(None)

    def window_accuracy(self, settings: WordSettings, steps: int) -> float | None:
        """The guess is the answer that a word's last symbols give most often, after the starts of other words."""
        problem = load_problem(settings.problem)
        if isinstance(problem, Arithmetic):
            return None
        words = [generate_trace(settings, split="window", index=index).text.split() for index in range(WINDOW_WORDS)]
        hits = 0
        for index, own in enumerate(words):
            others = (words[index - back][:-steps] + own[-steps:] for back in range(1, 4))
            hits += statistics.mode(problem.solve(each)[-1] for each in others) == problem.solve(own)[-1]
        return hits / len(words)

    def language(self, settings: WordSettings) -> WordLanguage | None:
        problem = load_problem(settings.problem)
        return None if isinstance(problem, Arithmetic) else WordLanguage(settings, problem)

    def configs(self, problem: Sequence[str] = DEFAULT_PROBLEMS, **options: Any) -> list[WordSettings]:
        return [WordSettings(each, **options) for each in problem]

    def config_name(self, settings: WordSettings) -> str:
        name = settings.problem.lower()
        return f"{name}-generators" if settings.generators else name

    def columns(self) -> dict[str, Column]:
        kinds = {"problem": str, "length": int, "spacing": int, "generators": bool}
        return {
            "input": Column(str, "The symbols, with spaces between them"),
            "target": Column(str, "One for each symbol. In arithmetic and in blind splits, only that of the last"),
        } | {name: Column(kind) for name, kind in kinds.items()}

    def row(self, trace: Trace) -> dict[str, Any]:
        return {"input": trace.text, "target": " ".join(trace.values)}

    def card(self, settings: WordSettings) -> CorpusText:
        word = generate_trace(replace(settings, length=5))
        return CorpusText(
            title="Word problems",
            introduction=(
                "Read group elements, and after each give their running product; or read an expression, and give its "
                "value modulo 5. Elements are permutations, numbered in lexicographic order. `(a·b)[i] = a[b[i]]`, and "
                "the running product is the left operand. Parity is the group Z2. Expressions mean what Python means."
            ),
            example=f"input   {word.text}\ntarget  {' '.join(word.values)}",
            limits="Targets are labels, aligned by position. A model that is also shown them needs only a look-up.",
        )
