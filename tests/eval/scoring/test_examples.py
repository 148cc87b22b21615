import itertools
import random

import pytest

from statetrack.dataset_scripts import TraceSettings, stream_traces
from statetrack.dataset_scripts.trace import marked_text
from statetrack.errors import InputError
from statetrack.eval.scoring.examples import draw_examples

NAMES = ["Ida", "Max", "Eva", "Tom", "Liv", "Ben"]
PLACES = ["shed", "porch", "barn", "attic", "cellar", "yard", "hall"]


def asked(prompt, answer="x"):
    return marked_text(f"{prompt} {answer}", [(len(prompt) + 1, len(prompt) + 1 + len(answer))], [[]])


def drawn(traces, count):
    return {
        trace.text: [each.text for each in shots]
        for trace, shots in zip(traces, draw_examples(traces, count), strict=True)
    }


def moves(seed, count):
    rng = random.Random(seed)
    return " ".join(f"{rng.choice(NAMES)} walked to the {rng.choice(PLACES)}." for _ in range(count))


def test_neither_order_nor_copies_change_the_examples():
    traces = [asked(f"Lamp {n} is off. Flip it {n % 7} times. Answer:", ["off", "on"][n % 7 % 2]) for n in range(40)]
    examples = drawn(traces, 4)
    assert drawn(sorted(traces * 2, key=lambda trace: trace.values), 4) == examples
    assert all(len({text, *shots}) == 5 for text, shots in examples.items())


@pytest.mark.parametrize("instruction", ["", "Read the story, and then answer the question about it. Be brief.\n"])
@pytest.mark.parametrize("numbered", [False, True])
def test_no_example_is_of_the_same_story(instruction, numbered):
    """A number of its own gives each row another start, so that only its nearness shows."""
    rows = enumerate(itertools.product(range(5), (6, 7, 9)))
    story_of = {
        f"{instruction}{f'Row {row}. ' * numbered}{moves(story, length)} Where is {NAMES[length % 6]}? x": story
        for row, (story, length) in rows
    }
    for text, shots in drawn([asked(text[:-2]) for text in story_of], 6).items():
        assert story_of[text] not in map(story_of.get, shots)


@pytest.mark.parametrize(
    "other",
    [
        "Ida walked to the shed. Max walked to the porch. Where is Ida?",
        "IDA  walked to the shed. Where is Ida?",
        "Then Ida walked to the shed. Where is Ida?",
        "Ida walked to the shed. Where is Ida?",
    ],
)
def test_data_whose_only_examples_give_the_answer_away_is_refused(other):
    with pytest.raises(InputError, match="give its answer away"):
        drawn([asked("Ida walked to the shed. Where is Ida?", "shed"), asked(other, "shed")], 1)


@pytest.mark.parametrize(("count", "length"), [(5, 0), (5, 8), (5, 300), (40, 24)])
def test_traces_that_share_only_their_form_are_examples(count, length):
    traces = list(itertools.islice(stream_traces(TraceSettings(length=length, spacing=None)), count))
    assert all(len(shots) == 3 for shots in drawn(traces, 3).values())
