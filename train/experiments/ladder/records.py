"""What a probe stores in probe.json."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # before Python 3.12, pydantic can check no other

from ..trial import Record
from ..verdict import Evidence, Score, Verdict

Ending = Literal["chosen", "shortcut", "stalled", "out of steps", "diverged"]


class Plan(TypedDict):
    """What sets one try apart from the others on its rung."""

    seed: int
    form: str
    optimizer: str
    learning_rate: float
    weight_decay: float
    tokens_per_step: int
    first_steps: int  # of its first round
    most_steps: int
    settings: dict[str, Any]  # of the model


class TryRecord(Record):
    plan: Plan
    steps: int
    validation: list[Score]  # after its last whole round; empty if it diverged in the first
    test: list[Score]  # empty unless validation chose it
    ended: Ending
    evidence: NotRequired[Evidence]  # without it, the try is judged by the scores above
    parameters: int
    seconds: float
    hardware: str
    versions: dict[str, str]


class Theory(TypedDict):
    """What theory says of a user's automaton."""

    needs: str  # in words
    prediction: NotRequired[str]  # for what is probed, if that is an architecture that it knows
    architectures: dict[str, str]


class RungResult(TypedDict):
    verdict: Verdict | None  # None while its search is unfinished
    reason: NotRequired[str]  # why it is undecided
    implied_by: NotRequired[str]  # the rung whose failure it was skipped for
    best: NotRequired[int]  # the index of the try that the next two are of
    score: NotRequired[Score | None]  # at the length that decides; None if the logits there are not finite
    horizon: NotRequired[int]  # 0 if the shortest length is not held
    theory: NotRequired[Theory]
    course: str  # a checksum of how its tries were trained
    made_from: dict[str, str]  # see Trial
    tries: list[TryRecord]


class Stock(TypedDict):
    """A stock architecture."""

    config: dict[str, Any]  # as the user gave it
    changes: dict[str, list[Any]]  # a field's old and new value, before any try's own settings


class ProbeResults(TypedDict):
    format_version: int
    name: str
    model_type: str
    model: dict[str, Any]
    search: dict[str, list[Any]]
    mixer_checks: list[str]
    stock: NotRequired[Stock]
    rungs: dict[str, RungResult]
