"""The file of predictions: a line of JSON for each reveal that was scored."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NotRequired, TextIO

import pydantic
from typing_extensions import TypedDict

from ..dataset_scripts.trace import Trace
from ..errors import InputError
from ..storage.files import json_checksum, require_absent, staged
from ..storage.formats import PREDICTIONS_FORMAT, check_format
from ..storage.text_files import numbered_lines


class Prediction(TypedDict):
    format_version: int
    trace: int  # its number in this file
    checksum: str  # of its text and answers
    reveal: int
    length: int
    variable: str
    expected: str
    predicted: str | None  # None if no answer could be read
    right: bool
    right_by_choice: NotRequired[bool]
    outcome: NotRequired[str]  # these four are of a model that writes freely
    tokens: NotRequired[int | None]
    reply: NotRequired[str]
    reasoning: NotRequired[str]
    text: NotRequired[str]  # the trace, at its first reveal


class Predictions:
    """Writes the lines, and numbers the traces. Those of a test are held back until it is known to have a score."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.traces = 0
        self._length: int | None = None  # of the test
        self._held: list[str] = []

    def begin(self, length: int) -> None:
        self._length = length
        self._held.clear()

    def keep(self) -> None:
        self.stream.writelines(self._held)
        self._held.clear()

    def add(self, trace: Trace, answers: Sequence[dict[str, Any]]) -> None:
        """Each answer has the fields that depend on the model."""
        marks = [(reveal.start, reveal.value) for reveal in trace.reveals]
        checksum = json_checksum([trace.text, marks])[:16]
        for index, (reveal, answer) in enumerate(zip(trace.reveals, answers, strict=True)):
            line = {
                "format_version": PREDICTIONS_FORMAT,
                "trace": self.traces,
                "checksum": checksum,
                "reveal": index,
                "length": reveal.commands if self._length is None else self._length,
                "variable": reveal.name,
                "expected": reveal.value,
            }
            self._held.append(json.dumps(line | answer | ({} if index else {"text": trace.text})) + "\n")
        self.traces += 1
        if self._length is None:
            self.keep()


@contextmanager
def writing_predictions(file: str | os.PathLike | None, overwrite: bool) -> Iterator[Predictions | None]:
    """The file appears when the block ends without an error."""
    if file is None:
        yield None
        return
    require_absent(Path(file), ".jsonl", overwrite)
    with staged(Path(file)) as partial, partial.open("w", encoding="utf-8") as stream:
        yield Predictions(stream)


def read_predictions(path: Path) -> list[Prediction]:
    reader = pydantic.TypeAdapter(Prediction)
    found: dict[tuple[int, int], Prediction] = {}
    for number, line in numbered_lines(path):
        if not line.strip():
            continue
        try:
            prediction = reader.validate_json(line, strict=True)
        except pydantic.ValidationError as error:
            cause = ": ".join([*map(str, error.errors()[0]["loc"]), error.errors()[0]["msg"]])
            raise InputError(f"{path}, line {number} is not as eval --predictions writes it: {cause}") from None
        check_format(path, prediction["format_version"], PREDICTIONS_FORMAT)
        if found.setdefault((prediction["trace"], prediction["reveal"]), prediction) is not prediction:
            raise InputError(f"{path}, line {number} repeats an earlier reveal; a file must hold one run")
    if not found:
        raise InputError(f"{path} has no predictions")
    return list(found.values())
