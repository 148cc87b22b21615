"""What a probe stores in probe.json."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # before Python 3.12, pydantic can check no other

Verdict = Literal["tracks", "fails", "undecided"]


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


class Score(TypedDict):
    """On blind traces of one length."""

    length: int
    traces: int
    accuracy: float
    interval: list[float]
    chance: float


class Try(TypedDict):
    plan: Plan
    steps: int
    validation: list[Score]  # after its last whole round; empty if it diverged in the first
    test: list[Score]  # empty unless validation chose it
    ended: Literal["chosen", "shortcut", "stalled", "out of steps", "diverged"]
    parameters: int
    seconds: float
    hardware: str
    versions: dict[str, str]


class RungResult(TypedDict):
    verdict: Verdict | None  # None while its search is unfinished
    implied_by: NotRequired[str]  # the rung whose failure it was skipped for
    best: NotRequired[int]  # the index of the try that the next two are of
    score: NotRequired[Score | None]  # at the length that decides; None if the logits there are not finite
    horizon: NotRequired[int]  # 0 if the shortest length is not held
    course: str  # a checksum of how its tries were trained
    tries: list[Try]


class ProbeResults(TypedDict):
    format_version: int
    name: str
    model_type: str
    model: dict[str, Any]
    search: dict[str, list[Any]]
    mixed_precision: str
    mixer_code: str | None  # a checksum, if the mixer is a user's
    mixer_checks: list[str]
    rungs: dict[str, RungResult]
