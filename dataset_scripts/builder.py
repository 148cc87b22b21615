"""The REPL corpus, as a `datasets` builder."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import datasets
from datasets import List, Value

from ..formats import CORPUS_FORMAT
from .generator import COMMANDS, TraceSettings, generate_trace

BLIND_LENGTHS = (8, 16, 32, 64, 128, 256, 512)
FEATURES = datasets.Features(
    text=Value("string"),
    reveal_spans=List(List(Value("int64"))),
    reveal_values=List(Value("string")),
    reveal_states=List(List(Value("int64"))),
    reveal_commands=List(Value("int64")),
    variables=Value("int64"),
    commands=Value("string"),
    length=Value("int64"),
    spacing=Value("int64"),
    random_spacing=Value("bool"),
    digits=Value("int64"),
    repeats=Value("bool"),
    moved=Value("int64"),
    seed=Value("int64"),
    index=Value("int64"),
    format_version=Value("int64"),
)


def config_name(settings: TraceSettings) -> str:
    return f"s{settings.variables}-{settings.commands}"


def blind_split(settings: TraceSettings, length: int) -> tuple[str, TraceSettings]:
    return f"test_blind_{length}", replace(settings, length=length, spacing=None, random_spacing=False, moved=None)


@dataclass
class ReplConfig(datasets.BuilderConfig):
    settings: TraceSettings = TraceSettings()  # noqa: RUF009 (it is frozen)
    seed: int = 0
    train_traces: int = 10_000
    test_traces: int = 500  # in each of the other splits

    def splits(self) -> dict[str, tuple[TraceSettings, int]]:
        base = self.settings
        held_out = {"validation": base, "test": base, "test_long": replace(base, length=8 * base.length)}
        held_out |= dict(blind_split(base, length) for length in BLIND_LENGTHS)
        return {"train": (base, self.train_traces)} | {name: (s, self.test_traces) for name, s in held_out.items()}


class ReplStateTracking(datasets.GeneratorBasedBuilder):
    VERSION = datasets.Version(f"{CORPUS_FORMAT}.0.0")
    BUILDER_CONFIG_CLASS = ReplConfig
    BUILDER_CONFIGS: ClassVar = [
        ReplConfig(name=config_name(settings), settings=settings)
        for settings in (TraceSettings(variables, commands) for variables in (5, 3) for commands in COMMANDS)
    ]
    DEFAULT_CONFIG_NAME = "s5-swaps"

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=FEATURES, license="mit")

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(split, gen_kwargs={"split": split}) for split in self.config.splits()]

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        (settings, count), seed = self.config.splits()[split], self.config.seed
        shared = asdict(settings) | {"seed": seed, "format_version": CORPUS_FORMAT}
        for index in range(count):
            trace = generate_trace(settings, seed=seed, split=split, index=index)
            columns = {
                "text": trace.text,
                "reveal_spans": [[reveal.start, reveal.end] for reveal in trace.reveals],
                "reveal_values": [reveal.value for reveal in trace.reveals],
                "reveal_states": [list(reveal.state) for reveal in trace.reveals],
                "reveal_commands": [reveal.commands for reveal in trace.reveals],
                "index": index,
            }
            yield index, columns | shared
