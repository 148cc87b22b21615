"""The corpora, as `datasets` builders."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import datasets
from datasets import List, Value

from ..errors import InputError, check_names
from ..formats import CORPUS_FORMAT
from .automata import ABSORBING, load_automaton, random_automaton
from .generator import COMMANDS, Settings, TraceSettings, evenly_spaced, generate_trace
from .pfsa import FULL_SPACING, PfsaSettings
from .traces import Trace
from .transcripts import MAX_LINE_BYTES
from .words import WordSettings

BLIND_LENGTHS = (8, 16, 32, 64, 128, 256, 512)
PROBLEMS = ("S5", "A5", "S4", "S3", "Z60", "D4", "parity", "arithmetic", "brackets")
INTEGER, FLAG, TEXT = Value("int64"), Value("bool"), Value("string")
TRACE = {
    "text": TEXT,
    "reveal_spans": List(List(INTEGER)),
    "reveal_values": List(TEXT),
    "reveal_states": List(List(INTEGER)),
    "reveal_commands": List(INTEGER),
}
ORIGIN = {"seed": INTEGER, "index": INTEGER, "format_version": INTEGER}


def config_name(settings: Settings) -> str:
    if isinstance(settings, TraceSettings):
        return f"s{settings.variables}-{settings.commands}"
    if isinstance(settings, WordSettings):
        return settings.problem.lower() + "-generators" * settings.generators
    if settings.adversarial:
        name = "adversarial-joint" if settings.automaton else "adversarial-marginal"
    else:
        name = "automaton" if settings.automaton else f"s{settings.variables}"
    return f"{name}-full" if settings.full_spacing else f"{name}-partial" if name[0] == "s" else name


def blind_split(settings: Settings, length: int) -> tuple[str, Settings]:
    unset: dict[str, Any] = {name: None for name in ("spacing", "moved", "period") if hasattr(settings, name)}
    return f"test_blind_{length}", replace(evenly_spaced(settings), length=length, **unset)


def as_columns(settings: Settings) -> dict[str, Any]:
    columns = dict(vars(settings))
    if isinstance(settings, PfsaSettings):
        columns["swap_probabilities"] = list(settings.swap_probabilities)
        if settings.automaton:
            if len(settings.automaton.json) > MAX_LINE_BYTES:
                raise InputError("every row of a corpus carries its automaton, so that must fit in 64 KiB of JSON")
            columns |= {"automaton": settings.automaton.json, "variables": None, "swap_probabilities": None}
    return columns


@dataclass
class CorpusConfig(datasets.BuilderConfig):
    settings: Any = None
    seed: int = 0
    train_traces: int = 10_000
    test_traces: int = 500  # in each of the other splits


class Corpus(datasets.GeneratorBasedBuilder):
    VERSION = datasets.Version(f"{CORPUS_FORMAT}.0.0")
    BUILDER_CONFIG_CLASS = CorpusConfig
    KIND: ClassVar[str]
    NAME: ClassVar[str]
    COLUMNS: ClassVar[dict[str, Any]]
    _settings: ClassVar[Callable[..., list[Any]]]

    @classmethod
    def settings_for(cls, options: dict[str, Any]) -> list[Any]:
        """Those of each config, given the flags of `statetrack data`."""
        check_names(options, list(cls.COLUMNS), f"an option of the corpus {cls.KIND}")
        return cls._settings(**options)

    def splits(self) -> dict[str, tuple[Any, int]]:
        """The settings and size of each."""
        config = self.config
        return {
            name: (settings, config.train_traces if name == "train" else config.test_traces)
            for name, settings in self._split_settings(config.settings).items()
        }

    def _split_settings(self, base: Any) -> dict[str, Any]:
        splits = {"train": base, "validation": base, "test": base, "test_long": replace(base, length=8 * base.length)}
        return splits | dict(blind_split(base, length) for length in BLIND_LENGTHS)

    def _row(self, settings: Any, split: str, index: int) -> dict[str, Any]:
        return self._columns(generate_trace(settings, seed=self.config.seed, split=split, index=index))

    def _columns(self, trace: Trace) -> dict[str, Any]:
        return {
            "text": trace.text,
            "reveal_spans": [[reveal.start, reveal.end] for reveal in trace.reveals],
            "reveal_values": trace.values,
            "reveal_states": [list(reveal.state) for reveal in trace.reveals],
            "reveal_commands": [reveal.commands for reveal in trace.reveals],
        }

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=datasets.Features(self.COLUMNS | ORIGIN), license="mit")

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(split, gen_kwargs={"split": split}) for split in self.splits()]

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        settings, count = self.splits()[split]
        shared = as_columns(settings) | {"seed": self.config.seed, "format_version": CORPUS_FORMAT}
        for index in range(count):
            yield index, self._row(settings, split, index) | shared | {"index": index}


def _configs(settings: list[Any]) -> list[CorpusConfig]:
    return [CorpusConfig(name=config_name(each), settings=each) for each in settings]


def _repl_settings(variables: Sequence[int] = (5, 3), commands: Sequence[str] = COMMANDS, **shared: Any) -> list[Any]:
    return [TraceSettings(n, each, **shared) for n in variables for each in commands]


def _pfsa_settings(
    variables: Sequence[int] = (), automaton: str | None = None, full_spacing: int = FULL_SPACING, **shared: Any
) -> list[Any]:
    fulls = (None, full_spacing)
    if automaton is not None:
        if variables or shared.keys() & {"swap_probabilities", "random_start"}:
            raise InputError("an automaton has no variables, swap_probabilities or random_start")
        sampled = PfsaSettings(automaton=load_automaton(automaton), **shared)
        return [*(replace(sampled, full_spacing=full) for full in fulls), replace(sampled, adversarial=True)]
    swaps = [PfsaSettings(n, full_spacing=full, **shared) for full in fulls for n in variables or (3, 5)]
    others = [
        PfsaSettings(automaton=random_automaton(0), **shared),
        PfsaSettings(automaton=ABSORBING, adversarial=True, **shared),
        PfsaSettings(adversarial=True, **shared),
    ]
    return swaps if variables else swaps + others


def _word_settings(problem: Sequence[str] = PROBLEMS, **shared: Any) -> list[Any]:
    return [WordSettings(each, **shared) for each in problem]


class ReplStateTracking(Corpus):
    KIND, NAME, DEFAULT_CONFIG_NAME = "repl", "repl-state-tracking", "s5-swaps"
    BUILDER_CONFIGS: ClassVar = _configs(_repl_settings())
    _settings = staticmethod(_repl_settings)
    COLUMNS: ClassVar = TRACE | {
        "variables": INTEGER,
        "commands": TEXT,
        "length": INTEGER,
        "spacing": INTEGER,
        "random_spacing": FLAG,
        "digits": INTEGER,
        "repeats": FLAG,
        "moved": INTEGER,
        "period": INTEGER,
    }


class PfsaStateTracking(Corpus):
    KIND, NAME, DEFAULT_CONFIG_NAME = "pfsa", "pfsa-state-tracking", "s3-partial"
    BUILDER_CONFIGS: ClassVar = _configs(_pfsa_settings())
    _settings = staticmethod(_pfsa_settings)
    COLUMNS: ClassVar = TRACE | {
        "reveal_choices": List(List(TEXT)),
        "reveal_probabilities": List(List(Value("float64"))),
        "variables": INTEGER,
        "length": INTEGER,
        "spacing": INTEGER,
        "random_spacing": FLAG,
        "full_spacing": INTEGER,
        "swap_probabilities": List(Value("float64")),
        "random_start": FLAG,
        "adversarial": FLAG,
        "automaton": TEXT,
    }

    def _split_settings(self, base: PfsaSettings) -> dict[str, PfsaSettings]:
        tests = {"test": base, "test_long": replace(base, length=16 * base.length)}
        return tests if base.adversarial else {"train": base, "validation": base} | tests

    def _columns(self, trace: Trace) -> dict[str, Any]:
        return super()._columns(trace) | {
            "reveal_choices": [list(each) for each in trace.probabilities],
            "reveal_probabilities": [list(each.values()) for each in trace.probabilities],
        }


class WordProblems(Corpus):
    KIND, NAME, DEFAULT_CONFIG_NAME = "word_problem", "word-problems", "s5"
    BUILDER_CONFIGS: ClassVar = _configs(_word_settings())
    _settings = staticmethod(_word_settings)
    COLUMNS: ClassVar = {
        "input": TEXT,
        "target": TEXT,
        "problem": TEXT,
        "length": INTEGER,
        "spacing": INTEGER,
        "generators": FLAG,
    }

    def _columns(self, trace: Trace) -> dict[str, Any]:
        return {"input": trace.text, "target": " ".join(trace.values)}


BUILDERS: dict[type, type[Corpus]] = {
    TraceSettings: ReplStateTracking,
    PfsaSettings: PfsaStateTracking,
    WordSettings: WordProblems,
}
