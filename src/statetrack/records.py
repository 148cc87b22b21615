"""What statetrack measures and stores. Each record is a typed dict, and so is the JSON that users get."""

from typing import Any, Literal, NotRequired, Required

from typing_extensions import TypedDict  # before Python 3.12, pydantic can check no other

Outcome = Literal["right", "wrong", "unreadable", "cut_off"]  # of a reply that a model wrote freely


class Figures(TypedDict, total=False):
    """A figure that does not apply is absent."""

    reveal_accuracy: Required[float]
    interval: list[float]
    final_accuracy: float
    trace_accuracy: float
    reveals: int
    traces: Required[int]
    skipped: int
    chance: float  # where every reveal has a closed set of values
    answers_in_play: float  # likewise: the share of the model's answers that were one of those values
    shortcut_accuracy: float
    choice_accuracy: float  # these two are on request
    choice_interval: list[float]
    outcomes: dict[Outcome, int]  # these two are of a model that writes freely
    tokens_per_reveal: float
    excess_log_loss: float  # these three are of probabilistic traces
    chance_excess_log_loss: float
    filter_accuracy: float


class Wrong(TypedDict):
    source: str
    line: int | str
    commands: int
    variable: str
    expected: str
    predicted: str


class Scores(Figures):
    log_loss: NotRequired[float]  # of the true answers, in nats a reveal; absent if it is infinite
    by_position: list[dict[str, float]]
    notes: list[str]
    wrong: NotRequired[list[Wrong]]
    mixer_checks: NotRequired[list[str]]  # those that a user's mixer passed


class Test(Figures, total=False):
    """One of the tests that end a run."""

    config: str
    split: str
    length: Required[int]
    window_accuracy: float  # of the best guess from the last 32 steps, where the task can compute it
    spacing: int  # of a test that is not blind
    stream: str  # a test with these two is one part of a long stream: the reveals from `first` to `length`
    first: int


class Sweep(TypedDict):
    """One model's scores at several lengths."""

    model: str
    config: str
    tests: list[Test]
    notes: list[str]
    mixer_checks: NotRequired[list[str]]


class Difference(TypedDict):
    """Two models on the same reveals."""

    first_accuracy: float
    second_accuracy: float
    difference: float  # the first less the second
    interval: list[float]
    only_first: int  # how many reveals only that model got right
    only_second: int
    reveals: int
    traces: int


class DifferenceAt(Difference):
    shortest: int  # it is of the lengths from this to `length`
    length: int


class Comparison(Difference):
    by_length: list[DifferenceAt]
    notes: list[str]


class Validation(TypedDict):
    validation: dict[str, float]  # the accuracy on each set
    validation_loss: NotRequired[dict[str, float]]  # the log-loss on each set on which it is finite
    validation_excess: NotRequired[dict[str, float]]
    undertrained: bool  # it was seen to fail its easiest set
    fitted: bool  # it was seen to have learnt traces like those of its last stage


class Proof(TypedDict):
    nodes: int  # of the product of the task and the model's window
    predictions: int  # all the different ones that the model can make at a reveal
    least_margin: float  # by which the right token leads in any of them
    choice_tolerance: float  # a choice of slot that is this close to the best was followed too
    logit_tolerance: float  # which the margin must exceed


class Hunted(TypedDict):
    traces: int
    longest: int
    patterns: list[str]


class VerifiedFiles(TypedDict):
    checksum: str  # of the weights, the config and the tokenizer
    code_checksum: str  # of the code that the model carries, and its generation settings


class Verification(TypedDict):
    """What `statetrack verify` finds."""

    verdict: Literal["proved", "refuted", "unknown"]
    traces: str  # words for those that the verdict is about
    counterexample: str | None  # a true trace, whose last reveal the model gets wrong
    wrong: NotRequired[Wrong]  # that reveal
    proof: NotRequired[Proof]
    assumes: NotRequired[list[str]]
    no_proof: NotRequired[str]  # why there is none
    hunted: NotRequired[Hunted]  # all that the model got right
    checksum: NotRequired[str]  # a run's results add the VerifiedFiles
    code_checksum: NotRequired[str]


class TrainedRun(Validation):
    """What a run's results and a study's record of it have in common."""

    parameters: int
    steps: int
    tokens: int
    seconds: float
    hardware: str
    versions: dict[str, str]
    finished_curriculum: bool
    longest: int
    restarts: NotRequired[int]  # if the recipe allows any. Steps, tokens and seconds include them
    kept_start: NotRequired[int]  # likewise: the one that did best in validation, from 1
    mixer_checks: NotRequired[list[str]]
    tests: list[Test]
    spaced_tests: list[Test]
    verification: NotRequired[Verification]


class Example(TypedDict):
    prompt: str
    value: str
    tokens: int


class ModelText(TypedDict):
    """What a model's card says of its task."""

    purpose: str
    limits: list[str]
    corpus: str | None  # the name of the corpus that its tests are like
    probabilistic: bool
    own_mixers: list[str]  # those that a user's file must register
    plugins: list[str]  # the files that registered them, if all came through --plugin
    unused_fields: list[str]  # of the recipe and its stages


class RunResults(TrainedRun):
    """The content of a run's results.json."""

    format_version: int
    recipe: dict[str, Any]
    fingerprint: dict[str, str]  # checksums of its data and of the user's code
    model_type: str
    carries_code: bool
    trained_on: dict[str, Any] | None
    example: Example | None  # None if it would be one of the user's own rows
    about: ModelText | None  # None if the card cannot be made again
    files: list[str]


class Recording(TypedDict):
    path: str  # of the marked text
    lines: int
    reveals: int
    ended: str  # finished, error, time, output, untraced or died
    message: str


class CorpusText(TypedDict):
    """What a corpus's card says of its task, in Markdown."""

    title: str
    introduction: str
    example: str
    limits: str
