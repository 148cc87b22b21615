"""The one builder of corpora: the rows of any task, and the same as a builder for `datasets`."""

import typing
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import datasets

from ...storage.files import without_folders
from ...storage.formats import CORPUS_FORMAT
from ..baselines import Baselines
from ..task import AnySettings, Task, generate_trace, task_of
from ..tasks.built_in import PFSA, REPL, WORD_PROBLEM

KINDS = {int: "int64", float: "float64", bool: "bool", str: "string"}
ORIGIN = ("seed", "index", "format_version")


@dataclass
class CorpusConfig(datasets.BuilderConfig):
    """One config of a corpus: the settings, the seed and the sizes that decide all its rows."""

    settings: AnySettings = None
    seed: int = 0
    train_traces: int = 10_000
    test_traces: int = 500  # in each of the other splits

    def splits(self) -> dict[str, tuple[AnySettings, int]]:
        """Returns the settings and the size of each split."""
        return {
            name: (settings, self.train_traces if name == "train" else self.test_traces)
            for name, settings in task_of(self.settings).splits(self.settings).items()
        }

    def rows(self, split: str, baselines: Baselines | None = None) -> Iterator[dict[str, Any]]:
        """Yields the split's rows, and adds each one's trace to the baselines."""
        task = task_of(self.settings)
        settings, count = self.splits()[split]
        shared = without_folders(task.settings_row(settings)) | {"seed": self.seed, "format_version": CORPUS_FORMAT}
        for index in range(count):
            trace = generate_trace(settings, seed=self.seed, split=split, index=index)
            if baselines:
                baselines.add(trace)
            yield task.row(trace) | shared | {"index": index}


def features(task: Task) -> datasets.Features:
    kinds = {name: column.kind for name, column in task.columns().items()} | dict.fromkeys(ORIGIN, int)
    return datasets.Features({name: _feature(kind) for name, kind in kinds.items()})


def _feature(kind: Any) -> Any:
    return datasets.Value(KINDS[kind]) if kind in KINDS else datasets.List(_feature(*typing.get_args(kind)))


class Corpus(datasets.GeneratorBasedBuilder):
    """Takes the arguments of any builder, such as `config_name`, and `seed`, `train_traces` and `test_traces`."""

    VERSION = datasets.Version(f"{CORPUS_FORMAT}.0.0")
    BUILDER_CONFIG_CLASS = CorpusConfig

    def __init_subclass__(cls, task: Task | None = None) -> None:
        if task:
            cls.BUILDER_CONFIGS = [CorpusConfig(name=task.config_name(each), settings=each) for each in task.configs()]
            cls.DEFAULT_CONFIG_NAME = cls.BUILDER_CONFIGS[0].name

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=features(task_of(self.config.settings)), license="mit")

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(split, gen_kwargs={"split": split}) for split in self.config.splits()]

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        return enumerate(self.config.rows(split))


class ReplStateTracking(Corpus, task=REPL):
    """The `datasets` builder of transcripts that permute variables. Its arguments are those of Corpus."""


class PfsaStateTracking(Corpus, task=PFSA):
    """The `datasets` builder of probabilistic transcripts. Its arguments are those of Corpus."""


class WordProblems(Corpus, task=WORD_PROBLEM):
    """The `datasets` builder of word problems. Its arguments are those of Corpus."""
