import pytest

from statetrack.dataset_scripts import TraceSettings, generate_trace, parse_transcript
from statetrack.dataset_scripts.tasks.transcripts.rewriting import TrainedOnTranscripts
from statetrack.dataset_scripts.trained_on import rewrite_for
from statetrack.errors import InputError

SWAPS, PERMUTATIONS = TrainedOnTranscripts(3, True, False, 1), TrainedOnTranscripts(3, False, True, 1)
WORDS = parse_transcript(">>> left, right = 'red', 250\n>>> right, left = left, right\n>>> left\n250\n", "mine.txt")
CYCLE = parse_transcript(">>> a, b, c = 1, 2, 3\n>>> b, c, a = c, a, b\n>>> a\n2\n")


@pytest.mark.parametrize(("commands", "form"), [("swaps", SWAPS), ("permutations", PERMUTATIONS)])
def test_a_training_trace_is_left_alone(commands, form):
    trace = generate_trace(TraceSettings(3, commands))
    assert TrainedOnTranscripts.of([trace]) == form
    assert rewrite_for(trace, form) == (trace, {}, set())


def test_names_values_and_missing_variables():
    shown = rewrite_for(WORDS, SWAPS)
    assert shown.trace.text == ">>> a = 0\n>>> b = 1\n>>> c = 2\n>>> b, a = a, b\n>>> print('a', a)\na 1\n"
    assert [shown.original_value("left", value) for value in "012"] == ["red", "250", "2"]
    assert sorted(note.split()[0] for note in shown.notes) == ["Traces", "Unused"]


def test_commands_take_the_trained_spelling():
    assert ">>> a, b, c = b, a, c\n" in rewrite_for(WORDS, PERMUTATIONS).trace.text
    assert ">>> a, b, c = b, c, a\n" in rewrite_for(CYCLE, PERMUTATIONS).trace.text
    swap = parse_transcript(">>> a, b, c = 1, 2, 3\n>>> a, b, c = c, b, a\n>>> a\n3\n")
    assert ">>> a, c = c, a\n" in rewrite_for(swap, SWAPS).trace.text


@pytest.mark.parametrize(
    ("trace", "warning"),
    [
        (CYCLE, "not swaps"),
        (parse_transcript(">>> a, b = 1, 2\n>>> a = 3\n>>> a\n3\n"), "reset"),
        (parse_transcript(">>> a, b = 1, 1\n>>> a\n1\n"), "repeat"),
    ],
)
def test_what_the_model_never_saw_is_warned_of(trace, warning):
    shown = rewrite_for(trace, SWAPS)
    assert [r.value for r in shown.trace.reveals] == [r.value for r in trace.reveals]
    assert any(note.startswith("Warning") and warning in note for note in shown.notes)
    assert not any(note.startswith("Warning") for note in rewrite_for(trace, TrainedOnTranscripts.of([trace])).notes)


def test_what_cannot_be_presented_is_refused():
    with pytest.raises(InputError, match=r"mine\.txt, line 4: 5 variables, but the model was trained on 3"):
        rewrite_for(parse_transcript(generate_trace(TraceSettings()).text, "mine.txt"), SWAPS)
    with pytest.raises(InputError, match="11 different values"):
        rewrite_for(parse_transcript("".join(f">>> a = {i}\n" for i in range(11)) + ">>> a\n10\n"), SWAPS)


def test_without_a_form_only_the_syntax_changes():
    assert rewrite_for(WORDS, None).trace.text.endswith(">>> print('left', left)\nleft 250\n")
