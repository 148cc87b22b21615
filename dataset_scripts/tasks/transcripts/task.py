"""The base of the tasks whose traces are transcripts."""

from dataclasses import replace
from typing import Any, cast

from ...task import TEXT_COLUMNS, AnySettings, Column, Task, generate_trace, text_row
from ...trace import Trace
from .session import Transcript

PAPER = 'The task is from "Learning State-Tracking from Code Using Linear RNNs"; these rows are not that paper\'s data.'


class TranscriptTask(Task):
    """What the two tasks of this grammar share."""

    def evenly_spaced(self, settings: AnySettings) -> AnySettings:
        return replace(settings, random_spacing=False)

    def columns(self) -> dict[str, Column]:
        return TEXT_COLUMNS | {
            "reveal_states": Column(list[list[int]], "The true state at each reveal, such as every variable's value"),
            "reveal_commands": Column(list[int], "The number of commands before each reveal"),
        }

    def row(self, trace: Trace) -> dict[str, Any]:
        reveals = cast(Transcript, trace).reveals
        states = [list(reveal.state) for reveal in reveals]
        commands = [reveal.commands for reveal in reveals]
        return text_row(trace) | {"reveal_states": states, "reveal_commands": commands}

    def example(self, settings: AnySettings) -> str:
        return generate_trace(replace(settings, length=3, spacing=2)).text
